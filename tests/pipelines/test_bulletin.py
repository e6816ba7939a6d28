import json
import os
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from exactextract import exact_extract
from playwright.sync_api import expect, sync_playwright

import vegcube as vc
from vegcube.pipelines.landscape import Landscape, write_catalog
from vegcube.pipelines.monitor import bulletin, ranking
from vegcube.pipelines.planning import JobPlan
from vegcube.pipelines.recipe import read_recipe

LANDSCAPE = Landscape(years=(2013, 2024), shape=(16, 24))
SCRIPT, FORMULA, LINK = "</script><script>alert(1)</script>", "=1+1", "<a href='x'>Río</a>"
BOXES = {  # In columns and rows.
    "Calm": (20, 8, 24, 10.5),
    SCRIPT: (4.5, 4.5, 9, 9),  # The drought's middle.
    FORMULA: (13.5, 0, 16, 4),
    LINK: (13.5, 6, 18, 10),
    "Abroad": (90, 0, 95, 5),
}


def table(output, name):
    return pd.read_csv(output.folder.path / f"tables/{name}.csv")


def save(values, name, path):
    coords = LANDSCAPE.mod13q1().coords
    vc.save(xr.DataArray(values.astype("float32"), coords, ("time", "y", "x"), name), path)
    return str(path)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """A recipe's tables for simulated NDVI, zones, heat and rain, all with the same drought."""
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    shapes = geopandas.GeoSeries([shapely.box(*box) for box in BOXES.values()], crs="EPSG:32736")
    shapes = shapes.affine_transform(LANDSCAPE.grid.affine.to_shapely())
    geopandas.GeoDataFrame({"Class": list(BOXES)}, geometry=shapes).to_file(folder / "zones.gpkg")
    days = pd.date_range("2005", "2024-12-20")
    rain = (
        random.gamma(0.5, 6, (len(days), 3, 3)) * np.where(days > "2024-08", 0.2, 1)[:, None, None]
    )
    coords = {"time": days, "lat": [-5.0, -5.5, -6.0], "lon": [33.5, 34.0, 34.5]}
    xr.DataArray(rain, coords, name="precipitation", attrs={"units": "mm"}).to_netcdf(
        folder / "rain.nc"
    )
    return {
        "source": {"files": save(LANDSCAPE.ndvi, "ndvi", folder / "ndvi.zarr")},
        "zones": {"files": str(folder / "zones.gpkg"), "months": [11, 12, 1, 2, 3]},
        "temperature": {"files": save(330 - 60 * LANDSCAPE.ndvi, "heat", folder / "heat.zarr")},
        "rain": {"files": str(folder / "rain.nc")},
    }


@pytest.fixture(scope="module")
def forecast(tables, tmp_path_factory):
    recipe = {
        "job": "forecast",
        "output": tmp_path_factory.mktemp("forecast"),
        "source": tables["source"] | {"index": "ndvi"},
        "zones": {"files": tables["zones"]["files"]},
        "model": {"trees": 8, "learning_rate": 0.3, "rows": 5000},
        "holdout": {"years": 1, "compare": []},
    }
    return vc.run(recipe)


@pytest.fixture(scope="module")
def output(tables, forecast, tmp_path_factory):
    steps = {
        "smooth": {"method": "whittaker", "penalty": 1},
        "vci": {"reference": "2013/2022"},
        "anomaly": {"kind": "percent"},
        "spi": {"months": 2},
        "drought_events": {},
        "seasons": {},
        "forecast": {"output": str(forecast.folder)},
    }
    return vc.run({"job": "monitor", "output": tmp_path_factory.mktemp("out"), **tables, **steps})


