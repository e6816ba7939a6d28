"""A plan as a lazy cube."""

import dataclasses
import itertools
import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (gives the cubes that we return their .rio)
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from vegcube.catalog.fetching import Fetcher
from vegcube.catalog.plan import Plan
from vegcube.catalog.reader import Block, Reader
from vegcube.cube.draft import fingerprint
from vegcube.cube.errors import DataWarning
from vegcube.cube.layout import choose_chunks

SKIPPED = "skipped"

_HISTORY_BYTES = 2**30  # Functions along time hold every date of a block at once.


def lazy_cube(
    plan: Plan, *, together: bool, fetchers: Callable[[Block], Any] | None = None
) -> xr.Dataset:
    """The cube as Dask arrays. Bands read `together` share their files; others cost only if used.

    Where the numbers don't come from files, `fetchers` gives each block's as a `dask.delayed`.
    """
    for note in [*plan.notes, *plan.skipped]:
        warnings.warn(note, DataWarning, stacklevel=3)
    template, decoder = plan.template, plan.reader.decoder
    chunks = choose_chunks(template.sizes)
    blocks = list(plan.blocks(chunks, _HISTORY_BYTES / (4 * max(1, len(plan.time)))))
    inputs = [fetchers(block) for block in blocks] if fetchers else []
    token = fingerprint([plan.fingerprint(block, chunks) for block in blocks])
    arrays, skips = {}, []
    for bands in [decoder.bands] if together else [(band,) for band in decoder.bands]:
        reader = dataclasses.replace(plan.reader, decoder=dataclasses.replace(decoder, bands=bands))
        outcomes = _outcomes(reader, blocks, inputs, token)
        for band in bands:
            meta = np.empty((0, 0, 0), template[band].dtype)
            values = outcomes.map_blocks(_values, band, meta=meta)
            arrays[band] = values[0] if plan.is_static else values
        if reader.skip_errors:
            skips.append(_skipped_dates(outcomes))
    cube = template.copy(data=arrays)
    if skips:
        skipped = dask.array.stack(skips).max(axis=0)
        attrs = {
            "long_name": "a scene could not be read",
            "standard_name": "quality_flag",
            "nodata": 255,
        }
        cube[SKIPPED] = ((), skipped[0], attrs) if plan.is_static else ("time", skipped, attrs)
    return cube


def _outcomes(
    reader: Reader, blocks: Sequence[Block], inputs: Sequence[Any], token: str
) -> dask.array.Array:
    """An array with the cube's chunks, each of which holds a block of every band."""
    sizes = (
        tuple({block.dates.start: len(block.days) for block in blocks}.values()),
        tuple({block.window.top: block.window.height for block in blocks}.values()),
        tuple({block.window.left: block.window.width for block in blocks}.values()),
    )
    keys = [one.key for one in inputs]
    name = f"read-{fingerprint(token, reader.decoder.bands, reader.skip_errors, keys)}"
    places = itertools.product([name], *(range(len(axis)) for axis in sizes))
    fetchers: list[Any] = [TaskRef(key) for key in keys] or [Fetcher] * len(blocks)
    tasks: dict[Any, Task] = {
        place: Task(place, _read, reader, block, fetcher)
        for place, block, fetcher in zip(places, blocks, fetchers, strict=True)
    }
    graph = HighLevelGraph.from_collections(name, tasks, inputs)
    return dask.array.Array(graph, name, sizes, dtype=object)


def _skipped_dates(outcomes: dask.array.Array) -> dask.array.Array:
    ones = [(1,) * count for count in outcomes.numblocks[1:]]
    meta = np.empty((0, 0, 0), np.uint8)
    chunks = outcomes.chunks[0], *ones
    return outcomes.map_blocks(_values, SKIPPED, chunks=chunks, meta=meta).max(axis=(1, 2))


def _read(reader: Reader, block: Block, fetcher: Any) -> dict[Hashable, NDArray]:
    outcome = reader(block, fetcher)
    for note in [*outcome.summary["notes"], *outcome.summary["skipped"]]:
        warn_user(note)
    skipped = np.array(outcome.summary["dates_skipped"], np.uint8).reshape(-1, 1, 1)
    return {SKIPPED: skipped, **outcome.values}


def warn_user(note: str) -> None:
    """Warn where the user is, which on a cluster is not where the task runs."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.get_worker()
            return distributed.warn(note, DataWarning)
    return warnings.warn(note, DataWarning, stacklevel=1)


def _values(outcome: dict[Hashable, NDArray], name: str) -> NDArray:
    return outcome[name]
