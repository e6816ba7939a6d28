"""Large simulated MOD13Q1 records, and a way to run a command and measure it."""

import itertools
import json
import subprocess
import sys
import time

import numpy as np
import psutil
import tifffile
import xarray as xr

from vegcube.cube.grid import coordinates, make_grid
from vegcube.pipelines.landscape import Landscape, write_catalog

BLOCK = 256


def write_record(folder, side, patch=BLOCK):
    """A catalogue of 20 years of a simulated landscape, whose `patch` repeats over a square."""
    cube = Landscape((2005, 2024), (patch, patch)).mod13q1()
    grid = make_grid((side, side), (250, 0, 0, 0, -250, 9_900_000), "EPSG:32736")
    unit = max(BLOCK, patch)
    layers = {
        name: (data.dims, np.tile(data.values, (1, unit // patch, unit // patch)), data.attrs)
        for name, data in cube.items()
    }
    corner = {"time": cube.time, **coordinates(grid[:unit, :unit])}
    path = write_catalog(folder, xr.Dataset(layers, corner))
    if side > unit:
        for file in folder.glob("*.tif"):
            _repeat_block(file, side)
        for file in folder.glob("simulated-*.json"):
            item = json.loads(file.read_text()) | {"geometry": None, "bbox": None}
            item["properties"]["proj:shape"] = side, side
            file.write_text(json.dumps(item))
    return path


def _repeat_block(path, side):
    """Fill a larger file with copies of a file's one block, which needn't be compressed again."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        tags = [tag.astuple() for tag in page.tags if tag.code > 33_000]  # The place, and nodata.
    block = path.read_bytes()[page.dataoffsets[0] :][: page.databytecounts[0]]
    tifffile.imwrite(
        path,
        itertools.repeat(block, (side // BLOCK) ** 2),
        shape=(side, side),
        dtype=page.dtype,
        tile=(BLOCK, BLOCK),
        compression=page.compression,
        predictor=page.predictor,
        extratags=tags,
    )


def write_recipe(catalog, output, more="", job="monitor"):
    """A recipe beside its output. `more` continues its [source] table."""
    path = output.with_suffix(".toml")
    path.write_text(
        f'job = "{job}"\noutput = "{output}"\ncheck_disk = false\n'
        f'[source]\nstac = "{catalog}"\nproduct = "MOD13Q1"\n{more}\n'
    )
    return path


def measure(*arguments):
    """Run `python` with these arguments; give the seconds and the peak GB of all its processes."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.1)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
        assert process.wait() == 0, process.stderr.read().decode()
    return time.perf_counter() - start, peak / 1e9
