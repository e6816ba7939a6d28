"""The stages that a job is put together from."""

import functools
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from vegcube import __version__
from vegcube.cube.draft import Draft, fingerprint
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

    def ingest(self) -> Draft:
        """Read the inputs into `cube.zarr`."""
        with uncollected():
            cube = self.inputs.draft(self._store(CUBE), self._attributes)
        self._work("Ingest", CUBE, cube)
        summaries = list(cube.summaries())
        for found, key in (self.notes, "notes"), (self.skipped, "skipped"):
            found += sorted({text for summary in summaries for text in summary.get(key, ())})
        return cube

    def lazy(self, store: str) -> xr.Dataset:
        """A store of this run as a lazy cube, before it is committed."""
        return lazy_draft(self.drafts[store])

    def fit(
        self, fits: Sequence[tuple[object, Callable[[], Any]]], *, lasting: bool = False
    ) -> list[Any]:
        """Fit models, each given as its settings and a function, unless an earlier run has.

        A `lasting` model is kept when new data arrives; others rest on the cube as it is.
        """
        from vegcube.models.saving import MANIFEST, load

        cube, kept = self.drafts[CUBE], self.output / PRIVATE / "models"
        data = fingerprint([cube.tile(window)[0] for window in cube.tiles()])
        grid = self.inputs.first.grid
        origin = self.recipe.input_tables(), list(cube.arrays), grid.affine[:6], grid.shape.yx
        basis = origin if lasting else (data, __version__)
        names = [fingerprint(basis, settings) for settings, _ in fits]
        stale = (
            file for file in kept.names() if self.recipe.retrain or file.split("/")[0] not in names
        )
        kept.delete(sorted(stale, key=lambda file: not file.endswith(MANIFEST)))
        pending = [
            (kept / name, fit)
            for name, (_, fit) in zip(names, fits, strict=True)
            if (kept / name).read(MANIFEST) is None
        ]
        self.tasks["fit"] = {"total": len(fits), "done": len(pending)}
        with self.timed("fit"):
            for folder, fit in track(pending, len(pending), "Fit") if pending else ():
                fit().save(str(folder))
                folder.write("data", data.encode())
        if any((kept / name).read("data") not in (None, data.encode()) for name in names):
            self.notes.append(
                "The model is an earlier run's, from less data; --retrain fits it anew."
            )
        self.models += [fingerprint((kept / name).need(MANIFEST)) for name in names]
        return [load(str(kept / name)) for name in names]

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
