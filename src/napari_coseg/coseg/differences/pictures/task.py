"""`differences` for pictures: what looks like nothing in the normal ones, wherever it lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.cache import content_key
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.notes import SAME_IMAGE
from napari_coseg.coseg.differences.pictures.features import FeatureExtractor, PictureFeatures
from napari_coseg.coseg.differences.pictures.novelty import novelty
from napari_coseg.coseg.differences.pictures.outline import outline
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.coseg.view import View
from napari_coseg.cut import GridGraph
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.sampling import sample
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
        On each picture's lattice.
    """

    order: Sequence[int]
    views: Sequence[View]
    pictures: Sequence[PictureFeatures]
    novelties: Sequence[np.ndarray]
    bins: Sequence[np.ndarray]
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
        elif not references and _rank(subjects[0].values) > _rank(subjects[1].values):
            subjects, order = subjects[::-1], order[::-1]  # so that swapping changes nothing
        progress.report(0.0, "Matching the pictures")
        extract = FeatureExtractor(subjects[1], subjects[0], comparison.options, progress)
        step = 0.8 / (2 + len(references))
        pictures = [extract(subjects[i], progress.span(i * step, (i + 1) * step)) for i in (0, 1)]
        others, notes = [], []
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
            others.append(extract(subject, progress.span(number * step, (number + 1) * step)))
        progress.report(0.8, "Looking for each place in the other pictures")
        novelties = comparison.progress.in_threads(
            lambda i: novelty(pictures[i], [pictures[1 - i], *others], progress), range(2)
        )
        codebook = Codebook.fit(np.hstack([each.vectors.T for each in pictures]), P.codes)
        bins = [each.cells.on_grid(codebook.entries(each.vectors.T, progress)) for each in pictures]
        if note := _gain_note([pictures[index] for index in (order[0], 1 - order[0])]):
            notes.append(note)
        views = [View.of(each) for each in subjects]
        return Prepared(order, views, pictures, novelties, bins, tuple(notes))

    def energy(self, prepared: Prepared, comparison: Comparison) -> _Problem:
        """D leaves a doubtful cell shared, and the histogram term expels it if it is in excess."""
        options, images, evidence, counts = comparison.options, [], [], []
        sizes = [len(each.vectors) for each in prepared.pictures]
        for picture, found, bins in zip(prepared.pictures, prepared.novelties, prepared.bins):
            cells = picture.cells
            evidence.append(_evidence(picture, found, options))
            brightness = cells.on_grid(picture.vectors[:, 0])[np.newaxis]
            edges = contrast_edges(brightness, cells.spacing, options.smoothness, floor=0.25)
            graph = GridGraph(cells.mask.shape, edges, cells.mask)
            # Only the doubtful cells' bins count, since more or fewer ordinary cells mean nothing.
            doubtful = np.where((evidence[-1] > -1) & cells.mask, bins, NO_BIN)[np.newaxis]
            scale = math.sqrt(sizes[0] * sizes[1]) / len(picture.vectors)
            images.append(ImageTerms(graph, evidence[-1] - P.reluctance, doubtful, scale))
            counts.append(scale * np.bincount(bins[cells.mask], minlength=P.codes))
        suspects = [each.scale * each.count(each.bins[0] != NO_BIN, P.codes) for each in images]
        # A bin that both pictures have weighs less.
        weights = options.histogram_weight / 2 / (np.maximum(*suspects) + np.minimum(*counts) + 1)
        return _Problem(energy=PairEnergy((images[0], images[1]), weights), evidence=evidence)

    def refine(
        self, prepared: Prepared, problem: _Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        options, progress, parts = comparison.options, comparison.progress, []
        for index in prepared.order:
            picture, view = prepared.pictures[index], prepared.views[index]
            cells, evidence = picture.cells, problem.evidence[index]
            detected = cells.mask & ~solution.labels[index]
            found, odds = outline(detected, evidence, cells, view, options, progress)
            score = np.where(found, np.maximum(odds, 1e-6), np.minimum(odds, -1e-6))
            unsure = (cells.at_pixels(solution.inconsistent[index], view) > 0.5) & view.mask
            brightness = picture.exposure[0](view.filled[0])
            parts.append((view.mask, view.mask & ~found, unsure, score, view.box, brightness))
        masks, foreground, inconsistent, scores, boxes, brightness = zip(*parts)
        levels = np.concatenate([sample(*each) for each in zip(brightness, masks)])
        quantity = "brightness, on a scale that the pictures share"
        limits = levels.min(), levels.max()
        histograms = display_histograms(quantity, brightness, masks, foreground, limits)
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


def _rank(values: np.ndarray) -> tuple[object, ...]:
    """The picture with the lighter tails comes last, as the control: it is likelier normal."""
    departures = sample(values).astype(float) - np.median(sample(values), axis=1, keepdims=True)
    kurtosis = np.mean(departures**4) / (np.mean(departures**2) ** 2 or 1)
    return -round(kurtosis, 4), content_key(values)


def _evidence(picture: PictureFeatures, found: np.ndarray, options: CosegOptions) -> np.ndarray:
    """The log odds of each cell's being unusual."""
    evidence = P.steepness * (found * math.sqrt(options.sensitivity) - 1)
    if options.look_for != "any":
        brightness = picture.vectors[:, 0] - np.median(picture.vectors[:, 0])
        evidence[picture.cells.on_grid(brightness * _SIGNS[options.look_for]) < 0.5] = -P.steepness
    return evidence.clip(-P.steepness, P.steepness).astype(np.float32)


def _gain_note(pictures: Sequence[PictureFeatures]) -> str:
    first, second = pictures
    gain = math.exp(
        np.mean([np.log(b.gain / a.gain) for a, b in zip(first.exposure, second.exposure)])
    )
    if max(gain, 1 / gain) < P.notable_ratio:
        return ""
    brighter, darker = (first, second) if gain > 1 else (second, first)
    return (
        f"{brighter.name} has {max(gain, 1 / gain):.2g} times the contrast of {darker.name}. That "
        "gain was removed before comparing. If both were taken with the same settings, so that "
        "the difference is real, turn on Same exposure."
    )
