"""From whatever names a weather source to its fields, opening as few files as will do."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from vegcube.catalog.files import find_files
from vegcube.catalog.formats import suffix_of
from vegcube.catalog.formats.stores import is_store
from vegcube.catalog.names import CLDAS, time_in
from vegcube.catalog.network import is_remote, redact, unsigned
from vegcube.catalog.providers import Provider
from vegcube.catalog.weather.assets import files_in_catalogue
from vegcube.catalog.weather.clock import DAY, STANDARD, near
from vegcube.catalog.weather.fields import (
    Field,
    Wishes,
)
from vegcube.catalog.weather.files import IMAGE_SUFFIXES, NETCDF_SUFFIXES, File
from vegcube.catalog.weather.headers import dataset_fields, fields_in
from vegcube.catalog.weather.options import Options
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError

_SUFFIXES = {*NETCDF_SUFFIXES, *IMAGE_SUFFIXES, ".zarr", ".zip", ".gz"}
_FEW = 8  # So few files of a kind are all opened.
_MARGIN = 35 * DAY


def find_fields(source: Any, options: Options) -> list[Field]:
    """Every weather variable of every file that may matter."""
    wishes = Wishes(options.needed, options.names, options.units, options.select)
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "unnamed")
    if isinstance(source, xr.Dataset):
        file = File(redact(source.encoding.get("source", "the Dataset")))
        fields, names = dataset_fields(file, source, wishes, hold=True)
    else:
        survey = _Survey(wishes, options.span)
        fields = [field for kind in _kinds(_files(source, options)) for field in survey(kind)]
        names = survey.names
    if not fields:
        listed = ", ".join(names[:30]) or "the files"
        raise InputError(
            f"Found none of {', '.join(options.wanted)} among {listed}. "
            f"Say which is which, like names={{{options.wanted[0]!r}: ...}}."
        )
    return fields


def _files(source: Any, options: Options) -> list[File]:
    paths = list(source) if isinstance(source, list | tuple | set | Iterator) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return files_in_catalogue(paths if isinstance(source, Iterator) else source, options)
    hrefs = list(map(os.fspath, paths))
    if len(hrefs) == 1 and _is_catalogue(hrefs[0]):
        return files_in_catalogue(hrefs[0], options)
    found = find_files(hrefs, _SUFFIXES, "NetCDF, GeoTIFF, ZIP or Zarr")
    files = [file for file in map(_file, found) if file.is_store or _is_weather(file.href)]
    # CLDAS issues an hour in real time, and again with more stations.
    files.sort(key=lambda file: ("_CLDAS_NRT_" in file.name, file.name))
    newest = {
        cldas.group("step", "tag", "time") if (cldas := CLDAS.search(file.name)) else file: file
        for file in files
    }
    return [member for file in newest.values() for member in file.members()]


def _file(href: str) -> File:
    if not is_remote(href):
        return File(href, is_store=is_store(href))
    provider = Provider.serving(href)
    return File(unsigned(href, provider), provider, is_store(href))


def _is_weather(href: str) -> bool:
    return suffix_of(href.removesuffix(".gz")) in _SUFFIXES


def _is_catalogue(href: str) -> bool:
    if href.startswith(("http://", "https://")):
        return not (".zarr" in redact(href) or _is_weather(href))
    if is_remote(href):
        return suffix_of(href) == ".json"
    path = Path(href).expanduser()
    roots = (path / "catalog.json", path / "collection.json")
    return (
        href.lower() in Provider.built_in()
        or path.suffix == ".json"
        or any(map(Path.exists, roots))
    )


def _kinds(files: Iterable[File]) -> Iterable[list[File]]:
    """The files in groups whose names differ only in their digits."""
    kinds = defaultdict(list)
    for file in files:
        kinds[re.sub(r"\d", "0", file.name)].append(file)
    return kinds.values()


class _Survey:
    """Reads the headers of one kind of file at a time, and lists all that they hold."""

    def __init__(self, wishes: Wishes, span: Span) -> None:
        self._wishes, self._span = wishes, span
        self.names: list[str] = []

    def __call__(self, files: list[File]) -> list[Field]:
        times = {file: time for file in files if (time := time_in(file.name)) is not None}
        if len(files) <= _FEW or len(set(times.values())) < len(files):
            return self._open(files)
        files.sort(key=times.__getitem__)
        samples = self._open([files[0], files[len(files) // 2], files[-1]])
        if not samples:
            return []
        lags = {int(field.stamps.min(initial=2**62)) - times[field.file] for field in samples}
        if samples[0].calendar != STANDARD or max(map(abs, lags)) > _MARGIN:
            return self._open(files)
        # The names tell the times, so those far from the span needn't be looked at.
        starts = np.array([times[file] for file in files])
        first, last = self._span.first, self._span.last
        start = starts.searchsorted(near(first, STANDARD) - _MARGIN) - 1 if first else 0
        stop = starts.searchsorted(near(last, STANDARD) + _MARGIN) + 1 if last else None
        files = files[max(start, 0) : stop]
        models = [field for field in samples if field.file is samples[0].file]
        if len(lags) > 1 or any(field.stamps.size > 1 or field.file.is_store for field in samples):
            return self._open(files)
        # With one step each, the names tell all. The task that reads a file checks that.
        (lag,) = lags
        return [
            replace(model, file=file, stamps=np.array([times[file] + lag]), presumed=self._wishes)
            for file in files
            for model in models
        ]

    def _open(self, files: list[File]) -> list[Field]:
        threads = min(files[0].provider.connections, 16) if is_remote(files[0].href) else 1
        with ThreadPoolExecutor(threads) as pool:
            headers = list(pool.map(lambda file: fields_in(file, self._wishes), files))
        self.names += [name for name in headers[0][1] if name not in self.names]
        return [field for fields, _ in headers for field in fields]
