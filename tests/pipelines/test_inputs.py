import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import write
from tests.catalog.simulated_weather import daily
from vegcube.catalog.lazy import lazy_cube
from vegcube.pipelines.freshness import freshness
from vegcube.pipelines.inputs import Inputs
from vegcube.pipelines.recipe import Source


@pytest.mark.parametrize(
    ("time", "last"),
    [
        (pd.date_range("2020-01-01", periods=3), "2020-01-03"),
        (pd.date_range("2019-12-01", periods=3, freq="MS"), "2020-02-29"),
        (xr.date_range("2021-02-28", periods=3, calendar="360_day"), "2021-02-28"),
    ],
)
def test_weather_grows_stale_from_its_last_day(time, last):
    inputs = Inputs({"weather": vc.plan_weather(daily(np.zeros((3, 2, 2)), time=time))})
    found = freshness(inputs.newest.last_day, pd.Timedelta(days=40))
    assert (found["latest"], found["stale"]) == (last, True)


def test_max_age_is_refused_where_it_could_never_trip(tmp_path):
    pd.DataFrame({"x": [0, 900, 300] * 9, "y": range(0, 2700, 100), "height": range(27)}).to_csv(
        tmp_path / "plots.csv", index=False
    )
    plots = {"files": str(tmp_path / "plots.csv"), "target": "height"}
    with pytest.raises(vc.InputError, match="remove max_age"):
        vc.run({"job": "plots", "output": str(tmp_path / "out"), "plots": plots, "max_age": 40})


@pytest.mark.parametrize(
    ("dates", "period"),
    [
        (pd.date_range("2020", periods=48, freq="SMS-16"), "half-month"),
        (pd.date_range("2020", periods=20, freq="16D"), "16-day"),
        (pd.date_range("2020", periods=20, freq="5D"), "day"),
    ],
)
def test_no_two_dates_of_files_are_merged_unasked(tmp_path, dates, period):
    values = np.linspace(0, 1, len(dates), dtype="float32")
    path = write(tmp_path / "ndvi.tif", values[:, None, None])
    plan = Source(files=path, dates=list(dates)).plan()
    assert str(plan.period) == period
    found = lazy_cube(plan, together=True).ndvi.squeeze().to_series().dropna()
    assert found.to_dict() == dict(zip(dates, values, strict=True))
