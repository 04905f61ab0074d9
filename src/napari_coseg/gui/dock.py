"""What the two dock widgets have in common: a runner with its status, and opening files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.gui._napari_compat import require_napari
from napari_coseg.gui.controls.forms import button, paragraph, row, tip
from napari_coseg.gui.hooks import ask_series, layer_data
from napari_coseg.gui.inputs.pickers import LayerWatch
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.running.warmup import prepare_kernels
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.formats.series import SeveralSeriesError
from napari_coseg.scan.read import read_scan


class Dock(QWidget):
    """Subclasses lay out a body with `lay_out`, and give `begin_run`."""

    closed = Signal()
    warmed_up = False  # or under way, in this process

    def __new__(cls, *_: Any, **__: Any) -> Any:
        """In a napari that is too old, the dock holds only a sentence that says so."""
        try:
            require_napari()
        except InputError as error:
            notice = paragraph(str(error))
            notice.setAlignment(Qt.AlignmentFlag.AlignTop)
            notice.setMinimumWidth(250)
            return notice
        return super().__new__(cls)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.workspace = Workspace.of(viewer)
        self.runner = Runner(self)
        self.watch = LayerWatch(self.workspace, self)
        self.inputs = tuple(ScanInputs(self.workspace, self.watch, f"Scan {n}") for n in (1, 2))
        self.run_button = button("Run", "Start with these settings.", self._on_run_button)
        self.cancel_button = button("Cancel", "Stop. Your layers stay as they are.", self.cancel)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.status, self.message = paragraph(), paragraph()
        self._connect_runner()
        self.setAcceptDrops(True)
        self._warmer = Runner(self)
        self._warmer.ended.connect(self._show_state)
        self._warmer.cancelled.connect(partial(setattr, Dock, "warmed_up", False))
        if not Dock.warmed_up:
            Dock.warmed_up = True
            self._warmer.start(prepare_kernels)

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

    def begin_run(self) -> None:
        """Take the inputs, and start the work on the runner."""
        raise NotImplementedError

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

    def _connect_runner(self) -> None:
        runner = self.runner
        runner.started.connect(self._show_state)
        runner.ended.connect(self._show_state)
        runner.progressed.connect(self._show_progress)
        runner.said.connect(self.say)
        runner.failed.connect(self._on_failure)
        runner.cancelled.connect(self._on_cancelled)
        self.watch.used_layer_deleted.connect(runner.cancel)

    def _show_state(self) -> None:
        busy = self.runner.busy
        if not busy:
            self.watch.in_use = []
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

    def _on_cancelled(self) -> None:
        gone = self.watch.deleted_in_use
        self.say(f"Stopped, because {gone[0].name} was deleted." if gone else "Cancelled.")

    def changeEvent(self, event: Any) -> None:
        """Closing a dock only takes its widget out of the window."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.runner.cancel()
            self._warmer.cancel()
            self.closed.emit()
        super().changeEvent(event)

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: Any) -> None:
        """napari's own window leaves folders and TIFFs to other readers."""
        self.open([url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()])
        event.accept()

    def open_button(self) -> QPushButton:
        made = QPushButton("Open…")
        made.setToolTip(tip("Open images upright and with their pixel size. Or drop them here."))
        menu = QMenu(made)
        menu.addAction("Files…", self._ask_for_files)
        menu.addAction("DICOM or OME-Zarr folder…", self._ask_for_folder)
        made.setMenu(menu)
        return made

    def _ask_for_files(self) -> None:
        self.open(QFileDialog.getOpenFileNames(self, "Open images")[0])

    def _ask_for_folder(self) -> None:
        self.open(list(filter(None, [QFileDialog.getExistingDirectory(self, "Open a folder")])))

    def open(self, paths: Sequence[str | Path]) -> None:
        """Add the files as layers, calibrated and upright."""
        notes: list[str] = []

        def open_all() -> None:
            for path in paths:
                self._open(path, None, notes)

        self.runner.do(open_all)

    def _open(self, path: str | Path, series: Any, notes: list[str]) -> None:
        def read(progress: Progress) -> list[Any]:
            progress.report(0.0, f"Reading {Path(path).name}")
            scan = read_scan(path, series)
            notes.extend(scan.notes)
            return layer_data(scan)

        def add(layers: list[Any]) -> str:
            for data, settings, kind in layers:
                getattr(self.workspace.viewer, f"add_{kind}")(data, **settings)
            return "\n".join(notes)

        def ask(error: Exception) -> None:
            if not isinstance(error, SeveralSeriesError):
                raise error
            self._open(path, ask_series(path, error), notes)

        self.runner.start(read, add, recover=ask)
