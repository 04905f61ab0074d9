"""Two images' channels on one scale from about 0 to 1, whatever their types and ranges."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np

# Steps of the golden ratio fall in step with no row length.
_FRACTIONS = np.sort(np.arange(8_000) * (math.sqrt(5) - 1) / 2 % 1)
_TAIL = 0.1  # percent of the pixels, at each end, that may fall outside 0..1
_OTHER_UNITS = 4.0  # magnitudes further apart than this cannot be one object under two lights
_TYPE_RATIOS = np.array([255.0, 257.0, 65535.0])  # between 0..1 floats, 8 bits and 16 bits
_ALIKE_WITH_OFFSET, _ALIKE_BY_GAIN = 0.93, 0.8  # overlaps of histograms that differ by exposure
_CLEARLY_BETTER = 0.15


def sample_indices(size: int, mask: np.ndarray | None = None) -> np.ndarray:
    """The flat indices of a few thousand evenly spread pixels, all inside `mask`."""
    if mask is not None:
        inside = np.flatnonzero(mask)
        return inside[sample_indices(inside.size)]
    return np.arange(size) if size <= _FRACTIONS.size else (_FRACTIONS * size).astype(np.int64)


def sample(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Those pixels of `(channels, *shape)`, as `(channels, n)`."""
    flat = values.reshape(len(values), -1)
    return flat.take(sample_indices(flat.shape[1], mask), axis=1)


def rank(values: np.ndarray) -> tuple[int, ...]:
    """Arbitrary, but the same in any units of intensity unless two images are nearly one."""
    rises = np.diff(sample(values)) > 0
    return *values.shape[1:], zlib.crc32(rises.data), zlib.crc32(values.data)


def common_scale(
    images: Sequence[np.ndarray], masks: Sequence[np.ndarray | None]
) -> list[np.ndarray]:
    """Float32 copies of two `(channels, *shape)` images, in which equal colours stay equal.

    Images in different units, or that differ by exposure only, are first matched to each other.
    Channels keep their proportions, except that none spans less than half of the scale.
    """
    samples = [sample(image, mask).astype(np.float64) for image, mask in zip(images, masks)]
    ends = np.array([_ends(pixels, image) for pixels, image in zip(samples, images)])
    offsets, gains = _exposures(samples, ends)
    ends = (ends - offsets[:, None, None]) * gains[:, None, None]
    low = ends[:, 0].min(axis=0)
    spans = ends[:, 1].max(axis=0) - low
    spans = np.where(spans > 0, np.minimum(spans.max(), 2 * spans), spans.max() or 1.0)
    scaled = []
    for image, offset, gain in zip(images, offsets, gains):
        column = (-1,) + (1,) * (image.ndim - 1)
        with np.errstate(over="ignore"):
            colours = image - (offset + low / gain).astype(np.float32).reshape(column)
            colours *= (gain / spans).astype(np.float32).reshape(column)
        scaled.append(np.clip(colours, -1, 2, out=colours))  # hot pixels must not set any scale
    return scaled


def _ends(samples: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Each channel's low and high end, `(2, channels)`."""
    ordered = np.sort(samples, axis=1)
    skipped = int(ordered.shape[1] * _TAIL / 100)
    ends = ordered[:, [skipped, -1 - skipped]].T
    if (ends[0] == ends[1]).all():  # a speck on a flat background
        flat = image.reshape(len(image), -1)
        return np.array([flat.min(axis=1), flat.max(axis=1)], np.float64)
    return ends


def _exposures(samples: list[np.ndarray], ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An offset to subtract from each image, and then a gain."""
    varying = (ends[:, 1] > ends[:, 0]).any(axis=0)  # which leaves out an opaque alpha channel
    if not varying.any():
        return np.zeros(2), np.ones(2)
    low, high = ends[:, 0, varying].min(axis=1), ends[:, 1, varying].max(axis=1)
    if not (high > low).all():
        return np.zeros(2), np.ones(2)
    own = low, 1 / (high - low)
    shared = np.full(2, low.min()), np.full(2, 1 / (high.max() - low.min()))
    magnitudes = np.maximum(np.abs(low), np.abs(high))
    ratio = magnitudes.max() / magnitudes.min()
    if ratio > _OTHER_UNITS:
        nearest = _TYPE_RATIOS[np.argmin(np.abs(np.log(_TYPE_RATIOS / ratio)))]
        ratio = nearest if abs(math.log(nearest / ratio)) < math.log(2) else ratio
        gains = np.where(magnitudes == magnitudes.min(), ratio, 1.0)
        bottom, top = (low * gains).min(), (high * gains).max()
        shared = bottom / gains, gains / (top - bottom)
    bottom = (low / magnitudes).min()
    by_gain = bottom * magnitudes, 1 / (magnitudes * ((high / magnitudes).max() - bottom))
    samples = [pixels[varying] for pixels in samples]
    before = _overlap(samples, *shared)
    # An offset can make unlike images look alike, so it needs the closer match.
    for way, alike in ((own, _ALIKE_WITH_OFFSET), (by_gain, _ALIKE_BY_GAIN)):
        if _overlap(samples, *way) > max(alike, before + _CLEARLY_BETTER):
            return way
    return shared


def _overlap(samples: list[np.ndarray], offsets: np.ndarray, gains: np.ndarray) -> float:
    """The Bhattacharyya coefficient of the least alike channel, with rare values given a say."""
    roots = []
    for pixels, offset, gain in zip(samples, offsets, gains):
        levels = ((pixels - offset) * (16 * gain)).clip(0, 15).astype(np.int64)
        weights = np.sqrt([np.bincount(channel, minlength=16) for channel in levels])
        roots.append(np.sqrt(weights / weights.sum(axis=1, keepdims=True)))
    return float((roots[0] * roots[1]).sum(axis=1).min())
