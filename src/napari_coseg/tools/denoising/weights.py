"""The terms of the denoising energy: the weights between neighbours.

A `deviation` is the noise's standard deviation: one number, or one for each pixel.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from napari_coseg.cut import edge_ends, face_offsets
from napari_coseg.image.noise import local_mean, mean_taps
from napari_coseg.image.sampling import sample
from napari_coseg.image.shapes import Spacing

_FLAT_WEIGHT = 1.45  # in noise deviations, where a 2D image holds nothing but noise
_DETAIL = 0.125  # the median step, in noise deviations, from which that weight falls
_UNPROTECTED = 0.6  # the share of that weight that suits plain total variation


def noise_weights(
    image: np.ndarray, deviation: Any, spacing: Spacing, mask: np.ndarray | None, protect: bool
) -> list[Any]:
    """Each axis's weights: w ∝ deviation / √(1 + (detail / 0.125)²) / (1 + 2 step).

    `step` is that of the local mean in noise deviations, and `detail` its median less what noise
    accounts for. So weights fall with the image's detail, as a Bayesian threshold would.
    """
    means, finest = local_mean(image, 1.0, spacing, mask), int(np.argmin(spacing))
    ends = [edge_ends(offset) for offset in face_offsets(image.ndim)]
    local = [
        (deviation[a] + deviation[b]) / 2 if np.ndim(deviation) else deviation for a, b in ends
    ]
    steps = [np.abs(means[a] - means[b]) / each for (a, b), each in zip(ends, local)]
    median = median_step(steps[finest], finest, mask)
    # Photon noise has its weight chosen by trial instead.
    excess = 0 if np.ndim(deviation) else median**2 - noise_step(1.0, spacing, finest) ** 2
    # A third axis, as far as its spacing lets it count, shares the work and smooths more safely.
    depth = max(axis_count(spacing) - 2, 0)
    detail = math.sqrt(max(excess, 0)) / _DETAIL / (1 + depth)
    weight = _FLAT_WEIGHT / (1 + 0.75 * depth) / math.hypot(1, detail)
    if not protect:
        return [_UNPROTECTED * weight * each for each in local]
    return [weight * each / (1 + 2 * step) for step, each in zip(steps, local)]


def axis_count(spacing: Spacing) -> float:
    """Coarser axes count for less."""
    return sum(min(spacing) / step for step in spacing)


def median_step(steps: np.ndarray, axis: int, mask: np.ndarray | None) -> float:
    """The median size of the differences `steps`, taken along `axis`, inside `mask`."""
    inside = steps != 0  # saturated pixels are not flat image
    if mask is not None:
        inside &= np.delete(mask, 0, axis) & np.delete(mask, -1, axis)
    return float(np.median(np.abs(sample(steps, inside)))) if inside.any() else 0.0


def noise_step(width: float, spacing: Spacing, axis: int) -> float:
    """`median_step` of the local means of white noise of deviation 1."""
    taps = [mean_taps(width, spacing, each) for each in range(len(spacing))]
    taps[axis] = np.diff(taps[axis])
    return NormalDist().inv_cdf(3 / 4) * float(np.prod([np.linalg.norm(each) for each in taps]))
