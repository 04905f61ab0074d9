"""The report's pictures: each change, and all the lesions of a visit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.follow.visit import Visit
from napari_coseg.image.intensity import match_intensity
from napari_coseg.image.resampling import moved
from napari_coseg.image.shapes import bounding_box

_SIDE = 192  # pixels of a picture
_ORANGE = (230, 159, 0)


class LabelledVisit(NamedTuple):
    """A visit, with its first channel, analysed pixels and numbered lesions on `visit.grid`."""

    visit: Visit
    values: np.ndarray
    seen: np.ndarray
    labels: np.ndarray

    def at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, the mask and the labels at the indices `places`, `(..., ndim)`."""
        places = np.moveaxis(places, -1, 0)
        values = ndimage.map_coordinates(self.values, places, np.float32, 1, mode="nearest")
        seen, labels = (
            ndimage.map_coordinates(each, places, order=0, mode="grid-constant")
            for each in (self.seen, self.labels)
        )
        return np.nan_to_num(values, posinf=0, neginf=0), seen, labels


def crops(
    before: LabelledVisit, after: LabelledVisit, lesion: int, grew: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """RGB pictures of a change: before, after, their subtraction, and their place in the slice.

    It is the slice in which the lesion changed most, of the visit in which it is larger. Also
    returns the index of their centre on that visit's grid.
    """
    large, small = (after, before) if grew else (before, after)
    grid, points = large.visit.grid, np.argwhere(large.labels == lesion)
    changed = points[~small.visit.look_up(small.labels == lesion, points, large.visit)]
    points = changed if len(changed) else points
    if grid.ndim == 3:
        points = points[points[:, 0] == np.bincount(points[:, 0]).argmax()]
    centre, lengths = (points.min(axis=0) + points.max(axis=0)) / 2, np.array(grid.spacing[-2:])
    extent = ((np.ptp(points[:, -2:], axis=0) + 1) * lengths).max()
    width = max(1.6 * extent, (lengths * grid.shape[-2:]).min() / 3)
    plane = _plane(large.visit, centre, width)
    values, seen, labels = zip(
        *(x.at(moved(large.visit.to(x.visit), plane)) for x in (before, after))
    )
    outlines = [each == lesion for each in labels]
    first, second = _on_one_scale(values[0], values[1], seen[0] & ~outlines[0] & ~outlines[1])
    nothing = np.zeros_like(seen[0])
    pictures = map(_outlined, (first, second, 0.5 + 1.25 * (second - first)), (*outlines, nothing))
    return [*pictures, _locator(large, centre, width)], centre


def projections(shown: LabelledVisit, colours: np.ndarray) -> list[np.ndarray]:
    """RGB mean projections along each axis of a volume, or a picture, with its lesions.

    A lesion's colour is its row of `colours`. Where lesions overlap, the later row wins.
    """
    grid, box = shown.visit.grid, bounding_box(shown.seen)
    values, seen, labels = (each[box] for each in shown[1:])
    values = np.where(seen, np.nan_to_num(values, posinf=0, neginf=0), 0)
    pictures = []
    axes: list[tuple[int, ...]] = [(0,), (1,), (2,)] if grid.ndim == 3 else [()]
    for axis in axes:
        count = seen.sum(axis)
        picture = _grey(values.sum(axis, float) / np.maximum(count, 1), count > 0) // 2
        picture[labels.max(axis) > 0] = colours[labels.max(axis)][labels.max(axis) > 0]
        lengths = np.delete(grid.spacing, list(axis))
        scale = lengths * _SIDE / (np.array(grid.spacing) * seen.shape).max()
        picture = ndimage.zoom(picture, (*np.maximum(scale, 1 / np.array(count.shape)), 1), order=0)
        pictures.append(picture if grid.affine is None else picture[::-1, ::-1])
    return pictures


def _plane(visit: Visit, centre: np.ndarray, width: float) -> np.ndarray:
    """The indices `(rows, columns, ndim)` of an upright square, `width` of the scan's units."""
    steps = np.linspace(-width / 2, width / 2, _SIDE)
    # A medical grid runs towards the front and the right; viewers put those at the top and left.
    steps = steps if visit.grid.affine is None else -steps
    plane = np.tile(centre, (_SIDE, _SIDE, 1))
    plane[..., -2] += steps[:, np.newaxis] / visit.grid.spacing[-2]
    plane[..., -1] += steps / visit.grid.spacing[-1]
    return plane


def _locator(shown: LabelledVisit, centre: np.ndarray, width: float) -> np.ndarray:
    """The whole slice, with a frame around the square at `centre`."""
    spacing, box = np.array(shown.visit.grid.spacing), bounding_box(shown.seen)
    middle = np.array([*centre[:-2], *((each.start + each.stop - 1) / 2 for each in box[-2:])])
    plane = _plane(shown.visit, middle, (spacing * shown.seen[box].shape)[-2:].max())
    values, seen, _ = shown.at(plane)
    picture, inside = _grey(values, seen), (abs(plane - centre) * spacing < width / 2).all(axis=-1)
    picture[inside & ~ndimage.binary_erosion(inside)] = _ORANGE
    return picture


def _grey(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values[seen], [1, 99.9]) if seen.any() else (0, 1)
    return _outlined((values - low) / (high - low or 1.0) * seen, np.zeros_like(seen))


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
