"""Open weather as a lazy cube."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (gives the cubes that we return their .rio)
import xarray as xr
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from vegcube.catalog.lazy import warn_user
from vegcube.catalog.weather.folding import Folded, Reading
from vegcube.catalog.weather.options import Accumulation
from vegcube.catalog.weather.painting import Canvas, Recipe, squeezed
from vegcube.catalog.weather.plan import WeatherPlan, plan_weather
from vegcube.cube.errors import DataWarning
from vegcube.cube.layout import choose_chunks
from vegcube.cube.regridding import Resampling


def open_weather(
    source: Any,
    *,
    aoi: Any = None,
    time: Any = None,
    like: Any = None,
    variables: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    select: Mapping[str, Any] | None = None,
    collection: str | None = None,
    step: str | None = None,
    accumulation: Accumulation | None = None,
    shift: str | None = None,
    resampling: Resampling | None = None,
) -> xr.Dataset:
    """Open weather as a lazy daily cube. A day that lacks any of its steps is missing.

    It holds those that the source allows of `tmin`, `tmax`, `tmean` (°C), `precipitation` (mm),
    `pressure` (kPa), `shortwave` (W/m²) and `day_length` (h). A source that comes by dekad or month
    stays so, with precipitation as each period's total.

    Parameters
    ----------
    source
        NetCDF, ZIP or GeoTIFF files, folders or globs; a Zarr store; a Dataset; or a STAC source.
    aoi, time, like
        As for `open_stac`.
    variables
        Those to give, each of which the source must allow.
    names, units
        The source's own name or units for a variable, such as `{"precipitation": "mm/day"}`.
    select
        One label along a further dimension (`{"number": 0}`), or the values that STAC items'
        properties must have (`{"cmip6:model": "MIROC6"}`).
    collection
        The STAC collection's id.
    step
        What each value stands for, if the dates don't tell: "3h", "day", "dekad" or "month".
    accumulation
        What precipitation and radiation are summed over, if the source doesn't tell: the step
        "ending" or "starting" at the stamp, the time "since-midnight", or a mean "per-day".
    shift
        A duration such as "8h" to add to the stamps, which gives local days.
    resampling
        By default "average" onto a coarser grid, and else "bilinear"; or "nearest".
    """
    given = {name: value for name, value in locals().items() if value is not None}
    plan = plan_weather(given.pop("source", None), **given)
    for note in plan.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return _lazy_cube(plan)


def _lazy_cube(plan: WeatherPlan) -> xr.Dataset:
    """Each block reads a series once, and every tile of every output is made from that."""
    template, token = plan.template, uuid.uuid4().hex
    chunks = choose_chunks(template.sizes)
    ndim = len(template.sizes)
    reads: dict[str, dict[Any, Task]] = {}
    paints: dict[str, dict[Any, Task]] = {str(name): {} for name in template.data_vars}
    sizes: list[dict[int, int]] = [{}, {}, {}]
    for number, block in enumerate(plan.blocks(chunks)):
        for name, reading in block.readings.items():
            key = f"read-{name}-{token}", number
            reads.setdefault(key[0], {})[key] = Task(key, _read, reading)
        canvas = block.canvas
        date = sizes[0].setdefault(block.dates.start, canvas.solar_days.size) and len(sizes[0]) - 1
        height, width = (chunks["y"], chunks["x"]) if plan.grid else canvas.window.shape
        for tile in canvas.window.split(height, width):
            place = date, tile.top // height, tile.left // width
            sizes[1][place[1]], sizes[2][place[2]] = tile.shape
            part = replace(
                canvas, window=tile, outline=canvas.outline and canvas.outline.near(tile)
            )
            for name, recipe in block.recipes.items():
                inputs = [TaskRef((f"read-{series}-{token}", number)) for series, _ in recipe.parts]
                output = f"{name}-{token}", *place[:1], *place[4 - ndim :]
                paints[name][output] = Task(output, _paint, part, recipe, ndim, *inputs)
    lengths = [tuple(axis[place] for place in sorted(axis)) for axis in sizes]
    layers = {key: task for layer in reads.values() for key, task in layer.items()}
    arrays = {
        name: dask.array.Array(
            layers | tasks, f"{name}-{token}", (lengths[0], *lengths[4 - ndim :]), np.float32
        )
        for name, tasks in paints.items()
    }
    return template.copy(data=arrays)


def _read(reading: Reading) -> Folded:
    folded = reading()
    for note in folded.notes:
        warn_user(note)
    return folded


def _paint(canvas: Canvas, recipe: Recipe, ndim: int, *folded: Folded) -> NDArray:
    return np.ascontiguousarray(squeezed(canvas.paint(recipe, *folded), ndim))
