"""How the sweep calls each public function, and the usual way to do the same without vegcube."""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy.signal import savgol_filter

import vegcube as vc
from vegcube.cube.measurements import without_fill

SCRATCH = tempfile.TemporaryDirectory()
STORE, OTHER = f"{SCRATCH.name}/cube.zarr", f"{SCRATCH.name}/other.zarr"
SMALL = {"shape": (32, 32)}


class Call(NamedTuple):
    run: Callable
    peer: Callable | None = None
    prepare: Callable = lambda cube: (cube,)  # Gives the arguments, the measured data first.
    base: dict = {}  # noqa: RUF012


def dated(frequency):
    """The cube on other dates: days, if it is too long for these."""

    def prepare(cube):
        count = cube.sizes["time"]
        time = pd.date_range("1900", periods=count, freq=frequency if count < 4000 else "D")
        return (cube.assign_coords(time=time),)

    return prepare


def bands(cube):
    return (xr.Dataset({"nir": cube, "red": cube.roll(time=1), "blue": cube.roll(time=2)}),)


def points(cube, count=1000):
    west, south, east, north = cube.odc.geobox.boundingbox
    return cube, np.random.default_rng(0).uniform((west, south), (east, north), (count, 2))


def maps(cube):
    """Eight dates as the variables of one map."""
    return points(
        cube.isel(time=slice(8))
        .assign_coords(time=list("abcdefgh"))
        .pipe(
            lambda some: xr.Dataset({name: some.sel(time=name, drop=True) for name in "abcdefgh"})
        )
    )


def districts(cube):
    box = cube.odc.geobox.extent.geom
    cells = shapely.voronoi_polygons(shapely.multipoints(points(cube, 30)[1]), extend_to=box)
    shapes = shapely.intersection(shapely.get_parts(cells), box)
    return cube, geopandas.GeoDataFrame(geometry=shapes, crs=str(cube.odc.crs))


def stored(cube):
    vc.save(cube, STORE)
    return (cube,)


def fitted(cube):
    table = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=["nir", "red", "blue"])
    return *bands(cube), vc.models.OLS().fit(table, table.sum(axis=1))


def usual(cube, *statistics):
    """Statistics of each date's period of the year, by xarray."""
    period = cube.time.dt.dayofyear // 16
    groups = cube.groupby(period)
    return [getattr(groups, statistic)().sel(dayofyear=period) for statistic in statistics]


def between_extremes(cube):
    low, high = usual(cube, "min", "max")
    return (cube - low) / (high - low) * 100


def z_score(cube):
    mean, spread = usual(cube, "mean", "std")
    return (cube - mean) / spread


def nearest(cube, places):
    x, y = (xr.DataArray(axis, dims="site") for axis in places.T)
    return cube.sel(x=x, y=y, method="nearest")


def classes(edges):
    return lambda cube: cube.copy(data=np.digitize(cube, edges)).where(cube.notnull())


def given(function, *arguments, **options):
    return lambda *data: function(*data, *arguments, **options)


CALLS = {
    "smooth": Call(
        vc.smooth, lambda cube: savgol_filter(cube.interpolate_na("time").fillna(0), 7, 2, axis=0)
    ),
    "smooth-envelope": Call(given(vc.smooth, envelope=True)),
    "smooth-steady": Call(given(vc.smooth, steady=True)),
    "smooth-period": Call(given(vc.smooth, period="dekad")),
    "whittaker": Call(given(vc.smooth, method="whittaker", penalty=10)),
    "whittaker-v-curve": Call(given(vc.smooth, method="whittaker")),
    "revisions": Call(given(vc.revisions, every=20)),
    "vci": Call(vc.vci, between_extremes),
    "tci": Call(vc.tci, between_extremes),
    "vhi": Call(lambda cube: vc.vhi(cube, cube), lambda cube: 0.5 * cube + 0.5 * cube),
    "vci3m": Call(vc.vci3m, lambda cube: cube.rolling(time=6, min_periods=3).mean()),
    "vci_class": Call(vc.vci_class, classes([40, 60])),
    "vci3m_class": Call(vc.vci3m_class, classes([10, 20, 35, 50])),
    "anomaly": Call(vc.anomaly, lambda cube: cube - usual(cube, "mean")[0]),
    "z-score": Call(given(vc.anomaly, kind="z-score"), z_score),
    "percentile": Call(given(vc.anomaly, kind="percentile")),
    "spi": Call(given(vc.spi, min_years=5), None, dated("MS")),
    "seasons": Call(given(vc.seasons, min_amplitude=800)),
    "drought_events": Call(given(vc.drought_events, threshold=4000)),
    "composite": Call(given(vc.composite, "year"), lambda cube: cube.resample(time="YS").mean()),
    "composite-median": Call(
        given(vc.composite, "month", method="median"),
        lambda cube: cube.resample(time="MS").median(),
    ),
    "seasonal_composite": Call(vc.seasonal_composite, lambda cube: cube.median("time")),
    "join_sensors": Call(
        lambda cube: vc.join_sensors(cube.isel(time=slice(len(cube.time) * 3 // 4)), cube)
    ),
    "adjust_bias": Call(
        lambda cube: vc.adjust_bias(cube, cube), None, dated("D"), {"dates": 1500, **SMALL}
    ),
    "trend": Call(vc.trend),
    "trend-original": Call(given(vc.trend, test="original"), base=SMALL),
    "false_discoveries": Call(
        lambda p: vc.control_false_discoveries(xr.Dataset({"p": p, "slope": p})),
        None,
        lambda cube: (cube.where(cube > 0).astype(np.float32) / 8000,),
    ),
    "spectral_index": Call(
        given(vc.spectral_index, "arvi"),
        lambda b: (b.nir - (haze := 2 * b.red - b.blue)) / (b.nir + haze),
        bands,
    ),
    "zonal": Call(vc.zonal, None, districts),
    "sample": Call(vc.sample, nearest, points),
    "sample-window": Call(given(vc.sample, window=3), None, points),
    "window_mean": Call(
        given(vc.window_mean, 3),
        lambda cube: cube.rolling(y=3, x=3, center=True, min_periods=1).mean(),
    ),
    "terrain": Call(vc.terrain),
    "plot_means": Call(given(vc.plot_means, 500), None, maps, {"dates": 10, "shape": (480, 480)}),
    "at_plot_size": Call(
        lambda cube, _: vc.at_plot_size(cube, 500), None, maps, {"dates": 10, "shape": (480, 480)}
    ),
    "day_length": Call(
        lambda cube: vc.day_length(cube.time, xr.full_like(cube.isel(time=0, drop=True), 50, float))
    ),
    "predict_map": Call(lambda cube, model: vc.models.predict_map(model, cube), None, fitted),
    "save": Call(given(vc.save, STORE), lambda cube: cube.to_zarr(OTHER + "2", mode="w")),
    "open_cube": Call(lambda _: without_fill(vc.open_cube(STORE).ndvi), None, stored),
    "map_tiles": Call(lambda _: vc.map_tiles(vc.vci, STORE, OTHER), None, stored),
}

# Whether each takes coordinates. The networks and the forecaster have benchmarks of their own.
ESTIMATORS = dict.fromkeys(["OLS", "MixedModel", "GWR", "Kriging"], True) | dict.fromkeys(
    ["SVR", "RandomForest", "BoostedTrees"], False
)
