"""Small things that tests of every part need."""

import subprocess

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

from benchmarks.isolation import isolated_python
from vegcube.cube.grid import coordinates, make_grid


def no_computing():
    """A context in which any Dask computation fails the test."""

    def refuse(*args, **kwargs):
        raise AssertionError("lazy input was computed")

    return dask.config.set(scheduler=refuse)


def loopback_cluster(**options):
    """A client of two workers that listen on loopback only."""
    from distributed import Client

    return Client(
        n_workers=2,
        threads_per_worker=1,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


def pass_in_isolation(tests):
    """Run tests where loopback is the only network interface, and see that they pass."""
    if not (command := isolated_python("-m", "pytest", "-q", "--tb=short", tests)):
        pytest.skip("this system allows no network namespace")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout


def listening(*processes):
    """The (host, port) pairs on which some processes and their children listen."""
    family = [psutil.Process(pid) for pid in processes]
    family += [child for parent in family for child in parent.children(recursive=True)]
    sockets = [one for process in family for one in process.net_connections()]
    return {tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}


def random_cube(dates, height, width):
    """Noise named `ndvi`, with gaps, on a UTM grid."""
    values = np.random.default_rng(0).random((dates, height, width), "float32")
    values[values < 0.1] = np.nan
    grid = make_grid((height, width), (100, 0, 500_000, 0, -100, 5_000_000), "EPSG:32633")
    time = pd.date_range("2001", periods=dates, freq="16D")
    return xr.Dataset({"ndvi": (("time", "y", "x"), values)}, {"time": time, **coordinates(grid)})
