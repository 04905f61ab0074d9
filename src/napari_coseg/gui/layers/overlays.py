"""The layers that we put on an image: they follow it, and the user's edits to them are kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from colorsys import hsv_to_rgb
from dataclasses import dataclass
from typing import Any

import napari.layers
import numpy as np
from napari.components import Dims, ViewerModel
from napari.layers import Image, Layer
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.colormaps.standardize_color import rgb_to_hex, transform_color
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from napari_coseg._base.memory import require_memory
from napari_coseg.gui._napari_compat import (
    QuickContours,
    forget_extent,
    forget_history,
    show_drawing_tools,
)
from napari_coseg.gui.document import Annotation
from napari_coseg.gui.layers.geometry import (
    TRANSFORM_EVENTS,
    move_of,
    record_move,
    shown_index,
    sliders_held,
)
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.scan.layers import SCAN_KEY
from napari_coseg.scan.scan import Scan

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PURPLE = "#0072B2", "#D55E00", "#CC79A7"
CLASS_COLOURS = (BLUE, GREEN, YELLOW, VERMILION, SKY, PURPLE, ORANGE, "#FFFFFF")
CYAN, LIME = "#00FFFF", "#00FF00"  # for lines that must stand out on any picture
# Bright hues a golden angle apart, so that near numbers differ most.
OBJECT_COLOURS = tuple(
    rgb_to_hex(hsv_to_rgb((100 + 137 * n) % 360 / 360, 0.8, 1))[0][:7] for n in range(63)
)
_PIXELS_PER_OUTLINE = 600  # larger images are shown shrunk, so need a wider line
_BRUSH_MM, _BRUSHES_ACROSS = 2, 80


def colours(*names: str) -> CyclicLabelColormap:
    """Labels 1, 2, ... in these colours."""
    distinct, order = np.unique(["transparent", *names], return_inverse=True)
    return CyclicLabelColormap(colors=transform_color(distinct.tolist())[order])


def outline_width(placement: Placement) -> int:
    return min(1 + max(placement.scan.shape) // _PIXELS_PER_OUTLINE, 4)


def _brush_size(scan: Scan) -> int:
    """In pixels. Most lesions of multiple sclerosis are under 5 mm across."""
    if scan.affine is not None:
        return max(round(_BRUSH_MM / min(scan.spacing)), 1)
    return max(max(scan.shape) // _BRUSHES_ACROSS, 2)


class Labels(QuickContours):
    """Labels that are painted on the slice shown, also when oblique.

    napari finds a layer's writers and controls by its class name, so the name stays.
    """

    dims: Dims | None = None
    rewind: Callable[[bool], None] | None = None  # takes the place of Undo (True) and Redo (False)

    def __init__(self, data: Any, **settings: Any) -> None:
        super().__init__(data, **settings)
        self._offer_tools()
        self.events.mode.connect(self._on_mode)

    def _on_mode(self) -> None:
        """The brush paints without its overlay, so the window may redraw first."""
        self._offer_tools() if self.mode == "polygon" else QTimer.singleShot(1, self._offer_tools)

    def _offer_tools(self) -> None:
        """Building the drawing tools' overlays is half the time of adding a layer, so it waits."""
        show_drawing_tools(self, str(self.mode))

    def world_to_data(self, position: Sequence[float]) -> np.ndarray:
        if self.dims is None or self.dims.ndisplay == 3 or len(position) != self.dims.ndim:
            return super().world_to_data(position)
        return shown_index(self, position, self.dims)

    @property
    def contour(self) -> int:
        """napari has no outlines in 3D, and warns of them at every redraw."""
        return 0 if self.dims is not None and self.dims.ndisplay == 3 else super().contour

    @contour.setter
    def contour(self, width: int) -> None:
        napari.layers.Labels.contour.fset(self, width)  # type: ignore[attr-defined]

    def fill_with(self, data: np.ndarray) -> None:
        """New `data` would make napari lay out its sliders again, so its values are copied."""
        if (self.data.shape, self.data.dtype) != (data.shape, data.dtype):
            forget_extent(self)
            self.data: np.ndarray = data.copy()
        elif not np.array_equal(self.data, data):
            self.data[...] = data
            self.refresh(extent=False)

    def undo(self) -> None:
        self.rewind(True) if self.rewind else super().undo()
        self.events.paint(value=[])  # napari announces strokes, but not their undoing

    def redo(self) -> None:
        self.rewind(False) if self.rewind else super().redo()
        self.events.paint(value=[])


@dataclass(eq=False)
class OverlayLayer(Annotation):
    """An annotation with the layer that shows it. The two share their array."""

    layer: Layer

    def __post_init__(self) -> None:
        self.layer.events.data.connect(self._take_data)

    def _take_data(self) -> None:
        self.data = self.layer.data

    def follow(self) -> None:
        """Copy the image's transform, one event for each part that differs."""
        record_move(self.layer, move_of(self.image))
        for name, value in self.placement.geometry().items():
            held = getattr(self.layer, name)
            if not np.array_equal(held.affine_matrix if name == "affine" else held, value):
                setattr(self.layer, name, value)


