"""Mosaics, target grids and composites."""

import pickle

import dask
import numpy as np
import pandas as pd
import pytest
import rasterio.warp
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import LEFT, S2, TOP, close, days, item, noise, scene, write
from tests.helpers import loopback_cluster, no_computing
from vegcube.catalog import plan, reader
from vegcube.cube import layout
from vegcube.cube.errors import DataWarning

NAN = np.nan


@pytest.fixture(scope="module")
def cloudy(tmp_path_factory):
    """Three days of two overlapping tiles, half a pixel apart."""
    folder, shape = tmp_path_factory.mktemp("cloudy"), (40, 50)
    return [
        scene(
            folder,
            f"{day}-{tile}",
            f"2023-06-0{day}",
            shape=shape,
            left=LEFT + 305 * tile,
            red=noise(*shape, seed=day + tile),
            scl=noise(*shape, low=3, high=6, seed=9 * day + tile),
        )
        for day in (1, 2, 3)
        for tile in (0, 1)
    ]


def test_each_scene_is_masked_before_fusing(tmp_path):
    items = [
        scene(tmp_path, "a", red=3000, scl=[4, 4, 9, 9]),
        scene(tmp_path, "b", red=[2000, 0, 2000, 2000], scl=[9, 4, 5, 8]),
    ]
    cube = vc.open_stac(items, S2, bands=["red", "scl", "weight"]).isel(time=0, y=0)
    close(cube.red, [0.2, 0.2, 0.1, NAN])
    close(cube.scl, [4, 4, 5, 8])
    close(cube.weight, [1, 1, 1, 0])


def test_a_good_pixel_beats_a_marginal_one_and_zero_is_no_fill(tmp_path):
    items = [
        item(tmp_path, name, "2020-01-01", {"ndvi": np.int16([ndvi]), "reliability": np.int8([qa])})
        for name, ndvi, qa in [("a", [1000, 1000], [0, 1]), ("b", [2000, 2000], [1, 0])]
    ]
    cube = vc.open_stac(items, "MOD13Q1", bands=["ndvi", "reliability"])
    close(cube.ndvi[0, 0], [0.1, 0.2])
    close(cube.reliability, 0)


def test_tiles_side_by_side_leave_the_gap_between_them_missing(tmp_path):
    items = [scene(tmp_path, "a"), scene(tmp_path, "b", red=3000, left=LEFT + 60)]
    cube = vc.open_stac(items, S2, bands=["red", "scl"])
    close(cube.red[0, 0], [0.1] * 4 + [NAN] * 2 + [0.2] * 4)
    close(cube.scl[0, 0], [4] * 4 + [0] * 2 + [4] * 4)
    close(cube.x, LEFT + 5 + 10 * np.arange(10))


def test_coarsening_averages_valid_pixels_across_a_seam(tmp_path):
    items = [
        scene(tmp_path, "a", shape=(4, 3), red=[2000, 9000, 3000], scl=[4, 9, 4]),
        scene(tmp_path, "b", shape=(4, 1), red=7000, left=LEFT + 30),
    ]
    close(vc.open_stac(items, S2, resolution=40).red, (0.1 + 0.2 + 0.6) / 3)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32634", "EPSG:3035"])
def test_another_crs_equals_gdals_exact_nearest_neighbour(tmp_path, crs):
    values = noise(60, 70, dtype="float32")
    path = write(tmp_path / "height.tif", values)
    cube = vc.open_files(path, crs=crs)
    with (
        rasterio.open(path) as image,
        rasterio.vrt.WarpedVRT(
            image,
            crs=crs,
            transform=cube.rio.transform(),
            width=cube.x.size,
            height=cube.y.size,
            nodata=NAN,
            tolerance=1e-9,
        ) as warped,
    ):
        expected = warped.read(1)
    assert np.isclose(cube.height, expected, equal_nan=True).mean() > 0.995
    assert 0.9 < cube.height.count() / values.size < 1.1


@pytest.mark.parametrize("options", [{"resolution": 30}, {"resolution": 7}, {"crs": 4326}])
@pytest.mark.parametrize("resampling", [None, "bilinear", "average"])
def test_classes_and_flags_are_never_interpolated(tmp_path, options, resampling):
    codes = np.random.default_rng(0).choice(np.uint8([10, 50, 90]), (12, 12))
    write(tmp_path / "landcover.tif", codes)
    write(tmp_path / "qa.tif", codes)
    cube = vc.open_files(tmp_path, bands=["landcover", "qa"], resampling=resampling, **options)
    assert set(np.unique(cube.landcover.fillna(10))) <= {10, 50, 90}
    assert set(np.unique(cube.qa)) <= {10, 50, 90, 255}


def test_static_rasters_take_the_widest_class_the_sum_or_the_mean(tmp_path):
    path = write(tmp_path / "map_2020.tif", np.uint8([[7, 7], [1, 7]]))
    for resampling, value in (None, 7), ("sum", 22), ("average", 5.5):
        cube = vc.open_files(path, resolution=20, resampling=resampling)
        assert cube["map"].dims == ("y", "x")
        close(cube["map"], value)


def test_like_gives_the_very_same_coordinates(tmp_path, cloudy):
    first = vc.open_stac(cloudy, S2, crs="EPSG:4326").isel(x=slice(3, 40), y=slice(5, 30))
    heights = vc.open_files(write(tmp_path / "height.tif", noise(90, 90), top=TOP + 99), like=first)
    xr.align(first, heights, join="exact")
    assert heights.height.notnull().all()
    xr.align(first, vc.open_stac(cloudy, S2, like=first.red), join="exact")


