"""Fields of many objects on a plain background, such as nuclei under a microscope.

Their main histogram peak is the background, whose width says nothing about the objects.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.intensity import Peak, main_peak

CORE = 0.7  # the share of their contrast at which touching objects are apart
FEWEST_BLOBS = 6  # in two images together
_SAMPLE_PIXELS = 70_000
_LEAST_CONTRAST = 5.0  # typical steps between neighbouring pixels
_USUAL_OBJECT = 2.0  # its distance from the background, on the scale that `Field.peak` gives


class Field(NamedTuple):
    """One channel's background level, its usual object's contrast, and how many objects it has."""

    background: float
    contrast: float
    objects: float

    @property
    def peak(self) -> Peak:
        return Peak(self.background, abs(self.contrast) / _USUAL_OBJECT)


def as_field(channel: np.ndarray) -> Field:
    """`objects` is 0 where nothing stands out from the noise."""
    values = shapes.sample(channel, _SAMPLE_PIXELS)
    low, high = two_tones(np.sort(values, axis=None))
    lines = shapes.lines(channel, int(np.argmax(channel.shape)))
    if high - low <= _LEAST_CONTRAST * np.median(np.abs(np.diff(lines))):
        return Field(low, high - low, 0.0)
    if main_peak(values.ravel()).centre > (low + high) / 2:
        low, high = high, low
    return Field(low, high - low, blob_count((values - low) / (high - low) > CORE))


def two_tones(ordered: np.ndarray) -> tuple[float, float]:
    """The medians of the two classes, begun from Otsu's split."""
    counts = np.arange(1, ordered.size)
    sums = np.cumsum(ordered[:-1] - ordered.mean(dtype=np.float64))
    split = 1 + int(np.argmax(sums**2 / (counts * (ordered.size - counts))))
    for _ in range(4):
        low, high = ordered[split // 2], ordered[(split + ordered.size) // 2]
        split = int(np.clip(np.searchsorted(ordered, (low + high) / 2), 1, ordered.size - 1))
    return float(low), float(high)


def blob_count(cores: np.ndarray) -> float:
    """How many blobs of one size would be as scattered, so that specks count for little."""
    blobs, _ = ndimage.label(cores)
    sizes = np.bincount(blobs[blobs > 0]).astype(float)
    return float(sizes.sum() ** 2 / max(np.sum(sizes**2), 1))
