"""The tables, figures and words of the monitor's optional steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from vegcube.cube.events import THRESHOLDS
from vegcube.cube.health import vci3m_class
from vegcube.pipelines.monitor.analysis import INDICES
from vegcube.pipelines.report import words
from vegcube.pipelines.report.figures import BROWN, TEAL, over_time, panels
from vegcube.pipelines.report.maps import Mapper, usual_range
from vegcube.pipelines.report.page import Section
from vegcube.pipelines.stages import Run

_SOUND_CALIBRATION_YEARS = 30
_MEANINGS = {
    "anomaly": "the anomaly is the departure from the usual for the time of year",
    "vci3m": "VCI3M is the mean VCI of three months, and under 35 a deficit",
    "tci": "TCI runs from the hottest land surface on record (0) to the coolest (100)",
    "vhi": "VHI blends VCI with TCI, and under 40 is drought",
    "spi": "SPI is the recent rain in standard deviations, and under −1 is drought",
}


def index_tables(totals: xr.Dataset) -> dict[str, pd.DataFrame]:
    """For each index and date: its mean, and the share of its area under its drought threshold."""
    tables = {}
    for name in (name for name in INDICES if f"{name}_totals" in totals):
        sums = totals[f"{name}_totals"].to_series().unstack("total").rename_axis("time")
        valid = sums["valid"].where(sums["valid"] > 0)
        columns = {"mean": sums["sum"] / valid, "below_share": sums["below"] / valid}
        tables[name] = pd.DataFrame(columns | {"area_km2": sums["valid"]}).reset_index()
    return tables


def latest_maps(tile: xr.Dataset, spi_month: Any) -> xr.Dataset:
    """A tile of one date, with what has other dimensions brought down to maps."""
    if "vci3m" in tile:
        tile["vci3m_class"] = vci3m_class(tile.vci3m)
    if "spi" in tile:
        month = tile.spi.sel(spi_time=spi_month, drop=True)
        tile["spi"] = month.drop_vars("time").assign_attrs(date=f"{spi_month:%Y-%m-%d}")
    for number in tile.indexes.get("season", ()):
        for measure in "start", "peak", "end", "length", "integral":
            years = tile[f"season_{measure}"].sel(season=number, drop=True)
            tile[f"season{number}_{measure}"] = years.mean("year", keep_attrs=True).drop_vars(
                "time"
            )
    return tile.drop_dims(set(tile.dims) - {"y", "x"})


def sections(
    run: Run, totals: xr.Dataset, tables: dict[str, pd.DataFrame], maps: xr.Dataset, mapper: Mapper
) -> Iterator[Section]:
    if tables:
        text = "; ".join(_MEANINGS[name] for name in tables)
        yield Section(
            "Drought indices",
            f"The latest maps, and the mean over the area. Here {text}.",
            [_index_maps(mapper, maps, list(tables)), _index_series(tables)],
        )
    if "event_days" in maps:
        options = run.recipe.drought_events
        limit = THRESHOLDS[options.index] if options.threshold is None else options.threshold
        figure, (left, right) = mapper.figure("Maps of the current and the worst drought")
        longest = max(90, usual_range(maps.event_days)[1])
        mapper.values(left, maps.event_days, "Days of the event under way", "YlOrBr", 0, longest)
        mapper.values(right, maps.worst_onset, "Onset of the worst event", "viridis")
        yield Section(
            "Drought events",
            f"An event is a run of dates with {options.index.upper()} under {limit:g}. "
            f"One is under way on {words.area(float(totals.event_area))}, "
            f"{words.percent(float(totals.event_area / totals.area))} of the area.",
            [figure],
        )
    if "season_totals" in totals:
        run.table("seasons", _season_table(totals))
        figure, (left, right) = mapper.figure("Maps of the season's usual start and length")
        mapper.values(left, maps.season1_start, "Start (day of the year)", "viridis")
        mapper.values(right, maps.season1_length, "Length (days)", "YlGn")
        yield Section(
            "Growing seasons",
            "The first season of each pixel's growing year, on average. Grey pixels have none.",
            [figure],
        )


def method(run: Run, maps: xr.Dataset, index: str) -> dict[str, str]:
    """How the optional steps were done. What should worry a reader goes into the run's notes."""
    facts = {}
    for number, later in enumerate(run.recipe.later, start=1):
        suffix = f"_{number}" if number > 1 else ""
        offset, before, after = (
            maps[f"sensor_{name}{suffix}"] for name in ("offset", "error_before", "error")
        )
        name = later.product if isinstance(later.product, str) else f"Sensor {number + 1}"
        start = f"from {start}" if (start := after.attrs.get("takes_over")) else "not yet needed"
        facts[f"{name}, {start}"] = (
            f"Calibrated for each pixel and season on {after.overlap_first} to "
            f"{after.overlap_last}, when its {index} differed by {offset.mean():+.3f} on average. "
            f"The root mean square difference was {np.sqrt((before**2).mean()):.3f}; in years left "
            f"out of the calibration, {np.sqrt((after**2).mean()):.3f} remains."
        )
    if "spi" in maps:
        attrs = maps.spi.attrs
        facts["SPI"] = (
            f"{words.count(attrs['months'], 'month')} of rain, in gamma distributions fitted from "
            f"{attrs['reference_first']} to {attrs['reference_last']}"
        )
        if attrs["reference_years"] < _SOUND_CALIBRATION_YEARS:
            run.notes.append(
                f"SPI is calibrated on only {attrs['reference_years']} years. With under "
                f"{_SOUND_CALIBRATION_YEARS}, values beyond ±2 are rough."
            )
    return facts


def _season_table(totals: xr.Dataset) -> pd.DataFrame:
    areas, sums = totals.season_totals.drop_vars("spatial_ref", errors="ignore").transpose(
        "part", ...
    )
    means = (sums / areas.where(areas > 0)).to_dataset("measure")
    table = means.assign(area_km2=areas.sel(measure="peak", drop=True)).to_dataframe()
    return table[table.area_km2 > 0].reset_index()


def _index_maps(mapper: Mapper, maps: xr.Dataset, names: list[str]) -> Figure:
    figure, grid = mapper.figure("Maps of the latest drought indices", len(names))
    for axes, name in zip(grid, names, strict=True):
        data = maps[name]
        label = data.long_name.capitalize() if name == "anomaly" else name.upper()
        if name == "spi":
            mapper.change(axes, data, f"SPI, {data.date:.7}", 3)
        elif name == "anomaly" and data.kind != "percentile":
            mapper.change(axes, data, label)
        else:
            mapper.values(axes, data, label, "BrBG", 0, 100)
    return figure


def _index_series(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, grid = panels(
        "The mean of each drought index over time", len(tables), 1.5, 1, sharex=True
    )
    for axes, (name, table) in zip(grid, tables.items(), strict=True):
        axes.plot(table.time, table["mean"], color=TEAL, linewidth=1)
        if limit := THRESHOLDS.get(name):
            dry = table["mean"] < limit
            axes.fill_between(table.time, table["mean"], limit, dry, True, color=BROWN, linewidth=0)
        over_time(axes, "Anomaly" if name == "anomaly" else name.upper())
    return figure
