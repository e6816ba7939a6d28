"""The area of interest, from whatever people have it in."""

import functools
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import rasterio.session
import shapely
import shapely.affinity
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from odc.geo.geom import BoundingBox, Geometry

from vegcube.catalog.vectors import read_layers
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE, Window, is_geographic, project

_BENDS = 200  # Edges are cut into pieces of this fraction of the area, to bend with a projection.
_RASTERIZING = threading.Lock()  # rasterio swaps the warning filters meanwhile, in all threads.


@dataclass(frozen=True)
class Area:
    """A geometry in degrees. Across the antimeridian its longitudes run on past 180."""

    geometry: shapely.Geometry
    masks: bool = True  # A box only sets the extent.

    @classmethod
    def of(cls, aoi: Any) -> "Area":
        """Read a lon/lat box, a geometry, GeoJSON, a GeoDataFrame or a vector file."""
        if isinstance(aoi, Area):
            return aoi
        if isinstance(aoi, BoundingBox):
            aoi = aoi.polygon if aoi.crs else tuple(aoi)
        if isinstance(aoi, str) and re.fullmatch(r"[-+\d.,\s]+", aoi):
            aoi = [float(number) for number in re.findall(r"[-+\d.]+", aoi)]
        if isinstance(aoi, list | tuple | np.ndarray) and all(
            isinstance(side, Real) for side in aoi
        ):
            return cls(_in_degrees([_box(aoi)], None), masks=False)
        parts = [
            _in_degrees(geometries, crs) for geometries, crs in _layers(aoi) if len(geometries)
        ]
        geometry = _keep_together(shapely.union_all(parts))
        if geometry.is_empty:
            raise InputError("The aoi holds no geometry; check the file or the selection.")
        return cls(geometry)

    @property
    def crosses_antimeridian(self) -> bool:
        return self.geometry.bounds[2] > 180

    def boxes(self) -> list[tuple[float, float, float, float]]:
        """Bounds for a catalogue search, one on each side of the antimeridian."""
        west, south, east, north = self.geometry.bounds
        if self.crosses_antimeridian:
            return [(west, south, 180, north), (-180, south, east - 360, north)]
        return [(west, south, east, north)]

    def on(self, grid: GeoBox) -> shapely.Geometry:
        """The area in a grid's columns and rows."""

        def to_pixels(points: NDArray) -> NDArray:
            x, y = project(points[:, 0], points[:, 1], LONGITUDE_LATITUDE, grid.crs)
            if is_geographic(grid):
                x = np.unwrap(x, period=360) if self.crosses_antimeridian else x
                middle = (grid.affine @ (grid.width / 2, 0))[0]
                x = x - 360 * np.round(((x.min() + x.max()) / 2 - middle) / 360)
            if not np.isfinite([x, y]).all():
                raise InputError(
                    f"The aoi {self} lies outside the projection; check it, or give crs."
                )
            return np.column_stack(~grid.affine @ (x, y))

        return shapely.transform(self.geometry, to_pixels)

    def __str__(self) -> str:
        return "({:.3f}, {:.3f}, {:.3f}, {:.3f})".format(*self.geometry.bounds)


@dataclass(frozen=True)
class Outline:
    """The pixels that count: those whose centres lie in a geometry of columns and rows."""

    geometry: shapely.Geometry
    touching: bool  # A point, a line or a tiny field takes every pixel that it touches instead.

    @classmethod
    def of(cls, area: Area, grid: GeoBox) -> "Outline":
        geometry = shapely.make_valid(area.on(grid))
        return cls(geometry, geometry.area < 2)

    def near(self, window: Window) -> "Outline":
        """Only the part that decides a window, which is all that its task needs to be sent."""
        top, left, height, width = window
        box = shapely.box(left - 1, top - 1, left + width + 1, top + height + 1)
        return Outline(self.geometry.intersection(box), self.touching)

    def inside(self, window: Window) -> NDArray[np.bool_]:
        if self.geometry.is_empty:
            return np.zeros(window.shape, bool)
        corner = rasterio.Affine.translation(window.left, window.top)
        parts = shapely.get_parts(self.geometry)
        # Without a session, rasterio would start one of boto3's for every mask.
        with _RASTERIZING, rasterio.Env(session=rasterio.session.DummySession()):
            return ~rasterio.features.geometry_mask(parts, window.shape, corner, self.touching)


