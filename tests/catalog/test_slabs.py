from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pytest

from tests.catalog.simulated import noise
from vegcube.catalog.formats.slabs import read_slab

VALUES = noise(11, 7, 9)
RUNS = slice(2, 7), slice(1, 8)
CHUNKS = {"chunksizes": (4, 3, 5)}


def saved(path, dtype="f4", steps=11, form="NETCDF4", **storage):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, size in {"time": None if storage else 11, "y": 7, "x": 9}.items():
            file.createDimension(name, size)
        file.createVariable("time", "i4", "time")[:] = np.arange(11)
        file.createVariable("tp", dtype, ("time", "y", "x"), **storage)[:steps] = VALUES[:steps]
    return str(path)


@pytest.mark.parametrize("steps", [[5], range(3, 11), [0, 2, 3, 9]])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        CHUNKS,
        {**CHUNKS, "zlib": True},
        {**CHUNKS, "zlib": True, "shuffle": False},
        {**CHUNKS, "zlib": True, "dtype": ">i2", "endian": "big"},
    ],
)
def test_a_slab_is_what_was_written(tmp_path, storage, steps):
    found = read_slab(saved(tmp_path / "a.nc", **storage), "tp", np.array(steps), RUNS)
    np.testing.assert_array_equal(found, VALUES[steps, *RUNS])


@pytest.mark.parametrize(
    "storage",
    [
        {"form": "NETCDF3_64BIT"},
        {**CHUNKS, "fletcher32": True},
        {**CHUNKS, "zlib": True, "steps": 4},
    ],
)
def test_the_rest_is_left_to_the_netcdf_library(tmp_path, storage):
    assert read_slab(saved(tmp_path / "a.nc", **storage), "tp", np.arange(11), RUNS) is None


def test_chunks_that_were_never_written_are_left_to_it_too(tmp_path):
    with netCDF4.Dataset(
        path := saved(tmp_path / "a.nc", steps=4, zlib=True, **CHUNKS), "a"
    ) as file:
        file["tp"][10] = VALUES[10]
    assert read_slab(path, "tp", np.arange(11), RUNS) is None


def test_threads_read_at_once(tmp_path):
    paths = [saved(tmp_path / "a.nc", zlib=True, chunksizes=(1, 2, 2)), saved(tmp_path / "b.nc")]
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda path: read_slab(path, "tp", np.arange(11), RUNS), paths * 20):
            np.testing.assert_array_equal(found, VALUES[:, *RUNS])
