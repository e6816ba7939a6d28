"""The demo's simulated forest and its understory, as Sentinel-2, GEDI and a crew see them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from scipy.ndimage import binary_dilation, gaussian_filter, map_coordinates

from vegcube.catalog.gedi.shots import BEAMS, EPOCH, FULL_POWER, LAYER_METRES
from vegcube.cube.grid import LONGITUDE_LATITUDE, coordinates, make_grid, project
from vegcube.pipelines.landscape import SIMULATED, smooth_noise, write_catalog, write_cog

# Reflectance × 10,000 of bare ground, needles and broad leaves, by Sentinel-2's band.
_SPECTRA = {
    "B02": (800, 200, 300), "B03": (1100, 380, 850), "B04": (1400, 200, 350),
    "B05": (1650, 600, 1350), "B06": (1850, 1850, 3900), "B07": (2000, 2350, 4800),
    "B08": (2150, 2500, 5000), "B8A": (2250, 2600, 5100), "B11": (3000, 1000, 2300),
    "B12": (2400, 450, 1050),
}  # fmt: skip
_TEN_METRES = ("B02", "B03", "B04", "B08")
_SCENES = ("2020-01-12", "2020-07-08", "2020-08-17", "2020-12-28", "2021-02-06", "2021-06-23")
_PASSES = (
    "2020-01-15", "2020-02-11", "2020-04-20", "2020-06-09", "2020-07-06", "2020-07-26",
    "2020-08-21", "2020-12-05", "2021-01-19", "2021-02-14", "2021-06-27", "2021-08-02",
    "2021-12-11",
)  # fmt: skip
_FILL = -9999
_SHAPE = 260, 340


def write_demo(folder: Path, shape: tuple[int, int] = _SHAPE) -> str:
    Forest(shape).write(folder / "simulated")
    return f"""\
job = "understory"
output = "."
title = "Simulated pine forest"
note = '''{SIMULATED} A summer understory is planted under an even, evergreen
canopy. No lidar track crosses the burn in the south-east, so the models can't know it.'''

[source]
stac = "simulated/sentinel2/catalog.json"
time = "2020/2021"

[growing]
months = [6, 7, 8]

[dormant]
months = [12, 1, 2]

[gedi]
files = "simulated/gedi"

[plots]
files = "simulated/plots.csv"

