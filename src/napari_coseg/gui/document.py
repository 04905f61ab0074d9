"""A user's work on one case: its automatic result, corrections, strokes, history and save state.

Nothing here needs Qt. Layers are views of a `Document`, and reading one changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from psygnal import Signal

from napari_coseg._base.cache import content_key
from napari_coseg.coseg.corrections import REMOVED, UNMARKED, Corrections
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.rims import find_rims
from napari_coseg.coseg.task import Task
from napari_coseg.gui.history import Edit, EditKey, History, Pixels
from napari_coseg.gui.inputs.sources import Source
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.results.measurements import region_columns
from napari_coseg.results.regions import Region, Regions, find_regions
from napari_coseg.scan.scan import Scan

Rims = dict[int, tuple[np.ndarray, np.ndarray]]  # `find_rims`, for each scan that has any
CLASS_STROKES = "class strokes"
_NOT_RUN = "Some strokes were painted after this run. Run applies them."


def strokes_kind(task: Task[Any, Any]) -> str:
    """Strokes mean the opposite where the foreground is what is looked for."""
    return "object strokes" if task.finds_foreground else "strokes"


@dataclass(eq=False)
class Annotation:
    """Labels on an image that the user can paint: strokes, or outlines that a tool `computed`."""

    placement: Placement
    kind: str
    data: np.ndarray
    computed: np.ndarray | None

    @property
    def image(self) -> Image:
        return self.placement.image

    @property
    def edited(self) -> bool:
        """Whether it is the user's own, or no longer as computed."""
        data, computed = self.data, self.computed
        return computed is None or (data is not computed and not np.array_equal(data, computed))

    @property
    def holds_work(self) -> bool:
        fits = self.data.shape == self.placement.shape
        return fits and (bool(self.data.any()) if self.computed is None else self.edited)

    def covers(self, other: Placement) -> bool:
        return self.data.shape == self.placement.shape and self.placement.covers(other)


@dataclass(frozen=True, eq=False)
class Revision:
    """A result with its corrections at one moment. It never changes, so any thread may read it.

    `marks` holds, for each scan, the last correction of each pixel as layer data. `earlier` are
    the regions last counted, whose numbers last, and `rejected` those of them that have gone
    since, if nothing else has changed.
    """

    automatic: CosegResult
    placements: Sequence[Placement]
    marks: Sequence[np.ndarray]
    split: bool
    earlier: Regions | None = None
    rejected: Sequence[Region] = ()

    def changed(self, rejected: Sequence[Region] = (), **changes: Any) -> Revision:
        if (counted := vars(self).get("regions")) is None:
            return replace(self, rejected=(), **changes)
        return replace(self, earlier=counted, rejected=rejected, **changes)

    @cached_property
    def result(self) -> CosegResult:
        return self.automatic.corrected(
            [
                Corrections.of(each.from_layer(marks)) if marks.any() else None
                for each, marks in zip(self.placements, self.marks)
            ]
        )

    @cached_property
    def regions(self) -> Regions:
        if self.earlier is not None and self.rejected:
            return self.earlier.without(self.rejected)
        return find_regions(self.result, self.split, self.earlier)

    @property
    def is_measured(self) -> bool:
        return "features" in vars(self)

    @cached_property
    def features(self) -> list[dict[str, list[Any]]]:
        numbers = range(1, len(self.placements) + 1)
        return [region_columns(self.result, self.regions, number) for number in numbers]


@dataclass(frozen=True, eq=False)
class Draft:
    """A copy of all that saving keeps of a document. Equal work has an equal `key`.

    `strokes` lie on each scan's grid, run or not. `annotations` are those that no result holds.
    """

    document: Document
    annotations: Sequence[Annotation]
    revision: Revision | None = None
    strokes: Sequence[np.ndarray | None] = ()

    @cached_property
    def key(self) -> Hashable:
        return self.revision, content_key([self.strokes, [each.data for each in self.annotations]])

    @property
    def holds_work(self) -> bool:
        """Whether it has anything that a run would not give again."""
        corrected = self.revision and any(marks.any() for marks in self.revision.marks)
        return bool(self.annotations or corrected or any(s is not None for s in self.strokes))

    @property
    def has_unrun_strokes(self) -> bool:
        assert self.revision is not None
        automatic = self.revision.automatic
        seeds: list[Any] = [each.seeds for each in automatic.case.subjects]
        as_run = map(np.array_equal, seeds, list[Any](self.strokes))
        return _NOT_RUN in automatic.notes or not all(as_run)

    @property
    def result(self) -> CosegResult:
        assert self.revision is not None
        result, automatic = self.revision.result, self.revision.automatic
        if not self.has_unrun_strokes:
            return result
        case = automatic.case.with_seeds(list(self.strokes))
        notes = tuple(dict.fromkeys([*automatic.notes, _NOT_RUN]))
        return replace(automatic, case=case, notes=notes).corrected(result.corrections)


