"""A cube on the target's periods, with none skipped, and nothing placed before it was known."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.compositing import composite
from vegcube.cube.dates import Dates, is_dated, require_dates, time_axis
from vegcube.cube.errors import InputError
from vegcube.cube.measurements import without_fill
from vegcube.cube.periods import Period


def period_of(cube: xr.Dataset) -> Period:
    """The calendar that a cube follows, which must give each date a period of its own."""
    dates = require_dates(time_axis(cube), "A forecast").sort_values()
    if len(dates) < 2:
        raise InputError("The cube has one date, and a forecast needs a history; open more dates.")
    period = Period.infer(dates)
    if period.start(dates).has_duplicates:
        raise InputError(
            f"Some dates share a {period} period, and a forecast needs regular ones; "
            f'merge them with composite(cube, "{period}").'
        )
    return period


def future(dates: Dates, period: Period, count: int) -> Dates:
    """The first days of the periods that follow the last date's."""
    last = dates.max()
    beyond = last + pd.Timedelta(days=(count + 1) * (period.days + 1))
    return period.between(last, beyond)[1 : count + 1]


def on_periods(series: xr.DataArray, period: Period, starts: Dates) -> xr.DataArray:
    """A variable along `time` on these periods, or as it is if it has no dates.

    A variable may run along dates of its own, such as `weather_time`. Each value then counts from
    the period in which its own period ends: daily values are averaged, and a monthly or yearly
    one is carried forward until the next is complete.
    """
    series = without_fill(series).astype(np.float32, copy=False)
    if (axis := date_axis(series)) is None:
        return series
    series = series.reset_coords(drop=True).rename({axis: "time"})
    if isinstance(starts, pd.DatetimeIndex) and not isinstance(
        series.indexes["time"], pd.DatetimeIndex
    ):
        series = series.convert_calendar("standard", align_on="date", use_cftime=False)
    if not (dates := time_axis(series)).is_monotonic_increasing:
        series = series.sortby("time")
        dates = dates.sort_values()
    if axis == "time":
        series = series.assign_coords(time=period.start(dates))
        if series.indexes["time"].equals(starts[: len(dates)]):  # Reindexing would copy it thrice.
            return series.pad(time=(0, len(starts) - len(dates))).assign_coords(time=starts)
        return series.reindex(time=starts)
    own = Period.infer(dates) if len(dates) > 1 else Period("year")
    known = series.assign_coords(time=own.end(dates) - pd.Timedelta(days=1))
    if own.days <= period.days:
        return composite(known, period).reindex(time=starts)
    known = known.assign_coords(time=period.start(known.indexes["time"]))
    return known.reindex(time=starts, method="ffill")


def date_axis(series: xr.DataArray) -> Any:
    """The name of the dimension that holds a variable's dates, if it has one."""
    return next((dim for dim in series.dims if is_dated(series.get_index(dim))), None)
