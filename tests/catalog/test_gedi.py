import json
import shutil
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely

import vegcube as vc
from tests.servers import FileServer, stac_api
from vegcube.catalog.providers import Provider
from vegcube.pipelines.understory.demo import Forest

EVERYTHING = {"beams": "all", "sensitivity": None, "quality": False, "degraded": True}
POWERFUL = ("BEAM0101", "BEAM0110", "BEAM1000", "BEAM1011")


@pytest.fixture(scope="module")
def cerrado(real_data):
    return next((real_data / "gedi").glob("GEDI02_B_*.h5"))


@pytest.fixture(scope="module")
def granule(tmp_path_factory):
    path = tmp_path_factory.mktemp("gedi") / "GEDI02_B_simulated.h5"
    Forest((40, 40)).write_granule(path, pd.Timestamp("2020-07-06"), 8900)
    return path


@pytest.fixture
def copy(granule, tmp_path):
    return shutil.copy(granule, tmp_path / "copy.h5")


def stored(path, name, beams=None):
    with h5py.File(path) as file:
        beams = beams or [beam for beam in file if beam.startswith("BEAM")]
        return np.concatenate([file[beam][name][:] for beam in beams])


def test_the_real_version_1_granule_reads_as_stored(cerrado):
    shots = vc.read_gedi(cerrado, beams="all")
    assert len(shots) == 301
    assert shots.shot_number.dtype == np.uint64
    assert shots.shot_number.tolist() == stored(cerrado, "shot_number").tolist()
    for column, name in {"pai": "pai", "cover": "cover", "fhd": "fhd_normal"}.items():
        np.testing.assert_array_equal(shots[column], stored(cerrado, name))
    np.testing.assert_array_equal(shots.geometry.y, stored(cerrado, "geolocation/lat_lowestmode"))
    np.testing.assert_array_equal(shots.filter(like="pavd_z"), stored(cerrado, "pavd_z"))
    np.testing.assert_allclose(shots.pavd, stored(cerrado, "pavd_z").sum(1), 1e-6)
    np.testing.assert_allclose(shots.height, stored(cerrado, "rh100") / 100, 1e-6)
    assert set(shots.time.dt.strftime("%Y-%m-%d")) == {"2019-04-18"}
    strong = vc.read_gedi(cerrado)
    assert len(strong) == len(stored(cerrado, "pai", POWERFUL))
    assert strong.attrs["dropped"]["beam"] == 301 - len(strong)


def test_the_real_subset_says_which_filters_it_lacks(real_data):
    path = real_data / "gedi" / "O15709_01_level2B.h5"
    with pytest.warns(vc.DataWarning) as caught:
        shots = vc.read_gedi(path, time="2021")
    said = " ".join(str(one.message) for one in caught)
    assert all(f"no {name}" in said for name in ("time", "degrade_flag", "sensitivity"))
    good = stored(path, "l2b_quality_flag", POWERFUL) == 1
    good &= stored(path, "pai", POWERFUL) != -9999  # Its publisher overwrote the flags.
    assert shots.shot_number.tolist() == stored(path, "shot_number", POWERFUL)[good].tolist()
    assert shots.attrs["dropped"] == {"beam": 80, "quality": 20, "fill": 12, "repeated": 0}


def test_layers_by_height_and_from_the_cumulative_profile(cerrado):
    low = vc.read_gedi(cerrado, beams="all", heights=(0, 10))
    np.testing.assert_allclose(low.pavd, stored(cerrado, "pavd_z")[:, :2].sum(1), 1e-6)
    exact = vc.read_gedi(cerrado, profile="pai_z")
    np.testing.assert_allclose(5 * exact.pavd, exact.pai, 1e-5)


