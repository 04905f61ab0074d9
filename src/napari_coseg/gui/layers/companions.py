"""The layers that we put on an image: they follow it, and the user's edits to them are kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import napari.layers
import numpy as np
from napari.utils.colormaps import CyclicLabelColormap

from napari_coseg._base.memory import require_memory
from napari_coseg.gui._napari_compat import forget_extent, forget_history, show_drawing_tools
from napari_coseg.gui.layers.geometry import TRANSFORM_EVENTS, move_of, record_move, shown_index
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.scan.layers import SCAN_KEY

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PURPLE = "#0072B2", "#D55E00", "#CC79A7"
CLASS_COLOURS = (BLUE, GREEN, YELLOW, VERMILION, SKY, PURPLE, ORANGE, "#FFFFFF")
CYAN, LIME = "#00FFFF", "#00FF00"  # for lines that must stand out on any picture


def colours(*names: str) -> CyclicLabelColormap:
    """Labels 1, 2, ... in these colours."""
    return CyclicLabelColormap(colors=["transparent", *names])


class Labels(napari.layers.Labels):
    """Labels that are painted on the slice shown, also when oblique.

    napari finds a layer's writers and controls by its class name, so the name stays.
    """

    dims: Any = None
    rewind: Callable[[bool], Any] | None = None  # takes the place of Undo (True) and Redo (False)

    def __init__(self, data: Any, **settings: Any) -> None:
        super().__init__(data, **settings)
        self._offer_tools()
        self.events.mode.connect(self._offer_tools)

    def _offer_tools(self, event: Any = None) -> None:
        """Building the drawing tools' overlays is half the time of adding a layer, so it waits."""
        show_drawing_tools(self, event is not None)

    def world_to_data(self, position: Any) -> np.ndarray:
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

    def undo(self) -> None:
        self.rewind(True) if self.rewind else super().undo()
        self.events.paint(value=[])  # napari announces strokes, but not their undoing

    def redo(self) -> None:
        self.rewind(False) if self.rewind else super().redo()
        self.events.paint(value=[])


@dataclass(eq=False)
class Companion:
    """`written` is what we put into the layer; None once the layer is the user's."""

    layer: Any
    placement: Placement
    kind: str
    written: np.ndarray | None

    @property
    def image(self) -> Any:
        return self.placement.image

    @property
    def edited(self) -> bool:
        data, written = self.layer.data, self.written
        if written is None or data.shape != written.shape:
            return True
        return data is not written and not np.array_equal(data, written)

    def covers(self, other: Placement) -> bool:
        """Whether the layer has a pixel for each of the other placement's."""
        own = self.placement
        if self.layer.data.shape != own.shape or not own.shares_level(other):
            return False
        shift = other.start - own.start
        return bool((shift >= 0).all() and (shift + other.shape <= own.shape).all())

    def follow(self) -> None:
        """Copy the image's transform, one event for each part that differs."""
        record_move(self.layer, move_of(self.image))
        for name, value in self.placement.geometry().items():
            held = getattr(self.layer, name)
            if not np.array_equal(held.affine_matrix if name == "affine" else held, value):
                setattr(self.layer, name, value)


