"""What each pixel's earlier dates say, as of each date."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel
from vegcube.cube.kernels.lanes import WIDTH, full, load, store, where

Block = NDArray[np.float32]

_RUNS = 8  # Of lanes in a strip, whose sums for all dates stay in cache.
_STRIP = _RUNS * WIDTH
_ZERO, _ONE, _NAN = np.float32(0), np.float32(1), np.float32(np.nan)


@kernel(
    given("float32", 2),
    numba.int64,
    numba.float32,
    given("int64"),
    given("float32"),
    numba.float32,
    filled("float32", 2),
)
def fading_mean(
    series: Block,
    step: int,
    decay: np.float32,
    lags: NDArray[np.int64],
    weights: Block,
    prior: np.float32,
    out: Block,
) -> None:
    """The weighted mean of the values `lags` back, and of every `step`th before those.

    Each step back multiplies the weight by `decay`. `prior` is the weight of an imagined zero.
    There must be a run of pixels, at the least.
    """
    dates, pixels = series.shape
    sums, counts = np.empty((2, dates, _RUNS * WIDTH), np.float32)
    for left in range(0, pixels, _RUNS * WIDTH):
        _fading_strip(series, left, step, decay, lags, weights, prior, sums, counts, out)


@borrowing_callee
def _fading_strip(
    series: Block,
    left: int,
    step: int,
    decay: np.float32,
    lags: NDArray[np.int64],
    weights: Block,
    prior: np.float32,
    sums: Block,
    counts: Block,
    out: Block,
) -> None:
    dates, pixels = series.shape
    runs = min(_RUNS, -((left - pixels) // WIDTH))
    for date in range(dates):
        for run in range(runs):
            start = min(left + run * WIDTH, pixels - WIDTH)  # The last run may overlap another.
            values, place = load(series[date, start:], 0), date * _RUNS + run
            seen = abs(values) < np.inf
            total, weight = where(seen, values, 0), full(_ZERO) + seen
            if date >= step:
                total += decay * load(sums, place - step * _RUNS)
                weight += decay * load(counts, place - step * _RUNS)
            store(sums, place, total)
            store(counts, place, weight)
            total, weight = full(_ZERO), full(prior)
            for term, lag in enumerate(lags):
                if lag <= date:
                    total += weights[term] * load(sums, place - lag * _RUNS)
                    weight += weights[term] * load(counts, place - lag * _RUNS)
            store(out[date, start:], 0, total / weight)


@kernel(given("float32", 2), numba.int64, filled("float32", 2), filled("float32", 2))
def latest_value(series: Block, lag: int, out: Block, ages: Block) -> None:
    """The last value seen at least `lag` dates back, and how many dates back that was."""
    out[:lag], ages[:lag] = _NAN, _NAN
    for date in range(lag, len(series)):
        values, last, age = series[date - lag], out[date], ages[date]
        last_before, age_before = out[date - 1], ages[date - 1]
        for pixel in range(len(values)):
            seen = np.isfinite(values[pixel])
            last[pixel] = values[pixel] if seen else last_before[pixel]
            age[pixel] = np.float32(lag) if seen else age_before[pixel] + _ONE


@kernel(given("float32", 2), given("int64"), filled("float32", 2))
def mean_of_offsets(series: Block, offsets: NDArray[np.int64], out: Block) -> None:
    """The mean of the values that lie these offsets away in the flattened (date, pixel) array."""
    source, target = series.reshape(series.size), out.reshape(out.size)
    sums, counts = np.empty((2, 8 * _STRIP), np.float32)
    for start in range(0, len(source), len(sums)):
        mean = target[start : start + len(sums)]
        sums[:], counts[:] = _ZERO, _ZERO
        for offset in offsets:
            skipped = max(0, -start - offset)
            values = source[start + offset + skipped : max(0, start + offset + len(mean))]
            some_sums, some_counts = sums[skipped:], counts[skipped:]
            for place in range(len(values)):
                seen = np.isfinite(values[place])
                some_sums[place] += values[place] if seen else _ZERO
                some_counts[place] += _ONE if seen else _ZERO
        for place in range(len(mean)):
            mean[place] = sums[place] / counts[place]
