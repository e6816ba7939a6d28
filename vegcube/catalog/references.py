"""HDF files can take their values from other files. A remote one must not: they would be ours."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import h5py

from vegcube.catalog.network import redact
from vegcube.cube.errors import InputError, ReadError

_HDF4_SIGNATURE = b"\x0e\x03\x13\x01"
_SPECIAL = 0b01  # The top bits of a tag whose element starts with a code for how it is kept.
_EXTERNAL = b"\x00\x02"


def check_copy(path: str, href: str) -> None:
    """Refuse the local copy of a remote file, in any format, if it refers to other files."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            if file.read(4) == _HDF4_SIGNATURE and _EXTERNAL in _hdf4_codes(file):
                raise _refusal(href)
        except struct.error:
            raise ReadError(f"{redact(href)} is damaged or cut short") from None
    if h5py.is_hdf5(path):
        with h5py.File(path, locking=False) as file:
            check_hdf5(file, href)


def check_hdf5(node: h5py.Group | h5py.Dataset, href: str) -> None:
    """Refuse a dataset, or any in a group, whose values lie in another file."""

    def check_link(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.HardLink):
            return _is_elsewhere(node[name]) or None  # Only None lets the walk go on.
        return isinstance(link, h5py.ExternalLink) or None

    if node.visititems_links(check_link) if isinstance(node, h5py.Group) else _is_elsewhere(node):
        raise _refusal(href)


def _is_elsewhere(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(node.external or node.is_virtual)


def _hdf4_codes(file: IO[bytes]) -> Iterator[bytes]:
    """How each special element is kept, which pyhdf doesn't tell. Descriptors list them all."""
    block, seen = len(_HDF4_SIGNATURE), {0}
    while block not in seen:
        seen.add(block)
        file.seek(block)
        count, block = struct.unpack(">HI", file.read(6))
        for tag, _, offset, _ in struct.iter_unpack(">HHII", file.read(12 * count)):
            if tag >> 14 == _SPECIAL:
                file.seek(offset)
                yield file.read(2)


def _refusal(href: str) -> InputError:
    return InputError(f"{redact(href)} takes data from local files, which a remote file may not.")
