"""Local stand-ins for remote files, so that all requests are ours and no library sees a token."""

import functools
import io
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import cachetools

from vegcube.catalog.buckets import copy_from_bucket
from vegcube.catalog.network import PassingError, download, redact, retry
from vegcube.catalog.providers import Provider
from vegcube.catalog.references import check_copy
from vegcube.cube.errors import InputError, ReadError

HEADER_BYTES = 2**14

_END = 2**62  # Stands for the end of a file whose size is not known yet.
_KEPT_BYTES = 2**32  # Whole downloads wait on disk for the next window, up to this much.
_KEPT_FILES = 128  # Each holds a file descriptor.


class Mirror:
    """A sparse temporary file that holds the parts of a remote file that were asked for."""

    def __init__(self, href: str, provider: Provider) -> None:
        self._href, self._provider = href, provider
        self._file = tempfile.NamedTemporaryFile(prefix="vegcube-")  # noqa: SIM115 (see close)
        self._held: list[tuple[int, int]] = []
        self._failure: Exception | None = None
        self.size = _END
        self.path = self._file.name

    def close(self) -> None:
        self._file.close()

    def holds(self, start: int = 0, stop: int = _END) -> bool:
        return self._first_gap(start) >= min(stop, self.size)

    def fetch(self, start: int = 0, stop: int = _END) -> None:
        """Make sure that a range of bytes is here: by default, all."""
        if not self.holds(start, stop):
            start = self._transfer(self._first_gap(start), stop, self._file)
            self._held.append((start, self._file.tell()))
            self._file.truncate(self.size)
            self._file.flush()

    def take(self, start: int, stop: int) -> bytes:
        """A range that is needed only once, and so spared the way over the disk."""
        gap = min(stop, self._first_gap(start))
        self._file.seek(start)
        held, rest = self._file.read(gap - start), _Pieces()
        if self.holds(start, stop):
            return held
        if (first := self._transfer(gap, stop, cast(IO, rest))) != gap:
            return held + b"".join(rest)[gap - first :]
        return b"".join([held, *rest])

    def read(self, start: int, buffer: Any) -> int:
        """Fill a buffer for a library that finds its own way in the file. Use within `guarded`."""
        try:
            if not (self._failure or self.holds(start, start + len(buffer))):
                self.fetch(start, start + len(buffer) + HEADER_BYTES)
        except (InputError, ReadError) as error:
            self._failure = error
        self._file.seek(start)
        return 0 if self._failure else self._file.readinto(buffer)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Raise a failure that `read` met, which the library would have swallowed or garbled."""
        try:
            yield
        finally:
            if self._failure:
                raise self._failure from None

    def _first_gap(self, start: int) -> int:
        for low, high in sorted(self._held):
            start = high if low <= start < high else start
        return start

    def _transfer(self, start: int, stop: int, file: IO) -> int:
        """Write a range, or more, to its place in a file, and give where the writing started."""
        copy = _copy_from_web if self._href.startswith("http") else copy_from_bucket

        def attempt() -> tuple[int, int]:
            with _connections(self._provider.url, self._provider.connections):
                first, size = copy(self._href, self._provider, start, min(stop, self.size), file)
            if first > start or file.tell() < min(stop, size):
                raise PassingError(f"the transfer ended after {file.tell() - first} bytes")
            return first, size

        first, size = retry(attempt, self._provider, self._href)
        if self.size not in (_END, size):
            raise ReadError(f"{redact(self._href)} changed while it was being read")
        self.size = size
        return first


class _Pieces(list[bytes]):
    """Enough of a file to receive one transfer, without copying it."""

    writelines = list.extend

    def seek(self, start: int) -> None:
        self.clear()
        self._start = start

    def tell(self) -> int:
        return self._start + sum(map(len, self))


class MirrorReader(io.RawIOBase):
    """A mirror as a file that fetches what is read from it."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._position = mirror, 0

    def readinto(self, buffer: Any) -> int:
        count = self._mirror.read(self._position, buffer)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._mirror.size)[whence]
        return self._position


@cachetools.cached(
    cachetools.LRUCache(_KEPT_BYTES, lambda mirror: max(mirror.size, _KEPT_BYTES // _KEPT_FILES)),
    key=lambda href, provider, stamp: (href, stamp),
    condition=threading.Condition(),
)
def whole_copy(href: str, provider: Provider, stamp: str) -> Mirror:
    """All of a file whose library reads only from disk. It lasts as long as it is referred to."""
    mirror = Mirror(href, provider)
    mirror.fetch()
    check_copy(mirror.path, href)
    return mirror


@functools.cache
def _connections(url: str, count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


def _copy_from_web(
    href: str, provider: Provider, start: int, stop: int, file: IO
) -> tuple[int, int]:
    """Write a range to its place in the file; give where the answer started, and the whole size."""
    headers = {"Accept-Encoding": "identity"}
    if (start, stop) != (0, _END):
        headers["Range"] = f"bytes={start}-{stop - 1}"
    with download(href, provider, headers) as response:
        # A simple server ignores the range, and sends the whole file.
        ranged = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if response.status_code == 206 and not ranged:
            raise ReadError(f"{redact(href)} sent a part without saying which")
        file.seek(start := int(ranged[1]) if ranged else 0)
        file.writelines(response.iter_content(2**20))
        return start, int(ranged[2]) if ranged else file.tell()
