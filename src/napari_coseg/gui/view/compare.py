"""The Compare view: two scans side by side, each with its own layers, and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.events import Event
from numpy.typing import ArrayLike
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_coseg.gui._napari_compat import group_grid_by
from napari_coseg.gui.layers.geometry import (
    centring_moves,
    grid_shape,
    move_with,
    record_move,
    same_grid,
    set_move,
    sliders_held,
)
from napari_coseg.gui.layers.overlays import Overlays

OTHERS = 2  # the panel of layers that belong to neither scan
_STILL = np.eye(1)


class CompareView:
    """Moves layers only through `set_move`, so their true geometry is never lost."""

    toggled = Signal(bool)

    def __init__(self, viewer: ViewerModel, overlays: Overlays) -> None:
        self._layers, self._grid, self._overlays = viewer.layers, viewer.canvas.grid, overlays
        self._dims = viewer.dims
        self.images: tuple[Image, ...] = ()
        self.wanted = True  # until the user switches it off
        self.second_away = False
        self._put_away: list[Layer] = []
        self._panels: dict[Layer, int] = {}
        self._changes: list[tuple[object, str, Any, Any]] = []
        self._active_panel = 0
        self._layers.events.inserted.connect(self._on_inserted, position="first")
        self._layers.events.removed.connect(self._on_removed)
        self._layers.selection.events.active.connect(self._on_active)

    @property
    def on(self) -> bool:
        return bool(self.images)

    def shows(self, images: Sequence[Image]) -> bool:
        return self.images == tuple(images)

    def panel_of(self, layer: Layer) -> int:
        overlay = self._overlays.of(layer)
        return self._panels.get(overlay.image if overlay else layer, OTHERS)

    def show(self, images: Sequence[Image], centres: Sequence[ArrayLike] | None = None) -> None:
        """Give each image a panel, with these indices (else their middles) coinciding."""
        if not self.shows(images):
            self.hide()
        entering = not self.on
        if any(image not in self._layers for image in images):
            return
        if entering:
            self.images, self._active_panel = tuple(images), 0
            self._panels = {image: panel for panel, image in enumerate(images)}
            self._panels |= {layer: self._guess_panel(layer, OTHERS) for layer in self._loose()}
        if entering or centres is not None:
            with sliders_held(self._dims):
                self._centre(centres)
            self.toggled.emit(True)
        if entering:
            self._dress()
        self.arrange()

    def hide(self) -> None:
        """Put everything back. Settings that the user has changed meanwhile stay."""
        if not self._panels:
            return
        self.images = ()
        self.arrange()
        while self._changes:
            owner, name, before, set_to = self._changes.pop()
            if np.array_equal(getattr(owner, name), set_to):
                setattr(owner, name, before)
        with sliders_held(self._dims):
            for layer in self._loose():
                set_move(layer, _STILL)
        group_grid_by(self._grid, None)
        self._panels = {}
        self.toggled.emit(False)

    def adopt(self, layer: Layer, panel: int) -> None:
        """Show a mask, box or channel with the scan that it was chosen for."""
        is_free = layer not in self.images and not self._overlays.of(layer)
        if self.on and is_free and self.panel_of(layer) != panel:
            self._panels[layer] = panel
            set_move(layer, move_with(self.images[panel], layer))
            if layer.blending == "additive" and (layer, "visible", True, False) in self._changes:
                layer.visible = True  # a colour channel, which covers nothing
            group_grid_by(self._grid, self.panel_of)

    def arrange(self) -> None:
        """Put the second scan away, or bring it back: a panel of hidden layers gets no room."""
        if self.on and self.second_away:
            for layer in self._layers:
                if layer.visible and self.panel_of(layer) == 1:
                    layer.visible = False
                    self._put_away.append(layer)
        else:
            while self._put_away:
                self._put_away.pop().visible = True

    def _loose(self) -> list[Layer]:
        """The layers that do not follow an image by themselves."""
        return [layer for layer in self._layers if not self._overlays.of(layer)]

    def _guess_panel(self, layer: Layer, off_grid: int) -> int:
        if layer in self._panels:
            return self._panels[layer]
        if not grid_shape(layer):
            return self._active_panel
        if isinstance(layer, Image):  # even on a scan's grid, it may be another subject
            return OTHERS
        matches = [panel for panel, image in enumerate(self.images) if same_grid(layer, image)]
        if len(matches) == 1:
            return matches[0]
        return self._active_panel if matches else off_grid

    def _centre(self, centres: Sequence[ArrayLike] | None) -> None:
        images = self.images
        if centres is None:
            centres = [np.array(grid_shape(image)) // 2 for image in images]
        for image, move in zip(images, centring_moves(images, centres)):
            set_move(image, move)
        for layer in self._loose():
            if layer not in images:
                panel = self.panel_of(layer)
                set_move(layer, _STILL if panel == OTHERS else move_with(images[panel], layer))

    def _dress(self) -> None:
        for layer in list(self._layers):
            if layer.visible and self._is_in_the_way(layer):
                self._change(layer, "visible", False)
        for image in self.images:
            self._change(image, "visible", True)
            if (black := _background(image)) is not None:
                self._change(image, "contrast_limits", [black, image.contrast_limits[1]])
        if group_grid_by(self._grid, self.panel_of):
            # With a stride of 1, napari would write each layer's name into its panel.
            for name, value in ("shape", (1, -1)), ("stride", 2), ("enabled", True):
                self._change(self._grid, name, value)

    def _is_in_the_way(self, layer: Layer) -> bool:
        """It belongs to neither scan, or is a further channel that would cover its scan."""
        is_channel = isinstance(layer, Image) and layer in self._panels and layer not in self.images
        return self.panel_of(layer) == OTHERS or (is_channel and layer.blending != "additive")

    def _change(self, owner: object, name: str, value: Any) -> None:
        if self.on and not np.array_equal(before := getattr(owner, name), value):
            self._changes.append((owner, name, before, value))
            setattr(owner, name, value)

    def _on_active(self, event: Event) -> None:
        if event.value is not None and (panel := self.panel_of(event.value)) != OTHERS:
            self._active_panel = panel

    def _on_inserted(self, event: Event) -> None:
        layer = event.value
        if self.on and layer in self._loose():
            self._panels[layer] = panel = self._guess_panel(layer, self._active_panel)
            if panel != OTHERS:
                image = self.images[panel]
                if layer.source.path or same_grid(layer, image, moved=False):
                    set_move(layer, move_with(image, layer))
                else:  # made on the scan as it is shown
                    record_move(layer, move_with(image, layer))

    def _on_removed(self, event: Event) -> None:
        layer = event.value
        set_move(layer, _STILL)
        if layer in self.images:
            self.images = ()
            QTimer.singleShot(0, self._leave)  # the list is still announcing this change
        elif self.on:
            self._panels.pop(layer, None)

    def _leave(self) -> None:
        if not self.on:
            self.hide()


def _background(image: Image) -> float | None:
    """The value around a stripped brain, if a few lower voxels make it show grey."""
    if image.rgb or not isinstance(image.data, np.ndarray):
        return None
    corners = image.data[np.ix_(*[(0, -1)] * image.ndim)]
    low, high = image.contrast_limits
    value = float(corners.flat[0])
    return value if (corners == value).all() and low < value < (low + high) / 2 else None
