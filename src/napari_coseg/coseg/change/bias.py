"""Removing the differences in gain, shading and tone between two aligned visits."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image import shapes
from napari_coseg.image.filters import masked_mean, maximum_filter
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

_AIR = -1000.0  # in CT, whatever its padding
_EXTREME = 1e4  # times normal tissue: the powers of larger values would overflow


def on_one_scale(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, contrast: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Both images measured from their backgrounds, with unchanged tissue equal and near 1."""
    first, second = (
        image - np.float32(_AIR if contrast == "ct" else _zero(image, mask))
        for image in (first, second)
    )
    one, two = within(first, mask), within(second, mask)
    # The pixels are paired, so a median of ratios ignores those that changed.
    lit = (one > 0.5 * abs(one.mean())) & (two > 0.5 * abs(two.mean()))
    if not lit.any():
        unit = max(first.max(), second.max()) or np.float32(1)
        return first / unit, second / unit
    root = np.exp(np.median(np.log(two[lit]) - np.log(one[lit])) / 2)
    unit = np.median(one[lit] * root + two[lit] / root) / 2
    return first * (root / unit), second * (1 / root / unit)


def in_one_gamma(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, spacing: Spacing
) -> tuple[np.ndarray, np.ndarray]:
    """Two images on one scale, each raised to half of the power that links them.

    That is the ratio of their logarithms' contrast, at sizes between blur and shading.
    """
    grid = Lattice(mask.shape, spacing, P.gamma_sizes[0])
    inside = grid.shrink(mask) > 0.99
    bands = []
    for image in first, second:
        logs = grid.shrink(np.log(np.maximum(image, np.float32(P.darkest))))
        fine, broad = (
            masked_mean(logs, inside, [w / s for s in grid.spacing]) for w in P.gamma_sizes
        )
        bands.append((fine - broad)[inside])
    mean, gap = (bands[0] + bands[1]) / 2, (bands[1] - bands[0]) / 2
    if not mean.any():
        return first, second
    telling = np.abs(mean) >= np.percentile(np.abs(mean[mean != 0]), 80)
    slope = float(np.median(gap[telling] / mean[telling]))
    # Unequal blur alone passes for a little gamma.
    slope *= np.clip(abs(slope) / P.false_gamma - 1, 0, 1)
    power = np.sqrt((1 + np.clip(slope, -0.4, 0.4)) / (1 - np.clip(slope, -0.4, 0.4)))
    one, two = (
        np.copysign(np.abs(image) ** np.float32(each), image)
        for image, each in ((first, power), (second, 1 / power))
    )
    return one, two


