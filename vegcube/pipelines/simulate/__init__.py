"""The simulate job: NDVI, VCI and trends from weather, for the past and for a scenario."""

import functools

import xarray as xr

from vegcube.models.neural import load_keras
from vegcube.pipelines.jobs import Job
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.sharing import analyse_with_models
from vegcube.pipelines.simulate.analysis import analyse
from vegcube.pipelines.simulate.publishing import publish
from vegcube.pipelines.simulate.recipe import SimulateRecipe
from vegcube.pipelines.simulate.study import Study
from vegcube.pipelines.stages import Run
from vegcube.pipelines.steps import bytes_per_pixel


def check(recipe: SimulateRecipe, template: xr.Dataset) -> int:
    load_keras()  # If it is missing, say so before a cluster or a download starts.
    return bytes_per_pixel(functools.partial(analyse, Study.of(recipe, template)), template)


def perform(run: Run) -> Report:
    run.ingest()
    study = Study.of(run.recipe, run.inputs.template).fitted(run)
    totals = analyse_with_models(run, functools.partial(analyse, study), study.settings)
    return publish(run, study, totals)


JOB = Job(SimulateRecipe, check, perform)
