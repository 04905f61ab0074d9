"""What a task is: its words, the inputs that it takes, and its three stages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.histograms import Histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.quality import Quality
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution


@dataclass(frozen=True)
class Words:
    """What users read. `findings` are singular nouns, one for each scan."""

    scans: Pair[str]
    findings: Pair[str]
    finding_brush: str
    other_brush: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """The energy to minimise. A task's subclass carries whatever its `refine` needs.

    `options` replaces the user's in the solver, where a preset dictates how to solve.
    """

    energy: PairEnergy
    options: CosegOptions | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """A task's answer. Each sequence has an entry for each subject.

    Attributes
    ----------
    masks, foreground, inconsistent
        Booleans. The last two are False outside `masks`.
    score
        float32, higher where a finding is surer, with 0 where the evidence is even.
    boxes
        The part of each subject's grid that those four cover, if not all of it.
    aligned
        The other subject's values, on the whole of each subject's grid.
    motion
        4x4, from an index of the first subject's whole grid to one of the second's.
    taken_for
        What each image was recognised as, in plain words.
    to_atlas
        From an index of each subject's whole grid to MNI millimetres, where the atlas fits.
    classes, object_size, doubt
        As in `CosegResult`. The classes cover the whole of each subject's grid.
    """

    masks: Sequence[np.ndarray]
    foreground: Sequence[np.ndarray]
    inconsistent: Sequence[np.ndarray]
    score: Sequence[np.ndarray]
    histograms: Histograms
    boxes: Sequence[tuple[slice, ...]] | None = None
    aligned: Sequence[np.ndarray] | None = None
    motion: np.ndarray | None = None
    taken_for: Sequence[str] = ("", "")
    to_atlas: Sequence[np.ndarray | None] = (None, None)
    classes: Sequence[np.ndarray] | None = None
    object_size: Sequence[float | None] = (None, None)
    doubt: Sequence[float] = (0.0, 0.0)
    quality: Sequence[Quality | None] = (None, None)
    lambda_curve: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()


Prepared = TypeVar("Prepared")
Posed = TypeVar("Posed", bound=Problem)


class Task(ABC, Generic[Prepared, Posed]):
    """One question that cosegmentation can answer. `Session.run` calls its stages in turn.

    Attributes
    ----------
    words, words_for_pictures
        For medical scans, and for any other images.
    finds_foreground
        Whether its findings are what the images share, rather than the residual.
    compares_times
        Whether its images are consecutive times, so that a movie's frames pair up in turn.
    peak_bytes_per_value
        About what a whole run takes for each value in the files, for sharing out a batch.
    prepared_by
        The options that `prepare` reads. It runs again only when one of them changes.
    """

    name: ClassVar[str]
    words: ClassVar[Words]
    words_for_pictures: ClassVar[Words]
    finds_foreground: ClassVar[bool] = False
    takes_one_scan: ClassVar[bool] = False
    takes_references: ClassVar[bool] = False
    compares_times: ClassVar[bool] = False
    peak_bytes_per_value: ClassVar[int] = 300
    prepared_by: ClassVar[tuple[str, ...]] = ()

    @property
    def finding_seed(self) -> int:
        """The stroke value that marks a finding."""
        return FOREGROUND_SEED if self.finds_foreground else BACKGROUND_SEED

    @abstractmethod
    def memory(self, comparison: Comparison) -> float:
        """The bytes that a run will need besides its subjects, as far as is known beforehand."""

    @abstractmethod
    def prepare(self, comparison: Comparison) -> Prepared:
        """Masks, places, features and bins: all that no stroke or slider changes."""

    @abstractmethod
    def energy(self, prepared: Prepared, comparison: Comparison) -> Posed:
        """The energy for this run. Given last run's `PairEnergy` again, the solver is skipped."""

    @abstractmethod
    def refine(
        self, prepared: Prepared, problem: Posed, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        """From the solver's labels, which must not be changed, to masks on the subjects' grids."""
