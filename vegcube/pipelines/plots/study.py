"""The table that the models see, and the models that are compared on it."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import geopandas
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.cube.draft import fingerprint
from vegcube.cube.errors import InputError
from vegcube.cube.extras import how_to_install
from vegcube.cube.measurements import is_labelled_code
from vegcube.models.spatial import mixed
from vegcube.models.spatial.choice import BestModel
from vegcube.models.spatial.kriging import Kriging
from vegcube.models.spatial.linear import OLS
from vegcube.models.spatial.plot_model import PlotModel
from vegcube.pipelines.fitting import fit_models
from vegcube.pipelines.logs import logger
from vegcube.pipelines.plots.recipe import MODELS, PlotsRecipe
from vegcube.pipelines.plots.survey import ZONE, Predictors, complete
from vegcube.pipelines.stages import CUBE, Run

MEAN, KRIGING, MAPPABLE = "Mean", "Kriging", " (mappable)"

_MOST_MIXED = mixed.MOST_ROWS // 3  # The comparison fits it a dozen times.


@dataclass
class Sample:
    """The complete plots, with all their predictors."""

    predictors: Predictors
    target: pd.Series
    points: NDArray
    mappable: list[str]
    at_plots: list[str]  # The predictors that have no map.
    groups: str | None
    dropped: dict[str, int]

    @classmethod
    def of(cls, run: Run) -> "Sample":
        survey, cube = run.recipe.survey, run.drafts[CUBE]
        table = pd.DataFrame(np.nan, range(len(survey.points)), list(cube.template))
        for task, summary in zip(cube.tasks, cube.summaries(), strict=True):
            if rows := summary["plots"]["rows"]:
                table.loc[rows, list(task.names)] = np.array(summary["plots"]["values"], float)
        table = table.set_axis(survey.target.index).fillna({ZONE: -1})  # A group of their own.
        mappable = [name for name in table if name != ZONE]
        found = Predictors(table, {}, [])
        for role, names in run.inputs.names.items():
            if polygons := getattr(run.inputs.plans[role], "polygons", None):
                _join(found, polygons.predictors, names)
            else:
                classes = (name for name in names.values() if is_labelled_code(cube.template[name]))
                found.categories |= {str(name): [] for name in classes}
        # A column that is named like a layer is still another measurement.
        own = {name: name + " (plots)" * (name in table) for name in survey.predictors.table}
        _join(found, survey.predictors, own)
        table = table.join(survey.predictors.table.rename(columns=own))
        kept, dropped = complete(table)
        found.table = table[kept]
        groups = ZONE if survey.zones else own.get(survey.groups)
        at_plots = [name for name in own.values() if name != groups]
        counts = survey.dropped | dropped
        return cls(
            found, survey.target[kept], survey.points[kept], mappable, at_plots, groups, counts
        )


def _join(found: Predictors, more: Predictors, names: dict) -> None:
    found.categories |= {names[name]: labels for name, labels in more.categories.items()}
    found.angles += [names[name] for name in more.angles]


def estimators(recipe: PlotsRecipe) -> tuple[dict[str, Any], list[str]]:
    """The models to compare, simplest first, and why any that the recipe wants is left out."""
    models = {}
    for name, (kind, table) in MODELS.items():
        if name in recipe.model.compare:
            seed = {"seed": recipe.model.seed} if "seed" in kind().get_params() else {}
            models[name] = kind(**seed | (getattr(recipe, table).given() if table else {}))
    notes = []
    if not find_spec("tensorflow") and (networks := [name for name in models if "DNN" in name]):
        notes.append(
            f"TensorFlow is not installed, so the comparison leaves out {' and '.join(networks)}. "
            + how_to_install("neural")
        )
        models = {name: model for name, model in models.items() if name not in networks}
    if len(recipe.survey.points) > _MOST_MIXED and models.pop("MixedModel", None) is not None:
        notes.append(f"MixedModel is left out: it is too slow for over {_MOST_MIXED:,} plots.")
    if not models:
        raise InputError(f"No model is left to compare. {notes[0]}")
    return models, notes


def compared(run: Run, sample: Sample) -> BestModel:
    """Compare the models and fit each on all plots, unless an earlier run has."""
    recipe, data = run.recipe, sample.predictors
    models, notes = estimators(recipe)
    run.notes += notes
    choice = _candidates(recipe, sample, models)
    coords = geopandas.GeoSeries.from_xy(*sample.points.T, crs=recipe.survey.crs)
    settings = fingerprint(
        recipe.model_dump(include={"model", "kriging", *(table for _, table in MODELS.values())}),
        [list(choice.models), data.categories, data.angles, sample.groups, sample.at_plots],
        [data.table.to_csv(), sample.target.tolist(), sample.points.tolist(), coords.crs],
    )
    logger.info("Comparing %d models on %d plots", len(choice.models), len(coords))
    return fit_models(run, [(settings, lambda: choice.fit(data.table, sample.target, coords))])[0]


def _candidates(recipe: PlotsRecipe, sample: Sample, models: dict[str, Any]) -> BestModel:
    """Each model on all predictors; again on the mappable ones, if that differs; and kriging."""
    options = recipe.model

    def prepared(model: Any, predictors: list[str], groups: str | None = None) -> PlotModel:
        return PlotModel(
            model,
            predictors=predictors,
            categories=sample.predictors.categories,
            angles=sample.predictors.angles,
            groups=groups,
            stepwise=options.stepwise,
            vif=options.vif,
            minimum=options.minimum,
        )

    found, mappable = {MEAN: prepared(OLS(), [])}, [MEAN, KRIGING]
    mapped_groups = sample.groups if sample.groups == ZONE else None
    for name, model in models.items():
        found[name] = prepared(model, sample.mappable + sample.at_plots, sample.groups)
        if not sample.at_plots and (sample.groups == mapped_groups or name != "MixedModel"):
            mappable.append(name)
        elif sample.mappable:
            found[name + MAPPABLE] = prepared(model, sample.mappable, mapped_groups)
            mappable.append(name + MAPPABLE)
    found[KRIGING] = prepared(Kriging(**recipe.kriging.given()), [])
    keys = "level", "repeats", "folds", "block_size", "seed"
    return BestModel(found, mappable, **{key: getattr(options, key) for key in keys})
