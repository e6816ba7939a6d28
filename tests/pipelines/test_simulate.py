import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from sklearn.metrics import r2_score

import vegcube as vc
from vegcube.pipelines.planning import JobPlan
from vegcube.pipelines.recipe import read_recipe
from vegcube.pipelines.simulate.demo import Climate

CLIMATE = Climate((2016, 2024), (6, 20))
REFERENCE = slice("2018", "2022")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("climate")
    CLIMATE.ndvi[:, :, 16:] = np.nan  # A sea, which fills the second tile.
    CLIMATE.write(folder, last=2040)
    return folder


def recipe_for(files, output, **tables):
    return {
        "job": "simulate",
        "output": str(output),
        "source": {"files": str(files / "ndvi.nc"), "time": "2018/2024"},
        "weather": {"files": str(files / "weather.nc")},
        "cover": {"files": str(files / "LC_Type1.tif"), "product": "MCD12Q1"},
        "scenario": {"files": str(files / "scenario.nc"), "keep": "2031/2040"},
        "smooth": {"window": 5},
    } | tables


@pytest.fixture(scope="module")
def output(files, tmp_path_factory):
    return vc.run(recipe_for(files, tmp_path_factory.mktemp("simulate") / "out"))


def table(output, name):
    return pd.read_csv(output.folder.path / "tables" / f"{name}.csv")


def test_the_result_is_what_the_library_gives(output):
    cube, result = output.cube.compute(), output.result.compute()
    assert result.indexes["time"].year[[0, -1]].tolist() == [2016, 2024]
    assert result.indexes["scenario_time"].year[[0, -1]].tolist() == [2031, 2040]
    assert result.simulated[..., :16].notnull().all()
    assert result.simulated[..., 16:].isnull().all()

    model = vc.models.load(output.folder.path)
    weather = cube[list(model.feature_names_in_)].rename(weather_time="time")
    history = vc.smooth(cube.ndvi.sel(time=REFERENCE), window=5)
    simulated = model.predict(weather, history, cube.land_cover, period="16-day")
    future = result.scenario.rename(scenario_time="time")
    expected = {
        "simulated": simulated,
        "simulated_vci": vc.vci(simulated, reference="2018/2022"),
        "simulated_slope": vc.trend(simulated.sel(time=slice("2018", None))).slope,
        "scenario_vci": vc.vci(future, reference=simulated.sel(time=REFERENCE)),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(result[name], values, atol=0.02 if "vci" in name else 1e-5)
    with rioxarray.open_rasterio(output.folder.path / "maps" / "r2.tif") as written:
        np.testing.assert_array_equal(written[0], result.r2)


def test_scores_are_of_held_out_years_and_pixels(output):
    result, scores = output.result.sel(time=slice("2023", None)).compute(), table(output, "scores")
    assert 0.05 < result.unseen.mean() < 0.4
    assert set(scores[scores.by == "year"].group) == {"2023", "2024"}
    assert set(scores[scores.by == "class"].group) == {"evergreen", "grassland", "savanna"}
    assert scores[scores.by == "month"].group.nunique() == 12
    pairs = result[["smoothed", "simulated"]].where(result.unseen == 1).to_dataframe().dropna()
    (row,) = scores.query(
        "by == 'all' and target == 'ndvi' and pixels == 'unseen pixels'"
    ).itertuples()
    assert row.n == len(pairs)
    assert row.r2 == pytest.approx(r2_score(pairs.smoothed, pairs.simulated), abs=1e-4)
    summary = output.record["summary"]
    assert summary["r2"] > 0.7 > 0.4 > summary["baseline_r2"]
    assert summary["vci_r2"] > 0.4 > summary["vci_baseline_r2"]


def test_the_scenario_loses_its_wet_bias_and_dries(output):
    assert output.record["summary"]["scenario_change"] < 0  # As given, it is wetter than today.
    assert table(output, "scenario").year.between(2031, 2040).all()
    assert "most sensitive to precipitation" in Path(output.report).read_text()


def test_a_second_run_does_nothing_again(files, output):
    tasks = vc.run(recipe_for(files, output.folder.path)).record["tasks"]
    assert [stage["done"] for stage in tasks.values()] == [0, 0, 0]


def test_held_out_ndvi_never_reaches_the_model(files, output, tmp_path):
    ndvi = xr.load_dataset(files / "ndvi.nc")
    hidden = (ndvi.time.dt.year > 2022) | (output.result.unseen.values == 1) * xr.ones_like(
        ndvi.ndvi, bool
    )
    ndvi["ndvi"] = ndvi.ndvi.where(~hidden, ndvi.ndvi / 2)
    ndvi.to_netcdf(tmp_path / "ndvi.nc")
    source = {"files": str(tmp_path / "ndvi.nc"), "time": "2018/2024"}
    recipe = recipe_for(files, tmp_path / "out", source=source, scenario=None)
    changed = vc.run(recipe).result
    trained = changed.simulated.where(changed.unseen == 0)
    np.testing.assert_allclose(
        trained, output.result.simulated.where(changed.unseen == 0), atol=1e-6
    )


def test_fine_ndvi_goes_onto_the_weather_grid_for_a_bilstm(files, tmp_path):
    coarse = xr.load_dataset(files / "weather.nc", decode_coords="all").coarsen(y=2, x=2).mean()
    coarse.drop_vars("spatial_ref").rio.write_crs(4326).to_netcdf(tmp_path / "weather.nc")
    model = {"architecture": "bilstm", "layers": 1, "units": 4, "window": 10, "epochs": 1}
    tables = {"weather": {"files": str(tmp_path / "weather.nc")}, "scenario": None}
    recipe = recipe_for(files, tmp_path / "out", **tables, model=model | {"min_pixels": 99})
    assert JobPlan.of(read_recipe(recipe)).inputs.template.tmin.shape[1:] == (6, 20)
    output = vc.run(recipe | {"grid": "weather"})
    means = CLIMATE.ndvi.sel(time="2020").coarsen(y=2, x=2).mean()
    np.testing.assert_allclose(output.cube.ndvi.sel(time="2020"), means, atol=1e-4)
    assert "learnt from all classes" in Path(output.report).read_text()


def test_only_variables_that_the_scenario_has_are_used(files, tmp_path):
    xr.load_dataset(files / "scenario.nc").drop_vars("tmin").to_netcdf(tmp_path / "scenario.nc")
    recipe = recipe_for(files, tmp_path / "out", scenario={"files": str(tmp_path / "scenario.nc")})
    inputs = JobPlan.of(read_recipe(recipe)).inputs
    assert list(inputs.names["weather"]) == ["tmax", "precipitation", "day_length"]
    assert "scenario lacks it: tmin" in json.dumps(inputs.notes())
    recipe["weather"]["variables"] = ["tmin"]
    with pytest.raises(vc.InputError, match=r"\[scenario\].*tmin"):
        vc.run(recipe)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("weather", {"time": "2021/2024"}, "share 4.0 years, and 5 are needed"),
        ("scenario", {"time": "2023/2040"}, "historical run"),
        ("scenario", {"keep": "2071/2100"}, "ask for dates inside"),
        ("model", {"epochs": 0}, "epochs must be a whole number"),
        ("vci", {"reference": "1990/2000"}, "outside the record"),
    ],
)
def test_mistakes_stop_it_before_any_work(files, tmp_path, name, options, message):
    recipe = recipe_for(files, tmp_path / "out")
    with pytest.raises(vc.InputError, match=message):
        vc.run(recipe | {name: recipe.get(name, {}) | options})
    assert not (tmp_path / "out").exists()
