"""How strongly neighbours are pulled together, given the noise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from napari_coseg.cut import edge_ends, face_offsets
from napari_coseg.image.noise import local_mean
from napari_coseg.image.shapes import Spacing
from napari_coseg.tools.denoising.trend import median_jump, median_noise_jump

_FLAT_WEIGHT = 1.45  # in noise deviations, where a 2D image holds nothing but noise
_DETAIL = 0.125  # the median step, in noise deviations, from which that weight falls
_UNPROTECTED = 0.6  # the share of that weight that suits plain total variation
_EDGE = 0.5  # a step in the local mean of this many noise deviations halves the weight


def noise_weights(
    target: np.ndarray, mask: np.ndarray | None, spacing: Spacing, noise: float, protect: bool
) -> list[Any]:
    """Each axis's weights. They fall with the image's detail, as a Bayesian threshold would."""
    means = local_mean(target, 1.0, spacing, mask)
    ends = [edge_ends(offset) for offset in face_offsets(target.ndim)]
    jumps = [np.abs(means[here] - means[there]) for here, there in ends]
    finest = int(np.argmin(spacing))
    median = median_jump(means, finest, mask) / noise
    detail = math.sqrt(max(median**2 - median_noise_jump(1.0, spacing, finest) ** 2, 0))
    # A third axis, as far as its spacing lets it count, shares the work and smooths more safely.
    depth = max(axis_count(spacing) - 2, 0)
    weight = (
        _FLAT_WEIGHT * noise / (1 + 0.75 * depth) / math.hypot(1, detail / _DETAIL / (1 + depth))
    )
    if not protect:
        return [_UNPROTECTED * weight] * target.ndim
    return [weight * edge_share(jump, noise) for jump in jumps]


def axis_count(spacing: Spacing) -> float:
    """Coarser axes count for less."""
    return sum(min(spacing) / step for step in spacing)


def edge_share(jump: np.ndarray, noise: Any) -> np.ndarray:
    """What is left of a weight across this step in the local mean."""
    return 1 / (1 + jump / (_EDGE * noise))
