"""What the two dock widgets have in common: a runner, its status, and the scan pickers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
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

from napari_coseg._base.errors import Cancelled
from napari_coseg._base.progress import Progress
from napari_coseg.gui.child import call_in_child
from napari_coseg.gui.display import analysed_boxes, side_by_side
from napari_coseg.gui.forms import button, folded, paragraph, row, tip
from napari_coseg.gui.hooks import layer_data, read_asking
from napari_coseg.gui.pickers import LayerWatch
from napari_coseg.gui.placement import Placement
from napari_coseg.gui.runner import Job, Runner
from napari_coseg.gui.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.warmup import needs_child, prepare_kernels
from napari_coseg.gui.workspace import Workspace


def compute(function: Callable[..., Any], options: Any, progress: Progress) -> Any:
    """Call `function` from a worker; in a child process if it would stall the window."""
    function = partial(function, options=options)
    return (
        call_in_child(function, progress) if needs_child(options) else function(progress=progress)
    )


class Dock(QWidget):
    """Subclasses lay out a body with `lay_out`, and give `run_job`."""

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
            self._warmer.start(self._warm_up())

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

    def run_job(self) -> Job[str]:
        raise NotImplementedError

    def run(self) -> None:
        self.say("")
        self.runner.start(self.run_job())

    def cancel(self) -> None:
        self.runner.cancel()

    def show_both(self) -> Job[None]:
        """Put the two chosen scans side by side, unless the user has switched that off."""
        workspace, shown = self.workspace, self.workspace.shown
        images = [each.image.value for each in self.inputs]
        if workspace.compare.shows(images) or not workspace.compare.wanted:
            return
        check_different(self.inputs)
        if shown is not None and shown.images == images:
            placements, masks = shown.placements, shown.result.masks
            boxes = yield lambda _: analysed_boxes(masks)
        else:
            wholes = [each.whole() for each in self.inputs]
            placements = list(map(Placement, images, wholes, wholes))
            boxes = [np.array([[0] * each.ndim, np.subtract(each.shape, 1)]) for each in wholes]
        yield from side_by_side(workspace, placements, boxes)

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
        runner.succeeded.connect(self.say)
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

    def _warm_up(self) -> Job[None]:
        Dock.warmed_up = True
        try:
            yield prepare_kernels
        except Cancelled:
            Dock.warmed_up = False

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
        self.runner.start(self._open(paths))

    def _open(self, paths: Sequence[str | Path]) -> Job[str]:
        notes: list[str] = []
        for path in paths:
            scan = yield from read_asking(path)
            notes += scan.metadata.get("notes", ())
            for data, settings, kind in (yield partial(lambda scan, _: layer_data(scan), scan)):
                getattr(self.workspace.viewer, f"add_{kind}")(data, **settings)
                yield None
        return "\n".join(notes)
