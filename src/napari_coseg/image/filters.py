"""Smoothing filters on float32 images, written so that their inner loops vectorise."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.image.shapes import numbered_regions

_FAR_AWAY = 1e8  # in units of the edge height: no smoothing crosses such a step


def blur(
    image: np.ndarray, widths: Sequence[float], progress: Progress | None = None
) -> np.ndarray:
    """A Gaussian of `widths` pixels along each axis, with zeros beyond the image."""
    image = np.ascontiguousarray(image, np.float32)
    for axis, width in enumerate(widths):
        reach = min(round(2.5 * width), image.shape[axis] - 1)
        if reach == 0:
            continue
        if progress:
            progress.check()
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2).astype(np.float32)
        inner = math.prod(image.shape[axis + 1 :])
        rows = image.reshape(-1, image.shape[axis] * inner)
        blurred = np.zeros_like(rows)
        _convolve(rows, taps / taps.sum(), inner, blurred)
        image = blurred.reshape(image.shape)
    return image


def masked_mean(
    image: np.ndarray, mask: np.ndarray, widths: Sequence[float], progress: Progress | None = None
) -> np.ndarray:
    """A Gaussian mean of the pixels in `mask`, and zero outside it."""
    total, weight = blur(image * mask, widths, progress), blur(mask, widths, progress)
    return np.divide(total, weight, out=np.zeros_like(total), where=mask)


def maximum_filter(image: np.ndarray, reaches: Sequence[int]) -> np.ndarray:
    """The maximum over a box that reaches so many pixels each way. Quick for small boxes."""
    for axis, reach in enumerate(reaches):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        for _ in range(reach):
            wider = image.copy()
            np.maximum(image[before], image[after], out=wider[before])
            np.maximum(wider[after], image[before], out=wider[after])
            image = wider
    return image


def joined_to(mask: np.ndarray, marks: np.ndarray, least: float = 1) -> np.ndarray:
    """The connected parts of `mask`, diagonals included, that hold at least so many `marks`."""
    parts, count = numbered_regions(mask)
    kept = np.bincount(parts[marks], minlength=count + 1) >= least
    kept[0] = False
    return kept[parts]


def reconstruction(image: np.ndarray, marker: np.ndarray, rounds: int = 2) -> np.ndarray:
    """For each pixel, the highest level of `marker` that a path under `image` carries there.

    This is reconstruction by dilation, cut short after `rounds` sweeps there and back, so paths
    that wind more often are not followed. A boolean `marker` stands for the image where it is true.
    """
    lowest = image.min()
    ceiling = np.pad(image, 1, constant_values=lowest)
    marker = np.where(marker, image, lowest) if marker.dtype == bool else marker
    level = np.pad(marker, 1, constant_values=lowest)
    steps = np.array(ceiling.strides) // ceiling.itemsize
    for _ in range(rounds):
        _flood(ceiling.ravel(), steps, level.ravel())
    return level[(slice(1, -1),) * image.ndim]


def smooth_within_edges(
    image: np.ndarray, mask: np.ndarray, widths: Sequence[float], edge: float
) -> np.ndarray:
    """About a Gaussian of `widths` pixels (1 at most) that crosses no step well above `edge`.

    This is two steps of Perona-Malik diffusion. It lowers noise without widening a bright lesion.
    Pixels outside `mask` take no part, and come out as zero.
    """
    inner = (slice(1, -1),) * image.ndim
    padded = np.full([n + 2 for n in image.shape], _FAR_AWAY * edge, np.float32)
    np.copyto(padded[inner], image, where=mask)
    rates = [min(width**2 / 4, 1 / (2 * image.ndim + 1)) for width in widths]
    smoothed = np.empty_like(padded)
    for _ in range(2):
        smoothed[...] = padded
        for stride, rate in zip(padded.strides, rates):
            step = stride // padded.itemsize
            _diffuse(padded.ravel(), step, np.float32(rate), np.float32(edge**-2), smoothed.ravel())
        padded, smoothed = smoothed, padded
    return padded[inner] * mask


@hot_kernel
def _convolve(rows: np.ndarray, taps: np.ndarray, step: int, blurred: np.ndarray) -> None:
    length = rows.shape[1]
    for row in range(len(rows)):
        for tap in range(taps.size):
            shift = (tap - taps.size // 2) * step
            source = rows[row, max(shift, 0) : length + min(shift, 0)]
            target = blurred[row, max(-shift, 0) : length + min(-shift, 0)]
            for index in range(source.size):
                target[index] += taps[tap] * source[index]


@hot_kernel
def _diffuse(
    image: np.ndarray, step: int, rate: float, inverse_square: float, smoothed: np.ndarray
) -> None:
    before, here, after = image[: -2 * step], image[step:-step], image[2 * step :]
    target = smoothed[step:-step]
    for index in range(here.size):
        back, ahead = before[index] - here[index], after[index] - here[index]
        steep_back, steep_ahead = back * back * inverse_square, ahead * ahead * inverse_square
        target[index] += rate * (
            back / (np.float32(1) + steep_back * steep_back)
            + ahead / (np.float32(1) + steep_ahead * steep_ahead)
        )


@hot_kernel
def _flood(ceiling: np.ndarray, steps: np.ndarray, level: np.ndarray) -> None:
    first, last = steps[0], level.size - steps[0] - 1
    for start, stop, way in ((first, last + 1, 1), (last, first - 1, -1)):
        for pixel in range(start, stop, way):
            if level[pixel] < ceiling[pixel]:
                highest = level[pixel]
                for step in steps:
                    highest = max(highest, level[pixel - way * step])
                level[pixel] = min(highest, ceiling[pixel])
