"""Parting touching objects: a watershed of the distance transform, at the size that was painted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from napari_coseg.image.features import octave_lattice, smooth
from napari_coseg.image.shapes import bounding_box, filled, numbered_regions

_BLUR = 0.07  # of the distance transform, in diameters
_APART = 0.17  # the least distance between two objects' centres
_NECK = 0.045  # the share by which the distance must dip between them
_FULL = 0.98  # of its ellipse; most objects fill so much, and need no distance transform
_MOST_RIDGE = 0.18  # the share of round objects' pixels that lie at three quarters of their depth


def part(mask: np.ndarray, spacing: Sequence[float], size: float | None) -> np.ndarray:
    """Number the objects in `mask`. `size` is their usual diameter; None parts nothing."""
    regions, _ = numbered_regions(mask)
    if size is None:
        return regions
    axes = [axis for axis, n in enumerate(mask.shape) if n > 1]
    flat, steps, count = regions.squeeze(), np.take(spacing, axes) / size, 0
    for number, box in enumerate(ndimage.find_objects(given := flat.copy()), 1):
        pieces = _pieces(inside := given[box] == number, steps)
        flat[box][inside] = pieces + count
        count += int(pieces.max())
    return regions


def _pieces(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The piece of each pixel of a region, from 1. `spacing` is in diameters."""
    if np.max(region.shape * spacing) < 0.5 or _is_ellipse(region):
        return np.ones(np.count_nonzero(region), int)
    inside = np.pad(region, 1)
    depth = smooth(ndimage.distance_transform_edt(filled(inside), spacing), _BLUR / spacing)
    window = 2 * np.ceil(_APART / spacing).astype(int) + 1
    if np.count_nonzero(tops := inside & (depth == ndimage.maximum_filter(depth, window))) > 1:
        # The h-maxima: peaks along one ridge have no neck between them, and join up.
        flooded = reconstruction(np.where(tops, depth * (1 - _NECK), 0), depth)
        tops = inside & local_maxima(flooded)
    markers, count = numbered_regions(tops)
    if count < 2:
        return np.ones(np.count_nonzero(region), int)
    return watershed(-depth, markers, inside.ndim, mask=inside)[inside]


def _is_ellipse(region: np.ndarray) -> bool:
    """Whether it nearly fills the ellipse with its own second moments. It then has no neck."""
    points = np.argwhere(region)
    centred, n = points - points.mean(axis=0), region.ndim
    moments = (n + 2) * (centred.T @ centred / len(points) + np.eye(n) / 12)
    return bool(len(points) > _FULL * np.pi * (n + 1) / 3 * np.linalg.det(moments) ** 0.5)


def usual_diameter(
    region: np.ndarray, spacing: Sequence[float], thickness: float, under: np.ndarray
) -> float | None:
    """That of the widest ball in `region` near the points `under`, or None if it is all lines."""
    cells = octave_lattice(region.shape, spacing, thickness / 4)
    region = region if cells.shape == region.shape else cells.shrink(region) > 0.5
    box = bounding_box(region, 1)
    depth = np.zeros(cells.shape)
    depth[box] = ndimage.distance_transform_edt(region[box], cells.spacing)
    radii = ndimage.maximum_filter(
        depth, 2 * np.ceil(thickness / np.array(cells.spacing)).astype(int) + 1
    )
    radius = np.median(radii[*np.rint((under.T - cells.origin) / cells.factors).astype(int).T])
    # In a band, a quarter of the pixels lie this deep; in a disc, a sixteenth.
    ridge = np.mean((depth > 0.75 * radii)[region]) if region.any() else 1
    return float(2 * radius) if ridge < _MOST_RIDGE and thickness > 3 else None
