"""`trend` against scipy, pymannkendall and published results."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pymannkendall
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import vegcube as vc


def numbered(values, time=None):
    return xr.DataArray(values, {"time": np.arange(len(values)) if time is None else time})


def monthly(values, first="2001-01"):
    return xr.DataArray(values, {"time": pd.date_range(first, periods=len(values), freq="MS")})


def years_of(series):
    return ((series.time - series.time[0]) / np.timedelta64(1, "D")).values / 365.25


def assert_same_test(result, expected):
    found = [result.s, result.z, result.p, result.tau]
    assert found == pytest.approx([expected.s, expected.z, expected.p, expected.Tau], abs=1e-12)


def assert_textbook(values, time):
    result = vc.trend(numbered(values, time), test="original", interval=True)
    valid = np.isfinite(values)
    assert result.n_obs == valid.sum()
    if valid.sum() < 4:
        assert result.drop_vars("n_obs").to_dataarray().isnull().all()
        return
    line = stats.theilslopes(values[valid], (time - time[0])[valid])
    assert [result.slope, result.slope_low, result.slope_high] == [line.slope, *line[2:]]
    assert result.intercept == pytest.approx(line.intercept, rel=1e-12)
    assert_same_test(result, pymannkendall.original_test(values[valid]))


@st.composite
def uneven_series(draw):
    numbers = draw(
        st.sampled_from(
            [
                st.floats(-1e6, 1e6).filter(lambda value: value == 0 or abs(value) > 1e-100),
                st.floats(-1, 1, width=32),
                st.integers(-2, 2).map(float),
                st.integers(0, 50).map(lambda step: 1 + step * 2.0**-50),
                st.sampled_from([0.0, -0.0]),
            ]
        )
    )
    size = draw(st.integers(4, 90))
    entries = st.tuples(numbers, st.sampled_from([0, 0, 0, 0, np.nan, np.inf]), st.integers(1, 40))
    values, gaps, steps = np.array(draw(st.lists(entries, min_size=size, max_size=size))).T
    return np.where(gaps == 0, values, gaps), np.cumsum(steps)


@given(uneven_series())
def test_original_equals_scipy_and_pymannkendall(series):
    assert_textbook(*series)


AWKWARD = {
    "noise": lambda time, noise: noise,
    "seasons": lambda time, noise: (np.sin(time * 0.273) + 0.01 * noise).round(4),
    "constant": lambda time, noise: 0 * time + 0.3,
    "whole line": lambda time, noise: 3 * time,
    "rounded line": lambda time, noise: 7 - 0.1 * time,
    "nearly a line": lambda time, noise: 0.1 * time + 1e-9 * noise,
    "stairs": lambda time, noise: time // 7,
    "step": lambda time, noise: 1.0 * (time > time.mean()),
    "few levels": lambda time, noise: (noise + 4 * time / time.size).round(),
    "mirrored": lambda time, noise: abs(time - time.mean()),
    "fill values": lambda time, noise: np.where(noise > 1, -3e38, noise),
    "beyond float32": lambda time, noise: 1e200 * noise,
    "below float32": lambda time, noise: 1e-200 * noise,
    "large offset": lambda time, noise: 1e12 + noise,
    "mostly gaps": lambda time, noise: np.where(np.roll(noise, 1) > 1.2, noise, np.nan),
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_original_is_exact_on_awkward_series(shape):
    for size in (10, 63, 64, 65, 129, 470):
        time = np.arange(size, dtype=float)
        assert_textbook(AWKWARD[shape](time, np.random.default_rng(size).normal(size=size)), time)


def test_every_pixel_of_a_map_is_exact():
    random = np.random.default_rng(0)
    values = random.standard_t(2, (40, 3000)).round(1) + np.arange(40)[:, None] * 0.02
    values[random.random(values.shape) < random.uniform(0, 0.5, 3000)] = np.nan
    earlier, later = np.triu_indices(40, 1)
    slopes = (values[later] - values[earlier]) / (later - earlier)[:, None]
    result = vc.trend(xr.DataArray(values, dims=("time", "pixel")))
    np.testing.assert_array_equal(result.slope, np.nanmedian(slopes, axis=0))
    np.testing.assert_array_equal(result.s, np.nansum(np.sign(slopes), axis=0))


@pytest.mark.parametrize("size", [10, 65, 300])
def test_awkward_pixels_do_not_disturb_their_neighbours(size):
    time, random = np.arange(size, dtype=float), np.random.default_rng(size)
    values = np.array([shape(time, random.normal(size=size)) for shape in AWKWARD.values()] * 3).T
    values[random.random(values.shape) < np.repeat([0, 0.1, 0.5], len(AWKWARD))] = np.nan
    earlier, later = np.triu_indices(size, 1)
    slopes = (values[later] - values[earlier]) / (later - earlier)[:, None]
    enough = np.isfinite(values).sum(axis=0) >= 4
    result = vc.trend(xr.DataArray(values, dims=("time", "pixel")))
    np.testing.assert_array_equal(result.slope[enough], np.nanmedian(slopes[:, enough], axis=0))


@pytest.mark.parametrize("seed", range(4))
def test_seasonal_slopes_of_a_map_are_exact(seed):
    random = np.random.default_rng(seed)
    time = pd.date_range("2000", periods=12 * random.integers(5, 40), freq="MS")
    values = random.standard_t(2, (len(time), 100)).round(seed) + random.normal(size=100)
    values[random.random(values.shape) < random.uniform(0, 0.6, 100)] = np.nan
    cube = xr.DataArray(values, {"time": time}, ("time", "pixel"))
    earlier, later = np.nonzero(np.triu(np.equal.outer(*[time.month.values] * 2), 1))
    years = years_of(cube)[:, None]
    slopes = (values[later] - values[earlier]) / (years[later] - years[earlier])
    np.testing.assert_array_equal(vc.trend(cube).slope, np.nanmedian(slopes, axis=0))


def test_a_long_record_never_holds_its_pairs():
    line = numbered(0.1 * np.arange(10_000))  # The worst case: only rounding tells slopes apart.
    vc.trend(line[:10])
    tracemalloc.start()
    result = vc.trend(line)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The pairs would take 400 MB.
    assert result.s == 10_000 * 9_999 // 2
    assert result.slope == pytest.approx(0.1, rel=1e-14)


def test_published_results_for_the_rhine(real_data):
    folder = real_data / "reference" / "trend"
    published = json.loads((folder / "published.json").read_text())
    rhine = pd.read_csv(folder / "maxau.csv", index_col="year").rename_axis("time").to_xarray()

    discharge, expected = vc.trend(rhine.Q, test="original"), published["mann_kendall_Q"]
    assert (discharge.n_obs, discharge.s) == (expected["n"], expected["S"])
    assert [discharge.tau, discharge.z, discharge.p] == pytest.approx(
        [expected["tau"], expected["z"], expected["p_two_sided"]], abs=5e-5
    )
    sediment, expected = vc.trend(rhine.s, test="original", interval=True), published["sen_slope_s"]
    assert [sediment.slope, sediment.slope_low, sediment.slope_high, sediment.p] == pytest.approx(
        [expected["slope"], *expected["ci95"], expected["p_two_sided"]], abs=5e-8
    )
    assert sediment.z == pytest.approx(expected["z"], abs=5e-5)


@pytest.mark.parametrize("seed", range(8))
def test_seasonal_equals_pymannkendall(seed):
    random = np.random.default_rng(seed)
    steps = np.arange(100 + 90 * seed)
    values = (3 * np.sin(steps * np.pi / 6) + 0.01 * steps + random.normal(size=steps.size)).round(
        1
    )
    values[random.random(steps.size) < 0.2] = np.nan
    series = monthly(values)
    result = vc.trend(series, test="seasonal")
    expected = pymannkendall.seasonal_test(values, period=12)
    assert_same_test(result, expected)
    # pymannkendall knows nothing of leap days.
    assert [result.slope, result.intercept] == pytest.approx(expected[-2:], rel=2e-3, abs=2e-3)

    earlier, later = np.triu_indices(steps.size, 1)
    slopes = (values[later] - values[earlier]) / (
        years_of(series)[later] - years_of(series)[earlier]
    )
    assert result.slope == np.nanmedian(slopes[(later - earlier) % 12 == 0])


def test_auto_is_hirsch_slack_where_nothing_carries_over():
    random = np.random.default_rng(0)
    values = (0.02 * np.arange(180) + random.normal(size=180)).round(1)
    values += np.repeat(2 * random.normal(size=30).round(1), 6) * np.tile([1, 1, 1, -1, -1, -1], 30)
    result = vc.trend(monthly(values))
    expected = pymannkendall.correlated_seasonal_test(values, period=12)
    assert result.s == expected.s
    assert result.z == pytest.approx((expected.s - 1) / np.sqrt(expected.var_s))


@pytest.mark.parametrize("size", [24, 61, 200, 469])
def test_hamed_rao_equals_pymannkendall(size):
    # With an even number of pairs, no two residuals tie, and so rounding can't order them.
    values = np.random.default_rng(size).normal(size=size).cumsum()
    result = vc.trend(numbered(values), test="hamed-rao")
    assert_same_test(result, pymannkendall.hamed_rao_modification_test(values))
    assert result.uncorrected == 0

    padded = numbered(np.pad(values, 5, constant_values=np.nan))
    assert vc.trend(padded, test="hamed-rao").z == pytest.approx(result.z.item())


@pytest.mark.filterwarnings("ignore::RuntimeWarning:pymannkendall")
def test_hamed_rao_flags_a_negative_variance_and_falls_back():
    values = np.random.default_rng(0).normal(size=(9, 2000))
    results = vc.trend(xr.DataArray(values, dims=("time", "pixel")), test="hamed-rao")
    assert results.p.notnull().all()
    pixel = np.flatnonzero(results.uncorrected)[0]
    assert pymannkendall.hamed_rao_modification_test(values[:, pixel]).var_s <= 0
    assert_same_test(results.isel(pixel=pixel), pymannkendall.original_test(values[:, pixel]))


@pytest.mark.parametrize("test", ["auto", "seasonal"])
def test_annual_series_get_the_textbook_test(test):
    random = np.random.default_rng(0)
    time = pd.date_range("1990", periods=30, freq="YS") + pd.to_timedelta(
        random.integers(170, 230, 30), "D"
    )
    series = xr.DataArray(random.normal(size=30).round(1), {"time": time})
    xr.testing.assert_equal(vc.trend(series, test=test), vc.trend(series, test="original"))


def test_dates_that_share_a_season_are_averaged():
    time = pd.date_range("2001", "2008", freq="5D")
    series = xr.DataArray(np.random.default_rng(0).normal(size=time.size), {"time": time})
    result = vc.trend(series, test="seasonal", period="month")
    assert_same_test(result, pymannkendall.seasonal_test(series.resample(time="MS").mean(), 12))
    assert result.n_obs == time.size
