import json
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pyproj
import pystac
import pystac_client
import pytest

import vegcube as vc
from tests.catalog.simulated import LEFT, S2, UTM, catalogue, close, days, item, scene, write
from vegcube.catalog.planning import Request, plan_stac
from vegcube.catalog.providers import Provider

DATES = ["2023-06-01", "2023-06-02", "2023-06-03"]


@pytest.fixture
def items(tmp_path, server):
    return [scene(tmp_path, date, date, base=server.url) for date in DATES]


def serve_pages(server, items, page_of, collections=("simulated",)):
    """An API whose n-th search request is answered with the item that `page_of(n)` numbers."""
    searches = []

    def answer(request):
        path = urlsplit(request.path).path
        if path == "/":
            standards = ["https://api.stacspec.org/v1.0.0/item-search"]
            return request.reply(200, {"conformsTo": standards, "links": []})
        if path == "/collections":
            return request.reply(200, {"collections": [{"id": name} for name in collections]})
        if path != "/search":
            return False
        searches.append(parse_qs(urlsplit(request.path).query))
        if (page := page_of(len(searches) - 1)) > 400:
            return request.reply(page, Retry_After=0)
        links = [{"rel": "next", "href": "search?page=next"}] * (page + 1 < len(items))
        return request.reply(200, {"features": [items[page]], "links": links})

    server.intercept = answer
    return searches


def test_static_catalogues_and_items_in_every_form(tmp_path, server, items):
    path = catalogue(tmp_path, items)
    collection = pystac.ItemCollection(map(pystac.Item.from_dict, items))
    collection.save_object(str(tmp_path / "saved.json"))
    files = [tmp_path / f"items/{date}.json" for date in DATES]
    root = pystac.Catalog("root", "")
    root.add_items(collection.clone())
    sources = [path, tmp_path, path.as_uri(), f"{server.url}/catalog.json", tmp_path / "saved.json"]
    sources += [items, collection, collection.to_dict(), root, map(pystac.Item.from_file, files)]
    for source in sources:
        cube = vc.open_stac(source, S2, bands=["ndvi"])
        assert days(cube) == DATES
        close(cube.ndvi, 2 / 3)


def test_a_search_survives_throttling_and_a_repeated_page(server, items):
    searches = serve_pages(server, items, [0, 429, 1, 1, 503, 2].__getitem__)
    cube = vc.open_stac(server.url, S2, aoi=(14, 45, 16, 46), time="2023-06")
    assert days(cube) == DATES
    assert searches[0]["bbox"] == ["14.0,45.0,16.0,46.0"]
    assert searches[0]["datetime"] == ["2023-06-01T00:00:00Z/2023-06-30T23:59:59Z"]


@pytest.mark.parametrize(
    ("page_of", "message"),
    [(lambda _: 0, "keeps repeating a page"), (lambda count: 503 * bool(count), "5 times.*503")],
)
def test_a_search_that_cant_finish_is_never_taken_for_whole(server, items, page_of, message):
    serve_pages(server, items, page_of)
    with pytest.raises(vc.ReadError, match=message):
        vc.open_stac(server.url, S2)


def test_a_page_of_results_by_url_is_followed_to_its_end(server, items):
    pages = [{"features": [one], "links": []} for one in items]
    for number, page in enumerate(pages):
        page["links"] += [{"rel": "next", "href": f"{number + 1}.json"}] * (number < 2)
        (server.folder / f"{number}.json").write_text(json.dumps(page))
    assert days(vc.open_stac(f"{server.url}/0.json", S2)) == DATES


def test_the_collection_is_found_or_asked_for(server, items):
    searches = serve_pages(server, items[:1], lambda _: 0, ["landsat", S2, "sentinel-2-l1c"])
    vc.open_stac(server.url, S2)
    assert searches[0]["collections"] == [S2]
    with pytest.raises(vc.InputError, match=r"Name the collection.*landsat"):
        vc.open_stac(server.url)


@pytest.mark.parametrize("form", ["file://{}", "/vsizip/{}", "FILE:{}", "zip://{}"])
def test_a_remote_catalogue_cant_point_at_a_local_file(tmp_path, server, items, form):
    items[0]["assets"]["red"]["href"] = form.format(tmp_path / f"{DATES[0]}_red.tif")
    items[0]["links"] = [{"rel": "self", "href": str(tmp_path / "item.json")}]
    (tmp_path / "item.json").write_text(json.dumps(items[0]))
    child = {"rel": "child", "href": form.format(tmp_path / "item.json")}
    (tmp_path / "catalog.json").write_text(json.dumps({"links": [child]}))
    serve_pages(server, items[:1], lambda _: 0)
    search = pystac_client.ItemSearch(f"{server.url}/search", method="GET")
    for source in server.url, search, f"{server.url}/item.json", f"{server.url}/catalog.json":
        with pytest.raises(vc.InputError, match="points at the local file"):
            vc.open_stac(source, S2)


