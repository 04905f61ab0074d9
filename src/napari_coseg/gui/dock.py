"""What the two dock widgets have in common: runners, a status, and opening files and work."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFileDialog, QMenu, QProgressBar, QSizePolicy, QVBoxLayout, QWidget

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.progress import Progress
from napari_coseg.gui._napari_compat import require_napari
from napari_coseg.gui.controls.forms import button, menu_button, paragraph, row
from napari_coseg.gui.dock_base import DockBase
from napari_coseg.gui.document import SaveState
from napari_coseg.gui.hooks import ask_series, layer_data
from napari_coseg.gui.inputs.brushes import Brushes
from napari_coseg.gui.inputs.restoring import restore, show_restored
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, preselect
from napari_coseg.gui.layers.overlays import OverlayLayer
from napari_coseg.gui.running.runner import Job, Runner
from napari_coseg.gui.running.warmup import prepare_kernels
from napari_coseg.gui.unsaved import describe_unsaved, load_work, unsaved_work
from napari_coseg.scan.formats.series import SeveralSeriesError
from napari_coseg.scan.read import read_scan

_IN_A_MENU = 15


class Dock(DockBase):
    """Subclasses lay out a body with `lay_out`. Deleting an image `in_use` stops the job."""

    closed = Signal()
    other: str  # the other dock's name in napari's menu
    warmed_up = False  # or under way, in this process

    def __new__(cls, *_: object, **__: Any) -> Any:
        """In a napari that is too old, the dock holds only a sentence that says so."""
        try:
            require_napari()
        except InputError as error:
            notice = paragraph(str(error))
            notice.setAlignment(Qt.AlignmentFlag.AlignTop)
            notice.setMinimumWidth(250)
            return notice
        return super().__new__(cls)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self._warmer = Runner(self)
        self.in_use: list[Image] = []
        self.brushes = Brushes(self)
        self.run_button = button("Run", "Start with these settings.", self._on_run_button)
        self.cancel_button = button("Cancel", "Stop. Your layers stay as they are.", self.cancel)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.status, self.message = paragraph(), paragraph()
        self.setAcceptDrops(True)
        for signal in (self.runner.started, self.runner.ended, self._warmer.ended):
            signal.connect(self._show_state)
        for source in (self.runner, self.background, self.workspace.autosaver):
            source.failed.connect(self._on_failure)
        self.runner.progressed.connect(self._show_progress)
        self.runner.said.connect(self.say)
        self.runner.cancelled.connect(self._on_cancelled)
        self.workspace.layers_changed.connect(self._on_layers)
        for each in self.inputs:
            each.seeds.changed.connect(partial(self._keep_given_strokes, each))
        if not Dock.warmed_up:
            self._warmer.do(_warm_up)

    def _keep_given_strokes(self, inputs: ScanInputs) -> None:
        """What is painted on a strokes layer of the user's own is kept like the brushes' work."""
        layer, overlays, kind = inputs.seeds.value, self.workspace.overlays, self.brushes.kind
        ours = overlays.of(layer) or overlays.find(inputs.image.value, kind)
        if isinstance(layer, Labels) and not ours:
            with suppress(InputError):  # Run will say what is wrong with the layers
                place = inputs.canvas()
                if isinstance(layer.data, np.ndarray) and layer.data.shape == place.shape:
                    self.keep([OverlayLayer(place, kind, layer.data, np.array(layer.data), layer)])

    def make_room(self) -> Job:
        """Put away what new scans must not be mixed up with. Gives what to tell the user."""
        yield from ()

    def lay_out(self, body: QWidget) -> None:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        layout.addWidget(body, stretch=1)
        for part in (self.message, self.status, self.bar, row(self.run_button, self.cancel_button)):
            layout.addWidget(part)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(330)
        self.say("")
        self._show_state()

    def sizeHint(self) -> QSize:
        return QSize(340, 560)

    def run(self) -> None:
        self.say("")
        self.runner.do(self.begin_run)

    def _on_run_button(self) -> None:
        self.run()

    def cancel(self) -> None:
        self.runner.cancel()

    def say(self, text: str, is_error: bool = False) -> None:
        self.message.setText(text)
        self.message.setVisible(bool(text))
        self.message.setStyleSheet("border: 1px solid #D55E00; padding: 4px" * is_error)

    def _show_state(self) -> None:
        if not (busy := self.runner.busy):
            self.in_use = []
        self.run_button.setEnabled(not busy)
        self.cancel_button.setEnabled(busy)
        self._show_progress(0.0, "")

    def _show_progress(self, fraction: float, stage: str) -> None:
        lines = [f"{stage or 'Working'}…"] * self.runner.busy
        lines += ["Preparing the solver (slow only the first time)…"] * self._warmer.busy
        self.bar.setValue(round(100 * fraction))
        self.status.setText("\n".join(lines) or "Ready")

    def _on_failure(self, text: str) -> None:
        self.say(text, is_error=True)

    def _on_layers(self) -> None:
        if any(layer not in self.workspace.layers for layer in self.in_use):
            self.cancel()

    def _on_cancelled(self, why: str) -> None:
        gone = [layer.name for layer in self.in_use if layer not in self.workspace.layers]
        self.say(f"Stopped, because {gone[0]} was deleted." if gone else why or "Cancelled.")

    def changeEvent(self, event: QEvent | None) -> None:
        """Closing a dock only takes its widget out of the window."""
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.runner.cancel()
            self._warmer.cancel()
            self.workspace.autosaver.flush()
            self.closed.emit()
        super().changeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event:
            event.setAccepted(bool(_dropped_files(event)))

    def dropEvent(self, event: QDropEvent | None) -> None:
        """napari's own window leaves folders and TIFFs to other readers."""
        if event:
            self.open(_dropped_files(event))
            event.accept()

    def open_button(self) -> QWidget:
        text = "Open images upright and with their pixel size. Or drop them here."
        return menu_button("Open…", text, self._fill_open_menu)

    def _fill_open_menu(self, menu: QMenu) -> None:
        ask_files = partial(QFileDialog.getOpenFileNames, self, "Open images")
        ask_folder = partial(QFileDialog.getExistingDirectory, self, "Open a folder")
        menu.addAction("Files…", lambda: self.open(ask_files()[0]))
        menu.addAction("DICOM or OME-Zarr folder…", lambda: self.open([ask_folder()]))
        self.offer_unsaved(menu)

    def offer_unsaved(self, menu: QMenu) -> None:
        """Add the unsaved work that is not open here to a menu."""
        open_here = [each.saved.unsaved for each in self.workspace.documents]
        for count, folder in enumerate(each for each in unsaved_work() if each not in open_here):
            if count and count % _IN_A_MENU == 0:
                menu = menu.addMenu("Older") or menu
            name = describe_unsaved(folder).replace("&", "&&")
            menu.addAction(f"Unsaved work: {name}", partial(self.open_work, folder))

    def open_work(self, path: str | Path) -> None:
        """Bring back a saved result (its folder or run.json), or unsaved work."""
        self.runner.do(self._open_work, Path(path))

    def _open_work(self, path: Path) -> Job:
        work = yield lambda _: load_work(path)
        if not self.takes(work.task):
            other = self.viewer.window.add_plugin_dock_widget("napari-coseg", self.other)[1]
            return other.open_work(path)
        recovered = path in unsaved_work()
        document = restore(self, self.brushes, work, SaveState(unsaved=path if recovered else None))
        yield from show_restored(self.workspace, document)
        if recovered:
            return f"Recovered your work. {'Save it' if work.result else 'Run uses it'}."
        name = path.name if path.is_dir() else path.parent.name
        return " ".join([f"Loaded {name}. Run repeats it.", *work.notes])

    def open(self, paths: Sequence[str | Path]) -> None:
        """Add the files as layers, calibrated and upright."""
        self.runner.do(self._open, list(filter(None, paths)))

    def _open(self, paths: Sequence[str | Path]) -> Job:
        notes: list[str] = []
        before, made_room = list(self.workspace.layers), None

        def read(path: str | Path, series: Any, progress: Progress) -> list[Any]:
            progress.report(0.0, f"Reading {Path(path).name}")
            notes.extend((scan := read_scan(path, series)).notes)
            return layer_data(scan)

        for path in paths:
            try:
                layers = yield partial(read, path, None)
            except SeveralSeriesError as error:
                layers = yield partial(read, path, ask_series(path, error))
            if any(kind == "image" for *_, kind in layers):
                made_room = (yield from self.make_room()) or made_room
            for data, settings, kind in layers:
                getattr(self.viewer, f"add_{kind}")(data, **settings)
        for each in self.inputs if made_room else ():
            each.image.value = None
        preselect(self.inputs if made_room else (), before)
        return "\n".join(filter(None, [made_room, *notes]))


def _warm_up() -> Job:
    Dock.warmed_up = True
    try:
        yield prepare_kernels
    except Cancelled:
        Dock.warmed_up = False


def _dropped_files(event: QDropEvent) -> list[str]:
    urls = data.urls() if (data := event.mimeData()) else []
    return [url.toLocalFile() for url in urls if url.isLocalFile()]
