"""Removing the differences in gain, gamma and shading between two aligned visits."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image.filters import masked_mean
from napari_coseg.image.intensity import fit_shading
from napari_coseg.image.sampling import Lattice, sample, sample_points, thumbnail
from napari_coseg.image.shapes import Spacing

_FAT = -100.0  # Hounsfield units. Measured from air, a bleed would have hardly any contrast.


def tissue_at_one(image: np.ndarray, mask: np.ndarray, contrast: str | None) -> np.ndarray:
    """`image` scaled so that empty space (in CT, fat) is 0 and the median of its tissue is 1."""
    darkest, tissue = float(np.percentile(thumbnail(image), 1)), sample(image, mask)
    level = float(np.median(tissue))
    is_empty_space = level - darkest > 4 * robust_deviation(tissue - level)
    zero = _FAT if contrast == "ct" else darkest if is_empty_space else min(darkest, 0.0)
    return (image - np.float32(zero)) / np.float32(level - zero or np.ptp(image) or 1)


def background_at_one(images: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Two images of sparse bright objects, scaled so that background is 1 and objects near 2.

    The background then plays the part of even tissue. None for images of any other kind.
    """
    low, ground, high = np.percentile(sample(images, mask), [1, 50, 99.8], axis=1)
    has_objects = (high - ground > P.sparse * (ground - low)) & (high > 2 * ground)
    if not has_objects.any():
        return None
    # An empty image borrows the other's height, unless its own range shows it is in other units.
    borrowed = np.maximum((high - ground)[has_objects].max(), high - low)
    heights = np.where(has_objects, high - ground, borrowed)
    return np.array([1 + (x - g) / h for x, g, h in zip(images, ground, heights)], np.float32)


def match_gamma(images: np.ndarray, mask: np.ndarray, spacing: Spacing) -> np.ndarray:
    """Two images with tissue at 1 and second = first ** gamma, each corrected by half of that.

    Gamma is the ratio of their logarithms' band-passed contrast, at sizes between blur and shading.
    """
    bands = band_pass(_log(images), mask, spacing, P.gamma_sizes)
    mean, gap = (bands[0] + bands[1]) / 2, (bands[1] - bands[0]) / 2
    if not mean.any():
        return images
    telling = np.abs(mean) >= np.percentile(np.abs(mean[mean != 0]), 80)
    slope = float(np.median(gap[telling] / mean[telling]))
    # Unequal blur alone passes for a little gamma.
    slope = np.clip(slope * np.clip(abs(slope) / P.false_gamma - 1, 0, 1), -0.5, 0.5)
    if not slope:
        return images
    power = np.float32(np.sqrt((1 + slope) / (1 - slope)))
    return np.copysign([np.abs(images[0]) ** power, np.abs(images[1]) ** (1 / power)], images)


def band_pass(
    images: np.ndarray,
    mask: np.ndarray,
    spacing: Spacing,
    widths: tuple[float, float],
    rim: int = 0,
) -> np.ndarray:
    """`(images, n)`: a difference of Gaussians in the 2 mm cells of `mask`, but `rim` layers."""
    grid = Lattice(mask.shape, spacing, 2.0)
    inner = grid.shrink(mask) > 0.99
    inner = ndimage.binary_erosion(inner, iterations=rim, border_value=1) if rim else inner
    fine, broad = ([width / step for step in grid.spacing] for width in widths)
    cells = map(grid.shrink, images)
    return np.stack(
        [(masked_mean(x, inner, fine) - masked_mean(x, inner, broad))[inner] for x in cells]
    )


def match_shading(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Two images with tissue at 1, each corrected by half of the bias field between them.

    This is differential bias correction: a polynomial fitted robustly to their log ratio.
    """
    points = sample_points(mask, P.shading_samples)
    first, second = (_log(image[points]) for image in images)
    field = fit_shading(second - first, np.array(points), mask.shape, degree=P.shading_degree)
    field = field._replace(limit=1.0)  # a surface coil shades far more than tissue varies
    gain = np.median(second - first - field.at(np.array(points)))
    half = np.exp((field.on_grid() + np.float32(gain)) / 2)
    return np.stack([images[0] * half, images[1] / half])


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, np.float32(P.darkest)))


def robust_deviation(centred: np.ndarray) -> float:
    """The standard deviation of Gaussian values about zero, from their median absolute value."""
    return 1.4826 * float(np.median(np.abs(centred)))
