"""Choose among models of a plot variable, and map the best that can be mapped."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone

from vegcube.cube.metres import in_metres
from vegcube.models.applicability import Applicability
from vegcube.models.options import SHARE, check_options
from vegcube.models.saving import Model
from vegcube.models.spatial.base import Floats
from vegcube.models.spatial.comparison import compare_models, predict_with_std
from vegcube.models.spatial.linear import OLS
from vegcube.models.spatial.plot_model import PlotModel
from vegcube.models.splits import Fold
from vegcube.models.tuning import each_task


class PlotMap(Model):
    """What `predict_map` needs for a fitted `PlotModel`'s map, interval and applicability.

    The interval is `factor` times the model's own deviation on each side.
    """

    def __init__(self, model: PlotModel, factor: float) -> None:
        self.model = model
        self.factor = factor

    def fit(self, X: pd.DataFrame, y: Any, coords: Any, folds: list[Fold]) -> Self:
        """Learn the area of applicability. Terms weigh by their standardised OLS coefficients."""
        self.feature_names_in_, self.crs_ = self.model.feature_names_in_, self.model.crs_
        terms = self.model.transform(X)
        slopes = OLS().fit(terms, y).coef_ if self.model.terms_ else None
        weights = None if slopes is None else np.abs(slopes * terms.std().to_numpy())
        self.applicability_ = Applicability().fit(
            self._features(X, coords), importance=weights, folds=folds
        )
        return self

    def predict(self, X: pd.DataFrame, coords: Any) -> pd.DataFrame:
        """`prediction`, `lower`, `upper`, `dissimilarity` and `applicable`."""
        mean, deviation = predict_with_std(self.model, X, coords)
        area = self.applicability_.predict(self._features(X, coords))
        return pd.DataFrame(
            {
                "prediction": mean,
                "lower": np.maximum(mean - self.factor * deviation, self.model.minimum_),
                "upper": mean + self.factor * deviation,
                "dissimilarity": area.dissimilarity,
                "applicable": area.applicable * ~self.model.unfamiliar(X),
            }
        )

    def _features(self, X: pd.DataFrame, coords: Any) -> Floats:
        """A model without predictors, such as kriging, applies near its plots."""
        if self.model.terms_:
            return self.model.transform(X).to_numpy(float)
        return self.model.model_.places(coords)


class BestModel(RegressorMixin, Model):
    """Compare each `PlotModel`, fit it on all plots, and predict with the winner.

    A fit has the `comparison_`, the fitted `models_`, and the names `best_` and `mapped_`. The
    latter is the best of the `mappable` ones, by default all; `map_` is its `PlotMap`.

    Parameters
    ----------
    level
        The share of spatially held-out plots that the map's interval is widened to hold.
    repeats, folds, block_size, seed
        As for `compare_models`.
    """

    def __init__(
        self,
        models: Mapping[str, PlotModel],
        mappable: Collection[str] | None = None,
        level: float = 0.9,
        repeats: int = 5,
        folds: int = 5,
        block_size: float | None = None,
        seed: int = 0,
    ) -> None:
        self.models = models
        self.mappable = mappable
        self.level = level
        self.repeats = repeats
        self.folds = folds
        self.block_size = block_size
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: Any, coords: Any) -> Self:
        check_options(self, level=SHARE)
        options: Any = {
            key: getattr(self, key) for key in ("repeats", "folds", "block_size", "seed")
        }
        self.comparison_ = compare_models(self.models, X, y, in_metres(coords), **options)
        fits = each_task(lambda model: clone(model).fit(X, y, coords), zip(self.models.values()))
        self.models_ = fitted = dict(zip(self.models, fits, strict=True))
        ranking = self.comparison_.ranking()
        self.best_ = ranking[0]
        self.mapped_ = next(name for name in ranking if name in (self.mappable or ranking))
        best = fitted[self.best_]
        self.feature_names_in_, self.crs_ = best.feature_names_in_, best.crs_
        factor = self.comparison_.interval_factor(self.mapped_, self.level)
        self.map_ = PlotMap(fitted[self.mapped_], factor).fit(X, y, coords, self.comparison_.folds)
        return self

    def predict(self, X: pd.DataFrame, coords: Any = None) -> Floats:
        self.check_fitted()
        return self.models_[self.best_].predict(X, coords)
