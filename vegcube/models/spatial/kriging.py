"""Kriging: ordinary without predictors, and with them as an external drift."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from vegcube.cube.errors import InputError, check_choice
from vegcube.models.radial import SHAPES, Shape, radial_matrix, radial_sum
from vegcube.models.spatial.base import Floats, SpatialModel
from vegcube.models.spatial.linear import BestPredictor, LeastSquares
from vegcube.models.spatial.variogram import MOST_POINTS, Variogram, variogram

Indices = NDArray[np.intp]

_ALL_UP_TO = 2000  # With more points, only the nearest are used.
_NEIGHBOURS = 48
_BATCH_VALUES = 2**17  # Of covariances, so that they stay in the cache.
_GROUP = 4096  # Points that it takes to repay a predictor of their own.
_LEAST_NUGGET = 1e-9  # A share of the sill; it keeps repeated points from being singular.


class Kriging(SpatialModel):
    """The best linear unbiased interpolation. Give `X=None` for ordinary kriging.

    It returns a plot's own value at its place, and the mean of plots that share one. A fit has
    `variogram_`, and in `bands_` the empirical variogram if any of that had to be estimated.

    Parameters
    ----------
    shape, partial_sill, range, nugget
        The variogram, in gstat's terms. What is left unset is fitted.
    neighbours
        How many of the nearest points each prediction uses: by default all, or 48 of over 2,000.
    """

    def __init__(
        self,
        shape: Shape = "spherical",
        partial_sill: float | None = None,
        range: float | None = None,
        nugget: float | None = None,
        neighbours: int | None = None,
    ) -> None:
        self.shape = shape
        self.partial_sill = partial_sill
        self.range = range
        self.nugget = nugget
        self.neighbours = neighbours

    def fit(self, X: Any, y: Any, coords: Any = None) -> Self:
        check_choice("variogram shape", self.shape, SHAPES)
        self.design_, self.target_, self.points_ = self._learn(X, y, coords, located=True)
        rows, terms = self.design_.shape
        self.neighbours_ = min(
            self.neighbours or (rows if rows <= _ALL_UP_TO else _NEIGHBOURS), rows
        )
        if not terms < self.neighbours_ <= MOST_POINTS:
            raise InputError(f"neighbours must be from {terms + 1} to {MOST_POINTS:,}.")
        self.trend_ = LeastSquares.of(self.design_, self.target_)
        model = self._variogram()
        least = _LEAST_NUGGET * (model.partial_sill + model.nugget) or 1e-30
        self.variogram_ = dataclasses.replace(model, nugget=max(model.nugget, least))
        self.best_ = None
        if self.neighbours_ == rows:
            covariance = self.variogram_.covariance(cdist(self.points_, self.points_))
            covariance += self.variogram_.nugget * np.eye(rows)
            self.best_ = BestPredictor.of(covariance, self.design_, self.target_)
        return self

    def predict(
        self,
        X: Any,
        coords: Any = None,
        *,
        block: float | ArrayLike | None = None,
        return_std: bool = False,
    ) -> Any:
        """The predictions, and with `return_std` the roots of their kriging variances.

        With `block`, they are of the mean over a square of that side about each point, by 4 × 4
        Gauss quadrature, or else over the grid of those offsets in x and y.
        """
        design, points = self._located(X, coords)
        offsets, shares = _quadrature(block)
        own = float(shares @ self.variogram_.covariance(cdist(offsets, offsets)) @ shares)
        own += self.variogram_.nugget * (block is None)
        if self.best_ and block is None and not return_std:
            return self._dual(self.best_, design, points)
        mean, variance = np.empty((2, len(points)))
        if self.best_:
            design, points = np.ascontiguousarray(design), np.ascontiguousarray(points)
            for group, data in self._groups(points, np.hypot(*offsets.T).max()):
                best = self.best_ if len(data) == len(self.points_) else self.best_.among(data)
                step = max(500, _BATCH_VALUES // len(data))
                for rows in np.split(group, range(step, len(group), step)):
                    drift, places = design.take(rows, 0), points.take(rows, 0)
                    shared = self._shared(places, data, offsets, shares)
                    mean[rows] = drift @ best.fit.coefficients + shared @ best.weights
                    variance[rows] = best.variance(own, shared, drift)
        else:
            tree, step = KDTree(self.points_), _BATCH_VALUES * 4 // self.neighbours_**2 + 1
            for part in (slice(start, start + step) for start in range(0, len(points), step)):
                near = tree.query(points[part], self.neighbours_)[1]
                places = points[part, None] + offsets
                mean[part], variance[part] = self._local(near, design[part], places, shares, own)
        return (mean, np.sqrt(variance)) if return_std else mean

    def _variogram(self) -> Variogram:
        names = "partial_sill", "range", "nugget"
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        if min(given.values(), default=0) < 0 or self.range == 0:
            raise InputError(
                f"A variogram's range is above 0 and its sills not below, not {given}."
            )
        self.bands_ = None
        if len(given) == len(names):
            return Variogram(self.shape, **given)
        if not (span := np.hypot(*np.ptp(self.points_, axis=0))):
            raise InputError("All plots have the same coordinates, so there is nothing to krige.")
        for cutoff in span / 3, span:  # A few plots may have no close pairs.
            self.bands_ = variogram(self.trend_.residuals, self.points_, cutoff=cutoff)
            if len(self.bands_) > 3:
                break
        return Variogram.fitted(self.bands_, self.shape, given)

    def _dual(self, best: BestPredictor, design: Floats, points: Floats) -> Floats:
        """Predictions alone are one sum over the data, with no matrix."""
        model = self.variogram_
        weights = model.partial_sill * best.weights
        mean = radial_sum(points, self.points_, weights, shape=model.shape, scale=model.range)
        rows, shares = self._coinciding(points)
        mean[rows] += shares @ best.weights
        return mean + design @ best.fit.coefficients

    def _groups(self, points: Floats, margin: float) -> Iterator[tuple[Indices, Indices]]:
        """Points by the square that they lie in, and the data that have a covariance with each.

        The spherical model has none beyond its range, and a variance costs the data's square.
        """
        count, model = len(self.points_), self.variogram_
        across = min(math.isqrt(len(points) // max(_GROUP, 8 * count)), 15)
        if model.shape != "spherical" or across < 2:
            yield np.arange(len(points)), np.arange(count)
            return
        lows = np.array([axis.min() for axis in points.T])
        sides = np.array([axis.max() for axis in points.T]) - lows
        side = max(sides.max() / across**2, math.sqrt(sides.prod()) / across, model.range / 8)
        column, row = (
            ((axis - low) / side).astype(np.uint16)
            for axis, low in zip(points.T, lows, strict=True)
        )
        order = np.argsort(squares := row << 8 | column, kind="stable")
        edges = np.append(0, np.bincount(squares).cumsum())
        for square in np.flatnonzero(np.diff(edges)):
            middle = lows + side * np.add((square & 255, square >> 8), 0.5)
            apart = np.hypot(*np.maximum(abs(self.points_ - middle) - side / 2, 0).T)
            data = np.flatnonzero(apart <= max(model.range + margin, apart.min()))
            few = len(data) < 0.75 * count  # Or a predictor of their own costs more than it saves.
            yield order[edges[square] : edges[square + 1]], data if few else np.arange(count)

    def _shared(self, points: Floats, data: Indices, offsets: Floats, shares: Floats) -> Floats:
        """The covariances of points, or of blocks about them, with some of the data."""
        model, centres = self.variogram_, self.points_[data]
        options: Any = {"shape": model.shape, "scale": model.range}
        parts = (
            radial_matrix(centres - offset, points, model.partial_sill * share, **options).T
            for offset, share in zip(offsets, shares, strict=True)
        )
        shared = sum(parts, next(parts))
        if len(offsets) == 1:
            rows, nuggets = self._coinciding(points)
            shared[rows] += nuggets[:, data]
        return shared

    def _coinciding(self, points: Floats) -> tuple[Any, Floats]:
        """The points that lie on data, and their share in each datum's nugget."""
        eastings = np.sort(self.points_[:, 0])
        nearest = eastings.take(eastings.searchsorted(points[:, 0]), mode="clip")
        rows = np.flatnonzero(nearest == points[:, 0])
        if not len(rows):
            return rows, np.empty((0, len(eastings)))
        rows = rows[np.isin(points[rows, 1], self.points_[:, 1])]
        return rows, self._nuggets(cdist(points[rows], self.points_))

    def _nuggets(self, apart: Floats) -> Floats:
        same = apart == 0
        return self.variogram_.nugget * same / np.maximum(same.sum(axis=-1, keepdims=True), 1)

    def _local(
        self, near: Any, design: Floats, places: Floats, shares: Floats, own: float
    ) -> tuple[Floats, Floats]:
        """Solve each point's own system. Residuals are kriged, so a drift may be flat nearby."""
        model, data, drift = self.variogram_, self.points_[near] @ [1, 1j], self.design_[near]
        among = model.covariance(np.abs(data[:, :, None] - data[:, None]))
        among += model.nugget * np.eye(near.shape[1])
        apart = np.abs((places @ [1, 1j])[:, :, None] - data[:, None])
        shared = shares @ model.covariance(apart) + self._nuggets(apart[:, 0]) * (len(shares) == 1)
        solved = np.linalg.solve(among, np.dstack([shared, drift]))
        simple, spread = solved[..., 0], solved[..., 1:]
        lack = design - np.einsum("pn,pnt->pt", simple, drift)
        inverse = np.linalg.pinv(drift.mT @ spread, rcond=1e-10, hermitian=True)
        multipliers = np.einsum("pst,pt->ps", inverse, lack)
        weights = simple + np.einsum("pnt,pt->pn", spread, multipliers)
        mean = design @ self.trend_.coefficients + np.vecdot(weights, self.trend_.residuals[near])
        return mean, np.maximum(own - np.vecdot(simple, shared) + np.vecdot(lack, multipliers), 0)


def _quadrature(block: Any) -> tuple[Floats, Floats]:
    """The offsets that stand for a block, and their weights."""
    if block is None:
        return np.zeros((1, 2)), np.ones(1)
    if np.ndim(block):
        steps, weights = np.asarray(block, float), np.ones(len(block))
    else:
        steps, weights = np.polynomial.legendre.leggauss(4)
        steps = steps * block / 2
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return offsets, np.outer(weights, weights).ravel() / weights.sum() ** 2
