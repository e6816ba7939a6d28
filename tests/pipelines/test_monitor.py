import gc
import json
import re
import weakref

import numpy as np
import pandas as pd
import pymannkendall
import pystac
import pytest
import rasterio
import scipy.signal
import xarray as xr

import vegcube as vc
from tests.helpers import random_cube
from tests.servers import FileServer, stac_api
from vegcube.cube.grid import grid_of
from vegcube.pipelines import landscape
from vegcube.pipelines.cli import main
from vegcube.pipelines.monitor.analysis import analyse
from vegcube.pipelines.runner import Output


def table(output, name):
    return pd.read_csv(output.folder.path / f"tables/{name}.csv", index_col=0)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--output", str(folder)]) == 0
    return Output.at(folder)


def test_the_demos_drought_is_found_where_and_when_it_was_planted(demo):
    truth, vci = landscape.Landscape(), demo.result.vci.compute()
    stressed = (vci < 40).where(vci.notnull())
    inside = stressed.where(truth.drought > 0.9).mean(["y", "x"]).to_series()
    outside = stressed.where(truth.drought == 0).mean(["y", "x"]).to_series()
    onset = inside.index[inside > 0.9][0]
    assert abs(onset - landscape.DROUGHT_START) <= pd.Timedelta(days=16)
    assert inside[onset:].min() > 0.9
    assert outside[onset:].max() < 0.5


def test_the_demos_trends_are_found_and_few_others(demo):
    truth, result = landscape.Landscape(), demo.result.compute()
    for patch, slope in (truth.greening, landscape.GREENING), (truth.decline, landscape.DECLINE):
        assert (result.category.values[patch == 1] == 2 * np.sign(slope)).mean() > 0.9
        assert np.nanmedian(result.slope.values[patch == 1]) == pytest.approx(slope, rel=0.15)
    calm = (truth.greening + truth.decline + truth.drought == 0) & ~truth.lake
    assert (np.abs(result.category.values[calm]) == 2).mean() < 0.08
    assert np.isnan(result.category.values[truth.lake]).all()


def test_the_demo_says_that_it_is_simulated(demo):
    for name in "report.html", "catalog.json", "result.zarr/zarr.json", "simulated/catalog.json":
        assert landscape.SIMULATED in (demo.folder.path / name).read_text()


def test_the_report_is_one_offline_file_that_leads_with_the_finding(demo):
    page = (demo.folder.path / "report.html").read_text()
    share = table(demo, "condition").stressed_share.iloc[-1]
    assert page.index(f"{share:.0%} of the") < page.index("<img")
    assert "largest stressed share" in page
    assert page.count('<img src="data:image/png') == 5
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "<iframe" in demo._repr_html_()


def test_maps_are_cogs_of_the_result_and_the_catalogue_finds_them(demo):
    (item,) = pystac.read_file(demo.folder.path / "catalog.json").get_items()
    result = demo.result.isel(time=-1)
    for name in "vci", "slope", "category":
        with rasterio.open(item.assets[name].get_absolute_href()) as image:
            assert image.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert (image.crs, image.transform) == (result.rio.crs, result.rio.transform())
            np.testing.assert_array_equal(image.read(1), result[name].astype("float32"))


@pytest.fixture(scope="module")
def mohinora(real_data):
    return real_data / "cubes/mohinora_mod13q1"


@pytest.fixture(scope="module")
def from_files(mohinora, tmp_path_factory):
    source = {"files": mohinora, "product": "MOD13Q1", "index": "ndvi"}
    output = tmp_path_factory.mktemp("mohinora")
    return vc.run(
        {"job": "monitor", "output": output, "source": source, "trend": {"test": "original"}}
    )


def test_the_real_record_gives_what_other_libraries_give(from_files, mohinora):
    def read(layer):
        paths = sorted((mohinora / f"250m_16_days_{layer}").iterdir())
        return np.array([rasterio.open(path).read(1)[20, 60] for path in paths])

    pixel = from_files.result.isel(y=20, x=60).compute()
    ndvi = pd.Series(
        np.where(read("pixel_reliability") < 2, read("NDVI") / 1e4, np.nan), pixel.indexes["time"]
    )
    smoothed = scipy.signal.savgol_filter(ndvi.interpolate("time"), 7, 2)
    even = (pixel.time.dt.dayofyear > 48) & (
        pixel.time.dt.dayofyear < 320
    )  # New Year's step is short.
    np.testing.assert_allclose(pixel.smoothed[even][3:], smoothed[even][3:], atol=1e-5)
    periods = pixel.smoothed.to_series().groupby(pixel.time.dt.dayofyear.values)
    vci = periods.transform(lambda values: 100 * (values - values.min()) / np.ptp(values))
    np.testing.assert_allclose(pixel.vci, vci, atol=1e-3)
    assert pixel.s == pymannkendall.original_test(pixel.smoothed.values).s


def test_the_real_record_shows_mexicos_drought_of_2011_and_2012(from_files):
    condition = table(from_files, "condition")
    yearly = condition.stressed_share.groupby(condition.index.str[:4]).mean()
    assert set(yearly["2001":].nlargest(2).index) == {"2011", "2012"}
    stressed = (from_files.result.vci < 40).sum(["y", "x"])
    np.testing.assert_allclose(condition.stressed_km2, stressed * 0.231656**2, rtol=0.005)
    assert "2011" in from_files.record["findings"][-2]


