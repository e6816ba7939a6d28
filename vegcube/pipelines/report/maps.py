"""The maps of a report, and the figures of maps that jobs share."""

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
from vegcube.cube.trends import CATEGORIES
from vegcube.pipelines.report.figures import (
    BROWN,
    INK,
    MINT,
    NO_DATA,
    TEAL,
    WIDTH,
    panels,
    thinned_points,
)

TRENDS = {
    code: (name.replace("_", " ").capitalize(), colour)
    for (code, name), colour in zip(
        CATEGORIES.items(), (BROWN, "#eddcae", "#ffffff", "#c7eae5", TEAL), strict=True
    )
}

_MAP_PIXELS = 640
_WIDE = 0.3  # Height over width.
_THINNEST = 1 / 16  # A thinner area is drawn wider than it is, or it would be a mere line.
_KILOMETRES_PER_DEGREE = 111.2


def typical_place(values: xr.DataArray) -> tuple[float, float]:
    """The x and y of a map's median, so that the pixel shown flatters nothing."""
    order = np.argsort(values.values, axis=None)
    row, column = np.unravel_index(order[int(values.count()) // 2], values.shape)
    return float(values.x[column]), float(values.y[row])


def usual_range(data: xr.DataArray) -> tuple[float, float]:
    """The range of a map but for a few wild cells, which shouldn't take up the colours."""
    values = data.values[np.isfinite(data.values)]
    low, high = np.quantile(values, [0.005, 0.995]) if values.size else (0, 0)
    return float(low), float(max(high, low + 1e-3 * abs(low)) if low or high else 1)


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
        shape = shape.clip(_THINNEST * shape.max())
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

    def figure(self, description: str, count: int = 2) -> tuple[Figure, list[Axes]]:
        """A figure whose axes fit this grid's maps: side by side, or stacked if they are wide."""
        columns = 1 if self._aspect < _WIDE and count < 3 else min(count, 3)
        tallest = 4.4 if count == columns else 3.2
        height = np.clip((WIDTH / columns - 0.6) * self._aspect, 0.8, tallest)
        return panels(description, count, height + 1.25, columns, sharey=True)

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
        scale.set_array(np.ma.masked_invalid(data.values))
        place = axes.inset_axes((-1.3, -0.42, 2.6, 0.11), transform=_inches_below(axes))
        bar = axes.figure.colorbar(scale, place, orientation="horizontal", ticks=MaxNLocator(5))
        bar.set_label(label, fontsize=9, parse_math=False, labelpad=2)
        place.tick_params(labelsize=8)
        self._draw(axes, data, scale)  # After the bar, which widens a range of one value.

    def change(
        self, axes: Axes, data: xr.DataArray, label: str, reach: float | None = None
    ) -> None:
        """A map of gains and losses, up to `reach` each way."""
        reach = reach or usual_range(abs(data))[1]
        self.values(axes, data, label, "BrBG", -reach, reach)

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

    def dots(
        self, axes: Axes, points: np.ndarray, size: float, colours: Any = INK, **style: Any
    ) -> None:
        """Mark rows of x and y that are in the grid's CRS."""
        axes.set_autoscale_on(False)
        x, y = self._place(points).T
        axes.scatter(x, y, size, colours, **style)

    def _place(self, points: np.ndarray) -> np.ndarray:
        """Where rows of x and y in the grid's CRS lie on the axes."""
        if not self._crs:
            return points
        longitude, latitude = moved(points, self._crs, LONGITUDE_LATITUDE).T
        west = np.mean(self._extent[:2]) - 180
        return np.column_stack([west + (longitude - west) % 360, latitude])

    def outlines(self, axes: Axes, polygons: Any) -> None:
        """Draw the edges of polygons that are in the grid's CRS."""
        rings = shapely.get_rings(shapely.get_parts(polygons))
        lines = [self._place(shapely.get_coordinates(ring)) for ring in rings]
        axes.add_collection(LineCollection(lines, colors=INK, linewidths=0.5), autolim=False)

    def _draw(self, axes: Axes, data: xr.DataArray, scale: ScalarMappable) -> None:
        # One image of bytes is resampled several times as fast as two of floats.
        values = np.ma.masked_invalid(self.north_up(data))
        picture = scale.to_rgba(values, bytes=True)
        picture[self.covered & values.mask] = 255 * np.array(to_rgba(NO_DATA))
        axes.imshow(picture, extent=self._extent, aspect="auto", interpolation="nearest")
        axes.set_box_aspect(self._aspect)
        for axis, sides, slimness in (
            (axes.xaxis, "EW", self._aspect),
            (axes.yaxis, "NS", 1 / self._aspect),
        ):
            axis.set_major_locator(MaxNLocator(4 if slimness < 1 / _WIDE else 1, min_n_ticks=1))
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


def trend_maps(
    mapper: Mapper, slope: xr.DataArray, category: xr.DataArray, of: str, reach: float | None = None
) -> Figure:
    """A trend's yearly slope, shown by the decade up to a yearly `reach`, and its categories."""
    figure, (left, right) = mapper.figure(f"Maps of the slope and the category of trends in {of}")
    mapper.change(left, 10 * slope, f"{of}, change a decade", reach and 10 * reach)
    mapper.classes(right, category, TRENDS)
    return figure


def trust_maps(
    mapper: Mapper, maps: xr.Dataset, level: float, units: str, points: np.ndarray
) -> Figure:
    """The width from `lower` to `upper`, and what is `applicable`, with the training points."""
    figure, (left, right) = mapper.figure("The interval's width, and the area of applicability")
    width, label = maps.upper - maps.lower, f"Width of the {level:.0%} interval"
    label = f"{label} ({units})" if units else label
    mapper.values(left, width, label, "Purples", 0, usual_range(width)[1])
    mapper.classes(right, maps.applicable, {0: ("Guessing", BROWN), 1: ("Applicable", MINT)})
    mapper.dots(right, thinned_points(points), 2, linewidths=0, alpha=0.7)
    return figure


def _inches_below(axes: Any) -> Transform:
    """Inches from the middle of the axes' lower edge, so that keys keep their size on any map."""
    return axes.figure.dpi_scale_trans + ScaledTranslation(0.5, 0, axes.transAxes)


def _bearing(sides: str, degrees: float, place: int) -> str:
    degrees = (degrees + 180) % 360 - 180
    return f"{abs(round(degrees, 6)):.8g}°{sides[int(degrees < 0)]}"
