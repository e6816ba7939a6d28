"""A simulated landscape for the demos, and a way to write any cube as COGs in a STAC catalogue."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from scipy.ndimage import gaussian_filter

from vegcube.cube.dates import DAYS_PER_YEAR, elapsed
from vegcube.cube.grid import LONGITUDE_LATITUDE, coordinates, grid_of, make_grid
from vegcube.cube.periods import Period

SIMULATED = "All data here is simulated. It describes no real place."

DROUGHT_START = pd.Timestamp("2024-08-12")  # It lasts to the end of the record.
DROUGHT_LOSS = 0.35  # The share of greenness that it takes.
GREENING, DECLINE = 0.008, -0.007  # NDVI a year.

_CLOUDY = 3  # MOD13Q1's code for it.


@dataclass
class Landscape:
    """Savanna with a wet season, clouds and a lake, and a planted drought, greening and decline."""

    years: tuple[int, int] = (2011, 2024)
    shape: tuple[int, int] = (128, 176)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(7))

    @cached_property
    def grid(self) -> GeoBox:
        return make_grid(self.shape, (250, 0, 600_000, 0, -250, 9_400_000), "EPSG:32736")

    @cached_property
    def time(self) -> pd.DatetimeIndex:
        first, last = self.years
        return Period("16-day").between(pd.Timestamp(first, 1, 1), pd.Timestamp(last, 12, 31))

    @property
    def drought(self) -> NDArray:
        """How fully the drought strikes each pixel, from 0 to 1; `greening` and the rest alike."""
        return self._patch(0.42, 0.28, 0.34)

    @property
    def greening(self) -> NDArray:
        return self._patch(0.26, 0.80, 0.17)

    @property
    def decline(self) -> NDArray:
        return self._patch(0.78, 0.76, 0.14)

    @property
    def lake(self) -> NDArray:
        return self._patch(0.88, 0.47, 0.06) > 0.5

    def noise(self, pixels: float, memory: float = 0) -> NDArray:
        """A map for each date with unit variance, smooth over `pixels`, recalling the last one."""
        shape, widths = (len(self.time), *self.shape), (0, pixels, pixels)
        maps = smooth_noise(self.random, shape, widths, "float32", mode="wrap", truncate=3)
        for date in range(1, len(maps)):
            maps[date] = memory * maps[date - 1] + np.sqrt(1 - memory**2) * maps[date]
        return maps

    @cached_property
    def ndvi(self) -> NDArray:
        """The true NDVI, under any cloud."""
        years = (elapsed(self.time) / DAYS_PER_YEAR)[:, None, None]
        terrain = np.tanh(smooth_noise(self.random, self.shape, 4) / 2)
        season = (0.16 - 0.05 * terrain) * np.cos(2 * np.pi * (years - 0.15))
        change = (GREENING * self.greening + DECLINE * self.decline) * (years - years.mean())
        usual = 0.5 + 0.14 * terrain + season + change + 0.03 * self.noise(4, memory=0.75)
        onset = np.clip((elapsed(self.time, DROUGHT_START) + 16) / 32, 0, 1)[:, None, None]
        return usual * (1 - DROUGHT_LOSS * onset * self.drought)

    def mod13q1(self) -> xr.Dataset:
        """What MOD13Q1's files would hold: noisy, scaled, and dimmed where cloudy."""
        wet = np.cos(2 * np.pi * (np.asarray(self.time.dayofyear) / 365 - 0.1))[:, None, None]
        cloud = self.noise(5) + 0.45 * wet
        reliability = np.select([cloud > 1.5, cloud > 1.2], [_CLOUDY, 1], 0)
        seen = self.ndvi + self.random.normal(0, 0.015, cloud.shape) * (1 + (reliability == 1))
        seen = np.where(reliability == _CLOUDY, 0.3 * seen, seen)
        layers = {
            "250m_16_days_NDVI": (1e4 * seen, "int16", -3000),
            "250m_16_days_pixel_reliability": (reliability, "int8", -1),
        }
        variables = {
            key: (
                ("time", "y", "x"),
                np.where(self.lake, fill, np.round(values)).astype(dtype),
                {"nodata": fill},
            )
            for key, (values, dtype, fill) in layers.items()
        }
        return xr.Dataset(variables, {"time": self.time, **coordinates(self.grid)})

    def districts(self, count: int = 14) -> dict[str, object]:
        """GeoJSON of districts that divide the landscape among them."""
        land = self.grid.extent.to_crs(LONGITUDE_LATITUDE).geom
        seeds = np.random.default_rng(0).uniform(land.bounds[:2], land.bounds[2:], (count, 2))
        features = [
            {
                "type": "Feature",
                "properties": {"name": f"District {number}"},
                "geometry": shapely.geometry.mapping(cell),
            }
            for number, cell in enumerate(voronoi_cells(seeds, land), start=1)
        ]
        return {"type": "FeatureCollection", "features": features}

    def _patch(self, down: float, across: float, radius: float) -> NDArray:
        """A blob with a soft edge, placed in fractions of the landscape."""
        height, width = self.shape
        rows, columns = np.ogrid[:height, :width]
        place = (columns - across * width + 1j * (rows - down * height)) / (radius * height)
        lobes = (
            1 + 0.1 * np.sin(3 * np.angle(place) + 9 * down) + 0.06 * np.sin(5 * np.angle(place))
        )
        return np.clip((1.2 - np.abs(place) / lobes) / 0.35, 0, 1)


