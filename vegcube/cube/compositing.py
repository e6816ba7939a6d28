"""One value per period from the dates that fall in it."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import Data, along_time, each_series
from vegcube.cube.dates import Dates, Span, elapsed, require_dates, time_axis
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.kernels import compositing
from vegcube.cube.measurements import is_labelled_code, without_fill
from vegcube.cube.periods import Period

Method = Literal["mean", "median", "max", "min", "sum"]

METHODS = {
    "mean": compositing.MEAN,
    "median": compositing.MEDIAN,
    "max": compositing.MAXIMUM,
    "min": compositing.MINIMUM,
    "sum": compositing.SUM,
}

_USUAL = 0.9  # The quantile of the steps, and of what periods lack, that is still ordinary.


def composite(
    data: Data, period: str | Period, *, method: Method = "mean", partial: bool = False
) -> Data:
    """Reduce the valid values of each period to one, labelled with the period's first day.

    Every period from the first date to the last is in the result, as NaN if nothing fell in it.
    So that no part passes for a whole, a sum with a gap is NaN too, and so is a first or last sum
    or year that the record covers only in part; `partial=True` keeps them.
    Classes and QA flags are never mixed: they take the period's first date.
    """
    check_choice("composite method", method, METHODS)
    reduce = functools.partial(_composite, period=Period.of(period), method=method, partial=partial)
    return each_series(data, reduce)


def seasonal_composite(
    data: Data, *, time: Any = None, months: Sequence[int] | None = None, method: Method = "median"
) -> Data:
    """One map from a season's valid values: those of a span of `time`, in these `months` of it.

    The median also sheds the clouds and shadows that a mask has missed.
    """
    check_choice("composite method", method, METHODS)
    season = Span.parse(time).in_months(months)
    dates = require_dates(time_axis(data), "seasonal_composite")
    if not (inside := season.contains(dates)).any():
        raise InputError(
            f"No date falls in {season}: the data runs from {dates.min()!s:.10} to "
            f"{dates.max()!s:.10}. Change the time or the months."
        )
    # Under one label, all the dates make one period.
    merged = data.isel(time=inside).assign_coords(time=dates[:1].repeat(inside.sum()))
    return composite(merged, "day", method=method).isel(time=0, drop=True)


def composite_maps(maps: list[NDArray], method: Method) -> NDArray:
    """The composite of one period's float32 maps."""
    if len(maps) == 1:
        return maps[0]
    out = np.empty((1, maps[0].size), np.float32)
    series = np.stack(maps).reshape(len(maps), -1)
    compositing.reduce_runs(np.array([0, len(maps)]), METHODS[method], method == "sum", series, out)
    return out.reshape(maps[0].shape)


def partial_ends(dates: Dates, period: Period, method: Method) -> tuple[bool, bool]:
    """Whether sorted dates cover too little of their first period, and of their last.

    An end is partial if a further date was due in it, and few other periods lack as much. So a
    record of summers alone has whole years. Where no period would be left, none is partial.
    """
    if method != "sum" and period.per_year > 1:  # No season biases it, so it is like a cloudy one.
        return False, False
    days = elapsed(dates)
    starts = period.between(dates[0], dates[-1])
    bounds = np.append(elapsed(starts, dates[0]), elapsed(period.end(dates[-1:]), dates[0]))
    edges = days.searchsorted(bounds)
    if len(held := np.flatnonzero(np.diff(edges))) < 2:
        return False, False
    before, after = days[edges[held]] - bounds[held], bounds[held + 1] - days[edges[held + 1] - 1]
    step, usual_before, usual_after = (
        np.quantile(lengths, _USUAL, method="higher")
        for lengths in (np.diff(np.unique(days)), before[1:], after[:-1])
    )
    first, last = (
        before[0] > max(usual_before, 0.9 * step),
        after[-1] > max(usual_after, 1.5 * step),
    )
    return (bool(first), bool(last)) if len(held) > int(first) + int(last) else (False, False)


def _composite(data: xr.DataArray, period: Period, method: Method, partial: bool) -> xr.DataArray:
    if not data.sizes.get("time"):
        raise InputError(
            f"composite needs dates along 'time', but the sizes are {dict(data.sizes)}."
        )
    dates = require_dates(data.get_index("time"), "composite")
    if pd.isna(dates.to_numpy()).any():
        raise InputError("'time' has missing labels; drop those steps or give them dates.")
    if getattr(dates, "tz", None):  # Periods follow the days of the zone's own clock.
        return _composite(data.assign_coords(time=dates.tz_localize(None)), period, method, partial)
    if not dates.is_monotonic_increasing:
        return _composite(data.sortby("time"), period, method, partial)
    starts = period.between(dates[0], dates[-1]).rename("time")
    edges = np.append(dates.searchsorted(starts), len(dates))
    if "flag_meanings" in data.attrs or (data.dtype.kind in "iu" and is_labelled_code(data)):
        firsts = data.isel(time=edges[:-1]).assign_coords(time=starts)
        filled = xr.DataArray(np.diff(edges) > 0, {"time": starts})
        return firsts.where(filled, data.attrs.get("nodata", np.nan))
    data = without_fill(data)
    first, last = (False, False) if partial else partial_ends(dates, period, method)
    edges = edges.clip(edges[int(first)], edges[-1 - last])
    whole = method == "sum" and not partial
    reduce = functools.partial(compositing.reduce_runs, edges, METHODS[method], whole)
    result = along_time(reduce, data, labels=starts).rename(data.name)
    return result.assign_attrs(data.attrs, cell_methods=f"time: {method}")
