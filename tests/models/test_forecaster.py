import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone

import vegcube as vc
from benchmarks.forecast_skill import buffalo, judge
from tests.helpers import no_computing, random_cube
from vegcube import models
from vegcube.models import IndexForecaster
from vegcube.models.boosting.training import Rows
from vegcube.models.forecast.features import Kind
from vegcube.models.forecast.regression import Regression


@pytest.fixture(scope="module")
def cube(simulate):
    return simulate(years=9, seed=1)


def mse(cube, forecast):
    return float(models.score(cube.evi, forecast).mse)


def test_forecasts_of_new_land_beat_every_baseline_and_know_their_error(forecaster, cube):
    found = forecaster.predict(cube, time="2005/2009").compute()
    baselines = models.forecast_baselines(cube, time="2005/2009")
    assert mse(cube, found.forecast) < 0.6 * min(mse(cube, one) for one in baselines.values())
    observed = cube.evi.sel(time=found.time)
    covered = ((found.lower <= observed) & (observed <= found.upper)).sum() / observed.count()
    assert 0.76 < covered < 0.84
    assert "lst_day" in " ".join(forecaster.importance_.feature[:5])


def test_the_default_beats_climatology_on_the_hardest_real_cube(real_data):
    found = judge(buffalo(real_data / "cubes").compute(), "evi", ["history"])
    assert found["history"] < min(found["climatology"], found["persistence"])
    assert 0.74 <= found["coverage"] <= 0.86


def test_prediction_is_lazy_and_runs_past_the_end(forecaster, cube):
    with no_computing():
        found = forecaster.predict(cube.chunk())
    assert list(found) == ["forecast", "lower", "upper"]
    assert found.indexes["time"].equals(cube.indexes["time"].append(pd.DatetimeIndex(["2010"])))
    assert (found.odc.geobox, found.forecast.dtype) == (cube.odc.geobox, "float32")
    assert found.forecast[0].isnull().all()
    assert found.forecast[-1].isnull().values.ravel().nonzero()[0].tolist() == [0]  # The lake.


@pytest.mark.parametrize(
    ("features", "horizon", "period"),
    [("history", 1, "16-day"), ("history", 6, "month"), ("level3", 2, "16-day")],
)
@pytest.mark.filterwarnings("ignore:The cube lacks")
def test_no_value_changes_a_forecast_made_before_it(simulate, features, horizon, period):
    cube = simulate(shape=(5, 6), period=period)
    days = pd.date_range("2001", "2006-12-31")
    cube["nino34"] = xr.DataArray(np.sin(np.arange(72)), {"nino_time": days[days.day == 1]})
    cube["rain"] = xr.DataArray(np.arange(len(days)) % 37, {"weather_time": days})
    model = IndexForecaster(features, horizon, trees=20).fit(cube)
    before = model.predict(cube, stress=True).compute()
    for first in (3, 52, 61):
        date, changed = cube.time.values[first], cube.copy()
        for name in "evi", "lst_day", "nino34", "rain":
            series = cube[name]
            changed[name] = series.where(series[series.dims[0]] < date, 1 - series.fillna(0))
        after = model.predict(changed, stress=True).compute()
        safe = {"time": slice(first + horizon)}
        xr.testing.assert_identical(before.isel(safe), after.isel(safe))
        assert not before.forecast[first + horizon].equals(after.forecast[first + horizon])
        cut_short = model.predict(cube.isel(time=slice(first)), stress=True)
        xr.testing.assert_identical(before.isel(safe), cut_short.compute())


def test_layout_changes_no_forecast(forecaster, simulate):
    cube = simulate(years=3, shape=(37, 21))
    expected = forecaster.predict(cube).compute()
    shuffled = cube[["land_use", "lst_day", "evi"]].isel(time=slice(None, None, -1))
    found = forecaster.predict(shuffled.transpose("x", "time", "y").chunk(x=16, y=7, time=9))
    xr.testing.assert_identical(found.transpose(*expected.forecast.dims).compute(), expected)


def test_an_absent_date_is_a_gap_and_shifts_no_lag(forecaster, cube):
    blank = cube.copy(deep=True)
    blank.evi[100] = blank.lst_day[100] = np.nan
    expected = forecaster.predict(blank).drop_isel(time=100)
    xr.testing.assert_identical(forecaster.predict(cube.drop_isel(time=100)), expected)


def test_forecast_vci_is_the_librarys_and_the_chance_of_stress_is_reliable(forecaster, cube):
    found = forecaster.predict(cube, time="2009", stress=True).compute()
    reference = cube.evi.sel(time=slice("2008"))
    np.testing.assert_allclose(found.vci, vc.vci(found.forecast, reference=reference), atol=1e-3)
    condition = vc.vci(cube.evi.sel(time="2009"), reference=reference)
    stressed = (condition < 40).where(condition.notnull())
    for low in 0, 0.25, 0.5, 0.75:
        alike = (low <= found.stress_chance) & (found.stress_chance < low + 0.25)
        assert abs((stressed - found.stress_chance).where(alike).mean()) < 0.08


def test_a_saved_model_forecasts_the_same(forecaster, cube, tmp_path):
    forecaster.save(tmp_path)
    loaded = models.load(tmp_path)
    assert (loaded.get_params(), loaded.fingerprint()) == (
        forecaster.get_params(),
        forecaster.fingerprint(),
    )
    xr.testing.assert_identical(
        loaded.predict(cube, stress=True), forecaster.predict(cube, stress=True)
    )


