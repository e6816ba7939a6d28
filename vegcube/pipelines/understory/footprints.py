"""The footprints of each season, and what the imagery shows at them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.area import Area
from vegcube.catalog.gedi.reading import read_gedi
from vegcube.cube.dates import Span
from vegcube.cube.draft_reading import tile_with_rim
from vegcube.cube.errors import InputError
from vegcube.cube.sampling import pixels_of, sample
from vegcube.cube.tasks import run_tasks
from vegcube.models.splits import spatial_blocks
from vegcube.models.structure.features import sample_features, spectral_features
from vegcube.models.structure.model import FEWEST_FOOTPRINTS
from vegcube.pipelines.stages import CUBE, Run
from vegcube.pipelines.understory.analysis import Layers
from vegcube.pipelines.understory.recipe import ALONE

_BLOCKS_ACROSS = 8


@dataclass
class Footprints:
    """Good shots with their `season`, and how many each step has dropped."""

    table: geopandas.GeoDataFrame
    dropped: dict[str, int]
    files: list[str]

    def of(self, season: str) -> geopandas.GeoDataFrame:
        return self.table[self.table.season == season]

    def keep(self, step: str, kept: Any) -> None:
        self.dropped[step] = len(self.table) - int(np.sum(kept))
        self.table = self.table[kept]


@dataclass(frozen=True)
class Seen:
    """What the cube holds at some points: features by season and window, and flags."""

    samples: dict[str, dict[float, pd.DataFrame]]
    flags: pd.DataFrame  # `forest`, and for each season whether the pixel was clear.

    def at(self, season: str, labels: pd.Index) -> dict[float, pd.DataFrame]:
        return {side: table.reindex(labels) for side, table in self.samples[season].items()}


def area_of(run: Run) -> Area:
    """The part of the area of interest that the grid covers."""
    aoi, extent = run.recipe.source.aoi, Area.of(run.inputs.first.grid.extent)
    return extent if aoi is None else Area(Area.of(aoi).geometry.intersection(extent.geometry))


def read_footprints(run: Run) -> Footprints:
    """Read GEDI once for all seasons. Too few footprints stop the job before imagery is read."""
    recipe, gedi = run.recipe, run.recipe.gedi
    spans = {season: recipe.gedi_span(season) for season in recipe.seasons}
    firsts, lasts = zip(*((span.first, span.last) for span in spans.values()), strict=True)
    whole = Span(min(firsts) if all(firsts) else None, max(lasts) if all(lasts) else None)
    origin = gedi.stac if gedi.files is None else gedi.files
    with run.timed("footprints"), run.noting("[gedi]"):
        try:
            table = read_gedi(origin, aoi=area_of(run), time=whole, **recipe.gedi_options)
        except InputError as error:
            if "pai_z" not in str(error) or "profile" in gedi.model_fields_set:
                raise
            raise InputError(
                "The understory map needs the footprints' pai_z; give files that hold it. Or say "
                'profile = "pavd_z" under [gedi], which counts the understory one and a half times.'
            ) from None
    needed = [gedi.variable, *["pai"] * bool(recipe.plots), *["time"] * (len(spans) > 1)]
    if lacking := [name for name in needed if name not in table]:
        raise InputError(f"The footprints have no {lacking[0]}; give files that hold it.")

    footprints = Footprints(table, table.attrs.pop("dropped"), table.attrs.pop("files"))
    table["season"] = next(iter(spans))
    if "time" in table:
        undated = table.time.isna() & (len(spans) == 1)
        within = [span.contains(table.time.dt) | undated for span in spans.values()]
        table["season"] = np.select(within, list(spans), "")
    footprints.keep("season", table.season != "")
    footprints.keep("value", footprints.table[gedi.variable].notna())
    for season, span in spans.items():
        if (count := len(footprints.of(season))) < FEWEST_FOOTPRINTS:
            months = (
                sorted(set(table.time.dropna().dt.strftime("%Y-%m"))) if "time" in table else []
            )
            raise InputError(
                f"{count or 'No'} good GEDI footprints fall in {_called(season)} ({span}), and a "
                f"model needs {FEWEST_FOOTPRINTS}. The area's {len(table):,} are from "
                f"{', '.join(months[:24]) or 'unknown dates'}. Widen the time, months or aoi."
            )
    return footprints


def look(run: Run, layers: Layers, points: geopandas.GeoSeries) -> Seen:
    """Sample the cube, in one task for each tile that holds points."""
    with run.timed("sample"):
        parts = list(run_tasks(_looks(run, layers, points)))

    def joined(tables: Iterator[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables).reindex(points.index)

    samples = {
        season: {side: joined(part.samples[season][side] for part in parts) for side in tables}
        for season, tables in parts[0].samples.items()
    }
    return Seen(samples, joined(part.flags for part in parts) == 1)


def keep_seen(footprints: Footprints, seen: Seen) -> None:
    """Drop the footprints outside the forest or under cloud, and see that enough are left."""
    footprints.keep("mask", seen.flags.forest[footprints.table.index])
    if footprints.table.empty:
        raise InputError("The mask leaves no footprint; check its file, and its classes.")
    clear = pd.Series(False, footprints.table.index)
    for season in seen.samples:
        labels = footprints.of(season).index
        complete = [table.notna().all(axis=1) for table in seen.at(season, labels).values()]
        clear[labels] = np.all([seen.flags[season][labels], *complete], axis=0)
        if (count := int(clear[labels].sum())) < FEWEST_FOOTPRINTS <= len(labels):
            state = "too cloudy: only" if count else "wholly cloudy or missing:"
            raise InputError(
                f"The imagery of {_called(season)} is {state} {count} of its {len(labels):,} "
                "footprints lie on a clear pixel. Give it a longer time, or more years."
            )
    footprints.keep("cloud", clear)


def blocks_of(points: geopandas.GeoSeries, size: float | None) -> tuple[NDArray, float]:
    """Each point's block, and the blocks' side in metres: by default an eighth of the extent."""
    metres = points.to_crs(points.estimate_utm_crs()).get_coordinates().to_numpy()
    size = size or float(f"{max(np.ptp(metres, axis=0).max(), 1) / _BLOCKS_ACROSS:.2g}")
    return spatial_blocks(metres, size), size


def _called(season: str) -> str:
    return "the source's time" if season == ALONE else f"the {season} season"


def _looks(run: Run, layers: Layers, points: geopandas.GeoSeries) -> Iterator[Callable[[], Seen]]:
    cube, grid, options = run.drafts[CUBE], run.inputs.first.grid, run.recipe.sample
    points = points.to_crs(str(grid.crs))
    rows, columns = pixels_of(grid, points.x, points.y)
    look = functools.partial(
        _look, layers, list(run.recipe.seasons), options.features, options.windows
    )
    for tile in cube.tiles():
        top, left, height, width = tile
        inside = (
            (top <= rows) & (rows < top + height) & (left <= columns) & (columns < left + width)
        )
        if inside.any():
            read = tile_with_rim(cube, tile, int(max(options.windows) // 2))[1]
            yield functools.partial(look, read, points[inside])


def _look(
    layers: Layers,
    seasons: Sequence[str],
    features: Sequence[str] | None,
    windows: Sequence[float],
    read: Callable[[], xr.Dataset],
    points: geopandas.GeoSeries,
) -> Seen:
    tile = read()
    flags, samples = xr.Dataset({"forest": layers.forest(tile)}), {}
    for season in seasons:
        bands = layers.of(season, tile)
        flags[season] = bands.notnull().to_dataarray().any("variable")
        samples[season] = sample_features(spectral_features(bands, features), points, windows)
    return Seen(samples, sample(flags, points).reset_coords(drop=True).to_dataframe())
