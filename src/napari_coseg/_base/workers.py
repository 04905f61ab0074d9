"""Calling a function in a child process, with progress and cancel."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Self, TypeVar

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import SMALLER_INPUT
from napari_coseg._base.progress import Progress

Answer = TypeVar("Answer")

_child_progress = Progress()


class WorkerDied(InputError):
    """The child process ended in the middle of a call."""


def call_in_child(function: Callable[..., Answer], progress: Progress) -> Answer:
    """`function(progress=...)` in a fresh process, for libraries that hold the GIL or exit."""
    with Worker() as worker:
        return worker.call(function, progress)


class Worker:
    """A child process that takes one call at a time, and cannot outlive this one.

    It starts with the first call, and anew after it has died or a call was cancelled.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[..., Answer], progress: Progress) -> Answer:
        """`function(progress=...)`, whose exceptions are raised here. Cancel kills the child."""
        from loky import BrokenProcessPool, ProcessPoolExecutor

        progress.check()
        if self._pool is None:
            self._ends = Pipe()
            self._pool = ProcessPoolExecutor(
                1, initializer=_start, initargs=self._ends[1:], env=self._environment
            )
        reports = self._ends[0]
        try:
            future = self._pool.submit(_call, function)
            while not future.done() or reports.poll():
                wait([future], 0.02)
                while reports.poll():
                    progress.report(*reports.recv())
                progress.check()
        except BaseException:
            self.close()
            raise
        try:
            return future.result()
        except BrokenProcessPool as error:
            self.close()
            raise WorkerDied(
                f"The worker stopped, most likely for lack of memory. {SMALLER_INPUT}"
            ) from error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None
            for end in self._ends:
                end.close()


def _start(parent: Any) -> None:
    global _child_progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends us
    sending = threading.Lock()

    def report(fraction: float, message: str) -> None:
        with sending:
            parent.send((fraction, message))

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent.recv()  # nothing is ever sent
        os._exit(0)

    _child_progress = Progress(report)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _call(function: Callable[..., Answer]) -> Answer:
    return function(progress=_child_progress)
