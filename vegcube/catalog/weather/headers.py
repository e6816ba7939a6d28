"""Find the weather variables in a file, from its header alone."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.formats.cf import find_axes, packing_of
from vegcube.catalog.names import CLDAS, step_in, time_in
from vegcube.catalog.products import words
from vegcube.catalog.weather.clock import DAY, HOUR, PERIOD_STEPS, STANDARD, Seconds, read_times
from vegcube.catalog.weather.fields import VERSIONS, Field, Wishes
from vegcube.catalog.weather.files import File
from vegcube.catalog.weather.places import Lattice, lattice_in, sites_in
from vegcube.catalog.weather.variables import (
    FLUXES,
    FORECAST_SUMS,
    assumed_units,
    is_raw,
    recognise,
    spelled,
)
from vegcube.cube.errors import InputError

_STEPS = {"hour": HOUR, **PERIOD_STEPS}
# The Climate Data Store's daily statistics keep the names and attributes of the hours.
_STATISTIC = re.compile(r"(?:daily_reduce\(.*how=|_daily-)(mean|sum|min|max)")
_STATISTICS = {"tmin": {"min"}, "tmax": {"max"}} | {name: {"mean", "sum"} for name in FLUXES}


def fields_in(file: File, wishes: Wishes) -> tuple[list[Field], list[str]]:
    """A file's weather, and the names of all that it holds."""
    if file.is_image:
        return list(_image_fields(file, wishes)), [file.name]
    with file.dataset(header_only=True) as opened:
        return dataset_fields(file, opened, wishes, hold=file.is_store)


def dataset_fields(
    file: File, opened: xr.Dataset, wishes: Wishes, *, hold: bool
) -> tuple[list[Field], list[str]]:
    """The same for an open Dataset, decoded or not."""
    found, statistic = [], _statistic(file, opened)
    for name in opened.data_vars:
        attrs = opened.variables[name].attrs
        labels = [str(name), *(str(attrs.get(key, "")) for key in ("standard_name", "long_name"))]
        remarks = f"daily {statistic}; {attrs.get('cell_methods', '')} {labels[2]} {file.name}"
        meaning = recognise(labels, remarks, wishes.names)
        if not meaning or meaning[0] not in wishes.needed:
            continue
        if statistic in {"", *_STATISTICS.get(meaning[0], {"mean"})} or meaning[0] in wishes.names:
            found.append((*meaning, name, labels))
    fields = [
        _field(file, opened, name, labels, variable, rank, wishes, hold)
        for variable, rank, name, labels in found
        if rank == min(other[1] for other in found if other[0] == variable)
    ]
    return fields, list(map(str, opened.data_vars))


def _field(
    file: File,
    opened: xr.Dataset,
    name: Hashable,
    labels: list[str],
    variable: str,
    rank: tuple[int, ...],
    wishes: Wishes,
    hold: bool,
) -> Field:
    data = opened.variables[name]
    axes = {axis: dim for axis, dim in find_axes(opened[name]).items() if dim in opened.variables}
    time = axes.get("time") or _time_among(opened, data.dims)
    picks = {
        dim: _position(opened, dim, wishes.select[dim]) if dim in wishes.select else 0
        for dim in data.dims
        if dim != time and (dim in wishes.select or data.sizes[dim] == 1)
    }
    free = [dim for dim in data.dims if dim not in {*picks, time, VERSIONS}]
    place: Lattice | xr.Dataset
    if {"y", "x"} <= set(axes) and {axes["y"], axes["x"]} & set(free):
        dims: tuple[Any, ...] = axes["y"], axes["x"]
        picks = {dim: position for dim, position in picks.items() if dim not in dims}
        link = data.attrs.get("grid_mapping") or data.encoding.get("grid_mapping", "spatial_ref")
        mapping = opened.variables[link].attrs if link in opened.variables else {}
        place = lattice_in(opened.variables[dims[0]], opened.variables[dims[1]], mapping, str(file))
    else:
        dims = None, free[-1] if free else None
        place = sites_in(opened.isel(picks), tuple(free[-1:]))
        if free and free[-1] not in place.dims:
            place = place.assign_coords({free[-1]: np.arange(data.sizes[free[-1]])})
    if spare := [dim for dim in free if dim not in dims]:
        raise InputError(
            f"{name} in {file} has {data.sizes[spare[0]]} values along {spare[0]!r}. Pick one with "
            f"select={{{spare[0]!r}: {opened[spare[0]].values[0].tolist()!r}}}; or, if that is an "
            "axis of a curved grid, regrid the file first."
        )
    stamps, calendar, step = _times(file, opened, time)
    if stamps.size != data.sizes.get(time, 1):
        raise InputError(f"{name} in {file} doesn't run along time; rename its date axis 'time'.")
    stated, statistic = data.attrs.get("units"), _statistic(file, opened)
    if statistic == "mean" and spelled(labels[0]) in FORECAST_SUMS and is_raw(str(stated)):
        stated = f"{stated} / hour"  # The mean of a day's hourly sums.
    units = _units(variable, stated, labels, wishes)
    dims = (time if time in data.dims else None, *dims)
    chunks = data.encoding.get("preferred_chunks") or {}
    if data.chunks:
        chunks = {dim: max(sizes) for dim, sizes in data.chunksizes.items()}
    said = [file.name, statistic and "daily", *data.attrs.items(), *opened.attrs.items()]
    return Field(
        file,
        variable,
        name,
        labels,
        rank,
        " ".join(str(remark)[:300] for remark in said).lower(),
        units,
        packing_of(data.attrs),
        place,
        np.arange(stamps.size),
        stamps,
        calendar,
        step or _named_step(f"{file.name} {units}"),
        dims,
        data.dims == dims,
        picks,
        tuple(chunks.get(dim, 1) for dim in dims),
        data.dtype.itemsize * (1 if VERSIONS in picks else data.sizes.get(VERSIONS, 1)),
        data if hold else None,
    ).cut(_filled(stamps, opened.attrs))


