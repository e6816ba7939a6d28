"""The simulate job's figures."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vegcube.cube.dates import Span
from vegcube.pipelines.report import words
from vegcube.pipelines.report.figures import (
    BROWN,
    INK,
    NO_DATA,
    PALE,
    TEAL,
    chart,
    label_axes,
    over_time,
    panels,
)
from vegcube.pipelines.report.maps import Mapper, trend_maps, usual_range
from vegcube.pipelines.simulate.tables import ALL


def skill_maps(mapper: Mapper, maps: xr.Dataset) -> Figure:
    figure, axes = mapper.figure("Maps of R², the simulation's and the day-of-year mean's")
    titles = {"r2": "R² of the simulation", "baseline_r2": "R² of the day-of-year mean"}
    for one, (name, title) in zip(axes, titles.items(), strict=True):
        mapper.values(one, maps[name], title, "YlGnBu", 0, 1)
    return figure


def errors_by_month(scores: pd.DataFrame) -> Figure:
    figure, axes = chart("The error of NDVI and of VCI in each month", 2.6, ncols=2)
    for one, target in zip(axes, ("ndvi", "vci"), strict=True):
        rows = scores[(scores.by == "month") & (scores.target == target)]
        squared = rows[["rmse", "baseline_rmse"]].pow(2).mul(rows.n, axis=0).assign(n=rows.n)
        sums = squared.groupby(rows.group).sum()
        one.plot(np.sqrt(sums.rmse / sums.n), "o-", color=TEAL, label="Simulated")
        one.plot(np.sqrt(sums.baseline_rmse / sums.n), "o--", color=BROWN, label="Day-of-year mean")
        one.set_xticks(range(1, 13), list("JFMAMJJASOND"))
        one.set_ylim(bottom=0)
        label_axes(one, y=f"RMSE of {target.upper()}")
    return figure


def class_series(series: pd.DataFrame, testing: Span) -> Figure:
    classes = {name: rows for name, rows in series.groupby("class") if rows.simulated.notna().any()}
    if len(classes) > 2:
        del classes[ALL]
    else:
        classes = {"whole area": classes[ALL]}
    figure, grid = panels(
        "Observed and simulated NDVI of each class", len(classes), 1.8, 1, sharex=True
    )
    for one, (name, rows) in zip(grid, classes.items(), strict=True):
        line = rows.simulated_where_observed.fillna(rows.simulated)
        _compare(one, rows.time, rows.observed, line, testing)
        over_time(one, "NDVI", words.capital(name))
    return figure


def stress_series(series: pd.DataFrame, testing: Span) -> Figure:
    figure, axes = chart("The share of the area under stress, observed and simulated", 2.5)
    rows = series[series["class"] == ALL]
    shares = rows.observed_stressed_share, rows.simulated_stressed_share
    _compare(axes, rows.time, *shares, testing)
    over_time(axes, "Area under stress")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def trends(mapper: Mapper, maps: xr.Dataset, titles: dict[str, str]) -> list[Figure]:
    """The trends of the series with these prefixes, on one scale."""
    _, reach = usual_range(abs(maps[[f"{prefix}slope" for prefix in titles]].to_dataarray()))
    return [
        trend_maps(mapper, maps[f"{prefix}slope"], maps[f"{prefix}category"], title, reach)
        for prefix, title in titles.items()
    ]


def sensitivity_bars(table: pd.DataFrame) -> Figure:
    changes = table.pivot(index="variable", columns="class", values="change").sort_values(ALL)
    changes = changes.drop(columns=ALL) if changes.shape[1] > 2 else changes[[ALL]]
    description = "How much NDVI changes when one variable takes another year's values"
    height = 0.9 + 0.25 * len(changes)
    figure, grid = panels(description, changes.shape[1], height, 4, sharex=True, sharey=True)
    for one, (name, values) in zip(grid, changes.items(), strict=True):
        one.barh(values.index.str.replace("_", " "), values, color=TEAL)
        label_axes(one, x="Change of NDVI", title=words.capital(name))
    return figure


def scenario_series(past: pd.DataFrame, future: pd.DataFrame) -> Figure:
    figure, axes = chart("Yearly NDVI and stress, in the past and in the scenario", 2.7, ncols=2)
    titles = {"simulated": "Mean simulated NDVI", "stressed_share": "Area under stress"}
    for one, (column, title) in zip(axes, titles.items(), strict=True):
        for table, colour, label in (past, INK, "Real weather"), (future, BROWN, "Scenario"):
            line = table[table["class"] == ALL].set_index("year")[column]
            years = range(line.index.min(), line.index.max() + 1)
            one.plot(line.reindex(years), ".-", color=colour, linewidth=1, label=label)
        one.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        label_axes(one, y=title)
    axes[1].yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def scenario_maps(mapper: Mapper, maps: xr.Dataset) -> Figure:
    figure, axes = mapper.figure("Maps of the scenario's change, stress and novelty", 3)
    mapper.change(axes[0], maps.scenario_change, "Change of NDVI")
    mapper.values(axes[1], 100 * maps.scenario_stress, "Dates under stress (%)", "YlOrBr", 0, 100)
    _beyond(mapper, axes[2], maps.scenario_beyond_range)
    return figure


def coverage_maps(mapper: Mapper, maps: xr.Dataset) -> Figure:
    figure, (left, right) = mapper.figure("Maps of held-out blocks and unusual weather")
    mapper.classes(left, maps.unseen, {0: ("Training area", PALE), 1: ("Unseen pixels", TEAL)})
    _beyond(mapper, right, maps.beyond_range)
    return figure


def _beyond(mapper: Mapper, axes: Axes, share: xr.DataArray) -> None:
    most = max(10, 100 * float(share.fillna(0).max()))
    mapper.values(axes, 100 * share, "Days beyond training (%)", "Purples", 0, most)


def _compare(axes: Axes, time: pd.Series, seen: pd.Series, line: pd.Series, testing: Any) -> None:
    axes.axvspan(testing.first, testing.last, color=NO_DATA, alpha=0.3, lw=0, label="Held out")
    axes.plot(time, seen, color=BROWN, linewidth=1, label="Observed")
    axes.plot(time, line, color=TEAL, linewidth=1, label="Simulated")
