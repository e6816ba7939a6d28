"""The data path of both architectures: weather and NDVI on the same places and days."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.dates import Dates, Span, day_names, elapsed, is_dated, require_dates, time_axis
from vegcube.cube.errors import DataWarning, InputError, suggest
from vegcube.cube.lengths import usual_step
from vegcube.cube.measurements import without_fill
from vegcube.cube.periods import Period
from vegcube.cube.smoothing import smooth

FILLED_DAYS = 3  # So many missing days repeat the day before, which never looks ahead.
LEAST_SPAN = 540  # Days from a place's first NDVI to its last: some seasons must be seen twice.
LEAST_DAYS = 60

_LEAD_IN = timedelta(days=730)  # Weather before this leaves no trace on the first NDVI.
_LONGEST_STEP = 32
_YEAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366}


@dataclass(frozen=True)
class Days:
    """A daily axis of any calendar as plain numbers, with its holes closed."""

    rows: NDArray[np.int64]  # Where the given days lie on it.
    phase: NDArray[np.float64]  # How far through its year each day is, from 0 to 1.

    @classmethod
    def of(cls, given: Dates) -> "Days":
        rows, years = np.rint(elapsed(given)).astype(np.int64), np.asarray(given.year)
        length = _YEAR_DAYS.get(getattr(given, "calendar", "")) or 365 + (years % 4 == 0)
        times = years + (np.asarray(given.dayofyear) - 0.5) / length
        return cls(rows, np.interp(np.arange(rows[-1] + 1), rows, times) % 1)


@dataclass(frozen=True)
class Sample:
    """The places that a model learns from."""

    phase: NDArray[np.float64]
    weather: NDArray[np.float32]  # (day, place, variable)
    ndvi: NDArray[np.float32]  # (day, place)
    classes: NDArray[np.int64]  # (place), as positions in the model's list of classes.


def read_weather(weather: Any, variables: Sequence[str] | None = None) -> xr.Dataset:
    """The chosen variables, or all that are dated, in order of day and on the same places."""
    weather = _labelled(weather)
    if isinstance(weather, xr.DataArray) and weather.name is not None:
        weather = weather.to_dataset()
    if not isinstance(weather, xr.Dataset):
        raise InputError("Give the weather as a Dataset or a table, with a name for each variable.")
    days = require_dates(time_axis(weather), "Weather")
    # Only one date is floored: a climate model's calendar does them one by one, in Python.
    numbers, fractions = np.divmod(elapsed(days, days[:1].floor("D")[0]), 1)
    dated = [
        str(name)
        for name, data in weather.items()
        if "time" in data.dims and not str(name).endswith(("_bnds", "_bounds"))
    ]
    if not dated:
        raise InputError("No variable of the weather runs along 'time'; give daily series.")
    for name in variables or ():
        if name not in dated:
            raise InputError(
                f"The model needs {name!r}, which this weather lacks. {suggest(name, dated)} "
                "Or fit the model on only the variables that both have."
            )
    steps = np.diff(numbers := np.sort(numbers))
    step = usual_step(numbers) if len(days) > 1 else 1
    if not steps.all() or step != 1:
        raise InputError(
            "The weather must have one value a day, but it has "
            + (f"one every {step:g} days" if steps.all() else "several")
            + "; open daily or hourly data with open_weather()."
        )
    series = [without_fill(weather[name]) for name in variables or dated]
    weather = xr.Dataset({data.name: data for data in xr.broadcast(*series)})
    weather = weather.assign_coords(time=days.floor("D")) if fractions.any() else weather
    weather = weather if days.is_monotonic_increasing else weather.sortby("time")
    days = weather.indexes["time"]
    if len(holes := np.flatnonzero(steps > FILLED_DAYS + 1)):
        warnings.warn(
            f"The weather skips from {days[holes[0]]!s:.10} to {days[holes[0] + 1]!s:.10} (gaps "
            f"over {FILLED_DAYS} days: {len(holes)}). The streaming model takes those days as "
            "normal, and the BiLSTM gives nothing until its window has passed them.",
            DataWarning,
            stacklevel=3,
        )
    return weather


def read_ndvi(ndvi: Any) -> xr.DataArray:
    """NDVI as one dated array."""
    ndvi = _labelled(ndvi)
    if isinstance(ndvi, xr.Dataset) and (len(ndvi) == 1 or "ndvi" in ndvi):
        ndvi = ndvi["ndvi" if "ndvi" in ndvi else next(iter(ndvi))]
    if not isinstance(ndvi, xr.DataArray):
        raise InputError("Give NDVI as a DataArray, or as a Dataset or table with one 'ndvi'.")
    dates = require_dates(time_axis(ndvi), "NDVI")
    return without_fill(ndvi if dates.is_monotonic_increasing else ndvi.sortby("time"))


def paired(weather: xr.Dataset, ndvi: xr.DataArray) -> tuple[xr.Dataset, xr.DataArray]:
    """The weather up to the last NDVI, and NDVI on its days and places: the daily target."""
    weather, ndvi = on_same_places(weather, ndvi, "NDVI")
    if ndvi.sizes["time"] < 2 or usual_step(elapsed(ndvi.indexes["time"])) > _LONGEST_STEP:
        raise InputError("NDVI must be a series with a value each month or more often.")
    # A window of one date smooths nothing: this only carries composites to days.
    daily = smooth(ndvi, window=1, order=0, max_gap=0, period="day")
    seen, days = daily.indexes["time"], weather.indexes["time"]
    rows = pd.Index(day_names(seen)).get_indexer(day_names(days))
    if not len(shared := np.flatnonzero(rows >= 0)):
        return weather.isel(time=slice(0)), daily.isel(time=slice(0))
    kept = slice(days.searchsorted(days[shared[0]] - _LEAD_IN), shared[-1] + 1)
    rows, weather = rows[kept], weather.isel(time=kept)
    daily = daily.isel(time=rows.clip(0)).assign_coords(time=weather.time)
    return weather, daily.where(xr.Variable("time", rows >= 0))


def on_same_places(
    weather: xr.Dataset, data: xr.DataArray, title: str
) -> tuple[xr.Dataset, xr.DataArray]:
    """Match sites by name. One station's weather serves every place; grids must be equal."""
    own, others = (set(side.dims) - {"time"} for side in (data, weather))
    if not others <= own:
        raise InputError(
            f"The weather has the dims {sorted(map(str, others))} and {title} "
            f"{sorted(map(str, own))}; name the places alike in both."
        )
    for dim in others:
        if dim not in ("x", "y") and dim in data.indexes and dim in weather.indexes:
            if data.indexes[dim].intersection(weather.indexes[dim]).empty:
                raise InputError(f"The weather and {title} share no {dim}; label them alike.")
            data = data.reindex({dim: weather.indexes[dim]})
    try:
        xr.align(weather, data, join="exact", exclude=["time"], copy=False)
    except ValueError:
        raise InputError(
            f"The weather and {title} lie on different grids; open one with like= the other."
        ) from None
    order = next(iter(weather.values())).dims
    weather = weather.broadcast_like(data, exclude=["time"]).transpose(*order, ...)
    if "spatial_ref" in data.coords and "spatial_ref" not in weather.coords:
        weather = weather.assign_coords(spatial_ref=data.spatial_ref.variable)
    return weather, data


