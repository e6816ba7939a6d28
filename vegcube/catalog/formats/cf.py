"""NetCDF and Zarr that follow the CF conventions, more or less."""

import functools
import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog.formats.stores import open_store
from vegcube.catalog.providers import Provider
from vegcube.catalog.scenes import Packing, Raster
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE, Window, make_grid

# xarray locks its reads, but the NetCDF library can't open files from two threads either.
NETCDF_LOCK = threading.RLock()

_AXES = {
    "y": ("y", "ydim", "lat", "latitude", "northing", "projection_y_coordinate"),
    "x": ("x", "xdim", "lon", "longitude", "easting", "projection_x_coordinate"),
    "time": ("time", "t", "valid_time", "date"),
}


@contextmanager
def open_netcdf(path: str) -> Iterator[dict[str, Raster]]:
    with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", decode_cf=False, cache=False) as file:
        yield _rasters(file, path)


@contextmanager
def open_zarr(href: str, provider: Provider) -> Iterator[dict[str, Raster]]:
    with open_store(href, provider) as file:
        yield _rasters(file, href)


def packing_of(attrs: Mapping[Any, Any]) -> Packing:
    """How a variable's attributes say that it is stored."""
    scale, offset = (_number(attrs.get(key)) for key in ("scale_factor", "add_offset"))
    if scale and scale >= 100 and "calibrated_nt" in attrs:
        scale = 1 / scale  # MOD13's 10000 is a divisor.
    fills = [np.ravel(attrs.get(key, [])) for key in ("_FillValue", "missing_value", "nodata")]
    valid = attrs.get(
        "valid_range", (attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    )
    return Packing(
        scale=None if scale == 1 else scale,
        offset=offset or None,
        nodata=tuple(float(fill) for fill in np.concatenate(fills)),
        valid=(float(valid[0]), float(valid[1])) if np.size(valid) == 2 else (-np.inf, np.inf),
        units=str(attrs.get("units", "")) or None,
        categorical="flag_values" in attrs or "class" in str(attrs.get("units")),
    )


def find_axes(data: xr.DataArray | xr.Dataset) -> dict[str, Hashable]:
    """Which dimensions are "time", "y" and "x", whatever the file calls them."""
    axes: dict[str, Hashable] = {}
    for dim in data.dims:
        attrs = data[dim].attrs
        said = {str(word).lower() for word in (dim, attrs.get("standard_name"), attrs.get("axis"))}
        axes |= {axis: dim for axis, names in _AXES.items() if said & set(names)}
    return axes


def is_latitude(name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    return _is_angle(name, attrs, {"lat", "latitude", "degrees_north", "degree_north"})


def is_longitude(name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    return _is_angle(name, attrs, {"lon", "longitude", "degrees_east", "degree_east"})


def _is_angle(name: Hashable, attrs: Mapping[Any, Any], words: set[str]) -> bool:
    said = name, attrs.get("standard_name"), attrs.get("units")
    return bool(words & {str(word).lower() for word in said})


def decimals(values: NDArray) -> NDArray[np.float64]:
    """The numbers that were meant: by way of text, a float32 of 0.1 stays 0.1."""
    return (values.astype(str) if values.dtype.itemsize < 8 else values).astype(float)


def grid_in(file: xr.Dataset, data: xr.DataArray, source: str) -> GeoBox:
    """A variable's grid, from its coordinates and its grid mapping."""
    axes = find_axes(data)
    y, x = file[axes["y"]], file[axes["x"]]
    mapping = file.get(
        data.attrs.get("grid_mapping") or data.encoding.get("grid_mapping", "spatial_ref")
    )
    attrs = {} if mapping is None else mapping.attrs
    if {"crs_wkt", "spatial_ref", "grid_mapping_name"} & set(attrs):
        crs = _crs(
            tuple((key, tuple(value) if np.ndim(value) else value) for key, value in attrs.items())
        )
    elif is_latitude(y.name, y.attrs):
        crs = LONGITUDE_LATITUDE
    else:
        raise InputError(
            f"{data.name} in {source} has no CRS; add it with rioxarray's write_crs()."
        )
    recorded = [float(number) for number in str(attrs.get("GeoTransform", "")).split()]
    width, left = _spacing(x, recorded[1] if recorded else None, source)
    height, top = _spacing(y, recorded[5] if recorded else None, source)
    return make_grid((y.size, x.size), (width, 0, left, 0, height, top), crs)


def _spacing(axis: xr.DataArray, recorded: float | None, source: str) -> tuple[float, float]:
    """The step between pixel centres, and the edge of the first pixel."""
    centres = decimals(axis.values)
    if axis.attrs.get("units") == "km":
        centres = centres * 1000
    step = (centres[-1] - centres[0]) / (centres.size - 1) if centres.size > 1 else recorded
    if (
        not step
        or axis.name not in axis.coords
        or np.abs(np.diff(centres) / step - 1).max(initial=0) > 0.02
    ):
        raise InputError(f"{axis.name} in {source} is not evenly spaced; regrid the file first.")
    return float(step), float(centres[0] - step / 2)


@functools.lru_cache(maxsize=64)
def _crs(attrs: tuple[tuple[str, Any], ...]) -> str:
    return pyproj.CRS.from_cf(dict(attrs)).to_wkt()


def _number(value: Any) -> float | None:
    return None if value is None else float(decimals(np.ravel(value))[0])


def _rasters(file: xr.Dataset, source: str) -> dict[str, Raster]:
    rasters = {}
    for name, data in file.data_vars.items():
        axes = find_axes(data)
        others = set(data.dims) - set(axes.values())
        if {"y", "x"} <= set(axes) and all(data.sizes[dim] == 1 for dim in others):
            unsigned = data.attrs.get("_Unsigned") == "true" and data.dtype.kind == "i"
            dtype = np.dtype(f"u{data.dtype.itemsize}") if unsigned else data.dtype
            packing = packing_of(data.attrs)
            if unsigned:  # Its fill is the largest number, written as -1, and often not declared.
                fills = (float(fill % 2 ** (8 * dtype.itemsize)) for fill in (-1, *packing.nodata))
                packing = Packing(nodata=tuple(fills)).over(packing)
            maps = data.variable.squeeze(list(others))
            labels = _dates(file[axes["time"]], source) if "time" in axes else [""]
            read = functools.partial(_read, maps, axes, dtype)
            dates_per_chunk = data.encoding.get("preferred_chunks", {}).get(axes.get("time"), 1)
            grid = grid_in(file, data, source)
            rasters[str(name)] = Raster(grid, dtype, packing, labels, read, dates_per_chunk > 64)
    return rasters


def _dates(time: xr.DataArray, source: str) -> list[Any]:
    # AppEEARS calls its calendar Julian, and means the ordinary one.
    calendar = str(time.attrs.get("calendar", "standard")).replace("julian", "standard")
    labelled = xr.Dataset({"dates": ("step", time.values, time.attrs | {"calendar": calendar})})
    dates = xr.decode_cf(labelled).dates.values
    if dates.dtype.kind != "M":
        raise InputError(
            f"{time.name} in {source} doesn't hold ordinary dates; open weather with open_weather."
        )
    return list(pd.DatetimeIndex(dates))


def _read(
    maps: xr.Variable,
    axes: dict[str, Hashable],
    dtype: np.dtype,
    indices: list[int],
    window: Window,
) -> NDArray:
    part = maps.isel(dict(zip((axes["y"], axes["x"]), window.slices, strict=True)))
    if "time" in axes:
        part = part.isel({axes["time"]: indices})
    values = part.load().transpose(..., axes["y"], axes["x"]).values
    return values.astype(dtype, copy=False).reshape(-1, *window.shape)
