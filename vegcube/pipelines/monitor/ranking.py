"""Which zones need attention first."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.dates import DAYS_PER_YEAR
from vegcube.cube.events import drought_events
from vegcube.cube.health import DEFICIT_EDGES, DEFICIT_NAMES
from vegcube.cube.periods import Period

GROWING, DORMANT = "growing", "out of season"
STATES = GROWING, DORMANT, "not seen lately", "no data"

_GREEN_ENOUGH = 0.25  # Of the way from a zone's least green month to its greenest.
_EVERGREEN = 0.08  # A zone whose months differ by less is always growing.
_MONTH = DAYS_PER_YEAR / 12


def clear_means(statistics: xr.Dataset) -> xr.DataArray:
    """Each zone's mean, on the dates when at least half of its usual part was seen."""
    seen = statistics.valid_share
    return statistics["mean"].where(seen >= 0.5 * seen.quantile(0.9, "time").drop_vars("quantile"))


def growing_dates(
    smoothed: xr.DataArray, period: Period, months: Sequence[int] | None
) -> xr.DataArray:
    """For each zone and date, whether it falls in `months`, or else in the zone's green months."""
    starts = smoothed.indexes["time"]
    month = xr.DataArray(
        (starts + (period.end(starts) - starts) / 2).month, {"time": starts}, name="month"
    )
    if months:
        return month.isin(months).broadcast_like(smoothed)
    usual = smoothed.groupby(month).mean()
    low, span = usual.min("month"), usual.max("month") - usual.min("month")
    green = (usual >= low + _GREEN_ENOUGH * span) | ((span < _EVERGREEN) & usual.notnull())
    return green.sel(month=month).drop_vars("month")


def rank_zones(vci3m: xr.DataArray, growing: xr.DataArray, period: Period) -> pd.DataFrame:
    """A row for each zone, the most urgent first, from its (zone, time) means.

    A zone is judged on its latest clear date in its growing months. Those that are growing now come
    first, by class, and within a class by their VCI3M plus its change over the last month.
    """
    time, values = vci3m.indexes["time"], vci3m.values
    zones, lag = np.arange(len(values)), max(1, round(_MONTH / period.days))
    usable = growing.values & ~np.isnan(values)
    known, latest = usable.any(axis=1), len(time) - 1 - usable[:, ::-1].argmax(axis=1)
    now = np.where(known, values[zones, latest], np.nan)
    state = np.select([~known, ~growing.values[:, -1], latest < len(time) - 1 - lag], [3, 1, 2], 0)
    level = np.where(known, np.searchsorted(DEFICIT_EDGES, now, "right"), len(DEFICIT_NAMES))
    table = pd.DataFrame(
        {
            "zone": zones,
            "status": np.take(STATES, state),
            "time": time[latest].where(known),
            "vci3m": now,
            "class": np.take([*DEFICIT_NAMES, ""], level),
            "change": now - np.where(latest >= lag, values[zones, latest - lag], np.nan),
            "latest_vci3m": values[:, -1],
        }
    )
    until_then = vci3m.where(np.arange(len(time)) <= latest[:, None])
    for name, edge in ("deficit_days", DEFICIT_EDGES[2]), ("severe_days", DEFICIT_EDGES[1]):
        events = drought_events(until_then, threshold=edge, min_duration=1)
        current = events.end.values >= time.values[latest, None]
        table[name] = np.where(known, np.where(current, events.duration, 0).max(axis=1), np.nan)
    order = np.lexsort((now + table.change.fillna(0), level, state))
    table = table.take(order).reset_index(drop=True)
    table.insert(1, "rank", zones + 1)
    return table


def normal_range(smoothed: xr.DataArray, period: Period, reference: xr.DataArray) -> xr.DataArray:
    """Each zone's 10th, 50th and 90th percentile in each period of the year, along `number`."""
    record = smoothed.sel(time=slice(reference.reference_first, reference.reference_last))
    numbers = period.number(record.indexes["time"])
    groups = pd.DataFrame(record.transpose("time", "zone").values).groupby(numbers)
    levels = [groups.quantile(share).reindex(range(period.per_year)) for share in (0.1, 0.5, 0.9)]
    return xr.DataArray(np.array(levels), dims=("level", "number", "zone"))
