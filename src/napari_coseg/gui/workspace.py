"""What the widgets and `add_result` share in one viewer."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from psygnal import Signal

from napari_coseg.gui._napari_compat import canvas_widget, drop_brush_box
from napari_coseg.gui.layers.companions import ORANGE, Companions, Labels, colours
from napari_coseg.gui.layers.geometry import grid_shape, shown_index
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.view.captions import Captions
from napari_coseg.gui.view.compare import CompareView

_WORKSPACES: weakref.WeakKeyDictionary[Any, Workspace] = weakref.WeakKeyDictionary()


def unwrapped(thing: Any) -> Any:
    """napari hands plugins proxies of its viewer and layers, which have no lasting identity."""
    return getattr(thing, "__wrapped__", thing)


class Workspace:
    """The companions, the Compare view and the latest result of one viewer."""

    result_shown = Signal()

    @staticmethod
    def of(viewer: Any) -> Workspace:
        viewer = unwrapped(viewer)
        if viewer not in _WORKSPACES:
            _WORKSPACES[viewer] = Workspace(viewer)
        return _WORKSPACES[viewer]

    def __init__(self, viewer: Any) -> None:
        self.viewer = weakref.proxy(viewer)
        self.layers, self.dims = viewer.layers, viewer.dims
        self.companions = Companions(viewer)
        self.compare = CompareView(viewer, self.companions)
        self._has_window = hasattr(viewer, "window")
        if canvas_widget(viewer):
            Captions(viewer, self.compare)  # the canvas owns them
        drop_brush_box(viewer)
        self.shown: Shown | None = None
        self.layers.events.removed.connect(self._on_removed)
        viewer.mouse_drag_callbacks.insert(0, self._pass_brush)
        # The first labels layer imports pandas, which would stall the first run by a second.
        Labels(np.zeros((2, 2), np.uint8), colormap=colours(ORANGE))

    def forget_result(self) -> None:
        self.shown = None
        self.result_shown.emit()

    def _on_removed(self, _: Any) -> None:
        """Once nothing of a result is left, its figures would pass for those of the next scans."""
        shown = self.shown
        if shown and not any(each in self.layers for each in shown.images + shown.findings_layers):
            self.forget_result()

    def to_console(self, **variables: Any) -> None:
        if self._has_window:
            self.viewer.update_console(variables)

    def _pass_brush(self, viewer: Any, event: Any) -> None:
        """napari paints the selected layer, so on a press select its twin under the cursor."""
        held = self.companions.of(self.layers.selection.active)
        if held is None or held.layer.mode not in ("paint", "erase", "fill"):
            return
        for image in reversed(self.layers):
            twin = self.companions.find(image, held.kind)
            if twin and self._is_under(image, event):
                if twin is not held:
                    twin.layer.visible = True  # first, because this resets the mode
                    for name in ("selected_label", "brush_size", "n_edit_dimensions", "mode"):
                        setattr(twin.layer, name, getattr(held.layer, name))
                    self.layers.selection.active = twin.layer
                return

    def _is_under(self, image: Any, event: Any) -> bool:
        grid = self.viewer.canvas.grid
        if grid.enabled:
            return grid.position(self.layers.index(image), self.layers) == tuple(event.viewbox)
        index = np.rint(shown_index(image, event.position, self.dims))
        return bool(image.visible and (index >= 0).all() and (index < grid_shape(image)).all())
