"""The automatic mask: which pixels of an image are worth comparing."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.masks import ct, head
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

_MEDICAL_UNITS = ("mm", "cm", "m", "px")
_WHOLE_ORGAN = 1 / 3
_SKULL_SHARE = 0.6


def tissue_mask(
    values: np.ndarray,
    spacing: Spacing,
    unit: str,
    finite: np.ndarray | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Find the tissue in an image.

    That is soft tissue in CT, the brain in an MRI of a head, everything but a constant
    background, or a single object on a background of noise. In any other image it is every pixel.

    Parameters
    ----------
    values
        Finite values, shaped `(channels, *shape)`, in 2D or 3D.
    spacing, unit
        The size of a pixel.
    finite
        False where pixels must be left out.
    progress
        Lets the search for a brain be cancelled.

    Returns
    -------
    numpy.ndarray
        Booleans of `shape`.
    """
    medical = unit in _MEDICAL_UNITS and min(values.shape[1:]) > 1
    mask = _anatomy(values, spacing, unit, progress or Progress()) if medical else None
    if mask is None:
        mask = without_padding(values)
    if mask is None and medical:
        mask = lone_object(values)
    if mask is None:
        mask = np.ones(values.shape[1:], bool)
    return mask if finite is None else mask & finite


def _anatomy(
    values: np.ndarray, spacing: Spacing, unit: str, progress: Progress
) -> np.ndarray | None:
    for channel in values:
        if ct.is_ct(channel) and (mask := ct.soft_tissue_mask(channel, spacing, unit)).any():
            return mask
    skulls = [head.skull_share(channel, spacing) for channel in values]
    share, scale = clearest = max(skulls)
    if share < _SKULL_SHARE:
        return None
    return head.brain_mask(values[skulls.index(clearest)], spacing, scale, progress)


def is_detail(mask: np.ndarray, tissue: np.ndarray) -> bool:
    """Whether a user's mask marks a part of the tissue rather than the whole organ."""
    return bool(np.count_nonzero(mask) < _WHOLE_ORGAN * np.count_nonzero(tissue))


def without_padding(values: np.ndarray) -> np.ndarray | None:
    """Everything but a constant surround, if every channel has one."""
    mask = np.zeros(values.shape[1:], bool)
    for channel in values:
        level = padding_level(channel)
        if level is None:
            return None
        mask |= channel != level
    return mask if mask.any() and not _is_speckled(mask) else None


def padding_level(image: np.ndarray) -> float | None:
    """The value around the tissue. A white sky or a quiet camera's usual value is not one."""
    small = shapes.sample(image)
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
        lines = shapes.lines(mask, axis)
        changes += int(np.sum(lines[:, 1:] != lines[:, :-1]))
        area += int(lines.sum())
    return changes > 0.25 * area + 200


def lone_object(values: np.ndarray) -> np.ndarray | None:
    """One large bright object with its holes, if there is only noise around it."""
    shape = values.shape[1:]
    grid = Lattice(shape, (1.0,) * len(shape), max(2.0, max(shape) / 128))
    mask = np.zeros(shape, bool)
    for channel in values:
        coarse = grid.shrink(channel)
        edge = shapes.border(coarse)
        low, floor, high = np.percentile(edge, [16, 50, 84])
        noise = (high - low) / 2
        if np.std(shapes.border(channel)) < 1.3 * np.std(edge):  # not noise, which averages out
            return None
        raised = shapes.filled(coarse > floor + 5 * noise)
        body = shapes.main_parts(raised)
        if body.sum() < max(0.05 * body.size, 0.98 * raised.sum()) or not _is_compact(body):
            return None
        if coarse.min() < floor - 8 * noise or np.median(coarse[body]) < floor + 10 * noise:
            return None
        # The outline lies halfway up the object's edge, which smoothing has spread.
        rim = body & ~ndimage.binary_erosion(body, iterations=2, border_value=1)
        inner = grid.expand_mask(body & ~rim)
        halfway = (floor + np.percentile(coarse[body], 25)) / 2
        mask |= inner | (grid.expand_mask(body) & (channel > halfway))
    return mask


def _is_compact(body: np.ndarray) -> bool:
    """Whether `body` is rounded and mostly in view, as a cluster of cells or a skyline is not."""
    closed = shapes.closed(body, (1.0,) * body.ndim, max(body.shape) / 10)
    return bool(body.sum() > 0.9 * closed.sum() and shapes.border(body).mean() < 0.2)
