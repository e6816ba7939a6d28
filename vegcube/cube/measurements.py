"""Telling measurements from quality codes, for functions that turn a series into a series."""

import functools
import re
from collections.abc import Callable, Hashable

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from vegcube.cube.along_time import Data, each_series
from vegcube.cube.errors import InputError

_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")
_FLAG_ATTRIBUTES = {"flag_values", "flag_masks", "flag_meanings"}
_CODE_NAME = re.compile(
    r"(?<![a-z])(qa|qc|quality|reliability|scl|state|f?mask|flags?|class|weight)(?![a-z])"
)


def code_variables(data: xr.DataArray | xr.Dataset) -> list[Hashable]:
    """A Dataset's dated variables that hold flags, classes or weights, on which maths is wrong."""
    if not isinstance(data, xr.Dataset):
        return []
    return [name for name, series in data.items() if "time" in series.dims and _is_code(series)]


def each_measurement(data: Data, function: Callable[[xr.DataArray], xr.DataArray]) -> Data:
    """Apply a function to a DataArray or a Dataset's dated measurements. The rest pass through."""
    codes = code_variables(data)
    if isinstance(data, xr.Dataset) and not any(
        "time" in series.dims and name not in codes for name, series in data.items()
    ):
        raise InputError(
            f"None of the variables {list(data)} is a measurement along 'time'; "
            "pass the one that you mean as a DataArray, with its date axis named 'time'."
        )

    def apply(series: xr.DataArray) -> xr.DataArray:
        if series.name in codes:
            return series
        return with_labels_of(series, function(without_fill(series)))

    return each_series(data, apply)


def without_fill(series: xr.DataArray) -> xr.DataArray:
    """The series with NaN in place of any fill value that its attributes still declare."""
    if series.dtype.kind not in "biuf":
        raise InputError(f"The data holds {series.dtype} values; convert them to numbers.")
    attrs = dict(series.attrs)
    fills = {attrs.pop(name, None) for name in _FILL_ATTRIBUTES}
    for fill in (fill for fill in fills if fill is not None and fill == fill):
        dtype = np.result_type(series.dtype, np.float32)
        blank = functools.partial(_without, fill, dtype)
        series = xr.apply_ufunc(blank, series, dask="parallelized", output_dtypes=[dtype])
    series = series.copy(deep=False)
    series.attrs = attrs
    return series


def blanked(values: NDArray, kept: NDArray, dtype: DTypeLike) -> NDArray:
    """The values as floats, and NaN where not `kept`. Unlike `np.where`, 0 / 0 has no branch."""
    with np.errstate(invalid="ignore"):
        out = np.asarray(np.multiply(values, kept, dtype=dtype))
        return np.divide(out, kept, out=out)


def with_labels_of(source: xr.DataArray, result: xr.DataArray) -> xr.DataArray:
    """Give a result its source's link to the CRS and, if on the same dates, all its coordinates."""
    if "time" in source.dims and result.get_index("time").equals(source.get_index("time")):
        result = result.assign_coords(source.coords)
    result.encoding = {}
    for place, origin in ((result.attrs, source.attrs), (result.encoding, source.encoding)):
        if "grid_mapping" in origin:
            place["grid_mapping"] = origin["grid_mapping"]
    return result


def is_labelled_code(series: xr.DataArray) -> bool:
    """Whether a variable's type, attributes or name say that it holds flags or classes."""
    return (
        series.dtype.kind not in "iuf"
        or not _FLAG_ATTRIBUTES.isdisjoint(series.attrs)
        or series.attrs.get("standard_name") == "quality_flag"
        or _CODE_NAME.search(str(series.name).lower()) is not None
    )


def _is_code(series: xr.DataArray) -> bool:
    return series.dtype.itemsize == 1 or is_labelled_code(series)


def _without(fill: float, dtype: DTypeLike, values: NDArray) -> NDArray:
    return blanked(values, values != fill, dtype)
