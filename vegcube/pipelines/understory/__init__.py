"""The understory job: forest structure from GEDI and Sentinel-2, and two seasons' difference."""

import pandas as pd
import xarray as xr

from vegcube.catalog.gedi.reading import find_gedi_files
from vegcube.cube.tiles import rehearse
from vegcube.models.structure.features import spectral_features
from vegcube.models.structure.model import StructureModel
from vegcube.pipelines.jobs import Job
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.sharing import analyse_with_models
from vegcube.pipelines.stages import Run
from vegcube.pipelines.understory.publishing import publish
from vegcube.pipelines.understory.recipe import UnderstoryRecipe
from vegcube.pipelines.understory.study import Study

_LAYERS = 5  # Of a map: the prediction, two limits, the dissimilarity and the applicability.


def check(recipe: UnderstoryRecipe, template: xr.Dataset) -> int:
    StructureModel(**recipe.model.keywords).selection()
    if recipe.gedi.files is not None and not isinstance(recipe.gedi.files, pd.DataFrame):
        find_gedi_files(recipe.gedi.files)
    rehearse(lambda pixel: spectral_features(pixel, recipe.sample.features), template)
    return 4 * _LAYERS * (len(recipe.seasons) + recipe.maps_understory)


def perform(run: Run) -> Report:
    study = Study.of(run)
    rim = int(max(model.window_ for model in study.models.values()) // 2)
    totals = analyse_with_models(run, study.analysis, study.analysis.settings, rim)
    return publish(run, study, totals)


JOB = Job(UnderstoryRecipe, check, perform)
