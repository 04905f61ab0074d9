"""Running a job without freezing the window.

A job is a generator, stepped on the main thread. A bare `yield` gives the event loop a turn.
`answer = yield work` calls `work(progress)` in a thread worker, which must not touch Qt or layers.
"""

from __future__ import annotations

import gc
import logging
import sys
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from napari.qt.threading import create_worker
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.memory import SMALLER_INPUT
from napari_coseg._base.progress import Progress

T = TypeVar("T")
Work: TypeAlias = Callable[[Progress], Any]
Job: TypeAlias = Generator[Work | None, Any, T]

_TURN_MS = 5  # long enough for a repaint to get a turn of its own between two steps
_POLL_MS = 80
_PATIENCE_MS = 200  # after Cancel; then work that is inside a library is left to end by itself


class Unstoppable(partial[Any]):
    """Work that Cancel lets end, because stopping would leave layers or files half changed."""


def finish(job: Job[T]) -> T:
    """Run `job` to its end on this thread, for callers who want to wait."""
    answer = None
    try:
        while True:
            work = job.send(answer)
            answer = work(Progress()) if work else None
    except StopIteration as end:
        return end.value


def delay(parent: QObject, milliseconds: int, action: Callable[[], Any]) -> QTimer:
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
    logging.getLogger(__name__).error("A job failed", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}\nThe details are in Help > Show logs."


class _Responsiveness:
    """While any job is on, keeps two habits of the interpreter from stalling the window.

    A full garbage collection of napari's objects takes a quarter of a second, so they are set
    aside. And a repaint gives up the GIL hundreds of times, each time for a whole switch interval.
    """

    def __init__(self) -> None:
        self._holders: set[Progress] = set()
        self._interval = sys.getswitchinterval()

    def hold(self, holder: Progress) -> None:
        if not self._holders:
            self._interval = sys.getswitchinterval()
            sys.setswitchinterval(1e-4)
            gc.freeze()
        self._holders.add(holder)

    def release(self, holder: Progress) -> None:
        if self._holders == {holder}:
            sys.setswitchinterval(self._interval)
            gc.unfreeze()
        self._holders.discard(holder)


_responsiveness = _Responsiveness()


@dataclass
class _Run:
    """What outlives the runner if its window closes mid-run."""

    job: Job[Any] | None = None
    progress: Progress | None = None
    report: tuple[float, str] = (0.0, "")

    def begin(self, job: Job[Any]) -> None:
        self.job, self.progress, self.report = job, Progress(self._record), (0.0, "")
        _responsiveness.hold(self.progress)

    def _record(self, fraction: float, message: str) -> None:
        self.report = fraction, message

    def end(self, *_: Any) -> None:
        if self.progress:
            self.progress.cancel()
            _responsiveness.release(self.progress)
        self.job = self.progress = None


@dataclass(frozen=True)
class _Answer:
    value: Any = None
    error: Exception | None = None
    work: Work | None = None


def _attempt(work: Work, progress: Progress) -> _Answer:
    try:
        return _Answer(work(progress), work=work)
    except Exception as error:  # the worker would drop a RuntimeError without a signal
        return _Answer(error=error, work=work)


class Runner(QObject):
    """Runs jobs one after another, and stops when its parent or the application goes."""

    started = Signal()
    succeeded = Signal(object)
    progressed = Signal(float, str)
    failed = Signal(str)
    cancelled = Signal()
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._run = _Run()
        self._waiting: deque[Job[Any]] = deque()
        self._awaited: Work | None = None
        self._turn = delay(self, _TURN_MS, self._take_turn)
        self._patience = delay(self, _PATIENCE_MS, self._give_up)
        self._poll = QTimer(self)
        self._poll.setInterval(_POLL_MS)
        self._poll.timeout.connect(self._report)
        self.destroyed.connect(partial(_Run.end, self._run))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return self._run.job is not None

    def start(self, job: Job[Any]) -> None:
        if self.busy:
            self._waiting.append(job)
            return
        self._run.begin(job)
        self._poll.start()
        self.started.emit()
        self._step(_Answer())

    def cancel(self) -> None:
        """Stop the work in the thread. A result that is already being shown is shown whole."""
        if self._run.progress:
            self._run.progress.cancel()
            self._patience.start()

    def _report(self) -> None:
        self.progressed.emit(*self._run.report)

    def _take_turn(self) -> None:
        self._step(_Answer())

    def _resume(self, answer: _Answer) -> None:
        if answer.work is self._awaited:
            stopped, self._awaited = self._stops(self._awaited), None
            self._step(_Answer(error=Cancelled()) if stopped else answer)

    def _stops(self, work: Work | None) -> bool:
        cancelled = self._run.progress is not None and self._run.progress.cancelled
        return cancelled and work is not None and not isinstance(work, Unstoppable)

    def _give_up(self) -> None:
        if self._stops(self._awaited):
            self._resume(_Answer(work=self._awaited))

    def _step(self, answer: _Answer) -> None:
        job, progress = self._run.job, self._run.progress
        if job is None or progress is None:
            return
        try:
            work = job.throw(answer.error) if answer.error else job.send(answer.value)
        except StopIteration as end:
            self.succeeded.emit(end.value)
        except Cancelled:
            self.cancelled.emit()
        except Exception as error:
            self.failed.emit(explain(error))
        else:
            self._continue(work, progress)
            return
        self._poll.stop()
        self._run.end()
        if self._waiting:
            self.start(self._waiting.popleft())
        else:
            self.ended.emit()

    def _continue(self, work: Work | None, progress: Progress) -> None:
        if work is None:
            self._turn.start()
            return
        self._awaited = work
        if self._stops(work):
            self._give_up()
            return
        worker = create_worker(_attempt, work, progress, _start_thread=False)
        worker.returned.connect(self._resume)
        worker.start()
