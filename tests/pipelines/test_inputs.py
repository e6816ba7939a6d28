import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import write
from tests.catalog.simulated_weather import daily
from vegcube.catalog.lazy import lazy_cube
from vegcube.catalog.weather.plan import plan_weather
from vegcube.cube.storage import Folder
from vegcube.pipelines.freshness import freshness
from vegcube.pipelines.inputs import Inputs
from vegcube.pipelines.period_means import PeriodMeans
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


def test_means_of_weather_are_whole_in_the_long_tiles_of_a_thin_area(tmp_path):
    longitude = 10 + np.arange(1100) / 100
    rain = np.broadcast_to(longitude, (31, 2, 1100))
    weather = plan_weather(daily(rain, "pr", "mm", latitude=[50, 49.99], longitude=longitude))
    inputs = Inputs({"rain": PeriodMeans.whole(weather, vc.Period("month"))})
    draft = inputs.draft(Folder.at(tmp_path), {})
    assert draft.chunks["x"] == 1100
    list(draft.work())
    draft.commit()
    np.testing.assert_allclose(vc.open_cube(tmp_path).precipitation, rain[:1], rtol=1e-6)


def test_scenes_five_days_apart_are_smoothed_over_seven_of_them(tmp_path):
    dates = pd.date_range("2020", "2024-06", freq="5D")
    noise = np.random.default_rng(0).normal(0.5, 0.05, (len(dates), 2, 2)).astype("float32")
    source = {"files": write(tmp_path / "ndvi.tif", noise), "dates": list(dates)}
    output = vc.run({"job": "monitor", "output": tmp_path / "out", "source": source})
    # Seven points and a parabola leave √(1/3) of white noise; seven days would leave 0.9.
    assert float(output.result.smoothed.sel(time=dates).std()) < 0.62 * noise.std()
    assert "Most day periods have no scene" in output.record["notes"][0]
    assert b"over 35D" in output.folder.need("report.html")


def test_years_are_not_smoothed_into_trends(tmp_path):
    dates = pd.date_range("2005", periods=6, freq="YS")
    noise = np.random.default_rng(0).normal(0.5, 0.05, (6, 20, 20)).astype("float32")
    source = {"files": write(tmp_path / "ndvi.tif", noise), "dates": list(dates)}
    result = vc.run({"job": "monitor", "output": tmp_path / "out", "source": source}).result
    np.testing.assert_array_equal(result.smoothed, noise)
    assert float((abs(result.category) == 2).mean()) < 0.07


def test_the_last_date_of_an_unchanging_record_is_no_drought(tmp_path):
    dates = pd.date_range("2005", "2020-12", freq="MS")
    course = 0.45 + 0.25 * np.sin(dates.dayofyear.values / 58.1)[:, None, None]
    ndvi = np.random.default_rng(0).normal(course, 0.05, (len(dates), 40, 40)).astype("float32")
    source = {"files": write(tmp_path / "ndvi.tif", ndvi), "dates": list(dates)}
    vci = vc.run({"job": "monitor", "output": tmp_path / "out", "source": source}).result.vci
    stressed = (vci[11::12] < 40).mean(["y", "x"]).values
    assert stressed[-1] == pytest.approx(np.median(stressed), abs=0.06)
