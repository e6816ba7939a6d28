"""The figures of the plots job."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vegcube.models.spatial.comparison import RANDOM, SPATIAL, Comparison
from vegcube.pipelines.report.figures import (
    BROWN,
    INK,
    MINT,
    NO_DATA,
    TEAL,
    Mapper,
    chart,
    label_axes,
)

SPLITS = {SPATIAL: ("Spatial blocks", TEAL), RANDOM: ("Random 80/20", "#bf812d")}
SIGNIFICANT = 1.96

_MOST_COEFFICIENTS = 9
_LINES = INK, "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"


def prediction_map(
    mapper: Mapper, maps: xr.Dataset, label: str, plots: NDArray, zones: Any
) -> Figure:
    figure, axes = mapper.figure("The map, with the plots as dots")
    mapper.values(axes, maps.prediction, label, cmap="YlGnBu", **_range(maps.prediction))
    mapper.outlines(axes, zones)
    axes.scatter(
        *mapper.place(plots).T, min(10, 2000 / len(plots)), INK, edgecolors="white", lw=0.3
    )
    return figure


def trust_maps(mapper: Mapper, maps: xr.Dataset, level: float) -> Figure:
    figure, (left, right) = mapper.figure("The interval's width, and the area of applicability", 2)
    width = maps.upper - maps.lower
    mapper.values(left, width, f"Width of the {level:.0%} interval", cmap="YlOrBr", **_range(width))
    mapper.classes(
        right, maps.applicable, {0: ("Unlike the plots", BROWN), 1: ("Applicable", MINT)}
    )
    return figure


def coefficient_maps(mapper: Mapper, maps: xr.Dataset, terms: dict[str, str]) -> Figure:
    shown = list(terms.items())[:_MOST_COEFFICIENTS]
    figure, grid = mapper.figure("Maps of the local coefficients", max(len(shown), 2))
    panels = np.ravel(grid)
    for axes, (name, term) in zip(panels, shown, strict=False):
        largest = max(map(abs, _range(maps[name]).values()))
        mapper.values(axes, maps[name], term, cmap="BrBG", vmin=-largest, vmax=largest)
    for axes in panels[len(shown) :]:
        axes.set_visible(False)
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
    axes.set_xlabel(f"RMSE of {label}", fontsize=9, parse_math=False)
    axes.grid(axis="x", color="#e6eaea")
    axes.set_axisbelow(True)
    label_axes(axes, "")
    return figure


def against_observed(comparison: Comparison, names: list[str], label: str) -> Figure:
    figure, grid = chart(
        "Held-out predictions against observations",
        3.6,
        ncols=len(names),
        sharex=True,
        sharey=True,
        squeeze=False,
    )
    for axes, name in zip(grid[0], names, strict=True):
        rows = comparison.spatial(name)
        axes.axline((rows.observed.mean(),) * 2, slope=1, color=NO_DATA, lw=1)
        axes.scatter(rows.observed, rows.predicted, 12, TEAL, alpha=0.6, lw=0)
        axes.set_title(name, fontsize=10)
        axes.set_xlabel(f"Observed {label}", fontsize=9, parse_math=False)
    grid[0, 0].set_ylabel("Predicted from other blocks", fontsize=9)
    return figure


def correlograms(bands: pd.DataFrame) -> Figure:
    figure, axes = chart("Moran's I of each model's residuals, by distance")
    axes.axhline(0, color=NO_DATA, lw=1)
    for (name, rows), colour in zip(bands.groupby("model", sort=False), _LINES, strict=False):
        axes.plot(rows.distance, rows.I, color=colour, lw=1.3, label=name)
        clear = rows[rows.z.abs() > SIGNIFICANT]
        axes.scatter(clear.distance, clear.I, 22, colour)
    axes.set_xlabel("Distance (m)", fontsize=9)
    label_axes(axes, "Moran's I")
    return figure


def residual_maps(
    mapper: Mapper, maps: xr.Dataset, plots: NDArray, tables: dict[str, pd.DataFrame]
) -> Figure:
    figure, grid = mapper.figure("Local Moran's I of the residuals at each plot", len(tables))
    x, y = mapper.place(plots).T
    for axes, (name, rows) in zip(np.ravel(grid), tables.items(), strict=True):
        legend = {
            0: ("Not clustered", "#eceee9"),
            1: ("Over-predicted", BROWN),
            2: ("Under-predicted", TEAL),
        }
        mapper.classes(axes, maps.prediction * 0, legend)
        cluster = (rows.z > SIGNIFICANT) * np.sign(rows.residual - rows.residual.mean())
        colours = cluster.map({0: "white", -1: BROWN, 1: TEAL})
        axes.scatter(x, y, min(22, 4000 / len(x)), colours, edgecolors=INK, lw=0.3)
        axes.set_title(name, fontsize=10)
    return figure


def _range(data: xr.DataArray) -> dict[str, float]:
    """A few wild cells shouldn't take up the colours."""
    values = data.values[np.isfinite(data.values)]
    low, high = np.quantile(values, [0.005, 0.995]) if values.size else (0, 1)
    return {"vmin": float(low), "vmax": float(max(high, low + 1e-3 * abs(low) + 1e-9))}
