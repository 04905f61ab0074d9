"""The brain in a slice of a head, or in a few: too little to fit the atlas to."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.atlas.coarse import BODY_FROM, Channel
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

# Lengths are millimetres of an adult head, and are scaled to the head at hand.
_HEAD_RADIUS = 76.0
_SCALP, _SKULL = 6.0, 25.0  # how far below the skin each ends: the one at least, the other at most
_BRIDGES = (2.5, 4.0, 6.0)  # half-widths of the nerves, veins and marrow to be cut
_BAY = 12.0  # sulci and dark lesions at the surface are narrower than twice this
_THIN = 0.15  # of the field of view
_BONE, _FAT = 0.55, 1.5  # of the brain's brightness


def brain_in_slices(channel: Channel, spacing: Spacing) -> np.ndarray | None:
    """In a 2D image or a thin slab, if every slice shows a skull."""
    if channel.image.ndim == 2:
        return _brain_in_plane(channel, spacing)
    extents = np.multiply(channel.image.shape, spacing)
    axis, masks = int(np.argmin(extents)), []
    if extents[axis] > _THIN * extents.max():
        return None
    for index in range(channel.image.shape[axis]):
        if (mask := _brain_in_slice(channel, spacing, axis, index)) is None:
            return None
        masks.append(mask)
    return np.stack(masks, axis)


def _brain_in_slice(channel: Channel, spacing: Spacing, axis: int, index: int) -> np.ndarray | None:
    plane = channel._replace(image=np.moveaxis(channel.image, axis, 0)[index])
    return _brain_in_plane(plane, (*spacing[:axis], *spacing[axis + 1 :]))


def _brain_in_plane(channel: Channel, spacing: Spacing) -> np.ndarray | None:
    """What a dark ring parts from a thin bright one around it, if there is such a thing."""
    if min(channel.image.shape) < 32:
        return None
    shape = channel.image.shape
    grid = Lattice(shape, spacing, max(np.multiply(shape, spacing)) / 256)
    values = (grid.shrink(channel.image) - channel.air) / channel.level
    raised = ndimage.median_filter(values, 3) > BODY_FROM
    head = shapes.main_parts(shapes.closed(raised, (1.0, 1.0), max(grid.shape) / 50))
    if not head.any() or head[raised].mean() < 0.9 or shapes.border(head).mean() > 0.3:
        return None
    below_skin = ndimage.distance_transform_edt(head, grid.spacing)
    scale = _HEAD_RADIUS / below_skin.max()
    below_skin *= scale
    steps = tuple(step * scale for step in grid.spacing)
    level = np.median(values[below_skin > _SKULL])
    fat = (values > _FAT * level) & (below_skin < 2 * _SCALP)
    soft = head & (values > _BONE * level)
    for radius in _BRIDGES:
        parts, _ = ndimage.label(~shapes.grown(~soft | fat, steps, radius))
        lobes = np.isin(parts, parts[below_skin > _SKULL]) & (parts > 0)
        body = shapes.closed(soft & shapes.grown(lobes, steps, radius + 2), steps, _BAY)
        if _is_in_skull(body, soft, raised, below_skin, steps):
            return grid.expand_mask(body)
    return None


def shows_skull(channel: Channel, spacing: Spacing) -> bool:
    """Whether several slices of a volume are a head's."""
    box = shapes.bounding_box(channel.image > channel.above(0.5))
    found = 0
    for axis, side in enumerate(box):
        for index in np.linspace(side.start, side.stop - 1, 7)[1:-1].round().astype(int):
            found += _brain_in_slice(channel, spacing, axis, index) is not None
    return found >= 2


def _is_in_skull(
    body: np.ndarray, soft: np.ndarray, raised: np.ndarray, below_skin: np.ndarray, steps: Spacing
) -> bool:
    """Whether `body` is large, clear of the skin, and mostly edged by something dark."""
    scalp = (below_skin > 0) & (below_skin < _SCALP)
    margin = shapes.grown(body, steps, 4.0) & ~body
    return bool(
        scalp.any()
        and margin.any()
        and body.sum() > 0.25 * np.count_nonzero(below_skin)
        and body[scalp].mean() < 0.03
        and raised[scalp].mean() > 0.5
        and soft[margin].mean() < 0.5
    )
