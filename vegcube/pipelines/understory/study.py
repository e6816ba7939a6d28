"""All that is learnt from footprints and plots before any map is made."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.cube.draft import fingerprint
from vegcube.cube.errors import InputError
from vegcube.models.structure.model import StructureModel
from vegcube.models.structure.understory import Line
from vegcube.pipelines.fitting import fit_models
from vegcube.pipelines.stages import Run
from vegcube.pipelines.understory.analysis import UNDERSTORY, Analysis, Layers
from vegcube.pipelines.understory.fieldwork import Canopy, gain_of, in_pavd, lines_of, plots_in_area
from vegcube.pipelines.understory.footprints import (
    Footprints,
    Seen,
    blocks_of,
    keep_seen,
    look,
    read_footprints,
)
from vegcube.pipelines.understory.recipe import DORMANT, GROWING

_BINS = 48


@dataclass(frozen=True)
class Study:
    footprints: Footprints
    block_size: float
    lines: dict[str, Line]
    plots: pd.DataFrame | None
    canopy: Canopy | None
    analysis: Analysis

    @property
    def models(self) -> dict[str, StructureModel]:
        return dict(self.analysis.models)

    @classmethod
    def of(cls, run: Run) -> "Study":
        """The tables come first, so that their faults show before any imagery is read."""
        recipe = run.recipe
        plots = plots_in_area(run) if recipe.plots else None
        footprints = read_footprints(run)
        lines = lines_of(footprints) if recipe.maps_understory else {}
        plots = None if plots is None else in_pavd(plots, lines)
        if plots is not None:
            gain_of(recipe.understory, plots)  # Objects to too few plots.

        run.ingest()
        layers = Layers(run.inputs.names, recipe.mask and recipe.mask.classes)
        places = [table.geometry for table in (footprints.table, plots) if table is not None]
        seen = look(run, layers, pd.concat(places))
        keep_seen(footprints, seen)
        blocks, size = blocks_of(footprints.table.geometry, recipe.model.block_size)
        footprints.table = footprints.table.assign(block=blocks)
        fits = [_fit(recipe, season, footprints, seen) for season in recipe.seasons]
        by_season = dict(zip(recipe.seasons, fit_models(run, fits), strict=True))

        names = {season: recipe.map_name(season) for season in recipe.seasons}
        edges = dict.fromkeys(names.values(), _edges(footprints.table[recipe.gedi.variable]))
        canopy = mapped_gain = None
        if recipe.maps_understory:
            difference = _difference(by_season, seen)
            plots = None if plots is None else _in_forest(run, plots, seen)
            gain = gain_of(recipe.understory, plots)
            signal = gain.signal(difference[footprints.table.index])
            canopy = Canopy(gain, signal, recipe.understory.most_spread)
            if not canopy.is_uneven:
                mapped_gain, edges[UNDERSTORY] = gain, _edges(difference - gain.k)
                if plots is not None:
                    plots = plots.assign(understory_mapped=difference - gain.k)
        analysis = Analysis(layers, by_season, names, recipe.variable, mapped_gain, edges)
        return cls(footprints, size, lines, plots, canopy, analysis)


def _fit(recipe: Any, season: str, footprints: Footprints, seen: Seen) -> tuple[str, Callable]:
    """The fingerprint of all that a season's model is fitted on, and the function that fits it."""
    shots, options, bounds = footprints.of(season), recipe.model.keywords, recipe.variable.valid
    samples, target = seen.at(season, shots.index), shots[recipe.gedi.variable]
    table = pd.concat([*samples.values(), target, shots.block], axis=1)
    content = int(pd.util.hash_pandas_object(table).sum())
    fit = functools.partial(
        StructureModel(**options).fit, samples, target, shots.block, bounds=bounds
    )
    return fingerprint(content, list(table), list(samples), options, bounds), fit


def _difference(models: dict[str, StructureModel], seen: Seen) -> pd.Series:
    """Growing less dormant PAVD at each point, just as the maps will have it."""
    growing, dormant = (
        models[season].predict(seen.samples[season]) for season in (GROWING, DORMANT)
    )
    difference = pd.Series(growing - dormant, seen.flags.index).where(seen.flags.all(axis=1))
    if difference[difference.index >= 0].isna().all():
        raise InputError(
            "No footprint is clear in both seasons, so they can't be compared. Give each a longer "
            "time, or more years."
        )
    return difference


def _in_forest(run: Run, plots: pd.DataFrame, seen: Seen) -> pd.DataFrame:
    inside = seen.flags.forest[plots.index]
    if count := int((~inside).sum()):
        run.notes.append(f"{count} of {len(plots)} plots lie outside the mask, and are left out.")
    return plots[inside]


def _edges(values: pd.Series) -> NDArray:
    """Bins of a round width over nearly all the values, and zero."""
    low, high = np.nanquantile(values, [0.002, 0.998])
    low, high = min(low, 0), max(high, 0)
    width = float(f"{1.1 * (high - low or 1) / _BINS:.2g}")
    return width * (np.floor(low / width) + np.arange(_BINS + 1))
