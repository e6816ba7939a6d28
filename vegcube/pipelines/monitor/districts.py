"""The monitor's result zone by zone, and its tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.events import drought_events
from vegcube.cube.health import DEFICIT_EDGES, DEFICIT_NAMES
from vegcube.cube.periods import Period
from vegcube.cube.phenology import seasons
from vegcube.cube.zonal_statistics import Classes
from vegcube.cube.zones import Placed, Zones
from vegcube.pipelines.monitor import ranking
from vegcube.pipelines.monitor.analysis import INDICES, along_dates
from vegcube.pipelines.monitor.outlook import forecast_by_zone
from vegcube.pipelines.stages import CUBE, RESULT, Run
from vegcube.pipelines.zones import by_zone, named, publish_series, publish_zones, zone_means

_SHARES = [f"{name}_share" for name in DEFICIT_NAMES]
_NOTABLE = 2  # Points of the percentage from normal by which a forecast must differ from now.


@dataclass(frozen=True)
class Districts:
    """Series along `zone`, which numbers the zones, and the ranking made of them."""

    zones: Zones
    placed: Placed
    period: Period
    means: dict[Any, xr.DataArray]  # On clear dates only.
    growing: xr.DataArray
    normal: xr.DataArray
    forecast: xr.Dataset | None
    table: pd.DataFrame

    @classmethod
    def publish(cls, run: Run, period: Period) -> "Districts":
        """Measure the result in each zone, and write the tables."""
        recipe, result = run.recipe, run.lazy(RESULT)
        last = result.indexes["time"][-1]
        zones, mask = recipe.zones.read, _mask(run)
        placed = zones.on(run.inputs.first.grid)
        run.notes += placed.notes
        cubes = {name: result[name] for name in ("smoothed", "vci", *INDICES) if name in result}
        found = by_zone(cubes, placed, mask, vci3m=Classes(DEFICIT_EDGES, DEFICIT_NAMES))
        found = {name: along_dates(statistics) for name, statistics in found.items()}
        means = {name: ranking.clear_means(statistics) for name, statistics in found.items()}
        growing = ranking.growing_dates(means["smoothed"], period, recipe.zones.months)
        normal = ranking.normal_range(means["smoothed"], period, result.vci)

        table = ranking.rank_zones(means["vci3m"], growing, period)
        usual = normal[1].isel(number=_numbers(means["smoothed"], period))
        series = zone_means({name: one for name, one in found.items() if name != "spi"})
        series = series.assign(found["vci3m"][["valid_share", *_SHARES]]).assign(
            percent_from_normal=100 * (series.smoothed / usual.where(usual > 0) - 1),
            growing=growing,
        )
        rows = publish_series(run, "zone_series", series.reset_coords())
        table = table.merge(rows.drop(columns=["vci3m", "growing"]), "left", ["zone", "time"])
        for name in "area_km2", "inside_share":
            table[name] = found["vci3m"][name].values[table.zone, 0]
        if "spi" in found:
            publish_series(
                run, "zone_spi", found["spi"][["mean", "valid_share"]].rename(mean="spi")
            )
            table["spi"] = _latest_rain(means["spi"], last)[table.zone]

        forecast = None
        if recipe.forecast:
            forecast = forecast_by_zone(recipe, run.inputs.template, mask, last)
            if forecast is None:
                run.notes.append("The forecast ends before the monitor does; run its job again.")
            else:
                table = _with_outlook(table, forecast, normal, period)
                publish_series(run, "zone_forecast", forecast)
        publish_zones(run, zones, table)
        _publish_spells(run, zones, means)
        return cls(zones, placed, period, means, growing, normal, forecast, table)


def _mask(run: Run) -> Any:
    """The share of each pixel that counts, from the mask's latest map."""
    if not run.recipe.mask:
        return None
    mask = run.lazy(CUBE)["mask"]
    mask = mask.isel(dict.fromkeys(mask.dims[:-2], -1))
    return (mask.isin(run.recipe.mask.classes) if run.recipe.mask.classes else mask).data


def _latest_rain(spi: xr.DataArray, last: pd.Timestamp) -> NDArray:
    """Each zone's SPI of the latest month that has one, among the three up to the last date's."""
    months = pd.DataFrame(spi.values, columns=spi.indexes["time"].strftime("%Y-%m"))
    recent = pd.period_range(end=last, periods=3, freq="M").strftime("%Y-%m")
    return months.reindex(columns=recent).ffill(axis=1).to_numpy()[:, -1]


def _numbers(data: Any, period: Period) -> xr.DataArray:
    return xr.DataArray(period.number(data.indexes["time"]), {"time": data.indexes["time"]})


def _with_outlook(
    table: pd.DataFrame, forecast: xr.Dataset, normal: xr.DataArray, period: Period
) -> pd.DataFrame:
    """Set the furthest forecast against its own normal, since the season moves on meanwhile."""
    usual = normal[1].isel(number=_numbers(forecast, period))
    departure = (100 * (forecast.forecast / usual.where(usual > 0) - 1)).values[table.zone, -1]
    change = departure - table.percent_from_normal.where(table.status == ranking.GROWING)
    return table.assign(
        forecast_time=forecast.indexes["time"][-1],
        forecast=forecast.forecast.values[table.zone, -1],
        forecast_percent_from_normal=departure,
        outlook=np.select(
            [change < -_NOTABLE, change > _NOTABLE, change.notna()],
            ["worse", "better", "similar"],
            "",
        ),
    )


def _publish_spells(run: Run, zones: Zones, means: dict[Any, xr.DataArray]) -> None:
    """The events and the seasons of each zone's mean."""
    steps = run.recipe.steps()
    options = steps.get("drought_events", {})
    name = options.pop("index", "vci3m")
    events = drought_events(means[name].rename(name), **options).drop_vars("count")
    spells = {"zone_events": events.to_dataframe(["zone", "event"]).dropna(subset="duration")}
    if "seasons" in steps:
        found = seasons(means["smoothed"], **steps["seasons"])
        found = found.assign_coords(time=found.time.dt.year.values).rename(time="year")
        spells["zone_seasons"] = found.to_dataframe(["zone", "year", "season"]).dropna(
            subset="peak"
        )
    for title, table in spells.items():
        run.table(title, named(zones, table.reset_index()))
