"""A result's layers: they show its document, and hand it what the user paints on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_coseg.coseg.corrections import ADDED, REMOVED
from napari_coseg.gui.document import ResultDocument, Revision
from napari_coseg.gui.history import Pixels
from napari_coseg.gui.layers.overlays import (
    LIME,
    OBJECT_COLOURS,
    ORANGE,
    SKY,
    YELLOW,
    OverlayLayer,
    Overlays,
    colours,
    outline_width,
)
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.results.folder import MASKS
from napari_coseg.results.regions import Region, Regions

ALIGNED, SUBTRACTION, SCORE = "other visit", "subtraction", "score"
STYLED_AS = "coseg_style"


class _Canvas:
    """One of the two layers of a scan that can be painted on, and what it last held."""

    def __init__(self, overlay: OverlayLayer, held: np.ndarray) -> None:
        self.overlay, self.layer, self._seen = overlay, overlay.layer, held
        overlay.computed = self.layer.data  # what is painted is kept by the document

    @property
    def fits(self) -> bool:
        """Whether it still is a mask of the scan. If not, the next run sets it aside."""
        return isinstance(self.layer.data, np.ndarray) and self.layer.data.shape == self._seen.shape

    def painted(self) -> Pixels | None:
        """The pixels that have been switched on or off since this was last asked."""
        data = self.layer.data
        if not self.fits:
            return None
        self.overlay.computed = data
        if (pixels := _differing(self._seen, data)) is None:
            return None
        switched = (self._seen[pixels] != 0) != (data[pixels] != 0)
        self._seen = data.copy()
        return tuple(axis[switched] for axis in pixels) if switched.any() else None

    def show(self, pixels: Pixels, on: np.ndarray) -> None:
        if self.fits and ((self._seen[pixels] != 0) != on).any():
            self._seen[pixels] = self.layer.data[pixels] = np.maximum(self._seen[pixels], 1) * on
            self.layer.refresh(extent=False)

    def fill_with(self, data: np.ndarray) -> None:
        if self.fits:
            self._seen = data
            self.layer.fill_with(data)


def _differing(first: np.ndarray, second: np.ndarray) -> Pixels | None:
    differs = first != second
    return np.unravel_index(np.flatnonzero(differs), first.shape) if differs.any() else None


class ResultLayers:
    """The view of a `ResultDocument`.

    Attributes
    ----------
    numbered
        The revision whose regions the layers were last numbered by.
    layers
        For each kind, the layer on each scan.
    kinds
        The kind of layer that holds the findings, and the one that holds the rest.
    """

    def __init__(
        self, document: ResultDocument, overlays: Overlays, on_paint: Callable[[], None]
    ) -> None:
        self.document, self._overlays, self._on_paint = document, overlays, on_paint
        self.automatic, self.task = document.automatic, document.automatic.task
        self.placements, self.images = document.placements, document.images
        self.kinds = ("residual", "foreground")[:: -1 if self.task.finds_foreground else 1]
        self.layers: dict[str, list[Layer]] = {}
        self.numbered = self._drawn = document.revision
        self._remaining: tuple[Revision | None, list[Region]] = None, []
        self._canvases: list[list[_Canvas]] = []

    @property
    def regions(self) -> Regions:
        return self.numbered.regions

    @property
    def findings_layers(self) -> list[Layer]:
        return self.layers.get(self.kinds[0], [])

    def kind_on(self, side: int, kind: str) -> str:
        """Two frames of one movie get a layer each."""
        return kind + " 2" * (self.images.index(self.images[side]) < side)

    def put(self, side: int, kind: str, array: np.ndarray, **style: Any) -> Layer | None:
        """Show an array that lies on the grid of one of the scans."""
        placement, kind = self.placements[side], self.kind_on(side, kind)
        return self._overlays.put(placement, kind, placement.to_layer(array), **style)

    def layer_data(self) -> list[dict[str, np.ndarray]]:
        """The slow part of showing a result, which a worker may do."""
        revision, arrays = self.numbered, []
        for side, placement in enumerate(self.placements):
            masks = {kind: getattr(revision.result, kind)[side].view(np.uint8) for kind in MASKS}
            masks[self.kinds[0]] = revision.regions.labels[side]
            arrays.append({kind: placement.to_layer(each).copy() for kind, each in masks.items()})
        return arrays

    def put_mask(self, side: int, kind: str, data: np.ndarray) -> Layer | None:
        """A new layer is hidden, since the canvas compiles shaders for all that it draws anew."""
        placement, kind = self.placements[side], self.kind_on(side, kind)
        style = {"colormap": colours(ORANGE), "visible": False}
        return self._overlays.put(placement, kind, data, **style)

    def attach(self, arrays: Sequence[dict[str, np.ndarray]]) -> None:
        """Fill the scans' layers with `layer_data`, and follow the document from now on."""
        measured = self.numbered.is_measured
        overlays = self._overlays
        for kind in MASKS:
            self.layers[kind] = [self.put_mask(n, kind, a[kind]) for n, a in enumerate(arrays)]
        current = [layer for layers in self.layers.values() for layer in layers]
        for each in (each for image in self.images for each in overlays.on(image)):
            ours = each.kind.removesuffix(" 2") in (*MASKS, ALIGNED, SUBTRACTION, SCORE)
            if ours and each.layer not in current:
                overlays.withdraw(each.image, [each.kind])
        for kind, side in product(MASKS, range(len(arrays))):
            self.style(side, kind, self.layers[kind][side])
        for side in range(len(arrays)):
            own, rest = (self.layers[kind][side] for kind in self.kinds)
            own.features, rest.features = self.numbered.features[side] if measured else {}, {}
            pair = zip(map(overlays.of, (own, rest)), self.kinds)
            self._canvases.append([_Canvas(o, arrays[side][kind]) for o, kind in pair if o])
            for layer in (own, rest):
                layer.rewind = self.rewind
                layer.events.paint.connect(self._on_paint)
                layer.events.data.connect(self._on_paint)
        self.document.changed.connect(self._draw)
        self.document.update()

    def detach(self) -> None:
        """Leave the layers to another result."""
        self.sync()
        for canvas in (each for pair in self._canvases for each in pair):
            canvas.layer.rewind = None
            canvas.layer.events.paint.disconnect(self._on_paint)
            canvas.layer.events.data.disconnect(self._on_paint)
        self._canvases = []

    def sync(self) -> None:
        """Hand the document what was painted since the last time."""
        document, edits = self.document, []
        for side, (own, rest) in enumerate(self._canvases):
            if pixels := rest.painted():
                marks = np.where(rest.layer.data[pixels], REMOVED, ADDED)
                edits.append(document.edit(side, pixels, marks))
            if pixels := own.painted():  # the findings have the last word
                marks = np.where(own.layer.data[pixels], ADDED, document.erased(side, pixels))
                edits.append(document.edit(side, pixels, marks))
        document.apply(edits)

    def rewind(self, back: bool = True) -> None:
        self.sync()
        self.document.rewind(back)

    def renumber(self, revision: Revision) -> None:
        """Put its regions' numbers and table into the layers."""
        self.numbered, self._remaining = revision, (revision, list(revision.regions))
        for side, (own, _) in enumerate(self._canvases):
            own.fill_with(self.placements[side].to_layer(revision.regions.labels[side]).copy())
            own.layer.features = revision.features[side]

    def remaining(self) -> list[Region]:
        """The regions that have not been rejected since they were numbered."""
        revision, rows = self.document.revision, self.regions.rows
        if self._remaining[0] is not revision:
            found = list(self.automatic.findings)
            marks = list(map(Placement.from_layer, self.placements, revision.marks))

            def remains(region: Region) -> bool:
                mark = marks[side := region.image - 1].item(region.index)
                return mark != REMOVED if mark else found[side].item(region.index)

            self._remaining = revision, list(filter(remains, rows))
        return self._remaining[1]

    def _draw(self) -> None:
        before, self._drawn = self._drawn, self.document.revision
        for side, ((own, rest), marks) in enumerate(zip(self._canvases, self._drawn.marks)):
            if pixels := _differing(before.marks[side], marks):
                (found, analysed), marked = self.document.automatic_at(side, pixels), marks[pixels]
                found = np.where(marked, marked != REMOVED, found)
                own.show(pixels, found)
                rest.show(pixels, ~found & (analysed | (marked == REMOVED)))

    def palette(self, side: int) -> tuple[str, ...]:
        """Objects take these colours in turn. Other findings have one: orange is lost on skin."""
        if self.task.finds_foreground and not self.automatic.class_names:
            return OBJECT_COLOURS
        return (LIME if self.images[side].rgb else ORANGE,)

    def style(self, side: int, kind: str, layer: Layer) -> None:
        """Once for each meaning of a layer, so that the user's changes to its looks last."""
        width = outline_width(self.placements[side])
        meaning, palette, opacity, contour = {
            self.kinds[0]: (f"findings {self.palette(side)}", self.palette(side), 1.0, width),
            self.kinds[1]: ("rest", (SKY,), 0.35, width),
            "inconsistent": ("inconsistent", (YELLOW,), 0.2, 0),  # faint, so that edges show
        }[kind]
        if layer.metadata.get(STYLED_AS) != meaning:
            layer.metadata[STYLED_AS] = meaning
            layer.colormap, layer.opacity, layer.contour = colours(*palette), opacity, contour
            layer.visible = True
