"""What `trend` takes and gives, whatever the container."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from tests.helpers import no_computing
from vegcube.cube.kernels import trend_tables

TESTS = ["auto", "original", "seasonal", "hamed-rao"]


@pytest.fixture
def cube():
    random = np.random.default_rng(0)
    values = random.normal(size=(96, 5, 4)) + np.arange(96)[:, None, None] * [-0.05, 0, 0, 0.05]
    values[random.random(values.shape) < 0.2] = np.nan
    values[:, 0, 0], values[:, 0, 1], values[3:, 0, 2] = np.nan, 0.3, np.nan
    time = pd.date_range("2001", periods=96, freq="MS")
    coords = {"time": time, "y": range(5), "x": range(4), "spatial_ref": ((), 0, {"crs_wkt": "…"})}
    return xr.DataArray(values.astype(np.float32), coords, ("time", "y", "x"), attrs={"units": "K"})


@pytest.mark.parametrize("test", TESTS)
def test_arrangement_changes_nothing(cube, test):
    def fit(data):
        return vc.trend(data, test=test, interval=True)

    expected = fit(cube)
    shuffled = cube.isel(time=np.random.default_rng(0).permutation(96))
    xr.testing.assert_identical(fit(shuffled), expected)
    xr.testing.assert_identical(fit(cube.transpose("x", "time", "y")).transpose("y", "x"), expected)
    xr.testing.assert_identical(fit(cube.fillna(-np.inf).astype(float)), expected)
    xr.testing.assert_identical(fit(cube.to_dataset(name="ndvi").assign(area=1)), expected)
    xr.testing.assert_identical(fit(cube[:, 2, 3]), expected.isel(y=2, x=3))
    xr.testing.assert_identical(fit(cube.convert_calendar("standard", use_cftime=True)), expected)
    with no_computing():
        lazy = fit(cube.chunk(time=10, y=2, x=3))
    for scheduler in ("synchronous", "threads"):
        xr.testing.assert_identical(lazy.compute(scheduler=scheduler), expected)


def test_false_discovery_control_is_lazy_and_sees_the_whole_map(cube):
    with no_computing():
        lazy = vc.control_false_discoveries(vc.trend(cube.chunk(y=1, x=2)))
    xr.testing.assert_identical(lazy.compute(), vc.control_false_discoveries(vc.trend(cube)))


def test_one_pass_gives_all_variables(cube, monkeypatch):
    calls, tabulate = [], trend_tables.tabulate
    monkeypatch.setattr(trend_tables, "tabulate", lambda *args: calls.append(tabulate(*args)))
    vc.control_false_discoveries(vc.trend(cube.chunk(x=2))).compute(scheduler="synchronous")
    assert len(calls) == 2


def test_a_second_process_compiles_nothing(cube):
    script = """
import numba.core.event, numpy, pandas, xarray, vegcube
time = pandas.date_range("2001", periods=60, freq="MS")
data = xarray.DataArray(numpy.arange(60), {"time": time})
with numba.core.event.install_recorder("numba:compile") as compiled:
    vegcube.trend(data)
assert not compiled.buffer
"""
    vc.trend(cube)
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("test", TESTS)
def test_categories_and_empty_pixels(cube, test):
    result = vc.trend(cube, test=test)
    np.testing.assert_array_equal(result.category[0], [np.nan, 0, np.nan, 2])
    assert (result.category[1:, 0] == -2).all()
    assert result.p[0, 1] == 1
    np.testing.assert_array_equal(np.sign(result.category), np.sign(result.slope))
    np.testing.assert_array_equal(abs(result.category) == 2, result.p <= 0.05)
    np.testing.assert_array_equal(result.n_obs, cube.count("time"))


def test_labels(cube, tmp_path):
    result = vc.trend(cube)
    assert list(result) == ["slope", "intercept", "s", "z", "p", "tau", "n_obs", "category"]
    assert result.spatial_ref.attrs == cube.spatial_ref.attrs
    assert result.slope.units == "K Julian_year-1"
    meanings = dict(
        zip(result.category.flag_values, result.category.flag_meanings.split(), strict=True)
    )
    assert meanings[-2] == "marked_degradation"
    result.to_netcdf(tmp_path / "trend.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "trend.nc"), result)


def test_a_declared_fill_is_a_gap():
    stored = xr.DataArray(np.int16([10, -3000, 30, 40, -3000, 60]), dims="time")
    result = vc.trend(stored.assign_attrs(nodata=-3000))
    assert (result.n_obs, result.slope) == (4, 10)


def test_integers_do_not_overflow():
    series = xr.DataArray(np.array([-30_000, -10_000, 10_000, 30_000], np.int16), dims="time")
    assert vc.trend(series).slope == 20_000


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_line_is_per_year_from_the_first_date(test, calendar):
    time = xr.date_range("2001-03-01", periods=90, freq="MS", calendar=calendar)
    series = xr.DataArray(5 + 2 * np.asarray((time - time[0]).days) / 365.25, {"time": time})
    series[:7] = np.nan
    result = vc.trend(series, test=test, months=[12, 1, 2])
    assert [result.slope, result.intercept] == pytest.approx([2, 5])


@pytest.mark.parametrize("period", [None, "year"])
def test_a_season_across_new_year_stays_whole(cube, period):
    result = vc.trend(cube, months=[11, 12, 1, 2], period=period)
    later = cube.assign_coords(time=cube.indexes["time"].shift(4, "MS"))
    expected = vc.trend(later, months=[3, 4, 5, 6], period=period)
    xr.testing.assert_equal(result[["s", "n_obs"]], expected[["s", "n_obs"]])
    xr.testing.assert_allclose(result.z, expected.z, rtol=0.05)


def test_min_count_is_in_years_where_there_are_seasons(cube):
    three_years = cube.where(cube.time.dt.year < 2004)[:, 1:]
    assert vc.trend(three_years).slope.isnull().all()
    assert vc.trend(three_years, min_count=3).slope.notnull().all()
    assert vc.trend(three_years, test="original").slope.notnull().all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda cube: cube[:36], {}, "too short.*4 years"),
        (lambda cube: cube[:1], {}, "too short"),
        (lambda cube: cube[:3], {"test": "original"}, "too short.*has 3 dates"),
        (lambda cube: cube[:6], {"months": [12]}, "No date falls"),
        (lambda cube: cube, {"test": "seasonl"}, "Did you mean 'seasonal'"),
        (lambda cube: cube, {"alpha": 0.95}, "such as 0.05"),
        (lambda cube: cube, {"months": [0, 1]}, "from 1 to 12"),
        (lambda cube: cube, {"months": 6}, "from 1 to 12"),
        (lambda cube: cube, {"min_count": 1}, "at least 3"),
        (lambda cube: cube, {"test": "original", "period": "month"}, "drop period"),
        (lambda cube: cube.drop_vars("time"), {"test": "seasonal"}, "needs dates"),
        (lambda cube: cube.drop_vars("time"), {"months": [6]}, "needs dates"),
        (lambda cube: cube.rename(time="date"), {}, "rename its date axis"),
        (lambda cube: xr.Dataset({"ndvi": cube, "evi": cube}), {}, "'ndvi', 'evi'.*pick one"),
        (lambda cube: cube.rename(y="z"), {}, "'z'; rename"),
        (lambda cube: cube.data, {}, "Expected an xarray"),
    ],
)
def test_mistakes_are_refused_without_reading_values(cube, change, options, message):
    with no_computing(), pytest.raises(vc.InputError, match=message):
        vc.trend(change(cube.chunk()), **options)