def test_western_data_on_longitudes_of_0_to_360(tmp_path):
    values = noise(2, 360, dtype="float32")
    place = {"top": 1, "size": 1, "crs": "EPSG:4326"}
    west = write(tmp_path / "west/heat.tif", values[:, 260:290], left=260, **place)
    world = write(tmp_path / "world/heat.tif", values, left=0, **place)
    for path, box in (west, None), (world, (-100, -1, -70, 1)):
        cube = vc.open_files(path, aoi=box)
        close(cube.heat, values[:, 260:290])
        close(cube.x[0], -99.5)
    close(vc.open_files(world).heat, np.roll(values, 180, axis=1))
    close(vc.open_files(world, aoi=(-2, -1, 2, 1)).heat, values[:, [-2, -1, 0, 1]])


@pytest.mark.parametrize("method", ["mean", "median", "max"])
def test_composites(cloudy, method):
    daily = vc.open_stac(cloudy, S2).red.compute()
    cube = vc.open_stac(cloudy, S2, period="month", composite=method)
    close(cube.red, getattr(daily.resample(time="MS"), method)())


def test_a_year_that_is_cut_short_is_left_out(tmp_path):
    dates = [f"{date:%Y-%m-%d}" for date in pd.date_range("2021-01-15", "2023-05-01", freq="2MS")]
    items = [scene(tmp_path, date, date) for date in dates]
    with pytest.warns(DataWarning, match="only a part of the year from 2023-01-01"):
        assert days(vc.open_stac(items, S2, period="year")) == ["2021-01-01", "2022-01-01"]


def test_a_composite_has_every_period_and_its_flags_are_a_clear_days(tmp_path):
    dates = {"2023-06-01": 9, "2023-06-02": 5, "2023-06-25": 4}
    items = [scene(tmp_path, date, date, scl=scl) for date, scl in dates.items()]
    cube = vc.open_stac(items, S2, bands=["red", "scl"], period="dekad").isel(x=0, y=0)
    assert days(cube) == ["2023-06-01", "2023-06-11", "2023-06-21"]
    close(cube.red, [0.1, NAN, 0.1])
    close(cube.scl, [5, 0, 4])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resolution": 27},
        {"crs": "EPSG:4326", "resampling": "bilinear"},
        {"crs": "EPSG:3035", "resolution": 25, "period": "month"},
        {"aoi": "POLYGON ((15.001 45.15, 15.009 45.151, 15.004 45.153, 15.001 45.15))"},
    ],
)
def test_chunks_and_pieces_never_change_a_result(cloudy, monkeypatch, options):
    def load():
        return vc.open_stac(cloudy, S2, bands=["ndvi", "scl", "weight"], **options)

    whole = load().compute(scheduler="sync")
    monkeypatch.setattr(layout, "_LARGEST_SIDE", 13)
    monkeypatch.setattr(layout, "_DATES_PER_CHUNK", 2)
    monkeypatch.setattr(plan, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(reader, "_MOST_PIXELS", 20**2)
    assert load().ndvi.data.npartitions > 3
    xr.testing.assert_identical(load().compute(), whole)


def test_a_cluster_gives_the_same_and_passes_warnings_on(cloudy, tmp_path):
    cube = vc.open_stac(cloudy, S2, bands=["ndvi"], crs="EPSG:4326")
    broken = scene(tmp_path)
    (tmp_path / "a_red.tif").unlink()
    with loopback_cluster() as client:
        vc.save(cube, tmp_path / "cube.zarr")
        with pytest.warns(vc.DataWarning, match="red of a"):  # noqa: PT031
            vc.open_stac([broken], S2, bands=["red"], on_error="skip").compute()
            client.submit(int).result()  # The warning travels apart from the result.
    xr.testing.assert_equal(vc.open_cube(tmp_path / "cube.zarr").ndvi, cube.ndvi)


def test_opening_reads_no_pixels_and_only_what_is_used_is_read(tmp_path, server):
    one = scene(tmp_path, base=server.url)
    with no_computing():
        cube = vc.open_stac([one], S2, resolution=20, period="month")
    assert not server.requests
    assert dask.base.tokenize(pickle.loads(pickle.dumps(cube)).red.data) == (
        dask.base.tokenize(vc.open_stac([one], S2, resolution=20, period="month").red.data)
    )
    cube.red.compute()
    assert sorted(server.requests) == ["/a_red.tif", "/a_scl.tif"]


def test_a_wholly_cloudy_scene_costs_only_its_qa(tmp_path, server):
    assert vc.open_stac([scene(tmp_path, scl=9, base=server.url)], S2).red.isnull().all()
    assert server.requests == ["/a_scl.tif"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": 1e-5}, "past the limit"),
        ({"resolution": 2e-4, "period": "day"}, "TB a band, past the limit"),
        ({"resolution": -1}, "one positive number"),
        ({"resolution": (10, 10)}, "one positive number"),
        ({"crs": 4326, "resolution": 250}, "in degrees"),
        ({"crs": "UTM"}, "Unknown crs"),
        ({"like": xr.Dataset()}, "Expected a GeoBox"),
        ({"bands": ["ndiv"]}, "Did you mean 'ndvi'"),
        ({"bands": ["evi"]}, "evi needs blue"),
        ({"time": "1990"}, "the source runs from 2020-01-01"),
        ({"quality": "best"}, "Unknown quality"),
    ],
)
def test_refusals_come_before_any_read(tmp_path, server, options, message):
    dates = pd.date_range("2020", "2023", periods=2).strftime("%Y-%m-%d")
    items = [scene(tmp_path, date, date, base=server.url) for date in dates]
    with pytest.raises(vc.InputError, match=message):
        vc.open_stac(items, S2, **options)
    assert not server.requests
