"""Sliders that step through one scan's own slices, under their own numbers, and upright planes."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np
from napari.components import Dims, ViewerModel
from napari.layers import Image

from napari_coseg.gui._napari_compat import slice_number_box
from napari_coseg.gui.layers.geometry import grid_shape, shown_index, shown_position
from napari_coseg.scan.layers import SCAN_KEY


class Slice(NamedTuple):
    """`number` counts from 0, as in the scan's file, along the viewer's `axis`."""

    number: int
    total: int
    axis: int


def own_slice(image: Image, dims: Dims) -> Slice | None:
    """The slice of a volume that is on the screen, if one is."""
    scan, shape = image.metadata.get(SCAN_KEY), grid_shape(image)
    spatial = min(image.ndim, 3) if scan is None else scan.ndim
    hidden = [axis for axis in dims.not_displayed if axis >= dims.ndim - spatial]
    if spatial != 3 or len(hidden) != 1 or image.ndim > dims.ndim:
        return None
    axis = hidden[0] - dims.ndim
    number, count = round(float(shown_index(image, dims.point, dims)[axis])), shape[axis]
    if not 0 <= number < count:
        return None
    if scan is not None and scan.shape == shape[-3:]:
        way = scan.grid.to_source
        source = int(np.abs(way[:3, 3 + axis]).argmax())
        number = round(way[source, 3 + axis] * number + way[source, 3])
        count = scan.grid.source.shape[source]
    return Slice(number, count, hidden[0])


class Sliders:
    """napari's sliders span every layer, in the finest steps of any. These follow one image."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._layers, self._dims = viewer.layers, viewer.dims
        self._viewer = weakref.ref(viewer)
        self.image: Image = None  # none is followed
        self._order = self._dims.order
        self._boxes: list[Any] = []
        events = self._dims.events
        events.range.connect(self._limit, position="last")
        events.order.connect(self._stand_upright, position="last")
        for event in (events.point, events.current_step, events.range, events.order):
            event.connect(self._renumber, position="last")

    def follow(self, image: Image) -> None:
        """With None, the sliders are napari's again."""
        self.image = image
        if not self._followed and len(self._layers):
            extent = self._layers.extent
            self._dims.range = tuple(zip(*extent.world, extent.step))
        self._limit()
        self._renumber()

    @property
    def _followed(self) -> bool:
        return self.image in self._layers and 2 < self.image.ndim <= self._dims.ndim

    def _limit(self, _: object = None) -> None:
        if not self._followed:
            return
        dims, last = self._dims, np.maximum(np.subtract(grid_shape(self.image), 1), 1)
        ends = [shown_position(self.image, index, dims)[-len(last) :] for index in (0 * last, last)]
        low, high = np.sort(ends, axis=0)
        # napari rounds the number of steps down, so each is a hair short.
        wanted = np.c_[low, high, (high - low) / last * (1 - 1e-9)]
        if (low < high).all() and not np.allclose(wanted, dims.range[-len(last) :]):
            dims.range = (*dims.range[: -len(last)], *map(tuple, wanted.tolist()))

    def _box(self, axis: int) -> Any:
        return slice_number_box(self._viewer(), axis)

    def _slice(self) -> Slice | None:
        """That of the followed image or else of every image, if the slider has just its steps."""
        images = (each for each in self._layers if hasattr(each, "rgb") and each.visible)
        slices = {
            own_slice(each, self._dims) for each in ([self.image] if self._followed else images)
        }
        found = slices.pop() if len(slices) == 1 else None
        return found if found and found.total == self._dims.nsteps[found.axis] else None

    def _renumber(self, _: object = None) -> None:
        """A scan is shown from the head down, whichever way its file counts."""
        if self._box(0) and (found := self._slice()) and (box := self._box(found.axis)):
            box.setText(str(found.number))
            if box not in self._boxes:
                self._boxes.append(box)
                box.editingFinished.connect(self._take_as_typed)

    def _take_as_typed(self) -> None:
        """napari has gone to the typed number as a step, which is right or counted backwards."""
        if found := self._slice():
            self._dims.set_current_step(found.axis, found.number)

    def _stand_upright(self, _: object) -> None:
        """Rolling the axes of a medical scan goes on to the next plane, with the head up."""
        dims, before = self._dims, self._order
        order = self._order = tuple(dims.order)
        if dims.ndim == 3 and order == (before[-1], *before[:-1]) and "→" in dims.axis_labels[0]:
            hidden = (before[0] - 1) % 3
            self._order = hidden, *(axis for axis in range(3) if axis != hidden)
            dims.order = self._order
