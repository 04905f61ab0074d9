"""From each visit's lesion mask to lesions that keep their numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_coseg._base.progress import Progress
from napari_coseg.follow.presence import Observation
from napari_coseg.follow.visit import Visit, connected, points_of
from napari_coseg.image.resampling import moved

_TOUCHING = 1.5  # pixels of the coarser visit: alignment and outlines are no surer than this


class Outline(NamedTuple):
    """A lesion's points on the grid of one visit."""

    visit: int
    points: np.ndarray


def numbered(
    observations: Sequence[Observation], masks: Sequence[np.ndarray], progress: Progress
) -> list[np.ndarray]:
    """Each mask with its lesions' numbers: by first appearance, then from the largest.

    Lesions that grow together keep their own numbers, and the pieces of one that breaks up, or
    that comes back, keep its number. So do automatic outlines that new tissue joins to it.
    """
    latest: dict[int, Outline] = {}
    labelled, visits = [], [each.visit for each in observations]
    for now, (mask, observation) in enumerate(zip(masks, observations)):
        labels = np.zeros(mask.shape, np.int32)
        earlier = _Earlier(latest, visits, now, progress)
        count = len(latest)
        joined = mask if observation.is_given else mask | observation.gained
        for points in sorted(points_of(connected(joined) * mask).values(), key=len, reverse=True):
            progress.check()
            numbers = earlier.numbers_for(points)
            count += numbers is None
            labels[tuple(points.T)] = count if numbers is None else numbers
        latest |= {number: Outline(now, points) for number, points in points_of(labels).items()}
        labelled.append(labels)
    return labelled


class _Earlier:
    """Every lesion's latest outline, carried to one visit."""

    def __init__(
        self, latest: dict[int, Outline], visits: Sequence[Visit], now: int, progress: Progress
    ) -> None:
        self._spacing = np.array(visits[now].grid.spacing)
        steps = (np.abs(each.to(visits[now])[:-1, :-1]).max(axis=1) for each in visits[: now + 1])
        self._pixel = np.max(list(steps), axis=0)
        places, numbers = [np.empty((0, len(self._spacing)))], [np.empty(0, int)]
        for number, (then, points) in latest.items():
            progress.check()
            places.append(moved(visits[then].to(visits[now]), points))
            numbers.append(np.full(len(points), number))
        self._places, self._numbers = np.concatenate(places), np.concatenate(numbers)
        self._tree = KDTree(self._places / self._pixel)

    def numbers_for(self, points: np.ndarray) -> np.ndarray | None:
        """For each point of a region, the nearest of the lesions that the region touches."""
        gaps, nearest = self._tree.query(points / self._pixel, distance_upper_bound=_TOUCHING)
        # A lesion that the region overlaps comes before a neighbour that it only lies next to.
        touched = nearest[gaps < 0.9] if (gaps < 0.9).any() else nearest[np.isfinite(gaps)]
        if not touched.size:
            return None
        members = np.isin(self._numbers, self._numbers[touched])
        _, nearest = KDTree(self._places[members] * self._spacing).query(points * self._spacing)
        return self._numbers[members][nearest]
