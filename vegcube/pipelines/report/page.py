"""What a report holds, and its HTML."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from vegcube import __version__

if TYPE_CHECKING:
    from vegcube.pipelines.planning import JobPlan
    from vegcube.pipelines.stages import Run

_MOST_NOTES = 12


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph on how to read what follows, then figures and a table."""

    title: str
    text: str
    figures: Sequence[Figure] = ()
    table: pd.DataFrame | None = None
    markup: Markup | None = None  # What a template of the job's own has made.


@dataclass(frozen=True)
class Report:
    """A job's account of its result. All text is plain, and is escaped on the page."""

    title: str
    headline: str  # The finding, in one sentence.
    findings: Sequence[str]
    sections: Sequence[Section]
    method: dict[str, str]
    summary: dict[str, Any] = field(default_factory=dict)  # The headline figures, for run.json.


def render(report: Report, run: "Run", plan: "JobPlan") -> str:
    """The report as one page."""
    notes = [*run.notes, *(f"Left out: {text}" for text in run.skipped)]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES} more notes are in run.json."]
    data = {
        key: text
        for key, text in plan.facts().items()
        if not key.startswith(("To ", "Job", "Output"))
    }
    return template(__package__, "page.html").render(
        report=report,
        banner=run.recipe.note,
        notes=notes,
        method=data | report.method,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )


def template(package: str, name: str) -> Any:
    """A template that lies in a package, and escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["picture"] = _picture
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def _picture(figure: Figure) -> str:
    canvas, content = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()  # `savefig` would draw twice.
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(
        content, "png", compress_level=3
    )
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
