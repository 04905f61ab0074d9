"""The trend and weights for noise that grows with brightness, chosen by their estimated error.

Stein's estimate needs no clean image: to the residual it adds how far the answer follows a small
random change of the input (Ramani, Blu and Unser 2008).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, edge_ends, face_offsets
from napari_coseg.image.noise import ShotNoise, local_mean
from napari_coseg.image.shapes import Spacing
from napari_coseg.multilabel.costs import DistanceCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.methods import minimize_energy
from napari_coseg.multilabel.priors import make_prior
from napari_coseg.tools.denoising.weights import axis_count, edge_share

_WIDTHS = 0.5 * 2 ** (np.arange(13) / 3)  # of the trend, in pixels
_WEIGHTS = (0.9, 1.4, 2.2)  # in noise deviations, in 2D
_BRIGHTNESS_WIDTH = 2.0
_TRIAL_PIXELS = 2**16
_ONE_PHOTON = 0.5
_ROUNDING_MATTERS = 0.32  # the squared error to which rounding, with its 1/12, adds 1 dB
_LEAST_LEFT = 0.02  # of the variance; the estimate is too rough to trust below it
_NUDGE = 0.3  # in noise deviations
_STEPS_PER_NOISE = 16
_MOST_STEPS = 2**14


class PhotonTerms(NamedTuple):
    """The trend if one helps, each axis's weights, and the noise's root mean square.

    `fractional` says that the values count single photons, and that rounding the answer to whole
    ones would add much to its error.
    """

    trend: np.ndarray | None
    weights: list[np.ndarray]
    noise: float
    fractional: bool


def photon_terms(
    values: np.ndarray,
    noise: ShotNoise,
    spacing: Spacing,
    mask: np.ndarray | None,
    progress: Progress,
) -> PhotonTerms:
    deviation = noise.deviation(local_mean(values, _BRIGHTNESS_WIDTH, spacing, mask, progress))
    deviation = deviation if mask is None else deviation * mask
    # In the dark, the noise is rare whole photons, which its deviation understates.
    reach = np.hypot(deviation, _ONE_PHOTON * noise.gain)
    box = _noisiest_box(deviation)
    part = values[box], deviation[box], reach[box], spacing, None if mask is None else mask[box]
    width, weight, share_left = _best_settings(*part, progress)
    variance = float(np.mean(deviation[... if mask is None else mask] ** 2))
    fractional = noise.gain > 0.5 and max(share_left, _LEAST_LEFT) * variance < _ROUNDING_MATTERS
    terms = _terms(values, reach, spacing, mask, width, weight)
    return PhotonTerms(*terms, math.sqrt(variance), bool(fractional))


def _terms(
    values: np.ndarray,
    deviation: np.ndarray,
    spacing: Spacing,
    mask: np.ndarray | None,
    width: float,
    weight: float,
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    trend = local_mean(values, width, spacing, mask).astype(float) if width else None
    means = local_mean(values if trend is None else values - trend, 1.0, spacing, mask)
    weights = []
    for here, there in map(edge_ends, face_offsets(values.ndim)):
        local = ((deviation[here] + deviation[there]) / 2).clip(min=1e-30)
        share = edge_share(np.abs(means[here] - means[there]), local)
        weights.append(weight * 2 / max(axis_count(spacing), 2) * local * share)
    return trend, weights


def _noisiest_box(deviation: np.ndarray) -> tuple[slice, ...]:
    """Most of the error lies there. The longest side is halved until the box is small."""
    box = [slice(0, length) for length in deviation.shape]
    while math.prod(shape := [part.stop - part.start for part in box]) > _TRIAL_PIXELS:
        axis = int(np.argmax(shape))
        others = tuple(other for other in range(len(box)) if other != axis)
        totals, half = np.cumsum((deviation[*box] ** 2).sum(axis=others)), shape[axis] // 2
        start = box[axis].start + 1 + int(np.argmax(totals[half:] - totals[:-half]))
        box[axis] = slice(start, start + half)
    return tuple(box)


def _best_settings(
    values: np.ndarray,
    deviation: np.ndarray,
    reach: np.ndarray,
    spacing: Spacing,
    mask: np.ndarray | None,
    progress: Progress,
) -> tuple[float, float, float]:
    """The trend's width (0 for none), the weight, and the share of the noise's variance left."""
    inside = ... if mask is None else mask
    nudge = _NUDGE * deviation * np.random.default_rng(0).choice([-1, 1], values.shape)
    step = max(np.sqrt(np.mean(deviation**2)) / _STEPS_PER_NOISE, np.ptp(values) / _MOST_STEPS)

    def error(clean: Callable[[np.ndarray], np.ndarray]) -> float:
        progress.check()
        answer = clean(values)
        followed = nudge * (clean(values + nudge) - answer) / _NUDGE**2
        return float(np.mean(((answer - values) ** 2 + 2 * followed)[inside]))

    def solved(given: np.ndarray, width: float, weight: float) -> np.ndarray:
        trend, weights = _terms(given, reach, spacing, mask, width, weight)
        rest = given if trend is None else given - trend
        target = (rest - rest.min()) / step
        edges = [
            Edges(offset, each / step * min(spacing) / size)
            for offset, each, size in zip(face_offsets(given.ndim), weights, spacing)
        ]
        prior = make_prior("linear", int(target.max()) + 2)
        energy = LabelEnergy(
            DistanceCosts(target, True), GridGraph(given.shape, edges, mask), prior
        )
        return given + step * (minimize_energy(energy, "auto", "numba", progress).labels - target)

    @cache
    def error_with(width: float, weight: float) -> float:
        return error(lambda given: solved(given, width, weight))

    best = min(_WIDTHS, key=lambda w: error(lambda given: local_mean(given, w, spacing, mask)))
    # The cut adds back some detail, so the trend can be wider than the best mean by itself.
    width = min((0.0, 1.2 * best), key=lambda width: error_with(width, _WEIGHTS[1]))
    weight = min(_WEIGHTS, key=lambda weight: error_with(width, weight))
    return width, weight, error_with(width, weight) / np.mean(deviation[inside] ** 2) - 1
