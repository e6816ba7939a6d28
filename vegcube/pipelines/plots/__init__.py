"""The plots job: compare spatial models of a plot variable, and map it with the best."""

import xarray as xr

from vegcube.cube.errors import InputError
from vegcube.models.spatial.moran import correlogram
from vegcube.pipelines.jobs import Job
from vegcube.pipelines.plots.analysis import Analysis
from vegcube.pipelines.plots.publishing import publish
from vegcube.pipelines.plots.recipe import PlotsRecipe
from vegcube.pipelines.plots.study import Sample, compared, estimators
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.sharing import analyse_with_models
from vegcube.pipelines.stages import Run

_MAPS = 12  # About as many as a result has.


def check(recipe: PlotsRecipe, template: xr.Dataset) -> int:
    survey = recipe.survey
    if len(template) == 1 and set(survey.predictors.table) <= {survey.groups}:
        raise InputError(
            "Nothing is given to predict from. Add imagery as [source], or list plots.predictors, "
            f"from {', '.join(survey.plots.columns.drop([survey.name, 'geometry'])[:30])}."
        )
    estimators(recipe)
    if recipe.residuals.step:
        correlogram(survey.target, survey.points, step=recipe.residuals.step)
    return 4 * _MAPS


def perform(run: Run) -> Report:
    run.ingest()
    sample = Sample.of(run)
    choice = compared(run, sample)
    analysis = Analysis.of(run.recipe, choice)
    analyse_with_models(run, analysis, analysis.titles)
    return publish(run, sample, choice, analysis)


JOB = Job(PlotsRecipe, check, perform)
