"""Buttons for a task that learns from one painted image."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from napari.layers import Labels
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QMenu

from napari_coseg.coseg.object.model.examples import strokes_from_mask
from napari_coseg.gui.controls.forms import button, menu_button, row
from napari_coseg.gui.inputs.scan_inputs import labels_on
from napari_coseg.gui.inputs.setup import Setup


class ExampleButtons(QObject):
    def __init__(self, setup: Setup, apply_to_folder: Callable[[], None]) -> None:
        super().__init__(setup)
        self._setup, self._workspace = setup, setup.workspace
        text = "Use a full mask of the first image in place of strokes."
        from_mask = menu_button("Paint from a mask", text, self._fill_menu)
        self.apply = button(
            "Apply to a folder…", "Find what you have painted in many images.", apply_to_folder
        )
        self.native = row(from_mask, self.apply)
        setup.changed.connect(self._show_if_relevant)
        self._show_if_relevant()

    def _show_if_relevant(self) -> None:
        self.native.setHidden(not self._setup.task.finds_foreground)

    def _fill_menu(self, menu: QMenu) -> None:
        for layer in self._workspace.layers:
            if isinstance(layer, Labels) and layer is not self._setup.inputs[0].seeds.value:
                menu.addAction(layer.name.replace("&", "&&"), partial(self.paint_from, layer))
        if menu.isEmpty() and (hint := menu.addAction("Open a mask as a labels layer first")):
            hint.setEnabled(False)

    def paint_from(self, mask: Labels) -> None:
        """Everything in the mask layer is object, and the rest background."""
        self._setup.dock.runner.now(self._paint_from, mask)

    def _paint_from(self, mask: Labels) -> str:
        inputs = self._setup.inputs[0]
        placement = inputs.snapshot().placement()
        strokes = strokes_from_mask(labels_on(self._workspace, mask, placement))
        self._setup.dock.brushes.paint(inputs, strokes, placement)
        return f"{placement.image.name} is painted from {mask.name}."
