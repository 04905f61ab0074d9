"""`differences` for brain volumes: detect on the lattices, then outline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.detection import suspicion
from napari_coseg.coseg.differences.heads.by_evidence import (
    Evidence,
    NormalBrain,
    brain_energy,
    smoothness_graph,
    unshared_evidence,
)
from napari_coseg.coseg.differences.heads.evidence import SURE
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.outline import trace_outlines
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.preparation import Scans, prepared_scans
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.image.kind import Recognition
from napari_coseg.image.quality import Quality, measure_quality
from napari_coseg.image.sampling import Box
from napari_coseg.image.shapes import bounding_box
from napari_coseg.pair.solution import PairSolution


@dataclass(frozen=True, eq=False, kw_only=True)
class Detection(Problem):
    """`order` lists the subjects as the energy has them."""

    order: Sequence[int]
    evidence: Sequence[Evidence]


class _Answer(NamedTuple):
    """One subject's, in a `box` of its grid."""

    box: Box
    mask: np.ndarray
    found: np.ndarray
    inconsistent: np.ndarray
    score: np.ndarray
    notes: tuple[str, ...] = ()
    quality: Quality | None = None


def detection(scans: Scans, comparison: Comparison) -> Detection:
    normalised, options, progress = scans.normalised, comparison.options, comparison.progress
    # In an order of their own, so that the solver's ties do not depend on which scan came first.
    sizes = [(np.count_nonzero(scan.priors.mask), scan.mask.shape) for scan in normalised]
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    others = [list(scans.controls), []]
    if scans.comparable:
        first, second = comparison.on_each(lambda i: NormalBrain.of(normalised[i], progress))
        others = [[second, *scans.controls], [first]]

    evidence = progress.in_threads(
        lambda i: unshared_evidence(normalised[i], others[i], options, progress),
        range(len(order)),
        True,
    )
    weight = P.detection_smoothness * options.smoothness
    graphs = [smoothness_graph(normalised[i], weight) for i in order]
    energy = brain_energy(graphs, [evidence[i].odds for i in order], options)
    return Detection(energy=energy, order=order, evidence=evidence)


def outcome(
    scans: Scans, problem: Detection, solution: PairSolution, comparison: Comparison
) -> Outcome:
    normalised, options = scans.normalised, comparison.options

    def finish(index: int) -> _Answer:
        subject, seen = comparison.subjects[index], scans.seen[index]
        if index not in problem.order:  # no brain, so it was set aside and cannot be judged
            nothing, whole = np.zeros_like(seen.mask), tuple(slice(0, n) for n in subject.shape)
            return _Answer(whole, seen.mask, nothing, nothing, nothing - np.float32(SURE))
        scan, evidence, image = (
            normalised[index],
            problem.evidence[index],
            problem.order.index(index),
        )
        detected = scan.priors.mask & ~solution.labels[image]
        if options.refine:
            found = trace_outlines(scan, detected, evidence, options, comparison.progress)
        else:
            found = _at_pixels(scan, detected, 0.4999)
        if not options.min_size:
            box, least = bounding_box(found), P.smallest ** (found.ndim / 3)
            found[box] &= ~small_regions(found[box], least / math.prod(scan.spacing), None)
        name, quality = notes.names_of(comparison.subjects)[index], None
        said: tuple[str, ...] = ()
        if scan.cells is None:  # a part of a brain may well be mostly lesion
            found, said = notes.plausible(found, scan.mask, 1.0, name)
            quality = measure_quality(subject.values[0], seen)
        if evidence.shared.any():
            hidden = evidence.shared & (scan.priors.lattice.shrink(found) < 0.5)
            said += notes.shared_lesion(hidden, scan, subject, name)
        if quality and quality.faults:
            said += (f"The quality of {name} is {quality.flag}. Check what was found in it.",)
        score = _score(scan, suspicion(problem.energy, image), found)
        unsure = _at_pixels(scan, solution.inconsistent[image], 0.2)
        return _Answer(scan.box, scan.mask, found, unsure, score, said, quality)

    boxes, masks, found, inconsistent, scores, said, quality = zip(*comparison.on_each(finish))
    histograms = display_histograms(
        "Intensity, in peak widths from the main peak",
        [scan.levels[0] for scan in normalised],
        [scan.priors.mask for scan in normalised],
        [scan.priors.lattice.shrink(each) < 0.5 for scan, each in zip(normalised, found)],
        (-10, 14),
    )
    return Outcome(
        masks=masks,
        foreground=[mask & ~each for mask, each in zip(masks, found)],
        inconsistent=inconsistent,
        score=scores,
        histograms=histograms,
        boxes=boxes,
        taken_for=[seen.description for seen in scans.seen],
        to_atlas=[seen.atlas.to_atlas if seen.atlas else None for seen in scans.seen],
        quality=quality,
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
