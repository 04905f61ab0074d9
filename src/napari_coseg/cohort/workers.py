"""Where pairs run: in processes of this machine, or on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.cohort.folder import Case
from napari_coseg.cohort.job import PairJob, run_job

Submit = Callable[[PairJob], "Future[Case]"]

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Ctrl-C is for the batch, which then ends its workers.
_SERVE = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"from {__name__} import serve; serve()"
)


class WorkerDied(Exception):
    """A worker's process ended in the middle of a pair."""


class _Worker:
    """A child process that takes one pair at a time.

    Unlike a process pool's, its death costs only its own pair, it cannot outlive the batch, and
    the user's script needs no `__main__` guard.
    """

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **_ONE_THREAD,
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            },
        )

    def run(self, job: PairJob) -> Case:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise WorkerDied(f"status {self.process.wait()}") from None

    def close(self) -> None:
        with suppress(OSError), self.process:
            pass


def serve() -> None:
    """A worker's main loop: pickled jobs in, pickled cases out."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # libraries must not touch the two pipes
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[PairJob] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(requests))
        os._exit(0)  # the batch has ended, or was killed

    threading.Thread(target=listen, daemon=True).start()
    while True:
        pickle.dump(run_job(jobs.get()), answers)
        answers.flush()


@contextmanager
def local_workers(count: int) -> Iterator[Submit]:
    workers: list[_Worker] = []
    own, starting, closed = threading.local(), threading.Lock(), threading.Event()

    def run(job: PairJob) -> Case:
        with starting:
            if closed.is_set():
                raise WorkerDied("stopped")
            if not hasattr(own, "worker") or own.worker.process.poll() is not None:
                own.worker = _Worker()
                workers.append(own.worker)
        return own.worker.run(job)

    threads = ThreadPoolExecutor(count)
    try:
        yield lambda job: threads.submit(run, job)
    finally:
        with starting:
            closed.set()
        for worker in workers:
            worker.process.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


@contextmanager
def dask_workers(scheduler: Any) -> Iterator[Submit]:
    """`scheduler` is an address or a `distributed.Client`. Its workers must see the same files."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'napari-coseg[cluster]'.") from None
    try:
        connected = isinstance(scheduler, Client)
        client = scheduler if connected else Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler} ({error}).") from None
    executor = client.get_executor(pure=False)
    try:
        yield lambda job: executor.submit(run_job, job)
    finally:
        executor.shutdown(wait=False)
        if not connected:
            client.close()
