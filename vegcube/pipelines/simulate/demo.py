"""The demo's simulated weather, and vegetation that follows its rain after a known lag."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (for .rio)
import xarray as xr
from odc.geo.geobox import GeoBox

from vegcube.cube.compositing import composite
from vegcube.cube.dates import DAYS_PER_YEAR, Dates, elapsed
from vegcube.cube.grid import LONGITUDE_LATITUDE, coordinates, make_grid
from vegcube.pipelines.landscape import SIMULATED, smooth_noise

LAG_DAYS = 15, 45  # NDVI follows the rain that fell between so many days before.
DROUGHT_MONTHS = 1, 2, 3  # Of the last year, in the western half.

# By IGBP class: NDVI without rain, and what plenty of rain adds.
_GREENNESS = {2: (0.6, 0.2), 9: (0.3, 0.45), 10: (0.15, 0.55)}
_UNITS = {"tmin": "degC", "tmax": "degC", "precipitation": "mm/day"}
_SHAPE = 20, 28


def write_demo(folder: Path, shape: tuple[int, int] = _SHAPE, last: int = 2050) -> str:
    Climate(shape=shape).write(folder / "simulated", last)
    return f"""\
job = "simulate"
output = "."
title = "Simulated climate"
note = '''{SIMULATED} NDVI follows the rain of 15 to 45 days before, a drought is
planted in the west early in 2024, and the scenario warms and dries.'''

[source]
files = "simulated/ndvi.nc"
time = "2013/2024"

[weather]
files = "simulated/weather.nc"

[cover]
files = "simulated/LC_Type1.tif"
product = "MCD12Q1"

[scenario]
files = "simulated/scenario.nc"
keep = "2025/{last}"

[smooth]
window = 5
"""


@dataclass
class Climate:
    """Grassland, savanna and forest with a wet season, and a drought in the last year."""

    years: tuple[int, int] = (2009, 2024)
    shape: tuple[int, int] = _SHAPE
    seed: int = 0

    @cached_property
    def grid(self) -> GeoBox:
        return make_grid(self.shape, (0.125, 0, 33, 0, -0.125, -5), LONGITUDE_LATITUDE)

    @cached_property
    def weather(self) -> xr.Dataset:
        first, last = self.years
        weather = self._draw(xr.date_range(str(first), f"{last}-12-31"), 1)
        during = (weather.time.dt.year == last) & weather.time.dt.month.isin(DROUGHT_MONTHS)
        weather.precipitation.values[during.values, :, : self.shape[1] // 2] *= 0.15
        return weather

    def scenario(self, last: int) -> xr.Dataset:
        """A climate model's run, too warm and too wet, that then warms and dries."""
        days = xr.date_range(str(self.years[0]), f"{last}-12-31", calendar="noleap")
        weather = self._draw(days, 2)
        later = (np.asarray(days.year) - self.years[1]).clip(0)[:, None, None]
        for name in "tmin", "tmax":
            weather[name].values += 2 + 0.05 * later
        weather.precipitation.values *= 1.4 * 0.988**later
        return weather

    @cached_property
    def cover(self) -> xr.DataArray:
        """IGBP classes."""
        field = smooth_noise(self._random(3), self.shape, self.shape[0] / 8)
        codes = np.array(list(_GREENNESS), np.uint8)[
            np.digitize(field, np.quantile(field, [0.2, 0.6]))
        ]
        return xr.DataArray(codes, coordinates(self.grid), ("y", "x"), "land_cover")

    @cached_property
    def ndvi(self) -> xr.DataArray:
        """Noisy 16-day composites, with gaps."""
        near, far = LAG_DAYS
        rain = self.weather.precipitation.rolling(time=far - near, min_periods=1).mean()
        water = np.tanh(rain.shift(time=near) / 7)
        bare, gain = np.vectorize(_GREENNESS.get)(self.cover.values)
        random = self._random(4)
        ndvi = composite(bare + random.normal(0, 0.015, self.shape) + gain * water, "16-day")
        ndvi = ndvi + random.normal(0, 0.015, ndvi.shape)
        seen = ndvi.where(random.random(ndvi.shape) > 0.08)
        return seen.astype(np.float32).rename("ndvi").drop_attrs(deep=False)

    def write(self, folder: Path, last: int) -> None:
        """Write it all as files, with a scenario up to the year `last`."""
        folder.mkdir(parents=True, exist_ok=True)
        cubes = {"ndvi": self.ndvi, "weather": self.weather, "scenario": self.scenario(last)}
        for name, cube in cubes.items():
            cube.rio.write_crs(self.grid.crs).to_netcdf(folder / f"{name}.nc")
        self.cover.rio.to_raster(folder / "LC_Type1.tif")

    def _draw(self, days: Dates, stream: int) -> xr.Dataset:
        random, shape = self._random(stream), (len(days), *self.shape)

        def noise(length: float) -> Any:
            return smooth_noise(random, shape, (length, 3, 3), "float32", mode="wrap", truncate=2)

        season = np.cos(2 * np.pi * (elapsed(days) / DAYS_PER_YEAR - 0.1))[:, None, None]
        wetness = (
            0.8 * noise(0) + 0.45 * noise(8) + 0.6 * season + np.linspace(-0.3, 0, self.shape[1])
        )
        warmth = 22 + 3 * season + 1.5 * noise(2)
        values = {
            "tmin": warmth - 6 + 0.5 * noise(0),
            "tmax": warmth + 6 + 0.5 * noise(0),
            "precipitation": 8 * wetness.clip(0) ** 1.3,
        }
        variables = {
            name: (("time", "y", "x"), data.astype(np.float32), {"units": _UNITS[name]})
            for name, data in values.items()
        }
        return xr.Dataset(variables, {"time": days, **coordinates(self.grid)})

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])
