"""Folders of downloads: find the files, and list the maps that they hold."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from odc.geo.geobox import GeoBox

from vegcube.catalog.formats import SUFFIXES, open_rasters, suffix_of
from vegcube.catalog.formats.stores import is_store
from vegcube.catalog.items import belongs, stamp_of
from vegcube.catalog.names import date_in
from vegcube.catalog.network import in_parallel, is_remote, redact
from vegcube.catalog.products import Product, product_named_in, words
from vegcube.catalog.providers import Provider
from vegcube.catalog.scenes import Layer, Raster
from vegcube.cube.errors import InputError, ReadError
from vegcube.cube.storage import PRIVATE

_KINDS = "GeoTIFF, JPEG 2000, NetCDF, HDF or Zarr"


@dataclass
class Map:
    """One map in one file, with what is known of it so far."""

    name: str  # The file's path below the folder that was given.
    label: str  # Its variable's name or its band's description.
    layer: Layer
    date: pd.Timestamp | None
    siblings: int  # How many maps its raster holds.
    band: str = ""

    @property
    def grid(self) -> GeoBox:
        assert self.layer.grid
        return self.layer.grid


def find_files(paths: Any, suffixes: set[str] = SUFFIXES, kinds: str = _KINDS) -> dict[str, str]:
    """The rasters that paths, folders and globs stand for, each with the name that describes it."""
    found: dict[str, str] = {}
    for given in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"Expected paths, not {type(given).__name__}; for items, use open_stac."
            )
        if is_remote(href := os.fspath(given)):
            name = "/".join(redact(href).rstrip("/").split("/")[-2:])
            if not href.startswith("http") and suffix_of(href) not in suffixes:
                href = href.rstrip("/") + "/"  # In a bucket, what is no known file is a store.
            found[href] = name
        else:
            found |= _local_files(Path(href).expanduser().absolute(), suffixes, kinds)
    if not found:
        raise InputError("The list of files is empty; check the pattern that made it.")
    return found


def product_of_files(names: Iterable[str]) -> Product | None:
    """The product that the files are named after, as NASA's and ESA's downloads are."""
    named = product_named_in(names)
    if len(named) > 1:
        raise InputError(
            f"The files name {' and '.join(sorted(named))}; give the one to read as product."
        )
    return Product.of(named.pop()) if named else None


def maps_in(
    files: dict[str, str], product: Product | None, skip_errors: bool
) -> tuple[list[Map], list[str]]:
    """Read the headers of those files that may be the product's, and say why any are skipped."""

    def read(href: str) -> list[Map]:
        try:
            return _maps_of(href, files[href])
        except ReadError as error:
            if not skip_errors:
                raise
            unread.append(str(error))
            return []

    unread: list[str] = []
    own = [href for href, name in files.items() if not product or _may_hold(name, product)]
    if product and not own:
        named = ", ".join(sorted(product_named_in(files.values()))) or "another level"
        raise InputError(f"The files are {named}, not {product.name}; change the product.")
    each = in_parallel if is_remote(own[0]) else map
    if not (found := [one for maps in each(read, own) for one in maps]):
        raise ReadError(f"No file can be read. The first: {min(unread)}")
    return found, sorted(unread)


def _local_files(path: Path, suffixes: set[str], kinds: str) -> dict[str, str]:
    base = next(place for place in (path, *path.parents) if place.exists())
    pattern = Path(glob.escape(str(base))) / path.relative_to(base)  # A folder may be named [old].
    matches = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    files = sorted(
        (str(file) for match in matches for file in _rasters_in(match, suffixes)), key=_natural
    )
    if not files:
        raise InputError(f"Found no {kinds} at {path}; check the path, and unpack any archive.")
    folders = {str(Path(file).parent) for file in files}
    if path.is_dir():  # A SAFE folder's own name tells the product.
        folders.add(str(path.parent if path.suffix == ".SAFE" else path))
    root = os.path.commonpath(list(folders))
    return {file: file.removeprefix(root).lstrip(os.sep) for file in files}


def _rasters_in(path: Path, suffixes: set[str]) -> Iterator[Path]:
    if path.name.startswith("._"):  # The shadows that macOS leaves in archives.
        return
    if suffix_of(str(path)) in suffixes or (".zarr" in suffixes and is_store(str(path))):
        yield path
    elif path.is_dir():
        for child in path.iterdir():
            # A job's output may lie among its inputs, and must not become one of them.
            if not child.name.startswith(".") and not (child / PRIVATE / "output").exists():
                yield from _rasters_in(child, suffixes)


def _natural(path: str) -> list[Any]:
    """Sorts ndvi_2.tif before ndvi_10.tif."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _may_hold(name: str, product: Product) -> bool:
    ignored = set(words(" ".join(product.ignore)))
    return belongs(name, product) and not (ignored and ignored & set(words(Path(name).name)))


def _maps_of(href: str, name: str) -> list[Map]:
    stamp = "" if is_remote(href) else stamp_of(href)
    with open_rasters(href, Provider(), stamp) as rasters:
        if not rasters:
            raise InputError(
                f"{name} holds no maps on an x and y grid. For weather at sites, use open_weather."
            )
        return [
            _map(name, raster.layer(href, variable, index, stamp), raster)
            for variable, raster in rasters.items()
            for index in range(len(raster.labels))
        ]


def _map(name: str, layer: Layer, raster: Raster) -> Map:
    label, count = raster.labels[layer.index], len(raster.labels)
    if not isinstance(label, str):
        return Map(name, layer.variable or "", layer, label.normalize(), count)
    # Only a stack's descriptions date its maps.
    return Map(name, layer.variable or label, layer, date_in(label) if count > 1 else None, count)
