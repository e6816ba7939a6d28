"""The stages that a job is put together from."""

import functools
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from vegcube import __version__
from vegcube.cube.draft import Draft
from vegcube.cube.draft_reading import lazy_draft, tile_with_rim
from vegcube.cube.errors import DataWarning
from vegcube.cube.grid import Window
from vegcube.cube.storage import PRIVATE, Folder
from vegcube.cube.tasks import run_tasks
from vegcube.cube.tiles import Analysis, add_summaries, draft_tiles, rehearse
from vegcube.pipelines.collecting import uncollected
from vegcube.pipelines.inputs import Inputs
from vegcube.pipelines.logs import logger
from vegcube.pipelines.maps import write_maps
from vegcube.pipelines.progress import track

CUBE, RESULT = "cube.zarr", "result.zarr"
KEPT_MODELS = f"{PRIVATE}/models"


@dataclass
class Run:
    """One run of a job. Nothing that it makes is visible until the runner commits."""

    recipe: Any
    inputs: Inputs
    output: Folder
    scratch: Path  # Files that are left here are published under the same names.
    timings: dict[str, float] = field(default_factory=dict)
    tasks: dict[str, dict[str, int]] = field(default_factory=dict)
    drafts: dict[str, Draft] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # Fingerprints of those that were fitted.

    @functools.cached_property
    def cube(self) -> Draft:
        """The draft of `cube.zarr`."""
        with uncollected():
            return self.inputs.draft(self._store(CUBE), self._attributes)

    def ingest(self) -> Draft:
        """Read the inputs into `cube.zarr`."""
        cube = self._work("Ingest", CUBE, self.cube)
        summaries = list(cube.summaries())
        for found, key in (self.notes, "notes"), (self.skipped, "skipped"):
            found += sorted({text for summary in summaries for text in summary.get(key, ())})
        return cube

    def lazy(self, store: str) -> xr.Dataset:
        """A store of this run as a lazy cube, before it is committed."""
        return lazy_draft(self.drafts[store])

    def analyse(self, function: Analysis, settings: object, rim: int = 0) -> xr.Dataset:
        """Map a function over the cube's tiles into `result.zarr`, and give its summaries' totals.

        `settings` is all that the function depends on; when it changes, every tile is done again.
        With `rim`, the function sees that many pixels around its tile; see `tile_with_rim`.
        """
        cube = self.drafts[CUBE]
        example = rehearse(function, cube.template).assign_attrs(self._attributes)
        tiles = ((window, *tile_with_rim(cube, window, rim)) for window in cube.tiles())
        settings = self.recipe.job, settings, self.models, __version__
        result = draft_tiles(
            function, example, cube.template, tiles, self._store(RESULT), cube.chunks, settings
        )
        return add_summaries(self._work("Analyse", RESULT, result), example)

    def maps(
        self,
        select: Callable[[xr.Dataset], xr.Dataset],
        names: Iterable[Hashable] | None = None,
        dates: slice = slice(None),
    ) -> xr.Dataset:
        """Publish the maps that `select` makes of these variables and dates of the result.

        Gives them at a size fit for a figure.
        """
        result = self.drafts[RESULT]
        windows = list(result.tiles())
        tiles = run_tasks(
            functools.partial(_select, select, window, result.tile(window, names, dates)[1])
            for window in windows
        )
        with self.timed("maps"):
            grid = self.inputs.first.grid
            return write_maps(self.scratch / "maps", grid, track(tiles, len(windows), "Maps"))

    def pixel(self, store: str, name: Hashable, x: float, y: float) -> xr.DataArray:
        """A variable's history at the pixel nearest to a place."""
        draft = self.drafts[store]
        row, column = (
            int(abs(draft.template[axis].values - at).argmin()) for axis, at in (("y", y), ("x", x))
        )
        return draft.tile(Window(row, column, 1, 1), [name])[1]()[name].isel(y=0, x=0)

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Publish a table as `tables/<name>.csv`."""
        (self.scratch / "tables").mkdir(exist_ok=True)
        table = table.rename(columns=_inert)
        for column in table.select_dtypes(["object", "string", "category"]):
            table[column] = table[column].astype(object).map(_inert)
        table.to_csv(self.scratch / "tables" / f"{name}.csv", index=False, float_format=_digits)

    @contextmanager
    def noting(self, label: str) -> Iterator[None]:
        """Turn the warnings about data that come up inside into notes of the report."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            yield
        self.notes += [f"{label} {one.message}" for one in caught if one.category is DataWarning]

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Count the time spent inside towards a stage in `run.json`."""
        start = time.perf_counter()
        yield
        self.timings[stage] = round(self.timings.get(stage, 0) + time.perf_counter() - start, 3)

    @property
    def _attributes(self) -> dict[str, str]:
        texts = {"title": self.recipe.title, "comment": self.recipe.note}
        return {key: text for key, text in texts.items() if text}

    def _store(self, name: str) -> Folder:
        (self.output / name).check_ours("store")
        return self.output / name

    def _work(self, title: str, name: str, draft: Draft) -> Draft:
        self.drafts[name] = draft
        self.tasks[title.lower()] = {"total": len(draft.tasks), "done": len(draft.pending)}
        with self.timed(title.lower()):
            if not draft.pending:
                logger.info("%s: up to date", title)
            else:
                for _ in track(draft.work(), len(draft.pending), title):
                    pass
        return draft


def _digits(value: float) -> str:
    """Six figures, but all those of a large number, which may be a coordinate."""
    return f"{value:.6g}" if abs(value) < 1e4 else f"{value:.2f}".rstrip("0").rstrip(".")


def _inert(cell: object) -> object:
    """A spreadsheet would run text such as =1+1; after an apostrophe it stays text."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def _select(
    select: Analysis, window: Window, read: Callable[[], xr.Dataset]
) -> tuple[Window, xr.Dataset]:
    return window, select(read())
