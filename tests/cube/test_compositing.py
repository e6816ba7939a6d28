import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from tests.helpers import no_computing, random_cube


@pytest.mark.parametrize("method", ["mean", "median", "max", "min", "sum"])
@pytest.mark.parametrize(("period", "frequency"), [("month", "MS"), ("year", "YS")])
def test_equals_xarray(method, period, frequency):
    random = np.random.default_rng(2)
    days = random.choice(np.r_[:300, 400:900], 230, replace=False)
    ndvi = random_cube(230, 2, 300).ndvi
    ndvi["time"] = pd.Timestamp("2019-03-04") + pd.to_timedelta(days, "D")
    groups = ndvi.sortby("time").resample(time=frequency)
    expected = groups.sum(min_count=1) if method == "sum" else getattr(groups, method)()
    with no_computing():
        result = vc.composite(ndvi.chunk(time=50), period, method=method, partial=True)
    xr.testing.assert_allclose(result, expected, atol=1e-5)


def test_eight_day_pairs_make_sixteen_days_and_flags_are_not_averaged():
    time = vc.Period("8-day").between(pd.Timestamp("2020-12-18"), pd.Timestamp("2021-01-09"))
    cube = xr.Dataset(
        {
            "red": ("time", [1, 3, np.nan, 8]),
            "state": ("time", np.array([1, 4, 8, 2], "uint16"), {"nodata": 65535}),
        },
        {"time": time},
    )
    result = vc.composite(cube, "16-day")
    assert result.time.dt.dayofyear.values.tolist() == [353, 1]
    assert result.red.values.tolist() == [2, 8]
    assert result.state.values.tolist() == [1, 8]
    assert result.state.dtype == "uint16"


@pytest.mark.parametrize("method", ["mean", "median", "max", "sum"])
@pytest.mark.parametrize(
    ("step", "period", "first", "last", "blank"),
    [
        ("day", "month", "2001-01-01", "2003-06-30", []),
        ("day", "month", "2001-01-02", "2003-06-29", [0, -1]),
        ("day", "month", "2001-01-01", "2001-02-10", [-1]),
        ("day", "month", "2001-01-20", "2001-02-10", []),
        ("dekad", "month", "2001-01-11", "2003-02-11", [0, -1]),
        ("dekad", "month", "2001-01-01", "2003-01-21", []),
        ("8-day", "16-day", "2001-01-01", "2003-12-19", [-1]),
        ("16-day", "month", "2001-02-02", "2003-03-22", []),
        ("16-day", "year", "2000-02-18", "2003-12-19", [0]),
        ("month", "year", "2001-01-01", "2004-11-01", [-1]),
        ("month", "month", "2001-01-01", "2004-11-01", []),
    ],
)
def test_a_part_of_a_period_never_passes_for_a_whole(step, period, first, last, blank, method):
    time = vc.Period(step).between(pd.Timestamp(first), pd.Timestamp(last))
    data = xr.DataArray(np.ones(len(time)), {"time": time})
    expected = vc.composite(data, period, method=method, partial=True)
    assert expected.notnull().all()
    expected[blank if method == "sum" or period == "year" else []] = np.nan
    xr.testing.assert_equal(vc.composite(data, period, method=method), expected)


def test_summers_alone_are_whole_years_until_one_is_cut_short():
    time = xr.date_range("2001", "2005-12-30", freq="5D", calendar="360_day", use_cftime=True)
    summers = xr.DataArray(np.ones(len(time)), {"time": time})[np.isin(time.month, [6, 7, 8])]
    assert vc.composite(summers, "year").notnull().all()
    assert vc.composite(summers[:-6], "year").isnull().values.tolist() == [0, 0, 0, 0, 1]


def test_missing_rain_is_no_drought():
    time = pd.date_range("1991", "2010-06-12")
    rain = xr.DataArray(np.random.default_rng(0).gamma(1, 3, len(time)), {"time": time})
    rain.loc["2000-03-01":"2000-03-20"] = np.nan
    totals = vc.composite(rain, "month", method="sum")
    for index in vc.spi(totals, months=1), vc.anomaly(totals):
        assert index.time[index.isnull()].dt.strftime("%Y-%m").values.tolist() == [
            "2000-03",
            "2010-06",
        ]


def test_a_season_is_a_span_or_months_across_the_new_year():
    cube = random_cube(60, 3, 4).ndvi
    winter = cube.sel(time=cube.time.dt.month.isin([12, 1])).sel(time=slice("2002"))
    with no_computing():
        lazy = vc.seasonal_composite(cube.chunk(time=7), time="2001/2002", months=[12, 1])
    xr.testing.assert_allclose(lazy, winter.median("time"))
    with pytest.raises(vc.InputError, match="No date falls in 2003-01-01/2003-12-31 in months 12"):
        vc.seasonal_composite(cube, time=2003, months=[12])


@pytest.mark.parametrize("attribute", ["nodata", "_FillValue"])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_measurement_that_declares_its_fill_is_averaged_without_it(attribute, dtype):
    time = pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")
    values = np.array([1000, -3000, 5000], dtype)
    ndvi = xr.DataArray(values, {"time": time}, name="ndvi", attrs={attribute: -3000})
    assert vc.composite(ndvi, "month").values.tolist() == [3000]
    with pytest.raises(vc.InputError, match="missing labels"):
        vc.composite(ndvi.assign_coords(time=time.where([True, False, True])), "month")
