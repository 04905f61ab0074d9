"""What the widgets and `add_result` share in one viewer."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components.overlays import TextOverlay
from psygnal import Signal

from napari_coseg.gui.companions import ORANGE, Companions, Labels, colours
from napari_coseg.gui.compare import CompareView
from napari_coseg.gui.geometry import grid_shape, matrix_of, shown_index

if TYPE_CHECKING:
    from napari_coseg.gui.display import Shown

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
        self.sides = SideMarks(viewer)
        self.shown: Shown | None = None
        viewer.mouse_drag_callbacks.insert(0, self._pass_brush)
        # The first labels layer imports pandas, which would stall the first run by a second.
        Labels(np.zeros((2, 2), np.uint8), colormap=colours(ORANGE))

    def forget_result(self) -> None:
        self.shown = None
        self.result_shown.emit()

    def to_console(self, **variables: Any) -> None:
        if hasattr(self.viewer, "update_console"):  # a viewer without a window has no console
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
                    for name in ("selected_label", "brush_size", "n_edit_dimensions", "mode"):
                        setattr(twin.layer, name, getattr(held.layer, name))
                    twin.layer.visible = True
                    self.layers.selection.active = twin.layer
                return

    def _is_under(self, image: Any, event: Any) -> bool:
        grid = self.viewer.canvas.grid
        if grid.enabled:
            return grid.position(self.layers.index(image), self.layers) == tuple(event.viewbox)
        index = np.rint(shown_index(image, event.position, self.dims.displayed))
        return bool(image.visible and (index >= 0).all() and (index < grid_shape(image)).all())


class SideMarks:
    """Letters at the left and right of each panel, wherever the scans' orientation is known."""

    def __init__(self, viewer: Any) -> None:
        self._layers, self._dims, self._camera = viewer.layers, viewer.dims, viewer.scene.camera
        self.marks = [
            TextOverlay(position=side, gridded=True, font_size=14, box=False, visible=False)
            for side in ("middle_left", "middle_right")
        ]
        for mark in self.marks:
            viewer.canvas.overlays[f"coseg_{mark.position}"] = mark
        layers, dims = self._layers.events, self._dims.events
        for event in (layers.inserted, layers.removed, dims.order, dims.ndisplay):
            event.connect(self._update)
        self._camera.events.orientation.connect(self._update)
        self._update()

    def _update(self, _: Any = None) -> None:
        images = [layer for layer in self._layers if hasattr(layer, "rgb")]
        for image in images:
            for event in (image.events.visible, image.events.scale, image.events.affine):
                event.connect(self._update)
        found = {self._letters(image) for image in images if image.visible}
        letters = found.pop() if len(found) == 1 and self._dims.ndisplay == 2 else ()
        for mark, letter in zip(self.marks, letters or ("", "")):
            mark.text, mark.visible = letter, bool(letter)

    def _letters(self, image: Any) -> tuple[str, ...]:
        """From the axis label that the reader gave, such as "R→L"."""
        axis = self._dims.order[-1] - (self._dims.ndim - image.ndim)
        if not 0 <= axis < image.ndim or "→" not in image.axis_labels[axis]:
            return ()
        mirrored = (matrix_of(image)[axis, axis] < 0) != (self._camera.orientation[-1] == "left")
        return tuple(image.axis_labels[axis].split("→")[:: -1 if mirrored else 1])
