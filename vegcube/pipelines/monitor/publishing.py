"""The monitor's maps, tables and report."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from vegcube.cube.condition import FAVOURABLE_ABOVE, STRESSED_BELOW, vci_class
from vegcube.cube.periods import Period
from vegcube.pipelines.monitor import bulletin, figures, findings, further, tables
from vegcube.pipelines.monitor.districts import Districts
from vegcube.pipelines.report import words
from vegcube.pipelines.report.maps import Mapper, trend_maps, typical_place
from vegcube.pipelines.report.page import Report, Section
from vegcube.pipelines.stages import CUBE, RESULT, Run
from vegcube.pipelines.steps import TREND_STATISTICS, nothing_seen

_SOUND_REFERENCE_YEARS = 10


def publish(run: Run, totals: xr.Dataset) -> Report:
    """Write the tables and maps, and put the report together."""
    if not totals.area:
        raise nothing_seen()
    recipe, source = run.recipe, run.inputs.first
    name = next(iter(run.inputs.template.data_vars))
    index = words.index(name)
    period = Period.of(recipe.smooth.period or source.period)
    condition = tables.condition_table(totals, period)
    observations = tables.observation_table(totals, source.period)
    trends = tables.trend_table(totals)
    indices = further.index_tables(totals)
    written = {"condition": condition, "observations": observations, "trend": trends}
    for title, table in (written | indices).items():
        run.table(title, table)

    latest = findings.latest_clear(findings.known_area(condition))
    now = condition.iloc[latest]
    rain = indices.get("spi")
    month = None if rain is None else rain.time[findings.latest_clear(rain.area_km2)]
    maps = run.maps(functools.partial(_maps, month), dates=slice(latest, latest + 1))
    mapper = Mapper(maps.missing.notnull())
    x, y = typical_place(maps.missing)
    observed = run.pixel(RESULT, "observed", x, y) if recipe.later else run.pixel(CUBE, name, x, y)
    pixel = observed, run.pixel(RESULT, "smoothed", x, y)
    reference = maps.vci.attrs
    if reference.get("reference_years", np.inf) < _SOUND_REFERENCE_YEARS:
        run.notes.append(
            f"VCI's reference has only {reference['reference_years']} years. With under "
            f"{_SOUND_REFERENCE_YEARS}, ordinary years can look extreme."
        )
    span = f"{condition.time.iloc[0]:%Y} to {condition.last_day.iloc[-1]:%Y}"
    season = " at this time of year" if recipe.vci.extremes == "period" else ""
    headline, *sentences = findings.on_condition(condition, period)
    sections = [
        Section(
            f"Condition, {words.days(now.time, now.last_day)}",
            f"The Vegetation Condition Index (VCI) places {index} between the lowest (0) and the "
            f"highest (100) that each pixel has shown{season}. "
            "Grey pixels have no VCI: they were hidden, or vary too little.",
            [figures.condition_map(mapper, maps)],
            findings.classes_in_words(now),
        ),
        Section(
            "Area in each class over time",
            f"VCI is stressed under {STRESSED_BELOW}, and favourable over {FAVOURABLE_ABOVE}.",
            [figures.classes_over_time(condition)],
        ),
        *further.sections(run, totals, indices, maps, mapper),
        Section(
            f"Trend, {span}",
            f"Sen's slope of smoothed {index}. A marked change is significant at "
            f"{recipe.trend.alpha:g}; a slight one is not, and may well be chance.",
            [trend_maps(mapper, maps.slope, maps.category, index)],
            findings.trends_in_words(trends, index),
        ),
        Section(
            f"Observed and smoothed {index}",
            "Clouds are masked, short gaps filled, and the series smoothed. The last few smoothed "
            "values are provisional: they can still move when later observations arrive.",
            [figures.series(condition, observations, *pixel, index)],
        ),
        Section(
            "Missing data",
            f"Of all observations, {words.percent(observations.missing_share.mean())} were cloudy, "
            "flagged or absent. Pixels that were never seen, such as water, are not counted.",
            [figures.missing(mapper, maps, observations)],
        ),
    ]
    summary = {key: float(now[key]) for key in ("stressed_km2", "stressed_share", "mean_vci")}
    if recipe.zones:
        with run.timed("zones"):
            districts = Districts.publish(run, period)
            sections[:0] = bulletin.sections(run, districts, index)
        sentences = [*bulletin.findings(districts), headline, *sentences]
        headline = sentences.pop(0)
        summary |= bulletin.summary(districts)
    return Report(
        recipe.title or ("Drought bulletin" if recipe.zones else "Vegetation monitor"),
        headline,
        [*sentences, findings.on_trend(trends, index, span, recipe.trend)],
        sections,
        findings.method(run, reference, float(totals.area)) | further.method(run, maps, index),
        {
            "latest_date": f"{now.time:%Y-%m-%d}",
            "area_km2": float(totals.area),
            "provisional": bool(now.provisional),
            **summary,
        },
    )


def _maps(spi_month: Any, tile: xr.Dataset) -> xr.Dataset:
    maps = tile.isel(time=0).drop_vars(TREND_STATISTICS)
    return further.latest_maps(maps.assign(vci_class=vci_class(maps.vci)), spi_month)
