"""The one wrapper that takes a loop over (time, pixel) arrays to xarray objects."""

import functools
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from vegcube.cube.errors import InputError

Data = TypeVar("Data", xr.DataArray, xr.Dataset)

_HISTORY_BYTES = 2**27  # A Dask chunk that holds every date is split in space to about this size.
_STRIP_VALUES = 2**18  # Input that needs converting is converted in strips that stay in cache.


def along_time(
    function: Callable[..., None],
    *series: xr.DataArray,
    labels: pd.Index,
    dtype: DTypeLike = np.float32,
    shared: Any = None,
    strips: bool = False,
) -> xr.DataArray:
    """Call `function(*blocks, out)` on each pixel's whole history, lazily on lazy input.

    Each block is a C-contiguous (time, pixel) array of `dtype`. `out` is (labels, pixel), of the
    same type, and must be filled. In the result, the dimension `labels.name` takes the place of
    `time`. The series may differ in their dates but must share all other coordinates.

    `shared`, such as a model, goes before the blocks, and travels to each Dask worker only once.
    With `strips`, blocks are small enough for NumPy's intermediate arrays to stay in cache.
    """
    first = series[0]
    try:
        series = xr.align(*series, join="exact", exclude=["time"], copy=False)
    except ValueError as error:
        raise InputError(
            f"The cubes lie on different grids; open one with like= the other. ({error})"
        ) from None
    across = {name: size for name, size in first.sizes.items() if name != "time"}
    histories = [_history(data.variable, across) for data in series]
    apply = functools.partial(_apply, function, len(labels), np.dtype(dtype), strips)
    if any(history.chunks for history in histories):
        values = _lazily(apply, shared, histories, len(labels), np.dtype(dtype))
    else:
        values = apply(shared, *(history.values for history in histories))
    coords = {
        name: coord.variable for name, coord in first.coords.items() if "time" not in coord.dims
    }
    result = xr.DataArray(values, {**coords, labels.name: labels}, (labels.name, *across))
    return result.transpose(*(labels.name if name == "time" else name for name in first.dims))


def each_series(data: Data, function: Callable[[xr.DataArray], xr.DataArray]) -> Data:
    """Apply a function to a DataArray, or to each of a Dataset's variables that has dates."""
    if isinstance(data, xr.DataArray):
        return function(data)
    if not isinstance(data, xr.Dataset):
        raise InputError(
            f"Expected an xarray DataArray or Dataset, not {type(data).__name__}; "
            "wrap it, with its dates as the coordinate 'time'."
        )
    variables = {
        name: function(series) if "time" in series.dims else series for name, series in data.items()
    }
    return xr.Dataset(variables, attrs=data.attrs)


def _history(variable: xr.Variable, across: dict[Any, int]) -> xr.Variable:
    """The variable with time first, then exactly the dimensions `across`."""
    if extra := set(variable.dims) - {"time", *across}:
        raise InputError(f"Only one of the cubes has the dims {sorted(map(str, extra))}.")
    return variable.set_dims({"time": variable.sizes["time"], **across})


def _lazily(
    apply: Callable[..., NDArray],
    shared: Any,
    histories: list[xr.Variable],
    rows: int,
    dtype: np.dtype,
) -> Any:
    import dask.array

    leader = next(history for history in histories if history.chunks).data
    longest = max(rows, sum(history.shape[0] for history in histories))
    pixels = max(1, _HISTORY_BYTES // (longest * dtype.itemsize))
    # Only ever split chunks in space, so that each output depends on one column of inputs.
    sizes = list(leader.chunksize[1:])
    while np.prod(sizes) > pixels:
        widest = int(np.argmax(sizes))
        sizes[widest] = -(-sizes[widest] // 2)
    chunks = [
        tuple(min(size, chunk - start) for chunk in old for start in range(0, chunk, size)) or (0,)
        for old, size in zip(leader.chunks[1:], sizes, strict=True)
    ]
    blocks = [dask.array.asarray(history.data).rechunk((-1, *chunks)) for history in histories]
    meta = np.empty((0,) * leader.ndim, dtype)
    if shared is not None:
        shared = dask.delayed(shared, name=f"shared-{uuid.uuid4().hex}", traverse=False)
    return dask.array.map_blocks(apply, shared, *blocks, chunks=(rows, *chunks), meta=meta)


def _apply(
    function: Callable[..., None],
    rows: int,
    dtype: np.dtype,
    strips: bool,
    shared: Any,
    *blocks: NDArray,
) -> NDArray:
    if shared is not None:
        function = functools.partial(function, shared)
    shape = blocks[0].shape[1:]
    pixels = int(np.prod(shape))
    flat = [block.reshape(len(block), pixels) for block in blocks]
    out = np.empty((rows, pixels), dtype)
    if not strips and all(block.dtype == dtype and block.flags.c_contiguous for block in flat):
        function(*flat, out)
    else:
        width = max(64, _STRIP_VALUES // len(flat[0]) // 64 * 64)
        for start in range(0, pixels, width):
            parts = [np.ascontiguousarray(block[:, start : start + width], dtype) for block in flat]
            part = np.empty((rows, parts[0].shape[1]), dtype)
            function(*parts, part)
            out[:, start : start + width] = part
    return out.reshape(rows, *shape)
