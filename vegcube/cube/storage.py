"""Folders on a disk or in object storage, and the claim to write to one."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import obstore.exceptions
import obstore.store

from vegcube.cube.errors import InputError, ReadError, RunError
from vegcube.cube.locks import file_lock, lease

Location = str | os.PathLike[str]

PRIVATE = ".vegcube"  # Bookkeeping, inside the folder that it describes.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".ipynb_checkpoints", ".gitkeep")


@dataclass(frozen=True)
class Folder:
    """A place for files by name. Each write appears whole or not at all."""

    address: str

    @classmethod
    def at(cls, location: Location) -> "Folder":
        """A folder from a path, or from a URL such as `s3://bucket/prefix`."""
        if not isinstance(location, str | os.PathLike):
            raise InputError(f"Expected a store's path or URL, not {type(location).__name__}.")
        address = os.fspath(location).removeprefix("file://")
        return cls(
            address.rstrip("/") if "://" in address else str(Path(address).expanduser().absolute())
        )

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.address}/{name}")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Folder, (self.address,)  # Workers find their own credentials.

    @property
    def path(self) -> Path | None:
        """The folder's path, if it is on a disk."""
        return None if "://" in self.address else Path(self.address)

    @functools.cached_property
    def objects(self) -> Any:
        """The obstore store behind the folder."""
        if self.path:
            return obstore.store.LocalStore(self.path, mkdir=True, automatic_cleanup=True)
        try:
            return obstore.store.from_url(self.address)
        except obstore.exceptions.BaseError as error:
            raise InputError(
                f"{str(error).splitlines()[0]}; give a folder, or a URL like s3://bucket/prefix."
            ) from None

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        absent = FileNotFoundError, NotADirectoryError, IsADirectoryError
        with self._plain_errors(), contextlib.suppress(*absent):
            if self.path:
                return (self.path / name).read_bytes()
            return bytes(self.objects.get(name).bytes())
        return None

    def need(self, name: str) -> bytes:
        """The content of a file that must be there."""
        if (content := self.read(name)) is None:
            raise ReadError(f"{self} has lost {name}; delete that folder, and run again.")
        return content

    def write(self, name: str, content: bytes | Path) -> None:
        with self._plain_errors():
            self.objects.put(
                name, content, use_multipart=None if isinstance(content, Path) else False
            )

    def names(self, prefix: str = "") -> list[str]:
        """Every file below a subfolder, named from there."""
        return list(self.sizes(prefix))

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The bytes in each of `names`."""
        start = len(prefix) + 1 if prefix else 0
        with self._plain_errors():
            pages = self.objects.list(prefix or None, chunk_size=1000)
            return {found["path"][start:]: found["size"] for page in pages for found in page}

    def delete(self, names: list[str]) -> None:
        def delete(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self.objects.delete(name)

        self._each(delete, names)

    def copy(self, targets: dict[str, str]) -> None:
        """Copy files within the folder; on a disk, by hard link."""
        self._each(lambda name: self.objects.copy(name, targets[name]), list(targets))

    @contextlib.contextmanager
    def claim(self, kind: str) -> Iterator[Callable[[], None]]:
        """Take the folder as a vegcube store or output, unless it is someone else's or in use.

        Gives a function to call before a commit, which fails if the claim has been lost.
        """
        self.check_ours(kind)
        self.write(f"{PRIVATE}/{kind}", b"")
        if self.path:
            lock = file_lock(self.path / PRIVATE / "lock", self.address)
        else:
            lock = lease(self.objects, f"{PRIVATE}/lease", self.address)
        with self._plain_errors(), lock as confirm:
            yield confirm

    def check_ours(self, kind: str) -> None:
        """Refuse a folder that holds anything but a vegcube store or output of this kind."""
        if self.read(f"{PRIVATE}/{kind}") is not None:
            return
        if self.path is None:
            with self._plain_errors():
                listing = self.objects.list_with_delimiter()
            names = [found["path"] for found in listing["objects"]] + listing["common_prefixes"]
        elif self.path.is_file():
            raise InputError(f"{self} is a file; give a new or empty folder as the {kind}.")
        else:
            names = [path.name for path in self.path.glob("*")]
        if foreign := sorted(set(names) - {PRIVATE, *_LITTER}):
            raise InputError(
                f"{self} is not a vegcube {kind}, and holds files such as {foreign[0]}. "
                f"They were left alone; give a new or empty folder as the {kind}."
            )

    def _each(self, action: Callable[[str], None], names: list[str]) -> None:
        with self._plain_errors(), ThreadPoolExecutor(16) as pool:
            list((map if self.path else pool.map)(action, names))

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """obstore's errors go on for pages; their first line has the cause."""
        try:
            yield
        except obstore.exceptions.BaseError as error:
            raise RunError(f"Cannot use {self}: {str(error).splitlines()[0]}") from None