@dataclass(eq=False)
class SaveState:
    """Where and whether a document is saved. A new run on the same scans takes it over.

    Attributes
    ----------
    write
        Stores a draft in the document's own place, such as its case in a batch.
    key
        That of the draft last stored or loaded.
    unsaved
        The folder that keeps the work while it has no place of its own.
    """

    write: Callable[[Draft], None] | None = None
    key: Hashable = None
    unsaved: Path | None = None


@dataclass(eq=False)
class Document:
    """What a user has painted on some scans for one task or tool.

    Attributes
    ----------
    task, options
        The name and settings of the task or tool.
    read_scans
        Gives the scans with all their channels, in a worker, where the placements lack those.
    """

    task: str
    options: dict[str, Any]
    placements: Sequence[Placement]
    read_scans: Callable[[], Sequence[Scan]] | None = None
    annotations: list[Annotation] = field(default_factory=list)
    saved: SaveState = field(default_factory=SaveState)

    changed = Signal()

    @classmethod
    def on(cls, sources: Sequence[Source], task: str, options: dict[str, Any]) -> Document:
        """For the scans that a run takes from the chosen layers."""
        placements = [source.placement() for source in sources]
        return cls(task, options, placements, lambda: [source.load() for source in sources])

    @property
    def images(self) -> list[Image]:
        return [placement.image for placement in self.placements]

    @property
    def title(self) -> str:
        options = CosegOptions.by_task.get(self.task)
        return f"{layer_title(self.images[0])}: {options.label if options else self.task}"

    def annotate(self, new: Annotation) -> None:
        """It replaces any of its kind on its image."""
        same = new.image, new.kind
        self.annotations = [
            *(old for old in self.annotations if (old.image, old.kind) != same),
            new,
        ]

    def update(self) -> None:
        """Take in what was painted on the annotations."""

    def supersedes(self, old: Document) -> bool:
        """Whether this holds all of the other's work."""
        return all(each in self.annotations for each in old.annotations)

    def draft(self) -> Draft:
        return Draft(self, _copies(self.annotations))


