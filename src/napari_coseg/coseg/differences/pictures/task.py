"""`differences` for pictures: what looks like nothing in the normal ones, wherever it lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.cache import content_key
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.notes import SAME_IMAGE
from napari_coseg.coseg.differences.pictures.novelty import novelty
from napari_coseg.coseg.differences.pictures.outline import at_pixels, outline
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.survey import Surveyed, Surveyor
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.coseg.view import View
from napari_coseg.cut import GridGraph
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.colours import rank, sample
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import NO_BIN, ImageTerms, PairEnergy
from napari_coseg.pair.solution import PairSolution

_SIGNS = {"brighter": 1, "darker": -1}


@dataclass(frozen=True, eq=False)
class Prepared:
    """The sample and the control, in the order in which they are solved.

    Attributes
    ----------
    order
        For each subject, its place in that order.
    novelties, bins
        For each cell.
    normal
        The largest share that each bin has in a further reference.
    """

    order: Sequence[int]
    views: Sequence[View]
    pictures: Sequence[Surveyed]
    novelties: Sequence[np.ndarray]
    bins: Sequence[np.ndarray]
    normal: np.ndarray
    notes: tuple[str, ...]

    @property
    def spacings(self) -> list[tuple[float, ...]]:
        """Each subject's, with a finest step of 1."""
        return [self.views[index].spacing for index in self.order]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    evidence: Sequence[np.ndarray]