def test_each_filter_counts_what_it_removed(granule):
    left = np.isin(np.arange(800) // 100, [4, 5, 6, 7])
    expected = {"beam": 400}
    for name, passes in {
        "quality": stored(granule, "l2b_quality_flag") == 1,
        "degrade": stored(granule, "geolocation/degrade_flag") == 0,
        "sensitivity": stored(granule, "sensitivity") >= 0.9,
    }.items():
        expected[name], left = (left & ~passes).sum(), left & passes
        assert expected[name]
    shots = vc.read_gedi([granule])
    assert shots.attrs["dropped"] == expected | {"fill": 0, "repeated": 0}
    assert shots.shot_number.tolist() == stored(granule, "shot_number")[left].tolist()


def test_fill_values_never_become_data(copy):
    before = vc.read_gedi(copy)
    first, second, third, fourth = (before.shot_number[:4] % 1000).tolist()
    with h5py.File(copy, "r+") as file:
        beam = file["BEAM0101"]
        beam["pai"][first] = beam["pavd_z"][second, 3] = -9999
        beam["geolocation/lon_lowestmode"][third] = -9999
        beam["sensitivity"][fourth] = 37
    assert vc.read_gedi(copy).shot_number.tolist() == before.shot_number[4:].tolist()
    raw = vc.read_gedi(copy, **EVERYTHING)
    assert len(raw) == 799
    assert raw.pai.isna().any()
    assert not (raw.select_dtypes("float") < 0).any(axis=None)


def test_a_polygon_a_time_and_a_second_copy(granule, copy):
    everywhere = vc.read_gedi(granule)
    circle = everywhere.geometry[50].buffer(0.01)
    shots = vc.read_gedi([granule, copy], aoi=circle, time="2020-07")
    assert shots.shot_number.tolist() == everywhere.shot_number[everywhere.within(circle)].tolist()
    assert shots.attrs["dropped"]["repeated"] == len(shots)


def test_an_area_across_the_antimeridian():
    table = pd.DataFrame({"longitude": [179.5, -179.5, 0], "latitude": -17, "cover": 0.5})
    assert len(vc.read_gedi(table, aoi=(179, -18, -179, -16), **EVERYTHING)) == 2


def test_of_a_remote_granule_found_by_search_only_the_area_is_fetched(tmp_path):
    count, path = 60_000, tmp_path / "GEDI02_B_long.h5"
    with h5py.File(path, "w") as file:
        beam = file.create_group("BEAM0101")
        beam["geolocation/lon_lowestmode"] = np.linspace(0, 30, count)
        beam.create_dataset("geolocation/lat_lowestmode", data=np.full(count, 10.0), chunks=(1000,))
        beam["shot_number"] = np.arange(count, dtype="u8") + 2**60
        beam.create_dataset("pavd_z", data=np.ones((count, 30), "f4"), chunks=(128, 30))
    with FileServer(tmp_path) as server:
        item = {
            "type": "Feature",
            "stac_version": "1.1.0",
            "id": "GEDI02_B_long",
            "collection": "GEDI02_B_002",
            "geometry": shapely.geometry.mapping(shapely.box(0, 9, 30, 11)),
            "bbox": [0, 9, 30, 11],
            "properties": {"datetime": "2020-07-06T00:00:00Z"},
            "assets": {"data": {"href": f"{server.url}/{path.name}"}},
            "links": [],
        }
        with stac_api(tmp_path, [item]) as url:
            shots = vc.read_gedi(url, aoi=(15, 9, 15.05, 11), **EVERYTHING)
        assert (shots.shot_number - 2**60).tolist() == list(range(30_000, 30_100))
        assert sum(server.sizes) < path.stat().st_size / 5
        assert len(server.sizes) < 20  # Though the latitudes alone lie in 60 chunks.
        (tmp_path / "item.json").write_text(json.dumps(item))
        assert (
            len(vc.read_gedi(tmp_path / "item.json", aoi=(15, 9, 15.05, 11), **EVERYTHING)) == 100
        )
        with pytest.raises(vc.ReadError, match="404"):
            vc.read_gedi(f"{server.url}/absent.h5")
    assert Provider.of("nasa-cmr").collection("GEDI02_B") == "GEDI02_B_002"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_saved_table_reads_back_the_same(granule, tmp_path, suffix):
    shots, path = vc.read_gedi(granule), tmp_path / f"shots.{suffix}"
    if suffix == "csv":
        shots.drop(columns="geometry").to_csv(path, sep=";", decimal=",", index=False)
    else:
        shots.drop(columns=["longitude", "latitude"]).to_crs(32650).to_parquet(path)
    again = vc.read_gedi(path)
    assert again.shot_number.tolist() == shots.shot_number.tolist()
    pd.testing.assert_frame_equal(
        again[shots.columns[1:-1]], shots.iloc[:, 1:-1], check_dtype=False
    )


def test_the_real_table_of_profiles_once_it_has_places(real_data):
    path = real_data / "gedi" / "yucatan_l2b_profiles.csv"
    with pytest.raises(vc.InputError, match="no coordinates"):
        vc.read_gedi(path)
    table = pd.read_csv(path, sep=";", decimal=",").assign(lon_lowestmode=-89.5, lat_lowestmode=18)
    shots = vc.read_gedi(table, **EVERYTHING | {"quality": True})
    good = table[table.l2b_quality_flag1 == 1]
    assert len(shots) == 1220
    np.testing.assert_allclose(shots.pavd, good.filter(like="pavd_z").sum(axis=1), 1e-5)
    np.testing.assert_allclose(shots.fhd, good.FHD, 1e-6)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"shot_number": 1.5709e17}, "rounded"),
        ({"cover": 55}, "percent"),
        ({"beam": "strong"}, "not one of GEDI's beams"),
        ({"date": "6/7/2020"}, "like 2020-07-06"),
        ({"pai": "dense"}, "must hold numbers"),
        ({"pavd_z0": 0.1, "pavd_z1": 0.1, "pavd_z3": 0.1}, "lacks some layers"),
        ({"biomass": 1}, "none of GEDI's"),
    ],
)
def test_a_doubtful_table_is_refused(columns, message):
    with pytest.raises(vc.InputError, match=message):
        vc.read_gedi(pd.DataFrame({"lon": [10.0], "lat": 5.0, **columns}), **EVERYTHING)


