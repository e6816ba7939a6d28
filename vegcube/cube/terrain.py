"""Slope and aspect from an elevation model."""

import math
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.grid import grid_of
from vegcube.cube.kernels.terrain import gradient
from vegcube.cube.measurements import without_fill
from vegcube.cube.metres import pixel_sides


def terrain(elevation: xr.DataArray) -> xr.Dataset:
    """`elevation` in metres, Horn's `slope` in degrees, and `aspect_sin` and `aspect_cos`.

    Aspect is the way downhill, clockwise from the grid's north. Its sine and cosine can be
    averaged, as 359° and 1° can't; on flat ground both are 0. Edges and the rims of gaps use the
    neighbours that they have. The grid may be in degrees, and lazy input stays lazy.
    """
    if not isinstance(elevation, xr.DataArray):
        raise InputError("terrain takes one variable; pass the elevation, as in cube.elevation.")
    grid, (y, x) = grid_of(elevation), elevation.odc.spatial_dims
    heights = without_fill(elevation).astype(np.float32, copy=False)
    sides = np.column_stack(pixel_sides(grid, np.arange(grid.height), grid.width / 2))
    sides = (sides * np.sign([grid.affine.e, grid.affine.a])).astype(np.float32)
    maps = heights.transpose(..., y, x)
    slope, sine, cosine = (
        maps.copy(data=part).transpose(*heights.dims) for part in _shape(maps.data, sides)
    )
    layers = {
        "elevation": (heights, "m"),
        "slope": (slope, "degree"),
        "aspect_sin": (sine, "1"),
        "aspect_cos": (cosine, "1"),
    }
    return xr.Dataset(
        {
            name: xr.Variable(data.dims, data.data, {"units": units})
            for name, (data, units) in layers.items()
        },
        heights.coords,
    )


def _shape(maps: Any, sides: NDArray) -> Any:
    """The slope of maps, and the sine and cosine of their aspect, along a new first axis."""
    rim = {maps.ndim - 2: 1, maps.ndim - 1: 1}
    if not isinstance(maps, dask.array.Array):
        widths = [(rim.get(axis, 0),) * 2 for axis in range(maps.ndim)]
        return _shape_inside(np.pad(maps, widths, constant_values=np.nan), sides)
    return dask.array.map_blocks(
        _shape_inside,
        dask.array.overlap.overlap(maps, rim, np.nan),
        dask.array.from_array(sides, (maps.chunks[-2], 2)),
        new_axis=0,
        chunks=(3, *maps.chunks),
        meta=np.empty((0,) * (maps.ndim + 1), np.float32),
    )


def _shape_inside(maps: NDArray, sides: NDArray) -> NDArray:
    *others, height, width = maps.shape
    out = np.empty((3, math.prod(others), height - 2, width - 2), np.float32)
    gradient(np.ascontiguousarray(maps).reshape(-1, height, width), sides, out)
    np.arctan(out[0], out=out[0])
    out[0] *= 180 / np.pi
    return out.reshape(3, *others, height - 2, width - 2)
