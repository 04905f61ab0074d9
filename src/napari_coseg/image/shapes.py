"""Morphology in physical units, for masks with pixels of any proportions."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

Spacing = tuple[float, ...]


def depth(mask: np.ndarray, spacing: Spacing, limit: float) -> np.ndarray:
    """Each pixel's distance to the nearest one outside `mask`, or infinity beyond `limit`.

    The image's edge does not count. Short distances take far less time than a full transform.
    """
    squared = np.where(mask, np.float32(np.inf), np.float32(0))
    for axis, step in enumerate(spacing):
        source = np.ascontiguousarray(np.moveaxis(squared, axis, 0))
        nearest = source.copy()
        for shift in range(1, min(int(limit / step), len(source) - 1) + 1):
            further = source + np.float32((shift * step) ** 2)
            np.minimum(nearest[shift:], further[:-shift], out=nearest[shift:])
            np.minimum(nearest[:-shift], further[shift:], out=nearest[:-shift])
        squared = np.moveaxis(nearest, 0, axis)
    return np.ascontiguousarray(np.where(squared > limit**2, np.inf, np.sqrt(squared)))


def inner_distance(mask: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The Euclidean distance transform, with the image's edge as an edge of `mask`."""
    return ndimage.distance_transform_edt(np.pad(mask, 1), spacing)[(slice(1, -1),) * mask.ndim]


def grown(mask: np.ndarray, spacing: Spacing, radius: float) -> np.ndarray:
    return np.isfinite(depth(~mask, spacing, radius))


def closed(mask: np.ndarray, spacing: Spacing, radius: float) -> np.ndarray:
    """`mask` with its holes, and the bays that a ball of `radius` cannot enter."""
    margins = [int(radius / step) + 1 for step in spacing]
    padded = np.pad(mask, [(margin, margin) for margin in margins], "edge")
    shut = ~grown(~filled(grown(padded, spacing, radius)), spacing, radius)
    return shut[tuple(slice(margin, -margin) for margin in margins)]


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box around `mask`, widened by `margin` pixels; all of it if it is empty."""
    if not mask.any():
        return tuple(slice(0, n) for n in mask.shape)
    axes = set(range(mask.ndim))
    spans = (np.flatnonzero(mask.any(axis=tuple(axes - {axis}))) for axis in range(mask.ndim))
    return tuple(slice(max(int(span[0]) - margin, 0), int(span[-1]) + 1 + margin) for span in spans)


def filled(mask: np.ndarray) -> np.ndarray:
    """`mask` with what it encloses."""
    gaps, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return (gaps != gaps.flat[0])[(slice(1, -1),) * mask.ndim]


def filled_in_planes(mask: np.ndarray) -> np.ndarray:
    """`mask` with what it encloses in any slice, so that a head cut at the neck is solid."""
    if mask.ndim == 2:
        return filled(mask)
    planes = (np.stack([filled(plane) for plane in np.moveaxis(mask, a, 0)], a) for a in range(3))
    return np.any(list(planes), axis=0)


def numbered_regions(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Each region's number, and their count. Pixels that touch at a corner are connected."""
    return ndimage.label(mask, np.ones((3,) * mask.ndim))


def main_parts(mask: np.ndarray, share: float = 1.0) -> np.ndarray:
    """The connected parts of `mask` with at least `share` of the largest one's size."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes >= max(share * sizes.max(), 1))[labels]


def border(image: np.ndarray) -> np.ndarray:
    """The values on the faces of `image`."""
    return np.concatenate([image.take([0, -1], axis).ravel() for axis in range(image.ndim)])