def test_an_l2a_granule_is_named(real_data, tmp_path):
    with zipfile.ZipFile(next((real_data / "gedi").glob("GEDI02_A_*.zip"))) as archive:
        archive.extractall(tmp_path)
    with pytest.raises(vc.InputError, match="is a GEDI L2A granule"):
        vc.read_gedi(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aoi": (10, 10, 11, 11)}, "No GEDI footprints lie in the area"),
        ({"aoi": (10, 60, 11, 61)}, "nothing beyond 52°"),
        ({"time": "2019"}, "Removed by: time 800"),
        ({"sensitivity": 90}, "from 0 to 1"),
        ({"heights": (0, 7)}, "steps of 5 m"),
        ({"heights": (200, 300)}, "ends at 150 m"),
        ({"beams": "full"}, "Unknown beams"),
    ],
)
def test_mistakes_are_named(granule, options, message):
    with pytest.raises(vc.InputError, match=message):
        vc.read_gedi(granule, **options)


def test_a_cut_off_download_is_named(copy):
    copy.write_bytes(copy.read_bytes()[:5000])
    with pytest.raises(vc.ReadError, match="download it again"):
        vc.read_gedi(copy)


@pytest.mark.parametrize("tops", [[25, 3], [2500, 300], [2500.0, 300.01]])
def test_a_tables_heights_are_metres_or_centimetres_by_their_size(tops):
    table = pd.DataFrame({"Longitude": [10, 10.1], "lat": 45, "pai": 1, "rh100": tops})
    with pytest.warns(vc.DataWarning, match="filter skips them"):
        np.testing.assert_allclose(vc.read_gedi(table).height, [25, 3], 1e-4)
