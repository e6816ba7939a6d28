"""Understory density: the growing season's PAVD, less the dormant season's and the trees' gain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.stats
import xarray as xr
from numpy.typing import ArrayLike

from vegcube.cube.errors import InputError

FEWEST_PLOTS = 3


@dataclass(frozen=True)
class Line:
    """PAVD as a straight line in PAI, which turns field readings into GEDI's terms."""

    slope: float
    intercept: float
    r2: float

    def __call__(self, pai: Any) -> Any:
        return self.intercept + self.slope * pai


@dataclass(frozen=True)
class CanopyGain:
    """k, the PAVD that the tree layer gains in the growing season, and its spread among plots."""

    k: float
    spread: float = np.nan  # A standard deviation.
    plots: int = 0

    def signal(self, difference: ArrayLike) -> float:
        """The understory's root mean square, from growing less dormant PAVD at typical places.

        The part that the canopy's own spread explains is taken out.
        """
        total = np.nanmean((np.asarray(difference, float) - self.k) ** 2)
        return float(np.sqrt(max(0, total - np.nan_to_num(self.spread) ** 2)))


def pavd_line(pai: ArrayLike, pavd: ArrayLike) -> Line:
    """Fit the line to one season's footprints."""
    pai, pavd = _pairs(pai, pavd, "The line from PAI to PAVD needs footprints with both")
    if not np.ptp(pai):
        raise InputError("Every footprint has the same PAI, so no line can be fitted.")
    fit = scipy.stats.linregress(pai, pavd)
    return Line(float(fit.slope), float(fit.intercept), float(fit.rvalue**2))


def canopy_gain(growing: ArrayLike, dormant: ArrayLike) -> CanopyGain:
    """k from the tree layer's PAVD in each plot, as a season's `pavd_line` makes it of its PAI.

    >>> canopy_gain([1.25, 1.5, 1.75], [1, 1, 1])
    CanopyGain(k=0.5, spread=0.25, plots=3)
    """
    growing, dormant = _pairs(growing, dormant, "k needs plots measured in both seasons")
    gains = growing - dormant
    return CanopyGain(float(gains.mean()), float(gains.std(ddof=1)), len(gains))


def understory_density(
    growing: Any, dormant: Any, k: float | CanopyGain, *, level: float = 0.9
) -> Any:
    """Growing less dormant PAVD, less k. Negative values are errors, and are left to be seen.

    From two maps of `StructureModel`, whose intervals are at `level`, the result has all their
    layers. Its interval takes the errors of the two seasons and of k as independent.

    >>> understory_density(1.5, 0.75, 0.25)
    0.5
    """
    gain = k if isinstance(k, CanopyGain) else CanopyGain(k)
    if isinstance(growing, xr.DataArray | xr.Dataset):
        try:  # Arithmetic would quietly keep only the pixels, or the dates, that both have.
            seasons = (one.squeeze(set(one.dims) & {"time"}, True) for one in (growing, dormant))
            growing, dormant = xr.align(*seasons, join="exact")
        except ValueError:
            raise InputError("Give one map for each season, both on one grid.") from None
    if not isinstance(growing, xr.Dataset):
        return growing - dormant - gain.k
    density = growing.prediction - dormant.prediction - gain.k
    canopy = float(scipy.stats.norm.ppf((1 + level) / 2) * np.nan_to_num(gain.spread))

    def margin(first: str, second: str) -> xr.DataArray:
        parts = growing[first] - growing.prediction, dormant[second] - dormant.prediction
        return (parts[0] ** 2 + parts[1] ** 2 + canopy**2) ** 0.5

    return xr.Dataset(
        {
            "prediction": density,
            "lower": density - margin("lower", "upper"),
            "upper": density + margin("upper", "lower"),
            "applicable": growing.applicable * dormant.applicable,
        }
    )


def _pairs(first: ArrayLike, second: ArrayLike, need: str) -> np.ndarray:
    pairs = np.array([first, second], float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < FEWEST_PLOTS:
        raise InputError(f"{need}: at least {FEWEST_PLOTS}, and there are {pairs.shape[1]}.")
    return pairs
