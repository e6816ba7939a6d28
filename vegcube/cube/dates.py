"""Time axes, on any calendar, and spans such as "2001/2020"."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.errors import InputError

DAYS_PER_YEAR = 365.25

# A pandas.DatetimeIndex or an xarray.CFTimeIndex, which share the fields that we use.
Dates: TypeAlias = Any


def time_axis(data: xr.DataArray | xr.Dataset) -> pd.Index:
    """The labels along `time`, which are dates or numbers, checked to be complete and distinct."""
    if "time" not in data.dims:
        raise InputError(f"The data has dims {tuple(data.dims)}; rename its date axis to 'time'.")
    time = data.get_index("time")
    if time.empty:
        raise InputError("The data has no dates; check the selection that made it.")
    if not (is_dated(time) or pd.api.types.is_numeric_dtype(time)):
        raise InputError(
            f"'time' holds labels such as {time[0]!r}; convert them with pandas.to_datetime."
        )
    if pd.isna(time.to_numpy()).any():
        raise InputError("'time' has missing labels; drop those steps or give them dates.")
    if time.has_duplicates:
        raise InputError(
            f"'time' repeats {time[time.duplicated()][0]}; merge the repeats with composite()."
        )
    return time


def is_dated(time: pd.Index) -> bool:
    """Whether an axis holds dates, as opposed to plain numbers."""
    return isinstance(time, pd.DatetimeIndex | xr.CFTimeIndex)


def require_dates(time: pd.Index, purpose: str) -> Dates:
    """Refuse an axis of plain numbers where a calendar is needed."""
    if not is_dated(time):
        raise InputError(f"{purpose} needs dates, but 'time' holds numbers; assign dates to it.")
    return time


def in_usual_unit(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """In nanoseconds, unless the dates run past 2262, as some climate scenarios do."""
    with suppress(pd.errors.OutOfBoundsDatetime):
        return dates.as_unit("ns")
    return dates


def appended(dates: Dates, more: Dates) -> Dates:
    """One axis of dates and then another. pandas' `append` would forget a model's calendar."""
    return type(dates)(dates.append(more))


def elapsed(time: pd.Index, since: Any = None) -> NDArray[np.float64]:
    """Days since the first label, or since another; in the labels' units if they are numbers."""
    since = time[0] if since is None else since
    if not is_dated(time):
        return np.asarray(time - since, float)
    # In microseconds throughout, since nanoseconds overflow after 292 years.
    if isinstance(time, pd.DatetimeIndex):
        difference = time.as_unit("us") - pd.Timestamp(since).as_unit("us")
    else:
        difference = time.values - since
    return np.asarray(difference, "m8[us]") / np.timedelta64(1, "D")


@dataclass(frozen=True)
class Span:
    """A run of whole days with both ends included. An end that is None is open."""

    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None
    months: tuple[int, ...] = ()  # Only these of each year, if any are named.

    @classmethod
    def parse(cls, value: Any) -> "Span":
        """Read "2001/2020", "2001-03/..", "2020-06-15", a year, or a pair or slice of ends.

        >>> print(Span.parse("2001/2020-02"))
        2001-01-01/2020-02-29
        """
        if value is None or isinstance(value, Span):
            return value or cls()
        if isinstance(value, slice):
            value = (value.start, value.stop)
        ends = value if isinstance(value, tuple | list) else str(value).split("/")
        try:
            first, last = map(_named_period, ends if len(ends) != 1 else [ends[0], ends[0]])
        except ValueError:
            raise InputError(
                f"Cannot read {value!r} as a span of time. Write it year first, like "
                '"2001/2020", "2020-03-01/2020-10-31" or "2001/..".'
            ) from None
        span = cls(_day(first, "start"), _day(last, "end"))
        if span.first and span.last and span.last < span.first:
            raise InputError(f"The span {value!r} ends before it starts; swap its ends.")
        return span

    def contains(self, dates: Dates) -> NDArray[np.bool_]:
        """Which dates fall inside. Days compare by their names, so any calendar works."""
        days = day_names(dates)
        first = day_names(self.first) if self.first else -np.inf
        # The end of February takes in a 360-day calendar's 30th.
        last = day_names(self.last) + 3 * self.last.is_month_end if self.last else np.inf
        return (first <= days) & (days <= last) & np.isin(dates.month, self.months or range(1, 13))

    def in_months(self, months: Sequence[int] | None) -> "Span":
        """The same span, but only these months of each year.

        >>> print(Span.parse("2019/2021").in_months([12, 1]))
        2019-01-01/2021-12-31 in months 12, 1
        """
        if months is None:
            return self
        chosen = tuple(np.ravel(months).tolist())
        if not chosen or not set(chosen) <= set(range(1, 13)):
            raise InputError(f"Give months as numbers from 1 to 12, like [6, 7, 8], not {months}.")
        return replace(self, months=chosen)

    def __str__(self) -> str:
        ends = "/".join(f"{end:%Y-%m-%d}" if end else ".." for end in (self.first, self.last))
        return f"{ends} in months {', '.join(map(str, self.months))}" if self.months else ends


def _named_period(end: Any) -> pd.Period | None:
    """The year, month or day that one end of a span names."""
    text = str(end).strip()
    if text in ("", "..", "None"):
        return None
    if not (match := re.match(r"\d{4}(-\d\d?){0,2}(?=$|[T ]\d\d:)", text)):
        raise ValueError(text)
    return pd.Period(match[0], "YMD"[match[0].count("-")])


def _day(period: pd.Period | None, end: Literal["start", "end"]) -> pd.Timestamp | None:
    """A period's first or last day, by way of text, since its own stamps end in 2262."""
    return None if period is None else pd.Timestamp(str(period.asfreq("D", end)))


def day_names(dates: Dates) -> NDArray[np.int64]:
    """Days as numbers such as 20240229, which compare across calendars."""
    return np.asarray(dates.year * 10_000 + dates.month * 100 + dates.day)
