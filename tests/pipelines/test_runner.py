import shutil

import geopandas
import numpy as np
import pandas as pd
import pystac
import pytest
import shapely
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import write
from tests.helpers import loopback_cluster
from tests.servers import FileServer
from vegcube.cube import layout
from vegcube.pipelines import monitor
from vegcube.pipelines.runner import Output
from vegcube.pipelines.stages import Run


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(layout, "_LARGEST_SIDE", 8)


def done(output):
    return [stage["done"] for stage in output.record["tasks"].values()]


def with_source(recipe, **changes):
    return recipe | {"source": recipe["source"] | changes}


def assert_same(one, other):
    xr.testing.assert_equal(one.result, other.result)
    assert one.record["findings"] == other.record["findings"]


def test_tiles_and_a_cluster_change_nothing(recipe, tmp_path, request):
    whole = vc.run(recipe)
    request.getfixturevalue("small_tiles")
    with loopback_cluster():
        tiled = vc.run(recipe | {"output": tmp_path / "tiled"})
    assert done(tiled)[1] == 6
    assert_same(tiled, whole)


def test_a_rerun_does_only_what_changed_and_equals_a_fresh_run(recipe, tmp_path):
    assert done(vc.run(with_source(recipe, time="2020/2024-11"))) == [4, 1]
    assert done(vc.run(recipe)) == [1, 1]
    assert done(vc.run(recipe)) == [0, 0]
    changed = recipe | {"smooth": {"window": 5}}
    rerun = vc.run(changed)
    assert done(rerun) == [0, 1]
    assert_same(rerun, vc.run(changed | {"output": tmp_path / "fresh"}))


def test_with_nothing_new_nothing_is_drawn_again_unless_a_file_is_lost(recipe):
    first = vc.run(recipe)
    report = first.folder.need("report.html")
    again = vc.run(recipe)
    assert set(again.record["timings"]) == {"plan", "total"}
    assert again.record["summary"] == first.record["summary"]
    assert again.folder.need("report.html") == report
    again.folder.delete(["maps/slope.tif"])
    assert vc.run(recipe).folder.read("maps/slope.tif")
    assert b"A new title" in vc.run(recipe | {"title": "A new title"}).folder.need("report.html")


def test_edited_zones_are_something_new(recipe, tmp_path):
    area = vc.run(recipe).cube.rio.transform_bounds("EPSG:4326")
    recipe["zones"] = {"files": tmp_path / "zones.geojson", "by": "name"}
    for name in "Old", "New":
        zones = geopandas.GeoDataFrame({"name": [name]}, geometry=[shapely.box(*area)], crs=4326)
        zones.to_file(tmp_path / "zones.geojson")
        assert name.encode() in vc.run(recipe).folder.need("tables/zones.csv")


def test_a_failed_run_leaves_the_last_result_and_its_work_is_kept(recipe, monkeypatch):
    earlier = vc.run(with_source(recipe, time="2020/2023")).result.compute()
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "publish", lambda *args: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            vc.run(recipe)
    xr.testing.assert_identical(Output.at(recipe["output"]).result, earlier)
    assert done(vc.run(recipe)) == [0, 0]


def test_outdated_outputs_go_and_the_users_files_stay(recipe, tmp_path):
    vc.run(recipe | {"trend": {"interval": True}})
    (tmp_path / "out/maps/mine.qgz").write_text("a project")
    assert (tmp_path / "out/maps/slope_low.tif").exists()
    assert "slope_low" not in vc.run(recipe).result
    assert not (tmp_path / "out/maps/slope_low.tif").exists()
    assert (tmp_path / "out/maps/mine.qgz").exists()


def test_a_skipped_read_is_recorded_and_tried_again(recipe, small_catalog, tmp_path):
    shutil.copytree(small_catalog.parent, tmp_path / "served")
    lost = tmp_path / "served/simulated-2022-01-01_250m_16_days_NDVI.tif"
    lost.rename(tmp_path / "aside")
    with FileServer(tmp_path / "served") as server:
        remote = with_source(recipe, stac=f"{server.url}/catalog.json?token=SECRET")
        with pytest.raises(vc.ReadError, match="ndvi of simulated-2022-01-01"):
            vc.run(remote)
        skipping = vc.run(with_source(remote, on_error="skip"))
        assert "simulated-2022-01-01" in skipping.record["skipped"][0]
        assert "simulated-2022-01-01" in (tmp_path / "out/report.html").read_text()
        (tmp_path / "aside").rename(lost)
        healed = vc.run(with_source(remote, on_error="skip"))
    assert (done(healed), healed.record["skipped"]) == ([1, 1], [])
    assert healed.cube.ndvi.sel(time="2022-01-01").notnull().any()
    assert not [
        path
        for path in (tmp_path / "out").rglob("*.*")
        if path.is_file() and b"SECRET" in path.read_bytes()
    ]


def test_text_in_tables_is_no_formula(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "oak", None], "value": [-1.5, 2, 3]})
    Run(None, None, None, tmp_path).table("t", table)
    lines = (tmp_path / "tables/t.csv").read_text().splitlines()
    assert lines == ["'=name,value", "'=1+1,-1.5", "oak,2", ",3"]


def test_an_output_whose_path_looks_like_a_url(recipe, tmp_path):
    folder = tmp_path / "plot #1 é 50%20"
    vc.run(recipe | {"output": str(folder)})
    folder.rename(tmp_path / "moved")
    (item,) = pystac.Catalog.from_file(tmp_path / "moved/catalog.json").get_items()
    assert item.assets["vci"].get_absolute_href() == str(tmp_path / "moved/maps/vci.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["moved"]


def test_lost_chunks_are_made_again_and_damaged_ones_are_named(recipe, tmp_path):
    first = vc.run(recipe)
    cube, result = first.cube.load(), first.result.load()
    (tmp_path / "out/cube.zarr/ndvi/c/1/0/0").unlink()
    (tmp_path / "out/result.zarr/tau/c/0/0").unlink()
    again = vc.run(recipe)
    assert done(again) == [1, 1]
    xr.testing.assert_equal(again.cube, cube)
    xr.testing.assert_equal(again.result, result)
    (tmp_path / "out/result.zarr/slope/c/0/0").write_bytes(b"junk" * 9)
    with pytest.raises(OSError, match="slope/c/0/0 is damaged"):
        vc.run(recipe)


def test_a_default_that_is_written_out_is_something_new(recipe):
    assert "provisional" in vc.run(recipe).result.coords
    assert "provisional" not in vc.run(recipe | {"smooth": {"steady": False}}).result.coords


def test_a_new_file_that_cannot_be_read_is_something_new(recipe, tmp_path):
    for year in range(2001, 2011):
        write(tmp_path / f"ndvi_{year}-01-01.tif", np.full((1, 2, 2), year % 7 / 10, "float32"))
    recipe["source"] = {"files": tmp_path / "ndvi_*.tif", "time": "2001/2010", "on_error": "skip"}
    assert not vc.run(recipe).record["skipped"]
    (tmp_path / "ndvi_2010-07-01.tif").write_bytes(b"<html>Please log in</html>")
    assert "ndvi_2010-07-01.tif" in vc.run(recipe).record["skipped"][0]