def test_the_recipe_gives_what_the_functions_give(output, tables):
    cube, result, years = output.cube.compute(), output.result.compute(), "2013/2022"
    smoothed = vc.smooth(cube.ndvi, method="whittaker", penalty=1, steady=True)
    vci = vc.vci(smoothed, reference=years)
    tci = vc.tci(vc.smooth(cube.temperature, steady=True), reference=years)
    rain = vc.open_weather(tables["rain"]["files"], like=cube, variables=["precipitation"])
    expected = {
        "anomaly": vc.anomaly(smoothed, kind="percent", reference=years),
        "vci3m": vc.vci3m(vci),
        "tci": tci,
        "vhi": vc.vhi(vci, tci),
        "spi": vc.spi(rain.precipitation, months=2),
        "event_count": vc.drought_events(vc.vci3m(vci))["count"],
        "season_start": vc.seasons(smoothed).start,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(result[name], values, atol=1e-4, err_msg=name)
    assert result.provisional.values.tolist() == table(output, "condition").provisional.tolist()
    assert result.provisional[-1]
    assert (result.event_days.values[LANDSCAPE.drought > 0.9] > 60).all()
    assert any("SPI is calibrated on only 20 years" in note for note in output.record["notes"])


def test_the_planted_drought_leads_the_bulletin(output):
    zones = geopandas.read_file(output.folder.path / "tables/zones.gpkg").set_index("zone_Class")
    first = zones.iloc[0]
    assert (first.name, first["rank"], first["class"]) == (SCRIPT, 1, "extreme")
    assert first.spi < -2
    assert 60 < first.severe_days <= first.deficit_days
    assert zones.status["Abroad"] == "no data"
    means = exact_extract(output.result.vci3m[-1].compute(), zones[:-1], "mean", output="pandas")
    np.testing.assert_allclose(zones.vci3m[:-1], means["mean"], rtol=1e-5)
    assert "in vegetation deficit" in output.record["findings"][0]
    assert output.record["findings"][1].startswith(f"{SCRIPT} has been in severe or extreme")
    assert f"the forecast is {first.outlook}" in output.record["findings"][1]
    assert any("outside the cube have no values: Abroad" in note for note in output.record["notes"])
    assert table(output, "zone_events").query("ongoing").Class.eq(SCRIPT).any()


def test_both_jobs_give_the_same_forecast_by_zone(output, forecast):
    ours, theirs = (table(job, "zone_forecast") for job in (output, forecast))
    pd.testing.assert_frame_equal(ours, theirs[ours.columns])
    assert table(forecast, "zones").Class[0] == SCRIPT


def test_a_name_stays_text_in_a_spreadsheet(output):
    for path in output.folder.path.glob("tables/zone*.csv"):
        cells = pd.read_csv(path, dtype=str).iloc[:, 0]
        assert not cells.str.startswith("=").any()
    assert "'=1+1" in table(output, "zones").Class.tolist()


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser, output):
    """The bulletin, which must log no error, raise no dialog and ask for nothing but itself."""
    page, faults = browser.new_page(offline=True), []
    address = (output.folder.path / "report.html").as_uri()
    own = address, "data:", "blob:"
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert not faults


def test_the_slider_changes_the_map_and_hovering_gives_the_value(page, output):
    def hover(column, row):
        x, y = LANDSCAPE.grid.affine @ (column + 0.5, row + 0.5)
        place = geopandas.points_from_xy([x], [y], crs="EPSG:32736").to_crs(4326)[0]
        page.locator("#map").scroll_into_view_if_needed()
        left, top = page.evaluate(
            """([x, y]) => {
                const map = document.getElementById("map"), {xaxis, yaxis} = map._fullLayout;
                const box = map.getBoundingClientRect();
                return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
            }""",
            [place.x, place.y],
        )
        page.mouse.move(0, 0)
        page.mouse.move(left, top)
        return page.locator("#map .hovertext")

    values = np.floor(output.result.vci3m[:, 6, 6].values).astype(float)
    assert page.inner_text("#map-date") == "18 to 31 December 2024 (provisional)"
    expect(hover(6, 6)).to_have_text(f"{SCRIPT}VCI3M {values[-1]:.0f}: Extreme deficit")
    for _ in range(12):
        page.press("#date", "ArrowLeft")
    assert page.inner_text("#map-date") == "9 to 24 June 2024"
    expect(hover(6, 6)).to_contain_text(f"VCI3M {values[-13]:.0f}:")


