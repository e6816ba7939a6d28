"""The understory report's figures."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vegcube.models.structure.model import StructureModel
from vegcube.models.structure.understory import Line
from vegcube.pipelines.report.figures import BROWN, INK, NO_DATA, TEAL, label_axes, panels, scatter
from vegcube.pipelines.report.maps import Mapper
from vegcube.pipelines.understory.footprints import Footprints

_COLOURS = TEAL, BROWN

Titles = Mapping[str, str]  # By the name of a map or of a season.


def maps(mapper: Mapper, data: xr.Dataset, titles: Titles, edges: Mapping, units: str) -> Figure:
    figure, grid = mapper.figure("Maps of " + ", ".join(titles.values()), len(titles))
    for axes, (name, title) in zip(grid, titles.items(), strict=True):
        mapper.values(axes, data[name], units, "YlGn", *edges[name][[0, -1]])
        label_axes(axes, title=title)
    return figure


def histograms(totals: xr.Dataset, titles: Titles, edges: Mapping, units: str) -> Figure:
    figure, grid = panels("The area by value in each map", len(titles), 2)
    for axes, name in zip(grid, titles, strict=True):
        starts, widths = edges[name][:-1], np.diff(edges[name])
        colours = np.where(starts < 0, BROWN, TEAL)
        axes.bar(starts, totals[f"{name}_histogram"], widths, align="edge", color=colours)
        label_axes(axes, x=f"{titles[name]} ({units})" if units else titles[name], y="km²")
    return figure


def rankings(models: Mapping[str, StructureModel], titles: Titles) -> Figure:
    height = 0.9 + 0.17 * max(len(model.ranking_) for model in models.values())
    figure, grid = panels("Features by rank", len(models), height)
    for axes, (season, model) in zip(grid, models.items(), strict=True):
        ranking = model.ranking_[::-1]
        axes.barh(
            range(len(ranking)), ranking.importance, color=np.where(ranking.used, TEAL, NO_DATA)
        )
        axes.set_yticks(range(len(ranking)), ranking.index, fontsize=8, parse_math=False)
        axes.margins(y=0.01)
        label_axes(axes, x="Importance", title=titles[season])
    return figure


def canopy(footprints: Footprints, lines: Mapping[str, Line], gains: NDArray, k: float) -> Figure:
    """The lines from PAI to PAVD, and each plot's gain if there are any."""
    figure, (axes, *others) = panels("PAVD against PAI, and k", 1 + bool(len(gains)), 2.8)
    label_axes(axes, x="PAI of GEDI footprints", y="PAVD")
    for (season, line), colour in zip(lines.items(), _COLOURS, strict=True):
        shots = footprints.of(season)
        scatter(axes, shots.pai, shots.pavd, colour)
        ends = np.array([0, shots.pai.max()])
        label = f"{season}: {line.slope:.3f} PAI {line.intercept:+z.3f}, R² {line.r2:.2f}"
        axes.plot(ends, line(ends), color=colour, linewidth=1, label=label)
    axes.legend(frameon=False, fontsize=8.5)
    for axes in others:
        axes.hist(gains, 15, color=TEAL)
        axes.axvline(k, color=INK, linewidth=1)
        label_axes(axes, x=f"The tree layer's gain in PAVD; the line is k = {k:.3g}", y="Plots")
    return figure
