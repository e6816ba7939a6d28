"""Where each value lies between the extremes of its reference."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import callee, filled, given, kernel

Block = NDArray[np.float32]
Rows = NDArray[np.int64]

_STRIP = 8192  # One group's dates stay in cache between finding its extremes and using them.
_NAN = np.float32(np.nan)
_ZERO = np.float32(0)
_FULL = np.float32(100)


@kernel(
    given("float32", 2),
    given("float32", 2),
    filled("float32", 2),
    *[given("int64")] * 4,
    given("int32"),
    numba.int64,
    numba.float64,
    numba.boolean,
)
def scale_between_extremes(
    series: Block,
    reference: Block,
    out: Block,
    rows: Rows,
    edges: Rows,
    reference_rows: Rows,
    reference_edges: Rows,
    samples: NDArray[np.int32],
    least_samples: int,
    noise: float,
    falling: bool,
) -> None:
    """Scale each group of a `Reference` from 0 at its minimum to 100 at its maximum.

    If `falling`, it is the other way round.
    """
    for left in range(0, series.shape[1], _STRIP):
        right = min(left + _STRIP, series.shape[1])
        for group in range(len(edges) - 1):
            if edges[group] == edges[group + 1]:
                continue
            members = slice(reference_edges[group], reference_edges[group + 1])
            low, high, count = _extremes(
                reference, left, right, reference_rows[members], samples[members]
            )
            for pixel in range(len(low)):
                usable = (count[pixel] >= least_samples) & (high[pixel] - low[pixel] > noise)
                high[pixel] = high[pixel] if usable else _NAN
            for row in rows[edges[group] : edges[group + 1]]:
                values, scaled = series[row, left:right], out[row, left:right]
                for pixel in range(len(values)):
                    place = (values[pixel] - low[pixel]) / (high[pixel] - low[pixel]) * _FULL
                    place = _ZERO if place < 0 else _FULL if place > _FULL else place
                    place = _FULL - place if falling else place
                    scaled[pixel] = place if np.isfinite(values[pixel]) else _NAN


@callee
def _extremes(
    reference: Block, left: int, right: int, rows: Rows, samples: NDArray[np.int32]
) -> tuple[Block, Block, NDArray[np.int32]]:
    """Each pixel's minimum, maximum and number of distinct samples, which come sorted."""
    width = right - left
    low, high = np.full(width, np.float32(np.inf)), np.full(width, np.float32(-np.inf))
    count, latest = np.zeros(width, np.int32), np.full(width, np.int32(-1))
    last = len(rows) - 1
    for first in range(0, len(rows), 4):  # Four dates a pass; seeing the last again does no harm.
        a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        row_a, row_b, row_c, row_d = rows[a], rows[b], rows[c], rows[d]
        sample_a, sample_b, sample_c, sample_d = samples[a], samples[b], samples[c], samples[d]
        for pixel in range(width):
            column = np.uint64(left + pixel)
            state = low[pixel], high[pixel], count[pixel], latest[pixel]
            state = _see(state, reference[row_a, column], sample_a)
            state = _see(state, reference[row_b, column], sample_b)
            state = _see(state, reference[row_c, column], sample_c)
            state = _see(state, reference[row_d, column], sample_d)
            low[pixel], high[pixel], count[pixel], latest[pixel] = state
    return low, high, count


@callee
def _see(state: tuple, value: np.float32, sample: np.int32) -> tuple:
    least, most, count, previous = state
    seen = np.isfinite(value)
    return (
        value if seen & (value < least) else least,
        value if seen & (value > most) else most,
        np.int32(count + (seen & (sample != previous))),
        sample if seen else previous,
    )
