"""The histograms that explain a result."""

from __future__ import annotations

import weakref
from collections.abc import Callable

from qtpy.QtGui import QPaintEvent, QPixmap
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.layers.overlays import ORANGE, SKY
from napari_coseg.gui.running.runner import Job
from napari_coseg.results.overlays import lambda_curve_png
from napari_coseg.results.plots import encode_plot, new_axes

_SIZE = 300, 190


class HistogramPlots(QWidget):
    """`pictures` hold the histograms before and after, and any curve of automatic lambda."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock, self.pictures = dock, [QLabel(), QLabel(), QLabel()]
        self._plotted: Callable[[], CosegResult | None] = lambda: None
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for picture in self.pictures:
            layout.addWidget(picture)
        self.setToolTip(
            tip(
                "Share of pixels, on a log scale. Where one scan's curve stands above the "
                "other's before, its extra pixels are left over, and the two agree after."
            )
        )

    def paintEvent(self, event: QPaintEvent | None) -> None:
        """Plotting takes most of a second, so it waits until the plots can be seen."""
        if (shown := self._dock.workspace.shown) and shown.automatic is not self._plotted():
            self._plotted = weakref.ref(shown.automatic)
            self._dock.background.do(self._draw, shown.automatic)

    def show_result(self) -> None:
        self.update()

    def _draw(self, result: CosegResult) -> Job:
        for label, png in zip(self.pictures, (yield lambda _: _plots(result))):
            (picture := QPixmap()).loadFromData(png)
            label.setPixmap(picture.scaledToWidth(_SIZE[0]) if png else picture)


def _plots(result: CosegResult) -> list[bytes]:
    histograms, names, plots = result.histograms, list(result.words.scans), []
    if len(result.case.subjects) == 1:
        names[1] = "Expected"
    for title, shares in (
        ("Before: all analysed pixels", histograms.before),
        ("After: the foregrounds", histograms.after),
    ):
        axes = new_axes(_SIZE, title=title, xlabel=histograms.quantity.split(",")[0])
        for name, heights, colour in zip(names, shares, (ORANGE, SKY)):
            axes.plot(histograms.centres, heights, label=name, color=colour)
        axes.set(ylim=(1e-6, 1), yscale="log")
        axes.legend()
        plots.append(encode_plot(axes, "png"))
    return [*plots, lambda_curve_png(result.lambda_curve) if result.lambda_curve else b""]
