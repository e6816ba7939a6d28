"""Find GEDI's files, and join their good shots into one table."""

import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

import geopandas
import pandas as pd

from vegcube.catalog.area import Area
from vegcube.catalog.files import find_files
from vegcube.catalog.formats import suffix_of
from vegcube.catalog.gedi.granules import read_granule
from vegcube.catalog.gedi.shots import (
    VARIABLES,
    Reach,
    Shots,
)
from vegcube.catalog.gedi.sifting import Beams, Profile, filters_for, layers_between, sift
from vegcube.catalog.gedi.tables import read_footprint_table
from vegcube.catalog.network import is_remote, redact
from vegcube.catalog.products import Product
from vegcube.catalog.providers import Provider
from vegcube.catalog.stac import Item, find_items, resolve
from vegcube.cube.dates import Span
from vegcube.cube.errors import DataWarning, InputError, check_choice
from vegcube.cube.grid import LONGITUDE_LATITUDE
from vegcube.cube.tasks import run_tasks

_GRANULES = {".h5", ".hdf5"}
_TABLES = {".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".geoparquet", ".gpkg", ".geojson"}
_FIRST = ("shot_number", "time", "beam", *VARIABLES)
_NORTHMOST = 52


def read_gedi(
    paths: Any,
    *,
    aoi: Any = None,
    time: Any = None,
    beams: Beams = "full-power",
    sensitivity: float | None = 0.9,
    quality: bool = True,
    degraded: bool = False,
    heights: Sequence[float] | None = None,
    profile: Profile = "pavd_z",
    crs: Any = None,
    collection: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read the good shots of GEDI L2B granules or footprint tables, as points in degrees.

    The columns are `shot_number`, `time`, `beam`, `pai`, `pavd`, `cover`, `fhd`, `height` (m) and
    the profile's 5 m layers from `pavd_z0` up: those that the files allow. `attrs["dropped"]`
    counts the shots in the area that each filter removed. A filter whose variable a file lacks is
    skipped there, with a warning.

    Parameters
    ----------
    paths
        Files, folders, globs or URLs; a DataFrame; or any source of `open_stac`, as "nasa-cmr".
    aoi, time
        As for `open_stac`. Only the shots in the area are read.
    beams, sensitivity, quality, degraded
        Keep these beams; shots of at least this sensitivity; only those that pass the quality
        flag and have no fill values; and also those whose pointing or position was degraded.
    heights
        The range in metres, such as (0, 10), over which the profile is summed to `pavd`.
    profile
        "pavd_z" is GEDI's own, which counts the lowest layer one and a half times. "pai_z" takes
        the steps of the cumulative profile instead, so that each leaf counts once.
    crs
        That of a table's coordinates, if they are not degrees.
    collection
        The STAC collection's id, where it is not the provider's usual one.
    """
    check_choice("beams", beams, get_args(Beams))
    check_choice("profile", profile, get_args(Profile))
    reach = Reach(None if aoi is None else Area.of(aoi), Span.parse(time))
    filters = filters_for(reach.span, beams, sensitivity, quality, degraded)
    keep_good = functools.partial(sift, filters, profile, layers_between(heights))
    readers = _readers(paths, reach, crs, collection)
    tasks = (
        functools.partial(keep_good, number, read) for number, read in enumerate(readers.values())
    )
    parts = [part for _, found in sorted(run_tasks(tasks)) for part in found]
    if not parts:
        raise _none_in_area(reach.area, len(readers))

    dropped, unchecked = Counter[str](), Counter[str]()
    for _, removed, skipped in parts:
        dropped.update(removed)
        unchecked.update(skipped)
    table = _joined([table for table, _, _ in parts])
    if "shot_number" in table:
        repeated = table.shot_number.duplicated(keep="last") & table.shot_number.notna()
        table, dropped["repeated"] = table[~repeated], int(repeated.sum())
    if table.empty:
        raise InputError(
            f"None of the {dropped.total():,} GEDI footprints in the area is left. Removed by: "
            f"{', '.join(f'{name} {count:,}' for name, count in dropped.items() if count)}. "
            "Give another time or more granules, or relax a filter."
        )
    for name, count in unchecked.items():
        message = f"{count:,} shots have no {filters[name][0]}, so the {name} filter skips them."
        warnings.warn(message, DataWarning, stacklevel=2)
    points = geopandas.points_from_xy(table.longitude, table.latitude, crs=LONGITUDE_LATITUDE)
    columns = dict.fromkeys([*(name for name in _FIRST if name in table), *table])
    footprints = geopandas.GeoDataFrame(table[list(columns)], geometry=points)
    footprints.attrs = {"dropped": dict(dropped), "files": list(map(redact, readers))}
    return footprints.reset_index(drop=True)


def find_gedi_files(paths: Any) -> list[str]:
    """The granules and tables that paths, folders and globs stand for."""
    found: list[str] = []
    for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        files = find_files(path, _GRANULES | _TABLES, "GEDI granule (.h5) or footprint table")
        # Beside granules in a folder, a table is more likely the plots or the area.
        found += [href for href in files if suffix_of(href) in _GRANULES] or files
    return found


def _readers(
    source: Any, reach: Reach, crs: Any, collection: str | None
) -> dict[str, Callable[[], list[Shots]]]:
    """A reader for each file, by its address."""
    if isinstance(source, pd.DataFrame):
        return {"": functools.partial(read_footprint_table, source, reach, crs)}
    if _is_catalogue(source):
        product = Product(name="GEDI02_B", bands={})
        items, provider = find_items(source, product, collection, reach.area, reach.span)
        hrefs = list(map(_granule_of, items))
    else:  # NASA's login goes only to its own hosts.
        hrefs, provider = find_gedi_files(source), Provider.of("nasa-cmr")
    return {
        href: functools.partial(read_granule, href, provider, reach)
        if suffix_of(href) in _GRANULES
        else functools.partial(read_footprint_table, href, reach, crs)
        for href in hrefs
    }


def _granule_of(item: Item) -> str:
    hrefs = [resolve(asset["href"], item["home"]) for asset in item["assets"].values()]
    if not (granules := [href for href in hrefs if suffix_of(href) in _GRANULES]):
        raise InputError(f"The item {item['id']} has no HDF5 file; is the collection GEDI's?")
    # NASA's buckets open only inside its own cloud region.
    return min(granules, key=lambda href: href.startswith("s3:"))


def _is_catalogue(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return any(map(_is_catalogue, source))
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Mapping | Provider) or "pystac" in type(source).__module__
    href = os.fspath(source)
    if is_remote(href):
        return suffix_of(href) not in _GRANULES
    return href.endswith(".json") or bool(Provider.spelled(href) and not os.path.exists(href))  # noqa: PTH110


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)] or tables[:1]
    numbered = ["shot_number" in table for table in tables]
    if any(numbered) and not all(numbered):  # Plain gaps would turn the numbers into floats.
        tables = [
            table.astype({"shot_number": "UInt64"} if has else {})
            for table, has in zip(tables, numbered, strict=True)
        ]
    return pd.concat(tables, ignore_index=True)


def _none_in_area(area: Area | None, files: int) -> InputError:
    _, south, _, north = area.geometry.bounds if area else (0, 0, 0, 0)
    fix = "Check the aoi (longitude before latitude) and the time, or give more granules."
    if south > _NORTHMOST or north < -_NORTHMOST:
        fix = f"GEDI sees nothing beyond {_NORTHMOST}° north or south."
    return InputError(
        f"No GEDI footprints lie in the area{f' {area}' if area else ''}, "
        f"in {files} file{'s' * (files != 1)}. {fix}"
    )