class ResultDocument(Document):
    """A cosegmentation: the automatic result, and the corrections that the user has made to it.

    The `history` is shared with the viewer's other documents, as corrections outlast a run.
    `given` has the mask and strokes layers of the run, by their names in `python_call`.
    """

    def __init__(
        self,
        result: CosegResult,
        placements: Sequence[Placement],
        history: History,
        strokes: Sequence[Annotation] = (),
        split: bool = False,
        given: dict[str, Layer | None] | None = None,
    ) -> None:
        super().__init__(result.task.name, result.options.model_dump(), placements)
        self.automatic, self.annotations, self.given = result.automatic, list(strokes), given or {}
        self._history, self._sides = history, range(len(placements))
        self._keys = [EditKey.of(each, result.task) for each in placements]
        for side, corrections in zip(self._sides, result.corrections):
            if corrections:
                marks = placements[side].to_layer(corrections.marks)
                history.take_over(self.edit(side, pixels := marks.nonzero(), marks[pixels]))
        self._rims: Rims = {}
        self._replayed: object = [[]] * len(placements), (), 0  # what the marks were made of
        self.revision = Revision(self.automatic, placements, self._marks(), split)

    @property
    def can_undo(self) -> bool:
        return self._history.can_undo(self._keys)

    def supersedes(self, old: Document) -> bool:
        if not isinstance(old, ResultDocument):
            return super().supersedes(old)
        covered = map(Placement.covers, self.placements, old.placements)
        return self._keys == old._keys and all(covered)

    def draft(self) -> Draft:
        strokes = [
            placement.from_layer(each).copy() if each is not None and each.any() else None
            for placement, each in zip(self.placements, map(self._strokes, self._sides))
        ]
        counts = [0 if each is None else np.count_nonzero(each) for each in strokes]
        held = dict(zip(map(self._brushed, self._sides), counts))
        rest = [a for a in self.annotations if a not in held or np.count_nonzero(a.data) != held[a]]
        return Draft(self, _copies(rest), self.revision, strokes)

    def automatic_at(self, side: int, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        """Whether each pixel of the layers was found, and whether it was analysed."""
        to_layer, automatic = self.placements[side].to_layer, self.automatic
        return to_layer(automatic.findings[side])[pixels], to_layer(automatic.masks[side])[pixels]

    def edit(self, side: int, pixels: Pixels, marks: np.ndarray | int) -> Edit:
        """New marks for pixels of the layers, to `apply`."""
        count, strokes = len(pixels[0]), self._strokes(side)
        return Edit(
            self._keys[side],
            (pixels + self.placements[side].start[:, np.newaxis]).astype(np.int32),
            np.broadcast_to(np.asarray(marks, np.uint8), count),
            np.zeros(count, np.uint8) if strokes is None else strokes[pixels],
        )

    def erased(self, side: int, pixels: Pixels) -> np.ndarray:
        """The marks that erase. One outside the analysed part would make its pixel part of it."""
        return np.where(self.automatic_at(side, pixels)[1], REMOVED, UNMARKED)

    def apply(self, edits: Sequence[Edit]) -> None:
        """The edits are one step for Undo."""
        self._history.record(edits)
        self.update()

    def reject(self, regions: Regions, rejected: Sequence[Region]) -> None:
        edits = []
        for side, placement in enumerate(self.placements):
            if numbers := [each.number for each in rejected if each.image == side + 1]:
                chosen = np.isin(regions.labels[side], numbers, kind="table")
                pixels = np.nonzero(placement.to_layer(chosen))
                edits.append(self.edit(side, pixels, self.erased(side, pixels)))
        self._history.record(edits)
        self.update(rejected if regions is vars(self.revision).get("regions") else ())

    def revert(self) -> None:
        """Back to the automatic result, as a step that can be undone."""
        marks = (self._history.replay(each, self.automatic.task) for each in self.placements)
        self.apply([self.edit(side, each.nonzero(), UNMARKED) for side, each in enumerate(marks)])

    def rewind(self, back: bool = True) -> None:
        """Undo or, unless `back`, Redo."""
        self._history.rewind(self._keys, back)
        self.update()

    def set_split(self, split: bool) -> None:
        self.revision = self.revision.changed(split=split)
        self.changed.emit()

    def update(self, rejected: Sequence[Region] = ()) -> None:
        """Take in new strokes, which may overrule corrections, and other documents' edits."""
        edits = list(map(self._history.edits, self._keys))
        brushed = map(self._brushed, self._sides)
        painted = content_key([own.data for own in brushed if own and any(edits)])
        if self._replayed == (edits, painted, len(self._rims)):
            return
        self._replayed, marks = (edits, painted, len(self._rims)), self._marks()
        if not all(map(np.array_equal, marks, self.revision.marks)):
            self.revision = self.revision.changed(rejected, marks=marks)
            self.changed.emit()

    def rims_since(self, earlier: Sequence[ResultDocument]) -> Callable[[object], Rims]:
        """Work for any thread: finding what this run has added around regions that were removed."""
        marks, strokes = self.revision.marks, list(map(self._strokes, self._sides))
        seen = [(key, old.revision, at) for old in earlier for at, key in enumerate(old._keys)]

        def rims_on(side: int) -> tuple[np.ndarray, np.ndarray]:
            placement, removed = self.placements[side], marks[side] == REMOVED
            kept = (marks[side] != UNMARKED) & ~removed
            kept |= strokes[side] == self.automatic.task.finding_seed
            for _, old, at in (each for each in seen if each[0] == self._keys[side]):
                there = old.placements[at]
                kept |= placement.take(there.to_layer(old.result.findings[at]), there)
            return find_rims(placement.to_layer(self.automatic.findings[side]), removed, kept)

        sides = [n for n in self._sides if any(each[0] == self._keys[n] for each in seen)]
        return lambda _: {side: rims_on(side) for side in sides if marks[side].any()}

    def drop_rims(self, rims: Rims) -> None:
        self._rims = rims
        self.update()

    def _marks(self) -> list[np.ndarray]:
        task, places = self.automatic.task, enumerate(self.placements)
        marks = [self._history.replay(each, task, self._strokes(side)) for side, each in places]
        for side, (rim, source) in self._rims.items():  # so Undo brings a rim back with its region
            flat = marks[side].reshape(-1)
            flat[rim[(flat[rim] == UNMARKED) & (flat[source] != UNMARKED)]] = REMOVED
        return marks

    def _brushed(self, side: int) -> Annotation | None:
        kind, placement = strokes_kind(self.automatic.task), self.placements[side]
        return next((a for a in self.annotations if a.kind == kind and a.covers(placement)), None)

    def _strokes(self, side: int) -> np.ndarray | None:
        """As layer data: what the brushes have painted or, failing that, what the run was given."""
        if own := self._brushed(side):
            return self.placements[side].take(own.data, own.placement)
        seeds = self.automatic.case.subjects[side].seeds
        return None if seeds is None else self.placements[side].to_layer(seeds)


def _copies(annotations: Sequence[Annotation]) -> list[Annotation]:
    work = (each for each in annotations if each.holds_work)
    return [Annotation(each.placement, each.kind, each.data.copy(), None) for each in work]
