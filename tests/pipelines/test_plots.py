import json
import tomllib

import geopandas
import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import shapely
import xarray as xr

import vegcube as vc
from benchmarks.plots import SURVEYS
from vegcube.cube import layout
from vegcube.cube.discs import cell_centres
from vegcube.cube.grid import grid_of
from vegcube.pipelines.jobs import example_recipe
from vegcube.pipelines.planning import JobPlan
from vegcube.pipelines.plots import study
from vegcube.pipelines.plots.demo import CRS, RADIUS, write_demo
from vegcube.pipelines.plots.layout import VISIBLE_INDICES
from vegcube.pipelines.recipe import read_recipe
from vegcube.pipelines.report import page

QUICK = {"compare": ["OLS", "GWR"], "repeats": 1, "folds": 3}


@pytest.fixture(scope="module", autouse=True)
def undrawn():
    """Figures are made, but turning them into pictures would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_picture", lambda figure: "")
        yield


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    text = write_demo(folder, pixel=10).replace("simulated/", f"{folder.as_posix()}/simulated/")
    return tomllib.loads(text) | {"output": str(folder / "out"), "model": QUICK}


@pytest.fixture(scope="module")
def output(forest):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_LARGEST_SIDE", 64)  # So that the map has several tiles.
        return vc.run(forest)


def table(output, name):
    return pd.read_csv(str(output.folder / "tables" / f"{name}.csv"))


def with_plots(recipe, folder, change, **options):
    change(pd.read_csv(recipe["plots"]["files"])).to_csv(folder / "plots.csv", index=False)
    plots = recipe["plots"] | {"files": str(folder / "plots.csv"), **options}
    return recipe | {"plots": plots, "output": str(folder / "out")}


def test_the_best_mappable_model_is_mapped(output):
    summary = output.record["summary"]
    assert (summary["best_model"], summary["mapped_model"]) == ("GWR", "GWR (mappable)")
    assert "Kriging" in set(table(output, "comparison").model)
    maps, choice = output.result.compute(), vc.models.load(str(output.folder))
    again = vc.models.predict_map(choice.map_, output.cube).where(output.cube.zone.notnull())
    xr.testing.assert_allclose(maps[list(again)], again.compute())
    assert (maps.lower.min() == 0) & ((maps.lower <= maps.prediction).sum() == maps.lower.count())
    west, east = maps.coefficient_age[:, :50].mean(), maps.coefficient_age[:, -50:].mean()
    assert west < 0.1 < 0.18 < east
    with rasterio.open(str(output.folder / "maps/prediction.tif")) as file:
        assert file.res[0] == pytest.approx(RADIUS * np.pi**0.5, rel=0.01)
        np.testing.assert_array_equal(file.read(1), maps.prediction)


def test_plots_and_cells_are_sampled_alike(forest, output):
    with rasterio.open(forest["source"]["files"]) as file:
        *colours, alpha = file.read().astype(float)
    imagery = vc.open_files(forest["source"]["files"], bands=VISIBLE_INDICES).compute()
    red, green, blue = np.where(alpha > 0, colours, np.nan)
    np.testing.assert_allclose(
        imagery.vdvi, (2 * green - red - blue) / (2 * green + red + blue), 1e-5
    )
    relief = vc.terrain(vc.open_files(forest["terrain"]["files"]).to_array()[0].compute())
    plots, cube = table(output, "plots"), output.cube.compute()
    for source in imagery, relief:
        at_plots = vc.plot_means(source, plots[["x", "y"]], RADIUS)
        np.testing.assert_allclose(plots[list(source)], at_plots, atol=3e-3)
        at_cells = vc.plot_means(source, cell_centres(grid_of(cube)), RADIUS)
        for name in source:
            np.testing.assert_allclose(cube[name].values.ravel(), at_cells[name], atol=1e-5)
    points = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(plots.x, plots.y), crs=CRS)
    stands = points.sjoin(geopandas.read_file(forest["stands"]["files"]))
    assert plots.forest_type.tolist() == stands.forest_type.tolist()


def test_totals_are_those_of_the_map(forest, output):
    totals, zones = table(output, "compartments"), geopandas.read_file(forest["zones"]["files"])
    assert (totals.compartment.tolist(), totals.plots.sum()) == (list(range(1, 32)), 130)
    prediction = output.result.prediction.compute()
    (x, y), half = cell_centres(grid_of(prediction)).T, grid_of(prediction).affine.a / 2
    cells, values = shapely.box(x - half, y - half, x + half, y + half), prediction.values.ravel()
    for row, zone in zip(totals[:4].itertuples(), zones.geometry, strict=False):
        areas = shapely.area(shapely.intersection(cells, zone)) * np.isfinite(values)
        mean = np.nansum(areas * values) / areas.sum()
        assert row.total == pytest.approx(mean * zone.area / 1e4, rel=3e-3)


def test_a_mixed_model_maps_its_compartments_and_a_rerun_fits_nothing(forest, tmp_path):
    recipe = {key: forest[key] for key in ("job", "stands", "zones")} | {"output": str(tmp_path)}
    recipe |= {"plots": forest["plots"] | {"predictors": []}, "resolution": 100}
    recipe |= {"model": QUICK | {"compare": ["MixedModel"]}}
    output = vc.run(recipe)
    cell = output.cube.isel(y=15, x=20).compute()
    row = {
        "age": float(cell.age),
        "forest_type": cell.forest_type.flag_meanings.split()[int(cell.forest_type)],
        "zone": int(cell.zone) + 1,
    }
    by_name = pd.DataFrame([row]).astype({"zone": str})
    expected = vc.models.load(tmp_path).predict(by_name, [[float(cell.x), float(cell.y)]])
    assert output.record["summary"]["mapped_model"] == "MixedModel"
    assert float(output.result.prediction[15, 20]) == pytest.approx(expected[0], rel=1e-5)
    assert {stage["done"] for stage in vc.run(recipe).record["tasks"].values()} == {0}


def test_an_awkward_table_alone_without_tensorflow(forest, tmp_path, monkeypatch):
    def awkward(plots):
        plots = plots.assign(flat=1, kind=np.resize(["=1+1", "<b>$x^$", "<B>$X^$"], 130))
        plots.loc[0, "latitude"], plots.loc[1:2, "dbh"], plots.loc[3, "dead_wood"] = (
            None,
            None,
            -9999,
        )
        plots.loc[5, ["longitude", "latitude"]] = plots.loc[6, ["longitude", "latitude"]]
        return plots.assign(
            dead_wood=plots.dead_wood + 30 * (plots.kind == "=1+1") * (plots.index > 3)
        )

    monkeypatch.setattr(study, "find_spec", lambda name: None)
    recipe = with_plots(forest, tmp_path, awkward, predictors=["DBH", "flat", "kind"])
    recipe = {key: recipe[key] for key in ("job", "output", "plots")}
    output = vc.run(recipe | {"model": {"repeats": 1, "folds": 2}, "resolution": 100})
    report = output.folder.need("report.html").decode()
    assert output.record["summary"]["dropped"] == {"dbh": 2, "coordinates": 1, "dead_wood": 1}
    assert output.record["summary"]["mapped_model"] in ("Kriging", "Mean")
    for words in (
        "126 were used and 4 dropped",
        "leaves out DNN and GWDNN",
        "2 plots share",
        ": flat",
    ):
        assert words in report
    assert set(table(output, "plots").kind) == {"'=1+1", "<b>$x^$"}
    assert "<b>" not in report


@pytest.mark.parametrize(
    ("name", "low", "high"), [("Bartlett", 0.1, 0.5), ("Moscow Mountain", 0.5, 0.85)]
)
def test_real_forests(real_data, tmp_path, name, low, high):
    recipe = {"job": "plots", "output": str(tmp_path), "plots": SURVEYS[name], "resolution": 500}
    output = vc.run(recipe | {"model": QUICK})
    assert low < output.record["summary"]["r2"] < high
    assert output.result.prediction.min() >= 0
    item = next(pystac.read_file(tmp_path / "catalog.json").get_items())
    assert (item.geometry is None) == (name == "Bartlett")  # Its grid has no known CRS.
    assert json.loads((tmp_path / "run.json").read_text())["summary"]["dropped"] == {}


def test_a_dated_satellite_cube_with_classes(small_catalog, tmp_path):
    source = {"stac": str(small_catalog), "product": "MOD13Q1", "index": "ndvi", "time": "2024"}
    ndvi = vc.open_stac(source["stac"], "MOD13Q1", bands=["ndvi"], time="2024").ndvi.mean("time")
    cover = (ndvi.x > 602_500).astype("uint8") + ndvi.y.astype("uint8") * 0
    cover.transpose("y", "x").rio.write_crs(grid_of(ndvi).crs).rio.to_raster(tmp_path / "cover.tif")
    plots = ndvi[::2, ::2].to_dataframe().reset_index()[["x", "y", "ndvi"]].dropna()
    plots["volume"] = 100 * plots.ndvi + 20 * (plots.x > 602_500)
    given = {"files": plots, "crs": "EPSG:32736", "target": "volume", "plot_radius": 15}
    recipe = {"job": "plots", "output": str(tmp_path / "out"), "plots": given, "source": source}
    output = vc.run(
        recipe | {"predictors": [{"files": str(tmp_path / "cover.tif")}], "model": QUICK}
    )
    assert output.record["summary"]["mapped_model"] == "OLS"
    assert output.record["summary"]["rmse"] < 1e-3
    assert abs(grid_of(output.result).affine.a) == 250


def swapped(plots):
    return plots.rename(columns={"longitude": "latitude", "latitude": "longitude"})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (swapped, {}, "seem swapped"),
        (
            lambda plots: plots.assign(longitude=plots.longitude - 1),
            {},
            r"No plot lies within \[zones",
        ),
        (lambda plots: plots.astype(str).replace("167.0", "ca. 170"), {}, "row 75 has 'ca. 170'"),
        (lambda plots: plots.assign(stock=plots.stock[:9]), {}, "121 without stock"),
        (lambda plots: plots.assign(dead_wood=0), {}, "same on every plot"),
        (pd.DataFrame, {"target": "dead wod"}, "Did you mean 'dead_wood'"),
        (pd.DataFrame, {"predictors": ["dead_wood"]}, "is the target"),
        (pd.DataFrame, {"plot_radius": None}, "give plots.plot_radius"),
    ],
)
def test_mistakes_are_named_in_planning(forest, tmp_path, change, options, message):
    with pytest.raises(vc.InputError, match=message):
        JobPlan.of(read_recipe(with_plots(forest, tmp_path, change, **options)))


def test_a_swap_that_is_also_a_place_is_found_by_the_imagery(small_catalog, tmp_path):
    latitudes, longitudes = np.linspace([-5.43, 33.91], [-5.45, 33.94], 20).T
    plots = pd.DataFrame({"lon": latitudes, "lat": longitudes, "volume": range(20)})
    given = {"files": plots, "target": "volume", "plot_radius": 15}
    source = {
        "files": str(small_catalog.parent / "*2024-01-01*NDVI.tif"),
        "product": "MOD13Q1",
        "index": "ndvi",
    }
    with pytest.raises(vc.InputError, match="x and y are swapped"):
        vc.run({"job": "plots", "output": str(tmp_path), "plots": given, "source": source})


def test_the_example_recipe_is_valid_with_every_line_in():
    lines = example_recipe("plots").splitlines()[2:]
    read_recipe(tomllib.loads("\n".join(line.removeprefix("# ") for line in lines)))