def test_a_zone_opens_and_its_name_stays_text(page, output):
    assert page.inner_text("#zone-name") == SCRIPT
    assert LINK in page.locator("#history .ytick").all_text_contents()
    assert not page.locator("#history a").count()
    page.get_by_role("button", name=FORMULA).click()
    assert page.inner_text("#zone-name") == FORMULA
    drawn = page.evaluate("Object.fromEntries(season.data.map(({name, y}) => [name, y]))")
    series = table(output, "zone_series").query('Class == "\'=1+1"')
    np.testing.assert_allclose(drawn["Last year"], series.smoothed[-24:], atol=6e-4)
    ahead = table(output, "zone_forecast").query('Class == "\'=1+1"')
    np.testing.assert_allclose(drawn["Forecast"], ahead.forecast, atol=6e-4)
    page.select_option("#zone", label="Abroad")
    assert page.inner_text("#zone-name") == "Abroad"


def test_it_fits_a_phone_and_prints(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 360")
    assert page.pdf().startswith(b"%PDF")


def test_the_pages_size_is_bounded(tables, tmp_path):
    corners = np.random.default_rng(0).uniform(
        (600_000, 9_396_000), (606_000, 9_400_000), (1500, 2)
    )
    circles = geopandas.GeoSeries(
        shapely.buffer(shapely.points(corners), 50, quad_segs=32), crs="EPSG:32736"
    )
    zones = {"files": geopandas.GeoDataFrame(geometry=circles)}
    source = tables["source"] | {"time": "2020/2024"}
    output = vc.run({"job": "monitor", "output": tmp_path, "source": source, "zones": zones})
    page = (tmp_path / "report.html").read_text()
    data = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    assert (len(data["names"]), len(table(output, "zones"))) == (bulletin.MOST_ZONES, 1500)
    assert len(page) < 10e6


def test_zones_are_judged_in_their_growing_months():
    time = pd.date_range("2023", periods=24, freq="MS")
    rows = {
        "steady moderate": [50] * 20 + [28] * 4,
        "falling moderate": [50] * 22 + [45, 33],
        "dormant": [60] * 20 + [5] * 4,
        "severe": [50] * 19 + [30, 30, 15, 12, 19],
        "cloudy": [5] * 20 + [np.nan] * 4,
    }
    values = xr.DataArray(list(rows.values()), {"time": time}, ("zone", "time"))
    summer = 0.4 + 0.3 * values.time.dt.month.isin([5, 6, 7, 8])
    greenness = xr.where(values.zone == 2, summer, 0.7).transpose("zone", "time")
    month = vc.Period("month")
    found = ranking.rank_zones(values, ranking.growing_dates(greenness, month, None), month)
    found = found.set_index(np.take(list(rows), found.zone))
    assert list(found.index) == [
        "severe",
        "falling moderate",
        "steady moderate",
        "dormant",
        "cloudy",
    ]
    assert found.loc["severe", ["deficit_days", "severe_days", "change"]].tolist() == [153, 92, 7]
    assert found.loc["dormant", ["status", "vci3m"]].tolist() == ["out of season", 60]
    assert found.status["cloudy"] == "not seen lately"


def test_buffalos_counties_on_cropland(real_data, tmp_path):
    files = real_data / "cubes/buffalo_appeears"
    counties = real_data / "boundaries/erie_niagara_counties.geojson"
    recipe = {
        "source": {"files": files, "product": "MOD13A2", "index": "evi", "time": "2010/2016-08"},
        "temperature": {"files": files, "product": "MOD11A2"},
        "mask": {"files": files, "product": "MCD12Q1", "classes": [12, 14]},
        "zones": {"files": counties},
    }
    output = vc.run({"job": "monitor", "output": tmp_path, **recipe})
    zones = table(output, "zones").set_index("NAME").sort_index()
    crops = output.cube["mask"][-1].isin([12, 14])
    with pytest.warns(vc.DataWarning, match="partly outside"):
        expected = vc.zonal(output.result.vhi[-1], counties, by="NAME", mask=crops).sort_values(
            "NAME"
        )
    np.testing.assert_allclose(
        zones[["vhi", "area_km2"]], expected[["mean", "area_km2"]], rtol=1e-5
    )
    assert (zones.status == "growing").all()


def test_mohinoras_land_uses_in_the_drought_of_2011(real_data, tmp_path):
    files = real_data / "cubes/mohinora_mod13q1"
    recipe = {
        "source": {"files": files, "time": "2005/2011-10"},
        "smooth": {"method": "whittaker"},
        "zones": {"files": real_data / "boundaries/mohinora_usv7", "by": "DESCRIPCIO"},
    }
    output = vc.run({"job": "monitor", "output": tmp_path, **recipe})
    assert output.record["summary"]["zones"] == 7
    assert output.record["summary"]["zones_in_deficit"] >= 5
    assert set(np.unique(output.cube.weight)) == {0, 0.5, 1}
    expected = vc.smooth(output.cube, method="whittaker", steady=True).ndvi
    np.testing.assert_array_equal(output.result.smoothed, expected)


@pytest.fixture(scope="module")
def two_sensors(tmp_path_factory):
    """MODIS until 2021, and from 2018 a VIIRS that reads 0.05 low, in one folder."""
    folder = tmp_path_factory.mktemp("sensors")
    truth = xr.DataArray(LANDSCAPE.ndvi, LANDSCAPE.mod13q1().coords, ("time", "y", "x"), "ndvi")
    vc.save(truth.sel(time=slice("2021")), folder / "MOD13A1.zarr")
    vc.save(truth.sel(time=slice("2018", None)) - 0.05, folder / "VJ113A1.zarr")
    return {"files": str(folder), "product": ["MOD13A1", "VJ113A1"], "quality": "none"}


def test_a_list_of_products_is_one_record(two_sensors, tmp_path):
    output = vc.run({"job": "monitor", "output": tmp_path, "source": two_sensors})
    np.testing.assert_allclose(output.result.observed, LANDSCAPE.ndvi, atol=1e-5)
    assert output.record["freshness"]["latest"] == "2024-12-31"
    page = (tmp_path / "report.html").read_text()
    assert "VJ113A1, from 2022-01-01" in page
    assert "differed by -0.050" in page
    assert "0.000 remains" in page
    assert "plotly" not in page
    with pytest.raises(vc.InputError, match="needs 2 years in common"):
        vc.run({"job": "monitor", "output": tmp_path, "source": two_sensors | {"time": "2021/.."}})


def test_sensors_from_two_catalogues_keep_their_quality_weights(tmp_path):
    cube = Landscape(years=(2020, 2024), shape=(4, 6)).mod13q1()
    parts = {"old": slice("2022"), "new": slice("2021", None)}
    paths = [write_catalog(tmp_path / name, cube.sel(time=years)) for name, years in parts.items()]
    source = {"stac": paths, "product": ["MOD13Q1", "MOD13Q1"]}
    options = {"method": "whittaker", "penalty": 2}
    output = vc.run(
        {"job": "monitor", "output": tmp_path / "out", "source": source, "smooth": options}
    )
    whole = vc.open_stac(write_catalog(tmp_path / "all", cube), "MOD13Q1", bands=["ndvi", "weight"])
    expected = vc.smooth(whole, steady=True, **options).ndvi
    np.testing.assert_allclose(output.result.smoothed, expected, atol=1e-6)


def test_with_a_provider_the_zones_set_the_area(tables):
    source = {"stac": "planetary-computer", "product": "MOD13Q1"}
    recipe = read_recipe(
        {"job": "monitor", "output": ".", "source": source, "zones": tables["zones"]}
    )
    box = shapely.box(*recipe.around_zones(recipe.source).aoi)
    assert recipe.zones.read.shapes.to_crs(4326).within(box).all()
    assert box.area < 0.05


def test_mistakes_are_found_before_any_work(tables, forecast, output, tmp_path):
    zones = tables["zones"]
    cases = {
        r"spi needs a \[rain\] table": {"spi": {}},
        r"vhi needs a \[temperature\] table": {"drought_events": {"index": "vhi"}},
        r"forecast needs a \[zones\] table": {"forecast": {"output": "."}},
        "at least 10 years": {"rain": tables["rain"], "spi": {"reference": "2020/2024"}},
        "no column 'name'": {"zones": zones | {"by": "name"}},
        "months": {"zones": zones | {"months": [13]}},
        "that of a forecast job": {"zones": zones, "forecast": {"output": str(output.folder)}},
        "forecast is of ndvi": {
            "source": tables["temperature"] | {"index": "heat"},
            "zones": zones,
            "forecast": {"output": str(forecast.folder)},
        },
    }
    for message, more in cases.items():
        recipe = {"job": "monitor", "output": tmp_path, "source": tables["source"], **more}
        with pytest.raises(vc.InputError, match=message):
            JobPlan.of(read_recipe(recipe))
