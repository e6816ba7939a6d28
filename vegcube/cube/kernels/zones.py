"""The part of each pixel that a polygon covers, and totals over such parts."""

import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import callee, filled, given, kernel

# The rows of a zone's totals. The area that has reached each class's edge follows them.
VALID, SUM, SQUARES, LOWEST, HIGHEST, FIRST_EDGE = range(6)


@kernel(given("float64", 2), given("int64"), filled("float64", 2))
def cover(points: NDArray, rings: NDArray, out: NDArray) -> None:
    """Give each pixel of `out`, which starts as zeros, the exact share of it inside the rings.

    Points are (column, row), and may lie outside. Outer rings run anticlockwise and holes
    clockwise. Each edge adds its height to the pixels that it passes, by the part of them that
    lies to its right, and a running sum along each row carries that on.
    """
    height, width = out.shape
    for point in range(len(points) - 1):
        x0, y0, x1, y1 = (
            points[point, 0],
            points[point, 1],
            points[point + 1, 0],
            points[point + 1, 1],
        )
        if rings[point] != rings[point + 1] or y0 == y1:
            continue
        sign, slope = (1.0 if y1 < y0 else -1.0), (x1 - x0) / (y1 - y0)
        top, bottom = max(min(y0, y1), 0.0), min(max(y0, y1), height)
        for row in range(int(top), int(np.ceil(bottom)) if top < bottom else 0):
            upper, lower = max(top, row), min(bottom, row + 1)
            one, other = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
            _add_edge(out[row], min(one, other), max(one, other), sign * (lower - upper))
    for row in range(height):
        for column in range(1, width):
            out[row, column] += out[row, column - 1]


@callee
def _add_edge(row: NDArray, left: float, right: float, height: float) -> None:
    if left >= len(row):
        return
    before = 0.0
    for column in range(int(max(left, 0.0)), int(min(max(right, 0.0) + 2, len(row)))):
        # The mean, along the edge, of the part of this pixel that lies to its right.
        low, high = min(max(left, column), column + 1), min(max(right, column), column + 1)
        share = column + 1 - (low + high) / 2
        if right > left:
            share = (share * (high - low) + max(min(right, column) - left, 0.0)) / (right - left)
        row[column] += height * (share - before)
        before = share


@kernel(
    given("float32", 2),
    given("int64"),
    given("int64"),
    given("float64"),
    given("float64"),
    filled("float64", 3),
)
def add_by_zone(
    series: NDArray, starts: NDArray, pixels: NDArray, areas: NDArray, edges: NDArray, out: NDArray
) -> None:
    """Fill `out[zone, date, total]`. A zone's pixels and their areas begin at its `starts`."""
    for date in range(len(series)):
        values = series[date]
        for zone in range(len(starts) - 1):
            own, parts = (
                pixels[starts[zone] : starts[zone + 1]],
                areas[starts[zone] : starts[zone + 1]],
            )
            valid, total, squares = 0.0, 0.0, 0.0
            lowest, highest = np.float32(np.inf), np.float32(-np.inf)
            for part in range(len(own)):
                value = values[np.uint64(own[part])]
                seen = np.isfinite(value)  # Gaps are unpredictable, so nothing branches on it.
                area, clean = parts[part] * seen, value if seen else np.float32(0)
                valid += area
                total += area * clean
                squares += area * clean * clean
                value += value - value  # An infinity becomes NaN, which no comparison chooses.
                lowest = value if value < lowest else lowest
                highest = value if value > highest else highest
            totals = out[zone, date]
            totals[VALID], totals[SUM], totals[SQUARES] = valid, total, squares
            totals[LOWEST], totals[HIGHEST] = lowest, highest
            for edge in range(len(edges)):
                reached = 0.0
                for part in range(len(own)):
                    value = values[np.uint64(own[part])]
                    reached += parts[part] * ((value >= edges[edge]) & (value < np.inf))
                totals[FIRST_EDGE + edge] = reached
