import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from tests.helpers import random_cube
from tests.servers import s3_server
from vegcube.cube.layout import choose_chunks
from vegcube.cube.storage import Folder


def assert_holds(store, expected):
    xr.testing.assert_equal(vc.open_cube(store).compute(), expected)


@pytest.mark.parametrize("chunks", [None, {"time": 1}, {"time": 7, "y": 333, "x": 5}])
def test_plain_xarray_reads_what_we_save(tmp_path, chunks):
    cube = random_cube(40, 520, 65)
    vc.save(cube.chunk(chunks) if chunks else cube, tmp_path / "cube.zarr")
    opened = xr.open_zarr(tmp_path / "cube.zarr")
    xr.testing.assert_equal(opened.compute(), cube)
    assert opened.ndvi.rio.crs == cube.rio.crs
    assert opened.attrs["vegcube_format"] == 1
    stored = json.loads((tmp_path / "cube.zarr/ndvi/zarr.json").read_text())
    assert stored["chunk_grid"]["configuration"]["chunk_shape"] == [20, 256, 65]
    assert stored["codecs"][-1]["configuration"]["cname"] == "lz4"


@pytest.mark.parametrize("dates", [1, 46, 572, 10_000])
def test_a_tiles_history_fits_in_memory(dates):
    chunks = choose_chunks({"time": dates, "y": 10**5, "x": 10**5})
    assert chunks["y"] == chunks["x"] in (16, 32, 64, 128, 256, 512)
    assert 4 * dates * chunks["y"] ** 2 <= 256e6
    assert chunks["time"] <= (32 if dates <= 4096 else 128)


def test_any_dims_types_and_calendars_survive(tmp_path):
    table = xr.Dataset(
        {
            "rain": (("site", "time"), np.arange(6.0).reshape(2, 3)),
            "flags": ("time", np.array([2**32 - 2, 1, 0], "uint32")),
            "wet": ("site", [True, False]),
            "planted": ("site", pd.to_datetime(["2001-02-03", "2004-05-06"])),
            "count": 3,
        },
        {"site": ["a", "é"], "time": xr.date_range("2095-02-29", periods=3, calendar="360_day")},
    )
    vc.save(table.chunk(site=1), tmp_path / "sites.zarr")
    assert_holds(tmp_path / "sites.zarr", table)


def test_packing_of_the_source_is_not_inherited(tmp_path):
    derived = random_cube(3, 4, 5).ndvi * 1e5
    derived.encoding = {"dtype": "int16", "scale_factor": 1e-4, "chunks": (1, 1, 1)}
    vc.save(derived, tmp_path / "derived.zarr")
    assert_holds(tmp_path / "derived.zarr", derived.to_dataset())


def test_finer_times_and_other_grids_replace_the_store_whole(tmp_path):
    first = random_cube(40, 4, 5)
    vc.save(first.assign(extra=first.ndvi), tmp_path / "cube.zarr")
    second = first.isel(time=slice(3), y=slice(None, None, -1))
    second["time"] = pd.date_range("2020", periods=3, freq="6h")
    vc.save(second, tmp_path / "cube.zarr")
    assert_holds(tmp_path / "cube.zarr", second)
    assert not (tmp_path / "cube.zarr/extra").exists()


def test_a_store_can_be_replaced_by_what_is_computed_from_it(tmp_path):
    cube = random_cube(70, 4, 5)
    vc.save(cube, tmp_path / "cube.zarr")
    vc.save(vc.open_cube(tmp_path / "cube.zarr").roll(time=33), tmp_path / "cube.zarr")
    assert_holds(tmp_path / "cube.zarr", cube.roll(time=33))


def failing(cube):
    def fail_late(block, block_id=None):
        if block_id[0] == 1:
            raise OSError("the disk is full")
        return block + 1

    values = cube.ndvi.chunk(time=20).data.map_blocks(fail_late, dtype="float32")
    return cube.ndvi.copy(data=values)


def test_a_failed_first_write_never_reads_as_complete(tmp_path):
    with pytest.raises(OSError, match="disk is full"):
        vc.save(failing(random_cube(40, 4, 5)), tmp_path / "cube.zarr")
    with pytest.raises(vc.InputError, match="not finished"):
        vc.open_cube(tmp_path / "cube.zarr")
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(tmp_path / "cube.zarr")


def test_a_failed_replacement_keeps_the_old_cube(tmp_path):
    cube = random_cube(40, 4, 5)
    vc.save(cube, tmp_path / "cube.zarr")
    with pytest.raises(OSError, match="disk is full"):
        vc.save(failing(cube), tmp_path / "cube.zarr")
    assert_holds(tmp_path / "cube.zarr", cube)


def test_other_peoples_files_are_never_overwritten(tmp_path):
    cube = random_cube(3, 4, 5)
    cube.to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    (tmp_path / "thesis.txt").write_text("years of work")
    for place in tmp_path, tmp_path / "theirs.zarr", tmp_path / "thesis.txt":
        with pytest.raises(vc.InputError, match="new or empty folder"):
            vc.save(cube + 1, place)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "theirs.zarr", consolidated=False), cube)


def test_a_store_has_one_writer(tmp_path):
    with Folder.at(tmp_path).claim("store"), pytest.raises(vc.RunError, match="Another run"):
        vc.save(random_cube(3, 4, 5), tmp_path)


def test_missing_and_newer_stores_are_named(tmp_path):
    with pytest.raises(vc.InputError, match="no Zarr store"):
        vc.open_cube(tmp_path / "typo.zarr")
    assert not (tmp_path / "typo.zarr").exists()
    vc.save(random_cube(3, 4, 5), tmp_path)
    root = tmp_path / "zarr.json"
    root.write_text(root.read_text().replace('"vegcube_format": 1', '"vegcube_format": 2'))
    with pytest.raises(vc.InputError, match="upgrade vegcube"):
        vc.open_cube(tmp_path)


def test_object_storage(monkeypatch):
    cube = random_cube(40, 4, 5)
    with s3_server(monkeypatch):
        for version in cube, cube + 1:
            vc.save(version, "s3://cubes/park.zarr")
            assert_holds("s3://cubes/park.zarr", version)
        with pytest.raises(vc.RunError, match="s3://absent"):
            vc.save(cube, "s3://absent/park.zarr")


def test_a_variable_may_lose_and_gain_dimensions(tmp_path):
    ndvi = random_cube(5, 3, 4).ndvi
    for data in ndvi, ndvi.max("time"), ndvi.max(), ndvi, ndvi > 0.5:
        vc.save(data, tmp_path)
        saved = vc.open_cube(tmp_path).ndvi
        xr.testing.assert_equal(saved, data)
        assert saved.dtype == data.dtype


def test_what_zarr_cannot_hold_gets_a_message(tmp_path):
    cube = random_cube(5, 3, 4)
    for data in cube.assign_attrs(origin=tmp_path), cube.stack(pixel=["y", "x"]):
        with pytest.raises(vc.InputError, match="can't store"):
            vc.save(data, tmp_path)
    with pytest.raises(vc.InputError, match="a cube and then its store"):
        vc.save(tmp_path, cube)


def test_a_thin_area_gets_tiles_of_as_many_pixels_as_a_square_one():
    assert choose_chunks({"time": 64, "y": 10**6, "x": 2}) == {"time": 32, "y": 256**2 // 2, "x": 2}
