"""`differences` for medical scans: detect on the lattices, then outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.detection import excess_energy, suspicion
from napari_coseg.coseg.differences.heads.by_evidence import (
    Judged,
    NormalBrain,
    binned_brains,
    judge,
)
from napari_coseg.coseg.differences.heads.by_look import binned_looks
from napari_coseg.coseg.differences.heads.outline import outlined
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.preparation import Scans
from napari_coseg.coseg.differences.heads.survey import Survey
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.pair.solution import PairSolution
from napari_coseg.scan.views import volume_around


@dataclass(frozen=True, eq=False, kw_only=True)
class Detection(Problem):
    """`order` lists the subjects as the energy has them. `judged` is empty without an atlas."""

    order: Sequence[int]
    judged: Sequence[Judged]


def detection(scans: Scans, comparison: Comparison) -> Detection:
    surveys, options = scans.surveys, comparison.options
    brains = [survey for survey in surveys if survey.brain]
    judged = []
    if brains:
        mutual = [[NormalBrain.of(s)] for s in brains[::-1]] if scans.comparable else [[], []]
        mutual[0] += scans.controls
        judged = [judge(s, others, options.look_for) for s, others in zip(brains, mutual)]
        binned = binned_brains(brains, judged, scans.comparable, options)
        push, saturation, smoothness = P.push, P.saturation, P.detection_smoothness
    else:
        binned = binned_looks(surveys, scans.controls, options)
        push, saturation, smoothness = P.look_push, P.look_saturation, P.look_smoothness
    # So that the solver's ties do not depend on which scan came first.
    order = sorted(range(len(binned)), key=lambda i: (binned[i].cells, surveys[i].mask.shape))
    energy = excess_energy(
        [binned[index] for index in order],
        push * options.histogram_weight,
        saturation,
        smoothness * options.smoothness,
    )
    return Detection(energy=energy, order=order, judged=judged)


def outcome(
    scans: Scans, problem: Detection, solution: PairSolution, comparison: Comparison
) -> Outcome:
    surveys, options = scans.surveys, comparison.options

    def finish(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
        survey, subject = surveys[index], comparison.subjects[index]
        nothing = np.zeros_like(survey.mask)
        if index not in problem.order:  # a reference that was set aside, and cannot be judged
            return nothing, nothing, np.full(nothing.shape, P.faintest, np.float32), ()
        image = problem.order.index(index)
        detected = survey.place.mask & ~solution.labels[image]
        judged = problem.judged[index] if problem.judged else None
        if options.refine:
            found = outlined(survey, detected, judged, options, comparison.progress)
        else:
            found = _at_pixels(survey, detected, 0.4999)
        name = notes.names_of(comparison.subjects)[index]
        said: tuple[str, ...] = ()
        # A part of a brain is judged by the whole one, and may well be mostly lesion.
        if judged is None or volume_around(subject.scan) is None:
            found, said = notes.plausible(found, survey, scans.surplus[index], name)
        if judged is not None and judged.shared.any():
            hidden = judged.shared & (survey.place.lattice.shrink(found) < 0.5)
            said += notes.shared_lesion(hidden, survey, subject, name)
        score = _score(survey, suspicion(problem.energy, image), found)
        return found, _at_pixels(survey, solution.inconsistent[image], 0.2), score, said

    found, inconsistent, scores, said = zip(*comparison.on_each(finish))
    histograms = display_histograms(
        "Intensity, in peak widths from the main peak",
        [survey.levels[0] for survey in surveys],
        [survey.place.mask for survey in surveys],
        [survey.place.lattice.shrink(each) < 0.5 for survey, each in zip(surveys, found)],
        (-10, 14),
    )
    return Outcome(
        masks=[survey.mask for survey in surveys],
        foreground=[survey.mask & ~each for survey, each in zip(surveys, found)],
        inconsistent=inconsistent,
        score=scores,
        histograms=histograms,
        boxes=[survey.box for survey in surveys],
        taken_for=[seen.description for seen in scans.seen],
        to_atlas=[seen.atlas.to_atlas if seen.atlas else None for seen in scans.seen],
        notes=(
            *scans.notes,
            *sum(said, ()),
            *(notes.both_diseased(found, surveys, comparison) if scans.comparable else ()),
            *notes.about_scan(comparison.subjects[0], scans.seen[0]),
        ),
    )


def _at_pixels(survey: Survey, cells: np.ndarray, least: float) -> np.ndarray:
    """The pixels in which `cells` have more than the `least` share."""
    if not cells.any():
        return np.zeros_like(survey.mask)
    return survey.mask & (survey.place.lattice.expand(cells) > least)


def _score(survey: Survey, odds: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The detection's log odds, bent so that just what was `found` is above zero."""
    score = survey.place.lattice.expand(-np.logaddexp(0, -np.clip(odds, -20, 10)))
    score[found] = -np.log(-np.expm1(np.minimum(score[found], -1e-6)))
    return score
