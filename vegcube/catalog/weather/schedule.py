"""The cube's dates, which of them each series fills, and with which steps."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.catalog.weather.clock import DAY, Seconds, dates_of, day_of, read_times
from vegcube.catalog.weather.fields import Field
from vegcube.catalog.weather.folding import Piece
from vegcube.catalog.weather.options import Options
from vegcube.catalog.weather.reading import conversion_of
from vegcube.catalog.weather.series import Series, outside
from vegcube.catalog.weather.variables import VARIABLES
from vegcube.cube.daylight import solar_days
from vegcube.cube.errors import InputError
from vegcube.cube.periods import Period

_LISTED = 6  # Runs of missing dates that a sentence names.


class Schedule:
    """The dates run from the first that any series fills to the last."""

    def __init__(self, series: Mapping[str, Series], options: Options) -> None:
        self._series, self._span = series, options.span
        first = next(iter(series.values()))
        self.period, self._calendar = Period(first.period), first.first.calendar
        moments = np.concatenate([one.moments[[0, -1]] for one in series.values()])
        ends = dates_of([moments.min(), moments.max() + 32 * DAY], self._calendar)
        starts = self.period.between(*ends)
        edges, _ = read_times(starts.values, {})
        counts = {name: _counts(one, edges, self._calendar) for name, one in series.items()}
        inside = self._span.contains(starts[:-1])
        if first.step < DAY:  # ERA5-Land's first midnight holds the sums of a day not asked for.
            inside &= edges[1:] > min(one.stamps[0] + one.shift for one in series.values())
        if not any(count[inside].any() for count in counts.values()):
            raise outside(first.fields, options)
        filled = {name: counts[name] == one.per_day for name, one in series.items()}
        (kept,) = np.nonzero(inside & np.any(list(filled.values()), axis=0))
        if not kept.size:
            raise InputError(
                f"No day has all {first.per_day} steps of {first.first.variable}. Get the whole "
                "days, and for sums 00:00 of the next; or say what each value stands for with step."
            )
        self._edges = edges[kept[0] : kept[-1] + 2]
        self._filled = {name: dates[kept[0] : kept[-1] + 1] for name, dates in filled.items()}
        self.time = dates_of(self._edges[:-1], self._calendar)

    @property
    def last_day(self) -> pd.Timestamp:
        """The last day that is filled. A model's 30 February counts as that month's last."""
        month, _, day = day_of(self._edges[-1] - 1, self._calendar).rpartition("-")
        first = pd.Timestamp(month)
        return first.replace(day=min(int(day), first.days_in_month))

    @functools.cached_property
    def solar_days(self) -> NDArray[np.float64]:
        """The day of the year in the middle of each date."""
        return solar_days(self.time) + (np.diff(self._edges) / DAY - 1) / 2

    def share(self, name: str, dates: slice) -> tuple[list[Piece], NDArray[np.float64]]:
        """The steps that make some dates; and the days in each date, or 0 if it isn't filled."""
        series, edges = self._series[name], self._edges[dates.start : dates.stop + 1]
        start, stop = series.moments.searchsorted(edges[[0, -1]])
        slots = edges.searchsorted(series.moments[start:stop], side="right") - 1
        filled, lengths = self._filled[name][dates], np.diff(edges)
        counted = filled[slots] & series.counted[start:stop]
        # One whole day of sums since midnight is read as well, to see that they are such.
        witness = series.inferred & (slots == filled.argmax()) & filled[slots]
        (steps,) = np.nonzero(counted | witness)
        weights = _weights(series, lengths[slots[steps]])
        slots, steps = np.where(counted, slots, -1)[steps], steps + start
        owners = series.offsets.searchsorted(steps, side="right") - 1
        pieces = []
        for owner, first, count in zip(*np.unique(owners, True, return_counts=True), strict=True):
            run = slice(first, first + count)
            field = series.fields[owner].cut(steps[run] - series.offsets[owner])
            pieces.append(Piece(_detached(field), slots[run], weights[run]))
        return pieces, filled * lengths / DAY

    def notes(self) -> list[str]:
        return [
            f"{name} fills no whole {self.period}, so all of it is missing."
            for name, filled in self._filled.items()
            if not filled.any()
        ]

    def gaps(self) -> list[str]:
        """Sentences on the dates that are missing, and on ends that fall short of the span."""
        names = defaultdict(list)
        for name, filled in self._filled.items():
            if not filled.all():
                names[self._in_words(~filled)].append(name)
        sentences = [
            f"No whole {self.period} of {', '.join(names[dates])} on {dates}." for dates in names
        ]
        first, last = (day_of(end, self._calendar) for end in (self._edges[0], self._edges[-1] - 1))
        before, after = (
            dates_of([end], self._calendar) for end in (self._edges[0] - 1, self._edges[-1])
        )
        if self._span.first and self._span.contains(self.period.start(before))[0]:
            sentences.append(f"The weather starts on {first}, later than asked.")
        if self._span.last and self._span.contains(after)[0]:
            sentences.append(f"The weather ends on {last}, earlier than asked.")
        return sentences

    def _in_words(self, missing: NDArray[np.bool_]) -> str:
        turns = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)
        runs = [
            " to ".join(
                dict.fromkeys(day_of(end, self._calendar) for end in self._edges[turn] - [0, 1])
            )
            for turn in turns[:_LISTED]
        ]
        more = f" and {len(turns) - _LISTED} more runs" if len(turns) > _LISTED else ""
        return f"{missing.sum()} of {missing.size} dates: {', '.join(runs)}{more}"


def _counts(series: Series, edges: Seconds, calendar: str) -> NDArray[np.int64]:
    """How many steps count for each date."""
    counts = np.diff(series.moments[series.counted].searchsorted(edges))
    if counts.max() > series.per_day:
        raise InputError(
            f"{series.first.variable} has {counts.max()} steps in the {series.period} of "
            f"{day_of(edges[counts.argmax()], calendar)}, where {series.per_day} should be. Check "
            "step, and keep files with different steps apart."
        )
    return counts


def _weights(series: Series, lengths: Seconds) -> NDArray[np.float32]:
    """What makes each value its share of the total or mean of a date that has this many seconds."""
    seconds = lengths / series.per_day
    if conversion_of(series.first).is_amount:
        amounts = seconds / DAY if series.accumulation == "per-day" else np.ones_like(seconds)
    else:
        amounts = seconds
    is_total = VARIABLES[series.first.variable].method == "sum"
    return (amounts if is_total else amounts / lengths).astype(np.float32)


def _detached(field: Field) -> Field:
    """The field with only its own steps of an array in memory, so that no task carries it all."""
    if field.held is None or field.file.is_store or not field.dims[0]:
        return field
    start = field.indices.min() // field.chunks[0] * field.chunks[0]
    held = field.held.isel({field.dims[0]: slice(start, field.indices.max() + 1)})
    return replace(field, held=held, indices=field.indices - start)
