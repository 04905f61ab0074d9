"""A result on the screen: the automatic masks and the user's corrections, shown by layers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from psygnal import Signal

from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.task import Task
from napari_coseg.gui.layers.companions import Companion, Companions
from napari_coseg.gui.layers.history import ADDED, REMOVED, UNMARKED, Edit, History, Pixels, Topic
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.snapshot import Draft, Snapshot
from napari_coseg.results.regions import Region, Regions


def strokes_kind(task: Task[Any, Any]) -> str:
    """Strokes mean the opposite where the foreground is what is looked for."""
    return "object strokes" if task.finds_foreground else "strokes"


class _Canvas:
    """One of the two layers of a scan that can be painted on, and what it last held."""

    def __init__(self, companion: Companion, holds_findings: bool) -> None:
        self.companion, self.layer = companion, companion.layer
        self.holds_findings = holds_findings
        self._seen = self.layer.data != 0
        companion.written = self.layer.data  # what is painted is kept elsewhere

    @property
    def fits(self) -> bool:
        """Whether it still is a mask of the scan. If not, the next run sets it aside."""
        return isinstance(self.layer.data, np.ndarray) and self.layer.data.shape == self._seen.shape

    def painted(self) -> Pixels | None:
        """The pixels that have been switched on or off since this was last asked."""
        if not self.fits:
            return None
        self.companion.written = self.layer.data
        seen, self._seen = self._seen, self.layer.data != 0
        return _differing(seen, self._seen)

    def show(self, pixels: Pixels, on: np.ndarray) -> None:
        if self.fits:
            self.layer.data[pixels] = np.maximum(self.layer.data[pixels], 1) * on
            self._seen[pixels] = on
            self.layer.refresh(extent=False)


def _differing(first: np.ndarray, second: np.ndarray) -> Pixels | None:
    places = np.flatnonzero(first != second)
    return np.unravel_index(places, first.shape) if places.size else None


class Shown:
    """Whatever asks for the result goes through `now`, which first takes in what was painted.

    Attributes
    ----------
    numbered
        The snapshot whose regions the layers were last numbered by.
    layers
        For each kind, the layer on each scan.
    given
        The mask and strokes layers of the run, by their names in `python_call`.
    """

    edited = Signal()

    def __init__(
        self,
        result: CosegResult,
        placements: Sequence[Placement],
        companions: Companions,
        history: History,
        given: dict[str, Any] | None = None,
        split: bool = False,
    ) -> None:
        self.automatic, self.task = result.automatic, result.task
        self.placements, self.given, self.split = placements, given or {}, split
        self.layers: dict[str, list[Any]] = {}
        self._companions, self._history = companions, history
        self._sides = range(len(placements))
        self._topics = [Topic.of(each, self.task) for each in placements]
        self._canvases: list[Sequence[_Canvas]] = []
        self._brushed: dict[int, Companion] = {}
        for side, corrections in zip(self._sides, result.corrections):
            if corrections:
                added, removed = (
                    placements[side].to_layer(each)
                    for each in (corrections.added, corrections.removed)
                )
                pixels = np.nonzero(added | removed)
                history.take_over(self._edit(side, pixels, np.where(added[pixels], ADDED, REMOVED)))
        self._snapshot = self.numbered = Snapshot(self.automatic, placements, self._marks(), split)

    @property
    def result(self) -> CosegResult:
        return self.now().result

    @property
    def regions(self) -> Regions:
        return self.numbered.regions

    @property
    def images(self) -> list[Any]:
        return [placement.image for placement in self.placements]

    @property
    def kinds(self) -> tuple[str, str]:
        """The kind of layer that holds the findings, and the one that holds the rest."""
        kinds = "residual", "foreground"
        return kinds[::-1] if self.task.finds_foreground else kinds

    @property
    def findings_layers(self) -> list[Any]:
        return self.layers[self.kinds[0]]

    def attach(self, companions: Sequence[Sequence[Companion]]) -> None:
        """Take over each scan's layers of `kinds`, which hold `numbered`."""
        self._snapshot = self.numbered
        self._canvases = [(_Canvas(own, True), _Canvas(rest, False)) for own, rest in companions]
        for canvas in (each for pair in self._canvases for each in pair):
            canvas.layer.rewind = self.rewind
            canvas.layer.events.paint.connect(self._on_paint)
            canvas.layer.events.data.connect(self._on_paint)
        self.now()

    def detach(self) -> None:
        """Leave the layers to another result. This one still follows the corrections."""
        self.now()
        for canvas in (each for pair in self._canvases for each in pair):
            canvas.layer.rewind = None
            canvas.layer.events.paint.disconnect(self._on_paint)
            canvas.layer.events.data.disconnect(self._on_paint)
        self._canvases = []

    def now(self) -> Snapshot:
        """The same object for as long as nothing changes."""
        self._history.record(list(self._painted()))
        before, marks = self._snapshot, self._marks()
        changed = list(map(_differing, before.marks, marks))
        if any(changed) or self.split != before.split:
            self._snapshot = Snapshot(self.automatic, self.placements, marks, self.split)
            for side, ((own, rest), pixels) in enumerate(zip(self._canvases, changed)):
                if pixels:
                    found, analysed = self._automatic_at(side, pixels)
                    marked = marks[side][pixels]
                    found = np.where(marked, marked == ADDED, found)
                    own.show(pixels, found)
                    rest.show(pixels, ~found & (analysed | (marked == REMOVED)))
        return self._snapshot

    def draft(self) -> Draft:
        snapshot, strokes = self.now(), map(self._strokes, self._sides)
        return Draft(
            snapshot,
            [
                placement.from_layer(each) if each is not None and each.any() else None
                for placement, each in zip(self.placements, strokes)
            ],
        )

    def renumber(self, snapshot: Snapshot) -> bool:
        """Put its regions' numbers and table into the layers, unless it is out of date."""
        if snapshot is not self.now():
            return False
        self.numbered = snapshot
        for side, (own, _) in enumerate(self._canvases):
            if own.fits:
                labels = self.placements[side].to_layer(snapshot.regions.labels[side])
                if not np.can_cast(labels.dtype, own.layer.data.dtype):
                    own.layer.data = labels.copy()
                own.layer.data[...] = labels
                own.layer.features = snapshot.features[side]
                own.layer.refresh(extent=False)
        return True

    def remaining(self, regions: Sequence[Region]) -> list[Region]:
        """Those of `regions` that have not been rejected since they were numbered."""
        marks = [each.from_layer(held) for each, held in zip(self.placements, self._snapshot.marks)]

        def remains(region: Region) -> bool:
            mark = marks[region.image - 1][region.index]
            return (
                mark == ADDED if mark else self.automatic.findings[region.image - 1][region.index]
            )

        return list(filter(remains, regions))

    def reject(self, regions: Sequence[Region]) -> None:
        edits = []
        for side, placement in enumerate(self.placements):
            if numbers := [each.number for each in regions if each.image == side + 1]:
                labels = self.regions.labels[side]
                pixels = np.nonzero(placement.to_layer(np.isin(labels, numbers, kind="table")))
                edits.append(self._edit(side, pixels, self._erased(side, pixels)))
        self._apply(edits)

    def revert(self) -> None:
        """Back to the automatic result, as a step that can be undone."""
        self.now()
        marked = (np.nonzero(self._history.marks(each, self.task)) for each in self.placements)
        self._apply([self._edit(side, pixels, UNMARKED) for side, pixels in enumerate(marked)])

    @property
    def can_undo(self) -> bool:
        return self._history.can_undo(self._topics)

    def rewind(self, back: bool = True) -> None:
        """Undo or, unless `back`, Redo."""
        self.now()
        self._history.rewind(self._topics, back)
        self._on_paint()

    def _apply(self, edits: Sequence[Edit]) -> None:
        self.now()
        self._history.record(edits)
        self._on_paint()

    def _on_paint(self, _: Any = None) -> None:
        self.now()
        self.edited.emit()

    def _painted(self) -> Iterator[Edit]:
        for side, canvases in enumerate(self._canvases):
            for canvas in reversed(canvases):  # the findings have the last word
                if pixels := canvas.painted():
                    on = canvas.layer.data[pixels] != 0
                    if canvas.holds_findings:
                        marks = np.where(on, ADDED, self._erased(side, pixels))
                    else:
                        marks = np.where(on, REMOVED, ADDED)
                    yield self._edit(side, pixels, marks)

    def _erased(self, side: int, pixels: Pixels) -> np.ndarray:
        """A mark outside the analysed part would make those pixels part of it."""
        return np.where(self._automatic_at(side, pixels)[1], REMOVED, UNMARKED)

    def _automatic_at(self, side: int, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        """Whether each pixel was found, and whether it was analysed."""
        to_layer, automatic = self.placements[side].to_layer, self.automatic
        return to_layer(automatic.findings[side])[pixels], to_layer(automatic.masks[side])[pixels]

    def _edit(self, side: int, pixels: Pixels, marks: Any) -> Edit:
        count, strokes = len(pixels[0]), self._strokes(side)
        return Edit(
            self._topics[side],
            (pixels + self.placements[side].start[:, np.newaxis]).astype(np.int32),
            np.broadcast_to(np.asarray(marks, np.uint8), count),
            np.zeros(count, np.uint8) if strokes is None else strokes[pixels],
        )

    def _marks(self) -> list[np.ndarray]:
        return [
            self._history.marks(each, self.task, self._strokes(side))
            for side, each in enumerate(self.placements)
        ]

    def _strokes(self, side: int) -> np.ndarray | None:
        """As layer data: what the brushes have painted or, failing that, what the run was given."""
        placement, given = self.placements[side], self.given.get(f"seeds{side + 1}")
        own = self._companions.find(placement.image, strokes_kind(self.task))
        if own and (given is None or given is own.layer):
            self._brushed[side] = own  # remembered, since closing napari first removes the layers
        if (own := self._brushed.get(side)) and own.covers(placement):
            return placement.take(own.layer.data, own.placement)
        seeds = self.automatic.case.subjects[side].seeds
        return None if seeds is None else placement.to_layer(seeds)
