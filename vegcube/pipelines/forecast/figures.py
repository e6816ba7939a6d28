"""The forecast's figures."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vegcube.cube.periods import Period
from vegcube.models.forecast.baselines import BASELINES
from vegcube.pipelines.report.figures import BROWN, INK, NO_DATA, TEAL, chart, label_axes, over_time
from vegcube.pipelines.report.maps import Mapper

_BASELINE_COLOURS = dict(zip(BASELINES, (BROWN, "#54627a", "#d9a441"), strict=True))
_MOST_FEATURES = 14


def forecast_maps(mapper: Mapper, maps: xr.Dataset, index: str, level: float) -> Figure:
    figure, grid = mapper.figure("Maps of the forecast and of its interval's ends", 3)
    low, high = np.nanquantile(maps.lower, 0.01), np.nanquantile(maps.upper, 0.99)
    labels = {
        "lower": f"Lower end ({level:.0%} interval)",
        "forecast": f"Forecast {index}",
        "upper": "Upper end",
    }
    for axes, (name, label) in zip(grid, labels.items(), strict=True):
        mapper.values(axes, maps[name], label, "YlGn", low, high)
    return figure


def stress_maps(mapper: Mapper, maps: xr.Dataset) -> Figure:
    figure, (left, right) = mapper.figure("Maps of forecast VCI and the chance of stress")
    mapper.values(left, maps.vci, "Forecast VCI", "BrBG", 0, 100)
    mapper.values(right, 100 * maps.stress_chance, "Chance of stress (%)", "YlOrBr", 0, 100)
    return figure


def series(observed: xr.DataArray, forecast: xr.Dataset, index: str) -> Figure:
    figure, axes = chart(f"Observed and forecast {index} at one pixel")
    axes.fill_between(
        forecast.time,
        forecast.lower,
        forecast.upper,
        color=TEAL,
        alpha=0.2,
        linewidth=0,
        label="Interval",
    )
    axes.plot(forecast.time, forecast.forecast, color=TEAL, linewidth=1.2, label="Forecast")
    axes.plot(observed.to_series()[forecast.time.values[0] :], ".", color=BROWN, label="Observed")
    over_time(axes, index)
    return figure


def skill_by_period(skill: pd.DataFrame, period: Period) -> Figure:
    figure, axes = chart("Skill against each baseline through the year")
    rows = skill.set_index(skill.group.astype(int)).reindex(range(period.per_year))
    for name, colour in _BASELINE_COLOURS.items():
        axes.plot(rows[f"skill_{name}"], ".-", color=colour, label=f"Against {name}")
    axes.axhline(0, color=INK, linewidth=0.8)
    _through_the_year(axes, period, "Less squared error")
    return figure


def error_by_horizon(skill: pd.DataFrame, features: str) -> Figure:
    figure, axes = chart("The error of the forecast and the baselines at each horizon")
    errors = skill.pivot(index="horizon", columns="method", values="rmse")
    for name, colour in {features: TEAL, **_BASELINE_COLOURS}.items():
        label = "Forecast" if name == features else name.capitalize()
        axes.plot(errors[name], "o-", color=colour, label=label)
    axes.set_ylim(0, None)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axes(axes, x="Periods ahead", y="RMSE")
    return figure


def agreement(pairs: xr.DataArray, limits: list[float], skill: pd.DataFrame, index: str) -> Figure:
    figure, (left, right) = chart(
        f"Forecast against observed {index}, and the error of each method", 3.8, ncols=2
    )
    counts = pairs.transpose("forecast_bin", "observed_bin").values
    if counts.any() and limits[0] < limits[1]:
        image = left.imshow(
            np.ma.masked_equal(counts, 0),
            origin="lower",
            extent=limits * 2,
            cmap="GnBu",
            norm=LogNorm(),
        )
        figure.colorbar(image, shrink=0.8).set_label("Values", fontsize=9)
    left.axline((limits[0], limits[0]), slope=1, color=INK, linewidth=0.8)
    label_axes(left, x=f"Observed {index}", y=f"Forecast {index}")
    ranked = skill.sort_values("rmse", ascending=False)
    colours = [NO_DATA if name in BASELINES else TEAL for name in ranked.method]
    right.bar_label(
        right.barh(ranked.method, ranked.rmse, color=colours), fmt="%.3g", padding=3, fontsize=8
    )
    label_axes(right, x="RMSE (baselines in grey)")
    right.margins(x=0.15)
    return figure


def importance(ranking: pd.DataFrame) -> Figure:
    top = ranking.head(_MOST_FEATURES)[::-1]
    figure, axes = chart("How much each feature matters", 0.8 + 0.22 * len(top))
    axes.barh(top.feature, top.mse_increase, color=TEAL)
    axes.set_xscale("symlog", linthresh=0.01)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label_axes(axes, x="More squared error when shuffled")
    return figure


def missing(table: pd.DataFrame, period: Period) -> Figure:
    figure, axes = chart("The share of missing data through the year")
    for name, shares in table.set_index("period").items():
        axes.plot(shares, ".-", label=name)
    axes.set_ylim(0, None)
    _through_the_year(axes, period, "Missing")
    return figure


def _through_the_year(axes: Axes, period: Period, label: str) -> None:
    months = pd.date_range("2001", periods=12, freq="MS")
    axes.set_xticks((months.dayofyear - 1) / period.days, months.strftime("%b"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    label_axes(axes, y=label)
