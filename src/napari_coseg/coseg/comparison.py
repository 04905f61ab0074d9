"""What a task is handed: a case in the standard orientation, with the options of one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import Reference, StandardSubject

T = TypeVar("T")

THREADS_FROM = 200_000  # pixels in the smaller image, from which each gets a thread


@dataclass(frozen=True, eq=False)
class Comparison:
    """One run of one task.

    Attributes
    ----------
    subjects
        Two, or one if the task takes a lone scan.
    seeds
        For each subject, uint8 on its grid, or None where nothing is painted.
    memo
        Lasts as long as what the task prepared.
    progress
        Runs from 0 to 1 in each of the task's stages.
    """

    subjects: tuple[StandardSubject, ...]
    seeds: tuple[np.ndarray | None, ...]
    references: tuple[Reference, ...]
    options: CosegOptions
    memo: Cache
    progress: Progress
    model: Any = None

    def on_each(self, work: Callable[[int], T]) -> list[T]:
        """`work` on each subject's index, in threads if the images are large enough to gain."""
        large = min(subject.values[0].size for subject in self.subjects) >= THREADS_FROM
        return self.progress.in_threads(work, range(len(self.subjects)), large)
