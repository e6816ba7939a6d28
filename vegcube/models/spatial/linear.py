"""Least squares: ordinary, and generalised to residuals with a known covariance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from vegcube.models.spatial.base import Floats, SpatialModel


@dataclass
class LeastSquares:
    """A fit to a design and a target that have been whitened, so that residuals are independent."""

    coefficients: Floats
    covariance: Floats  # Of the coefficients, if the residuals have variance 1.
    residuals: Floats

    @classmethod
    def of(cls, design: Floats, target: Floats) -> Self:
        covariance = scipy.linalg.inv(design.T @ design)
        coefficients = covariance @ (design.T @ target)
        return cls(coefficients, covariance, target - design @ coefficients)

    def variance(self, rows: Floats) -> Floats:
        """The variance of each row times the coefficients."""
        return np.einsum("ij,ij->i", rows @ self.covariance, rows)


@dataclass
class BestPredictor:
    """The best linear unbiased predictor, which both kriging and the mixed model are.

    A prediction is design × `fit.coefficients` + its covariances with the data × `weights`.
    """

    fit: LeastSquares
    whitener: Floats  # The inverse of the covariance's Cholesky factor.
    design: Floats  # Whitened.
    weights: Floats

    @classmethod
    def of(cls, covariance: Floats, design: Floats, target: Floats) -> Self:
        whitener = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]
        fit = LeastSquares.of(design := whitener @ design, whitener @ target)
        return cls(fit, whitener, design, whitener.T @ fit.residuals)

    def among(self, data: NDArray[np.intp]) -> Self:
        """The same predictor for rows whose covariances with all other data are zero."""
        # Reversing the columns makes the triangle a lower one.
        turn, triangle = scipy.linalg.qr(
            self.whitener[:, data[::-1]], mode="economic", check_finite=False
        )
        whitener = np.asfortranarray(triangle[::-1, ::-1])
        return type(self)(self.fit, whitener, turn.T[::-1] @ self.design, self.weights[data])

    def variance(self, own: Floats | float, shared: Floats, design: Floats) -> Floats:
        """The error variance of new rows, from their own and their (row, datum) covariances."""
        whitened = scipy.linalg.blas.dtrmm(
            1, self.whitener, shared, side=True, lower=True, trans_a=True, overwrite_b=True
        )
        explained = np.einsum("ij,ij->i", whitened, whitened)
        return np.maximum(own - explained + self.fit.variance(design - whitened @ self.design), 0)


class LinearModel(SpatialModel):
    """A model with one set of coefficients for the whole area."""

    def _keep(self, fit: LeastSquares, variance: float = 1) -> None:
        coefficients = self.to_units_ @ fit.coefficients
        self.intercept_, self.coef_ = float(coefficients[0]), coefficients[1:]
        self.standard_errors_ = np.sqrt(variance * fit.variance(self.to_units_))


class OLS(LinearModel):
    """Ordinary least squares. It takes `coords` as the other models do, and ignores them.

    It has `intercept_`, `coef_`, `standard_errors_` (the intercept's first), `sigma_` and `aicc_`.

    >>> OLS().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 9]).coef_.round(6).tolist()
    [2.0]
    """

    def fit(self, X: Any, y: Any, coords: Any = None) -> Self:
        design, target, _ = self._learn(X, y, coords, located=False)
        self.fit_ = LeastSquares.of(design, target)
        squares, (rows, terms) = self.fit_.residuals @ self.fit_.residuals, design.shape
        self.sigma_ = float(np.sqrt(squares / (rows - terms)))
        self.aicc_ = float(aicc(squares / rows, terms / rows, rows))
        self._keep(self.fit_, self.sigma_**2)
        return self

    def predict(self, X: Any, coords: Any = None, *, return_std: bool = False) -> Any:
        """The predictions, and with `return_std` the standard deviations of their errors."""
        design, _ = self._inputs(X, coords)
        mean = design @ self.fit_.coefficients
        return (mean, self.sigma_ * np.sqrt(1 + self.fit_.variance(design))) if return_std else mean


def aicc(mean_square: Any, mean_leverage: Any, rows: int) -> Floats:
    """Hurvich's corrected AIC of a linear smoother; infinite if it leaves too little freedom."""
    freedom = rows * (1 - mean_leverage) - 2
    penalty = rows * (1 + mean_leverage) / np.maximum(freedom, 1e-9)
    return np.where(
        freedom > 0, rows * (np.log(2 * np.pi * mean_square + 1e-300) + penalty), np.inf
    )
