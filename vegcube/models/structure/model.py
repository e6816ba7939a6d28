"""A lidar variable from imagery: selected, validated in spatial blocks, and mapped with limits."""

import functools
import operator
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.extras import require
from vegcube.cube.sampling import window_mean
from vegcube.models.applicability import Applicability
from vegcube.models.mapping import predict_map
from vegcube.models.options import COUNT, SHARE, check_options, number, whole
from vegcube.models.saving import Model
from vegcube.models.scores import conformal_quantile, score
from vegcube.models.splits import Fold, block_folds, nested_split
from vegcube.models.structure.features import spectral_features
from vegcube.models.structure.selecting import Samples, Selection
from vegcube.models.svr import SVR
from vegcube.models.trees import BoostedTrees, RandomForest
from vegcube.models.tuning import each_task

Method = Literal["svr", "forest", "xgboost"]

FEWEST_FOOTPRINTS = 30
_FEWEST_BLOCKS = 4  # Any fold must leave two to tune between.


class StructureModel(Model):
    """Predicts a variable of forest structure from a season's bands and indices.

    `fit` chooses the window, the features and the regressor's settings. It does all of that again
    inside each validation fold, so `scores_` owe nothing to the rows that they are taken on.

    Parameters
    ----------
    method, C, gamma, epsilon
        The regressor, and any of `SVR`'s settings that are not to be tuned.
    vif
        The variance inflation above which a feature is dropped as collinear.
    trees
        The randomised trees that rank features for elimination; 1 is a plain decision tree.
    folds, tuning_folds
        Of the validation, and of the choices inside it.
    level
        The share of new footprints that the prediction interval is to hold.
    max_rows
        The most footprints that an SVR is fitted on.
    seed
        Fixes the random draws.

    Attributes
    ----------
    scores_
        By split: "spatial blocks", and the paper's "random 80/20".
    held_out_
        Each usable row's `observed` value, and its `prediction` from the other blocks.
    window_, features_, ranking_, regressor_
        What the fit on all rows chose.
    """

    def __init__(
        self,
        method: Method = "svr",
        *,
        C: float | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        vif: float = 1000,
        trees: int = 20,
        folds: int = 5,
        tuning_folds: int = 4,
        level: float = 0.9,
        max_rows: int = 10_000,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon
        self.vif = vif
        self.trees = trees
        self.folds = folds
        self.tuning_folds = tuning_folds
        self.level = level
        self.max_rows = max_rows
        self.seed = seed

    def fit(
        self,
        X: pd.DataFrame | Samples,
        y: ArrayLike,
        groups: ArrayLike,
        *,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> Self:
        """Fit on the rows that have no gaps.

        Parameters
        ----------
        X
            Features at single pixels, or a table for each window as `sample_features` gives.
        groups
            Each row's spatial block, as from `spatial_blocks`.
        bounds
            The values that the variable can take, within which predictions are held.
        """
        selection = self.selection()
        samples, target, blocks = _usable_rows(X, y, groups)
        self.bounds_ = bounds
        folds = block_folds(blocks, self.folds, seed=self.seed)
        random = nested_split(everything := np.arange(len(target)), [0.2], seed=self.seed) == 1
        splits = [
            (everything, everything[:0], blocks),
            (everything[~random], everything[random], None),
        ]
        splits += [(*fold, blocks) for fold in folds]
        fit = functools.partial(_fit_split, selection, samples, target)
        fits, predictions = zip(*each_task(fit, splits), strict=True)

        final = fits[0]
        self.window_, self.window_errors_ = final.window_, final.window_errors_
        self.features_, self.ranking_ = final.features_, final.ranking_
        self.regressor_ = final.regressor_
        self.feature_names_in_ = np.array(self.features_, object)
        self.applicability_ = Applicability(seed=self.seed).fit(
            final.inputs(samples), importance=self.ranking_.importance[self.features_], folds=folds
        )
        at_random, *by_fold = (np.clip(predicted, *bounds) for predicted in predictions[1:])
        held_out = pd.DataFrame({"observed": target}, final.inputs(samples).index)
        self._validate(held_out, folds, by_fold)
        self.scores_.loc["random 80/20"] = score(target[random], at_random).to_pandas()
        return self

    def selection(self) -> Selection:
        """The unfitted steps. Making them checks the options."""
        check_choice("method", self.method, get_args(Method))
        vif = number("at least 1", lambda value: value >= 1)
        folds = dict.fromkeys(("folds", "tuning_folds"), whole(2))
        check_options(self, vif=vif, trees=COUNT, level=SHARE, max_rows=whole(10), **folds)
        given = self.C, self.gamma, self.epsilon
        shared = {"folds": self.tuning_folds, "seed": self.seed}
        if self.method == "svr":
            regressor = SVR(*given, max_rows=self.max_rows, **shared)
            regressor.check_settings()
            return Selection(regressor, self.vif, self.trees)
        if given != (None,) * 3:
            raise InputError('C, gamma and epsilon apply only to method="svr"; leave them out.')
        require("xgboost", "forecast")
        kind = RandomForest if self.method == "forest" else BoostedTrees
        return Selection(kind(**shared), self.vif, self.trees)

    def predict(self, X: pd.DataFrame | Samples) -> NDArray[np.float64]:
        """The variable, from features that are means over `window_`."""
        return np.clip(self.regressor_.predict(self._inputs(X)), *self.bounds_)

    def describe(self, X: pd.DataFrame | Samples) -> pd.DataFrame:
        """`prediction`, its `lower` and `upper` limit, `dissimilarity` and `applicable`."""
        predicted = self.predict(X)
        lower, upper = np.clip(self.interval_.around(predicted), *self.bounds_)
        limits = pd.DataFrame({"prediction": predicted, "lower": lower, "upper": upper})
        return limits.join(self.applicability_.predict(self._inputs(X)))

    def map(self, cube: xr.Dataset, *, where: xr.DataArray | bool = True) -> xr.Dataset:
        """All that `describe` gives, lazily, for each pixel of a cube of reflectances.

        Indices and window means are made just as for training. A pixel that was not seen is NaN,
        and so is one that `where` leaves out.
        """
        self.check_fitted()
        features = spectral_features(cube, self.features_)
        seen = functools.reduce(operator.or_, (layer.notnull() for layer in features.values()))
        means = window_mean(features, self.window_)
        means[self.features_[0]] = means[self.features_[0]].where(seen & where)
        return predict_map(self, means, method="describe")

    def _inputs(self, X: Any) -> Any:
        self.check_fitted()
        return X[self.window_] if isinstance(X, dict) else X

    def _validate(self, table: pd.DataFrame, folds: list[Fold], by_fold: list[NDArray]) -> None:
        """Score the held-out rows, and calibrate the interval on them."""
        observed, (predicted, covered) = table.observed.to_numpy(), np.empty((2, len(table)))
        for (_, test), values in zip(folds, by_fold, strict=True):
            predicted[test] = values
        for train, test in folds:  # The interval too is judged on blocks that didn't set it.
            interval = Interval.of(observed[train], predicted[train], self.level)
            lower, upper = interval.around(predicted[test])
            covered[test] = (lower <= observed[test]) & (observed[test] <= upper)
        self.interval_ = Interval.of(observed, predicted, self.level)
        self.held_out_ = table.assign(prediction=predicted)
        scores = {**score(observed, predicted).to_pandas(), "coverage": covered.mean()}
        self.scores_ = pd.DataFrame(scores, ["spatial blocks"])


@dataclass(frozen=True)
class Interval:
    """A conformal interval, in multiples of a usual error that runs straight between two values."""

    predictions: tuple[float, ...]
    errors: tuple[float, ...]
    below: float = 1
    above: float = 1

    @classmethod
    def of(cls, observed: NDArray, predicted: NDArray, level: float) -> "Interval":
        errors = observed - predicted
        halves = np.array_split(predicted.argsort(), 2)
        floor = 0.2 * np.abs(errors).mean() or 1
        places = tuple(predicted[half].mean() for half in halves)
        usual = tuple(max(np.abs(errors[half]).mean(), floor) for half in halves)
        scaled = errors / np.interp(predicted, places, usual)
        sides = (max(0, conformal_quantile(sign * scaled, (1 + level) / 2)) for sign in (-1, 1))
        return cls(places, usual, *sides)

    def around(self, predicted: NDArray) -> NDArray[np.float64]:
        usual = np.interp(predicted, self.predictions, self.errors)
        return np.stack([predicted - self.below * usual, predicted + self.above * usual])


def _usable_rows(X: Any, y: ArrayLike, groups: ArrayLike) -> tuple[Samples, NDArray, NDArray]:
    samples = X if isinstance(X, dict) else {1: X}
    target, blocks = np.asarray(y, float), pd.factorize(np.asarray(groups))[0]
    for table in samples.values():
        if not isinstance(table, pd.DataFrame) or not len(table) == len(target) == len(blocks):
            raise InputError("Give the features as a DataFrame, with a row for each y and group.")
    usable = np.isfinite(target) & (blocks >= 0)
    for table in samples.values():
        usable &= np.isfinite(table.to_numpy(float)).all(axis=1)
    if usable.sum() < FEWEST_FOOTPRINTS:
        raise InputError(
            f"Only {usable.sum()} of {len(usable)} footprints have a value and all features, and a "
            f"model needs {FEWEST_FOOTPRINTS}. Give a larger area, or more dates."
        )
    if (count := len(set(blocks[usable]))) < _FEWEST_BLOCKS:
        raise InputError(f"The footprints lie in only {count} blocks; use smaller blocks.")
    if not np.ptp(target[usable]):
        raise InputError("Every footprint has the same value, so there is nothing to learn.")
    return {side: table[usable] for side, table in samples.items()}, target[usable], blocks[usable]


def _fit_split(
    selection: Selection,
    samples: Samples,
    target: NDArray,
    train: NDArray,
    test: NDArray,
    blocks: NDArray | None,
) -> tuple[Selection, NDArray]:
    training, testing = (
        {side: table.iloc[rows] for side, table in samples.items()} for rows in (train, test)
    )
    fitted = clone(selection).fit(
        training, target[train], None if blocks is None else blocks[train]
    )
    return fitted, fitted.predict(testing)
