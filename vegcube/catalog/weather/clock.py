"""Times as whole seconds since 1970 in their own calendar, which NumPy handles at any length."""

import functools
from collections.abc import Mapping
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from vegcube.cube.dates import Dates, in_usual_unit

HOUR = 3600
DAY = 24 * HOUR
PERIOD_STEPS = {"day": DAY, "dekad": 10 * DAY, "month": 30 * DAY}
STANDARD = "proleptic_gregorian"

Seconds = NDArray[np.int64]

_UNITS = "seconds since 1970-01-01"
# AppEEARS calls its calendar Julian, and means the ordinary one.
_CALENDARS = {"gregorian": "standard", "julian": "standard", "365": "noleap", "360": "360_day"}


def read_times(values: NDArray, attrs: Mapping[Any, Any]) -> tuple[Seconds, str]:
    """Dates, or CF's numbers for them, as seconds and their calendar. Else raises ValueError."""
    if not values.size or pd.isna(values).any():
        raise ValueError("some are missing")
    if values.dtype.kind == "M":
        return values.astype("M8[s]").astype(np.int64), STANDARD
    if isinstance(first := values.flat[0], cftime.datetime):
        exact, calendar = cftime.date2num(values, _UNITS, first.calendar), first.calendar
    else:
        named = str(attrs.get("calendar", "standard")).lower()
        origin, unit, calendar = _scale(str(attrs.get("units")), _CALENDARS.get(named, named))
        exact = origin + unit * values.astype(float)
    # Fractions of days seldom hit the second.
    return np.rint(exact / 60).astype(np.int64) * 60, calendar.replace("standard", STANDARD)


def dates_of(seconds: ArrayLike, calendar: str) -> Dates:
    """An index of dates: pandas' if the calendar is the ordinary one, and else cftime's."""
    if calendar != STANDARD:
        return xr.CFTimeIndex(cftime.num2date(seconds, _UNITS, calendar), name="time")
    dates = pd.DatetimeIndex(np.asarray(seconds, np.int64).astype("M8[s]"), name="time")
    return in_usual_unit(dates)


def day_of(seconds: int, calendar: str) -> str:
    """A day, as messages write it."""
    return dates_of([seconds], calendar)[0].strftime("%Y-%m-%d")


def near(day: pd.Timestamp, calendar: str) -> int:
    """The seconds of a day, or of one just before it, since some calendars lack a month's last."""
    date = cftime.datetime(day.year, day.month, min(day.day, 28), calendar=calendar)
    return int(cftime.date2num(date, _UNITS))


@functools.lru_cache(maxsize=1024)
def _scale(units: str, calendar: str) -> tuple[float, float, str]:
    dates = cftime.num2date([0, 1], units, calendar)
    origin, after = cftime.date2num(dates, _UNITS, calendar)
    return float(origin), float(after - origin), dates[0].calendar
