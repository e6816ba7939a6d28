"""The forecast job: the next periods' maps, and how such forecasts did on held-out years."""

import functools

import xarray as xr

from vegcube.models.forecast.tiles import RIM
from vegcube.pipelines.forecast.analysis import analyse
from vegcube.pipelines.forecast.publishing import publish
from vegcube.pipelines.forecast.recipe import ForecastRecipe
from vegcube.pipelines.forecast.study import Study, candidates
from vegcube.pipelines.jobs import Job
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.sharing import analyse_with_models
from vegcube.pipelines.stages import Run


def check(recipe: ForecastRecipe, template: xr.Dataset) -> int:
    pixel = template.isel(y=[0], x=[0]).assign(recipe.nino_index())
    horizon = max(horizon for _, horizon in candidates(recipe, pixel))
    return 5 * 4 * (int(recipe.holdout.dates(pixel).sum()) + horizon)


def perform(run: Run) -> Report:
    run.ingest()
    study = Study.of(run)
    totals = analyse_with_models(run, functools.partial(analyse, study), study.settings, RIM)
    return publish(run, study, totals)


JOB = Job(ForecastRecipe, check, perform)
