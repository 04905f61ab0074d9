"""A region that the user has removed stays removed when a later run finds it larger."""

from __future__ import annotations

import numpy as np

from napari_coseg.image.shapes import bounding_box, numbered_regions

# A rim is at most this many times what was removed, plus this many pixels. More is a new finding,
# such as a tumour that has come to cover a rejected speck.
_MOST_GROWTH, _SPECK = 10.0, 50.0


def find_rims(
    findings: np.ndarray, removed: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels by which the findings have grown around removed ones, and each one's source.

    Within a connected region, a pixel that the user has not seen goes with the nearer of what
    they `removed` and what they `kept`, by geodesic distance (a watershed of a flat image).

    Returns
    -------
    rim, source
        Flat indices of those pixels, and of the removed pixel that is nearest to each.
    """
    if not (findings & removed).any() or not (findings & ~(removed | kept)).any():
        return np.empty(0, int), np.empty(0, int)
    from skimage.segmentation import watershed

    box = bounding_box(findings)
    regions, count = numbered_regions(findings[box])
    gone = np.bincount(regions[removed[box]], minlength=count + 1)
    inside = (gone > 0)[regions] & findings[box]
    local = np.nonzero(inside)
    pixels = tuple(axis + side.start for axis, side in zip(local, box))
    markers, places = np.zeros(inside.shape, np.int32), np.arange(1, len(local[0]) + 1)
    markers[local] = np.where(removed[pixels] | kept[pixels], places, 0)
    flat, seeds, mask = map(np.atleast_1d, map(np.squeeze, (~inside, markers, inside)))
    nearest = watershed(flat, seeds, flat.ndim, mask=mask).reshape(inside.shape)[local] - 1
    is_rim = removed[pixels][nearest] & ~removed[pixels]
    growth = np.bincount(regions[local][is_rim], minlength=count + 1)
    is_rim &= (growth <= _MOST_GROWTH * gone + _SPECK)[regions[local]]
    indices = np.ravel_multi_index(pixels, findings.shape)
    return indices[is_rim], indices[nearest[is_rim]]
