"""Reading over HTTP: layouts of files, and faults."""

import itertools
import socket
import struct
import time

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import S2, close, item, noise, scene, write
from tests.helpers import random_cube
from vegcube.catalog.planning import Request, plan_stac

TILES = {"tiled": True, "blockxsize": 64, "blockysize": 64}
DEFLATE = {"compress": "deflate", "predictor": 2}
LAYOUTS = {
    "cog": {"driver": "COG", "blocksize": 128, **DEFLATE},
    "tiled": TILES | DEFLATE,
    "striped": {"blockysize": 7, **DEFLATE},
    "one strip": {"blockysize": 300, "compress": "deflate"},
    "uncompressed": {},
    "bigtiff": {"bigtiff": "yes", **TILES, **DEFLATE},
    "big-endian": {"endianness": "big", **DEFLATE},
    "lzw": {"compress": "lzw", **TILES},
    "by pixel": {"count": 3, "interleave": "pixel", "compress": "deflate", **TILES},
    "by pixel, differenced": {"count": 3, "interleave": "pixel", **TILES, **DEFLATE},
    "by band": {"count": 3, "interleave": "band", "compress": "deflate", **TILES},
    "signed": {"dtype": "int16", **TILES, **DEFLATE},
    "bytes": {"dtype": "uint8", **TILES, **DEFLATE},
    "float": {"dtype": "float32", "compress": "deflate", "predictor": 3, **TILES},
    "13 bits": {"nbits": 13, "compress": "deflate"},
    "jpeg 2000": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_near_and_far(tmp_path, server, layout):
    options = {"count": 1, "dtype": "uint16"} | LAYOUTS[layout]
    count, dtype = options.pop("count"), options.pop("dtype")
    values = noise(count, 300, 280, low=-3000 * (dtype != "uint16"), dtype=dtype)
    path = write(tmp_path / ("a.jp2" if layout == "jpeg 2000" else "a.tif"), values, **options)
    names = ["one", "two", "three"][:count]
    for source in path, f"{server.url}/{path.name}":
        cube = vc.open_files(source, layers=names, bands=names[::-2])
        close(cube.to_array(), values[::-2])
        part = vc.open_files(
            source, layers=names, bands=names[-1], like=cube.odc.geobox[70:, 9:140]
        )
        close(part[names[-1]], values[-1, 70:, 9:140])


@pytest.mark.parametrize("kind", ["mask", "alpha", "sparse", "edited"])
def test_missing_pixels_that_are_told_far_from_the_header(tmp_path, server, kind):
    values, valid = noise(200, 200), np.broadcast_to(np.arange(200) >= 64, (200, 200))
    path = tmp_path / "height.tif"
    if kind == "alpha":
        layers = np.stack([values, valid * np.uint16(65535)])
        write(path, layers, alpha="yes", interleave="band", **TILES)
    elif kind == "sparse":
        write(path, values * valid, nodata=0, sparse_ok=True, **TILES, **DEFLATE)
    else:
        with rasterio.open(write(path, values * valid, **TILES, **DEFLATE), "r+") as image:
            if kind == "mask":
                image.write_mask(valid)
            else:
                image.nodata = 0
    for source in path, f"{server.url}/height.tif":
        close(vc.open_files(source, bands=["height"]).height, np.where(valid, values, np.nan))


def test_a_small_area_fetches_only_its_blocks(tmp_path, server):
    values = noise(1024, 1024)
    one = item(tmp_path, "a", "2020-01-01", {"b": values}, base=server.url, **LAYOUTS["cog"])
    grid = vc.open_stac([one]).odc.geobox[520:600, 520:700]
    close(vc.open_stac([one], like=grid).b[0], values[520:600, 520:700])
    assert len(server.requests) == 2
    assert sum(server.sizes) < 80_000


def test_remote_netcdf_and_zarr(tmp_path, server):
    cube = random_cube(3, 5, 6)
    cube.to_netcdf(tmp_path / "cube.nc")
    vc.save(cube, tmp_path / "cube.zarr")
    for name in "cube.nc", "cube.zarr":
        xr.testing.assert_allclose(vc.open_files(f"{server.url}/{name}").ndvi, cube.ndvi)


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.connection.close()
    request.close_connection = True
    return True


def stall(request):
    time.sleep(0.15)
    request.close_connection = True
    return True


def ignore_range(request):
    del request.headers["Range"]
    return request.send_file()


FAULTS = {
    "429": lambda request: request.reply(429, Retry_After=0),
    "503": lambda request: request.reply(503, Retry_After="soon"),
    "reset": reset,
    "cut body": lambda request: request.send_file(share=0.5),
}


@pytest.fixture
def pair(tmp_path, server):
    """Two dates, whose red files are larger than a header."""
    options = {"shape": (200, 200), "red": noise(200, 200), "base": server.url, **TILES, **DEFLATE}
    return [scene(tmp_path, name, f"2023-06-0{day}", **options) for day, name in enumerate("ab", 1)]


def plant(server, fault, when=lambda count: True):
    counts = itertools.count()
    server.intercept = lambda request: (
        "b_red" in request.path and when(next(counts)) and fault(request)
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_passing_faults_are_survived(server, pair, fault):
    plant(server, FAULTS[fault], lambda count: count % 3 < 2)
    close(vc.open_stac(pair, S2).red[1], noise(200, 200) * 1e-4 - 0.1)


def test_a_server_that_ignores_ranges(server, pair):
    plant(server, ignore_range)
    close(vc.open_stac(pair, S2).red[1], noise(200, 200) * 1e-4 - 0.1)
    assert server.requests.count("/b_red.tif") == 1


def test_retry_after_is_obeyed_within_reason(server, pair):
    plant(server, lambda request: request.reply(429, Retry_After=1), lambda count: count == 0)
    start = time.monotonic()
    vc.open_stac(pair, S2).red.compute()
    assert time.monotonic() - start >= 1
    plant(server, lambda request: request.reply(429, Retry_After=3600))
    with pytest.raises(vc.ReadError, match="429"):
        vc.open_stac(pair, S2).red.compute()


def test_silence_times_out(server):
    server.intercept = stall
    with pytest.raises(vc.ReadError, match=r"2 times.*timed out"):
        vc.open_stac({"url": server.url, "timeout": 0.05, "attempts": 2})


@pytest.mark.parametrize("fault", [*FAULTS, "absent", "cut file", "garbled file"])
def test_a_lasting_fault_names_the_asset_or_is_recorded(tmp_path, server, pair, fault):
    path = tmp_path / "b_red.tif"
    content = path.read_bytes()
    if fault in FAULTS:
        plant(server, FAULTS[fault])
    elif fault == "absent":
        path.unlink()
    else:
        path.write_bytes(content[:30_000] + bytes(len(content) - 30_000) * (fault != "cut file"))
    with pytest.raises(vc.ReadError, match=r'red of b: .*b_red.tif.*on_error="skip"'):
        vc.open_stac(pair, S2).compute()
    assert server.requests.count("/b_red.tif") <= 5
    with pytest.warns(vc.DataWarning, match="red of b"):
        vc.save(vc.open_stac(pair, S2, bands=["ndvi"], on_error="skip"), tmp_path / "cube.zarr")
    cube = vc.open_cube(tmp_path / "cube.zarr")
    close(cube.skipped, [0, 1])
    close(vc.composite(cube, "day").skipped, [0, 1])
    close(cube.ndvi.count(["y", "x"]), [40_000, 0])


@pytest.mark.parametrize("layout", ["uncompressed", "lzw", "tiled", "jpeg 2000"])
def test_a_file_that_is_cut_short_never_reads_as_data(tmp_path, server, layout):
    name = "a.jp2" if layout == "jpeg 2000" else "a.tif"
    path = write(tmp_path / name, noise(300, 300), **LAYOUTS[layout])
    path.write_bytes(path.read_bytes()[:-20_000])
    for source in path, f"{server.url}/{name}":
        with pytest.raises(vc.ReadError, match=name):
            vc.open_files(source).compute()


def test_a_task_that_skipped_is_not_complete(tmp_path, pair):
    (tmp_path / "b_red.tif").unlink()
    plan = plan_stac(pair, S2, Request(on_error="skip"))
    first, second = (task.work() for task in plan.tasks({"time": 1, "y": 256, "x": 256}))
    assert (first.complete, second.complete) == (True, False)
    assert "red of b" in second.summary["skipped"][0]


def test_a_scene_that_lacks_a_band(pair):
    del pair[1]["assets"]["scl"]
    with pytest.raises(vc.InputError, match="b lacks scl"):
        vc.open_stac(pair, S2)
    with pytest.warns(vc.DataWarning, match="b lacks scl"):
        assert "b lacks scl" in vc.open_stac(pair, S2, on_error="skip").skipped_scenes[0]
