"""The models of one run: which are wanted, and fitting or loading them."""

import contextlib
import functools
import warnings
from dataclasses import dataclass
from typing import Any, get_args

import pandas as pd
import xarray as xr
from sklearn.base import clone

from vegcube.cube.errors import DataWarning, InputError
from vegcube.cube.storage import Folder
from vegcube.models.forecast.features import FeatureSet, classes_of, land_use_of
from vegcube.models.forecast.forecaster import LEAST_YEARS, IndexForecaster
from vegcube.models.saving import MANIFEST, load
from vegcube.pipelines.fitting import fit_models
from vegcube.pipelines.forecast.recipe import ForecastRecipe
from vegcube.pipelines.sharing import MODEL
from vegcube.pipelines.stages import CUBE, Run

Key = tuple[str, int]  # A feature set and a horizon.


@dataclass(frozen=True)
class Study:
    """Fitted models, the recipe's own first, and what they are judged on."""

    models: dict[Key, IndexForecaster]
    nino: xr.Dataset
    holdout: pd.DatetimeIndex
    classes: dict[float, str]  # Land use.
    is_loaded: bool

    @classmethod
    def of(cls, run: Run) -> "Study":
        """Fit on the years before the hold-out, or load."""
        recipe, nino = run.recipe, run.recipe.nino_index()
        cube = run.lazy(CUBE).assign(nino)
        held_out, models = recipe.holdout.dates(cube), candidates(recipe, cube.isel(y=[0], x=[0]))
        if recipe.model.load:
            run.models += [model.fingerprint() for model in models.values()]
        else:
            past, target = cube.isel(time=~held_out), target_of(cube)
            settings = int(held_out.sum()), nino.to_dict()
            fits = [
                ((model.get_params(), settings), functools.partial(model.fit, past, target))
                for model in models.values()
            ]
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                models = dict(zip(models, fit_models(run, fits, lasting=True), strict=True))
        land_use = land_use_of(cube)
        classes = _class_names(cube[land_use]) if land_use else {}
        study = cls(models, nino, cube.indexes["time"][held_out], classes, bool(recipe.model.load))
        run.notes += [
            model.design_.shortfall
            for model in (study.models[key] for key in study.compared)
            if model.design_.lacking
        ]
        return study

    @property
    def main(self) -> IndexForecaster:
        return next(iter(self.models.values()))

    @property
    def by_horizon(self) -> dict[int, IndexForecaster]:
        """The models with the recipe's features, from the shortest horizon."""
        return {
            horizon: model
            for (features, horizon), model in sorted(self.models.items())
            if features == self.main.features
        }

    @property
    def nearest(self) -> IndexForecaster:
        return next(iter(self.by_horizon.values()))

    @property
    def compared(self) -> list[Key]:
        return [key for key in self.models if key[1] == self.nearest.horizon]

    @property
    def scored(self) -> pd.DatetimeIndex:
        """The hold-out, but for any dates that a loaded model was trained on."""
        return self.holdout[self.holdout > self.main.last_date_]

    @property
    def settings(self) -> Any:
        """What a tile's result depends on, besides the tile and the models."""
        return self.nino.to_dict(), len(self.holdout), list(self.classes), self.is_loaded


def target_of(cube: xr.Dataset) -> str:
    return str(next(iter(cube.data_vars)))


def candidates(recipe: ForecastRecipe, cube: xr.Dataset) -> dict[Key, IndexForecaster]:
    """The models that a recipe asks for, checked against the cube's bands and dates."""
    if recipe.model.load:
        models = _saved(recipe)
        if (wanted := models[0].design_.target) != target_of(cube):
            raise InputError(
                f'The saved model forecasts {wanted}; say index = "{wanted}" under [source].'
            )
        models[0].design_.tiles(cube)
    else:
        models = _unfitted(recipe, cube)
    return {(model.features, model.horizon): model for model in models}


def _saved(recipe: ForecastRecipe) -> list[IndexForecaster]:
    if others := sorted(recipe.model.model_fields_set - {"load"}):
        raise InputError(f"A loaded model keeps its own options; remove {others[0]} from [model].")
    folder = Folder.at(recipe.model.load or "")
    if not isinstance(main := load(str(folder)), IndexForecaster):
        raise InputError(f"{folder} holds a {type(main).__name__}; give a forecast's model.")
    shorter = [
        place / f"horizon-{horizon}"
        for horizon in range(1, main.horizon)
        for place in (folder, folder / MODEL)
    ]
    return [main, *(load(str(place)) for place in shorter if place.read(MANIFEST))]


def _unfitted(recipe: ForecastRecipe, cube: xr.Dataset) -> list[IndexForecaster]:
    main = IndexForecaster(
        **recipe.model.model_dump(exclude={"load"}), test_share=recipe.holdout.share
    )
    target, dates = target_of(cube), cube.indexes["time"]
    main.design(cube, target)
    past = cube.isel(time=~recipe.holdout.dates(cube))
    try:
        main.design(past, target)
    except InputError:
        raise InputError(
            f"The record, {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, is too short to hold out "
            f"{recipe.holdout.years:g} years and train on {LEAST_YEARS} or more before them. "
            "Give a longer time, or fewer years under [holdout]."
        ) from None
    models = [
        main,
        *(clone(main).set_params(horizon=horizon) for horizon in range(1, main.horizon)),
    ]
    named = recipe.holdout.compare
    for features in get_args(FeatureSet) if named is None else named:
        other = clone(main).set_params(features=features, horizon=1)
        # A set that the cube doesn't allow is a mistake only if the recipe names it.
        with contextlib.suppress(InputError) if named is None else contextlib.nullcontext():
            other.design(past, target)
            models.append(other)
    return models


def _class_names(land_use: xr.DataArray) -> dict[float, str]:
    meanings = land_use.attrs.get("flag_meanings", "").split()
    names = dict(zip(land_use.attrs.get("flag_values", ()), meanings, strict=False))
    return {
        code: names.get(code, f"class {code:g}").replace("_", " ") for code in classes_of(land_use)
    }
