"""Splitting and merging numbered regions along the lines that a user drew."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.corrections import CUT, JOINED
from napari_coseg.image.shapes import bounding_box, numbered_regions


def follow_links(
    labels: np.ndarray, links: np.ndarray, spacing: Sequence[float]
) -> tuple[np.ndarray, int]:
    """Merge the regions under each JOINED line, then split those that a CUT line crosses.

    Gives them numbered from 1 without gaps, and their count. No pixel is lost.
    """
    labels = labels.copy()
    for line in _lines(links == JOINED):
        touched = np.unique(labels[line & (labels > 0)])
        labels[np.isin(labels, touched)] = touched.min(initial=labels.max())
    for line in _lines(links == CUT):
        for number in np.unique(labels[line & (labels > 0)]):
            box = bounding_box(labels == number)
            pieces = _pieces(labels[box] == number, line[box], spacing)
            labels[box] = np.where(pieces > 1, labels.max() + pieces, labels[box])
    numbers = np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1
    return numbers.searchsorted(labels, "right"), numbers.size


def _lines(drawn: np.ndarray) -> Iterator[np.ndarray]:
    lines, count = numbered_regions(drawn)
    return (lines == number for number in range(1, count + 1))


def _pieces(region: np.ndarray, line: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """A watershed from the sides of `line`. In a volume it spreads from the line's own slice."""
    from skimage.segmentation import watershed

    sides = region & ~line
    if line.ndim == 3:
        planes = [line.any(axis=tuple({0, 1, 2} - {axis}), keepdims=True) for axis in range(3)]
        sides &= min(planes, key=np.count_nonzero)
    markers, _ = ndimage.label(sides)
    crumbs = np.bincount(markers.ravel()) < np.count_nonzero(region & line)
    markers[crumbs[markers]] = 0
    distance = ndimage.distance_transform_edt(markers == 0, spacing)
    return watershed(distance, markers, region.ndim, mask=region)