def on_one_ground(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """For bright objects on an empty ground, both images with the ground at 1 and objects near 2.

    The ground then plays the part of even tissue. None for images of any other kind.
    """
    values = [within(image, mask) for image in (first, second)]
    low, ground, high = np.percentile(values, [1, 50, 99.8], axis=1)
    has_objects = (high - ground > P.sparse * (ground - low)) & (high > 2 * ground)
    if not has_objects.any():
        return None
    one, two = (each - level for each, level in zip(values, ground))
    # An empty image borrows the other's height, unless its own range shows it is in other units.
    borrowed = np.maximum((high - ground)[has_objects].max(), high - low)
    heights = np.where(has_objects, high - ground, borrowed)
    lit = one > heights[0] / 4, two > heights[1] / 4
    both = lit[0] & lit[1]
    if has_objects.all() and both.sum() > 0.5 * min(lit[0].sum(), lit[1].sum()):
        root = np.exp(np.median(np.log(two[both] / one[both])) / 2)
        heights = np.sqrt(heights.prod()) * np.array([1 / root, root])
    first, second = (
        1 + (image - np.float32(level)) / np.float32(height)
        for image, level, height in zip((first, second), ground, heights)
    )
    return first, second


def without_shading(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, spacing: Spacing, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Two images on one scale, each corrected by half of the smooth gain field between them.

    The field is fitted from broad to narrow, down to `shading_width`. Each round ignores
    what the last one could not explain, so even a large new lesion is not taken for shading.
    """
    first, second = (np.clip(image, -_EXTREME, _EXTREME) for image in (first, second))
    width = shading_width(mask, spacing)
    grid = Lattice(mask.shape, spacing, width / 4)
    share = grid.shrink(mask)
    one, two = (grid.shrink(image * mask) / np.maximum(share, 1e-6) for image in (first, second))
    inside = share > min(0.5, 0.5 * share.max())
    mean, half_gap = (one + two) / 2, (two - one) / 2
    gain, offset = np.zeros_like(mean), 0.0
    for scale in P.shading_rounds:
        progress.check()
        gap = half_gap - gain * mean + offset
        limit = P.shading_outlier * max(robust_deviation(gap[inside]), 1e-4)
        # The rim of a lesion is less deviant than its core, but no better a guide.
        outlying = ndimage.binary_dilation(inside & (np.abs(gap) > 2 * limit))
        weights = share * ~outlying * np.maximum(1 - (gap / limit) ** 2, 0) ** 2
        fading = _fading(gap, limit, inside) | _fading(-gap, limit, inside)
        weights[fading] = share[fading] * limit / np.abs(gap[fading])
        fine = [x - local_mean(weights * x, weights, grid.spacing, width) for x in (gap, mean - 1)]
        slope = _contrast_gap(fine[0], fine[1], weights)
        level = float(np.sum(weights * mean) / (weights.sum() + 1e-30))
        gap -= slope * (mean - level)
        gain, offset = gain + slope, offset + slope * level
        gain += local_mean(weights * gap * mean, weights * mean**2, grid.spacing, scale * width)
    field = grid.expand(np.clip(gain, -0.8, 0.8))
    return (first - offset) / (1 - field), (second + offset) / (1 + field)


def shading_width(mask: np.ndarray, spacing: Spacing) -> float:
    """The width of a Gaussian that is broader than lesions, and narrower than shading."""
    return max(P.shading * max(n * step for n, step in zip(mask.shape, spacing)), 6.0)


def _fading(gap: np.ndarray, limit: float, inside: np.ndarray) -> np.ndarray:
    """The broad patches above `limit` that are steep shading: a lesion would end in a step."""
    next_to, misfit = [1] * gap.ndim, inside & (gap > limit)
    regions = maximum_filter(ndimage.label(misfit)[0], next_to)
    count = regions.max() + 1

    def means(where: np.ndarray) -> np.ndarray:
        sizes = np.bincount(regions[where], minlength=count)
        return np.bincount(regions[where], gap[where], count) / np.maximum(sizes, 1)

    is_broad = np.bincount(regions[misfit], minlength=count) > P.shading_cells**gap.ndim
    if not is_broad.any():
        return np.zeros_like(misfit)
    height = means(misfit)
    core = misfit & (gap > height[regions] / 2)
    ring = inside & ~core & maximum_filter(core, next_to)
    step = means(core & maximum_filter(ring, next_to)) - means(ring)
    return misfit & (is_broad & (step < P.shading_edge * height))[regions]


def _contrast_gap(gap: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> float:
    """The slope of `gap` against `mean`: the sign of two scales with different zeros.

    Unequal blur gives a slope that explains little of the gap, and unequal noise a steep one.
    """
    variance, covariance, gap_variance = (
        float(np.sum(weights * x * y)) for x, y in ((mean, mean), (mean, gap), (gap, gap))
    )
    is_real = covariance**2 > 0.3 * variance * gap_variance and abs(covariance) < 0.45 * variance
    return covariance / variance if is_real else 0.0


def _zero(image: np.ndarray, mask: np.ndarray) -> float:
    """The value of empty space: the darkest that is common, if that is clearly not tissue."""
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
    total, weight = (grid.blur(grid.shrink(each), width) for each in (weighted, weights))
    return grid.expand(total / (weight + max(0.015 * float(weight.max()), 1e-30)))