class Companions:
    """One viewer's companions. Layers are held by identity, so names are free to change."""

    def __init__(self, viewer: Any) -> None:
        self._layers, self._dims = viewer.layers, viewer.dims
        self._all: dict[Any, Companion] = {}
        self._notices: list[str] = []
        self._layers.events.removed.connect(self._forget)

    def of(self, layer: Any) -> Companion | None:
        return self._all.get(layer)

    def find(self, image: Any, kind: str) -> Companion | None:
        return next((each for each in self.on(image) if each.kind == kind), None)

    def on(self, image: Any) -> list[Companion]:
        return [each for each in self._all.values() if each.image is image]

    def put(self, placement: Placement, kind: str, data: np.ndarray, **style: Any) -> Any:
        """Show `data` on the image, in the layer of this kind if that is there and unedited.

        It is shown as labels if `style` has label colours. Returns None if the image is gone.
        """
        held = written = data
        if _is_labels(style):  # the layer gets a copy to be painted on
            held = np.array(data, np.uint8 if data.dtype == bool else None, order="C")
        if old := self._reusable(placement, kind, held):
            old.placement, old.written = placement, written
            old.layer.metadata[SCAN_KEY] = placement.grid
            old.follow()
            same_kind = (old.layer.data.shape, old.layer.data.dtype) == (held.shape, held.dtype)
            if same_kind and _is_labels(style):  # new data makes napari lay out its sliders again
                old.layer.data[...] = held
                old.layer.refresh(extent=False)
            else:
                forget_extent(old.layer)
                old.layer.data = held
            if _is_labels(style):
                forget_history(old.layer)  # Undo must not replay old edits onto the new result
            return old.layer
        self.withdraw(placement.image, [kind])
        return self._create(placement, kind, held, written, style)

    def blank(self, placement: Placement, kind: str, **style: Any) -> Any:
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

    def _reusable(self, placement: Placement, kind: str, data: np.ndarray) -> Companion | None:
        old = self.find(placement.image, kind)
        fits = old and (old.layer.ndim, old.layer.data.ndim) == (len(placement.shape), data.ndim)
        return old if old and fits and not old.edited else None

    def _create(
        self, placement: Placement, kind: str, data: Any, written: Any, style: dict[str, Any]
    ) -> Any:
        layer = (Labels if _is_labels(style) else napari.layers.Image)(
            data,
            name=f"{placement.image.name} {kind}",
            metadata={SCAN_KEY: placement.grid},
            **placement.geometry(),
            **style,
        )
        return self._add(Companion(layer, placement, kind, written))

    def _add(self, companion: Companion) -> Any:
        layer, image = companion.layer, companion.image
        if image not in self._layers:
            return None
        if isinstance(layer, Labels):
            layer.dims = self._dims
        companion.follow()
        results = (each.layer for each in self.on(image) if each.written is not None)
        below = [image, *results]  # strokes stay on top
        if isinstance(layer, napari.layers.Image):
            below = [each for each in below if isinstance(each, napari.layers.Image)]
        self._all[layer] = companion
        for name in TRANSFORM_EVENTS:
            getattr(image.events, name).connect(self._follow)
        # It lies within its image. napari would lay out the sliders anew, and slice every layer.
        with self._dims.events.blocker_all():
            sliders = self._dims.range
            self._layers.insert(max(map(self._layers.index, below)) + 1, layer)
            self._dims.range = sliders
        return layer

    def set_aside(self, companion: Companion) -> None:
        """Keep an edited layer for the user, out of the way of the new result."""
        companion.kind, companion.written = f"{companion.kind} (edited)", None
        companion.layer.name = f"{companion.layer.name} (edited)"
        companion.layer.visible = False
        self._notices.append(f"Your edits are kept in the hidden layer {companion.layer.name}.")

    def take_notices(self) -> str:
        notices, self._notices = self._notices, []
        return "\n".join(notices)

    def withdraw(self, image: Any, kinds: Sequence[str]) -> None:
        """Take away layers that belong to an earlier result, unless they are edited."""
        for kind in kinds:
            if companion := self.find(image, kind):
                if companion.edited:
                    self.set_aside(companion)
                else:
                    self._layers.remove(companion.layer)

    def uncover(self, image: Any) -> None:
        """Put the opaque images that lie over this one, and what is on them, below it."""
        for layer in self._layers[self._layers.index(image) + 1 :]:
            opaque = isinstance(layer, napari.layers.Image) and layer.blending != "additive"
            if opaque and layer.visible and not self.of(layer):
                for each in (layer, *(other.layer for other in self.on(layer))):
                    self._layers.move(self._layers.index(each), self._layers.index(image))

    def _follow(self, event: Any) -> None:
        for companion in self.on(event.source):
            companion.follow()

    def _forget(self, event: Any) -> None:
        self._all = {
            layer: companion
            for layer, companion in self._all.items()
            if event.value is not layer and event.value is not companion.image
        }


def _is_labels(style: dict[str, Any]) -> bool:
    return isinstance(style.get("colormap"), CyclicLabelColormap)
