"""Each panel's title, and the patient's left and right at its sides.

These are Qt labels over the canvas. napari's text overlays compile shaders and render glyphs when
they are first drawn, which stalls the window for longer than a whole run may.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QLabel

from napari_coseg.gui._napari_compat import canvas_widget
from napari_coseg.gui.layers.geometry import matrix_of
from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.gui.running.runner import delay
from napari_coseg.gui.view.compare import CompareView

_STYLE = "color: white; background: rgba(0, 0, 0, 150); font-size: 15px; padding: 1px 3px"
_PADDING = 4
_TITLE, _LEFT, _RIGHT = (0.5, 0.0), (0.0, 0.5), (1.0, 0.5)  # as shares of the panel


class Captions(QObject):
    def __init__(self, viewer: Any, compare: CompareView) -> None:
        super().__init__(canvas_widget(viewer))
        self._layers, self._dims, self._compare = viewer.layers, viewer.dims, compare
        self._grid, self._camera = viewer.canvas.grid, viewer.scene.camera
        self._labels: list[QLabel] = []
        self._timer = delay(self, 0, self._update)
        layers, dims = self._layers.events, self._dims.events
        for event in (
            *(layers.inserted, layers.removed, layers.reordered, layers.renamed),
            *(dims.order, dims.ndisplay, self._grid.events),
            *(viewer.canvas.events.size, self._camera.events.orientation),
        ):
            event.connect(self._update_soon)
        compare.toggled.connect(self._update_soon)
        self._update_soon()

    @property
    def texts(self) -> list[str]:
        return [label.text() for label in self._labels if not label.isHidden()]

    def _update_soon(self, _: Any = None) -> None:
        self._timer.start()

    def _update(self) -> None:
        canvas: Any = self.parent()
        rows, columns = self._grid.actual_shape(self._layers)
        width, height = canvas.width() // columns, canvas.height() // rows
        captions = list(self._captions())
        self._labels += [_label(canvas) for _ in captions[len(self._labels) :]]
        for label in self._labels[len(captions) :]:
            label.hide()
        for label, ((row, column), text, (across, down)) in zip(self._labels, captions):
            label.setText(label.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width))
            label.adjustSize()
            x = _PADDING + across * (width - label.width() - 2 * _PADDING)
            y = _PADDING + down * (height - label.height() - 2 * _PADDING)
            label.move(round(column * width + x), round(row * height + y))
            label.show()

    def _captions(self) -> Iterator[tuple[tuple[int, int], str, tuple[float, float]]]:
        panels: dict[tuple[int, int], list[Any]] = {}
        for index, layer in enumerate(self._layers):
            layer.events.visible.connect(self._update_soon)
            if hasattr(layer, "rgb") and layer.visible:
                layer.events.scale.connect(self._update_soon)
                layer.events.affine.connect(self._update_soon)
                panel = self._grid.position(index, self._layers)
                panels.setdefault(panel, []).append(layer)
        for panel, images in panels.items():
            if self._grid.enabled and self._compare.on:
                yield panel, layer_title(images[0]), _TITLE
            found = set(map(self._sides, images))
            if len(found) == 1 and self._dims.ndisplay == 2:  # the panel's images agree
                yield from ((panel, *side) for side in zip(found.pop(), (_LEFT, _RIGHT)))

    def _sides(self, image: Any) -> tuple[str, ...]:
        """From the axis label that the reader gave, such as "R→L"."""
        axis = self._dims.order[-1] - (self._dims.ndim - image.ndim)
        if not 0 <= axis < image.ndim or "→" not in image.axis_labels[axis]:
            return ()
        mirrored = (matrix_of(image)[axis, axis] < 0) != (self._camera.orientation[-1] == "left")
        return tuple(image.axis_labels[axis].split("→")[:: -1 if mirrored else 1])


def _label(canvas: Any) -> QLabel:
    label = QLabel(canvas)
    label.setStyleSheet(_STYLE)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    label.ensurePolished()
    return label
