"""A series is one variable over all its files."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vegcube.catalog.weather.clock import DAY, PERIOD_STEPS, Seconds, day_of, near
from vegcube.catalog.weather.fields import Field
from vegcube.catalog.weather.options import Options
from vegcube.catalog.weather.reading import (
    conversion_of,
    same_place,
)
from vegcube.catalog.weather.timing import timing_of
from vegcube.cube.errors import InputError

_MARGIN = 70 * DAY  # Steps this near the span are kept, to tell a monthly series by.


@dataclass(frozen=True)
class Series:
    """Fields in the order of time, with no step twice; and the parts of their `Timing`."""

    fields: list[Field]
    step: int
    accumulation: str
    shift: int
    inferred: bool

    @property
    def first(self) -> Field:
        return self.fields[0]

    @property
    def period(self) -> str:
        return next((name for name, step in PERIOD_STEPS.items() if step == self.step), "day")

    @functools.cached_property
    def stamps(self) -> Seconds:
        return np.concatenate([field.stamps for field in self.fields])

    @functools.cached_property
    def moments(self) -> Seconds:
        """For each step, a time within the day or period that it counts for."""
        return self.stamps + self.shift - (self.accumulation in ("ending", "since-midnight"))

    @functools.cached_property
    def counted(self) -> np.ndarray:
        """Which steps go into a result. A sum since midnight is whole only at the next."""
        return (self.stamps % DAY == 0) | (self.accumulation != "since-midnight")

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """Where each field's steps start."""
        return np.cumsum([0, *(field.stamps.size for field in self.fields)])

    @property
    def steps_per_day(self) -> int:
        return max(1, DAY // self.step)

    @property
    def per_day(self) -> int:
        """How many steps count for a whole date."""
        return 1 if self.accumulation == "since-midnight" else self.steps_per_day


def gather(fields: list[Field], options: Options, notes: list[str]) -> dict[str, Series]:
    """The series that are needed for the wanted variables."""
    groups = defaultdict(list)
    for field in _during(fields, options):
        groups[field.variable].append(field)
    found: dict[str, Series] = {}
    for name in groups:
        ordered = _in_order(_best(groups[name], notes))
        if timing := timing_of(ordered, options, notes):
            found[name] = Series(ordered, *timing)
    if not found:
        raise InputError(notes[-1])
    for one, other in itertools.pairwise(found.values()):
        if (one.period, one.first.calendar) != (other.period, other.first.calendar):
            raise InputError(
                f"{one.first.variable} comes by {one.period} ({one.first.calendar}) and "
                f"{other.first.variable} by {other.period} ({other.first.calendar}); open each by "
                "itself, with variables."
            )
    return found


def _during(fields: list[Field], options: Options) -> Iterator[Field]:
    span, fields = options.span, [field for field in fields if field.stamps.size]
    limits = functools.cache(
        lambda calendar: (
            near(span.first, calendar) - _MARGIN if span.first else -np.inf,
            near(span.last, calendar) + _MARGIN if span.last else np.inf,
        )
    )
    any_kept = False
    for field in fields:
        first, last = limits(field.calendar)
        kept = np.flatnonzero((first <= field.stamps) & (field.stamps <= last))
        if kept.size:
            any_kept = True
            yield field.cut(kept[field.stamps[kept].argsort()]) if field.stamps.size > 1 else field
    if not any_kept:
        raise outside(fields, options)


def outside(fields: list[Field], options: Options) -> InputError:
    """The error for a span in which the source has nothing."""
    if not fields:
        return InputError("The source has no steps that hold values; check it.")
    stamps = np.concatenate([field.stamps for field in fields])
    first, last = (day_of(end, fields[0].calendar) for end in (stamps.min(), stamps.max()))
    return InputError(
        f"There is no weather during {options.span}; the nearest is from {first} to {last}. "
        "Change the time."
    )


def _best(fields: list[Field], notes: list[str]) -> list[Field]:
    """Where files have a variable under several names, a lesser one only fills other days."""
    kept: list[Field] = []
    for rank in sorted({field.rank for field in fields}):
        taken = {day for field in kept for day in _days(field)}
        passed_over = None
        for field in (field for field in fields if field.rank == rank):
            if taken and taken & _days(field):
                passed_over = field
            else:
                kept.append(field)
        if passed_over:
            notes.append(
                f"{passed_over.variable} is read from {kept[0].name}, not {passed_over.name} in "
                f"{passed_over.file.name}; choose with names."
            )
    return kept


def _days(field: Field) -> set[int]:
    return set((field.stamps // DAY).tolist())


def _in_order(fields: list[Field]) -> list[Field]:
    """Fields that follow each other. Where two overlap, the later one takes over."""
    fields = sorted(fields, key=lambda field: field.stamps[0])
    for one, other in itertools.pairwise(fields):
        both = f"{one.file} and {other.file}"
        if one.file is other.file:
            both = f"{one.name} and {other.name} in {one.file}"
        kinds = {(field.calendar, conversion_of(field).is_amount) for field in (one, other)}
        if len(kinds) > 1 or not same_place(one, other):
            raise InputError(f"{both} differ in grid, calendar or kind of units; open them apart.")
        if one.stamps[0] == other.stamps[0] or one.stamps[-1] >= other.stamps[-1]:
            raise InputError(
                f"{both} both hold {one.variable} for {day_of(other.stamps[0], one.calendar)}. "
                "Leave one file out, or choose the variable with names."
            )
    for place, (one, other) in enumerate(itertools.pairwise(fields)):
        if one.stamps[-1] >= other.stamps[0]:
            fields[place] = one.cut(one.stamps < other.stamps[0])
    for field in fields:
        if field.stamps.size > 1 and (repeats := np.flatnonzero(np.diff(field.stamps) == 0)).size:
            day = day_of(field.stamps[repeats[0]], field.calendar)
            raise InputError(f"{field.file} repeats a time on {day}; drop one of the two steps.")
    return fields
