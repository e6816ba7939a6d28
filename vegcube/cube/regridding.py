"""Move maps from one grid onto a window of another.

Every target pixel is placed exactly and by itself, so the result doesn't depend on the window, as
GDAL's does. The placing is worked out once and serves every date and band.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from odc.geo.geobox import GeoBox

from vegcube.cube.grid import Points, Window, cell_areas, is_geographic, project, same_crs
from vegcube.cube.kernels import resampling

Resampling = Literal["nearest", "bilinear", "cubic", "average", "mode", "sum"]

_ALIGNED = 0.01  # Grids whose pixels lie closer than this share of a pixel are the same grid.
_COARSER = 1.2  # From this ratio of pixel sides on, a target pixel gathers several source pixels.
_LATTICE = 17  # Points along each side of a window that stand for all of it.
_QUANTUM = 2.0**-20  # Positions are rounded to this, so that noise never decides a tie.


def positions(source: GeoBox, target: GeoBox, rows: ArrayLike, columns: ArrayLike) -> NDArray:
    """Where the target's (rows × columns) lie on the source, as (row and column, rows, columns)."""
    return on_grid(source, _in_crs(source.crs, target, rows, columns))


def outline(source: GeoBox, target: GeoBox, window: Window) -> NDArray:
    """The positions on the source of a coarse lattice from edge to edge of the window."""
    return positions(source, target, *_lattice(window))


class Atlas:
    """Source grids, indexed by where they lie."""

    def __init__(self, sources: Iterable[GeoBox]) -> None:
        self._by_crs = defaultdict[str, list[GeoBox]](list)
        for source in sources:
            self._by_crs[str(source.crs)].append(source)
        self._bounds = {
            crs: np.array([source.boundingbox.bbox for source in grids]).T
            for crs, grids in self._by_crs.items()
        }

    def touching(self, target: GeoBox, window: Window) -> list[GeoBox]:
        """The sources that may reach into a window of the target."""
        found = []
        for crs, sources in self._by_crs.items():
            x, y = points = _in_crs(crs, target, *_lattice(window))
            if not (known := np.isfinite(x) & np.isfinite(y)).any():
                continue
            x, y, (west, south, east, north) = x[known], y[known], self._bounds[crs]
            margin = max(np.ptp(x), np.ptp(y)) / _LATTICE
            near = (south <= y.max() + margin) & (y.min() - margin <= north)
            if not is_geographic(sources[0]):  # Longitudes wrap around.
                near &= (west <= x.max() + margin) & (x.min() - margin <= east)
            found += [one for one in compress(sources, near) if _reaches(one, target, points)]
        return found


def _reaches(source: GeoBox, target: GeoBox, lattice: Points) -> bool:
    places = on_grid(source, lattice).reshape(2, -1)
    places = places[:, np.isfinite(places).all(axis=0)]
    low, high = places.min(axis=1), places.max(axis=1)
    # Between lattice points an edge can bulge, unless both grids are in one CRS.
    slack = -_ALIGNED if same_crs(source.crs, target.crs) else (high - low) / _LATTICE**2
    return bool((high + slack > 0).all() and (low - slack < source.shape.yx).all())


@functools.lru_cache(maxsize=4096)
def footprint(source: GeoBox, target: GeoBox, window: Window) -> Window | None:
    """The part of the target's window that the source may reach; all of it across CRSs."""
    if not same_crs(source.crs, target.crs) or is_geographic(source):  # Longitudes wrap around.
        return window
    corners = positions(target, source, [0, source.height], [0, source.width]).reshape(2, -1)
    slack = _ALIGNED if shift_between(source, target, window) else 0
    top, left = np.floor(corners.min(axis=1) + slack).astype(int).tolist()
    bottom, right = np.ceil(corners.max(axis=1) - slack).astype(int).tolist()
    return Window(top, left, bottom - top, right - left).clip(window)


def shift_between(source: GeoBox, target: GeoBox, window: Window) -> Window | None:
    """The target's window in the source's pixels, if the grids differ only by whole pixels."""
    if not same_crs(source.crs, target.crs) or abs(coarsening(source, target) - 1) > _ALIGNED:
        return None
    top, left, height, width = window
    rows, columns = [top + 0.5, top + height - 0.5], [left + 0.5, left + width - 0.5]
    shifts = positions(source, target, rows, columns) - np.meshgrid(rows, columns, indexing="ij")
    shift = np.round(shifts[:, :1, :1])
    if np.abs(shifts - shift).max() > _ALIGNED:
        return None
    return Window(top + int(shift[0, 0, 0]), left + int(shift[1, 0, 0]), height, width)


def _lattice(window: Window) -> tuple[NDArray, NDArray]:
    top, left, height, width = window
    return np.linspace(top, top + height, _LATTICE), np.linspace(left, left + width, _LATTICE)


def _in_crs(crs: Any, grid: GeoBox, rows: ArrayLike, columns: ArrayLike) -> Points:
    x, y = grid.affine @ tuple(np.meshgrid(np.asarray(columns, float), np.asarray(rows, float)))
    return project(x, y, grid.crs, crs)