def test_a_forecast_that_loses_on_held_out_years_falls_back_on_climatology():
    kinds = {"usual": Kind.BASE, "climatology": Kind.DEPARTURE, "anomaly": Kind.DEPARTURE}
    table = np.random.default_rng(0).normal(size=(500, 3)).astype("float32")
    misled = Regression(np.float32([1, 1, 1]), 0)
    for true_weight, trust in (1, 1), (0.3, 0.3), (-1, 0):
        rows = Rows(table, table @ np.float32([1, 1, true_weight]))
        assert misled.earned_trust(rows, kinds) == pytest.approx(trust)
        assert misled.trusted(trust, kinds).weights == pytest.approx([1, 1, trust])


def test_tuning_keeps_the_best_trial_and_what_was_fixed(simulate):
    model = IndexForecaster("season", depth=3, trials=6).fit(simulate(years=3, shape=(6, 6)))
    best = model.trials_.loc[model.trials_.mse.idxmin()]
    assert (len(model.trials_), set(model.trials_.max_depth)) == (7, {3})
    assert (model.boosting_.trees, model.boosting_.parameters["learning_rate"]) == (
        best.trees,
        best.learning_rate,
    )
    assert (
        len(clone(model).set_params(trials=None, tuning_seconds=1e-3).fit(simulate()).trials_) == 2
    )


def test_rows_beyond_the_budget_are_sampled_and_the_share_reported(cube):
    report = IndexForecaster("lag", trees=2, rows="all", memory="500kB").fit(cube).training_
    assert report["external_memory"]
    assert report["share"] == pytest.approx(report["rows"] / int(cube.evi[1:].count()), rel=0.01)
    assert 0.2 < report["share"] < 0.5


@pytest.mark.parametrize(
    ("available", "rows"), [(1000, 1000), (10**6, 500_000), (5 * 10**7, 10**6), (10**10, 2 * 10**6)]
)
def test_the_usual_number_of_rows_stops_growing_with_the_cube(available, rows):
    assert IndexForecaster(memory="1GB")._afford(available, columns=3) == (rows, False)


@pytest.mark.filterwarnings("ignore:.*(GPU|CUDA|[dD]evice).*")
def test_the_device_passes_through(cube):
    model = IndexForecaster("lag", trees=2, device="cuda").fit(cube)
    assert model.boosting_.parameters["device"] == "cuda"


@pytest.mark.parametrize(
    "reshape",
    [
        lambda cube: cube.isel(y=3, drop=True).rename(x="site"),
        lambda cube: cube.evi.isel(y=3, x=3),
        lambda cube: cube.rename(y="lat", x="lon").convert_calendar("noleap"),
        lambda cube: random_cube(90, 4, 4).rename(ndvi="evi"),
        lambda cube: xr.full_like(cube, 0.5),
    ],
    ids=["sites", "one series", "cftime", "off the calendar", "constant"],
)
def test_any_kind_of_cube_can_be_forecast(simulate, reshape):
    data = reshape(simulate(years=3, shape=(5, 6), period="month"))
    found = IndexForecaster(trees=3).fit(data).predict(data).compute()
    assert dict(found.sizes) == {**data.sizes, "time": data.sizes["time"] + 1}
    assert (found.lower <= found.upper).isel(time=-1).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"features": "spectra"}, None, "Did you mean 'spectral'"),
        ({"features": "spectral"}, None, "need some of red, nir"),
        ({"predictors": ["qc"]}, None, "needs 'qc', which the cube lacks"),
        ({"horizon": 7}, None, "from 1 to 6"),
        ({"level": 80}, None, "such as 0.8"),
        ({"memory": "lots"}, None, "8GB"),
        ({}, lambda cube: cube.rename(evi="ndvi"), "needs 'evi'.* It has ndvi"),
        ({}, lambda cube: cube.isel(time=slice(30)), "too short.* 1.3 years"),
        ({}, lambda cube: cube.isel(time=0), "no dates"),
        ({}, lambda cube: cube.evi.values, "Expected an xarray Dataset"),
    ],
)
def test_a_mistake_is_named_before_any_work(cube, options, change, message):
    cube = cube.assign(land_use=cube.land_use.assign_attrs(flag_values=[5, 12]))
    data = change(cube) if change else cube.chunk()
    with no_computing(), pytest.raises(vc.InputError, match=message):
        IndexForecaster(**options).fit(data)


def test_a_blank_cube_or_a_missing_band_is_named(cube):
    with pytest.raises(vc.InputError, match="no pixel with two values"):
        IndexForecaster().fit(cube.where(False))
    with pytest.warns(vc.DataWarning, match="lacks ndvi, fpar"):
        IndexForecaster("level3", trees=1).fit(cube)


def test_a_cube_that_does_not_fit_the_model_is_named(forecaster, cube):
    for data, options, message in [
        (vc.composite(cube, "month"), {}, "fitted on 16-day periods, and the cube has month"),
        (cube.drop_vars("lst_day"), {}, "needs 'lst_day'"),
        (cube.isel(y=0), {}, "fitted on maps"),
        (cube, {"time": "2030"}, "outside the dates"),
    ]:
        with pytest.raises(vc.InputError, match=message):
            forecaster.predict(data, **options)
    with pytest.raises(vc.InputError, match="not fitted"):
        IndexForecaster().predict(cube)
