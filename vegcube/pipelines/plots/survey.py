"""The tables that a recipe names, read and checked: plots, stands and compartments."""

from collections.abc import Sequence
from dataclasses import dataclass

import geopandas
import numpy as np
import pandas as pd
import pyproj
import shapely
from numpy.typing import NDArray

from vegcube.catalog.plots import locate
from vegcube.catalog.tables import column_name, numbers, read_table
from vegcube.cube.errors import InputError
from vegcube.cube.metres import is_local, metric_crs, moved
from vegcube.cube.zones import Zones
from vegcube.models.spatial.comparison import FEWEST_PLOTS
from vegcube.pipelines.plots.recipe import Columns, PlotsRecipe
from vegcube.pipelines.recipe import in_table

MOST_PLOTS = 50_000
ZONE = "zone"

_MOST_CLASSES = 30


@dataclass
class Predictors:
    """Columns of numbers. A class of text is its position in `categories`, as it is on a map."""

    table: pd.DataFrame
    categories: dict[str, list[str]]
    angles: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Columns) -> "Predictors":
        def spelled(names: Sequence[str]) -> list[str]:
            return [column_name(table, name) for name in names]

        found = cls(pd.DataFrame(index=table.index), {}, spelled(columns.angles))
        classes = spelled(columns.categories)
        for name in dict.fromkeys(spelled(columns.predictors) + classes + found.angles):
            cells = table[name].dropna()
            words = pd.to_numeric(cells, errors="coerce").isna().mean() > 0.5
            if name in classes or (words and name not in found.angles):
                found.add_classes(name, table[name])
                if (count := len(found.categories[name])) > _MOST_CLASSES and name not in classes:
                    raise InputError(
                        f"The column {name!r} has {count} different texts; drop it, or list it "
                        "under categories if they are classes."
                    )
            else:
                found.table[name] = numbers(table, name).replace(columns.missing, np.nan)
                if name.lower() == "aspect" and name not in found.angles:
                    found.angles.append(name)
        return found

    def add_classes(self, name: str, column: pd.Series) -> None:
        """Oak and OAK are one class, under its first spelling."""
        labels = column.dropna().astype(str).str.removesuffix(".0").str.strip()
        labels = labels.groupby(labels.str.casefold()).transform("first")
        in_order = sorted(set(labels))
        self.categories[name] = in_order
        self.table[name] = labels.map({label: float(code) for code, label in enumerate(in_order)})


@dataclass
class Polygons:
    """Stands or compartments, in the map's CRS."""

    shapes: NDArray
    predictors: Predictors
    notes: Sequence[str] = ()

    def at(self, points: NDArray) -> pd.DataFrame:
        """The row of the polygon that holds each point; the last, where they overlap."""
        rows = np.full(len(points), -1)
        tree = shapely.STRtree(shapely.points(points))
        polygons, inside = tree.query(self.shapes, "intersects")
        np.maximum.at(rows, inside, polygons)
        return self.predictors.table.reindex(rows).reset_index(drop=True)


@dataclass
class Survey:
    """The plots that have a position and a value, and why the others were dropped."""

    name: str  # The target's.
    target: pd.Series  # By the row of the file, from 1.
    points: NDArray  # In metres, in `crs`.
    crs: pyproj.CRS
    plots: geopandas.GeoDataFrame  # As they were read.
    predictors: Predictors
    groups: str | None
    stands: Polygons | None
    zones: Polygons | None
    dropped: dict[str, int]

    @classmethod
    def of(cls, recipe: PlotsRecipe) -> "Survey":
        given = recipe.plots
        with in_table("plots"):
            options = {key: getattr(given, key) for key in ("sheet", "decimal", "encoding")}
            plots = locate(read_table(given.files, **options), given.x, given.y, given.crs)
            plots.index += 1
            target = numbers(plots, given.target).replace(given.missing, np.nan)
            predictors = Predictors.of(plots, given)
            if target.name in predictors.table:
                raise InputError(f"{target.name!r} is the target; take it out of the predictors.")
            groups = column_name(plots, given.groups) if given.groups and not recipe.zones else None
            if groups:
                predictors.add_classes(groups, plots[groups])
            gaps = {"coordinates": plots.geometry, target.name: target, **predictors.table}
            kept, dropped = complete(pd.DataFrame(gaps))
            if len(plots) > MOST_PLOTS:
                raise InputError(f"The job takes up to {MOST_PLOTS:,} plots, not {len(plots):,}.")
            if target[kept].nunique() == 1:
                raise InputError(f"{target.name!r} is the same on every plot; check the target.")
        plots, predictors.table = plots[kept], predictors.table[kept]
        points = plots.get_coordinates().to_numpy()
        crs = metric_crs(points, plots.crs)
        if is_local(crs) and recipe.rasters():
            raise InputError('To find the plots on a raster, give their CRS: crs = "EPSG:32633".')
        points = points if is_local(crs) else moved(points, plots.crs, crs)

        stands = zones = None
        if recipe.stands:
            with in_table("stands"):
                stands = _stands(recipe.stands, crs)
        if recipe.zones:
            with in_table("zones"):
                zones = _zones(recipe.zones.read, crs)
        name = str(target.name)
        return cls(
            name, target[kept], points, crs, plots, predictors, groups, stands, zones, dropped
        )


def complete(table: pd.DataFrame) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """The rows without a gap, and how many of the others lack each column before any other."""
    gaps = table.isna()
    kept = ~gaps.any(axis=1).to_numpy()
    dropped = gaps[~kept].idxmax(axis=1).value_counts().to_dict() if not kept.all() else {}
    if kept.sum() < FEWEST_PLOTS:
        reasons = f" ({lacking(dropped)})" if dropped else ""
        raise InputError(
            f"Only {kept.sum()} of {len(kept)} plots are complete{reasons}, and a comparison needs "
            f"{FEWEST_PLOTS}. Give more, or leave out a predictor with many gaps."
        )
    return kept, dropped


def lacking(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} without {name}" for name, count in dropped.items())


def _stands(columns: Columns, crs: pyproj.CRS) -> Polygons:
    table = read_table(columns.files)
    if not isinstance(table, geopandas.GeoDataFrame) or not shapely.area(table.envelope).any():
        raise InputError("Give a vector file of polygons, such as a GeoPackage or a shapefile.")
    shapes = _placed(table.geometry, crs)
    if (predictors := Predictors.of(table, columns)).table.empty:
        raise InputError(f"List predictors, from {', '.join(table.columns.drop('geometry'))}.")
    return Polygons(shapes, predictors)


def _zones(zones: Zones, crs: pyproj.CRS) -> Polygons:
    codes = pd.DataFrame({ZONE: np.arange(len(zones.labels), dtype=float)})
    names = Predictors(codes, {ZONE: zones.labels}, [])
    return Polygons(_placed(zones.shapes, crs), names, zones.notes)


def _placed(shapes: geopandas.GeoSeries, crs: pyproj.CRS) -> NDArray:
    if is_local(shapes.crs) or is_local(crs):
        missing = "the plots" if is_local(crs) else "the polygons"
        raise InputError(f"The CRS of {missing} is not known; give it, so that the two can meet.")
    return shapes.to_crs(crs).make_valid().to_numpy()
