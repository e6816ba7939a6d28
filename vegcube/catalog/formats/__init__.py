"""File formats. Each opens a file as its rasters by name, still in their stored numbers."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import obstore.exceptions

from vegcube.catalog.formats import cf, eos, gdal
from vegcube.catalog.formats.stores import is_store
from vegcube.catalog.network import is_remote, redact
from vegcube.catalog.providers import Provider
from vegcube.catalog.remote import whole_copy
from vegcube.catalog.scenes import Raster
from vegcube.cube.errors import ReadError

_FROM_DISK = {
    ".nc": cf.open_netcdf,
    ".nc4": cf.open_netcdf,
    ".hdf": eos.open_hdf4,
    ".h5": eos.open_hdf5,
    ".he5": eos.open_hdf5,
}
_IMAGES = {".tif", ".tiff", ".jp2"}
SUFFIXES = {*_IMAGES, *_FROM_DISK, ".zarr"}


def suffix_of(href: str) -> str:
    path = urlsplit(href).path if is_remote(href) else href
    return posixpath.splitext(path.rstrip("/"))[1].lower()


def is_container(href: str) -> bool:
    """Whether the file holds named variables, as opposed to one raster."""
    return suffix_of(href) in SUFFIXES - _IMAGES


@contextmanager
def open_rasters(href: str, provider: Provider, stamp: str = "") -> Iterator[dict[str, Raster]]:
    """Open a local or remote file. Any failure to open or read it is a ReadError."""
    suffix = suffix_of(href)
    try:
        if suffix in _FROM_DISK:
            copy = whole_copy(href, provider, stamp) if is_remote(href) else None
            opened = _FROM_DISK[suffix](copy.path if copy else href)
        elif suffix not in _IMAGES and is_store(href):
            opened = cf.open_zarr(href, provider)
        else:
            opened = gdal.open_image(href, suffix, provider)
        with opened as rasters:
            yield rasters
    except ReadError:
        raise
    except (OSError, RuntimeError, obstore.exceptions.BaseError) as error:
        cause = redact(error.__cause__ or error).partition("\n")[0]
        raise ReadError(f"{redact(href)} is missing, damaged or cut short: {cause}") from None
