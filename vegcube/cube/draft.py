"""A store while it is being written: its tasks, and the commit."""

import functools
import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.grid import Window
from vegcube.cube.layout import (
    FORMAT_VERSION,
    ROOT,
    Array,
    Chunks,
    arrays_of,
    choose_chunks,
    metadata,
)
from vegcube.cube.receipts import Ledger, receipt_name
from vegcube.cube.storage import PRIVATE, Folder
from vegcube.cube.tasks import run_tasks
from vegcube.cube.tile_reader import Stored, TileReader

_CHUNKS = f"{PRIVATE}/chunks.json"
_ENCODER = json.JSONEncoder(sort_keys=True, default=str)


def fingerprint(*parts: object) -> str:
    """A name for whatever these JSON-like values describe."""
    text = _ENCODER.encode([FORMAT_VERSION, parts])
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


@dataclass
class Outcome:
    """What a task made: the values of its region, and a small JSON-like summary for the receipt."""

    values: Mapping[Hashable, NDArray]
    summary: dict[str, Any] = field(default_factory=dict)
    complete: bool = True  # If not, the values are kept, but the next run tries again.


class ByDate(NamedTuple):
    """A task's fingerprint in parts, for a task that can be told to leave out dates."""

    place: str  # Of all that its dates share.
    dates: Sequence[str]


@dataclass(frozen=True, slots=True)
class Task:
    """The one writer of some whole chunks of the variables in `names`, or else of all.

    With `by_date`, `work` may be given `skip`: those of its dates, from 0, that the store holds.
    """

    fingerprint: str
    window: Window
    dates: slice
    work: Callable[..., Outcome]
    names: tuple[Hashable, ...] = ()
    by_date: ByDate | None = None


def lasting_chunks(folder: Folder, sizes: Mapping[Hashable, int]) -> Chunks:
    """The chunks that the store was created with, so that a growing record keeps its receipts."""
    chunks = choose_chunks(sizes)
    chunks["time"] = max(chunks.get("time", 0), 16)
    if content := folder.read(_CHUNKS):
        kept = json.loads(content)
        if all(
            chunks[axis] <= kept.get(axis, 0) <= min(2 * chunks[axis], sizes[axis]) for axis in "yx"
        ):
            return {dim: kept.get(dim, size) for dim, size in chunks.items()}
    return chunks


