"""The one autosaver: it stores every document's work as the user pauses, and before it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from qtpy.QtCore import QObject, Signal

from napari_coseg.gui.document import Document, Draft, SaveState
from napari_coseg.gui.running.runner import delay, explain
from napari_coseg.gui.unsaved import discard_unsaved, keep_unsaved

_PAUSE_MS = 3000


class Autosaver(QObject):
    """A document is written to its own place if it has one, and else kept as unsaved work.

    One thread does all the writing, so saves cannot overtake each other.
    """

    saved = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject, sync: Callable[[], None]) -> None:
        super().__init__(parent)
        self.documents: list[Document] = []
        self.timer = delay(self, _PAUSE_MS, self._save_all)
        self._sync, self._writer = sync, ThreadPoolExecutor(1)

    def save(self, document: Document) -> Future[bool]:
        """Store it as it is now. The answer is False if that was stored already."""
        self._sync()
        document.update()
        return self._writer.submit(self._store, document.saved, document.draft())

    def mark_saved(self, draft: Draft) -> None:
        """The user has saved this draft, so it is no unsaved work."""
        if not (state := draft.document.saved).write:
            self._writer.submit(_settle, state, draft)

    def flush(self, documents: Sequence[Document] | None = None) -> None:
        """Save these, or all, and wait: napari may be closing."""
        for each in list(self.documents) if documents is None else documents:
            self.save(each).exception()

    def close(self, documents: Sequence[Document]) -> None:
        self.flush(documents)
        self.documents = [each for each in self.documents if each not in documents]

    def hand_over(self, old: Document, new: Document) -> None:
        """`new` holds all of the work of `old`, so it is saved in its place from now on."""
        self.documents.remove(old)
        if old.saved.write or not (new.saved.write or new.saved.key):
            old.saved, new.saved = new.saved, old.saved
        self._writer.submit(lambda: discard_unsaved(old.saved.unsaved))

    def _save_all(self) -> None:
        for each in self.documents:
            self.save(each)

    def _store(self, state: SaveState, draft: Draft) -> bool:
        if draft.key == state.key:
            return False
        try:
            _write(state, draft)
        except Exception as error:
            kept = " Open offers it as unsaved work." * bool(state.write and state.unsaved)
            self.failed.emit(f"Your work could not be saved. {explain(error)}{kept}")
            raise
        self.saved.emit()
        return True


def _write(state: SaveState, draft: Draft) -> None:
    if state.write:
        try:
            state.write(draft)
        except Exception:
            state.unsaved = keep_unsaved(draft, state.unsaved)
            raise
    if draft.annotations or (draft.holds_work and not state.write):
        state.unsaved, state.key = keep_unsaved(draft, state.unsaved), draft.key
    else:
        _settle(state, draft)


def _settle(state: SaveState, draft: Draft) -> None:
    discard_unsaved(state.unsaved)
    state.unsaved, state.key = None, draft.key
