import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr

import vegcube as vc
from vegcube import models
from vegcube.pipelines.landscape import Landscape
from vegcube.pipelines.planning import JobPlan
from vegcube.pipelines.recipe import read_recipe

QUICK = {"trees": 8, "learning_rate": 0.3}


def table(output, name):
    return pd.read_csv(output.folder.path / "tables" / f"{name}.csv")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Seven simulated years of EVI with a gap, land use, population, daily weather and Niño."""
    folder = tmp_path_factory.mktemp("inputs")
    landscape = Landscape(years=(2018, 2024), shape=(20, 24))
    scaled, reliability = landscape.mod13q1().values()
    evi = scaled.astype("float32").where(reliability.isin([0, 1])) / 1e4
    vc.save(evi.drop_attrs(deep=False).drop_isel(time=40).rename("evi"), folder / "evi.zarr")
    for name, values in {
        "classes": 1 + (evi.x > evi.x[9]) + 0 * evi.y,
        "people": evi.y - evi.x,
    }.items():
        values.transpose("y", "x").astype("float32").rio.to_raster(folder / f"{name}.tif")
    days = pd.date_range("2018-01-05", "2024-12-31")
    coords = {"time": days, "lat": [-5.0, -5.5, -6.0], "lon": [33.5, 34.0, 34.5]}
    heat = np.random.default_rng(0).normal(25, 3, (len(days), 3, 3))
    xr.DataArray(heat, coords, attrs={"units": "degC"}).to_dataset(name="tmean").to_netcdf(
        folder / "weather.nc"
    )
    years = "\n".join(f"{year} " + " ".join(["0.5", "-0.5"] * 6) for year in range(2017, 2025))
    (folder / "nino.data").write_text(f"2017 2024\n{years}\n")
    return folder


@pytest.fixture(scope="module")
def full(inputs):
    return {
        "job": "forecast",
        "output": inputs / "out",
        "source": {"files": inputs / "evi.zarr"},
        "cover": {"files": inputs / "classes.tif", "bands": ["kind"]},
        "population": {"files": inputs / "people.tif", "bands": ["people"]},
        "weather": {"files": inputs / "weather.nc"},
        "nino": {"files": inputs / "nino.data"},
        "model": {"horizon": 2, **QUICK},
        "holdout": {"years": 2, "compare": ["season"]},
    }


@pytest.fixture(scope="module")
def output(full):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vegcube.cube.layout._LARGEST_SIDE", 16)  # Four tiles.
        return vc.run(full)


@pytest.fixture
def plain(inputs, tmp_path):
    source = {"files": inputs / "evi.zarr"}
    return {
        "job": "forecast",
        "output": tmp_path / "out",
        "source": source,
        "model": QUICK,
        "holdout": {"compare": []},
    }


def test_tiles_give_what_the_saved_models_give_for_the_whole_cube(full, output):
    cube, result = output.cube.assign(read_recipe(full).nino_index()), output.result
    assert result.chunks["x"] == (16, 8)
    for dates, place in ([*range(46), 47], "model"), ([46], "model/horizon-1"):
        model = models.load(output.folder.path / place)
        own = result.isel(time=dates).reset_coords(drop=True)
        xr.testing.assert_equal(
            own, model.predict(cube, stress=True).sel(time=own.time).reset_coords(drop=True)
        )
    assert {"land_use", "population", "tmean", "nino34"} <= set(model.feature_names_)
    assert model.last_date_ == "2022-12-19"
    with rasterio.open(output.folder.path / "maps" / "stress_chance_2.tif") as file:
        np.testing.assert_array_equal(file.read(1), result.stress_chance[-1])
        assert file.tags()["date"] == "2025-01-17"


def test_the_scores_are_those_of_the_maps(output):
    cube, result = output.cube, output.result.isel(time=slice(46))
    skill = (
        table(output, "skill")
        .query("horizon == 2 and method == 'history'")
        .set_index(["by", "group"])
    )
    baselines = models.forecast_baselines(cube, horizon=2)
    observed = cube.evi.sel(time=result.time).where(baselines.climatology.notnull())
    for group, values in {
        ("all", "all"): observed,
        ("land use", "class 2"): observed.where(cube.land_use == 2),
        ("period", "3"): observed[3::23],
    }.items():
        ours, theirs = (
            float(models.score(values, one).mse) for one in (result.forecast, baselines.persistence)
        )
        covered = ((result.lower <= values) & (values <= result.upper)).sum() / values.count()
        found = skill.loc[group, ["n", "mse", "skill_persistence", "coverage"]].tolist()
        assert found == pytest.approx(
            [int(values.count()), ours, 1 - ours / theirs, float(covered)], rel=1e-4
        )
    assert skill.n["place"].sum() == skill.n["all"].sum()
    assert 0.1 < skill.n["place", "unseen blocks"] / skill.n["all"].sum() < 0.3


def test_weather_is_averaged_over_whole_periods(inputs, output):
    daily = vc.open_weather(inputs / "weather.nc", like=output.cube).tmean
    assert output.cube.tmean[0].isnull().all()  # It lacks four days.
    np.testing.assert_allclose(output.cube.tmean[1:], vc.composite(daily, "16-day")[1:], rtol=1e-5)


def test_the_report_finds_the_planted_drought_and_shows_every_part(output):
    page = (output.folder.path / "report.html").read_text()
    assert page.count("<img") == 8
    assert all(
        text in page
        for text in ("Skill by horizon", "Class 2", "Unseen blocks", "1 to 16 January 2025")
    )
    chance, drought = output.result.stress_chance[-2], Landscape(shape=(20, 24)).drought
    struck, spared = (float(chance.where(drought == share).mean()) for share in (1, 0))
    assert struck > 0.9 > 0.5 > spared
    assert table(output, "missing").columns.tolist() == ["period", "evi", "tmean"]
    assert set(table(output, "skill").method) == {
        "history",
        "season",
        "persistence",
        "climatology",
        "neighbours",
    }


def test_a_saved_model_forecasts_from_other_data_without_training(full, output, tmp_path):
    source = full["source"] | {"time": "2018/2022"}
    again = vc.run(
        full | {"output": tmp_path, "source": source, "model": {"load": str(output.folder)}}
    )
    assert "fit" not in again.record["tasks"]
    assert "skill here is unknown" in again.record["findings"][1]
    np.testing.assert_array_equal(again.result.forecast[-1], output.result.forecast[1])


def test_the_holdout_trains_nothing_and_a_second_run_repeats_nothing(plain, inputs, tmp_path):
    first = vc.run(plain)
    assert not any(stage["done"] for stage in vc.run(plain).record["tasks"].values())
    evi = vc.open_cube(inputs / "evi.zarr").evi
    vc.save(evi.where(evi.time.dt.year < 2022, 0.9 - evi), tmp_path / "changed.zarr")
    other = vc.run(
        plain | {"output": tmp_path / "other", "source": {"files": tmp_path / "changed.zarr"}}
    )
    assert (
        models.load(str(other.folder)).fingerprint() == models.load(str(first.folder)).fingerprint()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"holdout": {"years": 6}}, "too short to hold out 6 years"),
        ({"holdout": {"compare": ["spectral"]}}, "need some of red"),
        ({"model": {"horizon": 9}}, "from 1 to 6"),
        ({"model": {"horizons": 2}}, "horizon"),
        ({"model": {"load": "nowhere"}}, "no saved model"),
        ({"model": {"load": "nowhere", "trees": 5}}, "remove trees"),
    ],
)
def test_a_mistake_is_named_in_planning(plain, change, message):
    with pytest.raises(vc.InputError, match=message):
        JobPlan.of(read_recipe(plain | change))


def test_new_data_reuses_the_model_until_retraining_is_asked_for(plain, inputs, tmp_path):
    evi = vc.open_cube(inputs / "evi.zarr").evi
    growing = plain | {"source": {"files": tmp_path / "growing.zarr"}}
    vc.save(evi[:-2], tmp_path / "growing.zarr")
    vc.run(growing)
    vc.save(evi, tmp_path / "growing.zarr")
    updated = vc.run(growing)
    assert updated.record["tasks"]["fit"]["done"] == 0
    assert any("--retrain" in note for note in updated.record["notes"])
    expected = vc.models.load(updated.folder.path / "model").predict(updated.cube).forecast[-1]
    kept = updated.result.forecast.sel(time=expected.time).values
    np.testing.assert_array_equal(kept, expected)
    retrained = vc.run(growing | {"retrain": True}).result.forecast.sel(time=expected.time)
    assert not np.array_equal(retrained, kept, equal_nan=True)


def test_zones_are_added_without_fitting_again(plain, tmp_path):
    area = vc.run(plain).cube.rio.transform_bounds("EPSG:4326")
    zones = geopandas.GeoDataFrame({"name": ["All"]}, geometry=[shapely.box(*area)], crs=4326)
    zones.to_file(tmp_path / "zones.gpkg")
    output = vc.run(plain | {"zones": {"files": tmp_path / "zones.gpkg"}})
    assert output.record["tasks"]["fit"]["done"] == 0
    assert set(table(output, "zones").name) == {"All"}


def test_a_saved_model_refuses_other_periods(full, output):
    change = {"source": full["source"] | {"period": "month"}, "model": {"load": str(output.folder)}}
    with pytest.raises(vc.InputError, match="fitted on 16-day periods"):
        JobPlan.of(read_recipe(full | change))


def test_the_level3_set_runs_on_what_buffalo_has(real_data, tmp_path):
    files = real_data / "cubes" / "buffalo_appeears"
    recipe = {
        "job": "forecast",
        "output": tmp_path,
        "source": {"files": files / "MOD13A2*", "time": "2009/2017"},
        "predictors": [{"files": files / "MOD11A2*", "bands": ["lst_day"]}],
        "cover": {"files": files / "MCD12Q1*"},
        "nino": {"files": real_data / "meteorology" / "nina34.data"},
        "model": {"features": "level3", "rows": 50_000, **QUICK},
        "holdout": {"compare": []},
    }
    output = vc.run(recipe)
    assert models.load(tmp_path).feature_names_ == [
        "evi",
        "period",
        "land_use",
        "lst_day",
        "nino34",
    ]
    assert any("lacks ndvi, fpar" in note for note in output.record["notes"])
    assert output.record["summary"]["skill_persistence"] > 0
    assert "cropland" in set(table(output, "skill").group)


def test_the_spectral_set_runs_on_mato_grosso(real_data, tmp_path):
    files = real_data / "cubes" / "mato_grosso_mod13q1"
    source = {
        "files": files,
        "dates": files / "timeline",
        "product": "MOD13Q1",
        "quality": "none",
        "bands": ["evi", "red", "nir", "blue", "swir22"],
    }
    recipe = {"model": {"features": "spectral", **QUICK}, "holdout": {"compare": []}}
    output = vc.run({"job": "forecast", "output": tmp_path, "source": source, **recipe})
    assert output.record["summary"]["skill_persistence"] > 0
