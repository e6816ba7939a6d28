"""The calendars that divide a year into periods."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.dates import DAYS_PER_YEAR, Dates, elapsed, in_usual_unit
from vegcube.cube.errors import check_choice

_PER_YEAR = {
    "day": 365,
    "week": 52,
    "8-day": 46,
    "dekad": 36,
    "half-month": 24,
    "16-day": 23,
    "month": 12,
    "year": 1,
}
_FIXED_DAYS = {"week": 7, "8-day": 8, "16-day": 16}


@dataclass(frozen=True)
class Period:
    """A calendar of periods, each labelled with its first day.

    Weeks, 8-day and 16-day periods restart on 1 January, so a period's number means the same days
    in every year. The 52nd week takes the year's spare days. `offset` delays the restart: Aqua's
    16-day periods start on days 9, 25, and so on.

    >>> dates = pd.to_datetime(["2023-03-06", "2024-03-05"])
    >>> Period("16-day").number(dates).tolist()
    [4, 4]
    """

    name: str
    offset: int = 0

    def __post_init__(self) -> None:
        check_choice("period", self.name, _PER_YEAR)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, period: "str | Period") -> "Period":
        """A period from its name, or as it is."""
        return period if isinstance(period, Period) else cls(period)

    @classmethod
    def infer(cls, dates: Dates) -> "Period":
        """The calendar that the dates follow, or else the shortest that they usually fill."""
        steps = np.diff(np.unique(elapsed(dates.floor("D"))))
        step = np.median(steps) if steps.size else 1
        periods = [cls(name) for name in _PER_YEAR]
        for period in [*periods, cls("16-day", offset=8)]:
            if abs(step / period.days - 1) < 0.1 and not period._days_in(dates).any():
                return period
        # Quarters count as months: a year would mix their seasons.
        coarsest = cls("month" if step < 0.75 * DAYS_PER_YEAR else "year")
        return next((period for period in periods[:-1] if step < 1.05 * period.days), coarsest)

    @property
    def per_year(self) -> int:
        """How many periods a year has."""
        return _PER_YEAR[self.name]

    @property
    def days(self) -> float:
        """A period's usual length."""
        return _FIXED_DAYS.get(self.name, DAYS_PER_YEAR / self.per_year)

    def number(self, dates: Dates) -> NDArray[np.int64]:
        """Each date's period of the year, from 0. 29 February counts as the 28th."""
        if self.offset:
            dates = self.start(dates)
        day_of_year = np.asarray(dates.dayofyear, np.int64) - 1
        month = np.asarray(dates.month, np.int64) - 1
        match self.name:
            case "day":
                leap = np.asarray((dates - _days(day_of_year - 59)).day) == 29
                return day_of_year - (leap & (day_of_year >= 59))
            case "dekad":
                return 3 * month + np.minimum((np.asarray(dates.day) - 1) // 10, 2)
            case "half-month":
                return 2 * month + (np.asarray(dates.day) > 15)
            case "month":
                return month
            case "year":
                return np.zeros_like(month)
        return np.minimum(day_of_year // _FIXED_DAYS[self.name], self.per_year - 1)

    def start(self, dates: Dates) -> Dates:
        """The first day of each date's period."""
        return dates.floor("D") - _days(self._days_in(dates))

    def end(self, dates: Dates) -> Dates:
        """The day after each date's period, which is the first day of the next."""
        starts = self.between(dates.min(), dates.max() + timedelta(days=1.3 * self.days + 2))
        return starts[starts.searchsorted(dates, side="right")]

    def between(self, first: Any, last: Any) -> Dates:
        """The first day of every period from the one that holds `first` to that of `last`."""
        days = _every_day(self.start(_every_day(first, first))[0], last)
        return days[self._days_in(days) == 0]

    def _days_in(self, dates: Dates) -> NDArray[np.int64]:
        """How many days each date lies after the start of its period."""
        if self.offset:
            dates = dates - timedelta(days=self.offset)
        day_of_year = np.asarray(dates.dayofyear, np.int64) - 1
        day = np.asarray(dates.day, np.int64) - 1
        match self.name:
            case "day":
                return np.zeros_like(day)
            case "dekad":
                return day - 10 * np.minimum(day // 10, 2)
            case "half-month":
                return day - 15 * (day >= 15)
            case "month":
                return day
            case "year":
                return day_of_year
        length = _FIXED_DAYS[self.name]
        return day_of_year - length * np.minimum(day_of_year // length, self.per_year - 1)


def _every_day(first: Any, last: Any) -> Dates:
    if calendar := getattr(first, "calendar", None):
        return xr.date_range(first, last, calendar=calendar, use_cftime=True)
    days = (pd.Timestamp(end).normalize() for end in (first, last))
    return in_usual_unit(pd.date_range(*days, unit="s"))


def _days(counts: NDArray[np.int64]) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex(counts.astype("m8[D]"))  # In seconds, which force no finer unit.
