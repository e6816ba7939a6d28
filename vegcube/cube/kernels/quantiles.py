"""Quantile delta mapping, on rows that each hold one pixel's days."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, callee, filled, given, kernel

_LARGEST_RATIO = 3  # Where the model is all but dry, its ratio to the reference means nothing.


@kernel(given("int32", 2), given("int64"), filled("int64", 2))
def sort_keys(bits: NDArray, days: NDArray, out: NDArray) -> None:
    """For some days of a float32 block, numbers that sort by value, then by place in `days`.

    NumPy sorts such numbers several times as fast as it finds a stable order. Gaps come last.
    """
    for place, day in enumerate(days):
        for pixel in range(len(out)):
            size = np.int64(bits[day, pixel] & 0x7FFFFFFF)
            negative = (bits[day, pixel] < 0) & (size < 0x7F800000)
            out[pixel, place] = (-size if negative else size) << 32 | place


@kernel(
    given("float32", 2),
    given("int64"),
    given("int64", 2),
    given("float32", 2),
    given("float32", 2),
    numba.boolean,
    filled("float32", 2),
)
def map_quantiles(
    block: NDArray,
    days: NDArray,
    keys: NDArray,
    modelled: NDArray,
    observed: NDArray,
    ratio: bool,
    out: NDArray,
) -> None:
    """Adjust those days, given their sorted keys and each pixel's two sorted samples."""
    for pixel in range(len(keys)):
        model, truth = _without_gaps(modelled[pixel]), _without_gaps(observed[pixel])
        count = np.searchsorted(keys[pixel], 0x7F800000 << 32) if len(model) * len(truth) else 0
        for rank in range(len(days)):
            day = days[keys[pixel, rank] & 0xFFFFFFFF]
            if rank >= count:
                out[day, pixel] = np.nan
                continue
            level = (rank + 0.5) / count
            before, wanted = _quantile(model, level), _quantile(truth, level)
            change = block[day, pixel] - before
            if ratio:
                change *= min((wanted + 1e-9) / (max(before, 0) + 1e-9), _LARGEST_RATIO)
                change = max(change, -wanted)
            out[day, pixel] = wanted + change


@callee
def _without_gaps(ranked: NDArray) -> NDArray:
    first, last = 0, len(ranked)
    while last and not np.isfinite(ranked[last - 1]):
        last -= 1
    while first < last and not np.isfinite(ranked[first]):
        first += 1
    return ranked[first:last]


@borrowing_callee
def _quantile(ranked: NDArray, level: float) -> float:
    """By Hazen's rule."""
    place = min(max(level * len(ranked) - 0.5, 0.0), len(ranked) - 1)
    low, high = ranked[int(place)], ranked[min(int(place) + 1, len(ranked) - 1)]
    return low + (high - low) * (place - int(place))
