"""SPI, zonal statistics and Whittaker against their peers, on simulated data and one thread."""

import geopandas
import numba
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from xclim.compute import standardized_precipitation_index

import vegcube as vc
from benchmarks.smoothing import agree, even_dates, simulate
from benchmarks.timing import compare
from vegcube.cube.grid import coordinates, make_grid


def precipitation(side=40):
    time, random = pd.date_range("1981", "2020-12", freq="MS"), np.random.default_rng(0)
    shape = len(time), side, side
    values = random.gamma(2, 1.5, shape) * (random.random(shape) > 0.1)
    rain = xr.DataArray(values, {"time": time}, ("time", "y", "x"), attrs={"units": "mm/d"})
    for method, tolerance in ("ML", 0.01), ("APP", 0.1):  # APP only approximates the same fit.
        compare(
            f"spi, 40 years × {side}² pixels; xclim, {method}",
            lambda: vc.spi(rain, months=3),
            lambda method=method: standardized_precipitation_index(
                rain, "MS", 3, dist="gamma", method=method, fitkwargs={"floc": 0}
            ).transpose(*rain.dims),
            lambda ours, theirs, most=tolerance: np.testing.assert_allclose(
                ours, theirs, atol=most
            ),
            10,
            repeats=2,
        )


def zones(side=400, dates=500):
    random = np.random.default_rng(0)
    grid = make_grid((side, side), (250, 0, 500_000, 0, -250, 5_000_000), "EPSG:32633")
    values = random.random((dates, side, side), np.float32)
    values[values < 0.1] = np.nan
    coords = {"time": even_dates(dates), **coordinates(grid)}
    cube, box = xr.DataArray(values, coords, ("time", "y", "x")), grid.extent.geom
    seeds = shapely.multipoints(random.uniform(box.bounds[:2], box.bounds[2:], (1000, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=box))
    districts = geopandas.GeoDataFrame(geometry=shapely.intersection(cells, box), crs=str(grid.crs))
    stack = [NumPyRasterSource(band, *box.bounds, name=f"d{n}") for n, band in enumerate(values)]
    for strategy in "raster-sequential", "feature-sequential":
        compare(
            f"zonal, 1,000 × {dates} dates; exactextract, {strategy}",
            lambda: vc.zonal(cube, districts)["mean"].to_numpy().reshape(-1, dates),
            lambda strategy=strategy: exact_extract(
                stack, districts, "mean", output="pandas", strategy=strategy
            ),
            agree,
            3,
            repeats=2,
        )


@numba.njit(nogil=True, error_model="numpy")
def plain_whittaker(series, penalty):
    """Eilers' pentadiagonal Cholesky solve, a pixel at a time, with each series contiguous."""
    out, size = np.empty_like(series), series.shape[1]
    c, d, e, z = np.zeros((4, size + 2))
    own, beside = np.full(size, 6.0), np.full(size, -4.0)
    own[0], own[1], own[-2], own[-1], beside[0], beside[-2], beside[-1] = 1, 5, 5, 1, -2, -2, 0
    for pixel in range(len(series)):
        for i in range(size):
            seen = np.isfinite(series[pixel, i])
            d[i] = seen + penalty * own[i] - c[i - 1] ** 2 * d[i - 1] - e[i - 2] ** 2 * d[i - 2]
            c[i] = (penalty * beside[i] - d[i - 1] * c[i - 1] * e[i - 1]) / d[i]
            e[i] = penalty * (i < size - 2) / d[i]
            z[i] = (series[pixel, i] if seen else 0) - c[i - 1] * z[i - 1] - e[i - 2] * z[i - 2]
        for i in range(size - 1, -1, -1):
            z[i] = z[i] / d[i] - c[i] * z[i + 1] - e[i] * z[i + 2]
            out[pixel, i] = z[i]
    return out


def whittaker(gaps):
    data = simulate(even_dates(470), gaps, 2**24)
    by_pixel = np.ascontiguousarray(data.values.T)
    compare(
        f"whittaker, 470 dates, {gaps:.0%} gaps; numba, pixel by pixel",
        lambda: vc.smooth(data, method="whittaker", penalty=10, max_gap=470),
        lambda: plain_whittaker(by_pixel, 10.0).T,
        agree,
        3,
        repeats=5,
    )


def main():
    for gaps in 0.0, 0.2:
        whittaker(gaps)
    # Their running sums leave dry spells just under zero, which xclim's fit refuses.
    with xr.set_options(use_bottleneck=False, use_numbagg=False):
        precipitation()
    zones()


if __name__ == "__main__":
    main()
