"""Telling tissue from its surround, whatever the anatomy."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.sampling import Lattice, sample_lines, thumbnail

_WHOLE_ORGAN = 1 / 3


def is_detail(mask: np.ndarray, tissue: np.ndarray) -> bool:
    """Whether a user's mask marks a part of the tissue rather than the whole organ."""
    return bool(np.count_nonzero(mask) < _WHOLE_ORGAN * np.count_nonzero(tissue))


def without_padding(values: np.ndarray) -> np.ndarray | None:
    """Everything but a constant surround, if every channel has one."""
    mask = np.zeros(values.shape[1:], bool)
    for channel in values:
        level = _padding(channel)
        if level is None:
            return None
        mask |= channel != level
    return mask if mask.any() and not _is_speckled(mask) else None


def on_dark_air(image: np.ndarray) -> tuple[np.ndarray, float]:
    """The image with its surround below its tissue, and the value of that surround."""
    small, padding = thumbnail(image), _padding(image)
    if padding is not None and (tissue := small[small != padding]).size:
        darkest, dark, middle = np.quantile(tissue, [0.002, 0.1, 0.5])
        if padding - dark > 0.1 * (middle - darkest):  # z-scores, with zero left outside
            air = float(darkest - 0.3 * (middle - darkest))
            return np.where(image == padding, np.float32(air), image), air
        if padding > darkest - 10 * (middle - darkest):
            return image, float(padding)
        return np.maximum(image, np.float32(darkest)), float(darkest)  # a marker such as -9999
    return image, float(np.quantile(small, 0.2))


def _padding(image: np.ndarray) -> float | None:
    """The value around the tissue. A white sky or a quiet camera's usual value is not one."""
    small = thumbnail(image)
    edge = shapes.border(small)
    levels, counts = np.unique(edge, return_counts=True)
    level = levels[counts.argmax()]
    needed = 0.3 if level in (0, small.min()) else 0.97
    corners = small[np.ix_(*[[0, -1]] * small.ndim)]
    return (
        level if counts.max() >= needed * edge.size and np.mean(corners == level) >= 0.5 else None
    )


def _is_speckled(mask: np.ndarray) -> bool:
    """Whether the gaps in `mask` are noise that was clipped, and so no padding."""
    changes = area = 0
    for axis in range(mask.ndim):
        lines = sample_lines(mask, axis)
        changes += int(np.sum(lines[:, 1:] != lines[:, :-1]))
        area += int(lines.sum())
    return changes > 0.25 * area + 200


def lone_object(values: np.ndarray) -> np.ndarray | None:
    """One large bright object with its holes, if only noise is around it."""
    image = values.sum(axis=0)
    grid = Lattice(image.shape, (1.0,) * image.ndim, max(2.0, max(image.shape) / 128))
    coarse = grid.shrink(image)
    edge = shapes.border(coarse)
    if np.std(shapes.border(image)) <= 1.3 * np.std(edge):  # not noise, which averages out
        return None
    raised = shapes.filled(abs(coarse - np.median(edge)) > 5 * np.std(edge))
    body = shapes.main_parts(raised)
    # A cluster of cells has bays, and a scene has other things in it.
    whole = raised | shapes.closed(body, (1.0,) * body.ndim, max(body.shape) / 10)
    if body.sum() < max(0.05 * body.size, 0.9 * whole.sum()):
        return None
    # The outline lies halfway up the object's edge, which shrinking has spread.
    inner = ndimage.binary_erosion(body, iterations=2, border_value=1)
    halfway = (np.median(edge) + np.percentile(coarse[body], 25)) / 2
    return grid.expand_mask(inner) | (grid.expand_mask(body) & (image > halfway))
