"""A forecast job's output, for the monitor's zones."""

from typing import Any

import xarray as xr

from vegcube.cube.errors import InputError
from vegcube.cube.grid import grid_of
from vegcube.pipelines.runner import Output
from vegcube.pipelines.zones import by_zone, zone_means

_MAPS = ["forecast", "lower", "upper"]


def open_forecast(recipe: Any, template: xr.Dataset) -> xr.Dataset:
    """The forecast's maps, if they can stand beside this monitor's."""
    output = Output.at(recipe.forecast.output)
    if (job := output.record["recipe"]["job"]) != "forecast":
        raise InputError(
            f"[forecast] names the output of a {job} job; give that of a forecast job."
        )
    ours, maps = next(iter(template.data_vars)), output.result[_MAPS]
    source = output.record["recipe"]["source"]
    theirs = source.get("index") or (source.get("bands") or ["evi"])[0]
    if str(theirs).lower() != str(ours).lower():
        raise InputError(
            f"The forecast is of {theirs}, and this monitor of {ours}; give both the same index."
        )
    if recipe.mask and not (maps.x.equals(template.x) and maps.y.equals(template.y)):
        raise InputError(
            "With a [mask], the forecast must be on this grid; give both one [source]."
        )
    recipe.zones.read.on(grid_of(maps))
    return maps


def forecast_by_zone(recipe: Any, template: xr.Dataset, mask: Any, after: Any) -> xr.Dataset | None:
    """Each zone's mean `forecast`, `lower` and `upper`, if the forecast has dates after `after`."""
    maps = open_forecast(recipe, template)
    maps = maps.isel(time=maps.indexes["time"] > after)
    if not maps.sizes["time"]:
        return None
    return zone_means(by_zone(dict(maps.data_vars), recipe.zones.read.on(grid_of(maps)), mask))
