"""Means over runs of dates, and of two series."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel

_STRIP = 1024
_NAN = np.float32(np.nan)


@kernel(given("float32", 2), filled("float32", 2), given("int64"), given("float64"))
def trailing_mean(series: NDArray, out: NDArray, firsts: NDArray, least: NDArray) -> None:
    """Each date's mean of the values since its date in `firsts`, if there are `least` of them.

    A window is the sum of two running totals that go either way from a `pivot`. So any length
    costs the same, and as nothing is subtracted, a window of zeros is exactly zero.
    """
    shape = (np.arange(len(firsts)) - firsts).max() + 4, min(_STRIP, series.shape[1])
    sums, counts = np.zeros(shape), np.zeros(shape, np.float32)
    ahead, spare = len(sums) - 1, len(sums) - 2  # These take turns to run forwards.
    for left in range(0, series.shape[1], _STRIP):
        width, pivot = min(_STRIP, series.shape[1] - left), -1
        for date in range(len(series)):
            if firsts[date] > pivot:
                sums[ahead], counts[ahead], pivot = 0, 0, date
                for back in range(date - firsts[date] + 1):
                    values = series[date - back, left : left + width]
                    _add(values, sums[back], counts[back], sums[back + 1], counts[back + 1])
            else:
                values = series[date, left : left + width]
                _add(values, sums[ahead], counts[ahead], sums[spare], counts[spare])
                ahead, spare = spare, ahead
            behind, enough = pivot - firsts[date] + 1, np.float32(least[date])
            for pixel in range(width):
                count = counts[behind, pixel] + counts[ahead, pixel]
                mean = np.float32((sums[behind, pixel] + sums[ahead, pixel]) / count)
                out[date, np.uint64(left + pixel)] = mean if count >= enough else _NAN


@kernel(given("float32", 2), filled("float32", 2), given("int64"), given("float64"), numba.float32)
def mean_by_month(
    rain: NDArray, out: NDArray, edges: NDArray, least: NDArray, floor: float
) -> None:
    """Each month's mean, if it has `least` values over `floor`. Those under zero count as zero."""
    sums, counts = np.empty(rain.shape[1]), np.empty(rain.shape[1])
    for month in range(len(out)):
        sums[:], counts[:] = 0, 0
        for date in range(edges[month], edges[month + 1]):
            for pixel in range(len(sums)):
                value = rain[date, pixel]
                seen = (value > floor) & (value < np.inf)
                sums[pixel] += value if seen & (value > 0) else 0.0
                counts[pixel] += 1.0 if seen else 0.0
        enough = least[month]
        for pixel in range(len(sums)):
            mean = sums[pixel] / counts[pixel]
            out[month, pixel] = mean if counts[pixel] >= enough else np.nan


@kernel(given("float32", 2), given("float32", 2), filled("float32", 2), numba.float64)
def weighted_mean(first: NDArray, second: NDArray, out: NDArray, weight: float) -> None:
    """`weight` × first + (1 − `weight`) × second."""
    share, rest = np.float32(weight), np.float32(1 - weight)
    for date in range(len(out)):
        for pixel in range(out.shape[1]):
            out[date, pixel] = share * first[date, pixel] + rest * second[date, pixel]


@borrowing_callee
def _add(values: NDArray, sums: NDArray, counts: NDArray, more: NDArray, tally: NDArray) -> None:
    for pixel in range(len(values)):
        seen = np.isfinite(values[pixel])
        more[pixel] = sums[pixel] + (values[pixel] if seen else np.float32(0))
        tally[pixel] = counts[pixel] + np.float32(seen)