def _box(sides: Any) -> shapely.Geometry:
    if len(sides) != 4 or sides[1] > sides[3]:
        raise InputError(f"Give the aoi's box as west, south, east, north, not {list(sides)}.")
    west, south, east, north = map(float, sides)
    if west > east and not (west > 0 > east and abs(west) + abs(east) > 180):
        raise InputError(f"The aoi's west, {west}, lies east of its east, {east}; swap them.")
    return shapely.box(west, south, east + 360 * (west > east), north)


def _layers(aoi: Any) -> list[tuple[Any, Any]]:
    """The aoi's geometries, in groups that share a CRS."""
    if isinstance(aoi, str) and re.match(r"\s*(MULTI)?(POLYGON|POINT|LINESTRING)\s*Z?\s*\(", aoi):
        aoi = shapely.from_wkt(aoi, on_invalid="ignore")
    if isinstance(aoi, list | tuple | np.ndarray):
        return [layer for part in aoi for layer in _layers(part)]
    if isinstance(aoi, str | os.PathLike):
        tables = read_layers(Path(aoi).expanduser(), "aoi", columns=[])
        return [(table.geometry.values, table.crs) for table in tables]
    if isinstance(aoi, Geometry):
        return [([aoi.geom], aoi.crs)]
    if hasattr(aoi, "to_crs"):
        return [(aoi.geometry.values, aoi.crs)]
    document = getattr(aoi, "__geo_interface__", aoi)
    if not isinstance(document, Mapping):
        raise InputError(
            f"Give the aoi as a lon/lat box, a geometry or a vector file, not {type(aoi).__name__}."
        )
    features = document.get("features", [document])
    shapes = filter(None, (feature.get("geometry", feature) for feature in features))
    crs = (document.get("crs") or {}).get("properties", {}).get("name")  # As older GeoJSON has it.
    try:
        return [([shapely.geometry.shape(shape) for shape in shapes], crs)]
    except (AttributeError, KeyError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(f"The aoi is not a GeoJSON geometry: {error}") from None


def _in_degrees(geometries: Any, crs: Any) -> shapely.Geometry:
    """One valid geometry in continuous longitudes, with enough points to survive projection."""
    parts = shapely.force_2d(shapely.get_parts(shapely.get_parts(np.asarray(geometries, object))))
    parts = parts[~shapely.is_empty(parts)]
    if not len(parts):
        return shapely.GeometryCollection()
    if crs is not None:
        if not pyproj.CRS(str(crs)).is_geographic:
            parts = _bendable(parts)
        move = functools.partial(project, source=crs, target=LONGITUDE_LATITUDE)
        parts = shapely.transform(parts, move, interleaved=False)
    west, south, east, north = shapely.total_bounds(parts)
    if not (-180.5 <= west <= east <= 360 and -90 <= south <= north <= 90):
        raise InputError(
            f"The aoi spans x {west:g} to {east:g} and y {south:g} to {north:g}, which are not "
            "longitudes and latitudes. Put longitude first, or give a file that has its CRS (.prj)."
        )
    parts = _bendable(np.array([shapely.transform(part, _unwrap) for part in parts]))
    return shapely.union_all(shapely.make_valid(parts))


def _bendable(parts: NDArray) -> NDArray:
    west, south, east, north = shapely.total_bounds(parts)
    return shapely.segmentize(parts, max(east - west, north - south, 1e-9) / _BENDS)


def _unwrap(points: NDArray) -> NDArray:
    """Take a step from 179 to -179 as two degrees, but one from 180 to -180 as around the world."""
    longitudes = points[:, 0]
    if (np.abs(longitudes) != 180).any():
        longitudes = np.unwrap(longitudes, discont=270, period=360)
    turns = np.floor((longitudes.min() + 180) / 360)
    return np.column_stack([longitudes - 360 * turns, points[:, 1]])


def _keep_together(geometry: shapely.Geometry) -> shapely.Geometry:
    """Move western parts past 180 where that brings them next to the others."""
    parts = shapely.get_parts(geometry)
    moved = [
        shapely.affinity.translate(part, 360) if part.bounds[2] < 0 else part for part in parts
    ]
    if len(parts) > 1 and _width(parts) > 180 > _width(moved):
        return shapely.union_all(moved)
    return geometry


def _width(parts: Any) -> float:
    west, _, east, _ = shapely.total_bounds(parts)
    return float(east - west)
