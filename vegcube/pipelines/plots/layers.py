"""Inputs at plot size. One function gives a layer's value at the plots and at the map's cells."""

import dataclasses
import functools
import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog.plan import Plan
from vegcube.cube.discs import cell_centres, read_discs
from vegcube.cube.draft import Outcome, Task, fingerprint
from vegcube.cube.grid import Window, coordinates
from vegcube.cube.layout import Chunks, placeholder
from vegcube.cube.measurements import is_labelled_code
from vegcube.cube.metres import moved
from vegcube.cube.terrain import terrain
from vegcube.pipelines.plots.survey import ZONE, Polygons

_BLOCK_VALUES = 2**25  # Of a source at once.


@dataclass
class Layers:
    """An input as the runner plans it. Each task's receipt holds the values of its own plots."""

    grid: GeoBox
    plots: NDArray  # Rows of x and y in the grid's CRS.
    notes: list[str] = field(default_factory=list, kw_only=True)

    description = ""
    outline = period = last_day = None
    scenes = superseded = skipped = ()
    bytes_to_read = 0

    def variables(self) -> dict[str, dict[str, Any]]:
        """Each variable's attributes. With no compartments, the whole map is one."""
        return {ZONE: {}}

    def at(self, points: NDArray, log: dict[str, list]) -> pd.DataFrame:
        return pd.DataFrame({ZONE: np.zeros(len(points))})

    def settings(self) -> object:
        """All that `at` depends on."""
        return None

    @property
    def template(self) -> xr.Dataset:
        empty = placeholder(self.grid.shape.yx, "float32")
        variables = {name: (("y", "x"), empty, attrs) for name, attrs in self.variables().items()}
        return xr.Dataset(variables, coordinates(self.grid), {"Conventions": "CF-1.10"})

    def gaps(self) -> list[str]:
        return []

    def tasks(self, chunks: Chunks) -> list[Task]:
        columns, rows = ~self.grid.affine @ tuple(self.plots.T)
        # A plot beyond the map is left to the nearest tile.
        rows, columns = rows.clip(0, self.grid.height - 1), columns.clip(0, self.grid.width - 1)
        settings = fingerprint(self.settings(), self.grid.affine[:6], self.grid.crs, chunks)
        tasks = []
        for window in Window.whole(self.grid).split(chunks["y"], chunks["x"]):
            top, left, height, width = window
            own = (
                (top <= rows) & (rows < top + height) & (left <= columns) & (columns < left + width)
            )
            own = np.flatnonzero(own)
            name = fingerprint(settings, window, own.tolist(), self.plots[own].tolist())
            tasks.append(
                Task(name, window, slice(None), functools.partial(self._fill, window, own))
            )
        return tasks

    def _fill(self, window: Window, own: NDArray) -> Outcome:
        cells, log = cell_centres(self.grid[window.slices]), {"notes": [], "skipped": list[str]()}
        found = self.at(np.vstack([cells, self.plots[own]]), log).astype(np.float32)
        values = {
            name: found[name].to_numpy()[: len(cells)].reshape(window.shape) for name in found
        }
        plots = {"rows": own.tolist(), "values": found[len(cells) :].to_numpy().tolist()}
        return Outcome(values, log | {"plots": plots}, complete=not log["skipped"])


@dataclass
class PolygonLayers(Layers):
    """The columns of the polygon at each centre."""

    polygons: Polygons

    def variables(self) -> dict[str, dict[str, Any]]:
        columns = self.polygons.predictors
        classes = {
            name: {
                "flag_values": list(range(len(labels))),
                "flag_meanings": " ".join("_".join(label.split()) for label in labels),
            }
            for name, labels in columns.categories.items()
        }
        return {name: classes.get(name, {}) for name in columns.table}

    def at(self, points: NDArray, log: dict[str, list]) -> pd.DataFrame:
        return self.polygons.at(points)

    def settings(self) -> object:
        shapes = hashlib.blake2b(b"".join(shapely.to_wkb(self.polygons.shapes))).hexdigest()
        return shapes, self.polygons.predictors.table.to_csv()


@dataclass
class RasterLayers(Layers):
    """Means over a plot's disc and over all dates, from the source's own pixels."""

    source: Plan
    radius: float
    is_elevation: bool

    def __post_init__(self) -> None:
        for name in "notes", "scenes", "skipped", "superseded", "bytes_to_read":
            setattr(self, name, getattr(self.source, name))
        self._gaps = self.source.gaps()
        self._variables = {str(name): one.attrs for name, one in self._maps(self.source).items()}
        whole = next(self.source.column(Window.whole(self.source.grid), len(self.source.time) or 1))
        self._settings = self.source.fingerprint(whole, {}), self.radius, self.is_elevation
        # A plan's caches go by the identity of objects, which doesn't travel to workers.
        self.source = dataclasses.replace(self.source)

    def variables(self) -> dict[str, dict[str, Any]]:
        return self._variables

    def settings(self) -> object:
        return self._settings

    def gaps(self) -> list[str]:
        return self._gaps

    def at(self, points: NDArray, log: dict[str, list]) -> pd.DataFrame:
        read = functools.partial(self._read, source := dataclasses.replace(self.source), log)
        points = moved(points, self.grid.crs, self.source.grid.crs)
        return read_discs(read, self._maps(source), points, self.radius)

    def _maps(self, source: Plan) -> xr.Dataset:
        """What `_read` gives, for the source's whole grid and without values."""
        maps = source.template.isel(time=0, drop=True, missing_dims="ignore")
        if not self.is_elevation:
            return maps
        heights = next(iter(maps.values()))
        layers = terrain(heights[:2, :2]).items()
        return xr.Dataset(
            {name: (one.dims, heights.data, one.attrs) for name, one in layers}, maps.coords
        )

    def _read(self, source: Plan, log: dict[str, list], window: Window) -> xr.Dataset:
        top, left, height, width = window
        wider = Window(top - 1, left - 1, height + 2, width + 2).clip(Window.whole(source.grid))
        assert wider  # Slope needs each pixel's neighbours.
        template = source.template.isel({"time": 0, **wider.indexers}, missing_dims="ignore")
        totals, counts = np.zeros((2, len(template), *wider.shape), np.float32)
        classes = [is_labelled_code(layer) for layer in template.values()]
        for block in source.column(wider, max(1, _BLOCK_VALUES // totals.size)):
            outcome = source.reader(block)
            for key, found in log.items():
                found += set(outcome.summary[key]) - set(found)
            for total, count, is_class, name in zip(totals, counts, classes, template, strict=True):
                for values in outcome.values[name]:
                    seen = np.isfinite(values) & ~(is_class & (count > 0))  # The first class stays.
                    np.add(total, values, out=total, where=seen)
                    count += seen
        means = totals / np.where(counts > 0, counts, np.float32(np.nan))
        maps = template.copy(data=dict(zip(template, means, strict=True)))
        maps = terrain(next(iter(maps.values()))) if self.is_elevation else maps
        return maps.isel(window.within(wider).indexers)
