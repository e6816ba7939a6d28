"""How a cube lies in a Zarr store: its chunks, their bytes and the metadata.

xarray writes the metadata. Chunks are encoded here, so that a task can put them in a staging
folder, and without the copies and the scan for empty chunks that zarr would make.
"""

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numcodecs
import numpy as np
import xarray as xr
import zarr.codecs
import zarr.storage
from numpy.typing import NDArray

from vegcube.cube.errors import InputError, ReadError
from vegcube.cube.grid import Window
from vegcube.cube.storage import Folder

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "vegcube_format"
ROOT = "zarr.json"

Chunks = dict[Hashable, int]
Region = Mapping[Hashable, slice]

_DATES_PER_CHUNK = 32
_LONG_RECORD = 4096  # Its tiles are so narrow that files of 32 dates would be tiny and countless.
_LARGEST_SIDE = 256
_TILE_BYTES = 2**26  # A new tile's history. Larger tiles measure slower, and share out worse.
_LEVEL = 1  # Higher levels of LZ4 take longer and gain almost nothing on measurements.
_BLOSC = numcodecs.Blosc("lz4", _LEVEL, numcodecs.Blosc.SHUFFLE)


def choose_chunks(sizes: Mapping[Hashable, int]) -> Chunks:
    """About 32 dates of a square whose side is a power of two, and whose history fits in memory."""
    dates = max(1, sizes.get("time", 1))
    side = _LARGEST_SIDE
    while side > 16 and 4 * dates * side**2 > _TILE_BYTES:
        side //= 2
    # Other dimensions, such as sites, share the pixels that a square would hold.
    spare = 1 if {"y", "x"} <= set(sizes) else side ** (2 // max(1, len(set(sizes) - {"time"})))
    chunks = {name: side if name in ("y", "x") else spare for name in sizes}
    if {"y", "x"} <= set(sizes) and 4 * (thin := max(1, min(sizes["y"], sizes["x"]))) <= side:
        chunks["y"] = chunks["x"] = side * 2 ** int(math.log2(side / thin))  # As many pixels.
    step = _DATES_PER_CHUNK * (4 if dates > _LONG_RECORD else 1)
    for name, size in sizes.items():
        if name == "time" or str(name).endswith("_time"):
            chunks[name] = math.ceil(size / max(1, math.ceil(size / step)))
    return {name: max(1, min(chunk, sizes[name])) for name, chunk in chunks.items()}


def placeholder(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that takes no memory, for a template: a Dataset that only describes a cube."""
    return np.broadcast_to(np.zeros((), dtype), shape)


@dataclass(frozen=True)
class Array:
    """One variable's chunks."""

    name: str
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    fill: Any

    def write(self, folder: Folder, prefix: str, region: Region, values: NDArray) -> None:
        """Write a region of whole chunks. Under a prefix go only those that have changed."""
        if self.dims == ("y", "x"):  # An undated map is read as a single date.
            values = values.reshape(values.shape[-2:])
        scratch = np.empty(self.chunks, self.dtype)  # Fresh memory costs more than the copy.
        for key, inside, part in self.pieces(region):
            assert not any(axis.start for axis in part), f"{key} would have two writers"
            chunk = np.asarray(values[inside])
            if chunk.shape != self.chunks:
                scratch[...] = self.fill
            if (chunk.shape, chunk.dtype) != (
                self.chunks,
                self.dtype,
            ) or not chunk.flags.c_contiguous:
                scratch[tuple(map(slice, chunk.shape))], chunk = chunk, scratch
            content = _BLOSC.encode(chunk)
            if not prefix or folder.read(key) != content:
                folder.write(prefix + key, content)

    def read(self, folder: Folder, prefix: str, region: Region, out: NDArray) -> None:
        """Read any region into `out`."""
        for key, inside, part in self.pieces(region):
            content = (prefix and folder.read(prefix + key)) or folder.need(key)
            target = out[inside]
            whole = target.shape == self.chunks and target.flags.c_contiguous
            try:
                decoded = _BLOSC.decode(content, target if whole else None)
            except RuntimeError:
                raise ReadError(f"{folder / key} is damaged; delete it, and run again.") from None
            if not whole:
                target[...] = np.frombuffer(decoded, self.dtype).reshape(self.chunks)[part]

    def region(self, dates: slice, window: Window) -> Region:
        """Dates run along the first dimension, whatever it is called, unless the array is a map."""
        return {self.dims[0]: dates, **window.indexers}

    def has_chunk(self, numbers: Sequence[str]) -> bool:
        """Whether the numbers in a chunk's key lie inside the array."""
        places = zip(numbers, self.chunks, self.shape, strict=False)
        inside = all(
            number.isdecimal() and int(number) * chunk < size for number, chunk, size in places
        )
        return inside and len(numbers) == len(self.shape)

    def pieces(self, region: Region) -> Iterator[tuple[str, tuple[slice, ...], tuple[slice, ...]]]:
        """Each chunk in a region: its key, and their overlap as the region and the chunk see it."""
        axes = []
        for name, size, chunk in zip(self.dims, self.shape, self.chunks, strict=True):
            start, stop, _ = region.get(name, slice(None)).indices(size)
            axis = []
            for edge in range(start - start % chunk, stop, chunk):
                low, high = max(start, edge), min(stop, edge + chunk)
                axis.append(
                    (
                        edge // chunk,
                        slice(low - start, high - start),
                        slice(low - edge, high - edge),
                    )
                )
            axes.append(axis)
        for piece in itertools.product(*axes):
            numbers, inside, part = zip(*piece, strict=True)
            yield f"{self.name}/c/{'/'.join(map(str, numbers))}", inside, part


def arrays_of(template: xr.Dataset, chunks: Chunks) -> dict[Hashable, Array]:
    """The variables that are written chunk by chunk: all numeric data that has dimensions."""
    return {
        name: Array(
            str(name),
            data.dims,
            data.shape,
            tuple(chunks[dim] for dim in data.dims),
            data.dtype.newbyteorder("<"),
            np.nan if data.dtype.kind == "f" else data.attrs.get("nodata", 0),
        )
        for name, data in template.data_vars.items()
        if data.ndim and data.dtype.kind in "bfiu"
    }


def metadata(template: xr.Dataset, arrays: Mapping[Hashable, Array]) -> dict[str, bytes]:
    """Every file of the store but the arrays' chunks."""
    # Encodings inherited from a source, such as int16 packing, would damage derived values.
    cube = template.drop_encoding().assign_attrs({VERSION_ATTRIBUTE: FORMAT_VERSION})
    cube = cube.assign(cube.drop_vars(list(arrays)).compute().variables)
    encoding = {}
    for name, array in arrays.items():
        attrs = dict(cube[name].attrs)
        if "spatial_ref" in cube.coords and {"y", "x"} <= set(array.dims):
            attrs["grid_mapping"] = "spatial_ref"
        unwritten = dask.array.empty(array.shape, dtype=array.dtype, chunks=-1)
        cube[name] = xr.Variable(array.dims, unwritten, attrs)
        codec = zarr.codecs.BloscCodec(
            typesize=array.dtype.itemsize, cname="lz4", clevel=_LEVEL, shuffle="shuffle"
        )
        encoding[name] = {"chunks": array.chunks, "compressors": [codec], "fill_value": array.fill}
    files: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        store = zarr.storage.MemoryStore(files)
        try:
            cube.to_zarr(store, zarr_format=3, encoding=encoding, consolidated=True, compute=False)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InputError(
                f"Zarr can't store this cube: {error.__cause__ or error}. Drop or convert that."
            ) from error
    return {name: content.to_bytes() for name, content in files.items()}
