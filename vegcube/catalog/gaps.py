"""What a source lacks, in sentences: whole periods, tiles, its start and its end."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from vegcube.cube.dates import Span
from vegcube.cube.periods import Period

_LATE_DAYS = 30  # Providers publish a period within this many days of its end.
_LISTED_RUNS = 6


def missing_periods(days: pd.DatetimeIndex, calendar: Period) -> pd.DatetimeIndex:
    """The periods between the first day and the last that have none of the days."""
    return calendar.between(days[0], days[-1]).difference(calendar.start(days))


def on_periods(days: pd.DatetimeIndex, calendar: Period) -> list[str]:
    missing = missing_periods(days, calendar)
    if len(missing) > len(days):  # Such as daily periods of scenes that are five days apart.
        longest = np.diff(days).argmax()
        return [
            f"Most {calendar} periods have no scene. The longest wait for one is from "
            f"{days[longest]:%Y-%m-%d} to {days[longest + 1]:%Y-%m-%d}."
        ]
    return [f"No scene for {_in_words(missing, calendar)}."] if len(missing) else []


def on_tiles(dates: pd.DatetimeIndex, tiles: Sequence[Hashable], calendar: Period) -> list[str]:
    """For a product whose every tile should come every period; each scene has a date and a tile."""
    found = pd.Series(tiles, calendar.start(dates), object).groupby(level=0).nunique()
    if (partial := found.index[found < found.max()]).empty:
        return []
    return [f"Some of the {found.max()} tiles are absent in {_in_words(partial, calendar)}."]


def on_ends(days: pd.DatetimeIndex, span: Span, calendar: Period) -> list[str]:
    sentences = []
    slack = pd.Timedelta(days=2 * calendar.days + _LATE_DAYS)
    if span.first and days[0] - span.first > slack:
        sentences.append(f"The source starts on {days[0]:%Y-%m-%d}, later than asked.")
    today = pd.Timestamp.now().normalize()
    if min(span.last or today, today) - days[-1] > slack:
        # A count of days would be news to every daily run, which would then draw all again.
        sentences.append(f"The source is stale: its last scene is of {days[-1]:%Y-%m-%d}.")
    return sentences


def _in_words(starts: pd.DatetimeIndex, calendar: Period) -> str:
    """Periods, with consecutive ones joined."""
    ends = calendar.end(starts)
    firsts, lasts = starts[~starts.isin(ends)], ends[~ends.isin(starts)] - pd.Timedelta(days=1)
    runs = [
        f"{first:%Y-%m-%d} to {last:%Y-%m-%d}" for first, last in zip(firsts, lasts, strict=True)
    ]
    more = f" and {len(runs) - _LISTED_RUNS} more" if len(runs) > _LISTED_RUNS else ""
    periods = f"{len(starts)} {calendar} period{'s' * (len(starts) > 1)}"
    return f"{periods}: {', '.join(runs[-_LISTED_RUNS:])}{more}"
