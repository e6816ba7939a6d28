"""From the inputs to the table that the models see, the models themselves, and each tile's maps."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.extras import how_to_install
from vegcube.cube.measurements import is_labelled_code
from vegcube.models.mapping import predict_map
from vegcube.models.spatial import mixed
from vegcube.models.spatial.choice import BestModel, PlotMap
from vegcube.models.spatial.gwr import GWR
from vegcube.models.spatial.kriging import Kriging
from vegcube.models.spatial.linear import OLS
from vegcube.models.spatial.mixed import MixedModel
from vegcube.models.spatial.networks import DNN, GWDNN
from vegcube.models.spatial.plot_model import PlotModel
from vegcube.pipelines.plots.settings import PlotsRecipe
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
    seed = {"seed": recipe.model.seed}
    models = {
        "OLS": OLS(),
        "MixedModel": MixedModel(**recipe.mixed.given()),
        "GWR": GWR(**recipe.gwr.given()),
        "DNN": DNN(**seed | recipe.dnn.given()),
        "GWDNN": GWDNN(**seed | recipe.gwdnn.given()),
    }
    models = {name: model for name, model in models.items() if name in recipe.model.compare}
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


def candidates(recipe: PlotsRecipe, sample: Sample, models: dict[str, Any]) -> BestModel:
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


@dataclass
class Mapping:
    """The analysis of a tile: the map with its uncertainty, and the local coefficients."""

    model: PlotMap
    local: PlotModel | None
    titles: dict[str, dict[str, str]]  # The attributes of each map.

    def __call__(self, tile: xr.Dataset) -> xr.Dataset:
        maps = predict_map(self.model, tile)
        if self.local:
            # A GWR's coefficients need only the place, so they have a map if its predictors don't.
            by_place = isinstance(self.local.model_, GWR)
            model, features = (self.local.model_, ()) if by_place else (self.local, None)
            slopes = predict_map(model, tile, features=features, method="coefficients")
            layers = slopes.data_vars.values()
            maps = maps.assign(dict(zip(coefficient_names(self.local), layers, strict=True)))
        maps = maps.compute(scheduler="synchronous").where(tile[ZONE].notnull())
        for name, attrs in self.titles.items():
            maps[name].attrs = attrs
        return maps


def coefficient_names(model: PlotModel) -> list[str]:
    """Names for the maps of the intercept and of each term, which are safe as files' names."""
    names: list[str] = []
    for term in "intercept", *model.terms_:
        name = "coefficient_" + re.sub(r"\W+", "_", term).strip("_").lower()
        names.append(f"{name}_{len(names)}" if name in names else name)
    return names
