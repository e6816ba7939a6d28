"""The two neural regressions. Keras trains them; NumPy alone predicts from their weights."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from vegcube.models.neural import Weights, forward
from vegcube.models.options import COUNT, POSITIVE, SHARE, SHARE_OR_ZERO, Rule, check_options
from vegcube.models.spatial.base import Floats, SpatialModel
from vegcube.models.spatial.linear import LeastSquares
from vegcube.models.spatial.training import Architecture, train
from vegcube.models.splits import nested_split, subsample

_MOST_STEPS = 100  # An epoch of many plots takes larger batches instead of more.
_BATCH_ROWS = 4096
_WIDTHS = Rule(
    "a list of whole numbers from 1",
    lambda sizes: np.ndim(sizes) == 1 and all(map(COUNT.allows, sizes)),
)


class DNN(SpatialModel):
    """A perceptron with ReLU and dropout, trained on MAE by Adam. It ignores `coords`.

    Training ends when a `validation` share of the rows has not improved for `patience` epochs;
    `history_` is their MAE. MAE aims at the median, which would make totals of a skewed variable
    too low, so predictions are then shifted to have the mean of the data.

    Parameters
    ----------
    hidden
        The units of each hidden layer.
    dropout, learning_rate, batch_size
        The share of units dropped in training, Adam's learning rate, and the rows in a batch.
    epochs, patience, validation
        The most epochs, how many may pass with no gain, and the share of the rows that judges it.
    seed
        Fixes the random draws.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (32, 32),
        dropout: float = 0.5,
        learning_rate: float = 0.001,
        batch_size: int = 10,
        epochs: int = 2000,
        patience: int = 100,
        validation: float = 0.2,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.validation = validation
        self.seed = seed

    def fit(self, X: Any, y: Any, coords: Any = None) -> Self:
        design, target, _ = self._learn(X, y, coords, located=False)
        self._train(design, np.empty((len(design), 0)), target, None)
        self.shift_ += float((target - self._predict(design)).mean())
        return self

    def predict(self, X: Any, coords: Any = None) -> Floats:
        return self._predict(self._inputs(X, coords)[0])

    def _predict(self, design: Floats) -> Floats:
        return self.shift_ + self.scale_ * forward(self.weights_, design)[:, 0]

    def _train(self, design: Floats, distances: Floats, target: Floats, spatial: Any) -> None:
        check_options(self, dropout=SHARE_OR_ZERO, validation=SHARE, learning_rate=POSITIVE)
        check_options(self, hidden=_WIDTHS, batch_size=COUNT, epochs=COUNT, patience=COUNT)
        self.shift_, self.scale_ = float(target.mean()), float(target.std()) or 1.0
        target = (target - self.shift_) / self.scale_
        batch = max(self.batch_size, 2 ** int(np.log2(max(len(target) / _MOST_STEPS, 1))))
        shape = Architecture(tuple(self.hidden), spatial, self.dropout, self.learning_rate, batch)
        random = np.random.default_rng(self.seed)
        held_out = nested_split(np.arange(len(target)), [self.validation], seed=self.seed) > 0
        parts = [
            _glorot(sizes, random) for sizes in shape.sizes(design.shape[1], distances.shape[1])
        ]
        self._start(parts, design[~held_out], target[~held_out])
        self.weights_, errors = train(
            shape,
            [weight for part in parts for weight in part],
            (design, distances, target),
            held_out,
            epochs=self.epochs,
            patience=self.patience,
            random=random,
        )
        self.history_ = self.scale_ * np.array(errors)

    def _start(self, parts: list[Weights], design: Floats, target: Floats) -> None:
        """Change the first weights of each perceptron."""


class GWDNN(DNN):
    """Σ w(place) × α(x) × x, over the intercept and the predictors, with a network for w and α.

    The network for w sees the distances to at most `anchors` of the plots. Training is as for the
    `DNN`, and starts from the OLS fit. `intercept_` and `coef_` are w × α at each point.

    Parameters
    ----------
    hidden, spatial
        The units of each hidden layer, in the networks for α and for w.
    anchors
        The most plots whose distances the network for w sees.
    dropout, learning_rate, batch_size
        The share of units dropped in training, Adam's learning rate, and the rows in a batch.
    epochs, patience, validation
        The most epochs, how many may pass with no gain, and the share of the rows that judges it.
    seed
        Fixes the random draws.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (64, 64),
        spatial: Sequence[int] = (128, 128, 128),
        anchors: int = 128,
        dropout: float = 0.4,
        learning_rate: float = 0.001,
        batch_size: int = 5,
        epochs: int = 2000,
        patience: int = 100,
        validation: float = 0.2,
        seed: int = 0,
    ) -> None:
        super().__init__(
            hidden, dropout, learning_rate, batch_size, epochs, patience, validation, seed
        )
        self.spatial = spatial
        self.anchors = anchors

    def fit(self, X: Any, y: Any, coords: Any = None) -> Self:
        check_options(self, spatial=_WIDTHS, anchors=COUNT)
        design, target, points = self._learn(X, y, coords, located=True)
        self.anchors_ = points[subsample(len(points), self.anchors, seed=self.seed)]
        apart = cdist(points, self.anchors_)
        self.usual_, self.span_ = apart.mean(axis=0), float(np.ptp(apart)) or 1.0
        self._train(design, self._distances(points), target, tuple(self.spatial))
        self.shift_ += float((target - np.vecdot(design, self._local(design, points))).mean())
        local = self._local(design, points) @ self.to_units_.T
        self.intercept_, self.coef_ = local[:, 0], local[:, 1:]
        return self

    def predict(self, X: Any, coords: Any = None) -> Floats:
        design, points = self._located(X, coords)
        return np.vecdot(design, self._local(design, points))

    def coefficients(self, X: Any, coords: Any = None) -> pd.DataFrame:
        """The intercept and the coefficients, which depend on the predictors too."""
        return self._named(self._local(*self._located(X, coords)))

    def _start(self, parts: list[Weights], design: Floats, target: Floats) -> None:
        """With α at 1, what varies in space is learnt by w, and the product keeps its meaning."""
        ridged = np.vstack([design, 1e-3 * np.eye(design.shape[1])])  # The split may lose a class.
        linear = LeastSquares.of(ridged, np.pad(target, (0, design.shape[1]))).coefficients
        for part, bias in zip(parts, (1, linear), strict=True):
            part[-2][:], part[-1][:] = 0, bias

    def _distances(self, points: Floats) -> Floats:
        return (cdist(points, self.anchors_) - self.usual_) / self.span_

    def _local(self, design: Floats, points: Floats) -> Floats:
        local, first = np.empty_like(design), 2 * len(self.hidden) + 2
        for start in range(0, len(design), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            weights = forward(self.weights_[first:], self._distances(points[rows]))
            local[rows] = self.scale_ * weights * forward(self.weights_[:first], design[rows])
        local[:, 0] += self.shift_
        return local


def _glorot(sizes: list[int], random: np.random.Generator) -> Weights:
    weights = []
    for shape in itertools.pairwise(sizes):
        weights += [random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1])]
    return weights
