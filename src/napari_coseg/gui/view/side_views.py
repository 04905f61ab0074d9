"""The two planes that the canvas does not show, through the point where the sliders meet.

napari-orthogonal-views does not support the napari that we need, so each is a plain napari viewer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from napari.components import Dims, ViewerModel
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_coseg.gui._napari_compat import ExtraViewer, remove_in_own_context
from napari_coseg.gui.running.runner import delay
from napari_coseg.gui.view.captions import Captions
from napari_coseg.gui.view.clicks import on_click

_LOOKS = ("contrast_limits", "gamma", "colormap", "opacity", "contour", "visible")
_SETTLE_MS = 20


class SideViews(QWidget):
    """`source` gives the layers to show, and `frame` is as for `Captions`."""

    def __init__(
        self,
        dims: Dims,
        source: Callable[[], Sequence[Layer]],
        frame: Callable[[], np.ndarray | None],
    ) -> None:
        super().__init__()
        self._dims, self._source = dims, source
        self._originals: list[tuple[Any, Any, Any]] = []
        self.viewers = ViewerModel(), ViewerModel()
        self._timer = delay(self, _SETTLE_MS, self._follow)
        self._following = False
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for viewer in self.viewers:
            view = ExtraViewer(viewer)
            view.dims.hide()
            remove_in_own_context(viewer, view.canvas.native)
            layout.addWidget(view)
            Captions(viewer, view.canvas.native, lambda _: "", frame).cross = True
            viewer.dims.events.point.connect(self._on_scrolled)
            viewer.canvas.events.size.connect(self._fit)
            viewer.mouse_drag_callbacks.append(on_click(self._go_to))
        self.setMinimumHeight(200)
        for event in (dims.events.point, dims.events.order):
            event.connect(self.follow_soon)

    def follow_soon(self, _: object = None) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def showEvent(self, event: QShowEvent | None) -> None:
        self.follow_soon()

    def _follow(self) -> None:
        if not self.isVisible():
            return
        self._following = True
        layers, dims = self._source(), self._dims
        refit = self._copy(layers)
        planes = [axis for axis in range(dims.ndim)[-3:] if axis != dims.order[-3:][0]]
        for viewer, hidden in zip(self.viewers, planes):
            for original, copy in zip(layers, viewer.layers):
                for name in _LOOKS:
                    if hasattr(copy, name) and getattr(copy, name) != getattr(original, name):
                        setattr(copy, name, getattr(original, name))
                copy.refresh(extent=False)
            if layers and viewer.dims.ndim == dims.ndim:
                upright = [axis for axis in range(dims.ndim)[-3:] if axis != hidden]
                order = (*range(dims.ndim - 3), hidden, *upright)
                refit |= order != viewer.dims.order
                viewer.dims.order, viewer.dims.point = order, dims.point
        if refit:
            self._fit()
        self._following = False

    def _copy(self, layers: Sequence[Layer]) -> bool:
        """The copies share their data with the originals. True if they had to be made anew."""
        state = [(each, id(each.data), each.extent.world.tolist()) for each in layers]
        if state == self._originals:
            return False
        self._originals = state
        for viewer in self.viewers:
            if viewer.layers:  # clearing collects all garbage, even where there is no layer
                viewer.layers.clear()
            for layer in layers:
                layer.events.connect(self.follow_soon)
                data, settings, _ = layer.as_layer_data_tuple()
                viewer.add_layer(type(layer)(data, **settings))
            viewer.layers.selection.clear()  # so that no brush is in hand here
        return True

    def _fit(self, _: object = None) -> None:
        for viewer in self.viewers:
            viewer.fit_to_view()

    def _go_to(self, event: Event) -> None:
        if len(event.position) == self._dims.ndim:
            self._dims.point = event.position

    def _on_scrolled(self, event: Event) -> None:
        if not self._following and len(event.value) == self._dims.ndim:
            self._dims.point = event.value
