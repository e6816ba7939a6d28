"""Work out the span of time that each of a source's values stands for."""

import re
from typing import NamedTuple

import numpy as np

from vegcube.catalog.weather.clock import DAY, HOUR, PERIOD_STEPS, Seconds
from vegcube.catalog.weather.fields import Field
from vegcube.catalog.weather.options import Options
from vegcube.catalog.weather.places import Lattice
from vegcube.catalog.weather.reading import (
    Cells,
    accumulation_in,
    batches,
    conversion_of,
    read_numbers,
)
from vegcube.catalog.weather.variables import FLUXES, FORECAST_SUMS, is_raw, spelled
from vegcube.cube.errors import InputError

_LATE = 13 * HOUR  # Local midnight falls after this, in UTC, in zones up to 11 hours east.
_SNAPSHOT = re.compile(r"'grib_steptype', 'instant'|grib_to_netcdf|time: point")
_OF_A_DAY = re.compile(r"daily|within days|time: (sum|mean|m..imum)|\bcdo\b")
_LAND = re.compile(r"era5[-_ ]?land")
_ERA5 = re.compile(r"valid_time_stop|nameecmwf|'dataset_id', 'era5'")


class Timing(NamedTuple):
    step: int
    accumulation: str  # One of `Accumulation`, or empty for values that hold at their stamps.
    shift: int
    inferred: bool  # The accumulation is our reading of ECMWF's files, which tasks check.


def timing_of(fields: list[Field], options: Options, notes: list[str]) -> Timing | None:
    """How a variable's stamps are meant; or None, with a note, if its steps can't make a day."""
    first, name = fields[0], fields[0].variable
    stamps = np.concatenate([field.stamps for field in fields])
    step = options.step_seconds or _step(first, stamps)
    is_sum = conversion_of(first).is_amount and not FORECAST_SUMS.isdisjoint(
        map(spelled, first.labels)
    )
    told = options.accumulation if name in FLUXES else None
    inferred = is_sum and not (told or first.step or (options.step and step == DAY))
    accumulation = told or (
        _forecast_accumulation(fields, step)
        if inferred
        else _usual_accumulation(first, step, is_sum)
    )
    if inferred and accumulation == "ending" and step > HOUR and not options.step:
        notes.append(
            f"{name} is left out: ERA5 sums over one hour, and the source has one in "
            f'{step // HOUR}. Get them all, or if they were added up, say step="{step // HOUR}h".'
        )
        return None
    if 6 * HOUR < step < DAY and name not in FLUXES:
        notes.append(f"{name} is left out: a day needs at least four steps.")
        return None
    shift = options.shift_seconds or 0
    if accumulation == "since-midnight" and shift:
        raise InputError("Sums since midnight give only UTC days; leave out shift or the sums.")
    if step >= DAY and options.shift is None and accumulation in ("", "starting", "per-day"):
        shift = _lateness(first, stamps, notes)
    return Timing(step, accumulation, shift, inferred and step < DAY)


def _step(field: Field, stamps: Seconds) -> int:
    """The seconds that each value stands for, with a dekad as 10 days and a month as 30."""
    gaps = np.diff(stamps)
    if not field.step and not gaps.size:
        raise InputError(
            f"{field.variable} in {field.file} has a single time, which doesn't make a day. Add "
            'the other hours, or say step="day", "dekad" or "month" to let it stand for one.'
        )
    step = field.step or int(gaps.min())
    if step < 23 * HOUR and DAY % step == 0:
        return step
    usual = (field.step or np.median(gaps)) / DAY
    if 23 * HOUR <= step <= 25 * HOUR:  # Summer time moves a local midnight.
        _check_daily(field)
        return DAY
    if step >= 7.5 * DAY and (9 <= usual <= 11 or 27.5 <= usual <= 31):
        return PERIOD_STEPS["dekad" if usual <= 11 else "month"]
    raise InputError(
        f"The steps of {field.variable} in {field.file} are about {usual:.3g} days apart. Say what "
        'each stands for with step: "day", "dekad", "month", or a part of a day such as "3h".'
    )


def _check_daily(field: Field) -> None:
    """One hour of each day must not pass for the day."""
    if _SNAPSHOT.search(field.remarks) and not (field.step or _OF_A_DAY.search(field.remarks)):
        raise InputError(
            f"{field.variable} in {field.file} holds one moment of each day, by its attributes. "
            'Get the other hours; or, if the values stand for whole days, say step="day".'
        )


def _usual_accumulation(field: Field, step: int, is_sum: bool) -> str:
    if is_sum and step > DAY and is_raw(field.units):
        return "per-day"
    # Rain is stamped when it has fallen, as are ECMWF's mean rates and extremes. A stamp in the
    # middle of its step stays in the same day.
    looks_back = field.variable in ("precipitation", "tmin", "tmax")
    looks_back |= conversion_of(field).is_amount or "mean surface" in field.remarks
    return "ending" if step < DAY and looks_back else ""


def _forecast_accumulation(fields: list[Field], step: int) -> str:
    """Tell ERA5's sums from ERA5-Land's: by what the file says, by its grid, or by its values."""
    first = fields[0]
    if step > DAY:
        found, choice = (
            "per-day" if is_raw(first.units) else None,
            '"per-day", or "starting" for whole totals',
        )
    elif step == DAY:
        is_daily = not is_raw(first.units) or _OF_A_DAY.search(first.remarks)
        found = "starting" if is_daily else None
        choice = (
            '"starting" for the stamped day\'s total, or "since-midnight" for ERA5-Land at 00:00'
        )
    else:
        spacing = round(first.place.grid.affine.a, 3) if isinstance(first.place, Lattice) else None
        if _LAND.search(first.remarks) or spacing == 0.1:
            return "since-midnight"
        if _ERA5.search(first.remarks) or spacing == 0.25:
            return "ending"
        found, choice = _sampled(fields), '"ending" for ERA5, or "since-midnight" for ERA5-Land'
    if found is None:
        raise InputError(
            f"Nothing in {first.file} tells what its {first.variable} is summed over. "
            f"Say accumulation={choice}."
        )
    return found


def _sampled(fields: list[Field]) -> str | None:
    """What the first steps show in the middle of the map."""
    place = fields[0].place
    if isinstance(place, Lattice):
        top, left = (max(0, size // 2 - 32) for size in place.grid.shape)
        rows = slice(top, min(top + 64, place.grid.height))
        cells = Cells(rows, np.arange(left, min(left + 64, place.columns)))
    else:
        cells = Cells(slice(0, 1), np.arange(min(64, max(place.sizes.values(), default=1))))
    for field in fields[:3]:
        month = field.cut(slice(31 * 24))
        sample = month.cut(next(batches(month, cells)))
        if found := accumulation_in(sample, read_numbers(sample, cells)):
            return found
    return None


def _lateness(field: Field, stamps: Seconds, notes: list[str]) -> int:
    """The shift for days that are stamped at a local midnight, which in UTC is the day before."""
    # CDO once stamped a day with its last hour, and no zone's midnight is at 23:30 or 23:59.
    is_midnight = (stamps % DAY > _LATE) & (stamps % DAY <= 23 * HOUR)
    if field.step or "cdo" in field.remarks or not is_midnight.all():
        return 0
    note = (
        f"Days are stamped at {stamps[0] % DAY // HOUR}:00, which is taken for the midnight that "
        'starts the next. Say shift="0h" to keep their dates.'
    )
    notes += [note] * (note not in notes)
    return DAY - _LATE
