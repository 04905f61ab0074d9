"""The histograms that show a user why a region was left over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.jit import hot_kernel

_BINS = 64


@dataclass(frozen=True, eq=False)
class Histograms:
    """Both images' histograms of one quantity, as shares of the analysed pixels.

    `before` counts the whole mask and `after` the foreground; each has shape (2, bins).
    """

    quantity: str
    centres: np.ndarray
    before: np.ndarray
    after: np.ndarray


def display_histograms(
    quantity: str,
    values: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    foregrounds: Sequence[np.ndarray],
    limits: tuple[float, float],
) -> Histograms:
    """Histograms of one value per pixel, over each mask and each foreground.

    Values beyond `limits` count in the end bins.
    """
    low, high = limits
    width = (high - low) / _BINS or 1.0
    counts = np.zeros((2, 2, _BINS))
    for value, mask, foreground, image_counts in zip(values, masks, foregrounds, counts):
        flat = np.asarray(value, np.float32).ravel()
        _count(flat, mask.ravel(), foreground.ravel(), float(low), float(width), image_counts)
        image_counts /= max(image_counts.sum(), 1)
    centres = low + width * (np.arange(_BINS) + 0.5)
    return Histograms(quantity, centres, counts.sum(axis=1), counts[:, 1])


@hot_kernel
def _count(
    values: np.ndarray,
    mask: np.ndarray,
    foreground: np.ndarray,
    low: float,
    width: float,
    counts: np.ndarray,
) -> None:
    for pixel in range(values.size):
        if mask[pixel]:
            number = int(min(max((values[pixel] - low) / width, 0.0), _BINS - 1.0))
            counts[np.uint8(foreground[pixel]), number] += 1
