"""A field is one weather variable in one file, as its header describes it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.formats.slabs import run_of
from vegcube.catalog.scenes import Packing
from vegcube.catalog.weather.clock import Seconds
from vegcube.catalog.weather.files import File
from vegcube.catalog.weather.places import Lattice
from vegcube.cube.grid import Window

VERSIONS = "expver"  # ERA5's final values, and ERA5T's for the months since.


@dataclass(frozen=True)
class Wishes:
    """The options that decide how a header is read."""

    needed: set[str]
    names: Mapping[str, str]
    units: Mapping[str, str]
    select: Mapping[Any, Any]


@dataclass(frozen=True, eq=False)
class Field:
    """`indices` are the steps of the file that it stands for, and `stamps` their times."""

    file: File
    variable: str  # Ours.
    name: Hashable  # The file's.
    labels: Sequence[str]
    rank: tuple[int, ...]
    remarks: str  # All that the file says of it in words, in lower case.
    units: str
    packing: Packing
    place: Lattice | xr.Dataset
    indices: NDArray[np.intp]
    stamps: Seconds
    calendar: str
    step: int  # The seconds that each value stands for, if the file says.
    dims: tuple[Hashable | None, ...]  # Those of time, rows and columns.
    is_plain: bool  # The file has just those three, in that order.
    picks: Mapping[Hashable, int]  # A position along each other dimension.
    chunks: tuple[int, ...]
    itemsize: int
    held: xr.Variable | None = None  # The values of a Dataset or a store, which needs no opening.
    presumed: Wishes | None = None  # Set if the file was not opened, but taken to be like others.

    def cut(self, kept: slice | NDArray) -> "Field":
        return replace(self, indices=self.indices[kept], stamps=self.stamps[kept])

    def read(self, steps: NDArray, rows: slice, columns: slice) -> NDArray:
        """The stored numbers, as (steps, rows, columns). Steps rise."""
        if self.held is not None:
            with self.file.failures():
                return self._read(self.held, steps, rows, columns)
        if self.file.is_image:
            window = Window(rows.start, columns.start, *(s.stop - s.start for s in (rows, columns)))
            with self.file.image() as raster:
                return raster.read(steps.tolist(), window)
        if (
            self.is_plain
            and (slab := self.file.slab(str(self.name), steps, rows, columns)) is not None
        ):
            return slab
        with self.file.dataset() as opened:
            return self._read(opened.variables[self.name], steps, rows, columns)

    def _read(self, data: xr.Variable, steps: NDArray, rows: slice, columns: slice) -> NDArray:
        run = run_of(steps)
        parts = {
            dim: part for dim, part in zip(self.dims, (run, rows, columns), strict=True) if dim
        }
        data = data.isel({**self.picks, **parts})
        # Dask must not wait for a cluster's threads from within one of them.
        data = data.compute(scheduler="synchronous").transpose(..., *parts)
        numbers = data.values
        if VERSIONS in data.dims:
            missing = np.isnan(numbers[0]) | np.isin(numbers[0], self.packing.nodata)
            numbers = np.where(missing, numbers[-1], numbers[0])
        return np.expand_dims(numbers, [axis for axis, dim in enumerate(self.dims) if not dim])
