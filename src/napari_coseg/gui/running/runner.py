"""Work in a thread, then a callback on the main thread."""

from __future__ import annotations

import logging
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari.qt.threading import thread_worker
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from napari_coseg._base.atomic import OutputExistsError, write_files
from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.memory import SMALLER_INPUT
from napari_coseg._base.progress import Progress

_POLL_MS = 80
_PATIENCE_MS = 200  # after Cancel; then work that is inside a library is left to end by itself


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
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}\nThe details are in Help > Show logs."


@dataclass(eq=False)
class _Step:
    """All that a thread is given, so that it outlives a window that closes meanwhile."""

    work: Callable[[Progress], Any] | None
    then: Callable[[Any], Any] | None
    recover: Callable[[Exception], Any] | None = None
    stoppable: bool = True
    writes: bool = False  # so its end is awaited even after Cancel
    answer: Any = None
    error: Exception | None = None
    report: tuple[float, str] = (0.0, "")

    def __post_init__(self) -> None:
        self.progress = Progress(lambda *report: setattr(self, "report", report))

    def conclude(self) -> Any:
        if not self.writes:
            self.progress.check()
        if self.error is None:
            return self.then(self.answer) if self.then else None
        if self.recover is None or isinstance(self.error, Cancelled):
            raise self.error
        return self.recover(self.error)


@thread_worker
def _attempt(step: _Step) -> _Step:
    assert step.work is not None
    try:
        step.answer = step.work(step.progress)
    except Exception as error:  # the worker would drop a RuntimeError without a signal
        step.error = error
    return step


def _stop(active: list[_Step], *_: Any) -> None:
    for step in active:
        if step.stoppable:
            step.progress.cancel()


class Runner(QObject):
    """Takes requests in turn, and stops when its parent or the application goes.

    What a callback asks for is part of its own request: it comes next, in the order asked, and is
    dropped if an earlier part fails or is cancelled. Text that a callback returns is `said`.
    """

    started = Signal()
    said = Signal(str)
    progressed = Signal(float, str)
    failed = Signal(str)
    cancelled = Signal()
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._active: list[_Step] = []  # none or one
        self._rest_of_request: list[_Step] = []
        self._requests: deque[_Step] = deque()
        self._asked: list[_Step] | None = None  # by the callback that is running
        self._patience = delay(self, _PATIENCE_MS, self._give_up)
        self._poll = QTimer(self)
        self._poll.setInterval(_POLL_MS)
        self._poll.timeout.connect(self._report)
        stop = partial(_stop, self._active)
        self.destroyed.connect(stop)
        weakref.finalize(self, stop)  # or the collector may empty `stop` before Qt calls it
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return bool(self._active)

    def start(
        self,
        work: Callable[[Progress], Any],
        then: Callable[[Any], Any] | None = None,
        *,
        recover: Callable[[Exception], Any] | None = None,
        stoppable: bool = True,
    ) -> None:
        """Call `work(progress)` in a thread, then `then(answer)` or `recover(error)` on this one.

        `work` must not touch Qt or layers. If it writes files, it should not be `stoppable`.
        """
        self._ask(_Step(work, then, recover, stoppable))

    def start_or_replace(
        self, work: Callable[[bool, Progress], Any], then: Callable[[Any], Any], question: str
    ) -> None:
        """Start `work(overwrite, progress)`, which overwrites only if the user agrees."""

        def ask(error: Exception) -> str:
            if not isinstance(error, OutputExistsError):
                raise error
            parent: Any = self.parent()
            if QMessageBox.question(parent, "Replace?", question) != QMessageBox.StandardButton.Yes:
                return "Nothing was replaced."
            self._ask(_Step(partial(work, True), then, writes=True))
            return ""

        self._ask(_Step(partial(work, False), then, ask, writes=True))

    def save(self, path: str | Path, content: bytes) -> None:
        """Write a file, replacing any: its dialog has asked about that."""
        self.start(
            lambda _: write_files({Path(path): content}, overwrite=True),
            lambda _: f"Saved {path}.",
            stoppable=False,
        )

    def do(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Call `action(*arguments)` on this thread, in its turn. A failure is shown."""
        self._ask(_Step(None, lambda _: action(*arguments), stoppable=False))

    def cancel(self) -> None:
        _stop(self._active)
        self._patience.start()

    def _ask(self, step: _Step) -> None:
        if self._asked is not None:
            self._asked.append(step)
            return
        self._requests.append(step)
        if not self.busy:
            self._take_next()

    def _take_next(self) -> None:
        while self._rest_of_request or self._requests:
            rest, was_idle = self._rest_of_request, not self.busy
            step = rest.pop(0) if rest else self._requests.popleft()
            self._active[:] = [step]
            if was_idle:
                self._poll.start()
                self.started.emit()
            if step.work:
                worker = _attempt(step)
                worker.returned.connect(self._on_returned)
                worker.start()
                return
            self._conclude(step)
        self._active.clear()
        self._poll.stop()
        self.ended.emit()

    def _on_returned(self, step: _Step) -> None:
        if step in self._active and self._asked is None:
            self._conclude(step)
            self._take_next()

    def _conclude(self, step: _Step) -> None:
        asked = self._asked = []
        try:
            message = step.conclude()
        except Exception as error:
            self._asked, self._rest_of_request = None, []
            if isinstance(error, Cancelled):
                self.cancelled.emit()
            else:
                self.failed.emit(explain(error))
            return
        self._asked, self._rest_of_request = None, asked + self._rest_of_request
        if isinstance(message, str):
            self.said.emit(message)

    def _give_up(self) -> None:
        if self.busy and self._active[0].progress.cancelled and not self._active[0].writes:
            self._on_returned(self._active[0])

    def _report(self) -> None:
        self.progressed.emit(*self._active[0].report)
