"""Small penalised regressions, one for each place, solved all at once."""

import numpy as np
from numpy.typing import NDArray


def waves(phase: NDArray, count: int) -> NDArray[np.float32]:
    """A constant, then the sine and cosine of each harmonic of the year, as (day, wave)."""
    turns = np.vander(np.exp(2j * np.pi * phase), count + 1, increasing=True)
    parts = np.stack([turns.imag, turns.real], 2, dtype=np.float32)
    return parts.reshape(len(phase), -1)[:, 1:]


def harmonic_numbers(count: int) -> NDArray[np.int64]:
    return np.arange(1, 2 * count + 2) // 2


def fit_seasons(basis: NDArray, values: NDArray, stiffness: float | NDArray) -> NDArray[np.float32]:
    """The (wave, series) weights of smooth yearly curves through (day, series) values with gaps.

    The penalty on curvature carries a curve calmly across a season that is never seen.
    """
    basis, seen, size = basis.astype(float), np.isfinite(values), basis.shape[1]
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    gram = (seen.T @ products).reshape(-1, size, size)
    gram += np.multiply.outer(stiffness, np.diag(harmonic_numbers(size // 2) ** 3.0))
    gram[:, 0, 0] += 1e-9  # For a series with no values.
    moments = np.where(seen, values, 0).T @ basis
    return np.linalg.solve(gram, moments[..., None])[..., 0].T.astype(np.float32)


def fit_ridge(design: NDArray, target: NDArray, precision: NDArray, noise: float) -> NDArray:
    """Posterior mean weights from a (place, row, term) design whose unseen rows are zero.

    The noise starts as a multiple of the target's variance, which is taken as 1, and then follows
    the share that stays unexplained: a clear response is hardly shrunk.
    """
    gram = (design.mT @ design).astype(float)
    moments = (design.mT @ target[..., None]).astype(float)
    rows, total = np.count_nonzero(target, 1), np.square(target, dtype=float).sum(1)
    left = np.ones(len(design))
    for _ in range(2):
        weights = np.linalg.solve(gram + noise * left[:, None, None] * precision, moments)
        explained = (weights * (2 * moments - gram @ weights)).sum((1, 2))
        left = np.clip((total - explained) / np.maximum(rows, 1), 0.01, 1)
    return weights[..., 0].astype(np.float32)


def block_means(values: NDArray, length: int) -> tuple[NDArray, NDArray]:
    """The mean and count of the known values in each whole run of `length` days."""
    runs = values[: len(values) // length * length].reshape(-1, length, *values.shape[1:])
    seen = np.isfinite(runs)
    counts = seen.sum(1, np.float32)
    return np.where(seen, runs, 0).sum(1) / np.where(counts > 0, counts, np.nan), counts


def root_mean_square(values: NDArray) -> NDArray:
    """Along the first axis, skipping gaps; 0 where there is nothing else."""
    return np.sqrt(np.nansum(values**2, 0) / np.isfinite(values).sum(0, np.float32).clip(1))
