"""Filling a store with the cases that it lacks, on this machine's cores or on a Dask cluster."""

import pickle
import pkgutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, require_extra, spell
from breastiq.base.memory import memory_bytes
from breastiq.base.progress import announce, quietly
from breastiq.base.threads import serial, thread_imap, thread_map
from breastiq.base.version import VERSION
from breastiq.trial.pipeline import Pipeline
from breastiq.trial.recipe import Recipe
from breastiq.trial.store import CaseBatch, CaseSet, CaseStore

# As a share of an image's standard deviation. Another processor's rounding stays far below this.
_SAME_IMAGE = 1e-3
_STEP = "Simulating cases"
_TIMED_S, _LONG_S = 2.0, 90.0

CONNECT_TIMEOUT_S = 10

Images: TypeAlias = NDArray[np.float32]
Workers: TypeAlias = Callable[[Sequence[CaseBatch]], Iterator[tuple[CaseBatch, Images]]]

_worker_lock = threading.Lock()
_worker_pipelines: dict[str, Pipeline] = {}


def simulate_cases(
    store: CaseStore,
    recipe: Recipe,
    sets: Sequence[CaseSet],
    *,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> None:
    """Make the missing cases. Stored ones are kept only if the same code would make them again."""
    batches = [batch for cases in sets for batch in cases.batches()]
    announce("Preparing the simulation")
    with cluster_workers(recipe, scheduler) if scheduler else local_workers(recipe) as workers:
        store.claim(overwrite=overwrite)
        stored = {batch for batch in batches if store.holds(batch)}
        if stored and not _repeats(
            store, workers, max(stored, key=lambda batch: (batch.present, batch.count, batch.name))
        ):
            if not overwrite:
                raise InputError(
                    f"{store.folder.parent} holds cases that the same settings no longer give: a function, "
                    "its data or a library has changed, or a function draws unseeded random numbers. "
                    f"Choose another folder, or pass {spell('overwrite', True)} to delete those cases.",
                    setting="overwrite",
                )
            store.clear()
            stored = set()
        missing = [batch for batch in batches if batch not in stored]
        store.require_room(missing)
        done, total = sum(batch.count for batch in stored), sum(batch.count for batch in batches)
        step, first = _STEP, None
        announce(step, done, total)
        for batch, images in workers(missing):
            store.write(batch, images)
            done += batch.count
            # The first batch also compiles and loads, so the clock starts after it.
            first = first or (time.monotonic(), done)
            if step == _STEP and (seconds := time.monotonic() - first[0]) > _TIMED_S and done > first[1]:
                step = with_expected_time(seconds / (done - first[1]) * (total - done))
            announce(step, done, total)


def with_expected_time(seconds: float) -> str:
    if seconds < _LONG_S:
        return _STEP
    length = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
    return f"{_STEP}, which should take about {length}"


def _repeats(store: CaseStore, workers: Workers, batch: CaseBatch) -> bool:
    """Settings cannot tell that a network's weights have changed, but a case made again can.

    Other rounding may tip a voxel from fat to gland, or a Poisson draw and with it all that follow. So any
    one case of the batch that repeats is enough.
    """

    def same(number: int) -> bool:
        before, start = store.case(batch, number), batch.start + number
        ((_, images),) = workers([replace(batch, start=start, stop=start + 1)])
        error = np.sqrt(np.mean((images[:, 0] - before) ** 2, axis=(1, 2)))
        return bool(np.all(error <= _SAME_IMAGE * before.std(axis=(1, 2))))

    return any(map(same, range(batch.count)))


@contextmanager
def local_workers(recipe: Recipe) -> Iterator[Workers]:
    """One case a core at a time, or as many as fit in half of the memory."""
    pipeline = Pipeline(recipe)
    at_once = max(1, memory_bytes() // (2 * pipeline.case_bytes))

    def case(job: tuple[CaseBatch, int]) -> Images:
        with quietly():
            return pipeline.case(job[0].group, job[1], present=job[0].present)

    def make(batches: Sequence[CaseBatch]) -> Iterator[tuple[CaseBatch, Images]]:
        jobs = ((batch, i) for batch in batches for i in range(batch.start, batch.stop))
        cases = thread_imap(case, jobs, threads=at_once)
        for batch in batches:
            yield batch, np.stack(list(islice(cases, batch.count)), axis=1)

    yield make


@contextmanager
def cluster_workers(recipe: Recipe, scheduler: str) -> Iterator[Workers]:
    """Workers of a Dask scheduler. They need no shared disk, and what a lost one held is made again."""
    distributed = require_extra("distributed", extra="dask", purpose=f"{spell('scheduler')}")
    announce("Connecting to the scheduler")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from None
    run = uuid4().hex

    def make(batches: Sequence[CaseBatch]) -> Iterator[tuple[CaseBatch, Images]]:
        if not client.nthreads():
            announce("Waiting for a Dask worker")
            client.wait_for_workers(1)
        waiting, running = iter(batches), distributed.as_completed(loop=client.loop)
        while True:
            # Few batches are out at once, so finished ones never pile up in the workers' memory.
            room = 2 * max(1, sum(client.nthreads().values())) - running.count()
            for batch in islice(waiting, max(0, room)):
                task = distributed.protocol.pickle.dumps(_Task(run, recipe, batch))
                running.add(client.submit(pickle.loads, task, key=f"cases-{uuid4().hex}"))
            if running.is_empty():
                return
            yield _collect(next(running), client, distributed)

    with client:
        _require_this_version(client)
        yield make


def _require_this_version(client: Any) -> None:
    """The question is put through the standard library, because a machine may have nothing else."""
    question, places = (pkgutil.resolve_name, "breastiq:__version__"), {}
    try:
        places["scheduler"] = client.run_on_scheduler(*question)
    except (ImportError, AttributeError) as error:
        places["scheduler"] = error
    places |= {f"worker {at}": said for at, said in client.run(*question, on_error="return").items()}
    for place, found in places.items():
        # A worker that has just been lost says neither.
        if isinstance(found, str | ImportError | AttributeError) and found != VERSION:
            fault = f"has breastiq {found}" if isinstance(found, str) else f"cannot load breastiq ({found})"
            raise InputError(
                f"The Dask {place} {fault}. Install breastiq {VERSION} on the scheduler and on every worker, "
                "restart them, and run again."
            )


@dataclass(frozen=True)
class _Task:
    """Unpacking it does the work. A worker that joins without breastiq then fails, and does not hang."""

    run: str
    recipe: Recipe
    batch: CaseBatch

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_on_worker, (self.run, VERSION, self.recipe, self.batch)


def _collect(future: Any, client: Any, distributed: Any) -> tuple[CaseBatch, Images]:
    try:
        return future.result()
    except distributed.KilledWorker:
        raise InputError(
            "The same cases killed several Dask workers. Give them more memory, check their logs, and run "
            "again to resume."
        ) from None
    except CancelledError:
        raise InputError("The Dask scheduler was lost. Start it, and run again to resume.") from None
    except Exception as error:
        _require_this_version(client)
        if isinstance(error, ModuleNotFoundError):
            raise InputError(f"A Dask worker lacks {error.name}. Install it on every worker.") from None
        raise


def _make_on_worker(run: str, version: str, recipe: Recipe, batch: CaseBatch) -> tuple[CaseBatch, Images]:
    if version != VERSION:
        raise InputError(f"A Dask worker has breastiq {VERSION}, not {version}. Install the same everywhere.")
    with _worker_lock:
        if run not in _worker_pipelines:
            _worker_pipelines.clear()
            _worker_pipelines[run] = Pipeline(recipe)
        pipeline = _worker_pipelines[run]
    with serial():
        case = partial(pipeline.case, batch.group, present=batch.present)
        cases = thread_map(case, range(batch.start, batch.stop))
    return batch, np.stack(cases, axis=1)
