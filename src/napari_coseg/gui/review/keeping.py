"""Keeping a folder in step with the screen, so that no work is lost whenever napari closes."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from qtpy.QtCore import QStandardPaths

from napari_coseg._base.atomic import write_files
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.layers.snapshot import Draft
from napari_coseg.results.folder import save_result
from napari_coseg.results.images import ImageReader, ImageRecord, ImageWriter
from napari_coseg.results.masks import input_name, read_labels
from napari_coseg.results.privacy import Location
from napari_coseg.results.record import RUN_FILE
from napari_coseg.results.runfile import SavedRun
from napari_coseg.results.stored import Stored
from napari_coseg.scan.write import encode_image

STROKES_FILE = "private_strokes.json"
_MOST_UNSAVED = 3


class _StrokesRecord(Stored):
    """The scans that were painted on before any run. Their strokes lie where a result's do."""

    options: dict[str, Any]
    images: list[ImageRecord]
    paths: list[Location]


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
    files = (
        path for name in (RUN_FILE, STROKES_FILE) for path in unsaved_folder().glob(f"*/{name}")
    )
    return sorted((path.parent for path in files), reverse=True)


def keep_unsaved(draft: Draft) -> None:
    """Put a result that has no folder of its own where the user can recover it."""
    with _new_unsaved() as folder:
        save_result(draft.result, folder, regions=draft.snapshot.regions)


def keep_strokes(case: Case, options: CosegOptions) -> None:
    """The same for strokes that have no result yet."""
    writer, files = ImageWriter(), {}
    images = [writer.describe(scan, f"image{n}") for n, scan in enumerate(case.scans, 1)]
    for index, each in enumerate(case.subjects):
        if each.seeds is not None:
            name = input_name("seeds", index, each.scan)
            files[name] = encode_image(name, each.seeds, each.scan)
    with _new_unsaved() as folder:
        paths = [Location.of(path, folder) for path in writer.paths]
        record = _StrokesRecord(options=options.model_dump(), images=images, paths=paths)
        files |= {**writer.copies, STROKES_FILE: record.encode()}
        write_files({folder / name: content for name, content in files.items()})


def load_strokes(folder: Path) -> SavedRun:
    record, subjects = _StrokesRecord.read(folder / STROKES_FILE), []
    for index, image in enumerate(record.images):
        scan = ImageReader(folder, record.paths).rebuild(image, f"image {index + 1}")
        path = folder / input_name("seeds", index, scan)
        subjects.append(Subject(scan, seeds=read_labels(path, scan) if path.exists() else None))
    return SavedRun(Case(tuple(subjects)), CosegOptions(**record.options))


@contextmanager
def _new_unsaved() -> Iterator[Path]:
    """A folder to write. Once that has succeeded, the oldest makes way."""
    unsaved_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    yield unsaved_folder() / datetime.now().astimezone().strftime("%Y-%m-%d %H.%M.%S.%f")
    for old in unsaved_results()[_MOST_UNSAVED:]:
        shutil.rmtree(old, ignore_errors=True)
