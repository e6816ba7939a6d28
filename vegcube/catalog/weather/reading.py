"""Read a field's steps in batches that decode each of its chunks once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vegcube.catalog.weather.clock import DAY
from vegcube.catalog.weather.fields import Field
from vegcube.catalog.weather.headers import fields_in
from vegcube.catalog.weather.places import Lattice
from vegcube.catalog.weather.variables import Conversion, conversion
from vegcube.cube.errors import InputError

_BATCH_BYTES = 2**25
_USUAL_FILLS = (-999, -9999)  # CLDAS's and CHIRPS's, which their files don't always declare.
_NOISE = {"precipitation": 0.02, "shortwave": 2000}  # What packing may add, in mm and J/m².


@dataclass(frozen=True)
class Cells:
    """The rows of a file, and the columns to take from them in order."""

    rows: slice
    columns: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.size

    def runs(self, chunk: int) -> list[slice]:
        """The columns in runs. Across a seam they are two, unless both lie in one chunk."""
        used = np.unique(self.columns)
        breaks = (np.diff(used) > 1) & (np.diff(used // chunk) > 0)
        parts = np.split(used, np.flatnonzero(breaks) + 1)
        return [slice(int(part[0]), int(part[-1]) + 1) for part in parts]


def batches(field: Field, cells: Cells) -> Iterator[slice]:
    """The field's steps in runs that fit in memory, and that share no chunk."""
    width = sum(run.stop - run.start for run in cells.runs(field.chunks[2]))
    chunk_bytes = 4 * field.chunks[0] * cells.shape[0] * width
    count = max(1, _BATCH_BYTES // chunk_bytes)
    firsts = np.flatnonzero(np.diff(field.indices // field.chunks[0], prepend=-1))[::count]
    return map(slice, firsts, [*firsts[1:], None])


def read_numbers(field: Field, cells: Cells) -> NDArray[np.float32]:
    """The stored numbers, as (steps, cells)."""
    steps, order = np.unique(field.indices, return_inverse=True)
    if (chunk := field.chunks[0]) > 1 and np.diff(steps // chunk).max(initial=0) <= 1:
        # Asked for step by step, NetCDF would decode a long chunk again for each.
        steps, order = np.arange(steps[0], steps[-1] + 1), field.indices - steps[0]
    runs = cells.runs(field.chunks[2])
    parts = [field.read(steps, cells.rows, run) for run in runs]
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    for axis, wanted in (0, order), (2, np.r_[*runs].searchsorted(cells.columns)):
        if not np.array_equal(wanted, np.arange(numbers.shape[axis])):
            numbers = numbers.take(wanted, axis)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(numbers, np.float32).reshape(len(order), -1)


def decoded_bytes(field: Field, cells: Cells) -> int:
    """What reading decodes, counting whole chunks."""
    steps, rows, _ = field.chunks
    counts = [len(set((field.indices // steps).tolist())), _chunks_in(cells.rows, rows)]
    counts.append(sum(_chunks_in(run, field.chunks[2]) for run in cells.runs(field.chunks[2])))
    return math.prod((*counts, *field.chunks, field.itemsize))


def _chunks_in(run: slice, chunk: int) -> int:
    return (run.stop - 1) // chunk - run.start // chunk + 1


def decoding(field: Field) -> tuple[NDArray[np.float32], float, float]:
    """The numbers that mean missing, and the scale and offset from the others to our units."""
    packing, (scale, offset, _) = field.packing, conversion_of(field)
    fills = [fill for fill in packing.nodata if abs(fill) < np.finfo(np.float32).max]
    if packing.scale is None:
        fills += _USUAL_FILLS
    offset += scale * (packing.offset or 0)
    return np.unique(np.array(fills, np.float32)), scale * (packing.scale or 1), offset


def conversion_of(field: Field) -> Conversion:
    if found := conversion(field.variable, field.units):
        return found
    fault = f"has the units {field.units!r}, which don't fit" if field.units else "has no units"
    raise InputError(
        f"{field.variable} in {field.file} {fault}. Give the right ones in "
        f"units={{{field.variable!r}: ...}}, or the right variable in names."
    )


def confirmed(field: Field) -> Field:
    """The field with its own file's packing and units, if it was planned by its name alone."""
    if field.presumed is None:
        return field
    for found in fields_in(field.file, field.presumed)[0]:
        same_time = np.array_equal(found.stamps, field.stamps)
        if found.variable == field.variable and same_time and same_place(field, found):
            return found
    raise InputError(
        f"{field.file} differs from the files that are named like it, in its variables, its grid "
        "or its time. Rename or remove it."
    )


def same_place(one: Field, other: Field) -> bool:
    if isinstance(one.place, Lattice) and isinstance(other.place, Lattice):
        return one.place.matches(other.place)
    if isinstance(one.place, Lattice) or isinstance(other.place, Lattice):
        return False
    return one.place.equals(other.place)


def accumulation_in(field: Field, numbers: NDArray) -> str | None:
    """What a forecast sum's steps show: sums since midnight don't fall until the day is over."""
    fills, scale, _ = decoding(field)
    sample = numbers[:, :: max(1, numbers.size // 2**16)]
    changes = np.diff(np.where(np.isin(sample, fills), np.nan, sample), axis=0) * np.float64(scale)
    rises, falls = ((sign * changes > _NOISE[field.variable]).sum(axis=1) for sign in (1, -1))
    within = np.diff((field.stamps - 1) // DAY) == 0
    if falls[within].sum() > max(1, rises[within].sum() / 10):
        return "ending"
    steady = falls[within].sum() <= rises[within].sum() / 100
    if steady and np.count_nonzero(rises[within]) >= 8 and np.count_nonzero(falls[~within]) >= 2:
        return "since-midnight"
    return None
