"""Jobs: generators on the main thread that yield their slow steps to a worker thread."""

from __future__ import annotations

import atexit
import logging
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari.qt.threading import WorkerBase, thread_worker
from qtpy.QtCore import QCoreApplication, QObject, QThreadPool, QTimer, Signal

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.memory import SMALLER_INPUT
from napari_coseg._base.progress import Progress

Work = Callable[[Progress], Any]
Job = Generator[Work, Any, Any]
"""`answer = yield work` calls `work(progress)` in a thread. It must not touch Qt or layers."""

_POLL_MS = 80
_PATIENCE_MS = 200  # after Cancel; then work that is inside a library is left to end by itself


@dataclass(frozen=True)
class Awaited:
    """Work that writes files or must finish: Cancel asks it to stop, but waits for its answer."""

    work: Work

    def __call__(self, progress: Progress) -> Any:
        return self.work(progress)


REDRAW = Awaited(lambda _: None)
"""Yield it between two slow changes to layers, so that the window redraws."""


def delay(parent: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """A timer that calls `action` once, this long after it was last started."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def explain(error: BaseException) -> str:
    """What to tell the user about a failure."""
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"The computer ran out of memory. {SMALLER_INPUT}"
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}\nThe details are in Help > Show logs."


def finish(job: Job) -> None:
    """Do all of a job on this thread."""
    answer = None
    try:
        while True:
            answer = job.send(answer)(Progress())
    except StopIteration:
        return


class _Step:
    """All that a thread is given, so that it outlives a window that closes meanwhile."""

    def __init__(self, work: Work) -> None:
        self.work, self.report = work, (0.0, "")
        self.progress = Progress(lambda *report: setattr(self, "report", report))
        self.answer: object = None
        self.error: Exception | None = None
        _all_steps.add(self)

    @property
    def abandoned(self) -> bool:
        return self.progress.cancelled and not isinstance(self.work, Awaited)

    @thread_worker
    def attempt(self) -> _Step:
        try:
            self.answer = self.work(self.progress)
        except Exception as error:  # the worker would drop a RuntimeError without a signal
            self.error = error
        return self


_all_steps: weakref.WeakSet[_Step] = weakref.WeakSet()


def _stop(steps: Iterable[_Step], *_: object) -> None:
    for step in steps:
        step.progress.cancel()


@atexit.register
def _stop_all() -> None:
    """A script can end without closing its viewer. A thread that outlives Qt aborts the process."""
    _stop(_all_steps)
    if _all_steps and QThreadPool.globalInstance():
        WorkerBase.await_workers()  # as napari does on quitting: others' workers share the pool


def _as_job(action: Callable[[], object]) -> Job:
    outcome = action()
    return (yield from outcome) if isinstance(outcome, Generator) else outcome


class Runner(QObject):
    """Takes jobs in turn, and stops when its parent or the application goes.

    Text that a job returns is `said`, and what it raises is explained by `failed`.
    """

    started = Signal()
    said = Signal(str)
    progressed = Signal(float, str)
    failed = Signal(str)
    cancelled = Signal(str)
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs: deque[Job] = deque()
        self._steps: list[_Step] = []  # none or one
        self._patience = delay(self, _PATIENCE_MS, self._give_up)
        self._poll = delay(self, _POLL_MS, self._report)
        stop = partial(_stop, self._steps)
        self.destroyed.connect(stop)
        weakref.finalize(self, stop)  # or the collector may empty `stop` before Qt calls it
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def do(self, action: Callable[..., object], *arguments: object) -> None:
        """Call `action(*arguments)` in its turn. It is a plain function, or one that is a `Job`."""
        self._jobs.append(_as_job(partial(action, *arguments)))
        if len(self._jobs) == 1:
            self.started.emit()
            self._advance()

    def now(self, action: Callable[..., object], *arguments: object) -> None:
        """Call a plain function at once, even during a job."""
        self._resume(_as_job(partial(action, *arguments)))

    def cancel(self) -> None:
        _stop(self._steps)
        self._patience.start()

    def _resume(
        self, job: Job, answer: object = None, error: Exception | None = None
    ) -> Work | None:
        """The job's next slow step, or None once it has ended."""
        try:
            return job.send(answer) if error is None else job.throw(error)
        except StopIteration as end:
            if isinstance(end.value, str):
                self.said.emit(end.value)
        except Cancelled as stop:
            self.cancelled.emit(str(stop))
        except Exception as failure:
            self.failed.emit(explain(failure))
        return None

    def _advance(self, answer: object = None, error: Exception | None = None) -> None:
        while self._jobs:
            if work := self._resume(self._jobs[0], answer, error):
                self._steps.append(step := _Step(work))
                worker = step.attempt()
                worker.returned.connect(self._on_returned)
                worker.start()
                self._poll.start()
                return
            self._jobs.popleft()
            answer = error = None
        self.ended.emit()

    def _on_returned(self, step: _Step) -> None:
        if step in self._steps:
            self._steps.clear()
            self._advance(step.answer, Cancelled() if step.abandoned else step.error)

    def _give_up(self) -> None:
        if self._steps and self._steps[0].abandoned:
            self._on_returned(self._steps[0])

    def _report(self) -> None:
        if self._steps:
            self.progressed.emit(*self._steps[0].report)
            self._poll.start()
