"""Around a model: the encoding and screening of a plot table's columns, and a floor."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import has_fit_parameter

from vegcube.cube.errors import InputError
from vegcube.models.saving import Model
from vegcube.models.selection import screen_vif, stepwise
from vegcube.models.spatial.base import columns_of


class PlotModel(RegressorMixin, Model):
    """A spatial model that prepares and chooses its own predictors, and so does it in every fold.

    A fit has `model_`, the encoded `terms_` that it kept, and the columns that those come from as
    `feature_names_in_`. A category that it has not met counts as the commonest.

    Parameters
    ----------
    predictors
        The columns to choose from; by default all but `groups`.
    categories
        The columns of classes, besides those of text, each with the names that its numbers stand
        for on maps, if any.
    angles
        The columns in degrees, which enter as sine and cosine. A negative one is flat ground.
    groups
        The column that a `MixedModel` takes its groups from.
    stepwise, vif
        Whether to run stepwise regression, and the largest VIF allowed after it.
    minimum
        No prediction is lower. "auto" is 0 if no observation is negative.
    """

    def __init__(
        self,
        model: Any,
        *,
        predictors: Sequence[str] | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
        angles: Sequence[str] = (),
        groups: str | None = None,
        stepwise: bool = True,
        vif: float = 10,
        minimum: float | str = "auto",
    ) -> None:
        self.model = model
        self.predictors = predictors
        self.categories = categories
        self.angles = angles
        self.groups = groups
        self.stepwise = stepwise
        self.vif = vif
        self.minimum = minimum

    def fit(self, X: pd.DataFrame, y: Any, coords: Any = None) -> Self:
        names = [name for name in X if name != self.groups]
        table = columns_of(X, names if self.predictors is None else self.predictors)
        if gaps := list(table.columns[table.isna().any()]):
            raise InputError(f"{gaps[0]!r} has missing values; drop those rows.")
        self.levels_ = {
            name: _levels(self._labels(column))
            for name, column in table.items()
            if name in (self.categories or ()) or not pd.api.types.is_numeric_dtype(column)
        }
        self.sources_ = {term: name for name in table for term in self._terms(table[name])}
        terms = self._encode(table)
        terms = terms[stepwise(terms, y)] if self.stepwise else terms
        self.terms_ = screen_vif(terms, self.vif)
        self.grouped_ = bool(self.groups and has_fit_parameter(self.model, "groups"))
        used = [*map(self.sources_.get, self.terms_), *[self.groups] * self.grouped_]
        self.feature_names_in_ = np.array(list(dict.fromkeys(used)), object)
        self.model_ = clone(self.model).fit(terms[self.terms_], y, **self._where(X, coords))
        self.crs_ = getattr(self.model_, "crs_", None)
        floor = 0 if np.min(y) >= 0 else -np.inf
        self.minimum_ = float(floor if self.minimum == "auto" else self.minimum)
        return self

    def predict(self, X: pd.DataFrame, coords: Any = None, *, return_std: bool = False) -> Any:
        """The predictions; with `return_std`, also their errors' deviations if it has any."""
        terms, where = self.transform(X), self._where(X, coords)
        if not return_std:
            return np.maximum(self.model_.predict(terms, **where), self.minimum_)
        mean, deviation = self.model_.predict(terms, **where, return_std=True)
        return np.maximum(mean, self.minimum_), deviation

    def coefficients(self, X: pd.DataFrame, coords: Any = None) -> pd.DataFrame:
        """The local intercept and coefficients of a GWR or a GWDNN."""
        return self.model_.coefficients(self.transform(X), coords)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The terms that the model sees."""
        self.check_fitted()
        sources = dict.fromkeys(map(self.sources_.get, self.terms_))
        return self._encode(columns_of(X, sources))[self.terms_]

    def unfamiliar(self, X: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows have a category that the fit did not meet."""
        used = set(self.levels_) & set(self.feature_names_in_)
        new = [~self._labels(X[name]).isin(self.levels_[name]).to_numpy() for name in used]
        return np.any([np.zeros(len(X), bool), *new], axis=0)

    def _where(self, X: pd.DataFrame, coords: Any) -> dict[str, Any]:
        if not self.grouped_:
            return {"coords": coords}
        return {"coords": coords, "groups": self._labels(columns_of(X, [self.groups]).iloc[:, 0])}

    def _encode(self, table: pd.DataFrame) -> pd.DataFrame:
        terms = {
            term: values for name in table for term, values in self._terms(table[name]).items()
        }
        return pd.DataFrame(terms, index=range(len(table)))

    def _terms(self, column: pd.Series) -> dict[str, Any]:
        name = column.name
        if name in self.levels_:
            labels = self._labels(column)
            return {
                f"{name}={one}": (labels == one).to_numpy(float) for one in self.levels_[name][1:]
            }
        values = column.to_numpy()
        if name not in self.angles:
            return {name: values}
        turns = {"sin": np.sin, "cos": np.cos}
        return {
            f"{name}_{key}": turn(np.radians(values)) * (values >= 0) for key, turn in turns.items()
        }

    def _labels(self, column: pd.Series) -> pd.Series:
        """Classes as text, whether they come so or as the numbers of a map."""
        names = dict(enumerate((self.categories or {}).get(str(column.name), ())))
        labels = {
            one: str(names.get(one, one)).removesuffix(".0") for one in column.dropna().unique()
        }
        return column.map(labels)


def _levels(labels: pd.Series) -> list[str]:
    """The commonest first, as it is the baseline."""
    counts = labels.value_counts()
    return sorted(counts.index, key=lambda label: (-counts[label], label))