def test_a_remote_path_or_vrt_doesnt_reach_our_disk_either(tmp_path, server, items):
    local = tmp_path / f"{DATES[0]}_red.tif"
    (tmp_path / "disguised.tif").write_text(
        '<VRTDataset rasterXSize="4" rasterYSize="4"><VRTRasterBand dataType="UInt16" band="1">'
        f"<SimpleSource><SourceFilename>{local}</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    for href, message in (str(local), "HTTP 404"), ("disguised.tif", "damaged"):
        items[0]["assets"]["red"]["href"] = href
        (tmp_path / "item.json").write_text(json.dumps(items[0]))
        with pytest.raises(vc.ReadError, match=message):
            vc.open_stac(f"{server.url}/item.json", S2).compute()


@pytest.mark.parametrize("on_asset", [True, False])
@pytest.mark.parametrize(
    "said",
    [
        {"proj:code": UTM},
        {"proj:epsg": 32633},
        {"proj:epsg": None, "proj:wkt2": pyproj.CRS(UTM).to_wkt()},
        {"proj:projjson": pyproj.CRS(UTM).to_json_dict()},
        {},
    ],
)
def test_every_form_of_crs(server, items, said, on_asset):
    one = items[0]
    del one["properties"]["proj:wkt2"]
    for holder in one["assets"].values() if on_asset else [one["properties"]]:
        holder.update(said)
    cube = vc.open_stac([one], S2)
    assert cube.rio.crs == UTM
    assert bool(server.requests) == (not said)
    assert cube.x[0] == LEFT + 5


def test_items_without_a_datetime(items):
    items[0]["properties"] |= {"datetime": None, "start_datetime": "2023-05-31T23:00:00-02:00"}
    assert days(vc.open_stac(items[:1], S2)) == ["2023-06-01"]
    items[1]["properties"]["datetime"] = None
    with pytest.raises(vc.InputError, match="2023-06-02 has no valid datetime"):
        vc.open_stac(items, S2)


def test_assets_as_their_metadata_describes_them(tmp_path):
    one = item(tmp_path, "a", DATES[0], {"image": np.int16([[[100, -1]], [[500, 500]]])})
    one["assets"]["image"] |= {
        "eo:bands": [{"name": "b1", "common_name": "red"}, {"name": "b2", "common_name": "nir"}],
        "raster:bands": [{"scale": 0.001, "nodata": -1}, {"scale": 0.001, "offset": 0.1}],
    }
    close(vc.open_stac([one]).b2, 0.6)
    close(vc.open_stac([one], bands=["ndvi"]).ndvi[0, 0], [5 / 7, np.nan])
    close(vc.open_stac([one], {"bands": {"b2": {"scale": 1}}}).b2, 500)


def test_known_items_without_their_product_warn(tmp_path):
    with pytest.warns(vc.DataWarning, match="name the product"):
        vc.open_stac([scene(tmp_path, "S2A_33TWL_20230601_0_L2A")])


def test_the_files_own_grid_counts(tmp_path):
    one = scene(tmp_path)
    write(tmp_path / "a_scl.tif", np.uint8([[4, 9], [4, 9]]), size=20)
    close(vc.open_stac([one], S2).red[0, 0], [0.1, 0.1, np.nan, np.nan])


def test_gaps_in_a_catalogue_are_named(tmp_path):
    tiles = {"2020-01-01": (0, 1), "2020-01-17": (0,), "2020-03-05": (0, 1)}
    items = [
        item(tmp_path, f"{date}-{tile}", date, {"ndvi": np.int16([[1]])}, left=LEFT + 10 * tile)
        for date in tiles
        for tile in tiles[date]
    ]
    plan = plan_stac(items, "MOD13Q1", Request(time="2019/2020"))
    assert plan.template.missing_periods == ["2020-02-02", "2020-02-18"]
    assert plan.gaps() == [
        "No scene for 2 16-day periods: 2020-02-02 to 2020-03-04.",
        "Some of the 2 tiles are absent in 1 16-day period: 2020-01-17 to 2020-02-01.",
        "The source starts on 2020-01-01, later than asked.",
        "The source is stale: its last scene is of 2020-03-05.",
    ]


def test_providers_by_any_spelling():
    names = [Provider.of(name).name for name in ("PC", "earth_search", "CDSE", "NASA CMR", "cmr")]
    assert names == [*Provider.built_in(), "nasa-cmr"]
    assert Provider.of("cdse").collection("MYD13Q1") == "modis-aqua-myd13q1"
    assert Provider.of("cmr").collection("VJ113A1") == "VJ113A1_002"


def test_mistakes(tmp_path, server):
    (tmp_path / "page.json").write_text("<html>")
    (tmp_path / "shapes.json").write_text('{"features": [{"properties": {}}]}')
    mistakes = [
        ("planetary-compter", "Did you mean 'planetary-computer'"),
        ("pc", "has no MCD12Q1 that we know of. Use copernicus-data-space or nasa-cmr"),
        ({"base": "cmr", "url": "cmr.example"}, "needs a url"),
        (tmp_path, "holds no catalog.json"),
        (tmp_path / "page.json", "as STAC"),
        (tmp_path / "shapes.json", "not a STAC item"),
        (f"{server.url}/page.json", "did not answer with JSON"),
        (f"{server.url}/absent.json", "HTTP 404"),
        ([], "No items of MCD12Q1 found"),
        (["ndvi.tif"], "use open_files"),
    ]
    for source, message in mistakes:
        with pytest.raises((vc.InputError, vc.ReadError), match=message):
            vc.open_stac(source, "MCD12Q1")
    serve_pages(server, [], int)
    with pytest.raises(vc.InputError, match="covers the world; give an aoi"):
        vc.open_stac({"base": "cmr", "url": server.url}, "MCD12Q1")
