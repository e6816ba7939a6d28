"""Geographically weighted regression."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import NDArray

from vegcube.cube.errors import InputError, check_choice
from vegcube.models.spatial.base import Floats, SpatialModel
from vegcube.models.spatial.linear import LeastSquares, aicc
from vegcube.models.spatial.neighbourhoods import (
    REACH,
    Kernel,
    Neighbourhoods,
    outer_products,
    solve,
    unpack,
)
from vegcube.models.splits import subsample

# Work is counted in pairs of a place and a datum within its reach.
_FIT_PAIRS = 2e9  # The search keeps to bandwidths whose fit costs no more.
_ROUND_PAIRS = 1e6  # A round of the search that would cost more scores a sample of the places.
_ROUND_PAIRS_EACH = 500  # What each point adds to that.
_RUNGS = 16, 160  # Bandwidths in a round; few points afford many.
_SETTLED = 1e-3


class _Local(NamedTuple):
    """The regressions at a batch of places. Covariances are over the residuals' variance."""

    rows: NDArray[np.int64]
    coefficients: Floats
    inverse: Floats
    covariance: Floats


class GWR(SpatialModel):
    """A linear regression at every place, weighted towards the points near it.

    Where a predictor is constant nearby it takes its global coefficient, and the place is marked
    in `singular_`. No neighbourhood is narrower than two points for each coefficient.

    A fit has `bandwidth_`, `aicc_`, `sigma_`, `effective_parameters_`, and a row for each point in
    `intercept_`, `coef_`, `fitted_` and `local_r2_`. `standard_errors_`, `t_values_` and
    `significant_` have the intercept's column first. A t value is significant beyond `critical_t_`,
    which corrects `alpha` for testing at every point, after da Silva and Fotheringham.

    Parameters
    ----------
    bandwidth
        A count of neighbours if `adaptive`, and else a distance. By default, that of least AICc.
    kernel
        How a point's weight falls with its distance.
    adaptive
        Whether the bandwidth is a count of neighbours, and not a distance.
    alpha
        The level of significance for the local coefficients.
    """

    def __init__(
        self,
        kernel: Kernel = "bisquare",
        adaptive: bool = True,
        bandwidth: float | None = None,
        alpha: float = 0.05,
    ) -> None:
        self.kernel = kernel
        self.adaptive = adaptive
        self.bandwidth = bandwidth
        self.alpha = alpha

    def fit(self, X: Any, y: Any, coords: Any = None) -> Self:
        check_choice("kernel", self.kernel, REACH)
        self.design_, target, self.points_ = self._learn(X, y, coords, located=True)
        if not np.ptp(self.points_, axis=0).any():
            raise InputError("All plots have the same coordinates; use OLS.")
        # Local fits are to the global residuals, so a term that drops out stays global.
        self.global_ = LeastSquares.of(self.design_, target)
        around, products = self._data()
        self.bandwidth_ = self._checked() or self._search(around, products)

        count, terms = self.design_.shape
        coefficients, variances = np.empty((count, terms)), np.empty((count, len(self.to_units_)))
        self.singular_, trace, squared_trace = np.empty(count, bool), 0.0, 0.0
        for rows, local, inverse, covariance in self._regressions(self.points_, around, products):
            coefficients[rows] = local
            variances[rows] = np.vecdot(self.to_units_ @ covariance, self.to_units_)
            self.singular_[rows] = (np.diagonal(inverse, axis1=1, axis2=2) == 0).any(axis=1)
            trace += _quadratic(self.design_[rows], inverse).sum()
            squared_trace += _quadratic(self.design_[rows], covariance).sum()
        self.fitted_ = np.vecdot(self.design_, coefficients)
        squares = (target - self.fitted_) ** 2
        self.effective_parameters_ = float(trace)
        self.aicc_ = float(aicc(squares.mean(), trace / count, count))
        self.sigma_ = float(np.sqrt(squares.sum() / max(count - 2 * trace + squared_trace, 1e-9)))

        in_units = coefficients @ self.to_units_.T
        self.intercept_, self.coef_ = in_units[:, 0], in_units[:, 1:]
        self.standard_errors_ = self.sigma_ * np.sqrt(np.where(variances > 0, variances, np.nan))
        self.t_values_ = in_units / np.maximum(self.standard_errors_, 1e-300)
        corrected = self.alpha * min(terms / (2 * trace - squared_trace), 1)
        self.critical_t_ = float(scipy.stats.t.isf(corrected / 2, count - 1))
        self.significant_ = np.abs(self.t_values_) > self.critical_t_
        self.local_r2_ = self._local_r2(around, target - target.mean(), squares)
        return self

    def predict(self, X: Any, coords: Any = None, *, return_std: bool = False) -> Any:
        """The predictions at any places, and with `return_std` their errors' deviations."""
        design, places = self._located(X, coords)
        mean, variance = np.empty((2, len(design)))
        for local in self._regressions(places, *self._data(), errors=return_std):
            mean[local.rows] = np.vecdot(design[local.rows], local.coefficients)
            variance[local.rows] = 1 + _quadratic(design[local.rows], local.covariance)
        return (mean, self.sigma_ * np.sqrt(variance)) if return_std else mean

    def coefficients(self, X: Any, coords: Any = None) -> pd.DataFrame:
        """The intercept and the coefficients at any places. `X` plays no part, and may be None."""
        places = self.places(coords)
        found = np.empty((len(places), self.design_.shape[1]))
        for local in self._regressions(places, *self._data(), errors=False):
            found[local.rows] = local.coefficients
        return self._named(found)

    def _data(self) -> tuple[Neighbourhoods, Floats]:
        fewest = min(2 * self.design_.shape[1], len(self.points_))
        products = outer_products(np.column_stack([self.design_, self.global_.residuals]))
        return Neighbourhoods(self.points_, self.kernel, self.adaptive, fewest), products

    def _regressions(
        self, places: Floats, around: Neighbourhoods, products: Floats, *, errors: bool = True
    ) -> Iterator[_Local]:
        for rows in around.batches(places):
            [(weights, near)] = around.weights(places[rows], np.array([self.bandwidth_]), products)
            local, inverse = (part.T for part in solve(weights @ near))
            covariance = inverse
            if errors:
                covariance = inverse @ unpack(weights**2 @ near)[:-1, :-1].T @ inverse
            yield _Local(rows, self.global_.coefficients + local, inverse, covariance)

    def _local_r2(self, around: Neighbourhoods, target: Floats, squares: Floats) -> Floats:
        terms = np.column_stack([np.ones_like(target), target, target**2, squares])
        sums = np.empty_like(terms)
        for rows in around.batches(self.points_):
            [pair] = around.weights(self.points_[rows], np.array([self.bandwidth_]), terms)
            sums[rows] = np.matmul(*pair)
        weight, total, squared, residual = sums.T
        spread = squared - total**2 / weight
        return 1 - residual / np.where(spread > 1e-12 * squared, spread, np.nan)

    def _checked(self) -> float | None:
        if (given := self.bandwidth) is None:
            return None
        count = len(self.points_)
        if not (isinstance(given, Real) and (2 <= given <= count if self.adaptive else given > 0)):
            raise InputError(
                f"bandwidth is {given!r}. Give a count of neighbours from 2 to {count}, or a "
                "distance above 0 with adaptive=False."
            )
        return int(given) if self.adaptive else float(given)

    def _search(self, around: Neighbourhoods, products: Floats) -> float:
        """Score a ladder of bandwidths and close in on its best, as AICc has many local minima."""
        count, reach = len(self.points_), REACH[self.kernel]
        low, high = around.fewest + 1.0, min(count, max(_FIT_PAIRS / count / reach**2, 100))
        probes = self.points_[subsample(count, 64)]
        if not self.adaptive:
            ends = np.median(around.tree.query(probes, [min(low, count), int(high)])[0], axis=0)
            high = 4 * ends[1] if high == count else ends[1]
            low = max(ends[0] / reach**0.5, high / 1e4)
        batches, scores = around.batches(self.points_), dict[float, float]()
        rungs = int(np.clip(50 * _ROUND_PAIRS / count**2, *_RUNGS))
        while True:
            ladder = np.geomspace(min(low, high), high, rungs)
            ladder = np.unique(ladder.round()) if self.adaptive else ladder
            met = high * reach**2
            if not self.adaptive:
                met = around.tree.query_ball_point(probes, high * reach, return_length=True).mean()
            share = (_ROUND_PAIRS + _ROUND_PAIRS_EACH * count) / (count * min(met, count))
            chosen = subsample(len(batches), max(32, int(share * len(batches))))
            found = self._scores(ladder, [batches[one] for one in chosen], around, products)
            exact = len(chosen) == len(batches)
            # Scores of different samples can't be compared.
            scores = (scores if exact else {}) | dict(zip(ladder.tolist(), found, strict=True))
            best = max(scores, key=lambda one: (-scores[one], one))
            if not exact:
                scores = {}
            if high - low < (len(ladder) if self.adaptive else _SETTLED * rungs * low):
                return int(best) if self.adaptive else best
            margin = (high / low) ** ((1.5 if exact else 3) / (rungs - 1))
            low, high = max(low, best / margin), min(high, best * margin)

    def _scores(
        self, ladder: Floats, batches: list[NDArray], around: Neighbourhoods, products: Floats
    ) -> Floats:
        squares, leverage = np.zeros((2, len(ladder)))
        for rows in batches:
            pairs = around.weights(self.points_[rows], ladder, products)
            local, inverse = solve(np.array([weights @ near for weights, near in pairs]))
            design = self.design_[rows].T
            errors = self.global_.residuals[rows] - np.einsum("tbp,tp->bp", local, design)
            squares += np.vecdot(errors, errors)
            leverage += np.einsum("stbp,stp->b", inverse, design[:, None] * design)
        scored = sum(map(len, batches))
        return aicc(squares / scored, leverage / scored, len(self.points_))


def _quadratic(rows: Floats, matrices: Floats) -> Floats:
    return np.vecdot(rows, np.einsum("pst,pt->ps", matrices, rows))
