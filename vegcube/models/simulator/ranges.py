"""The weather that a model has seen, and where other weather leaves it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import along_time
from vegcube.cube.errors import InputError
from vegcube.models.kernels.memory import running_mean

_FARTHEST = 3  # Training ranges from its mean.


@dataclass(frozen=True)
class WeatherRange:
    """Statistics of each variable of the training weather."""

    units: dict[str, str | None]
    mean: NDArray[np.float32]
    scale: NDArray[np.float32]
    limits: NDArray[np.float32]  # (variable, day or month or year, lowest or highest)

    @classmethod
    def of(cls, weather: NDArray, source: xr.Dataset) -> Self:
        """From (day, place, variable) values of the source."""
        series = np.moveaxis(weather, 2, 0)
        limits = [[*map(_extremes, _spans(values, np.nanmean(values, 0)))] for values in series]
        mean, scale = (
            np.array([reduce(values, dtype=float) for values in series], np.float32)
            for reduce in (np.nanmean, np.nanstd)
        )
        units = {str(name): data.attrs.get("units") for name, data in source.items()}
        return cls(
            units, mean, np.where(scale > 1e-6 * abs(mean), scale, 1), np.array(limits, np.float32)
        )

    def standardise(self, weather: NDArray) -> NDArray:
        return (weather - self.mean) / self.scale

    def check_units(self, weather: xr.Dataset) -> None:
        for name, trained in self.units.items():
            given = weather[name].attrs.get("units")
            if given and trained and given != trained:
                raise InputError(
                    f"{name!r} is in {given} here, but was in {trained} in training; convert it, "
                    "as open_weather() does, or spell its units alike."
                )

    def check_values(self, weather: NDArray) -> None:
        """Refuse (day, place, variable) values so far off that their units must differ."""
        low, high = self.limits[:, 0].T
        reach = np.maximum(_FARTHEST * (high - low), 0.5 * abs(self.mean))
        # An odd stride is quick, and follows no week or season.
        for name, values, centre, far in zip(
            self.units, weather[::11].T, self.mean, reach, strict=True
        ):
            values = values[np.isfinite(values)]
            if values.size and far and abs(values.mean() - centre) > far:
                raise InputError(
                    f"{name!r} averages {values.mean():.4g} here, but {centre:.4g} in training; "
                    "give it in the same units."
                )

    def beyond(self, weather: xr.Dataset, means: xr.DataArray | None) -> xr.Dataset:
        """`means` holds each place's standardised mean of each variable, along `time`."""
        if means is None:
            means = xr.DataArray(np.full(len(weather), np.nan), dims="time")
        names = pd.Index([*weather, "any"], name="variable")
        return along_time(self._count, *weather.values(), means, labels=names).to_dataset(
            "variable"
        )

    def _count(self, *blocks: NDArray) -> None:
        *series, means, out = blocks
        known, anything = np.isfinite(sum(series)), np.zeros(series[0].shape, bool)
        for number, values in enumerate(series):
            outside = np.zeros_like(anything)
            usual = self.mean[number] + self.scale[number] * means[number]
            for part, (low, high) in zip(_spans(values, usual), self.limits[number], strict=True):
                slack = 0.01 * (high - low + self.scale[number])
                outside[len(values) - len(part) :] |= (part < low - slack) | (part > high + slack)
            out[number] = (outside & known).sum(0)
            anything |= outside & known
        out[-1] = anything.sum(0)
        days = known.sum(0)
        out /= np.where(days, days, np.nan)


def _spans(values: NDArray, usual: NDArray) -> tuple[NDArray, ...]:
    """The days, the means of unbroken months up to each, and those of years less the `usual`."""
    values = np.ascontiguousarray(values, np.float32)

    def means(days: int) -> NDArray:
        running_mean(values, days, out := np.empty_like(values[days:]))
        return out

    return values, means(30), means(360) - usual  # The shortest year of any calendar.


def _extremes(values: NDArray) -> tuple[float, float]:
    low, high = (end.reduce(values, None, initial=np.nan) for end in (np.fmin, np.fmax))
    return low, high
