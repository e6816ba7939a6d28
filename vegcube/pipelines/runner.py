"""Run a recipe: plan it, let its job do the stages, and commit all that they made."""

import html
import json
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from vegcube.cube.errors import InputError
from vegcube.cube.storage import PRIVATE, Folder, Location
from vegcube.cube.store import open_cube
from vegcube.pipelines.cluster import check_workers
from vegcube.pipelines.collecting import uncollected
from vegcube.pipelines.inputs import describe
from vegcube.pipelines.jobs import job_named
from vegcube.pipelines.logs import logger
from vegcube.pipelines.planning import JobPlan
from vegcube.pipelines.provenance import RECORD, moment_of, record_of, write_catalog
from vegcube.pipelines.recipe import Recipe, read_recipe
from vegcube.pipelines.report.page import render
from vegcube.pipelines.settling import standing_record, state_of
from vegcube.pipelines.stages import CUBE, RESULT, Run

REPORT = "report.html"
_PUBLISHED = f"{PRIVATE}/published.json"
_ARRIVALS = f"{PRIVATE}/arrivals"


@dataclass(frozen=True)
class Output:
    """A finished job. In a notebook it shows its report."""

    folder: Folder
    record: dict[str, Any]  # The content of run.json.

    @classmethod
    def at(cls, location: Location) -> "Output":
        folder = Folder.at(location)
        if (content := folder.read(RECORD)) is not None:
            return cls(folder, json.loads(content))
        if folder.read(f"{PRIVATE}/output") is not None:
            raise InputError(f"The job in {folder} has not finished; run its recipe again.")
        raise InputError(f"{folder} is not the output of a job; give the recipe's output folder.")

    @property
    def cube(self) -> xr.Dataset:
        return open_cube(str(self.folder / CUBE))

    @property
    def result(self) -> xr.Dataset:
        return open_cube(str(self.folder / RESULT))

    @property
    def report(self) -> str:
        """Where the report is."""
        return str(self.folder / REPORT)

    def __repr__(self) -> str:
        return f"<{self.record['findings'][0]} See {self.report}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.folder.need(REPORT).decode())
        return f'<iframe srcdoc="{page}" style="width:100%;height:80vh;border:0"></iframe>'


def run(recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe) -> Output:
    """Run a recipe, from a TOML file or a dictionary, on a Dask cluster or on threads.

    Work that an earlier run finished is not done again. Until the very end, the output folder
    shows the last finished run.
    """
    start = time.perf_counter()
    with uncollected():
        plan = JobPlan.of(read_recipe(recipe))
    output = Folder.at(plan.recipe.output)
    with output.claim("output") as confirm_claim, _scratch(output) as scratch:
        this = Run(
            plan.recipe,
            plan.inputs,
            output,
            scratch,
            notes=plan.inputs.notes(),
            skipped=plan.inputs.skipped(),
        )
        this.timings["plan"] = round(time.perf_counter() - start, 3)
        logger.info("Plan: %s; %s", describe(plan.inputs.first), plan.grid_in_words())
        if record := standing_record(this):
            logger.info("Nothing is new")
            record["tasks"] = {key: count | {"done": 0} for key, count in record["tasks"].items()}
            confirm_claim()
            _finish(this, record, start)
        else:
            record = _perform(this, plan, confirm_claim, start)
    for text in [*record["notes"], *record["skipped"]]:
        logger.warning(text)
    return Output(output, record)


def _perform(
    run: Run, plan: JobPlan, confirm_claim: Callable[[], None], start: float
) -> dict[str, Any]:
    """Do the job's stages, commit what they made, and give the record."""
    with run.recipe.cluster.connect():
        check_workers(run.output)
        report = job_named(run.recipe.job).perform(run)
    with run.timed("report"):
        (run.scratch / REPORT).write_text(render(report, run, plan), "utf-8")
    made = (path for path in run.scratch.rglob("*") if path.is_file())
    files = sorted(path.relative_to(run.scratch).as_posix() for path in made)
    files += write_catalog(run, report, [*files, *run.drafts])
    confirm_claim()
    with _uninterrupted():
        with run.timed("commit"):
            _commit(run, files)
        record = record_of(run, report, plan.facts(), [*run.drafts, *files])
        record["state"] = state_of(run, record["files"])
        _archive(run.output, files, record)
        _finish(run, record, start)
    return record


def _finish(run: Run, record: dict[str, Any], start: float) -> None:
    run.timings["total"] = round(time.perf_counter() - start, 3)
    record |= moment_of(run)
    run.output.write(RECORD, json.dumps(record, indent=1, ensure_ascii=False).encode())


def _commit(run: Run, files: list[str]) -> None:
    """Replace the last run's outputs. With `run.json` gone, nothing can pass for finished."""
    earlier = set(json.loads(run.output.read(_PUBLISHED) or b"[]"))
    run.output.write(_PUBLISHED, json.dumps(sorted(earlier | set(files))).encode())
    # Every file goes to the output's disk or bucket first, so that a lack of room spoils nothing.
    arrivals = {f"{_ARRIVALS}/{name}": name for name in files}
    for arrival, name in arrivals.items():
        run.output.write(arrival, run.scratch / name)
    run.output.delete([RECORD])
    for draft in run.drafts.values():
        draft.withdraw()
    for draft in run.drafts.values():
        draft.commit()
    run.output.copy(arrivals)
    waiting = [f"{_ARRIVALS}/{name}" for name in run.output.names(_ARRIVALS)]
    run.output.delete([*waiting, *earlier - set(files)])
    run.output.write(_PUBLISHED, json.dumps(files).encode())


def _archive(output: Folder, files: list[str], record: dict[str, Any]) -> None:
    """Keep the report and the tables under the last day of their data, or else under today."""
    day = record["freshness"]["latest"] or record["finished"][:10]
    # Written, not linked, so that editing today's table leaves the archive as it was.
    for name in files:
        if name == REPORT or name.startswith("tables/"):
            output.write(f"history/{day}/{name}", output.need(name))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Let a request to stop wait until the block has ended."""
    caught: list[int] = []
    stops = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    handlers = {
        stop: signal.signal(stop, lambda number, frame: caught.append(number)) for stop in stops
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def _scratch(output: Folder) -> Iterator[Path]:
    """An empty local folder; if possible on the output's disk, where there is known to be room."""
    parent = output.path and output.path / PRIVATE
    for leftover in parent.glob("scratch-*") if parent else ():
        shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=parent) as scratch:
        yield Path(scratch)