def _image_fields(file: File, wishes: Wishes) -> Iterator[Field]:
    labels = [file.name.partition(".")[0], *words(file.name)]
    meaning = recognise(labels, file.name, wishes.names)
    if not meaning or meaning[0] not in wishes.needed:
        return
    with file.image() as raster:
        names = [file.name] if len(raster.labels) == 1 else raster.labels
        stamps = np.array([_required_time(str(name), file) for name in names])
        yield Field(
            file,
            meaning[0],
            "",
            labels,
            meaning[1][:1],  # A word's place in a name says nothing.
            file.name.lower(),
            _units(meaning[0], raster.packing.units, labels, wishes),
            raster.packing,
            Lattice.of(raster.grid),
            np.arange(stamps.size),
            stamps,
            STANDARD,
            _named_step(file.name),
            ("time", "y", "x"),
            True,
            {},
            (stamps.size if raster.interleaved else 1, 1, raster.grid.width),
            raster.dtype.itemsize,
        )


def _statistic(file: File, opened: xr.Dataset) -> str:
    """What the Climate Data Store made of each day's hours, if anything."""
    found = _STATISTIC.search(f"{opened.attrs.get('history')} {file.name}")
    return found[1] if found else ""


def _units(variable: str, stated: Any, labels: Sequence[str], wishes: Wishes) -> str:
    return wishes.units.get(variable) or str(stated or assumed_units(labels))


def _named_step(text: str) -> int:
    return _STEPS.get(step_in(text), 0)


def _position(opened: xr.Dataset, dim: Hashable, label: Any) -> int:
    labels = opened[dim].values.tolist()
    if label not in labels:
        raise InputError(f"There is no {label!r} along {dim!r}; select one of {labels[:20]}.")
    return labels.index(label)


def _time_among(opened: xr.Dataset, dims: Sequence[Hashable]) -> Hashable | None:
    """A dimension that holds dates under another name, or else a single time."""
    for name in *dims, "valid_time", "time":
        if (data := opened.variables.get(name)) is not None:
            is_dated = data.dtype.kind == "M" or " since " in str(data.attrs.get("units"))
            if is_dated or (data.size and hasattr(data.values.flat[0], "calendar")):
                return name
    return None


def _times(file: File, opened: xr.Dataset, name: Hashable | None) -> tuple[Seconds, str, int]:
    """The stamps, their calendar and their step. Bounds, where they are given, settle all three."""
    if name is None or CLDAS.search(file.name):
        return np.array([_required_time(file.name, file)]), STANDARD, 0
    time = opened.variables[name]
    bounds = opened.variables.get(time.attrs.get("bounds") or time.encoding.get("bounds"))
    try:
        if bounds is None or bounds.shape != (*time.shape, 2):
            return *read_times(np.ravel(time.values), time.attrs), 0
        edges, calendar = read_times(bounds.values.reshape(-1, 2), time.attrs | bounds.attrs)
    except ValueError as error:
        raise InputError(
            f"Cannot read {name} in {file} as dates: {error}. Open it with xarray, give it dates, "
            "and pass the Dataset."
        ) from None
    step = int(np.median(np.diff(edges)))
    # Some tools bound a day by its first and last step, 18 or 23 hours apart.
    return edges.sum(axis=1) // 2, calendar, DAY if DAY / 2 < step < DAY else step


def _required_time(name: str, file: File) -> int:
    if (time := time_in(name)) is None:
        raise InputError(f"{file} has no dates; put each map's in its name, like 2020.01.31.")
    return time


def _filled(stamps: Seconds, attrs: Mapping[Any, Any]) -> NDArray[np.bool_]:
    """The steps that hold values. ARCO-ERA5 lays out decades that it has not filled."""
    start, stop = (attrs.get(f"valid_time_{end}") for end in ("start", "stop"))
    first = pd.Timestamp(start).timestamp() if start else -np.inf
    after = pd.Timestamp(stop).normalize().timestamp() + DAY if stop else np.inf
    return (first <= stamps) & (stamps < after)
