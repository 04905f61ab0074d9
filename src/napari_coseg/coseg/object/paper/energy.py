"""The `paper` preset and the automatic lambda of Mukherjee, Singh and Dyer (2009)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.paper.terms import EDGE_WEIGHT, joint_bins, rbf_costs
from napari_coseg.coseg.object.picture import centrality, gradient_magnitude, rim
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.coseg.view import View
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import ImageTerms, PairEnergy

LAMBDAS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
USUAL_LAMBDA = CosegOptions.model_fields["paper_lambda"].default

_PAPER_PIXELS = 128 * 128
_CENTRAL = 0.7


def paper_energy(
    pictures: Sequence[View],
    seeds: Sequence[np.ndarray | None],
    options: CosegOptions,
    progress: Progress,
) -> PairEnergy:
    """RBF data and smoothness terms, joint bins of colour and gradient, and one lambda."""
    colours = [picture.values for picture in pictures]
    unary = rbf_costs(colours, *_examples(pictures, seeds), progress)
    planes = [[*picture.values, gradient_magnitude(picture)] for picture in pictures]
    bins, count = joint_bins(planes, options.paper_bins, progress)
    # Squared counts outgrow the other terms, so beyond the paper's size a pixel counts for less.
    pixels = math.sqrt(math.prod(int(np.count_nonzero(picture.mask)) for picture in pictures))
    scale = math.sqrt(min(1.0, _PAPER_PIXELS / pixels))

    def terms(index: int) -> ImageTerms:
        progress.check()
        picture = pictures[index]
        weights = contrast_edges(picture.values, picture.spacing, EDGE_WEIGHT * options.smoothness)
        graph = GridGraph(picture.mask.shape, weights, picture.partial_mask)
        return ImageTerms(graph, unary[index], bins[index][np.newaxis], scale, seeds[index])

    weight = options.paper_lambda * options.histogram_weight
    return PairEnergy((terms(0), terms(1)), np.full(count, weight))


def _examples(
    pictures: Sequence[View], seeds: Sequence[np.ndarray | None]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The strokes; failing those, the centres for the object and the border for a background."""
    objects, backgrounds = (
        [np.zeros_like(p.mask) if s is None else s == label for p, s in zip(pictures, seeds)]
        for label in (FOREGROUND_SEED, BACKGROUND_SEED)
    )
    if not any(chosen.any() for chosen in objects):
        objects = [
            (centrality(p.mask.shape) > _CENTRAL) & p.mask & ~ruled_out
            for p, ruled_out in zip(pictures, backgrounds)
        ]
    backgrounds = [
        chosen if chosen.any() else rim(p.mask, p.spacing) & ~ruled_out
        for p, chosen, ruled_out in zip(pictures, backgrounds, objects)
    ]
    return objects, backgrounds


def choose_lambda(
    energy: PairEnergy,
    pictures: Sequence[View],
    at_pixels: Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]],
    options: CosegOptions,
    progress: Progress,
) -> tuple[float, tuple[tuple[float, float], ...]]:
    """The lambda whose foregrounds share most information, and the whole curve.

    `energy` has the weights that stand for the usual lambda. Ties go to the lambda nearest to that.
    """
    from napari_coseg.coseg.object.paper.information import (
        foreground_information,  # loads SimpleITK
    )

    quick = options.updated(exact_roof=False)
    curve = []
    for index, value in enumerate(LAMBDAS):
        stage = progress.span(index / len(LAMBDAS), (index + 1) / len(LAMBDAS))
        labels = solve_with_options(with_lambda(energy, value), quick, stage).labels
        curve.append((value, foreground_information(pictures, at_pixels(labels), progress)))
    best, _ = max(curve, key=lambda point: (point[1], -abs(math.log(point[0] / USUAL_LAMBDA))))
    return best, tuple(curve)


def with_lambda(energy: PairEnergy, value: float) -> PairEnergy:
    return replace(energy, bin_weights=energy.bin_weights * (value / USUAL_LAMBDA))
