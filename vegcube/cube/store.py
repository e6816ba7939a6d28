"""Save cubes as Zarr, and open them again."""

import uuid
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (gives the cubes that we return their .rio)
import xarray as xr
import zarr.storage
from numpy.typing import NDArray

from vegcube.cube.draft import Draft
from vegcube.cube.errors import InputError, ReadError
from vegcube.cube.layout import FORMAT_VERSION, ROOT, VERSION_ATTRIBUTE, Array, choose_chunks
from vegcube.cube.storage import PRIVATE, Folder, Location


def save(data: xr.Dataset | xr.DataArray, store: Location) -> None:
    """Write a cube to a Zarr store, on a disk or at a URL such as `s3://bucket/cube.zarr`.

    A store that vegcube wrote is replaced, and stays readable until the new one is whole, so `data`
    may be computed from it. Any other folder that holds files is refused.
    """
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "data")
    if not isinstance(data, xr.Dataset):
        raise InputError(f"save takes a cube and then its store, not {type(data).__name__} first.")
    if unfit := [name for name in data.variables if not isinstance(name, str) or "/" in name]:
        raise InputError(f"Zarr can't store the name {unfit[0]!r}; rename it to text without '/'.")
    folder = Folder.at(store)
    with folder.claim("store") as confirm:
        draft = Draft(folder, data, choose_chunks(data.sizes))
        prefix = draft.ledger.start(uuid.uuid4().hex)
        sources = [_on_chunk_edges(data[name].data, array) for name, array in draft.arrays.items()]
        targets: list[Any] = [_Target(array, folder, prefix) for array in draft.arrays.values()]
        dask.array.store(sources, targets, lock=False)
        confirm()
        draft.commit()


def open_cube(store: Location) -> xr.Dataset:
    """Open a Zarr store as a lazy cube."""
    folder = Folder.at(store)
    if folder.read(ROOT) is None and folder.read(".zgroup") is None:
        if folder.read(f"{PRIVATE}/store") is not None:
            raise InputError(f"{folder} is not finished; run the job that writes it again.")
        if folder.read(f"{PRIVATE}/output") is not None:
            raise InputError(f"{folder} is a job's output; open its cube.zarr or result.zarr.")
        raise InputError(f"There is no Zarr store at {folder}; check the path.")
    cube = open_zarr(
        folder.path or zarr.storage.ObjectStore(folder.objects, read_only=True), folder
    )
    if (version := cube.attrs.get(VERSION_ATTRIBUTE, FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {version}, and this vegcube reads up to {FORMAT_VERSION}; "
            "upgrade vegcube."
        )
    return cube


def open_zarr(store: Any, name: object, **options: Any) -> xr.Dataset:
    """xarray's `open_zarr`, with one error for all the ways in which metadata can be damaged."""
    try:
        try:
            data = xr.open_zarr(store, consolidated=True, **options)
        except ValueError:
            data = xr.open_zarr(store, consolidated=False, **options)
        if not data.variables:
            raise ValueError("it lists no variables")
    except (InputError, ReadError):
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ReadError(
            f"{name} is missing, damaged or cut short: its Zarr metadata can't be read ({error}). "
            "Copy it again, or run again what wrote it."
        ) from None
    return data


def _on_chunk_edges(values: Any, array: Array) -> dask.array.Array:
    """Blocks made of whole stored chunks, so that each chunk has one writer."""
    if not isinstance(values, dask.array.Array):
        return dask.array.from_array(values, array.chunks, name=False)
    blocks = [
        chunk if (np.cumsum(sizes[:-1]) % chunk).any() else sizes
        for sizes, chunk in zip(values.chunks, array.chunks, strict=True)
    ]
    return values.rechunk(tuple(blocks))


@dataclass(frozen=True)
class _Target:
    """What `dask.array.store` assigns blocks to."""

    array: Array
    folder: Folder
    prefix: str

    def __setitem__(self, slices: tuple[slice, ...], values: NDArray) -> None:
        region = dict(zip(self.array.dims, slices, strict=True))
        self.array.write(self.folder, self.prefix, region, values)
