"""The monitor job: a smoothed index, its VCI and its trend; with zones, a drought bulletin."""

import functools

import xarray as xr

from vegcube.cube.errors import InputError
from vegcube.cube.grid import grid_of
from vegcube.pipelines.jobs import Job
from vegcube.pipelines.monitor.analysis import analyse
from vegcube.pipelines.monitor.outlook import open_forecast
from vegcube.pipelines.monitor.publishing import publish
from vegcube.pipelines.monitor.recipe import MonitorRecipe
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.stages import Run
from vegcube.pipelines.steps import bytes_per_pixel


def check(recipe: MonitorRecipe, template: xr.Dataset) -> int:
    if recipe.zones:
        recipe.zones.read.on(grid_of(template))
    if recipe.mask and not recipe.mask.classes and "flag_meanings" in template["mask"].attrs:
        raise InputError("[mask] is a map of classes; name those that count, as in classes = [12].")
    if recipe.forecast:
        open_forecast(recipe, template)
    return bytes_per_pixel(functools.partial(analyse, recipe.steps(template)), template)


def perform(run: Run) -> Report:
    steps = run.recipe.steps(run.inputs.template)
    run.ingest()
    return publish(run, run.analyse(functools.partial(analyse, steps), steps))


JOB = Job(MonitorRecipe, check, perform)
