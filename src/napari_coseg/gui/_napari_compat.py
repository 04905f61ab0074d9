"""Every private napari name that we use. Where one is missing, its nicety is lost and no more."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import napari
import numpy as np
from napari.components import ViewerModel
from napari.components.grid import GridCanvas
from napari.layers import Labels, Layer
from napari.qt import QtViewer
from packaging.version import Version

from napari_coseg._base.errors import InputError

OLDEST_NAPARI = "0.10"


def require_napari() -> None:
    """An older napari can still be installed over ours, by conda or by another plugin."""
    if Version(napari.__version__).release < Version(OLDEST_NAPARI).release:
        raise InputError(
            f"napari-coseg needs napari {OLDEST_NAPARI} or later, but this is napari "
            f"{napari.__version__}. Close it, and run: pip install --upgrade napari"
        )


class ExtraViewer(QtViewer):
    """A further canvas in napari's window."""

    def _bind_shortcuts(self) -> None:
        """They are global and bound already. Binding them again takes longer than all else."""


class QuickContours(Labels):
    """napari's grey morphology takes 0.15 s for the outlines of a large image, at every change."""

    def _calculate_contour(self, labels: np.ndarray, part: tuple[slice, ...]) -> np.ndarray | None:
        if (width := self.contour) < 1 or labels.ndim > 2:
            return None
        wider = tuple(slice(max(side.start - width, 0), side.stop + width) for side in part)
        labels = labels[wider]
        edge = np.zeros(labels.shape, bool)
        for (values, on_edge), step in product(((labels, edge), (labels.T, edge.T)), {1, width}):
            differs = values[step:] != values[:-step]
            on_edge[step:] |= differs
            on_edge[:-step] |= differs
        inner = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, wider))
        return (labels * edge)[*inner]


def _reach(thing: Any, path: str) -> Any:
    for name in path.split("."):
        thing = getattr(thing, name, None)
    return thing


def canvas_widget(viewer: ViewerModel) -> Any:
    """The Qt widget that the layers are drawn in, or None."""
    return _reach(viewer, "window._qt_viewer.canvas.native")


def slice_number_box(viewer: ViewerModel, axis: int) -> Any:
    """The text box beside an axis's slider, or None."""
    sliders = _reach(viewer, "window._qt_viewer.dims.slider_widgets") or ()
    return _reach(sliders[axis], "curslice_label") if axis < len(sliders) else None


def group_grid_by(grid: GridCanvas, panel_of: Callable[[Layer], int] | None) -> bool:
    """Fill the grid's panels by this rule or, with None, by napari's: so many layers in a row.

    False if this napari cannot be told.
    """

    def groups(layers: Sequence[Layer]) -> tuple[dict[int, int], list[int]]:
        assert panel_of is not None
        panels = dict(enumerate(map(panel_of, layers)))
        return panels, sorted({panel_of(layer) for layer in layers if layer.visible})

    if not hasattr(grid, "_viewbox_groups"):
        return False
    vars(grid).pop("_viewbox_groups", None)
    if panel_of:
        vars(grid)["_viewbox_groups"] = groups
    if grid.enabled:
        grid.events.shape(value=grid.shape)  # so that the canvas asks again
    return True


def remove_in_own_context(viewer: ViewerModel, canvas: Any) -> None:
    """napari 0.10 frees a removed layer in whichever GL context is current, and crashes later."""
    held = weakref.ref(canvas)

    def make_current() -> None:
        with suppress(RuntimeError):  # the window has closed
            if there := held():
                there.makeCurrent()

    for event in (viewer.layers.events.removing, viewer.layers.events.begin_batch):
        event.connect(make_current)


def drop_brush_box(viewer: ViewerModel) -> None:
    """napari 0.10 crashes in the GL driver drawing this box after its grid is rebuilt."""
    if brush_circle := (_reach(viewer, "canvas.overlays") or {}).get("_brush_circle"):
        brush_circle.box = False


def show_drawing_tools(layer: Layer, mode: str) -> None:
    """Switch on the overlay that a labels layer's polygon or brush draws with, in that mode."""
    overlays = _reach(layer, "_overlays") or {}
    for name, needed in ("polygon", mode == "polygon"), ("brush_stroke", mode != "pan_zoom"):
        if name in overlays:
            overlays[name].visible = needed


def forget_extent(layer: Layer) -> None:
    """A hidden layer would leave its old shape on the sliders."""
    if clear := _reach(layer, "_clear_extent"):
        clear()


def forget_history(layer: Layer) -> None:
    """Empty a labels layer's Undo and Redo."""
    if reset := _reach(layer, "_reset_history"):
        reset()
