"""Where a source's values lie: on a grid, at sites, or at one place."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog.formats.cf import decimals, grid_in, is_latitude, is_longitude
from vegcube.cube.grid import LONGITUDE_LATITUDE, Window, is_geographic
from vegcube.cube.regridding import shift_between

_OVERLAP = 8  # Columns that a global grid repeats at each side, to be interpolated across its seam.


@dataclass(frozen=True)
class Lattice:
    """A file's cells as a north-up grid with rising longitudes, and the way back to the file's."""

    grid: GeoBox
    columns: int  # How many the file has.
    roll: int = 0  # The file's column that is the grid's first.
    south_first: bool = False

    @classmethod
    def of(cls, grid: GeoBox, roll: int = 0) -> "Lattice":
        if south_first := grid.affine.e > 0:
            grid = grid.flipy()
        return cls(grid, grid.width, roll, south_first)

    def around(self, longitude: float) -> "Lattice":
        """The same cells, numbered so that no seam lies near a longitude."""
        if not is_geographic(self.grid):
            return self
        middle, step = (self.grid.affine @ (self.columns / 2, 0))[0], self.grid.affine.a
        turns = round((longitude - middle) / 360)
        moved = round((longitude - middle - 360 * turns) / step) if self.is_global else 0
        affine = Affine.translation(360 * turns + moved * step, 0) @ self.grid.affine
        grid = GeoBox(self.grid.shape, affine, self.grid.crs)
        return dataclasses.replace(self, grid=grid, roll=self.roll + moved)

    def overlapping(self) -> "Lattice":
        if not self.is_global:
            return self
        return dataclasses.replace(self, grid=self.grid.pad(_OVERLAP, 0), roll=self.roll - _OVERLAP)

    @property
    def is_global(self) -> bool:
        return is_geographic(self.grid) and abs(360 / self.grid.affine.a - self.columns) < 0.1

    def in_file(self, window: Window) -> tuple[slice, NDArray[np.intp]]:
        """A window's rows in the file's order, and each of its columns."""
        top = self.grid.height - window.top - window.height if self.south_first else window.top
        columns = (self.roll + window.left + np.arange(window.width)) % self.columns
        return slice(top, top + window.height), columns

    def matches(self, other: "Lattice") -> bool:
        """Whether two files have the same cells in the same order, but for rounding."""
        if other is self:
            return True
        if (other.grid.shape, other.roll) != (self.grid.shape, self.roll):
            return False
        whole = Window.whole(self.grid)
        is_aligned = other.grid == self.grid or shift_between(other.grid, self.grid, whole) == whole
        return is_aligned and other.south_first == self.south_first


def lattice_in(y: xr.Variable, x: xr.Variable, mapping: Mapping[Any, Any], source: str) -> Lattice:
    """The lattice of a file's coordinates. Thousands of files that share them share the work."""
    return _lattice(_Coordinates(y, x, mapping, source))


@dataclass
class _Coordinates:
    y: xr.Variable
    x: xr.Variable
    mapping: Mapping[Any, Any]
    source: str

    @functools.cached_property
    def _key(self) -> Hashable:
        axes = [(axis.dims, axis.values.tobytes(), str(axis.attrs)) for axis in (self.y, self.x)]
        return *axes, str(self.mapping)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Coordinates) and self._key == other._key


@functools.lru_cache(maxsize=64)
def _lattice(given: _Coordinates) -> Lattice:
    y, x, mapping, roll = given.y, given.x, dict(given.mapping), 0
    if is_latitude(y.dims[0], y.attrs):
        # A region that straddles the file's seam has its western part last.
        steps = np.diff(x.values)
        if steps.size > 1 and steps.max() > 10 * np.median(steps) > 0:
            roll = int(steps.argmax()) + 1
        longitudes = np.unwrap(np.roll(decimals(x.values), -roll), period=360)
        x = xr.Variable(x.dims, longitudes)
        # GRIB's sphere is only the model's; its coordinates are the usual ones.
        side = abs(np.diff(longitudes if x.size > 1 else decimals(y.values)).mean())
        crs = pyproj.CRS(LONGITUDE_LATITUDE).to_wkt()
        mapping = {"crs_wkt": crs, "GeoTransform": f"0 {side} 0 0 0 {-side}"}
    coords = {"y": ("y", y.values, y.attrs), "x": ("x", x.values, x.attrs)}
    cells = xr.Variable(("y", "x"), np.broadcast_to(0, (y.size, x.size)))
    file = xr.Dataset({"weather": cells, "spatial_ref": ((), 0, mapping)}, coords)
    return Lattice.of(grid_in(file, file["weather"], given.source), roll)


def sites_in(file: xr.Dataset, dims: tuple[Hashable, ...]) -> xr.Dataset:
    """The labels and positions of a dimension of sites, or of one place if there is none."""
    names = [
        name
        for name, data in file.variables.items()
        if (data.dims == dims or data.size == 1)
        and (name in dims or is_latitude(name, data.attrs) or is_longitude(name, data.attrs))
    ]
    coords = {name: file.variables[name].load() for name in names}
    return xr.Dataset(
        coords={
            name: data if data.dims == dims else data.squeeze() for name, data in coords.items()
        }
    ).drop_encoding()


def positions_of(sites: xr.Dataset) -> tuple[NDArray | None, NDArray | None]:
    """The sites' longitudes and latitudes, where they are given."""
    longitudes, latitudes = (
        next(
            (np.ravel(data) for name, data in sites.coords.items() if test(name, data.attrs)), None
        )
        for test in (is_longitude, is_latitude)
    )
    return longitudes, latitudes
