"""The `differences` task: what one image has and normal ones lack, with no alignment.

Scans and pictures are detected in their own ways. Strokes and the users' masks then act on either.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.heads import scans
from napari_coseg.coseg.differences.heads.preparation import prepared_scans, signature
from napari_coseg.coseg.differences.pictures import Pictures
from napari_coseg.coseg.differences.routing import recognised_scans
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.image.sampling import Box
from napari_coseg.image.strokes import Spreader
from napari_coseg.pair.solution import PairSolution

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 20, 12


class _ScanStages:
    energy = staticmethod(scans.detection)
    refine = staticmethod(scans.outcome)


@dataclass(frozen=True, eq=False)
class _Prepared:
    """`inner` is what `stages` prepared. `spacings` are in the lengths meant for strokes."""

    stages: _ScanStages | Pictures
    inner: Any
    spacings: Sequence[tuple[float, ...]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Answer:
    """One subject's automatic answer, in a `box` of its grid."""

    subject: StandardSubject
    spacing: tuple[float, ...]
    box: Box
    mask: np.ndarray
    found: np.ndarray
    inconsistent: np.ndarray
    score: np.ndarray

    @cached_property
    def spreader(self) -> Spreader:
        features = () if self.subject.features is None else self.subject.features
        channels = [each[self.box] for each in (*self.subject.values, *features)]
        return Spreader(channels, self.mask, self.spacing)

    def within_users_mask(self) -> _Answer:
        """What the user's mask adds to the compared pixels is shared."""
        if (mask := self.subject.mask) is None:
            return self

        def pasted(part: np.ndarray, outside: float) -> np.ndarray:
            whole = np.full(mask.shape, outside, part.dtype)
            np.copyto(whole[self.box], part, where=self.mask & mask[self.box])
            return whole

        return replace(
            self,
            box=tuple(slice(0, n) for n in mask.shape),
            mask=mask,
            found=pasted(self.found, False),
            inconsistent=pasted(self.inconsistent, False),
            score=pasted(self.score, self.score.min()),
        )


class DifferencesTask(Task[_Prepared, Problem]):
    """What only one image has is its residual."""

    name = "differences"
    words = Words(("Patient", "Reference"), ("lesion", "lesion"), "Lesion", "Normal")
    words_for_pictures = Words(
        ("Sample", "Control"), ("unusual region", "unusual region"), "Unusual", "Normal"
    )
    takes_one_scan = True
    takes_references = True
    peak_bytes_per_value = 60
    prepared_by = ("gradient", "texture", "anatomy", "contrast", *Pictures.prepared_by)

    def memory(self, comparison: Comparison) -> float:
        return sum(
            _BYTES_PER_PIXEL * subject.values[0].size + _BYTES_PER_VALUE * subject.values.size
            for subject in comparison.subjects
        )

    def prepare(self, comparison: Comparison) -> _Prepared:
        comparison.progress.report(0.0, "Finding the tissue")
        if seen := recognised_scans(comparison):
            surveyed = prepared_scans(comparison, seen)
            return _Prepared(
                _ScanStages(), surveyed, [each.spacing for each in surveyed.normalised]
            )
        pictures, subjects = Pictures().prepare(comparison), comparison.subjects
        twice = len({signature(subject) for subject in subjects}) < len(subjects)
        return _Prepared(Pictures(), pictures, pictures.spacings, (notes.SAME_IMAGE,) * twice)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> Problem:
        comparison.progress.report(0.0, "Comparing the histograms")
        options = comparison.options
        settings = options.look_for, options.sensitivity, options.smoothness
        return comparison.memo.get(
            "detection",
            (*settings, options.histogram_weight),
            lambda: prepared.stages.energy(prepared.inner, comparison),
        )

    def refine(
        self, prepared: _Prepared, problem: Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        options, progress = comparison.options, comparison.progress
        progress.report(0.0, "Tracing the outlines")
        outcome, answers = comparison.memo.get(
            "automatic",
            (solution, options.refine),
            lambda: _automatic(prepared, problem, solution, comparison),
        )
        found = [
            answer.found
            if seeds is None
            else answer.spreader.corrected(
                answer.found, seeds[answer.box], options.smoothness, progress
            )
            for answer, seeds in zip(answers, comparison.seeds)
        ]
        first, said = answers[0], prepared.notes + outcome.notes
        if not any(each.any() for each in found) and first.mask.any():
            said += (notes.nearest_miss(first.score, first.mask, first.box, first.subject),)
        return replace(
            outcome,
            masks=[answer.mask for answer in answers],
            foreground=[answer.mask & ~each for answer, each in zip(answers, found)],
            inconsistent=[answer.inconsistent for answer in answers],
            score=[answer.score for answer in answers],
            boxes=[answer.box for answer in answers],
            notes=said,
        )


def _automatic(
    prepared: _Prepared, problem: Any, solution: PairSolution, comparison: Comparison
) -> tuple[Outcome, list[_Answer]]:
    """All that no stroke changes."""
    outcome = prepared.stages.refine(prepared.inner, problem, solution, comparison)
    answers = []
    for index, subject in enumerate(comparison.subjects):
        box = outcome.boxes[index] if outcome.boxes else tuple(slice(0, n) for n in subject.shape)
        mask = outcome.masks[index]
        found = mask & ~outcome.foreground[index]
        parts = mask, found, outcome.inconsistent[index], outcome.score[index]
        answers.append(_Answer(subject, prepared.spacings[index], box, *parts).within_users_mask())
    return outcome, answers
