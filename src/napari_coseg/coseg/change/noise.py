"""How much two aligned visits differ where nothing has changed. Every term is a variance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.bias import local_mean, robust_deviation, within
from napari_coseg.image.shapes import Spacing

_HEAVY_TAILS = 1.3  # errors at anatomy are far from Gaussian, and a median understates them
_INTERPOLATION = 0.15  # linear interpolation errs by up to an eighth of the second difference


def curvature(image: np.ndarray, axis: int) -> np.ndarray:
    return ndimage.correlate1d(image, [1, -2, 1], axis)


def sharpness_gap(gap: np.ndarray, mean: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The part of `gap` that comes from one visit being blurrier: thicker slices, resampling."""
    curvatures = [curvature(mean, axis) for axis in range(mean.ndim)]
    design = np.stack([within(each, mask) for each in curvatures], axis=1)
    target = within(gap, mask)
    factors = np.zeros(mean.ndim, np.float32)
    for _ in range(3):
        rest = target - design @ factors
        weights = 1 / (1 + (rest / max(2 * robust_deviation(rest), 1e-6)) ** 2)
        factors = np.linalg.lstsq(design * weights[:, None], target * weights, rcond=1e-4)[0]
    return mask * sum(k * each for k, each in zip(np.clip(factors, -0.5, 0.5), curvatures))


def noise_variance(
    grain: np.ndarray, mask: np.ndarray, spacing: Spacing, width: float, noise: float, least: float
) -> np.ndarray:
    """Noise grows away from the coil, and where there is flow or the neck has bent.

    It follows `grain`, the fine detail of the difference, which a broad change does not raise.
    """
    grain = np.abs(grain)
    usual = max(float(np.mean(within(grain, mask))), 0.4 * least)
    excess = local_mean((np.minimum(grain / usual, 8) - 1) * mask, mask, spacing, width)
    return np.maximum(noise * (1 + excess), max(least, 0.7 * noise)) ** 2


def sampling_variance(own: np.ndarray, other: np.ndarray, progress: Progress) -> np.ndarray:
    """Thin structures, which both visits show, depend on how the pixels happen to cut them."""
    shared = np.zeros_like(own)
    for axis in range(own.ndim):
        progress.check()
        shared += np.minimum(np.abs(curvature(own, axis)), np.abs(curvature(other, axis)))
    return (_INTERPOLATION * shared) ** 2


class Anatomy(NamedTuple):
    variance: np.ndarray
    contrast: float


def anatomy_variance(
    own: np.ndarray, other: np.ndarray, mask: np.ndarray, spacing: Spacing, noise: float
) -> Anatomy:
    """The mismatch at and next to anatomy that is above zero in both visits.

    Partial volume, flow and misalignment are proportional to its contrast. The factor is measured
    on this pair, so it is large for fluid, whether that is dark or bright, and zero for copies.
    """
    window = [2 * max(round(1 / step), 1) + 1 for step in spacing]
    contrast = np.minimum(*(ndimage.maximum_filter(each, window) for each in (own, other)))
    np.maximum(contrast, 0, out=contrast)
    contrasts, gaps = within(contrast, mask), within(own - other, mask)
    near = contrasts > max(float(np.percentile(contrasts, 85)), noise)
    if not near.any():
        return Anatomy(np.zeros_like(contrast), 0.0)
    contrasts, gaps = contrasts[near], gaps[near]
    excess = robust_deviation(gaps / contrasts) ** 2 - float(np.median(noise / contrasts)) ** 2
    factor = min(_HEAVY_TAILS * max(excess, 0) ** 0.5, 0.4)
    return Anatomy((factor * contrast) ** 2, float(contrasts.mean()))
