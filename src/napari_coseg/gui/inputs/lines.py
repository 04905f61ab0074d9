"""Splitting and merging the regions on the screen by drawing a line."""

from __future__ import annotations

import numpy as np
from napari.layers import Layer
from scipy import ndimage

from napari_coseg.coseg.corrections import CUT, JOINED
from napari_coseg.gui.dock_base import DockBase
from napari_coseg.gui.inputs.brushes import BrushRow
from napari_coseg.gui.layers.overlays import colours, outline_width
from napari_coseg.gui.running.runner import delay
from napari_coseg.image.shapes import numbered_regions

_KIND = "line"


class LineTools(BrushRow):
    """The line is drawn on a layer of its own, and moves from there into the corrections."""

    def __init__(self, dock: DockBase) -> None:
        super().__init__(dock)
        self._add("Split", CUT, None, "Draw a line right across a region, to make two of it.")
        self._add("Merge", JOINED, None, "Draw a line from one region into another, to make one.")
        self._drawn = delay(self, 0, self._apply)

    def _targets(self) -> list[Layer]:
        shown, overlays = self._workspace.shown, self._workspace.overlays
        kinds = ((x, shown.kind_on(n, _KIND)) for n, x in enumerate(shown.images)) if shown else ()
        return [own.layer for image, kind in kinds if (own := overlays.find(image, kind))]

    def _prepare(self) -> None:
        shown, overlays = self._workspace.shown, self._workspace.overlays
        for side, place in enumerate(shown.placements if shown else ()):
            kind = shown.kind_on(side, _KIND) if shown else _KIND
            if layer := overlays.blank(place, kind, colormap=colours("#FFFFFF")):
                layer.brush_size = outline_width(place)
                layer.events.paint.connect(self._on_paint)

    def _on_paint(self) -> None:
        self._drawn.start()

    def _apply(self) -> None:
        if (shown := self._workspace.shown) is None:
            return
        self._workspace.sync()
        for side, (image, place) in enumerate(zip(shown.images, shown.placements)):
            own = self._workspace.overlays.find(image, shown.kind_on(side, _KIND))
            if own and own.data.any():
                marks = place.take(own.data, own.placement)
                pixels = _useful(marks, shown.findings_layers[side].data).nonzero()
                shown.document.apply([shown.document.edit(side, pixels, marks[pixels])])
                own.data[...] = 0
                own.layer.rewind = shown.rewind
                own.layer.refresh(extent=False)


def _useful(marks: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """A line counts inside the regions, and where it merges two across a gap."""
    useful = np.isin(marks, (CUT, JOINED)) & (regions > 0)
    gaps, _ = numbered_regions((marks == JOINED) & (regions == 0))
    for number, box in enumerate(ndimage.find_objects(gaps), 1):
        box = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
        ends = ndimage.maximum_filter(gap := gaps[box] == number, 3) & useful[box]
        useful[box] |= gap & (np.count_nonzero(np.unique(regions[box][ends])) > 1)
    return useful