class Overlays:
    """One viewer's overlays. Layers are held by identity, so names are free to change."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._layers, self._dims = viewer.layers, viewer.dims
        self._all: dict[Layer, OverlayLayer] = {}
        self._notices: list[str] = []
        self._layers.events.removed.connect(self._forget)

    def of(self, layer: Layer) -> OverlayLayer | None:
        return self._all.get(layer)

    def find(self, image: Image, kind: str) -> OverlayLayer | None:
        return next((each for each in self.on(image) if each.kind == kind), None)

    def on(self, image: Image) -> list[OverlayLayer]:
        return [each for each in self._all.values() if each.image is image]

    def put(self, placement: Placement, kind: str, data: np.ndarray, **style: Any) -> Layer | None:
        """Show `data` on the image, in the layer of this kind if that is there and unedited.

        It is shown as labels if `style` has label colours. Returns None if the image is gone.
        """
        data = data.view(np.uint8) if data.dtype == bool else data
        if not (old := self._reusable(placement, kind, data)):
            self.withdraw(placement.image, [kind])
            held = data.copy() if _is_labels(style) else data  # a copy to be painted on
            return self._create(placement, kind, held, data, style)
        old.placement, old.computed = placement, data
        old.layer.metadata[SCAN_KEY] = placement.grid
        old.follow()
        if _is_labels(style):
            old.layer.fill_with(data)
            forget_history(old.layer)  # Undo must not replay old edits onto the new result
        else:
            forget_extent(old.layer)
            old.layer.data = data
        return old.layer

    def blank(self, placement: Placement, kind: str, **style: Any) -> Layer | None:
        """A labels layer for the user to paint, with what they have painted there already."""
        old = self.find(placement.image, kind)
        if old and old.covers(placement):
            return old.layer
        require_memory(math.prod(placement.shape), f"Painting on {placement.image.name}")
        data = np.zeros(placement.shape, np.uint8)
        if old:
            if old.placement.shares_level(placement):
                data = placement.take(old.layer.data, old.placement)
            if np.count_nonzero(data) < np.count_nonzero(old.layer.data):
                self.set_aside(old)
            else:
                self._layers.remove(old.layer)
        return self._create(placement, kind, data, None, style)

    def _reusable(self, placement: Placement, kind: str, data: np.ndarray) -> OverlayLayer | None:
        old = self.find(placement.image, kind)
        fits = old and (old.layer.ndim, old.layer.data.ndim) == (len(placement.shape), data.ndim)
        return old if old and fits and not old.edited else None

    def _create(
        self,
        placement: Placement,
        kind: str,
        data: np.ndarray,
        computed: np.ndarray | None,
        style: dict[str, Any],
    ) -> Layer | None:
        if (image := placement.image) not in self._layers:
            return None
        layer = (Labels if _is_labels(style) else Image)(
            data,
            name=f"{image.name} {kind}",
            metadata={SCAN_KEY: placement.grid},
            **placement.geometry(),
            **style,
        )
        overlay = OverlayLayer(placement, kind, layer.data, computed, layer)
        if isinstance(layer, Labels):
            layer.dims, layer.brush_size = self._dims, _brush_size(placement.scan)
        overlay.follow()
        results = (each.layer for each in self.on(image) if each.computed is not None)
        channels = (each for each in self._layers if each.blending == "additive")
        below = [image, *channels, *results]  # strokes stay on top
        if isinstance(layer, Image):
            below = [each for each in below if isinstance(each, Image)]
        self._all[layer] = overlay
        for name in TRANSFORM_EVENTS:
            getattr(image.events, name).connect(self._follow)
        with sliders_held(self._dims):  # it lies within its image
            self._layers.insert(max(map(self._layers.index, below)) + 1, layer)
        return layer

    def put_outlines(
        self, placement: Placement, kind: str, data: np.ndarray, colormap: CyclicLabelColormap
    ) -> Layer | None:
        """`put` labels, drawn as contours."""
        if layer := self.put(placement, kind, data, colormap=colormap, visible=False):
            layer.colormap, layer.contour, layer.opacity = colormap, outline_width(placement), 1.0
            layer.visible = True  # last, since each change redraws a layer that shows
        return layer

    def show_only(self, layers: Sequence[Layer | None]) -> None:
        """Hide other results on these layers' images, whose outlines would be taken for theirs."""
        images = {own.image for own in map(self.of, layers) if own}
        for other in self._all.values():
            if other.image in images and other.computed is not None:
                other.layer.visible = other.layer in layers

    def set_aside(self, overlay: OverlayLayer) -> None:
        """Keep an edited layer for the user, out of the way of the new result."""
        overlay.kind, overlay.computed = f"{overlay.kind} (edited)", None
        overlay.layer.name = f"{overlay.layer.name} (edited)"
        overlay.layer.visible = False
        self._notices.append(f"Your edits are kept in the hidden layer {overlay.layer.name}.")

    def take_notices(self) -> str:
        notices, self._notices = self._notices, []
        return "\n".join(notices)

    def withdraw(self, image: Image, kinds: Sequence[str]) -> None:
        """Take away layers that belong to an earlier result, unless they are edited."""
        for kind in kinds:
            if overlay := self.find(image, kind):
                if overlay.edited:
                    self.set_aside(overlay)
                else:
                    self._layers.remove(overlay.layer)

    def uncover(self, image: Image) -> None:
        """Put the opaque images that lie over this one, and what is on them, below it."""
        for layer in self._layers[self._layers.index(image) + 1 :]:
            opaque = isinstance(layer, Image) and layer.blending != "additive"
            if opaque and layer.visible and not self.of(layer):
                for each in (layer, *(other.layer for other in self.on(layer))):
                    self._layers.move(self._layers.index(each), self._layers.index(image))

    def _follow(self, event: Event) -> None:
        for overlay in self.on(event.source):
            overlay.follow()

    def _forget(self, event: Event) -> None:
        self._all = {
            layer: overlay
            for layer, overlay in self._all.items()
            if event.value is not layer and event.value is not overlay.image
        }


def _is_labels(style: dict[str, Any]) -> bool:
    return isinstance(style.get("colormap"), CyclicLabelColormap)
