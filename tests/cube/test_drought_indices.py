import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import vegcube as vc
from tests.helpers import no_computing

MODIS = vc.Period("16-day").between(pd.Timestamp("2001"), pd.Timestamp("2012-12-31"))


def series(time=MODIS, sites=5, name="ndvi", seed=0):
    values = np.random.default_rng(seed).uniform(0.1, 0.9, (len(time), sites)).round(2)
    return xr.DataArray(values.astype("float32"), {"time": time}, ("time", "site"), name)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("difference", lambda values, usual: values - usual.mean()),
        ("percent", lambda values, usual: 100 * (values / usual.mean() - 1)),
        (
            "z-score",
            lambda values, usual: scipy.stats.zmap(values, usual, ddof=1, nan_policy="omit"),
        ),
        ("percentile", lambda values, usual: scipy.stats.percentileofscore(usual, values, "mean")),
    ],
)
def test_anomalies_compare_each_period_with_itself_in_the_reference(kind, formula):
    data = series().where(series(seed=1) > 0.15)
    with no_computing():
        result = vc.anomaly(data.chunk(site=2, time=40), kind=kind, reference="2001/2010")
    one = data[:, 3].to_series().astype(float)
    expected = one.groupby(MODIS.dayofyear).transform(lambda x: formula(x, x[:"2010"].dropna()))
    np.testing.assert_allclose(result[:, 3], expected, atol=1e-4)


def test_anomalies_need_three_years_and_some_spread():
    data = series()
    data[46:, 0], data[:, 1] = np.nan, 0.4
    assert vc.anomaly(data, period="month")[:, 0].isnull().all()
    assert vc.anomaly(data, kind="z-score")[:, 1].isnull().all()
    assert vc.anomaly(data[-1:], reference=data[:-1]).notnull()[0, 2:].all()
    with pytest.raises(vc.InputError, match="too short"):
        vc.anomaly(data[:46])
    with pytest.raises(vc.InputError, match="Did you mean 'z-score'"):
        vc.anomaly(data, kind="zscore")


def test_tci_and_vhi_follow_kogan_across_calendars():
    eight = vc.Period("8-day").between(MODIS[0], pd.Timestamp("2012-12-31"))
    heat = 280 + 30 * series(eight, name="lst")
    groups = heat[:, 0].to_series().groupby(eight.dayofyear)
    expected = groups.transform(lambda x: 100 * (x.max() - x) / np.ptp(x))
    tci, vci = vc.tci(heat), vc.vci(series())
    np.testing.assert_allclose(tci[:, 0], expected, atol=1e-3)
    with no_computing():
        health = vc.vhi(vci.chunk(site=2), tci, weight=0.7)
    paired = expected.to_numpy().reshape(-1, 2).mean(1)
    np.testing.assert_allclose(health[:, 0], 0.7 * vci[:, 0] + 0.3 * paired, atol=1e-3)
    with pytest.raises(vc.InputError, match="swap"):
        vc.vhi(tci, vci)
    with pytest.raises(vc.InputError, match="no period in common"):
        vc.vhi(vci[:23], tci[-46:])


