import functools
import pickle

import numpy as np

from tests.helpers import loopback_cluster
from vegcube.cube.tasks import run_tasks
from vegcube.pipelines.sharing import sent_once


def test_tasks_travel_without_the_models():
    weights = np.arange(10**5)
    with loopback_cluster(processes=False) as client:
        with sent_once(weights.take) as analysis:
            assert len(pickle.dumps(analysis)) < 300
            assert analysis(5) == 5
            client.cluster.scale(3)
            client.wait_for_workers(3)
            for worker in client.nthreads():
                assert client.submit(analysis, 7, workers=[worker], pure=False).result() == 7
            tasks = (functools.partial(analysis, number) for number in range(6))
            assert sorted(run_tasks(tasks)) == list(range(6))
        left = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "vegcube" not in str(left)