[mask]
files = "simulated/forest"
"""


@dataclass
class Forest:
    """Pines whose PAI rises by `gain` in summer."""

    shape: tuple[int, int] = _SHAPE
    gain: float = 0.4
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(11))

    def __post_init__(self) -> None:
        rows, columns = np.indices(self.shape) / np.reshape(self.shape, (2, 1, 1))
        self.fields = np.abs(rows - 0.3 - 0.25 * columns - 0.05 * np.sin(9 * columns)) < 0.025
        self.burn = np.hypot((rows - 0.84) * 0.8, columns - 0.86) < 0.07
        self.trees = (2.4 + 1.3 * np.tanh(0.7 * self._noise(7))) * ~self.fields
        self.understory = (1.2 + 1.1 * np.tanh(0.7 * self._noise(9))) * ~self.fields
        self.growth = self.gain + 0.03 * self._noise(3)
        self.soil = 1 + 0.06 * self._noise(15)

    @cached_property
    def grid(self) -> GeoBox:
        return make_grid(self.shape, (10, 0, 640_000, 0, -10, 3_420_000), "EPSG:32650")

    def pai(self, date: pd.Timestamp) -> tuple[NDArray, NDArray]:
        """That of the trees and of the understory."""
        summer = 4 <= date.month <= 9
        return self.trees + summer * self.growth * ~self.fields, summer * self.understory

    def write(self, folder: Path) -> None:
        fine, coarse = self.sentinel2()
        write_catalog(folder / "sentinel2", fine, {"s2:processing_baseline": "05.00"}, coarse)
        for name in "gedi", "forest":
            (folder / name).mkdir(exist_ok=True)
        for orbit, day in enumerate(map(pd.Timestamp, _PASSES), start=6000):
            name = f"GEDI02_B_{day:%Y%j}000000_O{orbit:05}_02_T00000_02_003_01_V002.h5"
            self.write_granule(folder / "gedi" / name, day, orbit)
        write_cog(folder / "forest" / "forest.tif", (~self.fields).astype("uint8"), self.grid, None)
        self.plots().to_csv(folder / "plots.csv", index=False)

    def sentinel2(self) -> tuple[xr.Dataset, xr.Dataset]:
        """Stored numbers of the 10 m bands, and of the 20 m ones with the scene classes."""
        time = pd.DatetimeIndex(_SCENES)
        scenes = [self._scene(day) for day in time]
        cubes = []
        for grid in self.grid, self.grid.zoom_out(2):
            layers = {
                key: (("time", "y", "x"), np.stack([scene[key] for scene in scenes]), {"nodata": 0})
                for key in scenes[0]
                if scenes[0][key].shape == grid.shape
            }
            cubes.append(xr.Dataset(layers, {"time": time, **coordinates(grid)}))
        return cubes[0], cubes[1]

    def write_granule(self, path: Path, day: pd.Timestamp, orbit: int) -> None:
        """One pass of eight beams 600 m apart, with a shot every 60 m, in L2B's layout."""
        heading = np.exp(1j * self.random.choice([-0.9, 0.9]))
        along, offset = np.arange(-50, 50) * 6, self.random.uniform(-90, 90)
        with h5py.File(path, "w") as file:
            file.attrs["short_name"] = "GEDI_L2B"
            for number, beam in enumerate(BEAMS):
                across = offset + 60 * (number - 5.5)
                places = complex(*self.shape) / 2 + heading * (across + 1j * along)
                shots = self._shots(np.stack([places.real, places.imag]), day, beam in FULL_POWER)
                first = np.uint64(orbit * 10**13 + int(beam[4:], 2) * 10**11)
                shots["shot_number"] = first + np.arange(len(along), dtype=np.uint64)
                for name, values in shots.items():
                    file[f"{beam}/{name}"] = values

    def plots(self, count: int = 86) -> pd.DataFrame:
        """Readings of a canopy analyser, in summer and in winter."""
        edges = binary_dilation(self.fields | self.burn, iterations=3)  # Crews keep 30 m inside.
        where = self.random.choice(np.flatnonzero(~edges), count, replace=False)
        rows, columns = np.unravel_index(where, self.shape)
        longitude, latitude = self._degrees(np.stack([rows, columns]) + 0.5)
        (growing, understory), (dormant, _) = (self.pai(pd.Timestamp(2020, m, 15)) for m in (7, 2))
        layers = {"tree_pai_growing": growing, "tree_pai_dormant": dormant}
        readings = {
            name: (pai.flat[where] + self.random.normal(0, 0.08, count)).round(2)
            for name, pai in (layers | {"understory_pai": understory}).items()
        }
        names = [f"P{number + 1:02}" for number in range(count)]
        return pd.DataFrame(
            {"plot": names, "longitude": longitude, "latitude": latitude, **readings}
        )

    def _noise(self, pixels: float) -> NDArray:
        return smooth_noise(self.random, self.shape, pixels, mode="wrap")

    def _degrees(self, places: NDArray) -> tuple[NDArray, NDArray]:
        x, y = self.grid.affine @ (places[1], places[0])
        return project(x, y, self.grid.crs, LONGITUDE_LATITUDE)

    def _scene(self, day: pd.Timestamp) -> dict[str, NDArray]:
        trees, understory = self.pai(day)
        gaps, open_floor = np.exp(-0.35 * trees), np.exp(-0.5 * understory)
        shares = np.stack([gaps * open_floor * self.soil, 1 - gaps, gaps * (1 - open_floor)])
        cloudy = self._noise(14)[::2, ::2] > 1.2
        scene = {"SCL": np.where(cloudy, 9, 4).astype("uint8")}
        for band, spectrum in _SPECTRA.items():
            light = np.tensordot(spectrum, shares, 1)
            light = np.where(self.burn, 0.2 * light + 500, light)
            light = np.where(cloudy.repeat(2, 0).repeat(2, 1), 6000, light)
            if band not in _TEN_METRES:
                light = light.reshape(len(light) // 2, 2, -1, 2).mean((1, 3))
            scene[band] = (light + self.random.normal(1000, 30, light.shape)).astype("uint16")
        return scene

    def _shots(self, places: NDArray, day: pd.Timestamp, full_power: bool) -> dict[str, NDArray]:
        count = places.shape[1]
        trees, understory, burnt = (
            map_coordinates(
                gaussian_filter(layer * 1.0, 0.7), places - 0.5, order=1, mode="nearest"
            )
            for layer in (*self.pai(day), gaussian_filter(self.burn * 1.0, 3))
        )
        height = 8 + 4.5 * trees
        crown = np.clip(
            (height[:, None] - LAYER_METRES * np.arange(30)) / height[:, None] / 0.6, 0, 1
        )
        pai_z = trees[:, None] * crown + understory[:, None] * (np.arange(30) == 0)
        pai_z *= self.random.lognormal(0, 0.05, (count, 1))
        layers = -np.diff(pai_z, append=0) + 1e-9
        shares = layers / layers.sum(axis=1, keepdims=True)
        good = (self.random.random(count) > 0.12) & (burnt == 0)
        measured = {
            "pai": pai_z[:, 0],
            "pai_z": pai_z,
            "pavd_z": -np.gradient(pai_z, LAYER_METRES, axis=1),
            "cover": 1 - np.exp(-0.5 * pai_z[:, 0]),
            "fhd_normal": -(shares * np.log(shares)).sum(axis=1),
            "sensitivity": self.random.normal(0.91 + 0.04 * full_power, 0.025, [count]).clip(0, 1),
        }
        longitude, latitude = self._degrees(places + self.random.normal(0, 0.8, places.shape))
        return {
            **{name: np.where(good, one.T, _FILL).T.astype("f4") for name, one in measured.items()},
            "rh100": (100 * height * good).astype("int16"),
            "l2b_quality_flag": good.astype("uint8"),
            "ancillary/dz": np.array([float(LAYER_METRES)]),
            "geolocation/degrade_flag": np.asarray(self.random.random(count) < 0.04, "int8"),
            "geolocation/delta_time": (day - EPOCH).total_seconds() + np.arange(count) / 121,
            "geolocation/lon_lowestmode": longitude,
            "geolocation/lat_lowestmode": latitude,
        }
