"""What the two dock widgets have in common: runners, a status, and opening files and work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFileDialog, QMenu, QProgressBar, QSizePolicy, QVBoxLayout, QWidget

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.progress import Progress
from napari_coseg.gui._napari_compat import require_napari
from napari_coseg.gui.controls.forms import button, menu_button, paragraph, row
from napari_coseg.gui.document import Document
from napari_coseg.gui.hooks import ask_series, layer_data
from napari_coseg.gui.inputs.brushes import Brushes
from napari_coseg.gui.inputs.restoring import open_work
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Job, Runner
from napari_coseg.gui.running.warmup import prepare_kernels
from napari_coseg.gui.unsaved import SavedWork, describe_unsaved, unsaved_work
from napari_coseg.gui.view.navigation import show_side_by_side
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.formats.series import SeveralSeriesError
from napari_coseg.scan.read import read_scan


class Dock(QWidget):
    """Subclasses lay out a body with `lay_out`, and give the methods that are left open here.

    Attributes
    ----------
    runner, background
        For jobs that the user waits for, and for those that only bring a view up to date.
    in_use
        The images of the job that is on. Deleting one stops it.
    """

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
        super().__init__()
        self.workspace = Workspace.of(viewer)
        self.runner, self.background, self._warmer = Runner(self), Runner(self), Runner(self)
        self.in_use: list[Image] = []
        self.inputs = tuple(ScanInputs(self.workspace, self, f"Scan {n}") for n in (1, 2))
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
        if not Dock.warmed_up:
            self._warmer.do(_warm_up)

    @property
    def chosen(self) -> Sequence[ScanInputs]:
        """The inputs that a run would take."""
        return self.inputs[:1] if self.inputs[1].image.value is None else self.inputs

    @property
    def settings(self) -> tuple[str, dict[str, Any]]:
        """The name of the chosen task or tool, and its options."""
        raise NotImplementedError

    def takes(self, task: str) -> bool:
        """Whether work of this task or tool is this dock's, and not the other's."""
        raise NotImplementedError

    def other_dock(self) -> Dock:
        """It is opened if need be."""
        return self.workspace.viewer.window.add_plugin_dock_widget("napari-coseg", self.other)[1]

    def take_up(self, work: SavedWork) -> Sequence[ScanInputs]:
        """Set the controls for saved work, and give the inputs that its scans go into."""
        raise NotImplementedError

    def begin_run(self) -> Job:
        raise NotImplementedError

    def prepare_view(self) -> None:
        """Put the chosen scans side by side, unless the user has switched that off."""
        workspace, images = self.workspace, [each.image.value for each in self.chosen]
        if workspace.compare.wanted and not workspace.compare.shows(images):
            check_different(self.chosen)
            wholes = [each.whole() for each in self.chosen]
            show_side_by_side(workspace, list(map(Placement, images, wholes, wholes)))

    def keep(self, layers: Sequence[Layer | None]) -> None:
        """Autosave what the user paints on these overlays of the chosen scans."""
        sources = [each.canvas_source() for each in self.chosen]
        self.workspace.keep(Document.on(sources, *self.settings), layers)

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
        for folder in (each for each in unsaved_work() if each not in open_here):
            name = describe_unsaved(folder).replace("&", "&&")
            menu.addAction(f"Unsaved work: {name}", partial(self.open_work, folder))

    def open_work(self, path: str | Path) -> None:
        """Bring back a saved result (its folder or run.json), or unsaved work."""
        self.runner.do(open_work, self, Path(path))

    def open(self, paths: Sequence[str | Path]) -> None:
        """Add the files as layers, calibrated and upright."""
        self.runner.do(self._open, list(filter(None, paths)))

    def _open(self, paths: Sequence[str | Path]) -> Job:
        notes: list[str] = []

        def read(path: str | Path, series: Any, progress: Progress) -> list[Any]:
            progress.report(0.0, f"Reading {Path(path).name}")
            notes.extend((scan := read_scan(path, series)).notes)
            return layer_data(scan)

        for path in paths:
            try:
                layers = yield partial(read, path, None)
            except SeveralSeriesError as error:
                layers = yield partial(read, path, ask_series(path, error))
            for data, settings, kind in layers:
                getattr(self.workspace.viewer, f"add_{kind}")(data, **settings)
        return "\n".join(notes)


def _warm_up() -> Job:
    Dock.warmed_up = True
    try:
        yield prepare_kernels
    except Cancelled:
        Dock.warmed_up = False


def _dropped_files(event: QDropEvent) -> list[str]:
    urls = data.urls() if (data := event.mimeData()) else []
    return [url.toLocalFile() for url in urls if url.isLocalFile()]