def smooth_noise(
    random: np.random.Generator, shape: Any, widths: Any, dtype: Any = float, **options: Any
) -> NDArray:
    """Noise with unit variance, after a `gaussian_filter` with these widths and options."""
    noise = gaussian_filter(random.standard_normal(shape, dtype), widths, **options)
    return noise / noise.std()


def voronoi_cells(seeds: NDArray, land: Any) -> NDArray:
    """The land divided among the seeds."""
    cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=land)
    return shapely.intersection(cells.geoms, land)


def write_catalog(
    folder: Path,
    cube: xr.Dataset,
    properties: Mapping[str, object] | None = None,
    coarser: xr.Dataset | None = None,
) -> Path:
    """Write each date of each variable as a COG, in a static STAC catalogue, and give its path.

    `coarser` holds more variables of the same dates, on a grid of their own.
    """
    grid = grid_of(cube)
    footprint = grid.extent.to_crs(LONGITUDE_LATITUDE).geom
    variables = {**cube.data_vars, **(coarser.data_vars if coarser else {})}
    grids = {key: grid if key in cube else grid_of(data) for key, data in variables.items()}
    folder.mkdir(parents=True, exist_ok=True)
    links = []
    for number, date in enumerate(cube.indexes["time"]):
        name = f"simulated-{date:%Y-%m-%d}"
        assets = {}
        for key, data in variables.items():
            path = folder / f"{name}_{key}.tif"
            write_cog(path, data[number].values, grids[key], data.attrs.get("nodata"))
            assets[key] = {
                "href": f"./{name}_{key}.tif",
                "type": "image/tiff; application=geotiff; profile=cloud-optimized",
                "roles": ["data"],
                **({} if key in cube else _projection(grids[key])),
            }
        item = {
            "type": "Feature",
            "stac_version": "1.1.0",
            "stac_extensions": ["https://stac-extensions.github.io/projection/v2.0.0/schema.json"],
            "id": name,
            "geometry": shapely.geometry.mapping(footprint),
            "bbox": footprint.bounds,
            "properties": {
                "datetime": f"{date:%Y-%m-%d}T00:00:00Z",
                "description": SIMULATED,
                **_projection(grid),
                **(properties or {}),
            },
            "links": [{"rel": "root", "href": "./catalog.json"}],
            "assets": assets,
        }
        (folder / f"{name}.json").write_text(json.dumps(item))
        links.append({"rel": "item", "href": f"./{name}.json"})
    catalog = {
        "type": "Catalog",
        "stac_version": "1.1.0",
        "id": "simulated",
        "description": SIMULATED,
        "links": links,
    }
    (folder / "catalog.json").write_text(json.dumps(catalog))
    return folder / "catalog.json"


def _projection(grid: GeoBox) -> dict[str, object]:
    shape, transform = list(grid.shape), grid.affine[:6]
    return {"proj:code": str(grid.crs), "proj:shape": shape, "proj:transform": transform}


def write_cog(path: Path, values: NDArray, grid: GeoBox, nodata: float | None) -> None:
    shape = {"height": grid.height, "width": grid.width, "count": 1, "dtype": values.dtype}
    place = {"crs": str(grid.crs), "transform": grid.affine, "nodata": nodata}
    with rasterio.open(
        path,
        "w",
        "COG",
        **shape,
        **place,
        compress="deflate",
        predictor="yes",
        blocksize=256 if max(grid.shape) < 1024 else 512,
    ) as file:
        file.write(values, 1)
