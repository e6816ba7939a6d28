import shutil
import tomllib

import h5py
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from scipy.ndimage import binary_dilation

import vegcube as vc
from tests.helpers import loopback_cluster
from tests.servers import FileServer
from vegcube import models
from vegcube.catalog import reader
from vegcube.catalog.lazy import lazy_cube
from vegcube.catalog.plots import read_plots
from vegcube.cube import layout
from vegcube.pipelines.jobs import example_recipe
from vegcube.pipelines.landscape import write_catalog, write_cog
from vegcube.pipelines.recipe import read_recipe
from vegcube.pipelines.understory.demo import Forest, write_demo

SUMMER = pd.Timestamp("2020-07-15")
# A model with little to choose, for tests of all that lies around it.
QUICK = {
    "model": {"C": 1, "gamma": 0.1, "epsilon": 0.02, "folds": 2, "tuning_folds": 2, "trees": 1},
    "sample": {"windows": [3], "features": ["red", "nir", "swir16", "ndvi"]},
}
ONE_SEASON = {"dormant": None, "plots": None, "mask": None}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("understory")
    (folder / "recipe.toml").write_text(write_demo(folder))
    return folder


@pytest.fixture(scope="module")
def output(folder):
    return _run(folder, folder / "out", {})


def _run(folder, output, changes):
    text = (folder / "recipe.toml").read_text().replace('"simulated/', f'"{folder}/simulated/')
    recipe = tomllib.loads(text) | {"output": str(output)}
    for key, table in changes.items():
        recipe[key] = table and recipe.get(key, {}) | table
    return vc.run({key: value for key, value in recipe.items() if value})


@pytest.fixture
def run(folder, tmp_path):
    """Run the demo's recipe with a quick model, and with tables changed or (by None) removed."""
    return lambda **changes: _run(folder, tmp_path / "out", QUICK | changes)


@pytest.fixture
def plots(folder, tmp_path):
    """Write the demo's plots with some columns changed."""

    def write(**columns):
        table = pd.read_csv(folder / "simulated" / "plots.csv").assign(**columns)
        table.to_csv(tmp_path / "plots.csv", index=False)
        return {"files": str(tmp_path / "plots.csv")}

    return write


def table(output, name):
    return pd.read_csv(output.folder.path / "tables" / f"{name}.csv")


def test_the_demo_recovers_the_planted_understory(output):
    forest, result, summary = Forest(), output.result.load(), output.record["summary"]
    planted = np.where(forest.burn, np.nan, forest.pai(SUMMER)[1] / 5)
    assert models.score(planted, result.understory.values).r2 >= 0.8
    assert summary["maps"]["understory"]["r2"] >= 0.8
    assert summary["k"] == pytest.approx(forest.gain / 5, abs=0.01)
    within = (result.understory_lower <= planted) & (planted <= result.understory_upper)
    assert within.sum() / (result.understory + planted).count() > 0.9
    assert result.understory_applicable.values[forest.burn].mean() < 0.02
    assert result.understory.isnull().values[forest.fields].all()
    difference = result.pavd_growing - result.pavd_dormant - summary["k"]
    np.testing.assert_allclose(result.understory, difference, atol=1e-6)


def test_the_tables_maps_and_models_agree_with_the_result(output):
    understory, path = output.result.understory.load(), output.folder.path
    row = table(output, "maps").set_index("map").loc["understory"]
    assert row["mean"] == pytest.approx(float(understory.mean()), 1e-3)
    assert row.negative_share == pytest.approx(
        float((understory < 0).sum() / understory.count()), 1e-3
    )
    np.testing.assert_array_equal(
        rioxarray.open_rasterio(path / "maps/understory.tif")[0], understory
    )
    plots = table(output, "plots")
    mapped = vc.sample(understory, read_plots(plots))
    np.testing.assert_allclose(plots.understory_mapped, mapped, atol=1e-5)

    shots = vc.read_gedi(path / "tables" / "footprints.csv", profile="pai_z")
    assert (
        len(shots)
        == table(output, "filters").left.iloc[-1]
        == output.record["summary"]["footprints"]
    )
    assert set(shots[shots.season == "dormant"].time.dt.month) == {12, 1, 2}
    again = models.load(path / "model" / "growing").map(output.cube).prediction
    np.testing.assert_array_equal(
        again.where(understory.notnull()), output.result.pavd_growing.where(understory.notnull())
    )


def test_the_composite_is_the_median_of_clear_scenes_with_cubic_coarse_bands(output, folder):
    source = folder / "simulated" / "sentinel2"
    cube = vc.open_stac(
        source, "sentinel-2-l2a", bands=["red", "swir16"], resampling="cubic"
    ).load()
    summer = cube.sel(time=cube.time.dt.month.isin([6, 7, 8])).reset_coords(drop=True)
    for found in output.cube, vc.seasonal_composite(cube, months=[6, 7, 8]):
        xr.testing.assert_allclose(found[list(cube)].reset_coords(drop=True), summer.median("time"))
    coarse = vc.open_stac(source, "sentinel-2-l2a", bands=["swir16"]).swir16[0].load()
    # A cloud is 0.6; were it to bleed, its neighbours would rise by about 0.1.
    change = cube.swir16.values[0] - coarse.values.repeat(2, 0).repeat(2, 1)
    assert abs(np.nanmean(change[binary_dilation(np.isnan(change))])) < 0.002
    warped = coarse.rio.reproject_match(cube, resampling=rioxarray.raster_array.Resampling.cubic)
    assert np.nanquantile(abs(warped.values - cube.swir16.values[0]), 0.9) < 1e-6


