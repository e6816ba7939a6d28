import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from sklearn.metrics import r2_score

from benchmarks.simulate_skill import flux_sites
from tests.helpers import loopback_cluster, no_computing
from vegcube import DataWarning, InputError, models, vci
from vegcube.models import NdviSimulator, day_of_year_mean, sensitivity, skill
from vegcube.models.kernels.memory import remember, running_mean
from vegcube.models.simulator import bilstm, streaming, training
from vegcube.models.simulator.classes import sample_places
from vegcube.pipelines.simulate.demo import Climate

CLIMATE = Climate((2017, 2024), (6, 8))
WEATHER, NDVI, COVER = CLIMATE.weather, CLIMATE.ndvi, CLIMATE.cover
HISTORY, HELD = NDVI.sel(time=slice("2022")), NDVI.sel(time=slice("2023", None))
TEST = {"dates": "2023/2024", "period": "16-day"}
SOME = WEATHER.sel(time="2024")
QUICK = {"epochs": 2, "samples": 1024}


@pytest.fixture(scope="module")
def default():
    return NdviSimulator().fit(WEATHER, HISTORY, COVER)


@pytest.fixture(scope="module")
def paper():
    """Small enough for a test. Forest has too few pixels, so there are three networks."""
    model = NdviSimulator(
        "bilstm", layers=1, units=8, window=50, epochs=3, samples=6000, min_pixels=12
    )
    return model.fit(WEATHER, HISTORY, COVER)


@pytest.fixture(params=["default", "paper"])
def model(request):
    return request.getfixturevalue(request.param)


def as_sites(data):
    sites = data.stack(site=("y", "x"), create_index=False).drop_vars(["y", "x", "spatial_ref"])
    return sites.assign_coords(site=[f"s{number:02}" for number in range(sites.sizes["site"])])


def test_a_held_out_drought_is_recovered(model):
    simulated, usual = model.predict(WEATHER, period="16-day"), day_of_year_mean(HISTORY, HELD.time)
    drought = {"time": slice("2024-02-15", "2024-04-10"), "x": slice(None, float(NDVI.x[3]))}
    loss, found = (float((series - usual).sel(drought).mean()) for series in (HELD, simulated))
    assert loss < -0.1
    assert found == pytest.approx(loss, rel=0.3)
    assert vci(simulated, reference="2017/2022").sel(drought).mean() < 15
    assert skill(HELD, simulated, usual).anomaly_r2.median() > 0.4


def test_the_sensitivity_names_rain(model):
    found = sensitivity(model, WEATHER, HELD, **TEST).median(["y", "x"]).to_pandas()
    for measure in "change", "r2_loss":
        assert found[measure].precipitation > 2 * found[measure].drop("precipitation").max()


def test_weather_that_explains_nothing_does_little_harm():
    # The pixels share their weather, so one draw is one chance; the harm is a mean over several.
    draws = [Climate(CLIMATE.years, CLIMATE.shape, seed).weather for seed in range(5, 9)]
    model, usual = NdviSimulator().fit(draws[0], HISTORY), day_of_year_mean(HISTORY, HELD.time)
    assert not model.weights_["all"][-2].any()  # The network has been left out.
    simulations = (model.adapt(one, HISTORY).predict(one, **TEST) for one in draws)
    assert np.mean([skill(HELD, one, usual).anomaly_r2.median() for one in simulations]) > -0.1


def test_the_default_finds_the_lag(default):
    wetter = SOME.copy(deep=True)
    wetter.precipitation[300] += 10
    response = (default.predict(wetter) - default.predict(SOME)).mean(["y", "x"])
    assert 15 < response.values.argmax() - 300 < 45


def test_later_weather_never_changes_an_earlier_prediction(model):
    changed = WEATHER.where(WEATHER.time < np.datetime64("2022-06-01"), 2 * WEATHER)
    changed.tmin.loc["2022-05-30":"2022-05-31"] = np.nan  # Nor does filling a gap look ahead.
    plain = WEATHER.where(changed.notnull())
    for history in (), (HISTORY, COVER):
        before, after = (model.predict(one, *history, dates="2022") for one in (plain, changed))
        xr.testing.assert_equal(*(one.sel(time=slice("2022-05")) for one in (before, after)))
        assert abs(before - after).max() > 0.05


