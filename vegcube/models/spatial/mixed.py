"""The linear mixed model: effects of groups, and residuals that are correlated in space."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.optimize
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from vegcube.cube.errors import InputError, check_choice
from vegcube.models.spatial.base import Floats
from vegcube.models.spatial.linear import BestPredictor, LeastSquares, LinearModel

MOST_ROWS = 3000  # Every step of the fit factorises a matrix of this side.

_BATCH_VALUES = 2**20
_LEAST_NUGGET = 1e-6  # Keeps plots at one place from making the matrix singular.
_LARGEST_RATIO = 1e4  # Of a group's standard deviation to the residuals'.


class MixedModel(LinearModel):
    """Fixed effects, a random intercept for each group, and exponentially correlated residuals.

    Residuals a distance d apart have correlation (1 − `nugget_`) exp(−d / `range_`), across groups
    too. Without `coords` they are independent. A fit has `intercept_`, `coef_`, `standard_errors_`,
    `group_sd_` (one for each level of grouping), `residual_sd_`, `log_likelihood_` and `aic_`.

    Parameters
    ----------
    slopes
        The predictors, by name or position, whose slopes also vary among the outermost groups.
        `effects_covariance_` is that of the groups' intercepts and slopes.
    method
        Restricted or plain maximum likelihood.
    """

    def __init__(
        self, method: Literal["reml", "ml"] = "reml", slopes: Sequence[str | int] = ()
    ) -> None:
        self.method = method
        self.slopes = slopes

    def fit(self, X: Any, y: Any, coords: Any = None, groups: Any = None) -> Self:
        """`groups` is a label for each row, or columns of nested labels, outermost first."""
        check_choice("method", self.method, ("reml", "ml"))
        design, target, self.points_ = self._learn(X, y, coords, located=False)
        if (rows := len(target)) > MOST_ROWS:
            raise InputError(
                f"MixedModel takes at most {MOST_ROWS:,} rows, not {rows:,}; use GWR or Kriging."
            )
        self.labels_ = [sorted(set(level)) for level in _levels(groups, rows)]
        self.members_ = self._members(groups, rows)
        self.random_terms_ = self._random_terms()
        self.random_design_ = design[:, self.random_terms_]
        freedom = rows - design.shape[1] * (self.method == "reml")
        shape = self._search(design, target, freedom)

        deviance, variance = self._deviance(shape, design, target, freedom)
        self.residual_sd_ = float(np.sqrt(variance))
        self.best_ = BestPredictor.of(self._covariance(), design, target)
        self._keep(self.best_.fit, variance)
        # The restricted likelihood depends on the predictors' units, and ours were standardised.
        scales = np.linalg.norm(self.to_units_[1:, 1:], axis=0)
        self.log_likelihood_ = float(np.log(scales).sum() * (self.method == "reml") - deviance / 2)
        self.aic_ = 2 * (design.shape[1] + len(shape) + 1 - self.log_likelihood_)
        rows_used = np.abs(self.to_units_[:, self.random_terms_]).sum(axis=1) > 0
        effects = (self.to_units_[:, self.random_terms_] @ self.factor_)[rows_used]
        self.effects_covariance_ = variance * effects @ effects.T
        outermost = np.sqrt(self.effects_covariance_[0, :1])[: len(self.labels_)]
        self.group_sd_ = np.append(outermost, self.residual_sd_ * np.abs(self.inner_))
        return self

    def predict(
        self, X: Any, coords: Any = None, groups: Any = None, *, return_std: bool = False
    ) -> Any:
        """The best linear prediction from the fixed effects, the group and the nearby residuals.

        A group that is new or not given has no effect. `return_std` adds the errors' deviations.
        """
        design, points = self._inputs(X, coords, 0 if groups is None else len(groups))
        members = self._members(groups, len(design))
        mean, variance = design @ self.best_.fit.coefficients, np.empty(len(design))
        step = _BATCH_VALUES // len(self.members_)
        for rows in (slice(start, start + step) for start in range(0, len(design), step)):
            random = design[rows, self.random_terms_]
            apart = None if points is None else self._distances(points[rows])
            shared = self._shared(random, members[rows], apart)
            mean[rows] += shared @ self.best_.weights
            if return_std:
                own = 1 + ((random @ self.factor_) ** 2).sum(axis=1) + self.inner_ @ self.inner_
                variance[rows] = self.best_.variance(own, shared, design[rows])
        return (mean, self.residual_sd_ * np.sqrt(variance)) if return_std else mean

    def _search(self, design: Floats, target: Floats, freedom: int) -> Floats:
        """The parameters of the covariance, from the best of a few starts at different ranges."""
        terms = len(self.random_terms_)
        start = np.append(np.eye(terms)[np.tril_indices(terms)], [1] * (len(self.labels_) - 1))
        starts = [start[: len(start) * bool(self.labels_)] / 2]
        bounds = [(-_LARGEST_RATIO, _LARGEST_RATIO)] * len(starts[0])
        self._apart = self._distances(self.points_)
        if self._apart is not None:
            if not (positive := self._apart[self._apart > 0]).size:
                raise InputError("All plots have the same coordinates; leave out coords.")
            low, high = np.log(positive.min() / 10), np.log(positive.max())
            ranges = np.linspace(np.log(np.quantile(positive, 1 / len(target))), high, 6)
            starts = [np.append(starts[0], [one, 0.4]) for one in ranges]
            bounds += [(low, high + 1), (_LEAST_NUGGET, 1)]

        def deviance(shape: Floats) -> float:
            return self._deviance(shape, design, target, freedom)[0]

        best = min(starts, key=deviance)
        if not bounds:
            return best
        tolerance = 1e-12 if self._apart is None else 1e-8
        return scipy.optimize.minimize(deviance, best, bounds=bounds, tol=tolerance).x

    def _deviance(
        self, shape: Floats, design: Floats, target: Floats, freedom: int
    ) -> tuple[float, float]:
        """Take on these parameters, and give −2 log likelihood and the residuals' variance."""
        spatial = self.points_ is not None
        self.range_ = float(np.exp(shape[-2])) if spatial else 0.0
        self.nugget_ = float(shape[-1]) if spatial else 1.0
        self.factor_ = np.zeros((terms := len(self.random_terms_), terms))
        lower = np.tril_indices(terms * bool(self.labels_))
        self.factor_[lower] = shape[: len(lower[0])]
        self.inner_ = shape[len(lower[0]) : len(shape) - 2 * spatial]

        root = np.linalg.cholesky(self._covariance())
        whitened = scipy.linalg.solve_triangular(
            root, np.column_stack([design, target]), lower=True, check_finite=False
        )
        fit = LeastSquares.of(whitened[:, :-1], whitened[:, -1])
        variance = float(fit.residuals @ fit.residuals) / freedom + 1e-300
        deviance = freedom * (np.log(2 * np.pi * variance) + 1) + 2 * np.log(root.diagonal()).sum()
        return deviance - np.linalg.slogdet(fit.covariance)[1] * (self.method == "reml"), variance

    def _covariance(self) -> Floats:
        """That of the data, over the residuals' variance."""
        shared = self._shared(self.random_design_, self.members_, self._apart)
        shared.flat[:: len(shared) + 1] += self.nugget_
        return shared

    def _shared(self, random: Floats, members: NDArray, apart: Floats | None) -> Floats:
        """The covariances of some rows with the data, over the residuals' variance."""
        shared = np.zeros((len(random), len(self.members_)))
        if apart is not None:
            shared += (1 - self.nugget_) * np.exp(apart * (-1 / self.range_))
        outermost = (random @ self.factor_) @ (self.random_design_ @ self.factor_).T
        for level, part in enumerate([outermost, *self.inner_**2][: len(self.labels_)]):
            shared += part * (members[:, level, None] == self.members_[:, level])
        return shared

    def _distances(self, points: Floats | None) -> Floats | None:
        return None if self.points_ is None else cdist(points, self.points_)

    def _members(self, groups: Any, rows: int) -> NDArray[np.int64]:
        """The number of each row's group at each level, or −1."""
        members = np.full((rows, len(self.labels_)), -1)
        for place, (known, level) in enumerate(
            zip(self.labels_, _levels(groups, rows), strict=False)
        ):
            members[:, place] = pd.Index(known).get_indexer(level)
        return members

    def _random_terms(self) -> list[int]:
        names = list(self._named(np.empty((0, self.to_units_.shape[1]))))[1:]
        slopes = [names[one] if isinstance(one, int) else one for one in self.slopes]
        if slopes and not self.labels_:
            raise InputError("Random slopes vary among groups; give groups.")
        for name in slopes:
            check_choice("slope", name, names)
        used = self.to_units_[[1 + names.index(name) for name in slopes]].any(axis=0)
        return [0, *np.flatnonzero(used).tolist()]


def _levels(groups: Any, rows: int) -> list[NDArray]:
    """Each level's labels as text, with those of the levels around it, so that they nest."""
    if groups is None:
        return []
    table = pd.DataFrame(groups)
    if len(table) != rows or table.isna().any(axis=None):
        raise InputError(f"groups must have a label for each of the {rows} rows, with no gaps.")
    levels, outer = [], np.array("", object)
    for _, column in table.items():
        codes, labels = pd.factorize(column)
        # Compartment 3 may come as 3.0 from a map.
        names = np.array([str(label).removesuffix(".0") + "\x1f" for label in labels], object)
        levels.append(outer := outer + names[codes])
    return levels
