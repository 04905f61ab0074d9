"""Where cases run: in processes of this machine, or on a Dask cluster."""

from __future__ import annotations

import os
import queue
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import available_memory
from napari_coseg._base.progress import Progress
from napari_coseg._base.workers import Worker, WorkerDied
from napari_coseg.cohort.job import Computed, PairJob, run_job
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.scan.read import count_values

Finished = Generator[tuple[PairJob, Computed], None, None]

_POLL_SECONDS = 0.05
_WORKER_BYTES = 350e6
_DIED = "Its worker stopped, perhaps for lack of memory."


def run_locally(jobs: list[PairJob], workers: int | None, progress: Progress) -> Finished:
    """A job whose process dies is tried once more, alone and with all the memory."""
    died = []
    for job, case in _in_processes(jobs, _worker_count(jobs, workers), progress):
        if case is None:
            died.append(job)
        else:
            yield job, case
    for job, case in _in_processes(died, 1, progress):
        yield job, case or job.failed(_DIED)


def _in_processes(
    jobs: list[PairJob], count: int, progress: Progress
) -> Generator[tuple[PairJob, Computed | None], None, None]:
    """A process for each thread, so that one's death costs only its own job."""
    threads = {name: os.getenv(name, "1") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")}
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    stop = Progress()

    def run(job: PairJob) -> Computed | None:
        worker = idle.get()
        try:
            return worker.call(partial(run_job, job), stop)
        except WorkerDied:
            return None
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(stack.enter_context(Worker(threads)))
        pool = stack.enter_context(ThreadPoolExecutor(count))
        stack.callback(stop.cancel)
        for job, future in _as_completed({pool.submit(run, j): j for j in jobs}, progress.check):
            yield job, future.result()


def _as_completed(running: dict[Any, PairJob], check: Callable[[], None]) -> Iterator[Any]:
    """Each job with its future, Python's or Dask's. `check` may raise, to stop the waiting."""
    while running:
        check()
        time.sleep(_POLL_SECONDS)
        yield from ((running.pop(each), each) for each in list(running) if each.done())


def _worker_count(jobs: list[PairJob], wanted: int | None) -> int:
    from loky import cpu_count

    count = min(wanted or cpu_count() // 2, len(jobs))  # each run has two threads
    if count <= 1:
        return 1
    settings = jobs[0].settings
    images = [job.pair.paths("image1", "image2", "channels1", "channels2") for job in jobs]
    sizes = {path: count_values(path) for path in set(settings.references).union(*images)}
    largest = max(sum(sizes[path] for path in paths) for paths in images)
    largest += max((sizes[path] for path in settings.references), default=0)  # read one at a time
    needed = _WORKER_BYTES + TASKS[settings.options.task].peak_bytes_per_value * largest
    return max(1, min(count, int(available_memory() // needed)))


def run_on_dask(jobs: Iterable[PairJob], scheduler: Any, progress: Progress) -> Finished:
    """`scheduler` is an address or a `distributed.Client`. Its workers must see the same files."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "A scheduler needs Dask. In your clone: pip install '.[cluster]'"
        ) from None
    try:
        connected = isinstance(scheduler, Client)
        client = scheduler if connected else Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler} ({error}).") from None

    def check(lost: bool = False) -> None:
        progress.check()
        if lost or client.status != "running":
            raise InputError(
                "The Dask scheduler was lost. Finished cases are kept: start it again, and run "
                "the same command to resume."
            )

    with nullcontext() if connected else closing(client):  # Dask drops the futures that we drop
        check()
        running = {client.submit(run_job, job, pure=False): job for job in jobs}
        for job, future in _as_completed(running, check):
            check(lost=future.cancelled())
            try:
                yield job, future.result()
            except KilledWorker:
                yield job, job.failed(_DIED)
            except Exception as error:
                check(lost=future.status != "error")
                cause = f"A Dask worker could not start it ({type(error).__name__})."
                yield job, job.failed(f"{cause} Install the same napari-coseg there.")
