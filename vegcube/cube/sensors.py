"""One record from two sensors."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import along_time
from vegcube.cube.dates import (
    DAYS_PER_YEAR,
    Dates,
    Span,
    appended,
    elapsed,
    require_dates,
    time_axis,
)
from vegcube.cube.errors import InputError
from vegcube.cube.measurements import with_labels_of, without_fill
from vegcube.cube.periods import Period

LEAST_YEARS = 2  # With one, a year's weather and noise would pass for the sensors' difference.

_SEASON = 60  # Days to either side of a date whose differences count for it, the nearest most.
_LEAST_WEIGHT = 1.5  # In pairs on the very date.
_SCORES = {
    "sensor_offset": "mean of the later sensor minus the earlier, before calibration",
    "sensor_error_before": "root mean square difference between the sensors, before calibration",
    "sensor_error": "root mean square difference after calibration, in years left out of it",
}


def join_sensors(
    earlier: xr.DataArray, later: xr.DataArray, *, overlap: str | None = None
) -> xr.Dataset:
    """Continue a record with a later sensor's, calibrated to it for each pixel and season.

    Parameters
    ----------
    earlier, later
        The same quantity on one grid and calendar, with two years or more in common.
    overlap
        The span to calibrate on, such as "2018/2021"; by default all that the two share. The later
        sensor takes over after it.

    Returns
    -------
    The record, named as `earlier` is, with the coordinate `calibrated` true on the later sensor's
    dates; and for each pixel `sensor_offset`, `sensor_error_before` and `sensor_error`. Where the
    two were too seldom seen together in a season, the later sensor's values are NaN.
    """
    if not (isinstance(earlier, xr.DataArray) and isinstance(later, xr.DataArray)):
        raise InputError("join_sensors takes two DataArrays, such as modis.ndvi and viirs.ndvi.")
    old, new = (_in_order(without_fill(cube)) for cube in (earlier, later))
    old_time, new_time = old.get_index("time"), new.get_index("time")
    shared = _shared_dates(old_time, new_time, overlap)
    kept = old_time if overlap is None else old_time[old_time <= shared[-1]]
    added = new_time[new_time > kept[-1]]
    if len(added):  # A later sensor may have more dates, as VIIRS has between MODIS's.
        calendar = Period.infer(old_time)
        if (calendar.start(old_time) == old_time).all():
            added = added[calendar.start(added) == added]
    time = appended(kept, added).rename("time")

    days, place = np.unique(shared.dayofyear, return_inverse=True)
    by_day = scipy.sparse.eye_array(len(days), dtype=np.float32, format="csc")[:, place]
    pairs = _Pairs(old_time.get_indexer(shared), new_time.get_indexer(shared), by_day)
    scores = along_time(
        functools.partial(_score, pairs, _nearness(days, days), place, elapsed(shared)),
        old,
        new,
        labels=pd.Index(list(_SCORES), name="score"),
        strips=True,
    ).to_dataset("score")
    for name, title in _SCORES.items():
        scores[name].attrs = {"long_name": title, "units": earlier.attrs.get("units", "1")}
    new_days, new_place = np.unique(added.dayofyear, return_inverse=True)
    join = functools.partial(
        _join, pairs, _nearness(new_days, days), new_place, new_time.get_indexer(added)
    )
    record = along_time(join, old, new, labels=time, strips=True)
    record = with_labels_of(old, record.assign_attrs(old.attrs))
    record.coords["calibrated"] = "time", np.arange(len(time)) >= len(kept)
    span = {"overlap_first": f"{shared[0]!s:.10}", "overlap_last": f"{shared[-1]!s:.10}"}
    return scores.assign({earlier.name or "record": record}).assign_attrs(span)


def _in_order(cube: xr.DataArray) -> xr.DataArray:
    time = require_dates(time_axis(cube), "Joining sensors")
    return cube if time.is_monotonic_increasing else cube.sortby("time")


def _shared_dates(old: Dates, new: Dates, overlap: Any) -> Dates:
    if new[0] < old[0] and new[-1] < old[-1]:
        raise InputError("The later sensor starts and ends before the earlier one; swap them.")
    shared = old[old.isin(new) & Span.parse(overlap).contains(old)]
    calendar = Period.infer(old)
    if len(shared) < 0.9 * LEAST_YEARS * calendar.per_year and not _spans_years(shared):
        within = f" within {overlap}" if overlap else ""
        raise InputError(
            f"The sensors share {len(shared)} dates{within}, and calibration needs {LEAST_YEARS} "
            f"years in common. One runs from {old[0]!s:.10} to {old[-1]!s:.10}, the other from "
            f"{new[0]!s:.10} to {new[-1]!s:.10}. Open both for longer, and with the same period."
        )
    return shared


def _spans_years(shared: Dates) -> bool:
    """Whether scattered dates still fall in enough months."""
    return len(shared) > 0 and len(set(12 * shared.year + shared.month)) > 12 * LEAST_YEARS


def _nearness(days: NDArray, shared: NDArray) -> NDArray[np.float32]:
    """How much each shared day of the year counts for each day of the year."""
    apart = abs(days[:, None] - shared)
    apart = np.minimum(apart, abs(DAYS_PER_YEAR - apart))
    return np.maximum(1 - apart / _SEASON, 0).astype(np.float32)


class _Pairs(NamedTuple):
    """The shared dates' rows in each sensor, and the matrix that adds them by day of the year."""

    old_rows: NDArray
    new_rows: NDArray
    by_day: Any

    def terms(self, old: NDArray, new: NDArray) -> NDArray:
        """The differences, with 0 for a gap, and beside them 1 for each that is none."""
        with np.errstate(invalid="ignore"):
            differences = new[self.new_rows] - old[self.old_rows]
        seen = np.isfinite(differences)
        return np.hstack([np.where(seen, differences, 0), seen])


def _join(
    pairs: _Pairs,
    nearness: NDArray,
    place: NDArray,
    added: NDArray,
    old: NDArray,
    new: NDArray,
    out: NDArray,
) -> None:
    kept = len(out) - len(added)
    sums, weights = np.hsplit(nearness @ (pairs.by_day @ pairs.terms(old, new)), 2)
    offsets = sums / np.where(weights >= _LEAST_WEIGHT, weights, np.nan)
    out[:kept], out[kept:] = old[:kept], new[added] - offsets[place]


def _score(
    pairs: _Pairs,
    nearness: NDArray,
    place: NDArray,
    days: NDArray,
    old: NDArray,
    new: NDArray,
    out: NDArray,
) -> None:
    terms = pairs.terms(old, new)
    totals = (nearness @ (pairs.by_day @ terms))[place]
    edges = np.flatnonzero(np.diff(days // (DAYS_PER_YEAR - 1), prepend=-1, append=-1))
    for year in map(slice, edges, edges[1:]):  # Each is predicted from the others.
        totals[year] -= nearness[place[year]][:, place[year]] @ terms[year]
    (differences, seen), (sums, weights) = np.hsplit(terms, 2), np.hsplit(totals, 2)
    judged = seen * (weights >= _LEAST_WEIGHT / 2)
    left = (differences - sums / np.maximum(weights, _LEAST_WEIGHT / 2)) * judged
    with np.errstate(invalid="ignore"):
        out[0] = differences.sum(0) / seen.sum(0)
        out[1] = np.sqrt((differences**2).sum(0) / seen.sum(0))
        out[2] = np.sqrt((left**2).sum(0) / judged.sum(0))