def on_grid(grid: GeoBox, points: Points) -> NDArray:
    """The rows and columns, from the corner, of points in the grid's CRS."""
    x, y = points
    with np.errstate(invalid="ignore"):  # Points off the grid's projection are infinite.
        if is_geographic(grid):
            middle = (grid.affine @ (grid.width / 2, 0))[0]
            x = x - 360 * np.round((x - middle) / 360)
        column, row = ~grid.affine @ (x, y)
        return np.round(np.stack([row, column]) / _QUANTUM) * _QUANTUM


def coarsening(source: GeoBox, target: GeoBox) -> float:
    """How many source pixels fit along the side of a target pixel."""
    if same_crs(source.crs, target.crs):
        return math.sqrt(abs(target.affine.determinant / source.affine.determinant))
    return math.sqrt(_largest_cell(target) / _largest_cell(source))


@functools.lru_cache(maxsize=4096)
def _largest_cell(grid: GeoBox) -> float:
    rows, columns = (np.linspace(0, size - 1, _LATTICE) for size in grid.shape)
    return float(cell_areas(grid, rows[:, None], columns).max())


class Regridder:
    """The way from a source grid to one window of a target grid.

    Read `source_window` (None if they don't meet), and call the regridder on its values.
    """

    def __init__(self, source: GeoBox, target: GeoBox, window: Window) -> None:
        self._source, self._target, self.window = source, target, window
        self.coarsens = coarsening(source, target) > _COARSER
        self._shifted = shift_between(source, target, window)
        reach = self._shifted or self._reach()
        self.source_window = reach and reach.clip(Window.whole(source))
        self.is_crop = self._shifted is not None and self._shifted == self.source_window

    def __call__(self, values: NDArray, method: Resampling, fill: float = np.nan) -> NDArray:
        """Resample one map. Only "nearest" takes values that are not float32."""
        assert self.source_window
        if self.is_crop:
            return values
        if self._shifted:
            out = np.full(self.window.shape, fill, values.dtype)
            out[self.source_window.within(self._shifted).slices] = values
            return out
        values = np.ascontiguousarray(values)
        if method == "nearest":
            index, outside = self._nearest
            out = values.take(index)
            out[outside] = fill
        elif method == "bilinear" or (method == "cubic" and not self.coarsens):
            out = np.empty(self._centres.shape[1], np.float32)
            resampling.interpolate(values, self._centres, method == "cubic", out)
        else:
            out = self.gather(values, method)[0]
        return out.reshape(self.window.shape)

    def gather(self, values: NDArray, method: Resampling) -> tuple[NDArray, NDArray]:
        """The "average", "sum" or "mode" under each cell, and the source pixels that were valid."""
        out = np.empty((2, self._centres.shape[1]), np.float32)
        values = np.ascontiguousarray(values)
        resampling.aggregate(values, self._centres, self._sides, method == "mode", out)
        value, area = out.reshape(2, *self.window.shape)
        return value * area if method == "sum" else value, area

    def _reach(self) -> Window | None:
        """The source pixels that any method may look at."""
        margin = 1 + np.nanmax(np.abs(self._sides), initial=0) if self.coarsens else 2
        rows, columns = self._halo[:, 1:-1, 1:-1]
        near = (rows > -margin) & (rows < self._source.height + margin)
        near &= (columns > -margin) & (columns < self._source.width + margin)
        if not near.any():
            return None
        top, left = (math.floor(axis[near].min() - margin) for axis in (rows, columns))
        bottom, right = (math.ceil(axis[near].max() + margin) for axis in (rows, columns))
        return Window(top, left, bottom - top, right - left)

    @functools.cached_property
    def _halo(self) -> NDArray:
        """The positions of the window's pixel centres, and of a ring around them."""
        top, left, height, width = self.window
        rows, columns = np.arange(-1, height + 1) + top, np.arange(-1, width + 1) + left
        found = positions(self._source, self._target, rows + 0.5, columns + 0.5)
        return np.where(np.isfinite(found), found, np.nan)

    @functools.cached_property
    def _centres(self) -> NDArray:
        assert self.source_window
        corner = np.reshape(self.source_window[:2], (2, 1))
        return self._halo[:, 1:-1, 1:-1].reshape(2, -1) - corner

    @functools.cached_property
    def _sides(self) -> NDArray:
        """Each cell's sides: the shorter step to a neighbour, as the longer may cross a seam."""
        halo, centre = self._halo, self._halo[:, 1:-1, 1:-1]
        steps = [
            (centre - halo[:, :-2, 1:-1], halo[:, 2:, 1:-1] - centre),
            (centre - halo[:, 1:-1, :-2], halo[:, 1:-1, 2:] - centre),
        ]
        sides = [np.where(np.abs(before) < np.abs(after), before, after) for before, after in steps]
        return np.ascontiguousarray(np.concatenate(sides).reshape(4, -1).T)

    @functools.cached_property
    def _nearest(self) -> tuple[NDArray, NDArray]:
        assert self.source_window
        rows, columns = np.floor(self._centres)
        height, width = self.source_window.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.where(inside, rows * width + columns, 0).astype(np.intp), np.flatnonzero(~inside)
