import numpy as np
import pandas as pd
import pytest
import xarray as xr

from vegcube import InputError, Period

NAMES = ["day", "week", "8-day", "dekad", "half-month", "16-day", "month", "year"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_periods_tile_the_calendar(name, calendar):
    days = xr.date_range("2019-01-01", "2021-12-30", calendar=calendar)
    period = Period(name)
    starts, ends = period.start(days), period.end(days)
    assert ((starts <= days) & (days < ends)).all()
    assert list(starts.unique()) == list(period.between(days[0], days[-1]))
    assert list(ends.unique()[:-1]) == list(starts.unique()[1:])
    assert Period.infer(starts.unique()) == period
    assert 0 <= period.number(days).min() <= period.number(days).max() < period.per_year


def test_modis_periods_restart_each_year():
    starts = Period("8-day").between(pd.Timestamp("2020-01-03"), pd.Timestamp("2021-01-01"))
    assert list(starts.dayofyear) == [*range(1, 362, 8), 1]
    assert (Period("8-day").end(starts) - starts)[-2].days == 6


def test_aqua_periods_run_over_new_year():
    aqua = Period("16-day", offset=8)
    starts = aqua.between(pd.Timestamp("2021-01-03"), pd.Timestamp("2021-02-01"))
    assert list(starts.dayofyear) == [361, 9, 25]
    assert aqua.number(starts).tolist() == [22, 0, 1]
    assert Period.infer(aqua.between(starts[0], pd.Timestamp("2022-01-01"))) == aqua


def test_leap_years_keep_period_numbers():
    assert Period("16-day").number(pd.to_datetime(["2023-06-26", "2024-06-25"])).tolist() == [
        11,
        11,
    ]
    days = pd.to_datetime(["2023-02-28", "2024-02-29", "2023-03-01", "2024-03-01", "2024-12-31"])
    assert Period("day").number(days).tolist() == [58, 58, 59, 59, 364]


@pytest.mark.parametrize(
    ("step", "name"), [(5, "week"), (10, "dekad"), (30, "month"), (91, "month"), (700, "year")]
)
def test_uneven_dates_get_the_shortest_period_that_they_fill(step, name):
    dates = pd.Timestamp("2020-01-04") + pd.to_timedelta(step * np.arange(40), unit="D")
    assert Period.infer(dates).name == name


def test_unknown_period_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean '16-day'"):
        Period("16day")
