"""Where batches of cases are made: on this machine's cores, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from breastiq.base.errors import InputError, require_extra
from breastiq.base.memory import memory_bytes
from breastiq.base.progress import announce, quietly
from breastiq.base.threads import serial, thread_imap
from breastiq.base.version import VERSION
from breastiq.trial.pipeline import Pipeline, Recipe
from breastiq.trial.store import Batch

CONNECT_TIMEOUT_S = 10

Images: TypeAlias = NDArray[np.float32]
Workers: TypeAlias = Callable[[Sequence[Batch]], Iterator[tuple[Batch, Images]]]

_worker_lock = threading.Lock()
_worker_pipelines: dict[str, Pipeline] = {}


@contextmanager
def local_workers(recipe: Recipe) -> Iterator[Workers]:
    """One case a core at a time, or as many as fit in half of the memory."""
    pipeline = Pipeline(recipe)
    at_once = max(1, memory_bytes() // (2 * pipeline.case_bytes))

    def case(job: tuple[Batch, int]) -> Images:
        with quietly():
            return pipeline.case(job[0].group, job[1], present=job[0].present)

    def make(batches: Sequence[Batch]) -> Iterator[tuple[Batch, Images]]:
        jobs = ((batch, i) for batch in batches for i in range(batch.start, batch.stop))
        cases = thread_imap(case, jobs, threads=at_once)
        for batch in batches:
            yield batch, np.stack(list(islice(cases, batch.count)), axis=1)

    with threadpool_limits(1):
        yield make


@contextmanager
def cluster_workers(recipe: Recipe, scheduler: str) -> Iterator[Workers]:
    """Workers of a Dask scheduler. They need no shared disk, and what a lost one held is made again."""
    distributed = require_extra("distributed", extra="dask", purpose="--scheduler")
    announce("Connecting to the scheduler")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from None
    run = uuid4().hex

    def make(batches: Sequence[Batch]) -> Iterator[tuple[Batch, Images]]:
        if not client.nthreads():
            announce("Waiting for a Dask worker")
            client.wait_for_workers(1)
        waiting, running = iter(batches), distributed.as_completed(loop=client.loop)
        while True:
            # Few batches are out at once, so finished ones never pile up in the workers' memory.
            room = 2 * max(1, sum(client.nthreads().values())) - running.count()
            for batch in islice(waiting, max(0, room)):
                key = f"cases-{uuid4().hex}"
                running.add(client.submit(_make_on_worker, run, VERSION, _Opaque(recipe, batch), key=key))
            if running.is_empty():
                return
            yield _collect(next(running), distributed)

    with client:
        yield make


class _Opaque:
    """Dask takes dataclasses among a task's arguments apart; this hides ours."""

    def __init__(self, recipe: Recipe, batch: Batch) -> None:
        self.recipe, self.batch = recipe, batch


def _collect(future: Any, distributed: Any) -> tuple[Batch, Images]:
    try:
        return future.result()
    except distributed.KilledWorker:
        raise InputError(
            "The same cases killed several Dask workers. Give them more memory, check their logs, and run "
            "again to resume."
        ) from None
    except CancelledError:
        raise InputError("The Dask scheduler was lost. Start it, and run again to resume.") from None
    except ModuleNotFoundError as error:
        raise InputError(f"A Dask worker lacks {error.name}. Install it on every worker.") from None


def _make_on_worker(run: str, version: str, task: _Opaque) -> tuple[Batch, Images]:
    if version != VERSION:
        raise InputError(f"A Dask worker has breastiq {VERSION}, not {version}. Install the same everywhere.")
    with _worker_lock:
        if run not in _worker_pipelines:
            _worker_pipelines.clear()
            _worker_pipelines[run] = Pipeline(task.recipe)
            threadpool_limits(1)  # As on one machine: BLAS may sum in another order on several threads.
        pipeline, batch = _worker_pipelines[run], task.batch
    with serial():
        cases = [pipeline.case(batch.group, i, present=batch.present) for i in range(batch.start, batch.stop)]
    return batch, np.stack(cases, axis=1)
