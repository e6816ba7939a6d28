"""Remove a climate model's bias, and keep the change that it projects."""

import functools
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import Data, along_time
from vegcube.cube.dates import Dates, require_dates, time_axis
from vegcube.cube.errors import InputError, suggest
from vegcube.cube.kernels.quantiles import map_quantiles, sort_keys
from vegcube.cube.measurements import with_labels_of, without_fill

LEAST_YEARS = 3

_BLOCK_YEARS = 30  # A day is ranked among about so many years.
_WHOLE_YEAR = 350  # Days.


def adjust_bias(
    scenario: Data,
    reference: xr.DataArray | xr.Dataset,
    *,
    ratios: Collection[str] = ("precipitation", "shortwave"),
) -> Data:
    """Give daily weather the reference's distribution, by quantile delta mapping in each month.

    Over the years that both cover, each pixel's result has the reference's quantiles. In other
    years each quantile changes as it does in the scenario (Cannon et al. 2015): by the same
    difference, or by the same ratio for the variables named in `ratios`. The calendars may differ.

    >>> time = xr.date_range("2001", "2003-12-31")
    >>> observed = xr.DataArray(np.cos(np.arange(len(time))), {"time": time})
    >>> float(abs(adjust_bias(2 * observed + 5, observed) - observed).max().round(4))
    0.0
    """
    if isinstance(scenario, xr.DataArray):
        return _adjust(scenario, reference, scenario.name in ratios)
    if not (isinstance(scenario, xr.Dataset) and isinstance(reference, xr.Dataset)):
        raise InputError("Give the scenario and the reference as Datasets, to match them by name.")
    adjusted = scenario.assign(
        {
            name: _adjust(series, reference, name in ratios)
            for name, series in scenario.items()
            if "time" in series.dims and name != "day_length"
        }
    )
    if {"tmin", "tmax"} <= set(adjusted):  # Adjusted one by one, they can cross.
        low, high = adjusted.tmin, adjusted.tmax
        crossed = low > high
        adjusted = adjusted.assign(tmin=low.where(~crossed, high), tmax=high.where(~crossed, low))
    return adjusted


def common_years(scenario: Dates, reference: Dates) -> list[int]:
    """The whole years that both daily axes have, if they are enough to measure a bias."""
    counts = [pd.Series(np.asarray(days.year)).value_counts() for days in (scenario, reference)]
    years = sorted(set.intersection(*(set(one.index[one >= _WHOLE_YEAR]) for one in counts)))
    if len(years) < LEAST_YEARS:
        spans = [f"{min(one.index)} to {max(one.index)}" for one in counts]
        raise InputError(
            f"The scenario ({spans[0]}) and the reference weather ({spans[1]}) share {len(years)} "
            f"whole years of daily values, and measuring the bias takes {LEAST_YEARS}, or better "
            "20. Add the climate model's historical run to the scenario."
        )
    return years


def _adjust(
    series: xr.DataArray, reference: xr.DataArray | xr.Dataset, ratio: bool
) -> xr.DataArray:
    if isinstance(reference, xr.Dataset):
        if series.name not in reference:
            raise InputError(
                f"The reference has no {series.name!r} to adjust the scenario's by. "
                + suggest(series.name, map(str, reference))
            )
        reference = reference[series.name]
    time, known = (require_dates(time_axis(one), "Bias adjustment") for one in (series, reference))
    months = list(_months(time, known, common_years(time, known)))
    function = functools.partial(_map_quantiles, months, ratio)
    series = without_fill(series)
    result = along_time(function, series, without_fill(reference), labels=time, strips=True)
    return with_labels_of(series, result.rename(series.name).assign_attrs(series.attrs))


def _months(time: Dates, known: Dates, common: list[int]) -> Iterator[tuple]:
    """For each month: the common rows of the scenario and the reference, and the rows by block."""
    year, month = np.asarray(time.year), np.asarray(time.month)
    known_month = np.where(np.isin(known.year, common), known.month, 0)
    shared = np.isin(year, common)
    blocks = [shared]
    for side in year < common[0], year > common[0]:
        years = np.unique(year[side & ~shared])
        parts = np.array_split(years, max(1, round(len(years) / _BLOCK_YEARS)))
        blocks += [np.isin(year, part) for part in parts]
    for number in range(1, 13):
        rows = [np.flatnonzero(block & (month == number)) for block in blocks]
        # In a fixed random order, so that dry days that must turn wet aren't all the last ones.
        rows = [np.random.default_rng(0).permutation(part) for part in rows if len(part)]
        yield np.flatnonzero(shared & (month == number)), known_month == number, rows


def _map_quantiles(
    months: list[tuple], ratio: bool, scenario: NDArray, reference: NDArray, out: NDArray
) -> None:
    for own, known, blocks in months:
        samples = [np.ascontiguousarray(part.T) for part in (scenario[own], reference[known])]
        modelled, observed = map(np.sort, samples)
        for rows in blocks:
            keys = np.empty((out.shape[1], len(rows)), np.int64)
            sort_keys(scenario.view(np.int32), rows, keys)
            keys.sort()
            map_quantiles(scenario, rows, keys, modelled, observed, ratio, out)
