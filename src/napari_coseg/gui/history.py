"""Every correction made in one viewer, in order: what outlives Run, and what Undo takes back."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image

from napari_coseg.coseg.corrections import REMOVED, UNMARKED
from napari_coseg.coseg.task import Task
from napari_coseg.gui.layers.placement import Placement

Pixels = tuple[np.ndarray, ...]


class EditKey(NamedTuple):
    """The image, task, frame and level of a correction. It holds for any slice or box of those."""

    image: weakref.ref[Image]
    task: str
    grid: Hashable

    @classmethod
    def of(cls, placement: Placement, task: Task[Any, Any]) -> EditKey:
        grid = placement.whole.shape, frozenset(placement.read_as.choices.items())
        return cls(weakref.ref(placement.image), task.name, grid)


@dataclass(frozen=True, eq=False)
class Edit:
    """New `marks` for some pixels, and the `strokes` that lay there at the time.

    `pixels` has a row for each axis, and counts from the corner of the whole image.
    """

    key: EditKey
    pixels: np.ndarray
    marks: np.ndarray
    strokes: np.ndarray


class History:
    """Holds only the pixels that were changed, so a huge image costs no more than a small one."""

    def __init__(self) -> None:
        self._opened_with: list[Edit] = []
        self._done: list[list[Edit]] = []
        self._undone: list[list[Edit]] = []

    def record(self, edits: Sequence[Edit]) -> None:
        """The edits are one step for Undo."""
        if step := [each for each in edits if each.marks.size]:
            self._done.append(step)
            self._undone = []

    def take_over(self, edit: Edit) -> None:
        """Corrections that came with a result. Undo stops at them, unless they cover others."""
        if self.edits(edit.key):
            self.record([edit])
        else:
            self._opened_with.append(edit)

    def forget(self, image: Image) -> None:
        """Drop what was done on this image, and on those that no longer exist."""

        def kept(edits: Sequence[Edit]) -> list[Edit]:
            return [each for each in edits if each.key.image() not in (image, None)]

        self._opened_with = kept(self._opened_with)
        self._done, self._undone = (
            list(filter(None, map(kept, steps))) for steps in (self._done, self._undone)
        )

    def can_undo(self, keys: Sequence[EditKey]) -> bool:
        return any(edit.key in keys for step in self._done for edit in step)

    def rewind(self, keys: Sequence[EditKey], back: bool) -> None:
        """Undo the last step on these keys or, unless `back`, do it again."""
        source, target = (self._done, self._undone) if back else (self._undone, self._done)
        for place in reversed(range(len(source))):
            if any(edit.key in keys for edit in source[place]):
                target.append(source.pop(place))
                return

    def edits(self, key: EditKey) -> list[Edit]:
        steps = self._opened_with, *self._done
        return [edit for step in steps for edit in step if edit.key == key]

    def replay(
        self, placement: Placement, task: Task[Any, Any], strokes: np.ndarray | None = None
    ) -> np.ndarray:
        """The last mark of each pixel, as layer data, unless a newer stroke says the opposite.

        Strokes that have gone since an edit are forgotten, so that one painted again is newer.
        """
        marks = np.zeros(placement.shape, np.uint8)
        for edit in self.edits(EditKey.of(placement, task)):
            local = edit.pixels - placement.start[:, np.newaxis]
            inside = ((local.T >= 0) & (placement.shape > local.T)).all(axis=1)
            pixels, values = tuple(local[:, inside]), edit.marks[inside]
            if strokes is not None:
                now, then = strokes[pixels], edit.strokes[inside]
                edit.strokes[inside] = np.where(now == then, then, 0)
                opposed = (now == task.finding_seed) != (values != REMOVED)
                values = np.where((now != 0) & (now != then) & opposed, UNMARKED, values)
            marks[pixels] = values
        return marks
