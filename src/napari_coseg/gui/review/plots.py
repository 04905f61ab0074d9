"""Small line plots, drawn with Qt alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

_Align = Qt.AlignmentFlag


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str


class Plot(QWidget):
    """Curves on shared axes, with a title, a legend and an optional marked x."""

    def __init__(self, height: int = 110) -> None:
        super().__init__()
        self.setFixedHeight(height)
        self.show_curves("", [])

    def show_curves(
        self,
        title: str,
        curves: Sequence[Curve],
        x_label: str = "",
        y_range: tuple[float, float] | None = None,
        mark: float | None = None,
    ) -> None:
        self.title, self.curves, self.mark = title, [c for c in curves if len(c.x)], mark
        self._x_label, self._y_range = x_label, y_range
        self.update()

    def paintEvent(self, event: Any) -> None:
        if not self.curves:
            return
        line = self.fontMetrics().height()
        frame = QRectF(self.rect()).adjusted(1, line + 1, -1, -line - 1)
        x_range = _extent([curve.x for curve in self.curves])
        y_range = self._y_range or _extent([curve.y for curve in self.curves])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_axes(painter, frame, x_range)
            if self.mark is not None:
                x = float(np.interp(self.mark, x_range, (frame.left(), frame.right())))
                painter.setPen(QPen(painter.pen().color(), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QPointF(x, frame.top()), QPointF(x, frame.bottom()))
            for index, curve in enumerate(self.curves):
                xs = np.interp(curve.x, x_range, (frame.left(), frame.right()))
                ys = np.interp(curve.y, y_range, (frame.bottom(), frame.top() + 2))
                painter.setPen(QPen(QColor(curve.colour), 1.6))
                painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in zip(xs, ys)]))
                legend = frame.adjusted(0, index * line, -4, 0)
                painter.drawText(legend, _Align.AlignRight | _Align.AlignTop, curve.label)

    def _draw_axes(self, painter: QPainter, frame: QRectF, x_range: tuple[float, float]) -> None:
        whole = QRectF(self.rect())
        painter.setPen(QColor("gray"))
        painter.drawRect(frame)
        painter.setPen(self.palette().windowText().color())
        painter.drawText(whole, _Align.AlignLeft | _Align.AlignTop, self.title)
        for side, text in (
            (_Align.AlignLeft, f"{x_range[0]:.3g}"),
            (_Align.AlignHCenter, self._x_label),
            (_Align.AlignRight, f"{x_range[1]:.3g}"),
        ):
            painter.drawText(whole, side | _Align.AlignBottom, text)


def _extent(arrays: list[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate(arrays)
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1
