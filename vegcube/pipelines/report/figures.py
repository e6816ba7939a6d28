"""The kinds of figure that reports share, in colours that colour-blind readers can tell apart."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
import xarray as xr
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize, to_rgba
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, Transform
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from odc.geo.geobox import GeoBox

from vegcube.catalog.area import Area
from vegcube.cube.grid import LONGITUDE_LATITUDE, Window, coordinates, grid_of
from vegcube.cube.metres import is_local, moved
from vegcube.cube.regridding import Regridder

BROWN, TAN, PALE, MINT, TEAL = "#8c510a", "#dfc27d", "#f3efe2", "#80cdc1", "#01665e"
INK, NO_DATA = "#1f2a2a", "#a9aeb4"

_WIDTH = 9  # Inches.
_DOTS_PER_INCH = 150
_MAP_PIXELS = 640
_WIDE = 0.3  # Height over width.
_KILOMETRES_PER_DEGREE = 111.2


def chart(description: str, height: float = 2.8, **grid: Any) -> tuple[Figure, Any]:
    """A figure with plain axes. The description is what a screen reader says."""
    figure = Figure((_WIDTH, height), _DOTS_PER_INCH, layout="constrained")
    figure.set_label(description)
    axes = figure.subplots(**grid)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=9, colors=INK)
    return figure, axes


def over_time(axes: Axes, label: str) -> None:
    """Finish axes whose x is time."""
    locator = AutoDateLocator()
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    axes.margins(x=0)
    label_axes(axes, label)


def label_axes(axes: Axes, label: str) -> None:
    """Name the y axis, and put a legend above the axes if anything is labelled."""
    axes.set_ylabel(label, fontsize=9, parse_math=False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=5,
            frameon=False,
            fontsize=9,
            borderpad=0,
        )


def typical_place(values: xr.DataArray) -> tuple[float, float]:
    """The x and y of a map's median, so that the pixel shown flatters nothing."""
    order = np.argsort(values.values, axis=None)
    row, column = np.unravel_index(order[int(values.count()) // 2], values.shape)
    return float(values.x[column]), float(values.y[row])


def thinned(maps: xr.Dataset, side: int) -> xr.Dataset:
    """Every so many pixels of lazy maps, so that no side is longer than `side`."""
    grid = grid_of(maps)
    step = math.ceil(max(grid.shape) / side)
    maps = maps.isel(y=slice(None, None, step), x=slice(None, None, step))
    coarse = GeoBox((maps.sizes["y"], maps.sizes["x"]), grid.affine @ Affine.scale(step), grid.crs)
    return maps.assign_coords(coordinates(coarse))


class Mapper:
    """Draws maps of one grid north up, since MODIS's own projection slants most of the world."""

    def __init__(self, covered: xr.DataArray, side: int = _MAP_PIXELS) -> None:
        """`covered` is where there could be data; a gap in there is grey, and the rest blank."""
        grid = grid_of(covered)
        self._crs = None if is_local(grid.crs) else grid.crs  # A local grid is drawn as it is.
        west, south, east, north = (
            Area.of(grid.extent).geometry if self._crs else grid.extent.geom
        ).bounds
        self._stretch = 1 / math.cos(math.radians((south + north) / 2)) if self._crs else 1
        shape = np.array([(north - south) * self._stretch, east - west])
        self._aspect = shape[0] / shape[1]
        rows, columns = np.ceil(shape / shape.max() * side).astype(int).tolist()
        self.view = GeoBox.from_bbox(
            (west, south, east, north),
            LONGITUDE_LATITUDE if self._crs else grid.crs,
            shape=(rows, columns),
            tight=True,
        )
        self._extent = west, east, south, north
        self._regrid = Regridder(grid, self.view, Window.whole(self.view))
        self.covered = self.north_up(covered.astype(np.float32)) > 0

    def figure(self, description: str, panels: int = 1) -> tuple[Figure, Any]:
        """A figure whose axes fit this grid's maps: side by side, or stacked if they are wide."""
        columns = 1 if self._aspect < _WIDE and panels < 3 else min(panels, 3)
        rows = math.ceil(panels / columns)
        height = np.clip((_WIDTH / columns - 0.6) * self._aspect, 0.8, 4.4 if rows == 1 else 3.2)
        return chart(description, rows * (height + 1.1), nrows=rows, ncols=columns, sharey=True)

    def values(
        self,
        axes: Axes,
        data: xr.DataArray,
        label: str,
        cmap: str,
        vmin: float | None = None,
        vmax: float | None = None,
    ) -> None:
        """A map with a colour bar. By default the colours span the values."""
        scale = ScalarMappable(Normalize(vmin, vmax), cmap)
        self._draw(axes, data, scale)
        place = axes.inset_axes((-1.3, -0.42, 2.6, 0.11), transform=_inches_below(axes))
        bar = axes.figure.colorbar(scale, place, orientation="horizontal", ticks=MaxNLocator(5))
        bar.set_label(label, fontsize=9, parse_math=False, labelpad=2)
        place.tick_params(labelsize=8)

    def classes(
        self, axes: Axes, data: xr.DataArray, legend: Mapping[int, tuple[str, str]]
    ) -> None:
        """A map of classes; the legend gives each code's name and colour, in rising order."""
        names, colours = zip(*legend.values(), strict=True)
        edges = [code - 0.5 for code in legend] + [max(legend) + 0.5]
        scale = ScalarMappable(BoundaryNorm(edges, len(legend)), ListedColormap(colours))
        self._draw(axes, data, scale)
        axes.legend(
            [Patch(facecolor=colour, edgecolor=NO_DATA) for colour in colours],
            names,
            loc="upper center",
            bbox_to_anchor=(0, -0.18),
            bbox_transform=_inches_below(axes),
            ncols=3 if len(names) < 4 else 2,
            frameon=False,
            fontsize=8.5,
        )

    def place(self, points: np.ndarray) -> np.ndarray:
        """Where rows of x and y in the grid's CRS lie on the axes."""
        if not self._crs:
            return points
        longitude, latitude = moved(points, self._crs, LONGITUDE_LATITUDE).T
        west = self._extent[0] - 90
        return np.column_stack([west + (longitude - west) % 360, latitude])

    def outlines(self, axes: Axes, polygons: Any) -> None:
        """Draw the edges of polygons that are in the grid's CRS."""
        rings = shapely.get_rings(shapely.get_parts(polygons))
        lines = [self.place(shapely.get_coordinates(ring)) for ring in rings]
        axes.add_collection(LineCollection(lines, colors=INK, linewidths=0.5), autolim=False)

    def _draw(self, axes: Axes, data: xr.DataArray, scale: ScalarMappable) -> None:
        # One image of bytes is resampled several times as fast as two of floats.
        values = np.ma.masked_invalid(self.north_up(data))
        picture = scale.to_rgba(values, bytes=True)
        picture[self.covered & values.mask] = 255 * np.array(to_rgba(NO_DATA))
        axes.imshow(picture, extent=self._extent, aspect=self._stretch, interpolation="nearest")
        for axis, sides in (axes.xaxis, "EW"), (axes.yaxis, "NS"):
            axis.set_major_locator(MaxNLocator(4))
            axis.set_major_formatter(functools.partial(_bearing, sides) if self._crs else "{x:.0f}")
        axes.tick_params(labelsize=8)
        self._scale_bar(axes)

    def _scale_bar(self, axes: Axes) -> None:
        per_degree = _KILOMETRES_PER_DEGREE / self._stretch if self._crs else 1e-3
        quarter = (self._extent[1] - self._extent[0]) * per_degree / 4
        power = 10 ** math.floor(math.log10(quarter))
        length = max(step * power for step in (1, 2, 5) if step * power <= quarter)
        bar = AnchoredSizeBar(
            axes.transData,
            length / per_degree,
            f"{length:g} km",
            "lower right",
            fontproperties={"size": 8},
            pad=0.3,
        )
        bar.patch.set(alpha=0.75, linewidth=0)
        axes.add_artist(bar)

    def north_up(self, data: xr.DataArray) -> np.ndarray:
        assert self._regrid.source_window
        return self._regrid(data.values[self._regrid.source_window.slices], "nearest")


def _inches_below(axes: Any) -> Transform:
    """Inches from the middle of the axes' lower edge, so that keys keep their size on any map."""
    return axes.figure.dpi_scale_trans + ScaledTranslation(0.5, 0, axes.transAxes)


def _bearing(sides: str, degrees: float, place: int) -> str:
    degrees = (degrees + 180) % 360 - 180
    return f"{abs(round(degrees, 6)):.8g}°{sides[int(degrees < 0)]}"