def test_a_long_remote_season_is_read_in_pieces_to_the_same_composite(output, folder, monkeypatch):
    monkeypatch.setattr(reader, "_SOURCE_BYTES", 2**22)
    recipe = tomllib.loads((folder / "recipe.toml").read_text()) | {"mask": None}
    with FileServer(folder) as server:
        recipe["source"]["stac"] = f"{server.url}/simulated/sentinel2/catalog.json"
        cube = lazy_cube(read_recipe(recipe).plans()["growing"], together=True).load()
    np.testing.assert_array_equal(cube.to_dataarray(), output.cube[list(cube)].to_dataarray())


def test_small_tiles_on_a_cluster_give_the_same_map_of_one_variable(run, monkeypatch):
    changes = ONE_SEASON | {
        "gedi": {"variable": "height"},
        "sample": QUICK["sample"] | {"windows": [5]},
    }
    whole = run(**changes).result.load()
    monkeypatch.setattr(layout, "_LARGEST_SIDE", 112)
    with loopback_cluster(processes=False):
        output = run(**changes)
    assert output.record["tasks"]["analyse"]["total"] == 12
    assert output.record["findings"][0].startswith("Canopy height averages")
    xr.testing.assert_allclose(output.result, whole)
    assert "understory" not in whole


def test_an_uneven_canopy_withholds_the_map_and_a_given_k_says_it_is_unchecked(run, plots):
    mixed = plots(
        tree_pai_growing=lambda plots: plots.tree_pai_growing + 2 * (plots.index % 2),
        longitude=lambda plots: plots.longitude + (plots.index < 2),
    )
    output = run(plots=mixed)
    assert (
        "2 of 86 plots lie outside the map, and are left out: P01, P02." in output.record["notes"]
    )
    assert len(table(output, "plots")) == 84
    assert "withheld" in output.record["findings"][0]
    assert "deciduous" in output.record["findings"][1]
    assert not [name for name in [*output.result, *output.record["files"]] if "understory" in name]
    assert "pavd_dormant" in output.result

    output = run(plots=None, understory={"k": 0.08})
    assert "given without its spread" in " ".join(output.record["findings"])
    assert [output.record["tasks"][stage]["done"] for stage in ("ingest", "fit")] == [0, 0]
    assert "maps/understory.tif" in output.record["files"]


def test_plots_that_all_lie_outside_the_map_are_named(run, plots):
    with pytest.raises(vc.InputError, match="All 86 plots lie outside the map"):
        run(plots=plots(longitude=lambda plots: plots.longitude + 1))


def test_a_wholly_cloudy_season_is_named(run, tmp_path):
    fine, coarse = (cube.isel(time=[0, 1]) for cube in Forest().sentinel2())
    coarse.SCL[0] = 9
    path = write_catalog(tmp_path / "cloudy", fine, {"s2:processing_baseline": "05.00"}, coarse)
    with pytest.raises(vc.InputError, match="the dormant season is wholly cloudy"):
        run(source={"stac": str(path)})


def test_a_mask_of_other_codes_is_named(run, tmp_path):
    forest = Forest()
    write_cog(tmp_path / "cover.tif", np.full(forest.shape, 40, "uint8"), forest.grid, 0)
    with pytest.raises(vc.InputError, match="The mask leaves no footprint"):
        run(mask={"files": str(tmp_path / "cover.tif"), "classes": [10]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plots": None}, "needs k"),
        ({"dormant": None}, r"needs both \[growing\] and \[dormant\]"),
        ({"dormant": {"months": [8, 9]}}, "overlap, as on 2020-08-01"),
        ({"dormant": {"months": [13]}}, "from 1 to 12"),
        ({"dormant": {"months": [11]}}, r"In \[dormant\]: No items found"),
        ({"dormant": {"gedi_time": "2023"}}, "No good GEDI footprints fall in the dormant season"),
        (
            {
                "source": {"aoi": [118.48, 30.89, 118.48001, 30.89001]},
                "plots": None,
                "understory": {"k": 0},
            },
            "No GEDI footprints lie in the area",
        ),
        ({"plots": {"growing": "lai"}}, "no column 'lai'"),
        ({"gedi": {"variable": "pavdd"}}, "Did you mean 'pavd'"),
        ({"sample": {"features": ["swir1"]}}, "Did you mean 'swir16'"),
        ({"model": {"level": 90}}, "between 0 and 1"),
    ],
)
def test_mistakes_stop_the_job_before_imagery_is_read(run, tmp_path, changes, message):
    with pytest.raises(vc.InputError, match=message):
        run(**changes)
    assert not (tmp_path / "out" / "cube.zarr").exists()


def test_the_example_recipe_is_valid_with_all_its_options():
    lines = example_recipe("understory").splitlines()
    uncommented = [
        line.removeprefix("# ") if "= " in line or line == "# [mask]" else line for line in lines
    ]
    assert read_recipe(tomllib.loads("\n".join(uncommented))).mask.classes == [10]


def test_a_profile_that_overcounts_the_understory_must_be_asked_for(run, folder, tmp_path):
    for path in shutil.copytree(folder / "simulated" / "gedi", tmp_path / "gedi").iterdir():
        with h5py.File(path, "r+") as granule:
            for beam in granule.values():
                del beam["pai_z"]
    with pytest.raises(vc.InputError, match='Or say profile = "pavd_z"'):
        run(gedi={"files": str(tmp_path / "gedi")})
