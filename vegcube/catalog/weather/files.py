"""One file of weather, wherever it is and however it is wrapped."""

import functools
import gzip
import shutil
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import cachetools
import h5py
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.formats import open_rasters
from vegcube.catalog.formats.cf import NETCDF_LOCK
from vegcube.catalog.formats.slabs import read_slab
from vegcube.catalog.formats.stores import open_store
from vegcube.catalog.items import stamp_of
from vegcube.catalog.network import is_remote, redact
from vegcube.catalog.providers import Provider
from vegcube.catalog.references import check_copy, check_hdf5
from vegcube.catalog.remote import HEADER_BYTES, Mirror, MirrorReader, whole_copy
from vegcube.catalog.scenes import Raster
from vegcube.cube.errors import InputError, ReadError

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")
IMAGE_SUFFIXES = (".tif", ".tiff")

_WHOLE_BYTES = 2**30  # Up to this size one download beats a request for each chunk.
_KEPT_BYTES = 2**32  # Unpacked files wait on disk for the next task, up to this much.
_KEPT_FILES = 64


@dataclass(frozen=True, eq=False)
class File:
    """A NetCDF file, a GeoTIFF or a Zarr store, or a `member` of a ZIP file."""

    href: str = field(repr=False)
    provider: Provider = field(default_factory=Provider, repr=False)
    is_store: bool = False
    member: str = ""
    version: str = ""  # What a catalogue says has changed when the file does.

    def __str__(self) -> str:
        return redact(self.href) + (f"/{self.member}" if self.member else "")

    @functools.cached_property
    def name(self) -> str:
        return str(self).replace("\\", "/").rstrip("/").rpartition("/")[2]

    @property
    def is_image(self) -> bool:
        return self.name.lower().removesuffix(".gz").endswith(IMAGE_SUFFIXES)

    @functools.cached_property
    def stamp(self) -> str:
        """What changes when the file is written again."""
        return self.version if is_remote(self.href) else stamp_of(self.href)

    def members(self) -> list["File"]:
        """The files in a ZIP, which the Climate Data Store often names .nc; or else itself."""
        with self.failures():
            if not self.name.lower().endswith(".zip") and (
                self.is_store or is_remote(self.href) or _signature(self.href) != b"PK\x03\x04"
            ):
                return [self]
            with self._on_disk() as path, zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        return [
            replace(self, member=name)
            for name in names
            if name.lower().endswith(NETCDF_SUFFIXES + IMAGE_SUFFIXES)
            and not PurePosixPath(name).name.startswith(".")
        ]

    @contextmanager
    def dataset(self, *, header_only: bool = False) -> Iterator[xr.Dataset]:
        """The file's variables, undecoded and unread."""
        options: dict[str, Any] = {"decode_cf": False, "create_default_indexes": False}
        with self.failures(), ExitStack() as stack:
            if self.is_store:
                yield open_store(self.href, self.provider)
                return
            if is_remote(self.href) and not self.member:
                mirror = stack.enter_context(closing(Mirror(self.href, self.provider)))
                mirror.fetch(0, HEADER_BYTES)
                in_part = header_only or mirror.size > _WHOLE_BYTES
                if in_part and _signature(mirror.path) == b"\x89HDF":
                    stack.enter_context(mirror.guarded())
                    reader: Any = MirrorReader(mirror)
                    with h5py.File(reader) as header:
                        check_hdf5(header, self.href)
                    yield stack.enter_context(xr.open_dataset(reader, engine="h5netcdf", **options))
                    return
            path = stack.enter_context(self._unpacked())
            with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", **options) as opened:
                yield opened

    def slab(self, name: str, steps: NDArray, *runs: slice) -> NDArray | None:
        """Part of a NetCDF variable, if it can be had without opening the dataset."""
        if is_remote(self.href):
            return None
        with self.failures(), self._unpacked() as path:
            return read_slab(path, name, steps, runs)

    @contextmanager
    def image(self) -> Iterator[Raster]:
        with self.failures(), ExitStack() as stack:
            href = stack.enter_context(self._unpacked()) if self._is_packed else self.href
            yield stack.enter_context(open_rasters(href, self.provider))[""]

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Name the file in any failure to open or read it."""
        try:
            yield
        except (InputError, ReadError):
            raise
        except (
            OSError,
            EOFError,
            RuntimeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ReadError(f"{self} is missing, damaged or cut short: {redact(error)}") from None

    @property
    def _is_packed(self) -> bool:
        return bool(self.member) or self.name.lower().endswith(".gz")

    @contextmanager
    def _on_disk(self) -> Iterator[str]:
        copy = whole_copy(self.href, self.provider, self.stamp) if is_remote(self.href) else None
        yield copy.path if copy else self.href

    @contextmanager
    def _unpacked(self) -> Iterator[str]:
        with self._on_disk() as path:
            copy = _unpack(path, self) if self._is_packed else None
            yield copy.name if copy else path


@cachetools.cached(
    cachetools.LRUCache(_KEPT_BYTES, lambda copy: max(copy.tell(), _KEPT_BYTES // _KEPT_FILES)),
    key=lambda path, file: (str(file), file.stamp),
    condition=threading.Condition(),
)
def _unpack(path: str, file: File) -> IO[bytes]:
    """A temporary copy, which lasts as long as it is referred to."""
    suffix = IMAGE_SUFFIXES[0] if file.is_image else NETCDF_SUFFIXES[0]
    copy = tempfile.NamedTemporaryFile(prefix="vegcube-", suffix=suffix)  # noqa: SIM115
    with zipfile.Path(path, file.member).open("rb") if file.member else gzip.open(path) as packed:
        shutil.copyfileobj(packed, copy)
    copy.flush()
    if is_remote(file.href):
        check_copy(copy.name, file.href)
    return copy


def _signature(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(4)