def test_a_stac_api_gives_the_same_as_the_files(from_files, mohinora, tmp_path):
    grid = grid_of(from_files.cube)
    footprint = grid.extent.to_crs("EPSG:4326")
    place = {
        "proj:wkt2": grid.crs.wkt,
        "proj:shape": list(grid.shape),
        "proj:transform": grid.affine[:6],
    }
    items = {}
    with FileServer(mohinora) as files:
        for path in mohinora.glob("*/*.tif"):
            name, key = path.stem.rsplit(".", 1)
            start = pd.to_datetime(name[9:16], format="%Y%j", utc=True).to_pydatetime()
            span = {"start_datetime": start, "end_datetime": start + pd.Timedelta(days=15)}
            new = pystac.Item(
                name,
                footprint.json,
                list(footprint.boundingbox),
                None,
                dict(place),
                collection="modis-13Q1-061",
                **span,
            )
            items.setdefault(name, new).add_asset(
                key, pystac.Asset(f"{files.url}/{path.relative_to(mohinora)}")
            )
        with stac_api(tmp_path, [item.to_dict() for item in items.values()]) as url:
            source = {"stac": url, "product": "MOD13Q1", "time": "2000/.."}
            recipe = {"job": "monitor", "output": tmp_path / "out", "source": source}
            from_api = vc.run(recipe | {"trend": {"test": "original"}})
    xr.testing.assert_allclose(from_api.result, from_files.result, rtol=1e-12)
    assert len(from_api.record["items"]["source"]) == 572


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ("sinop_mod13q1", {"product": "MOD13Q1", "dates": "sinop_mod13q1/timeline.csv"}),
        ("buffalo_appeears", {"product": "MOD13A2", "index": "evi"}),
        ("somalia_ndvi_2000_2012.tif", {"product": "MOD13C1"}),
    ],
)
def test_other_real_cubes(real_data, tmp_path, monkeypatch, files, source):
    monkeypatch.chdir(real_data / "cubes")
    output = vc.run({"job": "monitor", "output": tmp_path, "source": {"files": files, **source}})
    result = output.result.compute()
    assert 0.2 < result.smoothed.median() < 0.9
    assert 40 < result.vci.mean() < 70
    assert result.slope.notnull().mean() > 0.5
    if "somalia" in files:
        assert table(output, "condition").stressed_share["2010-11":"2011-06"].mean() > 0.7


def test_pixels_outside_a_polygon_are_left_out_of_maps_and_statistics(real_data, tmp_path):
    import geopandas

    park = real_data / "boundaries/mohinora_usv7/mohinora_usv7.shp"
    source = {"files": real_data / "cubes/mohinora_mod13q1", "aoi": park, "time": "2020/2024"}
    output = vc.run({"job": "monitor", "output": tmp_path, "source": source})
    expected = geopandas.read_file(park).area.sum() / 1e6
    assert output.record["summary"]["area_km2"] == pytest.approx(expected, rel=0.02)
    assert int(output.result.slope.count()) * 0.231656**2 == pytest.approx(expected, rel=0.02)
    assert any("only 5 years" in note for note in output.record["notes"])


def test_a_cloudy_last_date_is_not_passed_off_as_current(tmp_path):
    cube = landscape.Landscape(years=(2020, 2024), shape=(6, 8)).mod13q1()
    cube["250m_16_days_pixel_reliability"][-2] = 0
    cube["250m_16_days_pixel_reliability"][-1, 1:] = 3
    catalog = landscape.write_catalog(tmp_path / "in", cube.drop_isel(time=[30, 31]))
    output = vc.run(
        {
            "job": "monitor",
            "output": tmp_path / "out",
            "source": {"stac": catalog, "product": "MOD13Q1"},
        }
    )
    assert "2 to 17 December 2024" in output.record["findings"][0]
    assert "Too little was seen of 18 to 31 December 2024 to judge it." in output.record["findings"]
    page = (tmp_path / "out/report.html").read_text()
    assert "No scene for 2 16-day periods: 2021-04-23 to 2021-05-24" in page
    assert "stale" in page
    assert output.result.sizes["time"] == 115


def test_options_reach_their_steps_and_text_stays_text(recipe):
    steps = {
        "smooth": {"window": "90D", "period": "month", "steady": False},
        "vci": {"extremes": "absolute"},
        "trend": {"interval": True, "months": [1, 2, 3]},
    }
    output = vc.run(recipe | steps | {"title": "<script>alert(1)</script>"})
    smoothed = vc.smooth(output.cube.ndvi, **steps["smooth"])
    expected = vc.trend(smoothed, **steps["trend"]).assign(vci=vc.vci(smoothed, **steps["vci"]))
    xr.testing.assert_equal(output.result[list(expected)], expected)
    assert "<script>" not in (output.folder.path / "report.html").read_text()
    assert (
        json.loads((output.folder.path / "run.json").read_text())["recipe"]["trend"]
        == steps["trend"]
    )


def test_a_tile_is_freed_without_waiting_for_the_garbage_collector():
    tile = random_cube(115, 3, 4)
    values = weakref.ref(tile.ndvi.values)
    gc.disable()
    try:
        assert "slope" in analyse({"smooth": {}, "vci": {}, "trend": {}}, tile)
        del tile
        assert values() is None
    finally:
        gc.enable()
