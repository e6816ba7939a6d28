"""Field plots: k, whether it can be trusted, and the check of the understory map."""

from dataclasses import dataclass, replace
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely

from vegcube.catalog.gedi.shots import Reach
from vegcube.catalog.plots import read_plots
from vegcube.catalog.tables import find_column, numbers
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE
from vegcube.models.structure.understory import (
    FEWEST_PLOTS,
    CanopyGain,
    Line,
    canopy_gain,
    pavd_line,
)
from vegcube.pipelines.stages import Run
from vegcube.pipelines.understory.footprints import Footprints, area_of
from vegcube.pipelines.understory.recipe import DORMANT, GROWING

_COLUMNS = {
    GROWING: "tree_pai_growing",
    DORMANT: "tree_pai_dormant",
    "understory": "understory_pai",
}
_MOST_PAI = 20


@dataclass(frozen=True)
class Canopy:
    """The tree layer's seasonal gain, against the signal that is left for the understory."""

    gain: CanopyGain
    signal: float
    most_spread: float

    @property
    def is_uneven(self) -> bool:
        return self.gain.spread > self.most_spread * self.signal


def plots_in_area(run: Run) -> geopandas.GeoDataFrame:
    """The plots that lie on the map, with their PAI under our names."""
    options, area = run.recipe.plots, area_of(run)
    with run.noting("[plots]"):
        table = read_plots(options.files, **options.given(without=("files", *_COLUMNS)))
    if table.crs is None:
        raise InputError("The plots' coordinates are not degrees; give their crs under [plots].")
    plots = geopandas.GeoDataFrame(geometry=table.geometry.to_crs(LONGITUDE_LATITUDE))
    label = find_column(table, "plot", "plot_id", "id", "name", "site")
    plots["plot"] = table[label] if label else table.index + 1
    for key, name in _COLUMNS.items():
        needed = key != "understory" and run.recipe.understory.k is None
        if needed or key in options.model_fields_set or find_column(table, name):
            pai = numbers(table, getattr(options, key))
            # Total less tree PAI can fall a little below zero, but a code for "missing" can't pass.
            if (wrong := pai[(pai <= -1) | (pai > _MOST_PAI)]).size:
                raise InputError(
                    f"The plots' {pai.name} has {wrong.iloc[0]:g} in data row "
                    f"{wrong.index[0] + 1}, which is no PAI. Correct it, or leave the cell empty."
                )
            plots[name] = pai
    inside = Reach(area, Span()).holds(plots.geometry.x, plots.geometry.y)
    if not inside.any():
        where = "{:.3f}, {:.3f}".format(*shapely.get_coordinates(plots.geometry.iloc[0])[0])
        raise InputError(
            f"All {len(plots)} plots lie outside the map: the first is at {where}, and the map "
            f"covers {area}. Check their x, y and crs, or the aoi."
        )
    if not inside.all():
        run.notes.append(
            f"{(~inside).sum()} of {len(plots)} plots lie outside the map, and are left out: "
            f"{', '.join(map(str, plots['plot'][~inside][:5]))}{', …' * int((~inside).sum() > 5)}."
        )
    return plots[inside].rename(index=lambda row: -1 - row)  # Footprints count from 0 upwards.


def lines_of(footprints: Footprints) -> dict[str, Line]:
    """Each season's line from PAI to PAVD, if the footprints have PAI."""
    seasons = (GROWING, DORMANT) if "pai" in footprints.table else ()
    shots = {season: footprints.of(season) for season in seasons}
    return {season: pavd_line(own.pai, own.pavd) for season, own in shots.items()}


def in_pavd(plots: pd.DataFrame, lines: dict[str, Line]) -> pd.DataFrame:
    """The plots with their readings as PAVD too."""
    added = {
        f"tree_pavd_{season}": line(plots[_COLUMNS[season]])
        for season, line in lines.items()
        if _COLUMNS[season] in plots
    }
    # A layer is a difference of two totals, so the intercept cancels.
    if "understory_pai" in plots:
        added["understory_observed"] = lines[GROWING].slope * plots.understory_pai
    return plots.assign(**added)


def tree_pavd(plots: pd.DataFrame | None) -> pd.DataFrame:
    """The tree layer's PAVD in the plots, if any, that were measured in both seasons."""
    return pd.DataFrame(plots).reindex(columns=["tree_pavd_growing", "tree_pavd_dormant"]).dropna()


def gain_of(options: Any, plots: pd.DataFrame | None) -> CanopyGain:
    """k and its spread: as given, or else as the plots show them."""
    gain = CanopyGain(np.nan)
    trees = tree_pavd(plots)
    if options.k is None or len(trees) >= FEWEST_PLOTS:
        gain = canopy_gain(trees.tree_pavd_growing, trees.tree_pavd_dormant)
    given = {"k": options.k, "spread": options.spread}
    return replace(gain, **{key: value for key, value in given.items() if value is not None})