@pytest.mark.parametrize(
    ("period", "count"), [("16-day", 6), ("dekad", 9), ("month", 3), ("week", 13)]
)
def test_the_three_month_vci_is_a_trailing_mean(period, count):
    time = vc.Period(period).between(MODIS[0], MODIS[-1])
    data = 100 * series(time).where(series(time, seed=1) > 0.4)
    expected = data.to_pandas().rolling(count, min_periods=-(-count // 2)).mean()
    expected[: count - 1] = np.nan
    np.testing.assert_allclose(vc.vci3m(data), expected, atol=1e-4)


def xclim_spi(rain, months, **calibration):
    from xclim.compute import standardized_precipitation_index

    rain = rain.assign_attrs(units="mm/d")
    options = {"dist": "gamma", "method": "ML", "fitkwargs": {"floc": 0}}
    return standardized_precipitation_index(rain, "MS", months, **options, **calibration)


@pytest.mark.parametrize("months", [1, 3])
def test_spi_equals_xclims_with_rainless_months_and_a_calibration_period(months):
    time, random = pd.date_range("1981", "2020-12", freq="MS"), np.random.default_rng(0)
    values = random.gamma([0.4, 2, 30], 2, (len(time), 3)) * (random.random((len(time), 3)) > 0.3)
    rain = xr.DataArray(values, {"time": time}, ("time", "site"))
    with no_computing():
        ours = vc.spi(rain.chunk(site=1), months=months, reference="1991/2015")
    theirs = xclim_spi(rain, months, cal_start="1991-01-01", cal_end="2015-12-31")
    np.testing.assert_allclose(ours, theirs.transpose(*ours.dims), atol=0.002)


def test_spi_of_real_daily_rain_equals_xclims_and_finds_the_texas_drought(real_data):
    path = real_data / "weather_vegetation/phenocam_grassland/site_data.csv.gz"
    days = pd.read_csv(path, usecols=["date", "Site", "prcp"], parse_dates=["date"])
    rain = days.rename(columns={"date": "time"}).set_index(["time", "Site"]).prcp.to_xarray()
    rain = rain.reindex(time=pd.date_range("1980", "2013-12-31"))
    ours = vc.spi(rain, months=3)
    np.testing.assert_allclose(ours, xclim_spi(rain, 3).transpose(*ours.dims), atol=0.002)
    assert ours.sel(Site="freemangrass_grass", time="2011").min() < -2


def test_spi_leaves_out_unfinished_months_and_fill_values():
    time = pd.date_range("1991", "2010-06-12")
    rain = series(time, 2, "precipitation")
    rain.loc["2000-03-01":"2000-03-10", 0] = -9999
    result = vc.spi(rain, months=2)
    missing = result.time[result[:, 0].isnull()].dt.strftime("%Y-%m").values.tolist()
    assert missing == ["1991-01", "2000-03", "2000-04", "2010-06"]
    np.testing.assert_allclose(vc.spi(rain[:, 1] / 86400, months=2), result[:, 1], atol=1e-4)
    latest = vc.spi(rain[-200:], months=2, reference=rain)
    np.testing.assert_allclose(latest[-3:], result[-3:], atol=1e-5)


def test_a_dry_spell_after_rain_of_any_size_is_exactly_dry():
    rain = series(pd.date_range("1991", periods=240, freq="MS"), 50) ** 30
    rain = rain.where(rain.time.dt.month.isin([1, 2, 3, 4]) | (rain.time.dt.year < 1996), 0)
    dry = vc.spi(rain, months=6)[-2]  # June to November, which had rain in five years of twenty.
    np.testing.assert_allclose(dry, scipy.stats.norm.ppf(0.75), rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        vc.vci_class,
        vc.vci3m_class,
        vc.vci3m,
        lambda data: vc.vhi(data, data[::-1].assign_coords(time=data.time)),
        lambda data: vc.spectral_index(xr.Dataset({"nir": data, "red": data.roll(site=1)}), "ndvi"),
    ],
)
def test_a_declared_fill_is_missing(function):
    data = (100 * series()).round().where(series(seed=1) > 0.3)
    packed = data.fillna(-3000).astype("int16").assign_attrs(nodata=-3000)
    xr.testing.assert_equal(function(packed), function(data))
    xr.testing.assert_equal(function(packed.chunk(site=2)), function(data))


def test_spi_of_a_dry_season_and_of_another_calendar():
    time = xr.date_range("1991", periods=240, freq="MS", calendar="360_day", use_cftime=True)
    rain = series(time, 2)
    rain[48:, 0], rain[:, 1] = 0, 0
    assert vc.spi(rain, months=1)[-1, 0] == pytest.approx(scipy.stats.norm.ppf(0.8))
    assert vc.spi(rain, months=1, zeros="centre")[-1, 0] == pytest.approx(scipy.stats.norm.ppf(0.4))
    assert vc.spi(rain)[:, 1].isnull().all()


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        (pd.date_range("2001", periods=96, freq="MS"), {}, "at least 10 years.*it has 8"),
        (pd.date_range("2001", periods=240, freq="MS"), {"reference": "2003/2006"}, "too short"),
        (pd.date_range("2001", periods=240, freq="MS"), {"months": 0}, "months must"),
        (MODIS, {}, "16 days apart"),
    ],
)
def test_spi_mistakes(time, options, message):
    with pytest.raises(vc.InputError, match=message):
        vc.spi(series(time), **options)
