"""The stage that fits a job's models, and keeps them for later runs."""

from collections.abc import Callable, Sequence
from typing import Any

from vegcube import __version__
from vegcube.cube.draft import fingerprint
from vegcube.models.saving import MANIFEST, load
from vegcube.pipelines.progress import track
from vegcube.pipelines.stages import KEPT_MODELS, Run

Fit = tuple[object, Callable[[], Any]]  # A model's settings, and the function that fits it.


def fit_models(run: Run, fits: Sequence[Fit], *, lasting: bool = False) -> list[Any]:
    """Fit the models that no earlier run has, and give them all.

    A `lasting` model is kept when new data arrives; others rest on the cube as it is.
    """
    cube, kept, grid = run.cube, run.output / KEPT_MODELS, run.inputs.first.grid
    data = fingerprint([cube.tile(window)[0] for window in cube.tiles()])
    origin = run.recipe.input_tables(), list(cube.arrays), grid.affine[:6], grid.shape.yx
    basis = origin if lasting else (data, __version__)
    names = [fingerprint(basis, settings) for settings, _ in fits]
    stale = (file for file in kept.names() if run.recipe.retrain or file.split("/")[0] not in names)
    kept.delete(sorted(stale, key=lambda file: not file.endswith(MANIFEST)))
    folders = [kept / name for name in names]
    pending = [
        (folder, fit)
        for folder, (_, fit) in zip(folders, fits, strict=True)
        if folder.read(MANIFEST) is None
    ]
    run.tasks["fit"] = {"total": len(fits), "done": len(pending)}
    with run.timed("fit"):
        for folder, fit in track(pending, len(pending), "Fit") if pending else ():
            fit().save(str(folder))
            folder.write("data", data.encode())
    if any(folder.read("data") not in (None, data.encode()) for folder in folders):
        run.notes.append("The model is an earlier run's, from less data; --retrain fits it anew.")
    run.models += [fingerprint(folder.need(MANIFEST)) for folder in folders]
    return [load(str(folder)) for folder in folders]
