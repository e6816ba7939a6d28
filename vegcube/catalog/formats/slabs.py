"""Slabs of a local NetCDF-4 variable, several times faster than through the NetCDF library.

That library parses a whole file's metadata to open it, and inflates under one lock.
"""

import itertools
from collections.abc import Iterator, Sequence

import h5py
import numpy as np
from h5py._objects import phil
from isal import isal_zlib
from numpy.typing import NDArray

_DEFLATED = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLED = [h5py.h5z.FILTER_SHUFFLE, *_DEFLATED]


def read_slab(path: str, name: str, steps: NDArray, runs: Sequence[slice]) -> NDArray | None:
    """Some rising steps along the first axis, and a run along each other one.

    None if only the NetCDF library knows the values: in older formats, and where none are written.
    """
    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path) as file:
        data = file.get(name)
        ends = steps[-1] + 1, *(run.stop for run in runs)
        if data is None or data.ndim != len(ends) or np.greater(ends, data.shape).any():
            return None
        wanted = [steps, *(np.r_[run] for run in runs)]
        settings = data.id.get_create_plist()
        filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
        if filters in (_DEFLATED, _SHUFFLED):
            return _inflated(data, wanted, filters == _SHUFFLED)
        # Filters other than these may be plugins of the NetCDF library's own.
        return None if filters else data[run_of(steps), *runs]


def _inflated(data: h5py.Dataset, wanted: list[NDArray], shuffled: bool) -> NDArray | None:
    size, chunks = data.dtype.itemsize, data.chunks
    out = np.empty([len(axis) for axis in wanted], data.dtype)
    planes = np.moveaxis(out[..., None].view(np.uint8), -1, 0)
    for parts in itertools.product(*map(_by_chunk, wanted, chunks)):
        corner, inside, target = zip(*parts, strict=True)
        try:
            with phil:  # h5py's own lock, which it doesn't take for this call.
                unfiltered, packed = data.id.read_direct_chunk(corner)
        except (OSError, RuntimeError):  # The chunk was never written.
            return None
        if unfiltered:
            return None
        try:
            content = isal_zlib.decompress(packed, bufsize=size * int(np.prod(chunks)) + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(str(error)) from None
        if shuffled:  # All the numbers' first bytes, then all their second ones, and so on.
            sources = np.frombuffer(content, np.uint8).reshape(size, *chunks)
            for plane, source in zip(planes, sources, strict=True):
                plane[target] = source[inside]
        else:
            out[target] = np.frombuffer(content, data.dtype).reshape(chunks)[inside]
    return out


def _by_chunk(wanted: NDArray, chunk: int) -> Iterator[tuple[int, slice | NDArray, slice]]:
    """Along an axis, each chunk's start, what is wanted of it, and its place among all wanted."""
    numbers, firsts, counts = np.unique(wanted // chunk, return_index=True, return_counts=True)
    for start, first, after in zip(numbers * chunk, firsts, firsts + counts, strict=True):
        yield int(start), run_of(wanted[first:after] - start), slice(first, after)


def run_of(rising: NDArray) -> slice | NDArray:
    """Positions as a slice if they have no gap, since that is read faster."""
    return slice(rising[0], rising[-1] + 1) if rising[-1] - rising[0] < rising.size else rising
