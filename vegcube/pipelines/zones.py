"""A recipe's `[zones]`, and tables and a GeoPackage of them."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any

import pandas as pd
import xarray as xr
from pydantic import Field

from vegcube.catalog.declarations import Table
from vegcube.cube.zonal_statistics import measure
from vegcube.cube.zones import Placed, Zones
from vegcube.pipelines.recipe import Located
from vegcube.pipelines.stages import Run


class ZonesTable(Table):
    files: Located  #: A vector file of polygons.
    #: The column, or columns, that name the zones. By default, one of text that tells them all
    #: apart.
    by: str | Annotated[list[str], Field(min_length=1)] | None = None
    layer: str | None = None  #: The layer, where the file has several.

    @functools.cached_property
    def read(self) -> Zones:
        return Zones.read(self.files, self.by, self.layer, guess=True)

    def content(self) -> object:
        shapes = self.read.shapes
        return self.read.names.to_csv(), shapes.to_wkb(hex=True).tolist(), shapes.crs


def by_zone(
    cubes: Mapping[Any, xr.DataArray], placed: Placed, mask: Any = None, **classes: Any
) -> dict[Hashable, xr.Dataset]:
    """Each cube's statistics along `zone`, which counts from 0, and the cube's own dimensions."""
    return {
        name: xr.Dataset(
            {
                key: (("zone", *cube.dims[:-2]), values.reshape(-1, *cube.shape[:-2]))
                for key, values in totals.statistics().items()
            },
            {
                key: coord.variable
                for key, coord in cube.coords.items()
                if coord.dims and not {"y", "x"} & set(coord.dims)
            },
        )
        for (name, cube), totals in zip(
            cubes.items(), measure(cubes, placed, mask, classes).values(), strict=True
        )
    }


def zone_means(found: Mapping[Any, xr.Dataset]) -> xr.Dataset:
    """Only the means of what `by_zone` found."""
    return xr.Dataset({name: statistics["mean"] for name, statistics in found.items()})


def publish_series(run: Run, name: str, series: xr.Dataset) -> pd.DataFrame:
    """Publish series as a table with a row for each zone and date, and give its rows."""
    rows = series.to_dataframe(["zone", "time"]).reset_index()
    run.table(name, named(run.recipe.zones.read, rows))
    return rows


def named(zones: Zones, table: pd.DataFrame, fold: Callable[[str], str] = str) -> pd.DataFrame:
    """A table with the zones' names in place of its column `zone` of their numbers.

    A column of names gets the prefix `zone_` if, once folded, it is called like another.
    """
    rest = table.drop(columns="zone").reset_index(drop=True)
    taken = {"fid", "geom", "geometry", *rest.columns}
    names = zones.names.rename(
        columns=lambda name: f"zone_{name}" if fold(str(name)) in taken else str(name)
    )
    return pd.concat([names.take(table.zone).reset_index(drop=True), rest], axis=1)


def publish_zones(run: Run, zones: Zones, table: pd.DataFrame) -> None:
    """Publish a table with a row a zone as `tables/zones.csv`, and with shapes as `zones.gpkg`."""
    run.table("zones", named(zones, table))
    shapes = zones.shapes.take(table.zone).reset_index(drop=True)
    layer = shapes.to_frame("geometry").join(named(zones, table, str.lower))  # SQL ignores case.
    layer.to_file(run.scratch / "tables" / "zones.gpkg", layer="zones", promote_to_multi=True)
