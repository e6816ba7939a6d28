"""Means over a window of pixels: at points for training, and at every pixel for mapping."""

import functools
import itertools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.cube.along_time import Data
from vegcube.cube.errors import InputError
from vegcube.cube.grid import grid_of, project
from vegcube.cube.kernels import windows
from vegcube.cube.measurements import is_labelled_code, without_fill
from vegcube.cube.regridding import on_grid

_WIDEST = 4001
_BATCH_VALUES = 2**22  # Pixels gathered at once.


def sample(cube: Data, points: Any, *, window: float = 1) -> Data:
    """A cube's values at points, along a new dimension `site` that is labelled by their index.

    Lazy input stays lazy, and only the chunks that a point's window touches are read. The values
    are those of `window_mean` at each point's pixel. A point outside the grid gives NaN.

    Parameters
    ----------
    points
        A GeoDataFrame or GeoSeries of points in any CRS, or (x, y) rows in the cube's.
    window
        The side in pixels of the square that is averaged; see `window_mean`.
    """
    grid, dims = grid_of(cube), _spatial_dims(cube)
    labels, x, y = _locate(points, grid.crs)
    places: NDArray = pixels_of(grid, x, y)

    def at_points(layer: xr.DataArray, weights: NDArray) -> xr.DataArray:
        dtype = np.result_type(layer.dtype, np.float32)
        if layer.chunks:
            values: Any = _sample_chunks(layer.data, places, weights, dtype)
        elif len(weights) == 1:
            rows, columns = places.clip(0)
            values = layer.values[..., rows, columns].astype(dtype, copy=False)
            values[np.isinf(values) | (places[0] < 0)] = np.nan
        else:
            values = _means(_window_sums(places, weights, layer.values), dtype)
        spatial = [name for name, along in layer.coords.items() if set(along.dims) & set(dims)]
        return xr.DataArray(
            values,
            {**layer.drop_vars(spatial).coords, "site": labels},
            (*layer.dims[:-2], "site"),
            layer.name,
            layer.attrs,
        )

    return _each_map(cube, window, at_points).assign_coords(x=("site", x), y=("site", y))


