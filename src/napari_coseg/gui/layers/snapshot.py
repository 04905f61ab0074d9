"""The result on the screen at one moment, for a worker to measure or to save."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.layers.history import ADDED, REMOVED
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.results.measurements import region_columns
from napari_coseg.results.regions import Regions, find_regions

_NOT_RUN = "Some strokes were painted after this run. Run applies them."


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The result at one moment. It holds no layer's data, so a worker may ask for any of it."""

    automatic: CosegResult
    placements: Sequence[Placement]
    marks: Sequence[np.ndarray]
    split: bool

    @cached_property
    def result(self) -> CosegResult:
        return self.automatic.corrected(
            [
                Corrections(each.from_layer(marks == ADDED), each.from_layer(marks == REMOVED))
                if marks.any()
                else None
                for each, marks in zip(self.placements, self.marks)
            ]
        )

    @cached_property
    def regions(self) -> Regions:
        return find_regions(self.result, self.split)

    @cached_property
    def features(self) -> list[dict[str, list[Any]]]:
        numbers = range(1, len(self.placements) + 1)
        return [region_columns(self.result, self.regions, number) for number in numbers]


@dataclass(frozen=True, eq=False)
class Draft:
    """All that saving keeps: the result, and the strokes on each scan's grid, run or not."""

    snapshot: Snapshot
    strokes: Sequence[np.ndarray | None]

    def same_as(self, other: Draft) -> bool:
        return self.snapshot is other.snapshot and _all_equal(self.strokes, other.strokes)

    @property
    def result(self) -> CosegResult:
        result, automatic = self.snapshot.result, self.snapshot.automatic
        if _all_equal(self.strokes, [each.seeds for each in automatic.case.subjects]):
            return result
        case = automatic.case.with_seeds(list(self.strokes))
        notes = tuple(dict.fromkeys([*automatic.notes, _NOT_RUN]))
        return replace(automatic, case=case, notes=notes).corrected(result.corrections)


def _all_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return all(a is b or np.array_equal(a, b) for a, b in zip(first, second))
