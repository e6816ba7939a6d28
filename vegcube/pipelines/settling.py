"""Tell when a run would only repeat the last one, which on a large area takes minutes."""

import json
from typing import Any

from vegcube import __version__
from vegcube.cube.draft import fingerprint
from vegcube.pipelines.provenance import RECORD
from vegcube.pipelines.stages import KEPT_MODELS, Run


def state_of(run: Run, files: list[str]) -> str | None:
    """A fingerprint of all that a run reads and of its published files, if that can be known."""
    recipe = run.recipe
    if (others := recipe.other_inputs()) is None or recipe.retrain:
        return None
    ours = (*files, KEPT_MODELS)
    return fingerprint(
        __version__,
        # A key that is left out may follow from others, and so differ from its default.
        recipe.model_dump(exclude={"cluster", "retrain"}, exclude_unset=True),
        others,
        run.inputs.notes(),
        run.inputs.skipped(),
        run.inputs.template.attrs,
        [task.fingerprint for task in run.cube.tasks],
        sorted(file for file in run.output.sizes().items() if file[0].startswith(ours)),
    )


def standing_record(run: Run) -> dict[str, Any] | None:
    """The last run's record, if it was complete and nothing has changed since."""
    try:
        record = json.loads(run.output.read(RECORD) or b"")
        stands = record["state"] and not record["skipped"]
    except (ValueError, KeyError):
        return None
    return record if stands and record["state"] == state_of(run, record["files"]) else None