def window_mean(cube: Data, window: float) -> Data:
    """Replace each pixel by the mean of the valid pixels in a square about its centre.

    The square's side is `window` pixels. If that is not an odd number, the outermost pixels count
    by the share of them that it covers, so the map never shifts. Classes and flags are not mixed.
    """

    def everywhere(layer: xr.DataArray, weights: NDArray) -> xr.DataArray:
        if len(weights) == 1:
            return layer
        mean = functools.partial(_window_mean, weights)
        if not layer.chunks:
            return layer.copy(data=mean(layer.values))
        depth = {
            axis: min(len(weights) // 2, layer.shape[axis])
            for axis in (layer.ndim - 2, layer.ndim - 1)
        }
        return layer.copy(data=layer.data.map_overlap(mean, depth, "none", dtype=np.float32))

    return _each_map(cube, window, everywhere)


def pixels_of(grid: GeoBox, x: Any, y: Any) -> NDArray[np.int64]:
    """The rows and columns of places in the grid's CRS; for one outside, beyond any window."""
    rows, columns = np.floor(on_grid(grid, (np.asarray(x, float), np.asarray(y, float))))
    inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    return np.where(inside, [rows, columns], -_WIDEST).astype(np.int64)


def window_weights(window: float) -> NDArray[np.float64]:
    """The share of each pixel in a row that a centred window covers.

    >>> window_weights(2).tolist(), window_weights(3).tolist()
    ([0.5, 1.0, 0.5], [1.0, 1.0, 1.0])
    """
    if isinstance(window, bool) or not isinstance(window, Real) or not 1 <= window <= _WIDEST:
        raise InputError(f"window must be a number of pixels from 1 to {_WIDEST}, not {window!r}.")
    reach = math.ceil((window - 1) / 2)
    return np.minimum((window + 1) / 2 - abs(np.arange(-reach, reach + 1)), 1)


def _spatial_dims(cube: Data) -> tuple[str, str]:
    if not (dims := getattr(getattr(cube, "odc", None), "spatial_dims", None)):
        raise InputError("Expected a cube with dimensions y and x; rename its spatial ones.")
    return dims


def _each_map(
    cube: Data, window: float, function: Callable[[xr.DataArray, NDArray], xr.DataArray]
) -> Data:
    weights, dims = window_weights(window), _spatial_dims(cube)

    def apply(layer: xr.DataArray) -> xr.DataArray:
        if not set(dims) <= set(layer.dims):
            return layer
        maps = without_fill(layer).transpose(..., *dims)
        return function(maps, np.ones(1) if is_labelled_code(layer) else weights)

    if isinstance(cube, xr.DataArray):
        return apply(cube)
    return xr.Dataset({name: apply(layer) for name, layer in cube.items()}, attrs=cube.attrs)


def _locate(points: Any, crs: Any) -> tuple[NDArray, NDArray, NDArray]:
    """The points' labels, and their x and y in a CRS."""
    if (geometry := getattr(points, "geometry", None)) is None:
        pairs = np.asarray(points)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iuf":
            raise InputError("Give the points as a GeoDataFrame, or as rows of x and y.")
        labels = points.index if isinstance(points, pd.DataFrame) else np.arange(len(pairs))
        return np.asarray(labels), pairs[:, 0].astype(float), pairs[:, 1].astype(float)
    if geometry.crs is None:
        raise InputError("The points have no CRS; give them theirs with .set_crs().")
    if others := set(geometry.geom_type.dropna()) - {"Point"}:
        raise InputError(f"sample takes points, not a {others.pop()}; pass their .centroid.")
    return np.asarray(geometry.index), *project(geometry.x, geometry.y, geometry.crs, crs)


def _window_mean(weights: NDArray, maps: NDArray) -> NDArray[np.float32]:
    stack = np.ascontiguousarray(maps, np.float32)
    stack = stack.reshape(math.prod(maps.shape[:-2]), *maps.shape[-2:])
    windows.window_mean(weights, stack, out := np.empty_like(stack))
    return out.reshape(maps.shape)


def _sample_chunks(maps: Any, places: NDArray, weights: NDArray, dtype: np.dtype) -> Any:
    """Each chunk gives its part of the windows that touch it, and the parts are added up."""
    reach = len(weights) // 2
    edges = [np.cumsum((0, *sizes)) for sizes in maps.chunks[-2:]]
    touching = [
        [
            (along + reach >= start) & (along - reach < end)
            for start, end in itertools.pairwise(ends)
        ]
        for along, ends in zip(places, edges, strict=True)
    ]
    parts, members = [], []
    for row, column in np.ndindex(*maps.numblocks[-2:]):
        if (inside := np.flatnonzero(touching[0][row] & touching[1][column])).size:
            local = places[:, inside] - [[edges[0][row]], [edges[1][column]]]
            block = maps.blocks[(slice(None),) * (maps.ndim - 2) + (row, column)]
            chunks = (*maps.chunks[:-2], (2,), (len(inside),))
            sums = functools.partial(_window_sums, local, weights)
            parts.append(block.map_blocks(sums, chunks=chunks, meta=np.empty((0,) * maps.ndim)))
            members.append(inside)
    chunks = (*maps.chunks[:-2], (places.shape[1],))
    if not parts:
        return dask.array.full(tuple(map(sum, chunks)), np.nan, dtype=dtype, chunks=chunks)
    joined = dask.array.concatenate(parts, axis=-1).rechunk({maps.ndim - 1: -1})
    add = functools.partial(_add_parts, np.concatenate(members), places.shape[1], dtype)
    meta = np.empty((0,) * len(chunks), dtype)
    return joined.map_blocks(add, drop_axis=maps.ndim - 2, chunks=chunks, meta=meta)


def _window_sums(places: NDArray, weights: NDArray, block: NDArray) -> NDArray[np.float64]:
    """The weighted sum and the weight of each window's valid pixels, as (..., 2, point)."""
    out = np.empty((*block.shape[:-2], 2, places.shape[1]))
    step = max(1, _BATCH_VALUES // (len(weights) ** 2 * max(1, math.prod(block.shape[:-2]))))
    sizes = np.reshape(block.shape[-2:], (2, 1, 1))
    for start in range(0, places.shape[1], step):
        batch = slice(start, start + step)
        spans = places[:, batch, None] + np.arange(len(weights)) - len(weights) // 2
        rows, columns = np.clip(spans, 0, sizes - 1)
        values = block[..., rows[:, :, None], columns[:, None]]
        valid = np.isfinite(values)
        terms = np.stack([np.where(valid, values, 0), valid], axis=-4)
        shares = weights * ((spans >= 0) & (spans < sizes))
        out[..., batch] = np.einsum("...prc,pr,pc->...p", terms, *shares)
    return out


def _add_parts(members: NDArray, count: int, dtype: np.dtype, parts: NDArray) -> NDArray:
    totals = np.zeros((*parts.shape[:-1], count))
    np.add.at(totals.T, members, parts.T)
    return _means(totals, dtype)


def _means(totals: NDArray, dtype: np.dtype) -> NDArray:
    with np.errstate(invalid="ignore"):
        return (totals[..., 0, :] / totals[..., 1, :]).astype(dtype)
