"""Summaries of (period, y, x) series in which each period sees only earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vegcube.cube.kernels.lanes import WIDTH
from vegcube.cube.periods import Period
from vegcube.models.kernels.history import fading_mean, latest_value, mean_of_offsets

Series = NDArray[np.float32]


@dataclass(frozen=True)
class History:
    """What is known of a series `horizon` periods before each period."""

    period: Period
    horizon: int

    def lagged(self, series: Series, further: int = 0) -> Series:
        """The value at the last known period, or some periods before that."""
        lag = self.horizon + further
        out = np.empty_like(series)
        out[:lag], out[lag:] = np.nan, series[:-lag]
        return out

    def latest(self, series: Series) -> tuple[Series, Series]:
        """The last value that was seen, and its age in periods."""
        values, ages = np.empty_like(series), np.empty_like(series)
        latest_value(_flat(series), self.horizon, _flat(values), _flat(ages))
        return values, ages

    def seasonal(self, series: Series, window: Sequence[float] = (1,), decay: float = 1) -> Series:
        """The mean at this time in earlier years, each weighing `decay` times the next.

        `window` weighs the periods around this one, from the earliest.
        """
        year = self.period.per_year
        lags = year + len(window) // 2 - np.arange(len(window))
        lags += year * np.maximum(0, -((lags - self.horizon) // year))
        used = np.flatnonzero(window)
        return _fading_mean(series, year, decay, lags[used], np.take(window, used), 0)

    def recent(self, series: Series, days: float, prior: float = 0) -> Series:
        """The mean so far, with weights that halve every `days`, drawn to 0 by a `prior` weight."""
        decay = 0.5 ** (self.period.days / days)
        return _fading_mean(series, 1, decay, [self.horizon], [1], prior)

    def extremes(self, series: Series) -> tuple[Series, Series, NDArray]:
        """The lowest and highest value of this period in earlier years, and how many there were."""
        year = self.period.per_year
        low = self.lagged(series, -self.horizon % year)
        high, count = low.copy(), np.isfinite(low).astype(np.int16)
        for date in range(year, len(series), year):
            now = slice(date, date + year)
            before = slice(date - year, min(date, len(series) - year))
            np.fmin(low[now], low[before], out=low[now])
            np.fmax(high[now], high[before], out=high[now])
            count[now] += count[before]
        return low, high, count


def neighbourhood(series: Series, *, gridded: bool = True, lags: Sequence[int] = (0,)) -> Series:
    """The mean of the 3 × 3 pixels around each, these periods back. It is wrong on the rim."""
    _, height, width = series.shape
    near = np.arange(-1, 2) if gridded else np.zeros(1, np.int64)
    offsets = np.add.outer(np.add.outer(np.multiply(lags, -height * width), near * width), near)
    out = np.empty_like(series)
    mean_of_offsets(_flat(series), offsets.ravel(), _flat(out))
    return out


def _fading_mean(
    series: Series, step: int, decay: float, lags: ArrayLike, weights: ArrayLike, prior: float
) -> Series:
    if (pixels := series[0].size) < WIDTH:
        wide = _fading_mean(np.tile(_flat(series), WIDTH), step, decay, lags, weights, prior)
        return wide[:, :pixels].reshape(series.shape).copy()
    out = np.empty_like(series)
    lags, weights = np.asarray(lags, np.int64), np.asarray(weights, np.float32)
    fading_mean(
        _flat(series), step, np.float32(decay), lags, weights, np.float32(prior), _flat(out)
    )
    return out


def _flat(series: Series) -> Series:
    return series.reshape(len(series), -1)