def has_history(seen: NDArray[np.bool_], days: NDArray) -> NDArray[np.bool_]:
    """Which places have enough days, far enough apart, of those `seen` in (day, place)."""
    span = days[::-1][seen[::-1].argmax(0)] - days[seen.argmax(0)]
    return (span >= LEAST_SPAN) & (seen.sum(0) >= LEAST_DAYS)


def spread_out(blocks: Sequence[NDArray], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    """(day, place) blocks as one (day, place, block) array on the axis of `Days`."""
    values = np.full((rows[-1] + 1, blocks[0].shape[1], len(blocks)), np.nan, np.float32)
    for column, block in enumerate(blocks):
        values[rows, :, column] = block
    values[(values == -9999) | (values == -999) | (abs(values) > 1e19)] = np.nan  # Undeclared fill.
    return values


def fill_days(weather: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fill the first days of each gap, in place."""
    if np.isnan(weather).any():
        for _ in range(FILLED_DAYS):
            weather[1:] = np.where(np.isnan(weather[1:]), weather[:-1], weather[1:])
    return weather


def wanted_days(given: Dates, dates: Any, period: str | Period | None) -> tuple[Dates, NDArray]:
    """The labels of the dates asked for, and the row of `Days` that each is read on."""
    labels, rows = given, np.rint(elapsed(given)).astype(np.int64)
    if period is not None:
        period = Period.of(period)
        if period.days > _LONGEST_STEP:
            raise InputError(f"One day can't stand for a {period}; composite() a finer result.")
        labels, middles = _middles(period, getattr(given, "calendar", ""), given[0], given[-1])
        inside = (middles >= 0) & (middles <= rows[-1])
        labels, rows = labels[inside], middles[inside].astype(np.int64)
    if isinstance(dates, str | int | slice | tuple | Span | None) or np.ndim(dates) == 0:
        kept = Span.parse(dates).contains(labels)
    else:
        listed = dates.to_index() if isinstance(dates, xr.DataArray) else dates
        try:
            names = day_names(listed if is_dated(listed) else pd.to_datetime(listed))
        except (ValueError, TypeError):
            raise InputError('Give dates as a span, or as a list like ["2024-07-01"].') from None
        if len(absent := np.setdiff1d(names, day_names(labels))):
            day = f"{absent[0]:08}"
            raise InputError(f"There is no weather for {day[:4]}-{day[4:6]}-{day[6:]}; drop it.")
        kept = np.isin(day_names(labels), names)
    if not kept.any():
        raise InputError(f"The weather runs from {span_of(given)}; ask for dates inside that.")
    return labels[kept].rename("time"), rows[kept]


@functools.lru_cache(16)
def _middles(period: Period, calendar: str, first: Any, last: Any) -> tuple[Dates, NDArray]:
    """The periods of a span, and the days from its start to their middles. Every tile asks.

    `calendar` keeps apart spans that compare as equal.
    """
    labels = period.between(first, last)
    return labels, (elapsed(labels, first) + elapsed(period.end(labels), first) - 1) // 2


def span_of(dates: Dates) -> str:
    return f"{dates[0]!s:.10} to {dates[-1]!s:.10}"


def _labelled(data: Any) -> Any:
    """A table with a row for each day, or each site and day, as a Dataset. The rest passes."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        return data
    table = pd.DataFrame(data)
    if isinstance(table.index, pd.DatetimeIndex):
        table = table.rename_axis("time")
    table = table.reset_index(drop=not any(table.index.names)).rename(columns={"date": "time"})
    if "time" not in table or not pd.api.types.is_datetime64_any_dtype(table["time"]):
        raise InputError("A table needs a column 'date' or 'time' of dates; see pd.to_datetime.")
    keys = [key for key in ("time", "site") if key in table]
    if len(repeats := table.loc[table.duplicated(keys), keys]):
        raise InputError(
            f"The table has two rows for {', '.join(map(str, repeats.iloc[0]))}; "
            "keep one, and name each place in a column 'site'."
        )
    return table.set_index(keys).sort_index().to_xarray()