class Pictures:
    """The three stages of a `Task`, without strokes."""

    prepared_by = ("compare_by", "model_folder", "same_exposure")

    def prepare(self, comparison: Comparison) -> Prepared:
        progress, references = comparison.progress, list(comparison.references)
        subjects, order = list(comparison.subjects), [0, 1][: len(comparison.subjects)]
        if len(subjects) == 1:
            if not references:
                raise InputError(
                    f"{subjects[0].name} is compared by its look, so a second image is needed: "
                    "give a normal one of the same kind."
                )
            subjects.append(references.pop(0).load())
        elif not references and rank(subjects[0].values) > rank(subjects[1].values):
            subjects, order = subjects[::-1], order[::-1]  # so that swapping changes nothing
        progress.report(0.0, "Matching the pictures")
        first = 1 / (2 + len(references))
        surveyor = Surveyor(
            subjects[1], subjects[0], comparison.options, progress.span(0, 1.6 * first)
        )
        pictures, others, notes = [surveyor.sample, surveyor.control], [], []
        itself = content_key(subjects[0].values)
        if content_key(subjects[1].values) == itself:
            notes.append(SAME_IMAGE)
        for number, reference in enumerate(references, 2):
            subject = reference.load()
            if content_key(subject.values) == itself:
                notes.append(
                    f"{reference.name} is the same image as {subjects[0].name}, so it was not "
                    "used as a reference."
                )
                continue
            stage = progress.span(0.8 * number * first, 0.8 * (number + 1) * first)
            others.append(surveyor.reference(subject, stage))
        progress.report(0.8, "Looking for each place in the other pictures")
        novelties = comparison.progress.in_threads(
            lambda i: novelty(pictures[i], [pictures[1 - i], *others], progress), range(2)
        )
        bins, normal = _bins(pictures, others, progress)
        if note := _gain_note([pictures[index] for index in (order[0], 1 - order[0])]):
            notes.append(note)
        return Prepared(
            order, surveyor.views[::-1], pictures, novelties, bins, normal, tuple(notes)
        )

    def energy(self, prepared: Prepared, comparison: Comparison) -> _Problem:
        """D leaves a doubtful cell shared, and the histogram term expels it if it is in excess."""
        options, count = comparison.options, prepared.normal.size
        sizes = [int(np.count_nonzero(each.texture.mask)) for each in prepared.pictures]
        cells = math.sqrt(sizes[0] * sizes[1])
        images, evidence, shares = [], [], []
        for picture, found, bins, size in zip(
            prepared.pictures, prepared.novelties, prepared.bins, sizes
        ):
            texture = picture.texture
            evidence.append(_evidence(picture, found, options))
            brightness = texture.on_cells(picture.cells[:, 0])[np.newaxis]
            spacing = np.divide(texture.lattice.spacing, min(texture.lattice.spacing)).tolist()
            weight = P.edge_weight * options.smoothness
            edges = contrast_edges(brightness, spacing, weight, floor=P.edge_floor)
            graph = GridGraph(texture.mask.shape, edges, texture.mask)
            # Only the doubtful cells' bins count, since more or fewer ordinary cells mean nothing.
            doubtful = np.where((evidence[-1] > -P.doubtful) & texture.mask, bins, NO_BIN)[
                np.newaxis
            ]
            images.append(ImageTerms(graph, evidence[-1] - P.reluctance, doubtful, cells / size))
            shares.append(np.bincount(bins[texture.mask], minlength=count) / size)
        usual = np.maximum(np.minimum(*shares), prepared.normal)
        suspects = [each.scale * each.count(each.bins[0] != NO_BIN, count) for each in images]
        totals = np.maximum(*suspects) + P.tolerance * cells * usual + 1
        weights = P.histogram_weight * options.histogram_weight / totals
        return _Problem(energy=PairEnergy((images[0], images[1]), weights), evidence=evidence)

    def refine(
        self, prepared: Prepared, problem: _Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        options, parts = comparison.options, []
        for index in prepared.order:
            picture, view = prepared.pictures[index], prepared.views[index]
            detected, evidence = (
                picture.texture.mask & ~solution.labels[index],
                problem.evidence[index],
            )
            if options.refine and detected.any():
                found, odds = outline(
                    detected, evidence, picture, view, options, comparison.progress
                )
            else:
                found = (at_pixels(detected, picture, view) > 0.5) & view.mask
                odds = at_pixels(evidence, picture, view)
            score = np.where(found, np.maximum(odds, 1e-3), np.minimum(odds, -1e-3))
            unsure = (at_pixels(solution.inconsistent[index], picture, view) > 0.5) & view.mask
            match = picture.match
            brightness = (view.filled[0] - match.offsets[0]) / match.gains[0]
            parts.append((view.mask, view.mask & ~found, unsure, score, view.box, brightness))
        masks, foreground, inconsistent, scores, boxes, brightness = zip(*parts)
        limits = np.percentile(
            np.hstack([sample(each[np.newaxis]) for each in brightness]), [0.1, 99.9]
        )
        histograms = display_histograms(
            "brightness, on a scale that the pictures share",
            brightness,
            masks,
            foreground,
            tuple(limits),
        )
        return Outcome(
            masks=masks,
            foreground=foreground,
            inconsistent=inconsistent,
            score=scores,
            histograms=histograms,
            boxes=[
                tuple(slice(*s.indices(n)) for s, n in zip(box, each.shape))
                for box, each in zip(boxes, comparison.subjects)
            ],
            taken_for=["a picture, compared by its look"] * 2,
            notes=prepared.notes,
        )


def _bins(
    pictures: Sequence[Surveyed], references: Sequence[Surveyed], progress: Progress
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each picture's cells in a codebook that they share, and the codes' shares in references."""
    codebook = Codebook.fit(np.hstack([sample(each.cells.T) for each in pictures]), P.codes)
    normal = np.zeros(len(codebook))
    for each in references:
        counts = np.bincount(codebook.entries(each.cells.T, progress), minlength=len(codebook))
        normal = np.maximum(normal, counts / counts.sum())
    return [p.texture.on_cells(codebook.entries(p.cells.T, progress)) for p in pictures], normal


def _evidence(picture: Surveyed, found: np.ndarray, options: CosegOptions) -> np.ndarray:
    """The log odds of each cell's being unusual."""
    evidence = P.steepness * (found * math.sqrt(options.sensitivity) - 1)
    if options.look_for != "any":
        brightness = picture.texture.on_cells(picture.cells[:, 0])
        excess = (brightness - np.median(picture.cells[:, 0])) * _SIGNS[options.look_for]
        evidence[excess < P.least_excess] = -P.steepness
    return evidence.clip(-P.steepness, P.steepness).astype(np.float32)


def _gain_note(pictures: Sequence[Surveyed]) -> str:
    first, second = pictures
    gain = math.exp(np.mean(np.log(first.match.gains / second.match.gains)))
    if max(gain, 1 / gain) < P.notable_gain:
        return ""
    brighter, darker = (first, second) if gain > 1 else (second, first)
    return (
        f"{brighter.name} has {max(gain, 1 / gain):.2g} times the contrast of {darker.name}. That "
        "gain was removed before comparing. If both were taken with the same settings, so that "
        "the difference is real, turn on Same exposure."
    )
