"""What the two dock widgets have in common: a runner, its status, and the scan pickers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from napari_coseg._base.progress import Progress
from napari_coseg.gui.controls.forms import button, folded, paragraph, row, tip
from napari_coseg.gui.hooks import ask_series, layer_data
from napari_coseg.gui.inputs.pickers import LayerWatch
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.running.child import call_in_child
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.running.warmup import needs_child, prepare_kernels
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.formats.series import SeveralSeriesError
from napari_coseg.scan.read import read_scan


def compute(function: Callable[..., Any], options: Any, progress: Progress) -> Any:
    """Call `function` from a worker; in a child process if it would stall the window."""
    function = partial(function, options=options)
    return (
        call_in_child(function, progress) if needs_child(options) else function(progress=progress)
    )


class Dock(QWidget):
    """Subclasses lay out a body with `lay_out`, and give `begin_run`."""

    closed = Signal()
    warmed_up = False  # or under way, in this process

    def __init__(self, viewer: Any, second_scan: str = "Choose a layer") -> None:
        super().__init__()
        self.workspace = Workspace.of(viewer)
        self.runner = Runner(self)
        self.watch = LayerWatch(self.workspace, self)
        self.inputs = (
            ScanInputs(self.workspace, self.watch, 0),
            ScanInputs(self.workspace, self.watch, 1, second_scan),
        )
        self.extent = ComboBox(choices=[("Whole volume", False), ("Current slice", True)])
        self.run_button = button("Run", "Start with these settings.", self.run)
        self.cancel_button = button("Cancel", "Stop. Your layers stay as they are.", self.cancel)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.status, self.message = paragraph(), paragraph()
        self._in_use: list[Any] = []
        self._why_stopped = ""
        self._connect_runner()
        self.watch.compare_toggled.connect(self._join_panels)
        self._warmer = Runner(self)
        self._warmer.ended.connect(self._show_state)
        if not Dock.warmed_up:
            Dock.warmed_up = True
            self._warmer.cancelled.connect(partial(setattr, Dock, "warmed_up", False))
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

    def optional_inputs(self, *more: Any) -> QWidget:
        """A folded section, whose title tells when something in it is chosen."""
        self.input_tabs = QTabWidget()
        for number, each in enumerate(self.inputs, 1):
            each.form.setContentsMargins(4, 4, 4, 4)
            each.changed.connect(self._count_inputs)
            self.input_tabs.addTab(each.form, f"Scan {number}")
        self._optional = folded("", self.input_tabs, *more)
        self._count_inputs()
        return self._optional

    def _count_inputs(self) -> None:
        count = sum(len(each.layers) for each in self.inputs)
        self._optional.setText("Masks and more inputs" + f" ({count} chosen)" * bool(count))

    def begin_run(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        self.say("")
        self.runner.do(self.begin_run)

    def cancel(self) -> None:
        self.runner.cancel()

    def _join_panels(self) -> None:
        for each in self.inputs:
            each.join_panel()

    def using(self, layers: Sequence[Any]) -> None:
        """Stop the job that is on if one of these layers is deleted."""
        self._in_use = list(layers)

    def say(self, text: str | None, is_error: bool = False) -> None:
        if text is not None:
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
        self.watch.changed.connect(self._check_inputs)

    def _show_state(self) -> None:
        busy = self.runner.busy
        self._in_use, self._why_stopped = self._in_use * busy, self._why_stopped * busy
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
        self.say(self._why_stopped or "Cancelled.")

    def _check_inputs(self) -> None:
        for layer in self._in_use:
            if layer not in self.workspace.layers:
                self._why_stopped = f"Stopped, because {layer.name} was deleted."
                self.runner.cancel()

    def changeEvent(self, event: Any) -> None:
        """Closing a dock only takes its widget out of the window."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.runner.cancel()
            self._warmer.cancel()
            self.closed.emit()
        super().changeEvent(event)

    def open_button(self) -> QPushButton:
        made = QPushButton("Open…")
        made.setToolTip(tip("Open NIfTI, DICOM, NRRD, MHA, TIFF, PNG or JPEG with its voxel size."))
        menu = QMenu(made)
        menu.addAction("Files…", self._ask_for_files)
        menu.addAction("DICOM folder…", self._ask_for_folder)
        made.setMenu(menu)
        return made

    def _ask_for_files(self) -> None:
        self.open(QFileDialog.getOpenFileNames(self, "Open scans")[0])

    def _ask_for_folder(self) -> None:
        self.open(list(filter(None, [QFileDialog.getExistingDirectory(self, "Open a series")])))

    def open(self, paths: Sequence[str | Path]) -> None:
        """Add the files as layers, calibrated and upright."""
        notes: list[str] = []
        for path in paths:
            self._open(path, None, notes)

    def _open(self, path: str | Path, series: Any, notes: list[str]) -> None:
        def read(_: Progress) -> list[Any]:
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
