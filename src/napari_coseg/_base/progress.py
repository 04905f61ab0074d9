"""Progress reports going out of a run, and cancellation coming in."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from napari_coseg._base.blas import one_blas_thread
from napari_coseg._base.errors import Cancelled

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Progress:
    """Passes `(fraction, message)` to `on_update`, and stops the run after `cancel()`.

    `on_update` is called on the run's threads. `cancel` may be called from any thread.

    Examples
    --------
    >>> Progress(lambda fraction, message: print(f"{fraction:.0%} {message}")).report(0.5, "Half")
    50% Half
    """

    def __init__(self, on_update: Callable[[float, str], None] | None = None) -> None:
        self._on_update = on_update
        self._stop = threading.Event()
        self._start, self._width = 0.0, 1.0

    def cancel(self) -> None:
        self._stop.set()

    @property
    def cancelled(self) -> bool:
        return self._stop.is_set()

    def check(self) -> None:
        """Raise `Cancelled` if asked to stop. Long work calls this at least every 0.1 s."""
        if self.cancelled:
            raise Cancelled

    def report(self, fraction: float, message: str) -> None:
        self.check()
        if self._on_update:
            self._on_update(self._start + self._width * fraction, message)

    def span(self, start: float, end: float) -> Progress:
        """A view for one stage, whose 0..1 is `start`..`end` here."""
        stage = copy.copy(self)
        stage._start = self._start + self._width * start
        stage._width = self._width * (end - start)
        return stage

    def in_threads(
        self, work: Callable[[Item], Answer], items: Iterable[Item], worthwhile: bool = True
    ) -> list[Answer]:
        """`work` on each item, side by side if `worthwhile`. Ctrl-C stops the threads too."""
        items = list(items)
        if not worthwhile or len(items) < 2:
            return [work(item) for item in items]
        with one_blas_thread(), ThreadPoolExecutor(len(items)) as pool:
            futures = [pool.submit(work, item) for item in items]
            try:
                while wait(futures, timeout=0.1).not_done:  # Windows cannot interrupt a bare wait
                    pass
            except KeyboardInterrupt:
                self.cancel()
                raise
            return [future.result() for future in futures]
