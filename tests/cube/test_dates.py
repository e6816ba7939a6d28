import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from vegcube import InputError
from vegcube.cube.dates import Span, time_axis


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2001/2020", "2001-01-01/2020-12-31"),
        (2020, "2020-01-01/2020-12-31"),
        ("2001-3 / ..", "2001-03-01/.."),
        ("/2020-02", "../2020-02-29"),
        ("2020-01-05T10:00:00Z/2020-01-06T00:00:00Z", "2020-01-05/2020-01-06"),
        ((datetime.date(2020, 1, 5), pd.Timestamp("2021-01-01")), "2020-01-05/2021-01-01"),
        (slice("2001", None), "2001-01-01/.."),
    ],
)
def test_spans_include_both_ends(value, expected):
    assert str(Span.parse(value)) == expected


@pytest.mark.parametrize(
    "value", ["01/02/2024", "2001-2020", "2020/2001", "2020-13", "2020/06", "soon"]
)
def test_unclear_spans_are_refused(value):
    with pytest.raises(InputError, match="span"):
        Span.parse(value)


def test_spans_select_on_any_calendar():
    days = xr.date_range("2095-01-01", periods=360, calendar="360_day")
    assert Span.parse("2095-01/2095-02").contains(days).sum() == 60


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["2020-01-01", "2020-01-02"], "to_datetime"),
        (pd.to_datetime(["2020-01-01", None]), "missing"),
        (pd.to_datetime(["2020-01-01", "2020-01-01"]), "repeats"),
    ],
)
def test_bad_time_axes_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        time_axis(xr.DataArray([1, 2], {"time": labels}))


@pytest.mark.parametrize(
    "months",
    [
        pd.date_range("1850", "2200-12", freq="MS"),
        pd.date_range("1950", "2300-12", freq="MS", unit="s"),
        xr.date_range("1950", "2300-12", freq="MS", calendar="noleap", use_cftime=True),
    ],
)
def test_centuries_of_dates_outlast_the_range_of_nanoseconds(months):
    years = xr.DataArray(np.arange(len(months)) / 12, {"time": months})
    assert float(vc.trend(years).slope) == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(vc.smooth(years, steady=True)[:-3], years[:-3], atol=0.01)
    yearly = vc.composite(years, "year", method="min")
    assert yearly.values.tolist() == list(range(351))
    last = months[-1].year
    assert int(vc.drought_events(-years, threshold=-349.99).onset[0].dt.year) == last
    assert vc.vci(yearly, reference=f"{last - 2}/{last}")[-3:].values.tolist() == [0, 50, 100]
