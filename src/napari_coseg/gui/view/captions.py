"""What is written over a canvas: titles, the patient's sides, slice numbers, and a frame or cross.

Qt draws these. napari's text overlays compile shaders and render glyphs when they are first drawn,
which stalls the window for longer than a whole run may.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, QLineF, QMarginsF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_coseg.gui.layers.overlays import CYAN
from napari_coseg.gui.view.sliders import own_slice
from napari_coseg.scan.layers import matrix_of

_Align = Qt.AlignmentFlag
_TITLE, _SLICE = _Align.AlignHCenter | _Align.AlignTop, _Align.AlignHCenter | _Align.AlignBottom
_SIDES = _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignRight | _Align.AlignVCenter
_PADDING, _CLEARANCE = 6, 12  # pixels: around a text, and around what a frame or cross points at


class Captions(QWidget):
    """Covers the canvas, and lets the mouse through.

    `title` gives an image's title, and `frame` the corners of a box in the world to frame, or None.

    Attributes
    ----------
    cross
        Whether to mark the point that the sliders meet in.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        canvas: QWidget,
        title: Callable[[Image], str],
        frame: Callable[[], np.ndarray | None],
    ) -> None:
        super().__init__(canvas)
        self.cross, self._frame = False, frame
        self._layers, self._dims, self._title = viewer.layers, viewer.dims, title
        self._grid, self._camera = viewer.canvas.grid, viewer.scene.camera
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setGeometry(canvas.rect())
        canvas.installEventFilter(self)
        self._dims.events.point.connect(self._on_point)
        self.show()

    def eventFilter(self, canvas: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(canvas.rect())
        return False

    def _on_point(self, _: object) -> None:
        """Whatever else changes the captions redraws the canvas, and them with it."""
        self.update()

    @property
    def texts(self) -> list[str]:
        return [text for images in self._panels().values() for text, _ in self._captions(images)]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        rows, columns = self._grid.actual_shape(self._layers)
        width, height = self.width() / columns, self.height() / rows
        with QPainter(self) as painter:
            for (row, column), images in self._panels().items():
                panel = QRectF(column * width, row * height, width, height)
                painter.setClipRect(panel)
                if self._dims.ndisplay == 2:
                    self._draw_marks(painter, panel)
                for text, place in self._captions(images):
                    _write(painter, panel - QMarginsF(*[_PADDING] * 4), text, place)

    def _panels(self) -> dict[tuple[int, int], list[Layer]]:
        panels: dict[tuple[int, int], list[Layer]] = {}
        for index, layer in enumerate(self._layers):
            if hasattr(layer, "rgb") and layer.visible:
                images = panels.setdefault(self._grid.position(index, self._layers), [])
                if layer.blending != "additive" and self._title(layer):
                    images.clear()  # it covers them
                images.append(layer)
        return panels

    def _captions(self, images: list[Image]) -> Iterator[tuple[str, Qt.AlignmentFlag]]:
        if title := self._title(images[0]):
            yield title, _TITLE
        if self._dims.ndisplay == 3:
            return
        if len(sides := set(map(self._sides, images))) == 1:  # the panel's images agree
            yield from zip(sides.pop(), _SIDES)
        slices = {own_slice(image, self._dims) for image in images[: 1 if title else None]}
        if len(slices) == 1 and (found := slices.pop()):
            yield f"slice {found.number} of {found.total}", _SLICE

    def _sides(self, image: Image) -> tuple[str, ...]:
        """From the axis label that the reader gave, such as "R→L"."""
        axis = self._dims.order[-1] - (self._dims.ndim - image.ndim)
        if not 0 <= axis < image.ndim or "→" not in image.axis_labels[axis]:
            return ()
        mirrored = (matrix_of(image)[axis, axis] < 0) != (self._camera.orientation[-1] == "left")
        return tuple(image.axis_labels[axis].split("→")[:: -1 if mirrored else 1])

    def _draw_marks(self, painter: QPainter, panel: QRectF) -> None:
        dims, camera = self._dims, self._camera
        signs = np.where(np.isin(list(map(str, camera.orientation[1:])), ("up", "left")), -1, 1)

        def on_screen(position: ArrayLike) -> QPointF:
            away = np.array(position)[list(dims.displayed)] - camera.center[1:]
            return panel.center() + QPointF(*(away * signs * camera.zoom)[::-1])

        painter.setPen(QPen(QColor(CYAN), 1))
        if (box := self._frame()) is not None:
            hidden = list(dims.not_displayed)
            if (np.abs(np.clip(dims.point, *box) - dims.point)[hidden] < 1e-6).all():
                frame = QRectF(*map(on_screen, box)).normalized() + QMarginsF(*[_CLEARANCE] * 4)
                painter.drawRoundedRect(frame, _CLEARANCE, _CLEARANCE)
        if self.cross:
            centre = on_screen(dims.point)
            painter.setOpacity(0.5)
            for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
                painter.drawLine(QLineF(centre + way * _CLEARANCE, centre + way * 4000))
            painter.setOpacity(1)


def _write(painter: QPainter, area: QRectF, text: str, place: Qt.AlignmentFlag) -> None:
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(area.width()))
    behind = painter.boundingRect(area, place, text) + QMarginsF(3, 1, 3, 1)
    painter.fillRect(behind, QColor(0, 0, 0, 150))
    painter.setPen(QColor("white"))
    painter.drawText(area, place, text)
