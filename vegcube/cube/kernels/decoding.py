"""Turn stored numbers into masked physical values."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel
from vegcube.cube.kernels.lanes import WIDTH, load, running_sum, store


@kernel(given("uint16", 2), numba.int64, numba.int64, numba.int64, filled("uint16", 2))
def add_up_words(steps: NDArray, start: int, stop: int, left: int, out: NDArray) -> None:
    _add_up_rows(steps, start, stop, left, out)


@kernel(given("uint8", 2), numba.int64, numba.int64, numba.int64, filled("uint8", 2))
def add_up_bytes(steps: NDArray, start: int, stop: int, left: int, out: NDArray) -> None:
    _add_up_rows(steps, start, stop, left, out)


@borrowing_callee
def _add_up_rows(steps: NDArray, start: int, stop: int, left: int, out: NDArray) -> None:
    """Undo TIFF's differencing, and put the columns from `start` to `stop` at `left` in `out`."""
    for row in range(len(steps)):
        total = 0
        for column in range(start):
            total += steps[row, column]
        source, target = steps[row, start:stop], out[row, left:]
        for run in range(source.size // WIDTH):
            sums = running_sum(load(source, run))
            store(target, run, sums + total)
            total += sums[WIDTH - 1]
        for column in range(source.size // WIDTH * WIDTH, source.size):
            total += source[column]
            target[column] = total


@kernel(given("float32"), given("uint8"), numba.uint8, given("float64"), filled("float32"))
def unpack(numbers: NDArray, ranks: NDArray, least: int, terms: NDArray, out: NDArray) -> None:
    """Scale the numbers that are valid and rank high enough; `terms` are as unpacked below."""
    scale, offset = terms[0], terms[1]
    low, high, nodata = np.float32(terms[2]), np.float32(terms[3]), np.float32(terms[4])
    for pixel in range(out.size):
        number = numbers[pixel]
        valid = (number >= low) & (number <= high) & (number != nodata) & (ranks[pixel] >= least)
        out[pixel] = np.float32(number * scale + offset) if valid else np.float32(np.nan)


@kernel(given("float32"), numba.float32, numba.float32, filled("float32"))
def keep_within(values: NDArray, low: float, high: float, out: NDArray) -> None:
    for pixel in range(out.size):
        value = values[pixel]
        out[pixel] = value if (value >= low) & (value <= high) else np.float32(np.nan)
