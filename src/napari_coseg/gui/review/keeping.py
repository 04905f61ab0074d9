"""Keeping a folder in step with the screen, so that no work is lost whenever napari closes."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from qtpy.QtCore import QStandardPaths

from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.layers.snapshot import Draft
from napari_coseg.results.folder import save_result
from napari_coseg.results.record import RUN_FILE

_MOST_UNSAVED = 3


class SavedCopy:
    """What `write` last stored of `shown`. The threads that save can come in any order."""

    def __init__(self, shown: Shown, write: Callable[[Draft], Any]) -> None:
        self.shown, self._write = shown, write
        self._due = self._written = shown.draft()
        self._lock = threading.Lock()

    def note(self) -> bool:
        """Take in the screen, on the main thread. True if there is something to write."""
        self._due = self.shown.draft()
        return not self._due.same_as(self._written) or self._lock.locked()

    def write(self, _: Any = None) -> bool:
        """Store what was last noted, on any thread. False if that was stored already."""
        with self._lock:
            due = self._due
            if due.same_as(self._written):
                return False
            self._write(due)
            self._written = due
            return True


def unsaved_folder() -> Path:
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data) / "napari-coseg" / "unsaved"


def unsaved_results() -> list[Path]:
    """The newest first."""
    return sorted((path.parent for path in unsaved_folder().glob(f"*/{RUN_FILE}")), reverse=True)


def keep_unsaved(draft: Draft) -> None:
    """Put a result that has no folder of its own where the user can recover it."""
    unsaved_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = unsaved_folder() / datetime.now().astimezone().strftime("%Y-%m-%d %H.%M.%S.%f")
    save_result(draft.result, folder, regions=draft.snapshot.regions)
    for old in unsaved_results()[_MOST_UNSAVED:]:
        shutil.rmtree(old, ignore_errors=True)
