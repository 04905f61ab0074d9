"""What the widgets and `add_result` share in one viewer."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from psygnal import Signal

from napari_coseg.gui._napari_compat import canvas_widget, drop_brush_box, require_napari
from napari_coseg.gui.layers.companions import ORANGE, Companions, Labels, colours
from napari_coseg.gui.layers.geometry import grid_shape, shown_index
from napari_coseg.gui.layers.history import History
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.gui.view.captions import Captions
from napari_coseg.gui.view.clicks import on_click
from napari_coseg.gui.view.compare import CompareView
from napari_coseg.gui.view.sliders import Sliders

TITLE_KEY = "coseg_title"
"""In `layer.metadata`: the title of its panel while it covers the scan."""

_WORKSPACES: weakref.WeakKeyDictionary[Any, Workspace] = weakref.WeakKeyDictionary()


def unwrapped(thing: Any) -> Any:
    """napari hands plugins proxies of its viewer and layers, which have no lasting identity."""
    return getattr(thing, "__wrapped__", thing)


class Workspace:
    """The companions, the corrections, the Compare view and the latest result of one viewer."""

    result_shown = Signal()
    clicked = Signal(object)  # the mouse event, unless a tool is in hand

    @staticmethod
    def of(viewer: Any) -> Workspace:
        require_napari()
        viewer = unwrapped(viewer)
        if viewer not in _WORKSPACES:
            _WORKSPACES[viewer] = Workspace(viewer)
        return _WORKSPACES[viewer]

    def __init__(self, viewer: Any) -> None:
        self.viewer = weakref.proxy(viewer)
        self.layers, self.dims = viewer.layers, viewer.dims
        self.companions, self.history = Companions(viewer), History()
        self.compare, self.sliders = CompareView(viewer, self.companions), Sliders(viewer)
        self.shown: Shown | None = None
        self.framed: tuple[Placement, np.ndarray] | None = None  # a box that stands out
        self.has_window = hasattr(viewer, "window")
        canvas = canvas_widget(viewer)
        self.captions = Captions(viewer, canvas, self._title, self.frame) if canvas else None
        drop_brush_box(viewer)
        self.layers.events.removed.connect(self._on_removed)
        self.compare.toggled.connect(self._on_compare)
        viewer.mouse_drag_callbacks.insert(0, self._pass_brush)
        viewer.mouse_drag_callbacks.append(on_click(self._on_click))
        # The first labels layer imports pandas, which would stall the first run by a second.
        Labels(np.zeros((2, 2), np.uint8), colormap=colours(ORANGE))

    def forget_result(self) -> None:
        if self.shown is not None:
            self.shown.detach()
        self.shown = None
        self.result_shown.emit()

    def _on_removed(self, _: Any) -> None:
        """Once nothing of a result is left, its figures would pass for those of the next scans."""
        shown = self.shown
        if shown and not any(each in self.layers for each in shown.images + shown.findings_layers):
            self.forget_result()

    def _on_compare(self, on: bool) -> None:
        self.sliders.follow(self.compare.images[0] if on else None)

    def _title(self, image: Any) -> str:
        for each in reversed(self.companions.on(image)):
            if each.layer.visible and each.layer.opacity and each.layer.metadata.get(TITLE_KEY):
                return each.layer.metadata[TITLE_KEY]
        if not self.compare.on:
            return ""
        if self.shown and image in self.shown.images:
            role = self.shown.automatic.words.scans[self.shown.images.index(image)]
            return f"{role}: {layer_title(image)}"
        return layer_title(image)

    def frame(self) -> np.ndarray | None:
        if self.framed is None or self.framed[0].image not in self.layers:
            return None
        return self.framed[0].world_box(self.framed[1], self.dims)

    def to_console(self, **variables: Any) -> None:
        if self.has_window:
            self.viewer.update_console(variables)

    def _on_click(self, event: Any) -> None:
        panning = getattr(self.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"
        if panning and self.dims.ndisplay == 2 and len(event.position) == self.dims.ndim:
            if self.captions and self.captions.cross:
                self.dims.point = event.position
            self.clicked.emit(event)

    def _pass_brush(self, viewer: Any, event: Any) -> None:
        """napari paints the selected layer, so on a press select its twin under the cursor."""
        held = self.companions.of(self.layers.selection.active)
        if held is None or held.layer.mode not in ("paint", "erase", "fill"):
            return
        for image in reversed(self.layers):
            twin = self.companions.find(image, held.kind)
            if twin and self.is_under(image, event):
                if twin is not held:
                    twin.layer.visible = True  # first, because this resets the mode
                    for name in ("selected_label", "brush_size", "n_edit_dimensions", "mode"):
                        setattr(twin.layer, name, getattr(held.layer, name))
                    self.layers.selection.active = twin.layer
                return

    def is_under(self, image: Any, event: Any) -> bool:
        """Whether a mouse event is on this image."""
        grid = self.viewer.canvas.grid
        if image not in self.layers:
            return False
        if grid.enabled:
            return grid.position(self.layers.index(image), self.layers) == tuple(event.viewbox)
        index = np.rint(shown_index(image, event.position, self.dims))
        return bool(image.visible and (index >= 0).all() and (index < grid_shape(image)).all())
