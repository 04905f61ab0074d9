"""The histograms that explain a result, drawn with Qt alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.layers.companions import ORANGE, SKY

_Align = Qt.AlignmentFlag
_X_TITLE = _Align.AlignHCenter | _Align.AlignBottom | Qt.TextFlag.TextWordWrap
_RAREST_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str


class Plot(QWidget):
    """Curves on shared axes, with a title, a legend and an optional marked x."""

    def __init__(self, height: int = 135) -> None:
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
        title = self.fontMetrics().boundingRect(self.rect(), _X_TITLE, self._x_label).height()
        frame = QRectF(self.rect()).adjusted(1, line + 1, -1, -line - title - 1)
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
        below = QRectF(frame.bottomLeft(), whole.bottomRight())
        painter.drawText(below, _Align.AlignLeft | _Align.AlignTop, f"{x_range[0]:.3g}")
        painter.drawText(below, _Align.AlignRight | _Align.AlignTop, f"{x_range[1]:.3g}")
        painter.drawText(below, _X_TITLE, self._x_label)


class HistogramPlots(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after, self.lambda_curve = Plot(), Plot(), Plot()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for plot in (self.before, self.after, self.lambda_curve):
            layout.addWidget(plot)
        self.setToolTip(
            tip(
                "Share of pixels, on a log scale. Where one scan's curve stands above the "
                "other's before, its extra pixels are left over, and the two agree after."
            )
        )

    def show_result(self, result: CosegResult) -> None:
        histograms, names = result.histograms, list(result.words.scans)
        if len(result.case.subjects) == 1:
            names[1] = "Expected"
        before, after = (
            np.log10(np.maximum(shares, _RAREST_SHARE))
            for shares in (histograms.before, histograms.after)
        )
        limits = np.log10(_RAREST_SHARE), max(float(before.max(initial=-5)), -5)
        for plot, title, heights in (
            (self.before, "Before: all analysed pixels", before),
            (self.after, "After: the foregrounds", after),
        ):
            curves = map(Curve, names, [histograms.centres] * 2, heights, (ORANGE, SKY))
            plot.show_curves(title, list(curves), histograms.quantity.split(",")[0], limits)
        self.lambda_curve.setVisible(bool(result.lambda_curve))
        if result.lambda_curve:
            weights, scores = np.array(result.lambda_curve).T
            curve, best = Curve("", np.log10(weights), scores, ORANGE), weights[scores.argmax()]
            title = f"Mutual information: best at lambda {best:.3g}"
            self.lambda_curve.show_curves(title, [curve], "log10 lambda", mark=np.log10(best))


def _extent(arrays: list[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate(arrays)
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1
