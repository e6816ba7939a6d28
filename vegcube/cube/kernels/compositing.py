"""Reduce each run of dates to one value, skipping gaps."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel

MEAN, SUM, MINIMUM, MAXIMUM, MEDIAN = range(5)

_WIDEST = 2048
_STRIP_VALUES = 2**17  # Pixels are sorted together, as many as keep their dates in cache.
_INFINITY = np.float32(np.inf)
_NAN = np.float32(np.nan)


@kernel(given("int64"), numba.int64, numba.boolean, given("float32", 2), filled("float32", 2))
def reduce_runs(edges: NDArray, method: int, whole: bool, series: NDArray, out: NDArray) -> None:
    """Row `i` of `out` reduces `series[edges[i]:edges[i + 1]]`.

    It is NaN where none is valid, or with `whole` where any is not.
    """
    longest = np.diff(edges).max() if method == MEDIAN else 0
    strip = min(_WIDEST, max(64, _STRIP_VALUES // max(longest, 1) // 64 * 64))
    ordered = np.empty((longest + 1, min(strip, out.shape[1])), np.float32)
    totals, counts = np.empty(strip), np.empty(strip, np.int32)
    for row in range(len(out)):
        run = series[edges[row] : edges[row + 1]]
        least = max(1, len(run) if whole else 0)
        for left in range(0, out.shape[1], strip):
            result = out[row, left : left + strip]
            counts[:] = 0
            if method == MEDIAN:
                _median(run, left, ordered, counts, result)
            else:
                _fold(run, left, method, totals, counts, result)
            for pixel in range(len(result)):
                value = result[pixel]
                result[pixel] = value if counts[pixel] >= least else _NAN


@borrowing_callee
def _median(run: NDArray, left: int, ordered: NDArray, counts: NDArray, out: NDArray) -> None:
    """Sort all pixels at once by odd-even merging, with gaps as infinities, and take the middle."""
    length = len(run)
    for date in range(length):
        for pixel in range(len(out)):
            value = run[date, np.uint64(left + pixel)]
            ordered[date, pixel] = value if value == value else _INFINITY
            counts[pixel] += value == value
    span = 1
    while span < length:
        step = span
        while step:
            for start in range(step % span, length - step, 2 * step):
                for first in range(start, min(start + step, length - step)):
                    if first ^ (first + step) < 2 * span:  # Both lie in the runs being merged.
                        _order(ordered[first], ordered[first + step], len(out))
            step //= 2
        span *= 2
    for pixel in range(len(out)):
        below, above = np.uint32(max(counts[pixel] - 1, 0) >> 1), np.uint32(counts[pixel] >> 1)
        out[pixel] = (ordered[below, pixel] + ordered[above, pixel]) * np.float32(0.5)


@borrowing_callee
def _order(lower: NDArray, upper: NDArray, width: int) -> None:
    for pixel in range(width):
        one, other = lower[pixel], upper[pixel]
        lower[pixel] = one if one < other else other
        upper[pixel] = one if one > other else other


@borrowing_callee
def _fold(
    run: NDArray, left: int, method: int, totals: NDArray, counts: NDArray, out: NDArray
) -> None:
    totals[:] = np.inf if method == MINIMUM else -np.inf if method == MAXIMUM else 0.0
    for date in range(len(run)):
        values = run[date, left:]
        if method >= MINIMUM:
            for pixel in range(len(out)):
                value, record = values[pixel], totals[pixel]
                beaten = (value < record) if method == MINIMUM else (value > record)
                totals[pixel] = value if beaten else record
                counts[pixel] += value == value
        else:
            for pixel in range(len(out)):
                value = values[pixel]
                totals[pixel] += value if value == value else np.float32(0)
                counts[pixel] += value == value
    for pixel in range(len(out)):
        out[pixel] = totals[pixel] / (counts[pixel] if method == MEAN else 1)
