"""Buttons for a task that learns from one painted image."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QMenu, QPushButton

from napari_coseg.coseg.object.model.model import strokes_from_mask
from napari_coseg.gui.controls.forms import button, row, tip
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.review.brushes import Brushes
from napari_coseg.gui.review.chosen import labels_on
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.workspace import Workspace


class ExampleButtons(QObject):
    def __init__(
        self,
        workspace: Workspace,
        runner: Runner,
        setup: Setup,
        brushes: Brushes,
        apply_to_folder: Callable[[], None],
    ) -> None:
        super().__init__(setup)
        self._workspace, self._runner = workspace, runner
        self._setup, self._brushes = setup, brushes
        from_mask = QPushButton("Paint from a mask")
        from_mask.setToolTip(tip("Use a full mask of the first image in place of strokes."))
        self._menu = QMenu(from_mask)
        self._menu.aboutToShow.connect(self._fill_menu)
        from_mask.setMenu(self._menu)
        self.apply = button(
            "Apply to a folder…", "Find what you have painted in many images.", apply_to_folder
        )
        self.native = row(from_mask, self.apply)
        setup.changed.connect(self._show_if_relevant)
        self._show_if_relevant()

    def _show_if_relevant(self) -> None:
        self.native.setHidden(not self._setup.task.finds_foreground)

    def _fill_menu(self) -> None:
        self._menu.clear()
        for layer in self._workspace.layers:
            if isinstance(layer, Labels) and layer is not self._setup.inputs[0].seeds.value:
                self._menu.addAction(layer.name.replace("&", "&&"), partial(self.paint_from, layer))
        if self._menu.isEmpty():
            hint: Any = self._menu.addAction("Open a mask as a labels layer first")
            hint.setEnabled(False)

    def paint_from(self, mask: Any) -> None:
        """Everything in the mask layer is object, and the rest background."""
        self._runner.do(self._paint_from, mask)

    def _paint_from(self, mask: Any) -> str:
        inputs = self._setup.inputs[0]
        placement = inputs.snapshot().placement()
        strokes = strokes_from_mask(labels_on(self._workspace, mask, placement))
        self._brushes.paint(inputs, strokes, placement)
        return f"{placement.image.name} is painted from {mask.name}."
