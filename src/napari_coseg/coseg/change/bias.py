"""Removing the differences in gain and shading between two aligned visits."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.masks.ct import is_ct
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

_OUTLIER = 3.5  # standard deviations, beyond which a difference is change and not shading


def match_intensities(
    first: np.ndarray,
    second: np.ndarray,
    mask: np.ndarray,
    spacing: Spacing,
    width: float,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Both images on one scale, each corrected by half of the smooth gain field between them.

    The field is fitted from broad to narrow, down to a Gaussian of `width`. Each round ignores
    what the last one could not explain, so even a large new lesion is not taken for shading.
    """
    first, second = _on_one_scale(first, second, mask)
    grid = Lattice(mask.shape, spacing, width / 4)
    share = grid.shrink(mask)
    one, two = (grid.shrink(image * mask) / np.maximum(share, 1e-6) for image in (first, second))
    inside = share > min(0.5, 0.5 * share.max())
    mean, half_gap = (one + two) / 2, (two - one) / 2
    gain, offset = np.zeros_like(mean), 0.0
    for scale in (8, 4, 2, 2, 1, 1):
        progress.check()
        gap = half_gap - gain * mean + offset
        limit = _OUTLIER * max(robust_deviation(gap[inside]), 1e-4)
        # The rim of a lesion is less deviant than its core, but no better a guide.
        outlying = ndimage.binary_dilation(inside & (np.abs(gap) > 2 * limit))
        weights = share * ~outlying * np.maximum(1 - (gap / limit) ** 2, 0) ** 2
        fine = [x - local_mean(weights * x, weights, grid.spacing, width) for x in (gap, mean - 1)]
        slope = _contrast_gap(fine[0], fine[1], weights)
        level = float(np.sum(weights * mean) / (weights.sum() + 1e-30))
        gap -= slope * (mean - level)
        gain, offset = gain + slope, offset + slope * level
        gain += local_mean(weights * gap * mean, weights * mean**2, grid.spacing, scale * width)
    field = grid.expand(np.clip(gain, -0.8, 0.8))
    return (first - offset) / (1 - field), (second + offset) / (1 + field)


def _contrast_gap(gap: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> float:
    """The slope of `gap` against `mean`: the sign of two scales with different zeros.

    Unequal blur gives a slope that explains little of the gap, and unequal noise a steep one.
    """
    variance, covariance, gap_variance = (
        float(np.sum(weights * x * y)) for x, y in ((mean, mean), (mean, gap), (gap, gap))
    )
    is_real = covariance**2 > 0.3 * variance * gap_variance and abs(covariance) < 0.45 * variance
    return covariance / variance if is_real else 0.0


def _on_one_scale(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both images measured from their backgrounds, with unchanged tissue equal and near 1."""
    first, second = (image - np.float32(_zero(image, mask)) for image in (first, second))
    one, two = within(first, mask), within(second, mask)
    # The pixels are paired, so a median of ratios ignores those that changed.
    lit = (one > 0.5 * abs(one.mean())) & (two > 0.5 * abs(two.mean()))
    if not lit.any():
        unit = max(first.max(), second.max()) or np.float32(1)
        return first / unit, second / unit
    root = np.exp(np.median(np.log(two[lit]) - np.log(one[lit])) / 2)
    unit = np.median(one[lit] * root + two[lit] / root) / 2
    return first * (root / unit), second * (1 / root / unit)


def _zero(image: np.ndarray, mask: np.ndarray) -> float:
    """The value of empty space: the darkest that is common, if that is clearly not tissue."""
    if is_ct(image):  # whatever its padding
        return -1000.0
    darkest, tissue = float(np.percentile(shapes.sample(image), 1)), within(image, mask)
    level = np.median(tissue)
    return darkest if level - darkest > 4 * robust_deviation(tissue - level) else min(darkest, 0.0)


def within(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Enough of the values inside `mask` for statistics."""
    values = shapes.sample(image, 100_000)[shapes.sample(mask, 100_000)]
    return values if values.size > 2_000 else image[mask]


def robust_deviation(centred: np.ndarray) -> float:
    """The standard deviation of Gaussian values about zero, whatever outliers are among them."""
    return 1.4826 * float(np.median(np.abs(centred)))


def local_mean(
    weighted: np.ndarray, weights: np.ndarray, spacing: Spacing, width: float
) -> np.ndarray:
    """A weighted mean over a Gaussian of `width`, which falls to zero where weight is lacking."""
    grid = Lattice(weights.shape, spacing, width / 2)
    sigma = [width / step for step in grid.spacing]
    total, weight = (
        ndimage.gaussian_filter(grid.shrink(each), sigma, truncate=3)
        for each in (weighted, weights)
    )
    return grid.expand(total / (weight + max(0.015 * float(weight.max()), 1e-30)))
