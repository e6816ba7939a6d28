"""What an output says of itself: `run.json`, and a STAC catalogue."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from vegcube.catalog.area import Area
from vegcube.catalog.network import redact
from vegcube.cube.metres import is_local
from vegcube.pipelines.cluster import LIBRARIES
from vegcube.pipelines.freshness import freshness
from vegcube.pipelines.report.page import Report
from vegcube.pipelines.stages import Run

RECORD = "run.json"
RECORD_VERSION = 1

_MEDIA_TYPES = {
    ".tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    ".csv": "text/csv",
    ".gpkg": "application/geopackage+sqlite3",
    ".html": "text/html",
    ".zarr": "application/vnd.zarr; version=3",
}


def record_of(run: Run, report: Report, facts: dict[str, str], files: list[str]) -> dict[str, Any]:
    """The content of `run.json`."""
    return _plain(
        {
            "format_version": RECORD_VERSION,
            **moment_of(run),
            "findings": [report.headline, *report.findings],
            "summary": report.summary,
            "notes": run.notes,
            "skipped": run.skipped,
            "plan": facts,
            "recipe": run.recipe,
            "versions": {name: version(name) for name in LIBRARIES},
            "tasks": run.tasks,
            "files": files,
            "items": {
                role: [scene.id for scene in plan.scenes] for role, plan in run.inputs.plans.items()
            },
            "superseded": [name for plan in run.inputs.plans.values() for name in plan.superseded],
        }
    )


def moment_of(run: Run) -> dict[str, Any]:
    """The part of `run.json` that changes even when nothing is new."""
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "freshness": freshness(run.inputs.newest.last_day, run.recipe.max_age),
        "timings": run.timings,
    }


def write_catalog(run: Run, report: Report, files: list[str]) -> list[str]:
    """Describe the output's files as a catalogue of one STAC item, and name the new files."""
    grid, time = run.inputs.first.grid, run.inputs.template.indexes.get("time")
    assert grid.crs
    boxes = [] if is_local(grid.crs) else Area.of(grid.extent).boxes()
    footprint = shapely.union_all([shapely.box(*box) for box in boxes])
    span = (
        time[:1].append(run.inputs.newest.template.indexes["time"][-1:])
        if isinstance(time, pd.DatetimeIndex)
        else pd.DatetimeIndex([datetime.now()] * 2)
    )
    first, last = span.strftime("%Y-%m-%dT%H:%M:%SZ")
    root = {"rel": "root", "href": "./catalog.json", "type": "application/json"}
    catalog = {
        "type": "Catalog",
        "id": "vegcube",
        "title": report.title,
        "description": run.recipe.note or report.headline,
        "links": [root, {"rel": "item", "href": "./item.json", "type": "application/geo+json"}],
    }
    item = {
        "type": "Feature",
        "stac_extensions": ["https://stac-extensions.github.io/projection/v2.0.0/schema.json"],
        "id": run.recipe.job,
        "geometry": shapely.geometry.mapping(footprint) if boxes else None,
        **({"bbox": [*boxes[0][:2], *boxes[-1][2:]]} if boxes else {}),
        "properties": {
            "title": report.title,
            "description": report.headline,
            "datetime": last,
            "start_datetime": first,
            "end_datetime": last,
            "proj:code": None,
            "proj:wkt2": grid.crs.wkt,
            "proj:shape": list(grid.shape),
            "proj:transform": grid.affine[:6],
        },
        "links": [root, root | {"rel": "parent"}],
        "assets": {
            Path(name).stem if name.startswith("maps/") else name: {
                "href": f"./{name}",
                "type": media_type,
                "roles": ["overview" if name.endswith(".html") else "data"],
            }
            for name in files
            if (media_type := _MEDIA_TYPES.get(Path(name).suffix))
        },
    }
    documents = {"catalog.json": catalog, "item.json": item}
    for name, document in documents.items():
        content = json.dumps({"stac_version": "1.1.0", **document}, indent=1)
        (run.scratch / name).write_text(content, "utf-8")
    return list(documents)


def _plain(value: Any) -> Any:
    """A value as JSON can hold it, with no token left in any address."""
    if hasattr(value, "model_fields_set"):
        value = {name: part for name, part in value if name in value.model_fields_set}
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float):
        return json.loads(json.dumps(value), parse_constant=lambda name: None)
    return value if isinstance(value, int | None) else redact(value)
