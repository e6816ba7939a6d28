"""What the job does to each tile."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.gedi.shots import Variable
from vegcube.cube.areas import pixel_areas
from vegcube.models.mapping import map_attributes
from vegcube.models.structure.model import StructureModel
from vegcube.models.structure.understory import CanopyGain, understory_density

UNDERSTORY = "understory"


@dataclass(frozen=True)
class Layers:
    """Where a tile of the cube keeps each season's bands, and the mask."""

    names: Mapping[str, Mapping[Hashable, Hashable]]
    classes: list[int] | None

    def of(self, role: str, tile: xr.Dataset) -> xr.Dataset:
        return xr.Dataset({own: tile[name] for own, name in self.names[role].items()})

    def forest(self, tile: xr.Dataset) -> xr.DataArray:
        if "mask" not in self.names:
            return xr.ones_like(next(iter(tile.values())), bool).drop_attrs(deep=False)
        (codes,) = self.of("mask", tile).values()
        present = codes.notnull() & (codes != codes.attrs.get("nodata", np.nan))
        return present & (codes.isin(self.classes) if self.classes else codes != 0)


@dataclass(frozen=True)
class Analysis:
    """The fitted models by season, and all else that the maps depend on."""

    layers: Layers
    models: Mapping[str, StructureModel]
    names: Mapping[str, str]  # Of each season's map.
    variable: Variable
    gain: CanopyGain | None  # Without it there is no understory map.
    edges: Mapping[str, NDArray]  # Of each map's histogram.

    @property
    def level(self) -> float:
        return next(iter(self.models.values())).level

    @property
    def settings(self) -> object:
        """What a tile's result depends on, besides the tile and the models."""
        bins = {name: edges.tolist() for name, edges in self.edges.items()}
        return self.layers, self.names, self.gain, bins

    def __call__(self, rimmed: xr.Dataset) -> xr.Dataset:
        inside = rimmed.attrs.get("inside")
        return self._with_totals(self._maps(rimmed).isel(inside.indexers if inside else {}))

    def _maps(self, tile: xr.Dataset) -> xr.Dataset:
        """Each season's map with its limits, and the understory's."""
        forest = self.layers.forest(tile)
        found = {
            self.names[season]: model.map(self.layers.of(season, tile), where=forest)
            for season, model in self.models.items()
        }
        found = {name: maps.compute(scheduler="sync") for name, maps in found.items()}
        if self.gain:
            growing, dormant = found.values()
            found[UNDERSTORY] = understory_density(growing, dormant, self.gain, level=self.level)
        layers = {}
        for name, maps in found.items():
            for part, layer in maps.items():
                key = name if part == "prediction" else f"{name}_{part}"
                layers[key] = layer.drop_attrs(deep=False).assign_attrs(
                    self._attributes(name)[part]
                )
        return xr.Dataset(layers)

    def _with_totals(self, maps: xr.Dataset) -> xr.Dataset:
        """Add each map's histogram by area, and other sums that the report needs."""
        areas = pixel_areas(maps).values.astype(float)
        totals: dict[str, Any] = {}
        for name, edges in self.edges.items():
            seen = np.isfinite(maps[name].values)
            values, area = maps[name].values[seen], areas[seen]
            applicable = maps[f"{name}_applicable"].values[seen]
            sums = [area.sum(), *((area * part).sum() for part in (values, values < 0, applicable))]
            totals[f"{name}_totals"] = "total", sums
            bins = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=area)[0]
            totals[f"{name}_histogram"] = "bin", bins
        return maps.assign(totals).assign_coords(total=["area", "sum", "negative", "applicable"])

    def _attributes(self, name: str) -> dict[Hashable, dict[str, Any]]:
        title, units, _ = self.variable
        season = name.partition("_")[2]
        title = "understory density" if name == UNDERSTORY else title + f", {season}" * bool(season)
        return map_attributes(title, units, self.level)
