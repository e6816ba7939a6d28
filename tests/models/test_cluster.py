"""XGBoost's workers listen on every interface, so these tests run where there is only loopback."""

import os
import subprocess
import threading
from contextlib import contextmanager, suppress

import dask
import numpy as np
import psutil
import pytest

from benchmarks.isolation import is_isolated
from tests.helpers import loopback_cluster, pass_in_isolation
from vegcube import models
from vegcube.models.boosting.cluster import Training, WorkersLost
from vegcube.models.boosting.training import Boosting, Rows

isolated = pytest.mark.skipif(not is_isolated(), reason="runs inside test_in_a_network_namespace")


@pytest.mark.skipif(is_isolated(), reason="the tests below run directly")
def test_in_a_network_namespace():
    pass_in_isolation(__file__)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with (
        dask.config.set({"temporary-directory": str(folder)}),
        loopback_cluster(processes=True) as client,
    ):
        client.folder = folder
        yield client


def line(seed):
    table = np.random.default_rng(abs(seed)).random((2000 * (seed >= 0), 3), "float32")
    yield Rows(table, table[:, 0])


def training(trees, **options):
    return Training(line, Boosting({"learning_rate": 0.1}, trees, (False,) * 3), **options)


@contextmanager
def once_under_way(client, act):
    """Call `act` with a worker's process as soon as both workers have left a checkpoint."""
    victim, ended = psutil.Process(min(client.run(os.getpid).values())), threading.Event()

    def watch():
        while len(list(client.folder.glob("vegcube-*/*.ubj"))) < 2:
            if ended.wait(0.01):
                return
        act(victim)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(psutil.NoSuchProcess):
            victim.resume()


@isolated
@pytest.mark.parametrize("memory", [None, "1.8MB"])
def test_two_workers_reach_the_error_of_one(client, simulate, memory, monkeypatch):
    cube = simulate(years=8, shape=(20, 20))
    past, model = cube.sel(time=slice("2006")), models.IndexForecaster(trees=30, memory=memory)

    def error():
        forecast = model.fit(past).predict(cube, time="2007/2008").forecast
        return float(models.score(cube.evi, forecast).mse)

    together, report = error(), model.training_
    monkeypatch.setattr("vegcube.models.boosting.cluster.active_client", lambda: None)
    model.set_params(memory=None)
    alone = error()
    assert (report["workers"], model.training_["workers"]) == (2, 1)
    assert (report["share"], report["external_memory"]) == (1, bool(memory))
    assert together == pytest.approx(alone, rel=0.02)
    assert not list(client.folder.glob("vegcube-*"))


@isolated
def test_a_worker_without_rows_stays_out(client):
    trained = training(3).run([1, -1, -2, -3])
    assert (trained.rows, trained.workers) == (2000, 1)


@isolated
def test_training_goes_on_from_a_checkpoint_when_a_worker_dies(client, caplog):
    listening = []

    def act(victim):
        listening.extend(
            subprocess.getoutput("ss --listening --tcp --numeric --no-header").splitlines()
        )
        victim.kill()

    with once_under_way(client, act):
        trained = training(150, checkpoint_seconds=0, timeout=20).run(range(4))
    assert (trained.restarts, trained.rows, trained.booster.num_boosted_rounds()) == (1, 8000, 150)
    assert "from its last checkpoint" in caplog.text
    table, labels, _ = next(line(9))
    assert np.abs(trained.booster.inplace_predict(table) - labels).mean() < 0.01
    assert all("127.0.0.1" in socket or "%lo:" in socket for socket in listening)


@isolated
def test_a_frozen_worker_ends_in_an_error_not_a_hang(client):
    client.wait_for_workers(2)
    training(1).run(range(4))  # A new worker takes a while over its imports.
    with (
        once_under_way(client, psutil.Process.suspend),
        pytest.raises(WorkersLost, match="size fixed"),
    ):
        training(100_000, checkpoint_seconds=0, timeout=2).run(range(4))
