"""The Compare view: two scans side by side, each with its own layers, and the way back.

napari's grid fills each panel with the same number of consecutive layers. So the layers are kept
in panel order, and a panel that is short of layers is padded with hidden spacers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points
from napari.utils.events import Event
from numpy.typing import ArrayLike
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_coseg.gui.layers.geometry import (
    centring_moves,
    grid_shape,
    move_with,
    record_move,
    same_grid,
    set_move,
)
from napari_coseg.gui.layers.overlays import Overlays

OTHERS = 2  # the panel of layers that belong to neither scan
_STILL = np.eye(1)


class CompareView:
    """Moves layers only through `set_move`, so their true geometry is never lost."""

    toggled = Signal(bool)

    def __init__(self, viewer: ViewerModel, overlays: Overlays) -> None:
        self._layers, self._grid, self._overlays = viewer.layers, viewer.canvas.grid, overlays
        self.images: tuple[Image, ...] = ()
        self.wanted = True  # until the user switches it off
        self.second_away = False
        self._put_away: list[Layer] = []
        self._panels: dict[Layer, int] = {}
        self._spacers: list[Layer] = []
        self._order: list[Layer] = []
        self._changes: list[tuple[Any, str, Any, Any]] = []
        self._holds = self._active_panel = 0
        self._layers.events.inserted.connect(self._on_inserted)
        self._layers.events.removed.connect(self._on_removed)
        self._layers.events.reordered.connect(self._tidy_soon)
        self._layers.selection.events.active.connect(self._on_active)

    @property
    def on(self) -> bool:
        return bool(self.images)

    def shows(self, images: Sequence[Image]) -> bool:
        return self.images == tuple(images)

    def panel_of(self, layer: Layer) -> int:
        overlay = self._overlays.of(layer)
        return self._panels.get(overlay.image if overlay else layer, OTHERS)

    @contextmanager
    def held(self) -> Iterator[None]:
        """While several layers are added, so that no spacers come and go meanwhile."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def show(self, images: Sequence[Image], centres: Sequence[ArrayLike] | None = None) -> None:
        """Give each image a panel, with these indices (else their middles) coinciding."""
        if not self.shows(images):
            self.hide()
        entering = not self.on
        if any(image not in self._layers for image in images):
            return
        with self.held():
            if entering:
                self.images, self._order = tuple(images), list(self._layers)
                self._panels = {image: panel for panel, image in enumerate(images)}
                self._panels |= {layer: self._guess_panel(layer) for layer in self._loose()}
                self._active_panel = 0
                self.toggled.emit(True)
            if entering or centres is not None:
                self._centre(centres)
            if entering:
                self._dress()
            self.arrange()

    def hide(self) -> None:
        """Put everything back. Settings that the user has changed meanwhile stay."""
        if not self._order:
            return
        self.images = ()
        self.toggled.emit(False)
        self._show_second()
        while self._changes:
            owner, name, before, set_to = self._changes.pop()
            if np.array_equal(getattr(owner, name), set_to):
                setattr(owner, name, before)
        for layer in self._loose():
            set_move(layer, _STILL)
        while self._spacers:
            self._layers.remove(self._spacers.pop())
        self._sort(sorted(self._layers, key=self._former_place))
        self._panels, self._order = {}, []

    def adopt(self, layer: Layer, panel: int) -> None:
        """Show a mask, box or channel with the scan that it was chosen for."""
        is_free = layer not in self.images and not self._overlays.of(layer)
        if self.on and is_free and self.panel_of(layer) != panel:
            self._panels[layer] = panel
            set_move(layer, move_with(self.images[panel], layer))
            if layer.blending == "additive" and (layer, "visible", True, False) in self._changes:
                layer.visible = True  # a colour channel, which covers nothing
            self._tidy_soon()

    def arrange(self) -> None:
        while self.on and self._tidy_once():
            pass
        self._show_second()

    def _show_second(self) -> None:
        """napari gives no room to a panel whose layers are all hidden."""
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
        return [
            layer
            for layer in self._layers
            if not self._overlays.of(layer) and layer not in self._spacers
        ]

    def _guess_panel(self, layer: Layer) -> int:
        if layer in self._panels:
            return self._panels[layer]
        if not grid_shape(layer):
            return self._active_panel
        if isinstance(layer, Image):  # even on a scan's grid, it may be another subject
            return OTHERS
        matches = [panel for panel, image in enumerate(self.images) if same_grid(layer, image)]
        if len(matches) == 1:
            return matches[0]
        return OTHERS if not matches and layer in self._order else self._active_panel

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
        self._change(self._grid, "shape", (1, -1))

    def _is_in_the_way(self, layer: Layer) -> bool:
        """It belongs to neither scan, or is a further channel that would cover its scan."""
        is_channel = isinstance(layer, Image) and layer in self._panels and layer not in self.images
        return self.panel_of(layer) == OTHERS or (is_channel and layer.blending != "additive")

    def _change(self, owner: Any, name: str, value: Any) -> None:
        if self.on and not np.array_equal(before := getattr(owner, name), value):
            self._changes.append((owner, name, before, value))
            setattr(owner, name, value)

    def _tidy_once(self) -> bool:
        """One step towards the right panels. False when there is nothing left to do."""
        groups: list[list[Layer]] = [[], [], []]
        for layer in sorted(self._layers, key=lambda layer: not isinstance(layer, Image)):
            if layer not in self._spacers:  # images go below what is drawn on them
                groups[self.panel_of(layer)].append(layer)
        groups = [group for group in groups if group]
        stride = max(map(len, groups[: len(self.images)]))
        missing = sum(stride - len(group) for group in groups[:-1]) - len(self._spacers)
        with self.held():
            if missing > 0:
                self._add_spacer()
            elif missing < 0:
                self._layers.remove(self._spacers.pop())
            elif not self._move_one(self._padded(groups, stride)):
                if self._grid.stride == stride and self._grid.enabled:
                    return False
                self._change(self._grid, *_grid_change(self._grid, stride))
        return True

    def _padded(self, groups: list[list[Layer]], stride: int) -> list[Layer]:
        spare, order = list(self._spacers), []
        for group in groups:
            count = max(stride - len(group), 0)
            order += spare[:count] + group
            del spare[:count]
        return order

    def _add_spacer(self) -> None:
        image, selected = self.images[0], list(self._layers.selection)
        spacer = Points(ndim=image.ndim, name="(panel spacer)", units=image.units, visible=False)
        spacer.axis_labels, spacer.scale = image.axis_labels, image.extent.step  # sliders stay
        self._spacers.append(spacer)
        self._layers.insert(0, spacer)
        self._layers.selection = selected

    def _sort(self, order: list[Layer]) -> None:
        while self._move_one([layer for layer in order if layer in self._layers]):
            pass

    def _move_one(self, order: list[Layer]) -> bool:
        for place, layer in enumerate(order):
            if self._layers[place] is not layer:
                self._layers.move(self._layers.index(layer), place)
                return True
        return False

    def _former_place(self, layer: Layer) -> int:
        overlay = self._overlays.of(layer)
        anchor = overlay.image if overlay and layer not in self._order else layer
        if anchor not in self._order:
            return len(self._order)
        earlier = [each.layer for each in self._overlays.on(anchor)] if anchor is not layer else []
        return max(self._order.index(each) for each in (anchor, *earlier) if each in self._order)

    def _on_active(self, event: Event) -> None:
        if event.value is not None and (panel := self.panel_of(event.value)) != OTHERS:
            self._active_panel = panel

    def _on_inserted(self, event: Event) -> None:
        layer = event.value
        if self.on and layer in self._loose():
            self._panels[layer] = panel = self._guess_panel(layer)
            if panel != OTHERS:
                image = self.images[panel]
                if layer.source.path or same_grid(layer, image, moved=False):
                    set_move(layer, move_with(image, layer))
                else:  # made on the scan as it is shown
                    record_move(layer, move_with(image, layer))
        self._tidy_soon()

    def _on_removed(self, event: Event) -> None:
        layer = event.value
        self._panels.pop(layer, None)
        self._spacers = [spacer for spacer in self._spacers if spacer is not layer]
        set_move(layer, _STILL)
        if layer in self.images:
            self.images = ()
            QTimer.singleShot(0, self._leave)
        self._tidy_soon()

    def _leave(self) -> None:
        if not self.on:
            self.hide()

    def _tidy_soon(self) -> None:
        """The list cannot change while it is still announcing the last change."""
        if self.on and not self._holds:
            QTimer.singleShot(0, self._tidy)

    def _tidy(self) -> None:
        if self.on and not self._holds and self._tidy_once():
            self._tidy_soon()


def _grid_change(grid: Any, stride: int) -> tuple[str, Any]:
    return ("stride", stride) if grid.stride != stride else ("enabled", True)


def _background(image: Image) -> float | None:
    """The value around a stripped brain, if a few lower voxels make it show grey."""
    if image.rgb or not isinstance(image.data, np.ndarray):
        return None
    corners = image.data[np.ix_(*[(0, -1)] * image.ndim)]
    low, high = image.contrast_limits
    value = float(corners.flat[0])
    return value if (corners == value).all() and low < value < (low + high) / 2 else None
