"""Real schedulers and workers: by address, from Dask Gateway, and from batch jobs."""

import os
import socket
import subprocess
import sys
import time
import tomllib

import pytest
import xarray as xr
from dask_gateway import Gateway
from distributed import Client

import vegcube as vc
from benchmarks.isolation import is_isolated
from tests.deploy.processes import LOOPBACK, ROOT, VEGCUBE, eventually, free_ports, started
from tests.helpers import listening, pass_in_isolation
from vegcube.pipelines.cluster import Cluster
from vegcube.pipelines.jobs import JOB_NAMES, job_named

# How far a variable may differ on average, in its standard deviations. Trees that two workers grow
# together get slightly other bins than one's.
TOLERANCES = {"monitor": 0, "forecast": 0.05, "simulate": 1e-5, "understory": 0, "plots": 0}

# Keys that make a demo quick.
QUICK = {
    "monitor": {"source": {"time": "2021/2024"}},
    "forecast": {
        "source": {"time": "2019/2024"},
        "model": {"horizon": 1, "rows": 50_000, "trees": 20},
        "holdout": {"compare": [], "years": 1},
    },
    "simulate": {
        "source": {"time": "2020/2024", "aoi": [33, -5.9, 35.4, -5]},
        "weather": {"time": "2019/2024"},
        "scenario": {"time": "2021/2028", "keep": "2025/2028"},
        "model": {"pixels": 30, "epochs": 2},
    },
    "understory": {
        "model": {"C": 1, "gamma": 0.1, "epsilon": 0.02, "folds": 2, "tuning_folds": 2, "trees": 1},
        "sample": {"windows": [3], "features": ["red", "nir", "swir16", "ndvi"]},
    },
    "plots": {"model": {"compare": ["OLS", "GWR"], "repeats": 1, "folds": 3}},
}


@pytest.fixture(scope="module")
def scheduler():
    (port,) = free_ports(1)
    address = f"tcp://127.0.0.1:{port}"
    worker = "dask", "worker", address, "--nthreads=1", "--memory-limit=0", *LOOPBACK
    with (
        started("dask", "scheduler", f"--port={port}", *LOOPBACK),
        started(*worker),
        started(*worker),
    ):
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.mark.parametrize("job", JOB_NAMES)
def test_two_workers_give_the_result_of_threads(request, monkeypatch, tmp_path, job):
    if job == "forecast" and not is_isolated():  # XGBoost's workers listen on every interface.
        pass_in_isolation(f"{__file__}::{request.node.name}")
        return
    scheduler = request.getfixturevalue("scheduler")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vegcube.cube.layout._LARGEST_SIDE", 16 if job == "simulate" else 64)
    recipe = tomllib.loads(job_named(job).demo(tmp_path))
    recipe |= {name: recipe.get(name, {}) | keys for name, keys in QUICK[job].items()}
    one = vc.run(recipe | {"output": "threads"})
    with Client(scheduler, set_as_default=False) as watcher:

        def tasks_done():
            return watcher.run(lambda dask_worker: dask_worker.state.executed_count)

        before = tasks_done()
        other = vc.run(recipe | {"output": "workers", "cluster": {"scheduler": scheduler}})
        assert all(count > before[worker] for worker, count in tasks_done().items())
    assert other.record["tasks"]["analyse"]["done"] > 1
    xr.testing.assert_equal(other.cube, one.cube)
    if job == "forecast":
        errors = [output.record["summary"]["rmse"] for output in (one, other)]
        assert errors[1] == pytest.approx(errors[0], rel=0.01)
    ours, theirs = one.result.compute(), other.result.compute()
    xr.testing.assert_equal(theirs.isnull(), ours.isnull())
    for name, values in ours.fillna(0).items():
        assert abs(theirs[name].fillna(0) - values).mean() <= TOLERANCES[job] * values.std(), name


def test_the_command_line_takes_a_scheduler(scheduler, small_job, tmp_path):
    command = *VEGCUBE, "run", small_job.recipe(tmp_path), "--scheduler", scheduler
    subprocess.run(command, check=True)
    small_job.check(tmp_path)


