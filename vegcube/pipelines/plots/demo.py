"""The demo's simulated forest: 130 plots in 31 compartments, a mosaic, a DEM and stands."""

from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.cube.discs import cell_centres, plot_means
from vegcube.cube.grid import LONGITUDE_LATITUDE, coordinates, make_grid
from vegcube.cube.indices import spectral_index
from vegcube.cube.terrain import terrain
from vegcube.pipelines.landscape import SIMULATED, smooth_noise, voronoi_cells

CRS = "EPSG:32652"
RADIUS = 13.8  # Metres; 0.06 ha.

_WEST, _NORTH, _WIDTH, _HEIGHT = 485_000, 5_230_000, 4000, 3000
_TYPES = {"broadleaf": 0, "conifer": 7, "mixed": 3}  # What each adds to the dead wood.

RECIPE = f"""\
job = "plots"
output = "."
title = "Simulated forest: down dead wood"
note = '''{SIMULATED} Dead wood rises with stand age, most of all in the east,
and with slope, most of all in the north. It is less under a green canopy and in dense stock.'''

[plots]
files = "simulated/plots.csv"
target = "dead_wood"
units = "m³/ha"
plot_radius = {RADIUS}
predictors = ["stock", "dbh"]

[source]
files = "simulated/mosaic.tif"

[terrain]
files = "simulated/dem.tif"

[stands]
files = "simulated/stands.gpkg"
predictors = ["age", "forest_type"]

[zones]
files = "simulated/compartments.gpkg"
by = "compartment"
"""


def write_demo(folder: Path, pixel: float = 5) -> str:
    """Write the inputs under `simulated/`, and give the recipe."""
    (inputs := folder / "simulated").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(7)
    turns = np.linspace(0, 2 * np.pi, 200)
    edge = (0.9 + 0.05 * np.sin(3 * turns) + 0.04 * np.sin(7 * turns + 1)) * np.exp(1j * turns)
    reserve = shapely.Polygon(_placed(np.column_stack([edge.real + 1, edge.imag + 1]) / 2))
    compartments = _cells(reserve, 31, random).assign(compartment=range(1, 32))
    stands = _cells(reserve, 240, random)
    stands["age"] = random.integers(30, 220, len(stands))
    stands["forest_type"] = random.choice(list(_TYPES), len(stands))
    compartments.to_file(inputs / "compartments.gpkg")
    stands.to_file(inputs / "stands.gpkg")

    coarse, fine = _grid(4 * pixel), _grid(pixel)
    heights = 450 + 45 * _noise(coarse, 300, random)
    _write(inputs / "dem.tif", coarse, heights[None].astype(np.float32))
    green = 0.8 * _noise(fine, 90, random) + 0.6 * _noise(fine, 6, random)
    colours = np.array([70 - 7 * green, 100 + 9 * green, 55 + 5 * _noise(fine, 40, random)])
    flown = shapely.contains_xy(reserve.buffer(40), *cell_centres(fine).T).reshape(fine.shape)
    picture = (np.vstack([colours.round(), np.full((1, *fine.shape), 255)]) * flown).astype(
        np.uint8
    )
    _write(inputs / "mosaic.tif", fine, picture, photometric="RGB", alpha="YES")

    plots = geopandas.GeoDataFrame(geometry=shapely.points(_spread(reserve, 130, random)), crs=CRS)
    stand = plots.sjoin(stands).groupby(level=0).first()
    mosaic = {
        name: (("y", "x"), band)
        for name, band in zip(("red", "green", "blue"), colours, strict=True)
    }
    canopy = spectral_index(xr.Dataset(mosaic, coordinates(fine)), "vdvi").to_dataset()
    relief = terrain(xr.DataArray(heights, coordinates(coarse), ("y", "x")))
    vdvi, slope = plot_means(canopy, plots, RADIUS).vdvi, plot_means(relief, plots, RADIUS).slope
    east, north = (plots.geometry.x - _WEST) / _WIDTH, 1 + (plots.geometry.y - _NORTH) / _HEIGHT
    stock = random.normal(230, 55, len(plots))
    dead_wood = (
        30
        + (0.36 * east - 0.04) * (stand.age - 100)
        + 2.4 * north * (slope - 8)
        - 80 * (vdvi - 0.23)
        - 0.07 * (stock - 230)
        + stand.forest_type.map(_TYPES)
        + random.normal(0, 3.5, len(plots))
    )
    degrees = plots.to_crs(LONGITUDE_LATITUDE).geometry
    table = {
        "plot": plots.index + 1,
        "longitude": degrees.x.round(7),
        "latitude": degrees.y.round(7),
        "dead_wood": dead_wood.clip(lower=0).round(1),
        "stock": stock.round(),
        "dbh": (12 + 0.12 * stand.age + random.normal(0, 4, len(plots))).round(1),
    }
    pd.DataFrame(table).to_csv(inputs / "plots.csv", index=False)
    return RECIPE


def _placed(shares: NDArray) -> NDArray:
    return (_WEST, _NORTH) + shares * (_WIDTH, -_HEIGHT)


def _grid(pixel: float) -> GeoBox:
    shape = round(_HEIGHT / pixel), round(_WIDTH / pixel)
    return make_grid(shape, (pixel, 0, _WEST, 0, -pixel, _NORTH), CRS)


def _noise(grid: GeoBox, metres: float, random: np.random.Generator) -> NDArray:
    return smooth_noise(random, grid.shape.yx, metres / grid.affine.a, truncate=3)


def _spread(area: Any, count: int, random: np.random.Generator) -> NDArray:
    """Points in the area, each the farthest of a few candidates from those before it."""
    points = _placed(random.random((20 * count, 2)))
    points = points[shapely.contains_xy(area.buffer(-2 * RADIUS), *points.T)]
    chosen = points[:1]
    for offered in np.array_split(points[1:], count - 1):
        apart = np.linalg.norm(offered[:, None] - chosen, axis=2).min(axis=1)
        chosen = np.vstack([chosen, offered[apart.argmax()]])
    return chosen


def _cells(area: Any, count: int, random: np.random.Generator) -> geopandas.GeoDataFrame:
    cells = voronoi_cells(_spread(area, count, random), area)
    return geopandas.GeoDataFrame(geometry=cells, crs=CRS)


def _write(path: Path, grid: GeoBox, bands: NDArray, **options: str) -> None:
    shape = {"count": len(bands), "height": grid.height, "width": grid.width, "dtype": bands.dtype}
    with rasterio.open(
        path, "w", "GTiff", crs=CRS, transform=grid.affine, **shape, **options
    ) as file:
        file.write(bands)