class Draft:
    """The next state of a store. The caller must hold the claim to it."""

    def __init__(
        self, folder: Folder, template: xr.Dataset, chunks: Chunks, tasks: Sequence[Task] = ()
    ) -> None:
        self.folder, self.template, self.chunks, self.tasks = folder, template, chunks, tasks
        self.arrays = arrays_of(template, chunks)
        self._metadata = metadata(template, self.arrays)
        self._incomplete: dict[str, dict[str, Any]] = {}
        self._columns: dict[tuple, tuple[str, list[Stored], dict]] = {}
        folder.write(f"{PRIVATE}/store", b"")
        folder.write(_CHUNKS, json.dumps(chunks).encode())
        self.ledger = Ledger(folder, {task.fingerprint for task in tasks}, self._is_stale)
        self.ledger.revoke(self._damaged())
        self.pending = [task for task in tasks if task.fingerprint not in self.ledger.done]

    def work(self) -> Iterator[None]:
        """Do the pending tasks, yielding as each ends."""
        earlier = {}
        if any(task.by_date for task in self.pending):
            earlier = {old["by_date"][0]: old for old in self.ledger.outdated() if old["by_date"]}
        writers = (
            _Writer(
                task,
                self.folder,
                self.ledger.start(task.fingerprint),
                self.arrays,
                earlier.get(task.by_date and task.by_date.place),
            )
            for task in self.pending
        )
        for incomplete in run_tasks(writers):
            self._incomplete.update(incomplete)
            yield

    def summaries(self) -> Iterator[dict[str, Any]]:
        """Each task's summary, whichever run made it."""
        for name in (task.fingerprint for task in self.tasks):
            incomplete = self._incomplete.get(name)
            yield self.ledger.receipt(name)["summary"] if incomplete is None else incomplete

    def tiles(self) -> Iterator[Window]:
        """The columns of chunks."""
        whole = Window(0, 0, self.template.sizes["y"], self.template.sizes["x"])
        return whole.split(self.chunks["y"], self.chunks["x"])

    def tile(
        self, window: Window, names: Iterable[Hashable] | None = None, dates: slice = slice(None)
    ) -> tuple[str, Callable[[], xr.Dataset]]:
        """Once the work is done, a tile or a part of one: its fingerprint, and its reader."""
        key = self._windows[self._tile_at(window)], tuple(names or self.arrays)
        if key not in self._columns:
            self._columns[key] = self._column(*key)
        inputs, variables, coords = self._columns[key]
        return fingerprint(inputs, window), TileReader(
            self.folder, variables, coords, window, dates
        )

    def withdraw(self) -> None:
        """If the store is about to change, make it refuse to open until the commit has ended."""
        if self.ledger.has_changes or self.folder.read(ROOT) != self._metadata[ROOT]:
            self.folder.delete([ROOT])

    def commit(self) -> None:
        """Make the draft the store's content."""
        self.withdraw()
        if self.folder.read(ROOT) is not None:
            return
        self.ledger.move_in()
        for name in sorted(self._metadata, key=lambda name: name == ROOT):
            self.folder.write(name, self._metadata[name])

    def _damaged(self) -> set[str]:
        """The committed tasks that have since lost a chunk, which would read as missing data."""
        present = set(self.folder.names()) if self.ledger.done else set()
        return {
            task.fingerprint
            for task in self.tasks
            if task.fingerprint in self.ledger.done and not self.ledger.prefix(task.fingerprint)
            for array in map(self.arrays.__getitem__, task.names or self.arrays)
            for key, _, _ in array.pieces(array.region(task.dates, task.window))
            if key not in present
        }

    def _is_stale(self, name: str) -> bool:
        """Whether a file is part of an array that is gone, or lies beyond the end of one."""
        variable, *path = name.split("/")
        if name in self._metadata or variable == PRIVATE or path[:1] not in ([ROOT], ["c"]):
            return False
        return variable not in self.arrays or not self.arrays[variable].has_chunk(path[1:])

    def _tile_at(self, window: Window) -> tuple[int, int]:
        return window.top // self.chunks["y"], window.left // self.chunks["x"]

    @functools.cached_property
    def _tasks_in(self) -> dict[Window, list[Task]]:
        tasks = defaultdict(list)
        for task in self.tasks:
            tasks[task.window].append(task)
        return tasks

    @functools.cached_property
    def _windows(self) -> dict[tuple[int, int], tuple[Window, ...]]:
        """For each tile, the windows of the tasks that write it."""
        windows: dict[tuple[int, int], tuple[Window, ...]] = defaultdict(tuple)
        for window in self._tasks_in:
            for tile in window.split(self.chunks["y"], self.chunks["x"]):
                windows[self._tile_at(tile)] += (window,)
        return windows

    def _column(
        self, windows: tuple[Window, ...], names: tuple[Hashable, ...]
    ) -> tuple[str, list[Stored], dict]:
        """What all tiles under these windows share: a fingerprint, variables and coordinates."""
        tasks = [task for window in windows for task in self._tasks_in[window]]
        # What rests on an incomplete task must be done again too.
        inputs = [
            uuid.uuid4().hex if task.fingerprint in self._incomplete else task.fingerprint
            for task in tasks
        ]
        variables = []
        for name in names:
            own = [task for task in tasks if not task.names or name in task.names]
            runs = [(task.dates, self.ledger.prefix(task.fingerprint)) for task in own]
            variables.append(Stored(self.arrays[name], self.template.variables[name].attrs, runs))
        dims = {dim for name in names for dim in self.arrays[name].dims}
        coords = {
            name: coord
            for name, coord in self.template.coords.variables.items()
            if dims.issuperset(coord.dims)
        }
        return fingerprint(inputs), variables, coords


@dataclass(frozen=True)
class _Writer:
    """Does a task and leaves its receipt; or, if it is incomplete, gives back its summary."""

    task: Task
    folder: Folder
    prefix: str
    arrays: Mapping[Hashable, Array]
    earlier: dict[str, Any] | None  # The receipt of the chunks that it replaces.

    __name__ = "write"  # Dask would otherwise name each task by its long repr.

    def __call__(self) -> dict[str, dict[str, Any]]:
        task = self.task
        outcome = self._update(self.earlier) if self.earlier else task.work()
        for name, values in outcome.values.items():
            array = self.arrays[name]
            array.write(self.folder, self.prefix, array.region(task.dates, task.window), values)
        if not outcome.complete:
            return {task.fingerprint: outcome.summary}
        receipt = json.dumps({"summary": outcome.summary, "by_date": task.by_date})
        self.folder.write(receipt_name(self.prefix, task.fingerprint), receipt.encode())
        return {}

    def _update(self, earlier: dict[str, Any]) -> Outcome:
        """Work only on the dates that changed, and take the others from the store."""
        task = self.task
        assert task.by_date
        pairs = zip(task.by_date.dates, earlier["by_date"][1], strict=False)
        kept = [date for date, (new, old) in enumerate(pairs) if new == old]
        if not kept:
            return task.work()
        outcome = task.work(skip=frozenset(kept))
        dates = slice(task.dates.start, task.dates.start + kept[-1] + 1)
        for name, values in outcome.values.items():
            array, held = self.arrays[name], np.empty_like(values[: kept[-1] + 1])
            array.read(self.folder, "", array.region(dates, task.window), held)
            values[kept] = held[kept]
        notes = {*outcome.summary.get("notes", ()), *earlier["summary"].get("notes", ())}
        outcome.summary["notes"] = sorted(notes)
        return outcome
