"""How far each value lies from the others of its group."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, callee, filled, given, kernel

Block = NDArray[np.float32]
Rows = NDArray[np.int64]

DIFFERENCE, PERCENT, Z_SCORE, PERCENTILE = range(4)

_STRIP_VALUES = 2**15  # A group's reference stays in cache.
_NAN = np.float32(np.nan)


@kernel(
    given("float32", 2),
    given("float32", 2),
    filled("float32", 2),
    *[given("int64")] * 4,
    given("int32"),
    numba.int64,
    numba.int64,
)
def depart_from_usual(
    series: Block,
    reference: Block,
    out: Block,
    rows: Rows,
    edges: Rows,
    reference_rows: Rows,
    reference_edges: Rows,
    samples: NDArray[np.int32],
    least_samples: int,
    kind: int,
) -> None:
    """Give each group of a `Reference` one of the kinds of anomaly."""
    for group in range(len(edges) - 1):
        dates = rows[edges[group] : edges[group + 1]]
        members = slice(reference_edges[group], reference_edges[group + 1])
        width = max(64, _STRIP_VALUES // max(1, len(samples[members])) // 64 * 64)
        room = np.empty(len(samples[members]) * width, np.float32)
        for left in range(0, series.shape[1] if len(dates) else 0, width):
            shape = len(samples[members]), min(width, series.shape[1] - left)
            record = room[: shape[0] * shape[1]].reshape(shape)
            mean, count = _gather(
                reference, left, reference_rows[members], samples[members], least_samples, record
            )
            if kind == PERCENTILE:
                _rank(series, dates, left, record, count, np.empty(shape[1], np.int32), out)
            else:
                _standardise(series, dates, left, mean, _factors(kind, record, mean, count), out)


@callee
def _gather(
    reference: Block, left: int, rows: Rows, samples: NDArray, least_samples: int, record: Block
) -> tuple[NDArray, NDArray]:
    """Copy a strip of a group. Its means and counts are NaN where it has too few samples."""
    width = record.shape[1]
    mean, count = np.zeros(width), np.zeros(width, np.float32)
    distinct, latest = np.zeros(width, np.int32), np.full(width, np.int32(-1))
    for member in range(len(rows)):
        row, sample = rows[member], samples[member]
        for pixel in range(width):
            value, previous = reference[row, np.uint64(left + pixel)], latest[pixel]
            seen = np.isfinite(value)
            record[member, pixel] = value if seen else _NAN
            mean[pixel] += value if seen else np.float32(0)
            count[pixel] += np.float32(seen)
            distinct[pixel] += seen & (sample != previous)
            latest[pixel] = sample if seen else previous
    for pixel in range(width):
        count[pixel] = count[pixel] if distinct[pixel] >= least_samples else _NAN
        mean[pixel] /= count[pixel]
    return mean, count


@callee
def _factors(kind: int, record: Block, mean: NDArray, count: NDArray) -> NDArray:
    """What each pixel's differences are multiplied by."""
    scale = mean / 100 if kind == PERCENT else np.ones(len(mean))
    if kind == Z_SCORE:
        scale[:] = 0
        for member in range(len(record)):
            for pixel in range(len(mean)):
                square = (record[member, pixel] - mean[pixel]) ** 2
                scale[pixel] += square if square > 0 else 0.0
        for pixel in range(len(mean)):
            scale[pixel] = np.sqrt(scale[pixel] / (count[pixel] - 1))
    for pixel in range(len(mean)):
        scale[pixel] = 1 / scale[pixel] if scale[pixel] > 0 else np.nan
    return scale


@borrowing_callee
def _standardise(
    series: Block, dates: Rows, left: int, mean: NDArray, factors: NDArray, out: Block
) -> None:
    for date in dates:
        for pixel in range(len(mean)):
            column = np.uint64(left + pixel)
            value = series[date, column]
            departure = np.float32((value - mean[pixel]) * factors[pixel])
            out[date, column] = departure if np.isfinite(value) else _NAN


@borrowing_callee
def _rank(
    series: Block,
    dates: Rows,
    left: int,
    record: Block,
    count: NDArray,
    halves: NDArray,
    out: Block,
) -> None:
    """Ties count half, so that the middle year is at 50."""
    for date in dates:
        values, ranks = series[date, left : left + len(count)], out[date, left : left + len(count)]
        halves[:] = 0
        for member in range(len(record)):
            for pixel in range(len(count)):
                other, value = record[member, pixel], values[pixel]
                halves[pixel] += np.int32(other < value) + np.int32(other <= value)
        for pixel in range(len(count)):
            rank = np.float32(50 * halves[pixel]) / count[pixel]
            ranks[pixel] = rank if np.isfinite(values[pixel]) else _NAN
