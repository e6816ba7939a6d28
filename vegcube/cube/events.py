"""Droughts as events, each with an onset, a duration and a severity."""

import functools
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import along_time
from vegcube.cube.condition import STRESSED_BELOW
from vegcube.cube.dates import DAYS_PER_YEAR, Dates, elapsed, require_dates, time_axis
from vegcube.cube.errors import InputError
from vegcube.cube.health import DEFICIT_EDGES
from vegcube.cube.kernels.events import FIELDS, find_events
from vegcube.cube.lengths import gap_reach, is_count, read_length, usual_step
from vegcube.cube.measurements import without_fill
from vegcube.cube.retiming import observed_days
from vegcube.cube.smoothing import DEFAULT_MAX_GAP

THRESHOLDS = {"vci3m": DEFICIT_EDGES[2], "spi": -1} | dict.fromkeys(
    ("vci", "tci", "vhi"), STRESSED_BELOW
)


def drought_events(
    index: xr.DataArray | pd.DataFrame,
    *,
    threshold: float | None = None,
    min_duration: int | str | timedelta = "56D",
    max_gap: int | str | timedelta = DEFAULT_MAX_GAP,
) -> Any:
    """Find the runs of dates on which a drought index stays under a threshold.

    Parameters
    ----------
    index
        Series along `time`, or the table that `zonal` gives of them.
    threshold
        By default 35 for `vci3m`, 40 for `vci`, `tci` and `vhi`, and −1 for `spi`.
    min_duration
        Shorter runs are left out. A duration, or a number of dates; the default is eight weeks.
    max_gap
        The most missing time that an event may span.

    Returns
    -------
    `onset` and `end`, its first and last day; `duration` in days; `severity`, the shortfall under
    the threshold added up in months; the `lowest` value; and `ongoing` at the record's end. For a
    table, a row for each event. For series, a Dataset along `event`, in order of time and padded
    with NaN, with the `count` of each series.

    Examples
    --------
    >>> months = xr.date_range("2001", periods=5, freq="MS")
    >>> events = drought_events(xr.DataArray([50, 30, 20, 60, 10], {"time": months}, name="vci"))
    >>> int(events["count"]), str(events.onset.values[0])[:10], float(events.duration[0])
    (1, '2001-02-01', 59.0)
    """
    if isinstance(index, pd.DataFrame):
        return _of_table(index, threshold=threshold, min_duration=min_duration, max_gap=max_gap)
    if not isinstance(index, xr.DataArray):
        raise InputError(f"Expected a DataArray or zonal's table, not {type(index).__name__}.")
    threshold = _read_threshold(threshold, index.name)
    time = require_dates(time_axis(index), "drought_events")
    if not time.is_monotonic_increasing:
        index, time = index.sortby("time"), time.sort_values()
    opens, closes = observed_days(time)
    begins, step = elapsed(opens), usual_step(elapsed(time))
    if opens.has_duplicates:
        raise InputError("drought_events needs a value a day at most; composite() the data first.")
    # A scene between two others speaks for the days until the next.
    ends = np.minimum(
        np.append(begins[1:], np.inf), np.maximum(elapsed(closes, opens[0]), begins + step)
    )
    ends[-1] = elapsed(closes, opens[0])[-1]
    shortest = read_length("min_duration", min_duration, time)
    shortest = (shortest - 0.5) * step if is_count(shortest) else shortest
    reach = gap_reach(begins, read_length("max_gap", max_gap, time))
    # Events are a date apart, except at a break in the axis.
    room = len(time) + 1 + int((reach[:-1] == np.arange(len(time) - 1)).sum())
    most = max(
        1, room // (1 + max(1, int(np.ceil(shortest / np.diff(begins, append=ends[-1]).max()))))
    )

    find = functools.partial(_find, begins, ends, reach, float(threshold), float(shortest))
    rows = along_time(
        find, without_fill(index), labels=pd.RangeIndex(len(FIELDS) * most, name="event")
    )
    numbers = {"event": np.arange(1, most + 1)}
    found = {
        field: rows.isel(event=slice(place * most, (place + 1) * most)).assign_coords(numbers)
        for place, field in enumerate(FIELDS)
    }
    last_days = opens + pd.to_timedelta(ends - begins - 1, "D").as_unit("s")
    units = str(index.attrs.get("units", "1"))
    variables = {
        "onset": (_dates_at(found["first"], opens), "first day", None),
        "end": (_dates_at(found["last"], last_days), "last day", None),
        "duration": (found["duration"], "length", "day"),
        "severity": (
            found["severity"] / (DAYS_PER_YEAR / 12),
            "sum of the shortfall",
            f"{units} month",
        ),
        "lowest": (found["lowest"], "lowest value", units),
        "ongoing": (found["ongoing"] == 1, "whether it lasts to the record's end", None),
        "count": (found["first"].notnull().sum("event"), "number", None),
    }
    return xr.Dataset(
        {
            name: data.assign_attrs(
                long_name=f"drought events: {title}", **({"units": unit} if unit else {})
            )
            for name, (data, title, unit) in variables.items()
        },
        attrs={"threshold": float(threshold)},
    )


def _read_threshold(threshold: Any, name: Any) -> float:
    if threshold is None and name not in THRESHOLDS:
        raise InputError(
            f"There is no usual threshold for {name or 'an unnamed series'}, only for "
            f"{', '.join(THRESHOLDS)}; give the value under which it is drought as threshold=."
        )
    if not (threshold is None or (isinstance(threshold, Real) and np.isfinite(float(threshold)))):
        raise InputError(f"threshold must be a number, like 35, not {threshold!r}.")
    return THRESHOLDS[name] if threshold is None else float(threshold)


def _find(*arguments: Any) -> None:
    *tables, block, out = arguments
    find_events(block, out.reshape(len(FIELDS), len(out) // len(FIELDS), -1), *tables)


def _dates_at(places: xr.DataArray, dates: Dates) -> xr.DataArray:
    never: Any = np.datetime64("NaT") if dates.dtype.kind == "M" else None
    values = np.append(dates, never)
    return xr.apply_ufunc(
        functools.partial(_look_up, values),
        places,
        dask="parallelized",
        output_dtypes=[values.dtype],
    )


def _look_up(values: NDArray, places: NDArray) -> NDArray:
    return values.take(np.fmax(places, -1).astype(np.intp))


def _of_table(table: pd.DataFrame, **options: Any) -> pd.DataFrame:
    columns = list(table.columns)
    if not {"time", "mean"} <= set(columns) or not (keys := columns[: columns.index("time")]):
        raise InputError(
            f"Expected the zone's name, then 'time' and 'mean', as zonal gives; not {columns}."
        )
    if table.duplicated([*keys, "time"]).any():
        raise InputError("The table repeats a zone's date; keep one row for each.")
    means = table.assign(time=_as_dates(table.time)).pivot(
        index="time", columns=keys, values="mean"
    )
    series = xr.DataArray(
        means.to_numpy(float), {"time": means.index}, ("time", "zone"), table.attrs.get("variable")
    )
    events = drought_events(series, **options).drop_vars("count").to_dataframe(["zone", "event"])
    events = events.dropna(subset="duration").reset_index()
    names = means.columns.to_frame(index=False).iloc[events.pop("zone")].reset_index(drop=True)
    return pd.concat([names, events], axis=1)


def _as_dates(time: pd.Series) -> pd.Series:
    """Dates come back from a CSV file as text."""
    return pd.to_datetime(time, format="ISO8601") if pd.api.types.is_string_dtype(time) else time
