"""The `differences` task: what one image has and normal ones lack, with no alignment.

`routing` chooses an `Engine`, which finds them. Strokes and the users' masks then act on either.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.engine import Engine, Features
from napari_coseg.coseg.differences.heads.scans import Heads
from napari_coseg.coseg.differences.heads.slices import HeadSlices
from napari_coseg.coseg.differences.pictures import Pictures
from napari_coseg.coseg.differences.routing import (
    is_group_of_heads,
    recognised_scans,
    recognised_slices,
)
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.task import Outcome, Posed, Problem, Task, Words
from napari_coseg.image.sampling import Box
from napari_coseg.image.strokes import Spreader
from napari_coseg.pair.solution import PairSolution

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 20, 12


@dataclass(frozen=True, eq=False, kw_only=True)
class _Detection(Problem):
    """An engine's energy. `outcome` leads from its solution to the findings."""

    outcome: Callable[[PairSolution, Comparison], Outcome]


@dataclass(frozen=True, eq=False)
class _Prepared:
    """An engine that is ready to pose its energy. `spacings` are the lengths meant for strokes."""

    detection: Callable[[Comparison], _Detection]
    spacings: Sequence[tuple[float, ...]]

    @classmethod
    def of(cls, engine: Engine[Features, Posed], comparison: Comparison) -> _Prepared:
        features = engine.prepare(comparison)

        def detection(comparison: Comparison) -> _Detection:
            posed = engine.energy(features, comparison)
            return _Detection(energy=posed.energy, outcome=partial(engine.refine, features, posed))

        return cls(detection, features.spacings)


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
        return Spreader(channels, self.mask, self.spacing, self.score)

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


class DifferencesTask(Task[_Prepared, _Detection]):
    """What only one image has is its residual."""

    name = "differences"
    words = Words(("Patient", "Reference"), ("lesion", "lesion"), "Lesion", "Normal")
    words_for_pictures = Words(
        ("Sample", "Control"), ("unusual region", "unusual region"), "Unusual", "Normal"
    )
    takes_one_scan = True
    takes_references = True
    peak_bytes_per_value = 60
    prepared_by = ("anatomy", "contrast", *Pictures.prepared_by)

    def memory(self, comparison: Comparison) -> float:
        return sum(
            _BYTES_PER_PIXEL * subject.values[0].size + _BYTES_PER_VALUE * subject.values.size
            for subject in comparison.subjects
        )

    def prepare(self, comparison: Comparison) -> _Prepared:
        comparison.progress.report(0.0, "Finding the tissue")
        group = comparison.options.group
        if group and (len(comparison.subjects) > 1 or not comparison.references):
            raise InputError(
                "To compare images with each other, give them all to cosegment_group or to "
                "batch --group. For two images, turn the option group off."
            )
        if group and not is_group_of_heads(comparison):
            return _Prepared.of(Pictures(), comparison)
        # The atlas says what is normal in a head, and a group's lesions would hide each other.
        for_heads = replace(comparison, references=()) if group else comparison
        if seen := recognised_slices(for_heads):
            return _Prepared.of(HeadSlices(seen), for_heads)
        if seen := recognised_scans(for_heads):
            return _Prepared.of(Heads(seen), for_heads)
        return _Prepared.of(Pictures(), comparison)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> _Detection:
        comparison.progress.report(0.0, "Comparing the histograms")
        options = comparison.options
        settings = options.look_for, options.sensitivity, options.smoothness
        return comparison.memo.get(
            "detection",
            (*settings, options.histogram_weight),
            lambda: prepared.detection(comparison),
        )

    def refine(
        self,
        prepared: _Prepared,
        problem: _Detection,
        solution: PairSolution,
        comparison: Comparison,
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
        first, said = answers[0], outcome.notes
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
    prepared: _Prepared, problem: _Detection, solution: PairSolution, comparison: Comparison
) -> tuple[Outcome, list[_Answer]]:
    """All that no stroke changes."""
    outcome = problem.outcome(solution, comparison)
    answers = []
    for index, subject in enumerate(comparison.subjects):
        box = outcome.boxes[index] if outcome.boxes else tuple(slice(0, n) for n in subject.shape)
        mask = outcome.masks[index]
        found = mask & ~outcome.foreground[index]
        parts = mask, found, outcome.inconsistent[index], outcome.score[index]
        answers.append(_Answer(subject, prepared.spacings[index], box, *parts).within_users_mask())
    return outcome, answers
