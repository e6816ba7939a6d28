"""The figures of the plots job."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vegcube.models.spatial.comparison import RANDOM, SPATIAL, Comparison
from vegcube.pipelines.report.figures import BROWN, INK, NO_DATA, TEAL, chart, label_axes
from vegcube.pipelines.report.maps import Mapper, usual_range

SPLITS = {SPATIAL: ("Spatial blocks", TEAL), RANDOM: ("Random 80/20", "#bf812d")}
SIGNIFICANT = 1.96

_MOST_COEFFICIENTS = 9
_LINES = INK, "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"


def prediction_map(
    mapper: Mapper, maps: xr.Dataset, label: str, plots: NDArray, zones: Any
) -> Figure:
    figure, (axes,) = mapper.figure("The map, with the plots as dots", 1)
    mapper.values(axes, maps.prediction, label, "YlGnBu", *usual_range(maps.prediction))
    mapper.outlines(axes, zones)
    mapper.dots(axes, plots, min(10, 2000 / len(plots)), edgecolors="white", lw=0.3)
    return figure


def coefficient_maps(mapper: Mapper, maps: xr.Dataset, terms: dict[str, str]) -> Figure:
    shown = list(terms.items())[:_MOST_COEFFICIENTS]
    figure, grid = mapper.figure("Maps of the local coefficients", len(shown))
    for axes, (name, term) in zip(grid, shown, strict=True):
        mapper.change(axes, maps[name], term)
    return figure


def errors_by_fold(comparison: Comparison, label: str) -> Figure:
    ranking, folds, pooled = comparison.ranking(), comparison.by_fold(), comparison.scores()
    figure, axes = chart("Each model's RMSE in every fold", 1 + 0.3 * len(ranking))
    for offset, (split, (title, colour)) in zip((-0.17, 0.17), SPLITS.items(), strict=True):
        for table, style in (
            (folds, {"s": 12, "alpha": 0.45, "lw": 0}),
            (pooled, {"marker": "D", "s": 28, "label": title}),
        ):
            rows = table[table.split == split]
            axes.scatter(rows.rmse, rows.model.map(ranking.index) + offset, color=colour, **style)
    axes.set_yticks(range(len(ranking)), ranking)
    axes.set(xlim=0, ylim=(len(ranking) - 0.4, -0.6))
    axes.grid(axis="x", color="#e6eaea")
    axes.set_axisbelow(True)
    label_axes(axes, x=f"RMSE of {label}")
    return figure


def correlograms(bands: pd.DataFrame) -> Figure:
    figure, axes = chart("Moran's I of each model's residuals, by distance")
    axes.axhline(0, color=NO_DATA, lw=1)
    for (name, rows), colour in zip(bands.groupby("model", sort=False), _LINES, strict=False):
        axes.plot(rows.distance, rows.I, color=colour, lw=1.3, label=name)
        clear = rows[rows.z.abs() > SIGNIFICANT]
        axes.scatter(clear.distance, clear.I, 22, colour)
    label_axes(axes, x="Distance (m)", y="Moran's I")
    return figure


def residual_maps(
    mapper: Mapper, maps: xr.Dataset, plots: NDArray, tables: dict[str, pd.DataFrame]
) -> Figure:
    figure, grid = mapper.figure("Local Moran's I of the residuals at each plot", len(tables))
    for axes, (name, rows) in zip(grid, tables.items(), strict=True):
        legend = {
            0: ("Not clustered", "#eceee9"),
            1: ("Over-predicted", BROWN),
            2: ("Under-predicted", TEAL),
        }
        mapper.classes(axes, maps.prediction * 0, legend)
        cluster = (rows.z > SIGNIFICANT) * np.sign(rows.residual - rows.residual.mean())
        colours = cluster.map({0: "white", -1: BROWN, 1: TEAL})
        mapper.dots(axes, plots, min(22, 4000 / len(plots)), colours, edgecolors=INK, lw=0.3)
        axes.set_title(name, loc="left", fontsize=10)
    return figure
