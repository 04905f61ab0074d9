"""Comparing the findings, as corrected, with a mask that is taken for the truth."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject

from napari_coseg.gui.controls.forms import Form, column, paragraph
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.inputs.pickers import LayerPicker
from napari_coseg.gui.inputs.scan_inputs import labels_on
from napari_coseg.gui.layers.overlays import GREEN, colours, outline_width
from napari_coseg.gui.running.runner import Job
from napari_coseg.results.agreement import agreement_on

_TRUTH = "truth"


class Truth(QObject):
    """`pickers` choose a labels layer for each scan, and `figures` shows the agreement."""

    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        self._workspace, self._runner = dock.workspace, dock.background
        self.pickers = [LayerPicker(dock.workspace, self._can_be_truth, "None") for _ in range(2)]
        self.figures, self._form = paragraph(), Form()
        self._images: list[Image] = []
        for number, picker in enumerate(self.pickers, 1):
            self._form.add(f"Of scan {number}", picker, "A labels layer with the right answer.")
            picker.changed.connect(self._on_pick)
        self.controls = column(self._form)
        self.figures.hide()

    def _can_be_truth(self, layer: Layer) -> bool:
        ours = self._workspace.overlays.of(layer)
        return isinstance(layer, Labels) and (ours is None or ours.kind.startswith(_TRUTH))

    def show_result(self) -> None:
        """The truth of other scans must not be held against these."""
        images = self._workspace.shown.images if self._workspace.shown else []
        for side, picker in enumerate(self.pickers):
            if images[side : side + 1] != self._images[side : side + 1]:
                picker.value = None
            self._form.show_row(picker, side < len(images))
        self._images = images
        self.measure()

    def put(self, truths: Sequence[np.ndarray | None]) -> None:
        """Show a batch's own truth masks, and choose them."""
        workspace, shown = self._workspace, self._workspace.shown
        for side, truth in enumerate(truths):
            if shown and truth is not None:
                with workspace.adding_layers():
                    layer = shown.put(side, _TRUTH, truth, colormap=colours(GREEN))
                workspace.keep(shown.document, [layer])
                self.pickers[side].value = layer

    def _on_pick(self) -> None:
        shown, compare = self._workspace.shown, self._workspace.compare
        for picker, placement in zip(self.pickers, shown.placements if shown else ()):
            if (layer := picker.value) is not None:
                layer.colormap, layer.contour = colours(GREEN), outline_width(placement)
                if placement.image in compare.images:
                    compare.adopt(layer, compare.images.index(placement.image))
                layer.visible = True
        self.measure()

    def measure(self) -> None:
        self._say("")
        if any(picker.value is not None for picker in self.pickers):
            self._runner.do(self._measure)

    def _measure(self) -> Job:
        if (shown := self._workspace.shown) is None:
            return
        revision = shown.document.revision
        truths = {
            side: labels_on(self._workspace, picker.value, placement)
            for side, (picker, placement) in enumerate(zip(self.pickers, shown.placements))
            if picker.value is not None
        }

        def work(_: object) -> str:
            result = revision.result
            return "\n".join(
                f"{result.words.scans[side]} against the truth: "
                f"{agreement_on(result.scans[side], result.findings[side], truth)}"
                for side, truth in truths.items()
            )

        text = yield work
        self._say(text if shown is self._workspace.shown else "")

    def _say(self, text: str) -> None:
        self.figures.setText(text)
        self.figures.setVisible(bool(text))