def test_chunks_order_and_the_dates_kept_change_nothing(model):
    whole = model.predict(SOME)
    shuffled = SOME[["precipitation", "tmax", "tmin"]].assign(extra=SOME.tmin).transpose("x", ...)
    with no_computing():
        lazy = model.predict(shuffled.chunk(time=100, y=4, x=3))
    xr.testing.assert_allclose(lazy.transpose(*whole.dims), whole, atol=1e-6)
    dates = ["2024-07-01", "2024-12-31"]
    xr.testing.assert_allclose(model.predict(SOME, dates=dates), whole.sel(time=dates), atol=1e-6)
    xr.testing.assert_allclose(model.predict(SOME.isel(y=2, x=3)), whole[:, 2, 3], atol=1e-6)
    members = model.predict(SOME.expand_dims(member=2))
    xr.testing.assert_allclose(members.isel(member=1), whole, atol=1e-6)
    july = model.predict(SOME, dates="2024-07", period="month")
    np.testing.assert_allclose(july[0], whole.sel(time="2024-07-16"), atol=1e-6)


def test_a_saved_model_is_the_same_in_a_new_process_and_on_a_cluster(default, paper, tmp_path):
    SOME.to_netcdf(tmp_path / "weather.nc")
    both = {"default": default, "paper": paper}
    for name, model in both.items():
        model.save(tmp_path / name)
    script = f"""
import sys, numpy, xarray, vegcube.models
weather = xarray.load_dataset("{tmp_path}/weather.nc")
for name in "default", "paper":
    numpy.save("{tmp_path}/" + name, vegcube.models.load("{tmp_path}/" + name).predict(weather))
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    expected = {name: model.predict(SOME) for name, model in both.items()}
    with loopback_cluster():
        for name, values in expected.items():
            np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), values)
            lazy = models.load(tmp_path / name).predict(SOME.chunk(y=2, x=4))
            assert sum(str(key).startswith("shared-") for key in lazy.data.dask) == 1
            xr.testing.assert_allclose(lazy.compute(), values, atol=1e-6)


def test_new_places_bring_their_history(default):
    other = Climate(CLIMATE.years, (3, 4), seed=1)
    weather, ndvi, cover = map(as_sites, (other.weather, other.ndvi, other.cover))
    history, held = ndvi.sel(time=slice("2022")), ndvi.sel(time=slice("2023", None))
    with pytest.raises(InputError, match="Give their NDVI history"):
        default.predict(weather)
    with pytest.raises(InputError, match="overlap too little"):
        default.predict(weather.sel(time=slice("2022", None)), history)
    with no_computing():
        lazy = default.predict(weather.chunk(site=5), history[:, ::-1], cover, **TEST)
    assert (
        skill(held, lazy.compute(), day_of_year_mean(history, held.time)).anomaly_r2.median() > 0.6
    )
    adapted = default.adapt(weather, history, cover)
    xr.testing.assert_allclose(adapted.predict(weather, **TEST), lazy, atol=1e-5)


def test_a_known_place_takes_a_new_history_but_needs_none(default):
    plain = default.predict(WEATHER, **TEST)
    greener = default.predict(WEATHER, HISTORY + 0.1, **TEST)
    assert float((greener - plain).mean()) == pytest.approx(0.1, abs=0.01)
    xr.testing.assert_equal(default.predict(SOME, HISTORY), default.predict(SOME))


def test_tables_of_sites_teach_what_grids_do():
    weather, ndvi = (as_sites(data).to_dataframe().reset_index() for data in (WEATHER, HISTORY))
    weather = weather.rename(columns={"time": "date"}).sample(frac=1, random_state=0)
    by_site = NdviSimulator(**QUICK).fit(weather, ndvi.dropna(), as_sites(COVER).to_series())
    on_grid = NdviSimulator(**QUICK).fit(WEATHER.chunk(y=4), HISTORY.chunk(time=50), COVER)
    expected = as_sites(on_grid.predict(WEATHER))
    np.testing.assert_allclose(by_site.predict(weather), expected, atol=1e-5)
    with pytest.raises(InputError, match="two rows for"):
        by_site.predict(pd.concat([weather, weather[:1]]))


def test_one_station_serves_a_whole_grid():
    station = WEATHER.mean(["y", "x"]).drop_vars("spatial_ref")
    model = NdviSimulator(**QUICK).fit(station, HISTORY)
    assert model.predict(station, **TEST).sizes == HELD.sizes


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_a_climate_models_calendar_gives_the_same_seasons(default, calendar):
    weather = WEATHER.convert_calendar(calendar, align_on="year", use_cftime=True)
    months = [default.predict(one).groupby("time.month").mean() for one in (weather, WEATHER)]
    assert abs(months[0] - months[1]).mean() < 0.01


def test_missing_days(default, paper):
    for model, lost in (default, 17), (paper, 17 + 50 - 1):
        whole = model.predict(SOME)
        assert model.predict(SOME.drop_sel(time="2024-02-29")).count() >= whole.count() - 48
        holed = SOME.where((SOME.time.dt.month != 7) | (SOME.time.dt.day > 20))
        assert whole.count() - model.predict(holed).count() == 48 * lost
    xr.testing.assert_equal(default.predict(holed.fillna(-9999)), default.predict(holed))
    with pytest.warns(DataWarning, match="skips from 2024-06-30 to 2024-07-21"):
        default.predict(holed.dropna("time"))


def test_a_small_class_falls_back_on_a_network_of_all(paper):
    assert list(paper.weights_) == ["grassland", "savanna", "all"]
    assert "evergreen has 10 of the 12 pixels" in paper.notes_[0]
    forest, crops = (paper.predict(SOME, cover=xr.full_like(COVER, code)) for code in (2, 12))
    assert (forest - crops).std() < 1e-6
    error = (paper.predict(WEATHER, **TEST) - HELD).where(COVER == 2)
    assert abs(error.mean()) < 0.04 < (forest - crops).mean()


def test_weather_beyond_the_training_range_is_flagged(default):
    trained = WEATHER.sel(time="2020")
    assert default.beyond_range(trained)["any"].max() == 0
    warm = trained.assign(tmax=trained.tmax.where(trained.x < trained.x[4], trained.tmax + 6))
    shares = default.beyond_range(warm)
    assert shares.tmax[:, :4].max() == shares.tmin.max() == 0
    assert shares["any"][:, 4:].min() > 0.2
    assert default.beyond_range(warm.assign(tmin=warm.tmin[:99]))["any"].max() <= 1
    # No day or month of these years is unusual, but no place has had a year so dry.
    dry = WEATHER.assign(precipitation=0.2 * WEATHER.precipitation)
    assert default.beyond_range(dry).precipitation.median() > 0.5


def test_training_is_seeded_stops_early_and_resumes(tmp_path, monkeypatch):
    model = NdviSimulator(epochs=40, samples=256, patience=2, dropout=0.2, learning_rate=0.05)
    history = model.fit(WEATHER, HISTORY).history_
    assert 2 < len(history) == history.validation_loss.argmin() + 3 < 40
    np.testing.assert_allclose(history.learning_rate, 0.05 * (1 - history.index / 40) ** 0.6)

    def interrupted(first, progress, schedule=training.learning_rate):
        if progress > 0.03:
            raise KeyboardInterrupt
        return schedule(first, progress)

    again = clone(model)
    with monkeypatch.context() as patch:
        patch.setattr(training, "learning_rate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            again.fit(WEATHER, HISTORY, checkpoint=tmp_path)
    assert not hasattr(again, "weights_")
    (state,) = tmp_path.glob("*/state.npz")
    done = list(np.load(state).values())[-1]
    again.fit(WEATHER, HISTORY, checkpoint=tmp_path)
    np.testing.assert_array_equal(again.history_.seconds[:2], done[:, 3])
    xr.testing.assert_equal(again.predict(SOME), model.predict(SOME))


def test_the_papers_network_has_its_size():
    network = bilstm.BiLstm(bilstm.PAPER, 6, 1).network()
    kinds = ["Bidirectional", "Dropout", "BatchNormalization", "Bidirectional", "Dense"]
    assert [type(layer).__name__ for layer in network.layers] == kinds
    assert (network.input_shape, round(network.count_params(), -4)) == ((None, 90, 6), 1_290_000)


@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (2, True), (3, True)])
def test_our_lstm_equals_keras_on_the_days_before(layers, bidirectional):
    options = {"layers": layers, "bidirectional": bidirectional, "units": 7, "window": 12}
    design = bilstm.BiLstm(dataclasses.replace(bilstm.PAPER, **options), 3, 1)
    random, network = np.random.default_rng(0), design.network()
    weights = [
        np.float32(random.uniform(0.5 if "variance" in one.name else -1, 1, one.shape))
        for one in network.weights
    ]
    network.set_weights(weights)
    weather = 3 * random.standard_normal((70, 2, 3), np.float32)
    windows = sliding_window_view(weather[:-1], 12, 0).swapaxes(2, 3).reshape(-1, 12, 3)
    ours = design.simulate(weights, None, weather, np.arange(70))
    assert np.isnan(ours[:12]).all()
    np.testing.assert_allclose(ours[12:].ravel(), network(windows)[:, 0], atol=1e-5)


def test_the_streaming_network_equals_keras(default):
    network = default.network()
    inputs = np.random.default_rng(0).standard_normal((50, network.input_shape[1]), np.float32)
    ours = streaming._forward(default.weights_["all"], inputs)
    np.testing.assert_allclose(ours, network(inputs)[:, 0], atol=1e-5)


def test_the_stores_are_a_chain_of_exponential_filters():
    series = np.random.default_rng(0).standard_normal((200, 5), np.float32)
    series[30:40] = np.nan
    days, out = np.array([0, 35, 199]), np.empty((3, 2, 5), np.float32)
    remember(series, np.float32([0.25, 0.1]), days, out)
    first = scipy.signal.lfilter([0.25], [1, -0.75], np.nan_to_num(series), 0)
    second = scipy.signal.lfilter([0.1], [1, -0.9], first, 0)
    np.testing.assert_allclose(out, np.stack([first, second], 1)[days], atol=1e-6)


def test_classes_merge_and_are_sampled_alike():
    years = xr.DataArray([[1, 8, 17], [2, 10, 255], [12, 9, 17]], dims=("time", "site"))
    assert models.vegetation_classes(years).values.tolist() == ["evergreen", "savanna", "other"]
    named = years[1].assign_attrs(flag_values=[2, 10], flag_meanings="rice tree_cover")
    assert models.vegetation_classes(named).values.tolist() == ["rice", "tree_cover", "other"]
    classes, usable = np.repeat(["a", "b"], [90, 10]), np.arange(100) % 2 == 0
    chosen = sample_places(classes, usable, 20, seed=0)
    assert (list(classes[chosen]), usable[chosen].all()) == (["a"] * 20 + ["b"] * 5, True)


def test_skill_and_its_baseline_match_their_definitions():
    history, observed = HISTORY[:, 0, 0], HELD[:, 0, 0].dropna("time")
    baseline = day_of_year_mean(history, observed.time)
    means = history.to_series().groupby(history.time.dt.dayofyear.values).mean()
    np.testing.assert_allclose(baseline, means[observed.time.dt.dayofyear.values], atol=1e-6)
    simulated = 0.7 * observed + 0.4 * baseline
    found = skill(observed, simulated, baseline)
    expected = {
        "r2": r2_score(observed, simulated),
        "baseline_r2": r2_score(observed, baseline),
        "anomaly_r2": 1 - ((observed - simulated) ** 2).sum() / ((observed - baseline) ** 2).sum(),
        "anomaly_r": np.corrcoef(observed - baseline, simulated - baseline)[0, 1],
        "explained_ratio": ((simulated - observed.mean()) ** 2).mean() / observed.var(),
    }
    for name, value in expected.items():
        assert found[name].item() == pytest.approx(float(value), abs=1e-5), name


@pytest.mark.parametrize(
    ("weather", "ndvi", "options", "message"),
    [
        (WEATHER, NDVI.sel(time="2020"), {}, "overlap too little"),
        (WEATHER.sel(time="2024"), HISTORY, {}, r"weather \(2024-01-01 to 2024-12-31\)"),
        (WEATHER, HISTORY * 10_000, {}, "scale factor"),
        (WEATHER, HISTORY[:, 1:], {}, "different grids"),
        (WEATHER, HISTORY[::23], {}, "each month"),
        (WEATHER.isel(time=slice(None, None, 10)), HISTORY, {}, "one every 10 days"),
        (WEATHER.assign(snow=WEATHER.tmin * np.nan), HISTORY, {}, "'snow' is empty"),
        (WEATHER.tmin.values, HISTORY, {}, "as a Dataset"),
        (WEATHER, HISTORY, {"architecture": "lstm"}, "Did you mean 'bilstm'"),
        (WEATHER, HISTORY, {"units": 0}, "units must be a whole number from 1"),
    ],
)
def test_fit_refuses(weather, ndvi, options, message):
    with pytest.raises(InputError, match=message):
        NdviSimulator(**options).fit(weather, ndvi)


def test_predict_refuses(default):
    with pytest.raises(InputError, match="not fitted"):
        NdviSimulator().predict(WEATHER)
    with pytest.raises(InputError, match="needs 'precipitation'"):
        default.predict(WEATHER.drop_vars("precipitation"))
    with pytest.raises(InputError, match="ask for dates inside"):
        default.predict(WEATHER, dates="2050")
    with pytest.raises(InputError, match="'tmax' averages 30"):
        default.predict(WEATHER.assign(tmax=WEATHER.tmax + 273.15))
    with pytest.raises(InputError, match="is in kg m-2 s-1 here"):
        default.predict(WEATHER.assign(precipitation=WEATHER.tmin.assign_attrs(units="kg m-2 s-1")))


def test_on_real_flux_sites_it_beats_the_day_of_year_mean(real_data):
    weather, history, held, classes = flux_sites(real_data / "weather_vegetation" / "flux_sites")
    simulated = NdviSimulator().fit(weather, history, classes).predict(weather)
    medians = skill(held, simulated, day_of_year_mean(history)).median()
    assert medians.r2 >= medians.baseline_r2 + 0.03


@pytest.mark.parametrize("days", [1, 30, 360])
def test_running_means_equal_those_of_pandas(days):
    random = np.random.default_rng(0)
    series = random.normal(280, 9, (200, 21)).astype(np.float32)
    series[random.random(series.shape) < 0.01] = np.nan
    running_mean(series, days, found := np.empty_like(series[days:]))
    np.testing.assert_allclose(found, pd.DataFrame(series).rolling(days).mean()[days:], rtol=1e-6)
