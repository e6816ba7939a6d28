"""The forecast's demo."""

from pathlib import Path

import numpy as np
import xarray as xr

from vegcube.pipelines.landscape import SIMULATED, Landscape, write_catalog


def write_demo(folder: Path, shape: tuple[int, int] = (64, 88)) -> str:
    landscape = Landscape(shape=shape)
    cube = landscape.mod13q1()
    write_catalog(folder / "simulated", cube)
    greenness = landscape.ndvi[:23].mean(0)
    grassland, savanna, woody_savanna, water = 10, 9, 8, 17
    cover = np.select(
        [landscape.lake, greenness < 0.46, greenness < 0.54],
        [water, grassland, savanna],
        woody_savanna,
    )
    xr.DataArray(cover.astype("uint8"), cube.drop_dims("time").coords, ("y", "x")).rio.to_raster(
        folder / "simulated" / "LC_Type1.tif"
    )
    return f"""\
job = "forecast"
output = "."
title = "Simulated landscape"
note = "{SIMULATED} A drought is planted in the west from August 2024."

[source]
stac = "simulated/catalog.json"
product = "MOD13Q1"
index = "ndvi"
time = "2011/2024"

[cover]
files = "simulated/LC_Type1.tif"
product = "MCD12Q1"

[model]
horizon = 3
rows = 100_000
trees = 40
"""
