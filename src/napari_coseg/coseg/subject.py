"""What each cosegmentation task receives and returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import Histograms
from napari_coseg.image.masks.tissue import tissue_mask
from napari_coseg.pair.solution import Pair, PairSolution

T = TypeVar("T")

FOREGROUND_SEED, BACKGROUND_SEED = 1, 2
THREADS_FROM = 200_000  # pixels in the smaller image, from which each gets a thread


@dataclass(frozen=True, eq=False)
class Subject:
    """One checked image in a standard orientation, so that results do not depend on the file's.

    Medical volumes have their axes along (S, A, R). Axes of length one are gone.

    Attributes
    ----------
    values
        C-ordered float32, `(channels, *shape)`. Non-finite pixels hold the image's minimum.
    finite
        False where the input was NaN or infinite; None if it nowhere was.
    mask
        The user's mask less the non-finite pixels, or None to find one.
    affine
        From an index of `shape` to RAS millimetres, if known.
    features
        The user's feature images, `(features, *shape)`, or None.
    volume_tissue
        For a slice or box of a medical volume, gives its part of that volume's automatic mask.
    """

    name: str
    values: np.ndarray
    spacing: tuple[float, ...]
    unit: str = "px"
    affine: np.ndarray | None = None
    finite: np.ndarray | None = None
    mask: np.ndarray | None = None
    features: np.ndarray | None = None
    volume_tissue: Callable[[Progress], np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def tissue(self, progress: Progress) -> np.ndarray:
        """The automatic mask. A slice or a box alone often shows too little to find a skull by."""
        if self.volume_tissue is None:
            return tissue_mask(self.values, self.spacing, self.unit, self.finite, progress)
        found = self.volume_tissue(progress)
        found = found if self.finite is None else found & self.finite
        if not found.any() and self.mask is None:
            raise InputError(
                f"The automatic mask of {self.name} misses this slice or box. "
                "Choose another, or give a mask."
            )
        return found


class Memo:
    """Keeps the latest value of each stage between runs on the same images."""

    def __init__(self) -> None:
        self._stages: dict[str, tuple[Hashable, Any]] = {}

    def get(self, stage: str, depends_on: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, or the stored value if `depends_on` is what it was last time."""
        if stage not in self._stages or self._stages[stage][0] != depends_on:
            self._stages[stage] = depends_on, compute()
        return self._stages[stage][1]


@dataclass(frozen=True, eq=False)
class Job:
    """One run. `seeds` are uint8 on the subjects' grids, or None where nothing is painted."""

    subjects: Pair[Subject]
    seeds: Pair[np.ndarray | None]
    references: tuple[Subject, ...]
    options: CosegOptions
    memo: Memo
    progress: Progress

    def on_both(self, work: Callable[[int], T]) -> list[T]:
        """`work(0)` and `work(1)`, on two threads if the images are large enough to gain."""
        large = min(subject.values[0].size for subject in self.subjects) >= THREADS_FROM
        return self.progress.in_threads(work, range(2), large)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task's answer on the subjects' grids. Labels are False outside `masks`."""

    solution: PairSolution
    masks: Pair[np.ndarray]
    histograms: Histograms
    aligned: Pair[np.ndarray] | None = None
    lambda_curve: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()
