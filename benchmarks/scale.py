"""Scale: `python -m benchmarks.scale [workers | update | plan | 100GB [JOB ...]]`."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.isolation import isolate
from benchmarks.landscapes import measure, write_recipe, write_record
from vegcube import Period
from vegcube.catalog.formats.eos import tile_grid

DATES = 460
JOBS = {
    "monitor": "",
    "forecast": """index = "ndvi"
[model]
rows = 2_000_000
trees = 100
[holdout]
years = 1
compare = []""",
}


def run(catalog, output, *options, more="", job="monitor"):
    """Seconds, peak GB and the record of one run."""
    measured = measure("-m", "vegcube", "run", write_recipe(catalog, output, more, job), *options)
    return *measured, json.loads((output / "run.json").read_text())


def working(record):
    return record["timings"]["ingest"] + record["timings"]["analyse"]


def workers(folder):
    catalog = write_record(folder / "source", 2560, patch=16)
    one, two = (run(catalog, folder / f"on{count}", "--workers", count) for count in (1, 2))
    print(
        f"12 GB: {one[0]:.0f} s on one worker, {two[0]:.0f} s on two ({one[0] / two[0]:.2f}×; "
        f"{working(one[2]) / working(two[2]):.2f}× without start-up and report)"
    )


def update(folder):
    catalog = write_record(folder / "source", 768)
    pinned = '[vci]\nreference = "2005/2020"'  # As in the recipe from `vegcube init`.
    first, _, record = run(catalog, folder / "out", more=f'time = "2005/2024-12-17"\n{pinned}')
    (later, _, updated), (again, *_) = (run(catalog, folder / "out", more=pinned) for _ in range(2))
    print(
        f"1.1 GB: {first:.1f} s at first, {later:.1f} s with one more date ({later / first:.0%}), "
        f"{again:.1f} s with nothing new\n{record['timings']}\n{updated['timings']}"
    )


def plan(folder):
    """25 years of 192 MODIS tiles, whose files don't exist: the first read ends the run."""
    dates = Period("16-day").between(pd.Timestamp("2000"), pd.Timestamp("2024-12-31"))
    keys = "250m_16_days_NDVI", "250m_16_days_pixel_reliability"
    items = []
    for tile in range(192):
        grid = tile_grid(10 + tile % 16, 3 + tile // 16, 4800)
        place = {
            "proj:wkt2": str(grid.crs),
            "proj:shape": [4800] * 2,
            "proj:transform": grid.affine[:6],
        }
        for date in dates:
            name = f"MOD13Q1.A{date:%Y%j}.h{10 + tile % 16}v{3 + tile // 16:02}.061"
            properties = {"datetime": f"{date:%Y-%m-%d}", **place}
            items.append(
                {
                    "id": name,
                    "properties": properties,
                    "assets": {key: {"href": f"{name}_{key}.tif"} for key in keys},
                }
            )
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    command = [
        sys.executable,
        "-m",
        "vegcube",
        "run",
        write_recipe(folder / "items.json", folder / "out"),
    ]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            peak = max(peak, process.memory_info().rss)
            if "Cannot read" in line:
                break
        else:
            raise AssertionError(line)
    size = len(items) * 4800**2 * 4e-12
    seconds = time.perf_counter() - start
    print(
        f"{size:.1f} TB, {len(items):,} items: reading after {seconds:.0f} s, {peak / 1e9:.2f} GB"
    )


def hundred_gigabytes(folder):
    """A patch of 16² pixels repeats, so the stores shrink, but every pixel is still computed."""
    assert shutil.disk_usage(folder).free > 40e9, "this needs 40 GB of free disk"
    jobs = sys.argv[2:] or list(JOBS)
    for side in (768, 7424) if "monitor" in jobs else (7424,):
        catalog = write_record(folder / f"source{side}", side, patch=16)
        size = DATES * side**2 * 4e-9
        for job in jobs:
            output = folder / f"{job}{side}"
            seconds, peak, record = run(catalog, output, "--workers", 2, job=job, more=JOBS[job])
            shutil.rmtree(output)
            print(
                f"{job}, {size:.1f} GB: {seconds:.0f} s, {size / seconds * 1e3:.0f} MB/s, "
                f"peak {peak:.2f} GB, {record['timings']}",
                flush=True,
            )


def main():
    isolate()
    parts = {"workers": workers, "update": update, "plan": plan, "100GB": hundred_gigabytes}
    for name in sys.argv[1:2] or ["workers", "update", "plan"]:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
