"""Zarr stores on a disk, in a bucket or on the web."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import xarray as xr
import zarr.abc.store
import zarr.storage
from zarr.abc.store import ByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from vegcube.catalog.buckets import store_at
from vegcube.catalog.network import AbsentError, download, is_remote, redact, retry
from vegcube.catalog.providers import Provider
from vegcube.cube.storage import PRIVATE
from vegcube.cube.store import open_zarr

_MARKS = "zarr.json", ".zgroup", f"{PRIVATE}/store"
# Google's public buckets, where ARCO-ERA5 is, need no credentials when read as web pages.
_PUBLIC = ("gs://gcp-public-data-", "https://storage.googleapis.com/gcp-public-data-")


def is_store(href: str) -> bool:
    """Whether an address is a Zarr store's: by its name, by its files, or as a remote folder."""
    if is_remote(href):
        return bool(re.search(r"\.zarr|/$", urlsplit(href).path.lower()))
    return href.lower().endswith(".zarr") or any(Path(href, name).exists() for name in _MARKS)


def open_store(href: str, provider: Provider) -> xr.Dataset:
    """A store's variables, undecoded and unread."""
    store: Any = href.replace(*_PUBLIC)
    if store.startswith(("http://", "https://")):
        store = WebStore(store, provider)
    elif is_remote(store):
        store = zarr.storage.ObjectStore(store_at(store.rstrip("/"), provider), read_only=True)
    return open_zarr(store, redact(href), decode_cf=False, chunks=None)


class WebStore(zarr.abc.store.Store):
    """A store whose every request is ours: signed when it is made, and tried again if it fails."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, href: str, provider: Provider) -> None:
        super().__init__(read_only=True)
        self._href, self._provider = href, provider

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WebStore) and other._href == self._href

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await asyncio.to_thread(self._fetch, key, byte_range)
        return None if content is None else prototype.buffer.from_bytes(content)

    def _fetch(self, key: str, part: ByteRequest | None) -> bytes | None:
        root, mark, query = self._href.partition("?")
        url = f"{root.rstrip('/')}/{key}{mark}{query}"
        if isinstance(part, RangeByteRequest):
            span, kept = f"{part.start}-{part.end - 1}", slice(part.start, part.end)
        elif isinstance(part, SuffixByteRequest):
            span, kept = f"-{part.suffix}", slice(-part.suffix, None)
        else:
            span, kept = (
                (f"{part.offset}-", slice(part.offset, None)) if part else ("", slice(None))
            )

        def send() -> bytes:
            with download(
                url, self._provider, {"Range": f"bytes={span}"} if span else {}
            ) as answer:
                # A simple server ignores the range, and sends the whole file.
                return answer.content if answer.status_code == 206 else answer.content[kept]

        with suppress(AbsentError):  # Zarr leaves out the chunks that hold nothing.
            return retry(send, self._provider, url)
        return None

    def _unsupported(self, *args: Any, **options: Any) -> NoReturn:
        raise OSError("a store on the web must have consolidated metadata")

    exists = get_partial_values = set = delete = list = list_prefix = list_dir = _unsupported
