"""`differences` for medical scans: detect on the lattices, then outline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.detection import excess_energy, suspicion
from napari_coseg.coseg.differences.heads.by_evidence import (
    Evidence,
    NormalBrain,
    brain_energy,
    smoothness_graph,
    unshared_evidence,
)
from napari_coseg.coseg.differences.heads.by_look import binned_looks
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.outline import trace_outlines
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.preparation import Scans, prepared_scans
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.image.kind import Recognition
from napari_coseg.pair.solution import PairSolution
from napari_coseg.scan.views import volume_around


@dataclass(frozen=True, eq=False, kw_only=True)
class Detection(Problem):
    """`order` lists the subjects as the energy has them. `evidence` is empty without an atlas."""

    order: Sequence[int]
    evidence: Sequence[Evidence]


def detection(scans: Scans, comparison: Comparison) -> Detection:
    normalised, options, progress = scans.normalised, comparison.options, comparison.progress
    # In an order of their own, so that the solver's ties do not depend on which scan came first.
    order = [i for i, scan in enumerate(normalised) if scan.brain or not normalised[0].brain]
    order.sort(
        key=lambda i: (np.count_nonzero(normalised[i].priors.mask), normalised[i].mask.shape)
    )
    if not normalised[0].brain:
        binned = binned_looks(normalised, scans.controls, options)
        push = P.look_push * options.histogram_weight
        energy = excess_energy([binned[i] for i in order], push, P.look_saturation)
        return Detection(energy=energy, order=order, evidence=[])
    others = [list(scans.controls), []]
    if scans.comparable:
        first, second = comparison.on_each(lambda i: NormalBrain.of(normalised[i], progress))
        others = [[second, *scans.controls], [first]]

    def unshared(index: int) -> Evidence | None:
        scan = normalised[index]
        return scan.brain and unshared_evidence(scan, others[index], options, progress)

    evidence = [each for each in comparison.on_each(unshared) if each]
    weight = P.detection_smoothness * options.smoothness
    graphs = [smoothness_graph(normalised[i], weight) for i in order]
    energy = brain_energy(graphs, [evidence[i].odds for i in order], scans.comparable, options)
    return Detection(energy=energy, order=order, evidence=evidence)


def outcome(
    scans: Scans, problem: Detection, solution: PairSolution, comparison: Comparison
) -> Outcome:
    normalised, options = scans.normalised, comparison.options

    def finish(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
        scan, subject = normalised[index], comparison.subjects[index]
        nothing = np.zeros_like(scan.mask)
        if index not in problem.order:  # a reference that was set aside, and cannot be judged
            return nothing, nothing, np.full(nothing.shape, P.faintest, np.float32), ()
        image = problem.order.index(index)
        detected = scan.priors.mask & ~solution.labels[image]
        evidence = problem.evidence[index] if problem.evidence else None
        if options.refine and evidence:
            found = trace_outlines(scan, detected, evidence, options, comparison.progress)
        else:
            found = _at_pixels(scan, detected, 0.4999)
        if evidence and not options.min_size:
            least = P.smallest ** (found.ndim / 3) / math.prod(scan.spacing)
            found &= ~small_regions(found, least, None)
        name = notes.names_of(comparison.subjects)[index]
        said: tuple[str, ...] = ()
        # A part of a brain is judged by the whole one, and may well be mostly lesion.
        if evidence is None or volume_around(subject.scan) is None:
            found, said = notes.plausible(found, scan.mask, scans.surplus[index], name)
        if evidence is not None and evidence.shared.any():
            hidden = evidence.shared & (scan.priors.lattice.shrink(found) < 0.5)
            said += notes.shared_lesion(hidden, scan, subject, name)
        score = _score(scan, suspicion(problem.energy, image), found)
        return found, _at_pixels(scan, solution.inconsistent[image], 0.2), score, said

    found, inconsistent, scores, said = zip(*comparison.on_each(finish))
    histograms = display_histograms(
        "Intensity, in peak widths from the main peak",
        [scan.levels[0] for scan in normalised],
        [scan.priors.mask for scan in normalised],
        [scan.priors.lattice.shrink(each) < 0.5 for scan, each in zip(normalised, found)],
        (-10, 14),
    )
    return Outcome(
        masks=[scan.mask for scan in normalised],
        foreground=[scan.mask & ~each for scan, each in zip(normalised, found)],
        inconsistent=inconsistent,
        score=scores,
        histograms=histograms,
        boxes=[scan.box for scan in normalised],
        taken_for=[seen.description for seen in scans.seen],
        to_atlas=[seen.atlas.to_atlas if seen.atlas else None for seen in scans.seen],
        notes=(
            *scans.notes,
            *sum(said, ()),
            *(notes.both_diseased(found, normalised, comparison) if scans.comparable else ()),
            *notes.about_scan(comparison.subjects[0], scans.seen[0]),
        ),
    )


@dataclass(frozen=True)
class Heads:
    """The `Engine` for subjects that were recognised as `seen`."""

    seen: Sequence[Recognition]

    def prepare(self, comparison: Comparison) -> Scans:
        return prepared_scans(comparison, self.seen)

    energy = staticmethod(detection)
    refine = staticmethod(outcome)


def _at_pixels(scan: NormalisedScan, cells: np.ndarray, least: float) -> np.ndarray:
    """The pixels in which `cells` have more than the `least` share."""
    if not cells.any():
        return np.zeros_like(scan.mask)
    return scan.mask & (scan.priors.lattice.expand(cells) > least)


def _score(scan: NormalisedScan, odds: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The detection's log odds, bent so that just what was `found` is above zero."""
    score = scan.priors.lattice.expand(-np.logaddexp(0, -np.clip(odds, -20, 10)))
    score[found] = -np.log(-np.expm1(np.minimum(score[found], -1e-6)))
    return score
