"""The data of the bulletin's interactive charts, which `bulletin.js` draws.

Each kind has a limit, so the page doesn't grow with the area, the years or the zones.
"""

import base64
import math
from typing import Any

import numpy as np
import pandas as pd
import rasterio.features
import shapely
import xarray as xr
from numpy.typing import NDArray

from vegcube.pipelines.monitor.districts import Districts
from vegcube.pipelines.report import words
from vegcube.pipelines.report.maps import Mapper, thinned
from vegcube.pipelines.stages import RESULT, Run

_MOST_DATES = 800  # Of the heat map.
_MOST_POINTS = 70  # Of a zone's season.
_RECENT_FRAMES, _EARLIER_FRAMES, _MAP_SIDE = 36, 24, 160
_MOST_CORNERS = 20_000
_MISSING = 255


def chart_data(run: Run, districts: Districts, zones: NDArray) -> dict[str, Any]:
    """For the zones with these numbers, in this order."""
    return {
        "history": _history(districts, zones),
        "season": _season(districts, zones),
        "map": _map(run, districts, zones),
    }


def _history(districts: Districts, zones: NDArray) -> dict[str, Any]:
    chosen = {"zone": zones, "time": _last(districts.growing.sizes["time"], _MOST_DATES)}
    values = districts.means["vci3m"].isel(chosen)
    return {
        "dates": values.indexes["time"].strftime("%Y-%m-%d").tolist(),
        "values": _packed(values.values),
        "growing": _packed(districts.growing.isel(chosen).values.astype(float)),
    }


def _season(districts: Districts, zones: NDArray) -> dict[str, Any]:
    """The last year, and the normal range for it and for the months ahead."""
    period, smoothed = districts.period, districts.means["smoothed"].isel(zone=zones)
    recent = smoothed.isel(time=_last(smoothed.sizes["time"], _MOST_POINTS, period.per_year + 1))
    first, last = recent.indexes["time"][[0, -1]]
    end = last + pd.DateOffset(months=3)
    forecast = districts.forecast
    dates = period.between(
        first, end if forecast is None else max(end, forecast.indexes["time"][-1])
    )
    dates = dates[_last(len(dates), _MOST_POINTS)]

    def middles(starts: pd.DatetimeIndex) -> list[str]:
        return (starts + (period.end(starts) - starts) / 2).strftime("%Y-%m-%d").tolist()

    season = {
        "dates": middles(recent.indexes["time"]),
        "values": _listed(recent),
        "provisional": _provisional(recent),
        "normalDates": middles(dates),
        "normal": _listed(
            districts.normal.isel(zone=zones, number=period.number(dates)).transpose("zone", ...)
        ),
    }
    if forecast is not None:
        ahead = forecast.isel(zone=zones, time=_last(forecast.sizes["time"], _MOST_POINTS))
        season["forecastDates"] = middles(ahead.indexes["time"])
        season["forecast"] = _listed(
            ahead[["lower", "forecast", "upper"]].to_dataarray().transpose("zone", ...)
        )
    return season


def _map(run: Run, districts: Districts, zones: NDArray) -> dict[str, Any]:
    result, period = run.lazy(RESULT), districts.period
    time = result.indexes["time"]
    recent = _last(len(time), _RECENT_FRAMES, max(_RECENT_FRAMES, period.per_year))
    same = np.flatnonzero(period.number(time[: recent[0]]) == period.number(time[-1:]))
    shown = result[["vci3m", "missing"]].isel(time=[*same[-_EARLIER_FRAMES:], *recent])
    shown = thinned(shown, 2 * _MAP_SIDE).compute()
    mapper = Mapper(shown.missing.notnull(), _MAP_SIDE)
    frames = np.array([mapper.north_up(frame) for frame in shown.vci3m])
    shapes = districts.zones.on(mapper.view).shapes[zones]
    starts = shown.indexes["time"]
    lasts = period.end(starts) - pd.Timedelta(days=1)
    places = [(shape, place + 1) for place, shape in enumerate(shapes) if not shape.is_empty]
    owners = np.zeros(mapper.view.shape, np.uint16)
    if places:  # Where zones overlap, the more urgent lies on top.
        rasterio.features.rasterize(places[::-1], out=owners)
    return {
        "shape": list(mapper.view.shape),
        "corner": [mapper.view.affine.c, mapper.view.affine.f],
        "step": [mapper.view.affine.a, mapper.view.affine.e],
        "dates": [words.days(*days) for days in zip(starts, lasts, strict=True)],
        "provisional": _provisional(shown.vci3m),
        "start": int(np.flatnonzero(_well_seen(frames))[-1]),
        "frames": _packed(frames),
        "covered": _packed(mapper.covered.astype(float)),
        "owners": owners.ravel().tolist(),
        "outlines": _outlines(shapes, *mapper.view.shape),
    }


def _well_seen(frames: NDArray) -> NDArray[np.bool_]:
    seen = np.isfinite(frames).sum((1, 2))
    return seen >= seen.max() / 2


def _outlines(shapes: NDArray, height: int, width: int) -> list[list]:
    """Each zone's rings as columns and rows, with a gap after each ring."""
    lines = shapely.clip_by_rect(shapely.boundary(shapes), -1, -1, width + 1, height + 1)
    parts, owners = shapely.get_parts(lines, return_index=True)
    for tolerance in 0.1 * 2.0 ** np.arange(12):
        large = shapely.length(parts) > 4 * tolerance
        parts, owners = (
            shapely.simplify(parts[large], tolerance, preserve_topology=False),
            owners[large],
        )
        if shapely.get_num_coordinates(parts).sum() + len(parts) <= _MOST_CORNERS:
            break
    gap = np.full((1, 2), np.nan)
    rings = [[gap] for _ in shapes]
    for zone, part in zip(owners, parts, strict=True):
        rings[zone] += [shapely.get_coordinates(part), gap]
    return [_listed(np.vstack(own).T, 1) for own in rings]


def _packed(values: NDArray) -> str:
    """Values from 0 to 100 as a byte each."""
    whole = np.nan_to_num(np.floor(values), nan=_MISSING).astype(np.uint8)
    return base64.b64encode(whole.tobytes()).decode()


def _listed(values: Any, decimals: int = 3) -> list:
    values = np.asarray(values, float).round(decimals)
    return np.ma.masked_invalid(values).tolist()


def _last(count: int, most: int, of: int | None = None) -> NDArray:
    """At most `most` evenly spaced places among the last `of`, ending with the very last."""
    of = min(of or count, count)
    return np.arange(count - 1, count - 1 - of, -math.ceil(of / most))[::-1]


def _provisional(data: xr.DataArray) -> list[bool]:
    return data.coords.get("provisional", xr.zeros_like(data.time, bool)).values.tolist()