GATEWAY = """
from dask_gateway_server.options import Float, Options

c.DaskGateway.address = "127.0.0.1:{inner}"
c.Proxy.address = "127.0.0.1:{outer}"
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.UnsafeLocalBackend.cluster_status_period = 0.5
c.UnsafeLocalBackend.clusters_directory = "{folder}"
c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["dask", "worker", "--host=127.0.0.1"]
c.Backend.cluster_options = Options(
    Float("worker_memory", default=2),
    handler=lambda options: dict(worker_memory=int(options.worker_memory * 2**30)),
)
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, (inner, outer) = tmp_path_factory.mktemp("gateway"), free_ports(2)
    (folder / "config.py").write_text(GATEWAY.format(inner=inner, outer=outer, folder=folder))
    with started("dask-gateway-server", "--config", folder / "config.py") as server:
        eventually(lambda: ("127.0.0.1", outer) in listening(server.pid))
        time.sleep(1)  # The proxy listens a moment before it has its routes.
        try:
            gateway = Gateway(f"http://127.0.0.1:{outer}")
            gateway.pid = server.pid
            yield gateway
        finally:
            server.terminate()  # It alone knows the processes of its clusters.
            server.wait(60)


def test_a_gateway_cluster_gives_the_result_of_threads_and_ends(gateway, small_job, tmp_path):
    vc.run(small_job.recipe(tmp_path, f'gateway = "{gateway.address}"\nworkers = 1'))
    small_job.check(tmp_path)
    assert gateway.list_clusters() == []
    assert gateway.list_clusters(status=["stopping", "stopped"])


QUIET_CLIENT = """
import sys, time
from pathlib import Path
from vegcube.cube.tasks import active_client
from vegcube.pipelines.cluster import Cluster

with Cluster(gateway=True, workers=1, idle_timeout=3, options={"worker_memory": 1.5}).connect():
    active_client().wait_for_workers(1)
    time.sleep(7)
    limits = active_client().run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
    assert list(limits.values()) == [1.5 * 2**30]
    Path(sys.argv[1]).touch()
    time.sleep(600)
"""


def test_a_gateway_cluster_outlasts_a_quiet_client_but_not_a_killed_one(gateway, tmp_path):
    command = sys.executable, "-c", QUIET_CLIENT, tmp_path / "awake"
    with started(*command, DASK_GATEWAY__ADDRESS=gateway.address):
        eventually((tmp_path / "awake").exists)
        assert len(gateway.list_clusters()) == 1
        assert {host for host, port in listening(gateway.pid)} == {"127.0.0.1"}
    eventually(lambda: not gateway.list_clusters() and len(listening(gateway.pid)) == 2)


def test_a_gateway_that_objects_is_a_mistake_and_one_that_is_down_is_not(gateway):
    wrong = Cluster(gateway=gateway.address, workers=1, options={"wroker_memory": 1})
    with pytest.raises(vc.InputError, match="wroker_memory"), wrong.connect():
        pass
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = Cluster(gateway=f"http://127.0.0.1:{deaf.getsockname()[1]}", workers=1)
        with pytest.raises(vc.RunError, match="no cluster"), down.connect():
            pass


def test_the_slurm_example_runs_its_batch_jobs(small_job, tmp_path):
    """Slurm itself is two scripts here, which start and end a job on this machine."""
    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/job; bash {tmp_path}/job >{tmp_path}/log 2>&1 & echo $!',
        "scancel": f"touch {tmp_path}/cancelled",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = sys.executable, ROOT / "deploy/slurm.py", small_job.recipe(tmp_path)
    options = "--interface=lo", "--jobs=1", "--cores=1"
    with started(*command, *options, PATH=f"{tmp_path}:{os.environ['PATH']}") as run:
        assert run.wait(120) == 0
    small_job.check(tmp_path)
    assert "Registered to:" in (tmp_path / "log").read_text()
    assert "tls://127.0.0.1" in (tmp_path / "job").read_text()
    assert (tmp_path / "cancelled").exists()
