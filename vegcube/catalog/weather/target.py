"""Where the weather is wanted, and which of a source's cells that takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog.area import Outline
from vegcube.catalog.target import choose_grid, misses
from vegcube.catalog.weather.options import Options
from vegcube.catalog.weather.places import Lattice, positions_of
from vegcube.catalog.weather.reading import Cells, same_place
from vegcube.catalog.weather.series import Series
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE, Window, project
from vegcube.cube.regridding import Atlas, positions, shift_between

_LATTICE = 129  # Points along each side of a window that stand for all of it.


@dataclass(frozen=True)
class Target:
    """A grid, with each series' lattice numbered to suit it; or else some of the source's sites."""

    whole: Window
    grid: GeoBox | None = None
    outline: Outline | None = None
    lattices: Mapping[str, Lattice] | None = None
    sites: xr.Dataset | None = None
    kept: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, series: Mapping[str, Series], options: Options) -> "Target":
        first, *others = (one.first for one in series.values())
        for other in others:
            on_grids = isinstance(first.place, Lattice) and isinstance(other.place, Lattice)
            if not (on_grids or same_place(first, other)):
                raise InputError(f"{first.file} and {other.file} differ in their sites; part them.")
        if not isinstance(first.place, Lattice):
            return _at_sites(first.place, options)
        places = {name: one.first.place for name, one in series.items()}
        return _on_grid(
            {name: one for name, one in places.items() if isinstance(one, Lattice)}, options
        )

    def cells(self, name: str, window: Window) -> tuple[Cells, Lattice | None, Window | None]:
        """What a series must read for a window: in its file, and on its lattice."""
        if not (self.grid and self.lattices):
            assert self.kept is not None
            return Cells(slice(0, 1), self.kept), None, None
        lattice = self.lattices[name]
        reach = _reach(lattice.grid, self.grid, window)
        return Cells(*lattice.in_file(reach or Window(0, 0, 1, 1))), lattice, reach


def _on_grid(places: Mapping[str, Lattice], options: Options) -> Target:
    area, grid = options.area, options.grid
    if grid is None:
        finest = min(places.values(), key=lambda place: abs(place.grid.affine.determinant))
        grid = finest.around(sum(area.geometry.bounds[::2]) / 2 if area else 0).grid
        grid = choose_grid([grid], area, grid.crs, None) if area else grid
    middle, _ = project(
        *(grid.affine @ (grid.width / 2, grid.height / 2)), grid.crs, LONGITUDE_LATITUDE
    )
    longitude = float(np.nan_to_num(middle, posinf=0, neginf=0))
    lattices = {name: place.around(longitude).overlapping() for name, place in places.items()}
    whole, sources = Window.whole(grid), [lattice.grid for lattice in lattices.values()]
    outline = Outline.of(area, grid) if area and area.masks else None
    is_empty = outline and outline.near(whole).geometry.is_empty
    if is_empty or not Atlas(sources).touching(grid, whole):
        raise misses(area, sources)
    return Target(whole, grid, outline, lattices)


def _at_sites(sites: xr.Dataset, options: Options) -> Target:
    longitudes, latitudes = positions_of(sites)
    kept = np.arange(max(sites.sizes.values(), default=1))
    if options.grid:
        raise InputError("This weather is at sites, not on a grid; leave out like.")
    if area := options.area:
        if longitudes is None or latitudes is None:
            raise InputError("This weather has no longitudes and latitudes; leave out the aoi.")
        west = area.geometry.bounds[0]
        east_of_it = np.round((longitudes.astype(float) - west) % 360 + west, 5)
        kept = kept[shapely.intersects_xy(area.geometry, east_of_it, latitudes)]
        if not kept.size:
            raise InputError(f"No site lies in the aoi {area}; put longitude before latitude.")
    return Target(
        Window(0, 0, 1, kept.size), sites=sites.isel(dict.fromkeys(sites.dims, kept)), kept=kept
    )


def _reach(source: GeoBox, target: GeoBox, window: Window) -> Window | None:
    """The source's cells that any part of a window may need, without placing all its pixels."""
    if shifted := shift_between(source, target, window):
        return shifted.clip(Window.whole(source))
    rows, columns = (
        np.linspace(run.start, run.stop, min(_LATTICE, run.stop - run.start + 1))
        for run in window.slices
    )
    places = np.ma.masked_invalid(positions(source, target, rows, columns))
    if not places.count():
        return None
    stride = sum(np.abs(np.diff(places, axis=axis)).filled(0).max() for axis in (1, 2))
    (top, bottom), (left, right) = (
        (math.floor(axis.min() - stride - 2), math.ceil(axis.max() + stride + 2)) for axis in places
    )
    return Window(top, left, bottom - top, right - left).clip(Window.whole(source))
