"""Horn's gradient, from the neighbours that are not missing."""

import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel

_ZERO, _TWO, _NAN = np.float32(0), np.float32(2), np.float32(np.nan)


@kernel(given("float32", 3), given("float32", 2), filled("float32", 4))
def gradient(maps: NDArray, sides: NDArray, out: NDArray) -> None:
    """Fill `out` with the steepness, and with the sine and cosine of the way downhill.

    The maps have a rim of one pixel. `sides[row]` is a row's step north, and a column's east.
    """
    for layer in range(len(maps)):
        for row in range(out.shape[2]):
            above, own, below = maps[layer, row], maps[layer, row + 1], maps[layer, row + 2]
            steepness, sine, cosine = out[0, layer, row], out[1, layer, row], out[2, layer, row]
            down, across = sides[row, 0], sides[row, 1]
            for left in range(len(sine)):
                a, b, c = above[left], above[left + 1], above[left + 2]
                d, e, f = own[left], own[left + 1], own[left + 2]
                g, h, i = below[left], below[left + 1], below[left + 2]
                cosine[left] = _rise((a, d, g), (b, e, h), (c, f, i)) / down
                sine[left] = _rise((a, b, c), (d, e, f), (g, h, i)) / across
            for left in range(len(sine)):
                east, north = sine[left], cosine[left]
                steepness[left] = length = np.sqrt(east * east + north * north)
                downhill = _ZERO if length == 0 else np.float32(-1) / length
                sine[left], cosine[left] = east * downhill, north * downhill


@borrowing_callee
def _rise(one: tuple, middle: tuple, other: tuple) -> np.float32:
    """The mean of the six steps along three lines, with the middle two counted double."""
    (a, first), (b, second), (c, third) = _steps(one), _steps(middle), _steps(other)
    mean = (_TWO * b + a + c) / (_TWO * second + first + third)
    return mean if middle[1] == middle[1] else _NAN


@borrowing_callee
def _steps(line: tuple) -> tuple[np.float32, np.float32]:
    """The sum of a line's two steps, and how many of them are known."""
    first, second = line[1] - line[0], line[2] - line[1]
    total = (first if first == first else _ZERO) + (second if second == second else _ZERO)
    return total, np.float32(first == first) + np.float32(second == second)
