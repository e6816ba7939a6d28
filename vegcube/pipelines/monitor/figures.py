"""The monitor's figures."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vegcube.cube.condition import CLASS_NAMES
from vegcube.pipelines.report.figures import BROWN, NO_DATA, PALE, TEAL, chart, over_time
from vegcube.pipelines.report.maps import Mapper

CLASSES = dict(
    enumerate(zip(map(str.capitalize, CLASS_NAMES), ("#a6611a", PALE, "#35978f"), strict=True))
)

_RECENT_YEARS = 6


def condition_map(mapper: Mapper, maps: xr.Dataset) -> Figure:
    figure, (left, right) = mapper.figure("Maps of the latest VCI and of its classes")
    mapper.values(left, maps.vci, "VCI", "BrBG", 0, 100)
    mapper.classes(right, maps.vci_class, CLASSES)
    return figure


def classes_over_time(condition: pd.DataFrame) -> Figure:
    figure, axes = chart("The share of the area in each VCI class over time")
    areas = condition[[f"{name}_km2" for name in (*CLASS_NAMES, "unknown")]].to_numpy().T
    labels, colours = zip(*CLASSES.values(), ("No VCI", NO_DATA), strict=True)
    edges, shares = _steps(condition, areas / areas.sum(axis=0))
    axes.stackplot(edges, shares, labels=labels, colors=colours, step="post", linewidth=0)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    over_time(axes, "Share of the area")
    return figure


def series(
    condition: pd.DataFrame,
    observations: pd.DataFrame,
    observed: xr.DataArray,
    smoothed: xr.DataArray,
    index: str,
) -> Figure:
    figure, (whole, one) = chart(
        f"Observed and smoothed {index}, for the area and for one pixel", 4.8, nrows=2
    )
    start = condition.time.iloc[-1] - pd.DateOffset(years=_RECENT_YEARS)
    rows = [
        (
            whole,
            "Mean over the area",
            observations.set_index("time").mean_observed,
            condition.set_index("time").mean_smoothed,
        ),
        (
            one,
            "A typical pixel, lately",
            observed.to_series()[start:],
            smoothed.to_series()[start:],
        ),
    ]
    for axes, title, points, line in rows:
        axes.plot(line, color=TEAL, linewidth=1.2, label="Smoothed")
        axes.plot(points, ".", color=BROWN, markersize=3, label="Observed")
        if condition.provisional.any():
            since = condition.time[condition.provisional].iloc[0]
            axes.axvspan(
                since,
                condition.time.iloc[-1],
                color=NO_DATA,
                alpha=0.4,
                linewidth=0,
                label="Provisional",
            )
        over_time(axes, index, title)
    return figure


def missing(mapper: Mapper, maps: xr.Dataset, observations: pd.DataFrame) -> Figure:
    figure, (when, where) = chart(
        "The share of missing data, by date and by pixel", 3.2, ncols=2, width_ratios=[3, 2]
    )
    edges, (shares,) = _steps(observations, observations[["missing_share"]].to_numpy().T)
    when.fill_between(edges, shares, step="post", color="#54627a", linewidth=0)
    when.set_ylim(0, 1)
    when.yaxis.set_major_formatter(PercentFormatter(1))
    over_time(when, "Area not seen")
    mapper.values(where, 100 * maps.missing, "Dates not seen (%)", "PuBu", vmin=0)
    return figure


def _steps(table: pd.DataFrame, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges and values for a step plot in which the last period has its full width too."""
    edges = np.append(table.time, table.last_day.to_numpy()[-1:] + np.timedelta64(1, "D"))
    return edges, np.hstack([rows, rows[:, -1:]])
