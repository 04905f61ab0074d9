"""`differences` for all but heads: what looks like nothing in the normal images, wherever it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.detection import Binned, excess_energy
from napari_coseg.coseg.differences.notes import plausible
from napari_coseg.coseg.differences.pictures import preparation
from napari_coseg.coseg.differences.pictures.features import PictureFeatures
from napari_coseg.coseg.differences.pictures.outline import outline
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.preparation import Prepared
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import joined_to, maximum_filter
from napari_coseg.image.sampling import resize, sample, thumbnail
from napari_coseg.pair.energy import NO_BIN
from napari_coseg.pair.solution import PairSolution


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    evidence: Sequence[np.ndarray]


class Pictures:
    """The `Engine` that needs no atlas."""

    prepared_by = preparation.PREPARED_BY

    def prepare(self, comparison: Comparison) -> Prepared:
        comparison.progress.report(0.0, "Describing the images")
        if comparison.options.group:
            return preparation.in_group(comparison)
        return preparation.against_normals(comparison)

    def energy(self, prepared: Prepared, comparison: Comparison) -> _Problem:
        """D leaves a doubtful pixel shared, and the histogram term expels it if it is in excess."""
        options, parts = comparison.options, []
        for picture, novelty in zip(prepared.pictures, prepared.novelties):
            resized, odds = picture.resized, _log_odds(picture, novelty.values, options)
            brightness = resized.values.mean(axis=0, keepdims=True)
            weight = P.smoothness * options.smoothness
            edges = contrast_edges(brightness, resized.spacing, weight, floor=P.edge_floor)
            # Only doubtful pixels count, since more or fewer ordinary ones mean nothing.
            bins = np.where((odds > 1 - P.steepness) & resized.mask, novelty.bins, NO_BIN)
            graph = GridGraph(odds.shape, edges, resized.mask)
            parts.append(Binned(graph, bins[np.newaxis], odds, 2 * novelty.normal + 1e-4))
        ordered = [parts[index] for index in prepared.order]
        energy = excess_energy(ordered, P.push * options.histogram_weight, P.saturation)
        return _Problem(energy=energy, evidence=[part.unary for part in parts])

    def refine(
        self, prepared: Prepared, problem: _Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        options, progress, parts = comparison.options, comparison.progress, []
        said: tuple[str, ...] = ()
        for own, subject in enumerate(comparison.subjects):
            picture, index = prepared.pictures[own], prepared.order[own]
            view, detected = picture.view, picture.resized.mask & ~solution.labels[index]
            found, odds = outline(detected, problem.evidence[own], picture, options, progress)
            if (surplus := prepared.surplus[own]) is not None:
                found, doubts = plausible(found, view.mask, surplus, subject.name)
                said += doubts
            score = np.where(found, np.maximum(odds, 1e-6), np.minimum(odds, -1e-6))
            unsure = (resize(solution.inconsistent[index], found.shape) > 0.5) & view.mask
            box = tuple(slice(*span.indices(n)) for span, n in zip(view.box, subject.shape))
            brightness = picture.exposure[0](view.values[0])
            parts.append((view.mask, view.mask & ~found, unsure, score, box, brightness))
        masks, foreground, inconsistent, scores, boxes, brightness = zip(*parts)
        levels = np.concatenate([sample(*each) for each in zip(brightness, masks)])
        quantity = "brightness, on a scale that the pictures share"
        limits = levels.min(), levels.max()
        return Outcome(
            masks=masks,
            foreground=foreground,
            inconsistent=inconsistent,
            score=scores,
            histograms=display_histograms(quantity, brightness, masks, foreground, limits),
            boxes=boxes,
            taken_for=["a picture, compared by its look"] * 2,
            notes=(*said, *prepared.notes),
        )


def _log_odds(picture: PictureFeatures, novelty: np.ndarray, options: CosegOptions) -> np.ndarray:
    """Of each pixel's being unusual."""
    odds = P.steepness * (novelty * math.sqrt(options.sensitivity) - 1)
    if options.look_for != "any":
        background, contrast = picture.vectors[[0, picture.summary.planes]]
        excess = contrast + (background - np.median(background[picture.resized.mask])) / 2
        sign = 1 if options.look_for == "brighter" else -1
        odds[sign * excess < np.abs(excess).mean() / 2] = -P.steepness
    odds[_surround(picture.resized.values.mean(axis=0))] = -P.steepness
    return odds.clip(-P.steepness, P.steepness).astype(np.float32)


def _surround(brightness: np.ndarray) -> np.ndarray:
    """Flat black that reaches a corner, as beside an ultrasound's fan or after a rotation."""
    corners = np.zeros(brightness.shape, bool)
    corners[np.ix_(*[[0, -1]] * corners.ndim)] = True
    darkest, middle = np.quantile(thumbnail(brightness), [0, 0.5])
    level, tolerance = brightness[corners].min(), P.black * (middle - darkest)
    if level >= darkest + tolerance:
        return corners & False
    flat = joined_to(abs(brightness - level) < P.black * tolerance, corners)
    return maximum_filter(flat, [1] * flat.ndim)
