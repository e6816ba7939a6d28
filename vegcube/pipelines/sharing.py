"""Hand a job's fitted models to its output, and to a cluster's workers."""

import functools
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import xarray as xr

from vegcube.cube.storage import PRIVATE
from vegcube.cube.tasks import active_client
from vegcube.cube.tiles import Analysis
from vegcube.models.saving import Model
from vegcube.pipelines.stages import Run

MODEL = "model"


def publish_model(run: Run, model: Model, name: str = "") -> None:
    """Publish a model as `model/<name>`."""
    model.save(folder := run.scratch / MODEL / name)
    shutil.rmtree(folder / PRIVATE)  # The output's own claim covers it.


def analyse_with_models(run: Run, analysis: Analysis, settings: object, rim: int = 0) -> xr.Dataset:
    """`Run.analyse`, for an analysis that is too heavy to send with every tile."""
    with sent_once(analysis) as light:
        return run.analyse(light, settings, rim)


@contextmanager
def sent_once(analysis: Analysis) -> Iterator[Analysis]:
    """An analysis that tasks know by name. Each worker gets it once, even if it joins later."""
    if not (client := active_client()):
        yield analysis
        return
    from distributed import WorkerPlugin

    plugin: Any = WorkerPlugin()
    plugin.name, plugin.analysis = f"vegcube-{uuid.uuid4().hex}", analysis
    client.register_plugin(plugin)
    try:
        yield _Named(plugin.name, analysis)
    finally:
        client.unregister_worker_plugin(plugin.name)


@dataclass(frozen=True)
class _Named:
    name: str
    analysis: Analysis

    def __call__(self, tile: xr.Dataset) -> xr.Dataset:
        return self.analysis(tile)

    def __reduce__(self) -> tuple:
        return functools.partial, (_on_worker, self.name)


def _on_worker(name: str, tile: xr.Dataset) -> xr.Dataset:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[name]
    return plugin.analysis(tile)
