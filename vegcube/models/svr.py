"""Support vector regression with an RBF kernel, fitted by scikit-learn and predicted by us."""

import functools
from typing import Any, Self

import numpy as np
import sklearn.svm
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.base import RegressorMixin

from vegcube.models.checks import feature_rows, training_rows
from vegcube.models.options import POSITIVE, check_options, number
from vegcube.models.radial import radial_sum
from vegcube.models.saving import Model
from vegcube.models.splits import Fold, subsample
from vegcube.models.tuning import descend, tuning_folds

# Epsilon, in the target's standard deviations.
_TUBES = np.array([0.02, 0.05, 0.12, 0.25, 0.5, 0.9])
_SMOOTH = (4, 2, 4)  # Where tuning starts among the choices: nearly a ridge regression.


class SVR(RegressorMixin, Model):
    """Standardises its inputs, and tunes whichever of `C`, `gamma` and `epsilon` is not given.

    The values used are `C_`, `gamma_` and `epsilon_`. They mean what they do in scikit-learn's
    `SVR` behind a `StandardScaler`: `C` and `epsilon` are in the target's units.

    Parameters
    ----------
    folds
        Of the cross-validation that tunes, on at most 2,000 rows drawn at random.
    max_rows
        The most rows that are fitted, drawn at random. Fitting time grows with their square.
    """

    def __init__(
        self,
        C: float | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        *,
        folds: int = 5,
        max_rows: int = 10_000,
        seed: int = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon
        self.folds = folds
        self.max_rows = max_rows
        self.seed = seed

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit. Give spatial blocks as `groups`, so that tuning doesn't reward memorising."""
        self.check_settings()
        table, target = training_rows(self, X, y)
        self.mean_, self.scale_ = table.mean(axis=0), _scales(table)
        points = (table - self.mean_) / self.scale_
        self.C_, self.gamma_, self.epsilon_ = self.C, self.gamma, self.epsilon
        if None in self.settings().values():
            rows, folds = tuning_folds(len(target), groups, self.folds, self.seed)
            tuned = self.tune(table[rows], target[rows], folds)
            self.C_, self.epsilon_ = tuned["C"], tuned["epsilon"]
            self.gamma_ = self.gamma or tuned["sharpness"] / table.shape[1]

        rows = subsample(len(target), self.max_rows, seed=self.seed)
        tolerance = min(1e-3, 0.01 * _spread(target))  # libsvm's is in the target's units.
        machine = sklearn.svm.SVR(**self.settings(), tol=tolerance).fit(points[rows], target[rows])
        self.support_vectors_, self.dual_coef_ = machine.support_vectors_, machine.dual_coef_[0]
        self.intercept_, self.n_rows_ = float(machine.intercept_[0]), len(rows)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Equal to scikit-learn's prediction to about twelve digits, and far faster."""
        points = (feature_rows(self, X) - self.mean_) / self.scale_
        centres, scale = self.support_vectors_, self.settings()["gamma"] ** -0.5
        return self.intercept_ + radial_sum(points, centres, self.dual_coef_, scale=scale)

    def tune(self, table: NDArray, target: NDArray, folds: list[Fold]) -> dict[str, float]:
        """The best settings. Gamma comes as `sharpness`, which suits any number of features."""
        spread, powers = _spread(target), 3.0 ** np.arange(-4, 5)
        choices = {
            "C": spread * powers if self.C is None else [self.C],
            "sharpness": powers / 3 if self.gamma is None else [1],
            "epsilon": spread * _TUBES if self.epsilon is None else [self.epsilon],
        }
        return descend(_Validation(table, target, folds, self.gamma).errors, choices, _SMOOTH)

    def trial(self, table: NDArray, target: NDArray, folds: list[Fold], settings: dict) -> NDArray:
        """Each row's squared error when held out, under settings that `tune` gave."""
        return _Validation(table, target, folds, self.gamma).errors(**settings)

    def settings(self) -> dict[str, Any]:
        """What was tuned or given."""
        return {"C": self.C_, "gamma": self.gamma_, "epsilon": self.epsilon_}

    def check_settings(self) -> None:
        tube = number("0 or more", lambda value: 0 <= value < np.inf)
        check_options(self, C=POSITIVE, gamma=POSITIVE, epsilon=tube)


class _Validation:
    """Cross-validation on one matrix of distances, which libsvm would compute for every fit."""

    def __init__(
        self, table: NDArray, target: NDArray, folds: list[Fold], gamma: float | None
    ) -> None:
        points = table / _scales(table)
        exponents = -(gamma or 1 / table.shape[1]) * cdist(points, points, "sqeuclidean")
        self._kernel = functools.lru_cache(1)(lambda sharpness: np.exp(sharpness * exponents))
        self._target, self._folds = target, folds

    def errors(self, C: float, sharpness: float, epsilon: float) -> NDArray:
        kernel, target = self._kernel(sharpness), self._target
        predicted = np.empty(len(target))
        machine = sklearn.svm.SVR(
            kernel="precomputed", C=C, epsilon=epsilon, tol=0.01 * _spread(target)
        )
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for train, test in self._folds:
                machine.fit(kernel[train].take(train, axis=1), target[train])
                support = kernel[test].take(train[machine.support_], axis=1)
                predicted[test] = support @ machine.dual_coef_[0] + machine.intercept_
        return (predicted - target) ** 2


def _scales(table: NDArray) -> NDArray:
    return np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1)


def _spread(target: NDArray) -> float:
    return float(target.std()) if np.ptp(target) else 1.0
