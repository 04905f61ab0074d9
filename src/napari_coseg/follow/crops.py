"""Small pictures of one lesion before and after a change, and their subtraction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.follow.visit import Visit
from napari_coseg.image.intensity import match_intensity
from napari_coseg.image.resampling import moved

_SIDE = 192  # pixels of a crop
_ORANGE = (230, 159, 0)


class Crops(NamedTuple):
    """RGB pictures of one square, which is `width` of the scan's units across."""

    before: np.ndarray
    after: np.ndarray
    subtraction: np.ndarray
    width: float


class LabelledVisit(NamedTuple):
    """A visit, with its first channel and its numbered lesions on `visit.grid`."""

    visit: Visit
    values: np.ndarray
    labels: np.ndarray


def crops(before: LabelledVisit, after: LabelledVisit, lesion: int, grew: bool) -> Crops:
    """The slice in which the lesion changed most, of the visit in which it is larger."""
    large, small = (after, before) if grew else (before, after)
    points = np.argwhere(large.labels == lesion)
    changed = points[~small.visit.look_up(small.labels == lesion, points, large.visit)]
    plane, width = _plane(large.visit, changed if len(changed) else points)
    pictures, outlines = [], []
    for shown in before, after:
        places = np.moveaxis(moved(large.visit.to(shown.visit), plane), -1, 0)
        picture = ndimage.map_coordinates(shown.values, places, np.float32, 1, mode="nearest")
        inside = ndimage.map_coordinates(shown.labels, places, order=0, mode="grid-constant")
        pictures.append(np.nan_to_num(picture, posinf=0, neginf=0))
        outlines.append(inside == lesion)
    first, second = _on_one_scale(pictures[0], pictures[1], ~(outlines[0] | outlines[1]))
    return Crops(
        _outlined(first, outlines[0]),
        _outlined(second, outlines[1]),
        _outlined(0.5 + 1.25 * (second - first), np.zeros_like(outlines[0])),
        width,
    )


def _plane(visit: Visit, points: np.ndarray) -> tuple[np.ndarray, float]:
    """The indices `(rows, columns, ndim)` of an upright square through most of `points`."""
    grid = visit.grid
    if grid.ndim == 3:
        points = points[points[:, 0] == np.bincount(points[:, 0]).argmax()]
    spacing = np.array(grid.spacing[-2:])
    extent = float(((np.ptp(points[:, -2:], axis=0) + 1) * spacing).max())
    width = max(1.6 * extent, float((spacing * grid.shape[-2:]).min()) / 3)
    steps = np.linspace(-width / 2, width / 2, _SIDE)
    # A medical grid runs towards the front and the right; viewers put those at the top and left.
    steps = steps if grid.affine is None else -steps
    plane = np.tile((points.min(axis=0) + points.max(axis=0)) / 2, (_SIDE, _SIDE, 1))
    plane[..., -2] += steps[:, np.newaxis] / spacing[0]
    plane[..., -1] += steps / spacing[1]
    return plane, width


def _on_one_scale(first: np.ndarray, second: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Both between 0 and 1, with the tissue around the lesion equally bright in each."""
    around = around if around.any() else ~around
    both = np.stack([first, match_intensity(second[around], first[around])(second)])
    low, high = np.percentile(both, [0.5, 99.9])
    return (both - low) / (high - low or 1.0)


def _outlined(shades: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The line runs a little outside the lesion, so that it hides none of it."""
    picture = np.repeat((255 * shades.clip(0, 1)).astype(np.uint8)[..., np.newaxis], 3, axis=-1)
    near = ndimage.binary_dilation(inside, iterations=2)
    picture[ndimage.binary_dilation(near) & ~near] = _ORANGE
    return picture
