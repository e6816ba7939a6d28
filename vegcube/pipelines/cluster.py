"""The Dask cluster that a run uses, and the checks that its workers can do the work."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

import dask.config
from pydantic import ByteSize, PositiveFloat, PositiveInt, Secret, field_validator, model_validator

from vegcube.catalog.declarations import Table
from vegcube.cube.errors import InputError, RunError
from vegcube.cube.storage import PRIVATE, Folder
from vegcube.cube.tasks import PATIENCE, active_client
from vegcube.pipelines.gateway import gateway_client
from vegcube.pipelines.kubernetes import operator_client

LIBRARIES = ("vegcube", "numpy", "pandas", "xarray", "dask", "zarr", "numba", "rasterio", "pyproj")

# Dask has glibc give back all freed memory at once, and each tile would then fault it in again.
# Whole tiles still go back: kept, they leave holes that Dask counts against the worker's limit.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**23}
_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"


class Cluster(Table):
    """A recipe's [cluster]. If it says nothing, the active client or Dask's threads do the work."""

    scheduler: str | None = None  #: The address of a cluster that is running.
    #: Start a cluster from Dask Gateway: the one in Dask's configuration, or an address.
    gateway: bool | str = False
    #: Start a cluster from the Dask operator, with workers like the pod that the job runs in.
    kubernetes: bool = False
    workers: PositiveInt | None = None  #: How many to start there, or else on this machine.
    threads: PositiveInt = 1  #: The threads of each worker, here or on Kubernetes.
    #: Each worker's memory: by default a share of this machine's, or "4GiB" on Kubernetes.
    memory: ByteSize | None = None
    #: Gateway's cluster options, or fields of the workers' pods. They may hold keys, so `run.json`
    #: leaves them out.
    options: Secret[dict[str, Any]] = Secret({})
    #: The seconds by which a Gateway or Kubernetes cluster may outlive a killed run.
    idle_timeout: PositiveFloat = 300

    @field_validator("memory")
    @classmethod
    def _enough(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < 2**28:
            raise ValueError(f'{size} bytes is too little; write a size such as "4GiB".')
        return size

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in ("scheduler", "gateway", "kubernetes") if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"give {kinds[0]} or {kinds[1]}, not both.")
        if not (self.gateway or self.kubernetes):
            if stray := sorted({"options", "idle_timeout"} & self.model_fields_set):
                raise ValueError(f"{stray[0]} applies only to gateway and kubernetes; remove it.")
        elif not self.workers:
            raise ValueError("say how many workers to start, as in workers = 8.")
        if self.gateway and {"threads", "memory"} & self.model_fields_set:
            raise ValueError("a gateway sizes its workers by its own keys; put them in options.")
        return self

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Make the cluster the active one. A client that is active already is used as it is."""
        address = self.scheduler or (
            not self.workers and dask.config.get("scheduler-address", None)
        )
        with ExitStack() as stack:
            if active_client():
                pass
            elif self.gateway or self.kubernetes:
                start = gateway_client if self.gateway else operator_client
                client = stack.enter_context(start(self))
                stack.enter_context(_kept_awake(client, self.idle_timeout / 4))
            elif address or self.workers:
                from distributed import Client

                try:
                    stack.enter_context(Client(address or stack.enter_context(self._start())))
                except OSError as error:
                    raise RunError(f"No Dask scheduler answers: {error}") from None
                except ValueError as error:
                    raise InputError(f"{error}; write an address like tcp://host:8786.") from None
            yield

    def _start(self) -> Any:
        from distributed import LocalCluster

        with dask.config.set({f"{_ENVIRONMENT}.{key}": size for key, size in _KEEP_MEMORY.items()}):
            # Whoever can reach a scheduler can run code on its workers.
            return LocalCluster(
                n_workers=self.workers,
                threads_per_worker=self.threads,
                memory_limit=int(self.memory) if self.memory else "auto",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )


@contextmanager
def _kept_awake(client: Any, seconds: float) -> Iterator[None]:
    """Send empty tasks, so that long work on the client doesn't pass for the client's death."""
    ended = threading.Event()

    def nudge() -> None:
        while not ended.wait(seconds):
            with suppress(Exception):  # The run itself reports a cluster that is lost.
                client.submit(int, pure=False)

    threading.Thread(target=nudge, name="vegcube-awake", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def check_workers(output: Folder) -> None:
    """Refuse workers that have other libraries than ours, or that can't see the output."""
    if not (client := active_client()):
        return
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise RunError("The Dask cluster has no workers; start some, and run again.") from None

    # Defined here, it is sent whole, and so also runs on a worker that lacks vegcube.
    def versions(names: tuple[str, ...]) -> dict[str, str]:
        found = {}
        for name in names:
            try:
                found[name] = version(name)
            except PackageNotFoundError:
                found[name] = "missing"
        return found

    ours = versions(LIBRARIES)
    for worker, theirs in client.run(versions, LIBRARIES).items():
        differing = [
            name for name in ours if ours[name].split(".")[:2] != theirs[name].split(".")[:2]
        ]
        if differing or ours["vegcube"] != theirs["vegcube"]:
            name = (differing or ["vegcube"])[0]
            raise InputError(
                f"{name} is {theirs[name]} on the worker {worker}, but {ours[name]} here. "
                "Install the same versions on both."
            )
    token = uuid.uuid4().bytes
    output.write(f"{PRIVATE}/probe", token)
    for worker, seen in client.run(output.read, f"{PRIVATE}/probe").items():
        if seen != token:
            raise InputError(
                f"The worker {worker} can't see {output}. Put the output on a shared disk, or "
                "in object storage as s3://bucket/prefix."
            )
