"""From each visit's lesion mask to lesions that keep their numbers, with a status at each visit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_coseg._base.progress import Progress
from napari_coseg.follow.presence import Observation
from napari_coseg.follow.rows import LesionRow, Status, millilitres
from napari_coseg.follow.visit import Visit, connected, points_of
from napari_coseg.image.resampling import moved
from napari_coseg.scan.units import size_unit

_TOUCHING = 1.5  # pixels of the coarser visit: alignment and outlines are no surer than this


class Outline(NamedTuple):
    """A lesion's points on the grid of one visit."""

    visit: int
    points: np.ndarray


def numbered(
    visits: Sequence[Visit], masks: Sequence[np.ndarray], progress: Progress
) -> list[np.ndarray]:
    """Each mask with its lesions' numbers: by first appearance, then from the largest.

    Lesions that grow together keep their own numbers, and the pieces of one that breaks up, or
    that comes back, keep its number.
    """
    latest: dict[int, Outline] = {}
    labelled = []
    for now, mask in enumerate(masks):
        labels = np.zeros(mask.shape, np.int32)
        earlier = _Earlier(latest, visits, now, progress)
        count = len(latest)
        for points in sorted(points_of(connected(mask)).values(), key=len, reverse=True):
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


def lesion_rows(
    observations: Sequence[Observation],
    labels: Sequence[np.ndarray],
    growth: float,
    progress: Progress,
) -> list[LesionRow]:
    """A row for each lesion and visit."""
    outlines = [points_of(each) for each in labels]
    rows = []
    for number in sorted(set().union(*outlines)):
        progress.check()
        course = [each.get(number) for each in outlines]
        rows += _course_rows(number, course, observations, growth)
    return rows


def _course_rows(
    number: int,
    course: Sequence[np.ndarray | None],
    observations: Sequence[Observation],
    growth: float,
) -> list[LesionRow]:
    known = [Outline(now, points) for now, points in enumerate(course) if points is not None]
    rows, last = [], None  # `last` is the latest visit that covered the lesion's place

    def seen_by(now: int, outline: Outline) -> np.ndarray:
        looking, source = observations[now], observations[outline.visit].visit
        return looking.visit.look_up(looking.seen, outline.points, source)

    def shared_size(now: int, other: int) -> float:
        if (points := course[now]) is None:
            return 0.0
        return seen_by(other, Outline(now, points)).sum() * observations[now].visit.grid.voxel_size

    for now, points in enumerate(course):
        visit = observations[now].visit
        place = max((each for each in known if each.visit <= now), default=known[0], key=_visit)
        size: float | None = 0.0 if points is None else _size(visit, points)
        status: Status = "absent" if points is None else "baseline"
        change = None
        if points is None and seen_by(now, place).mean() < 0.5:
            status, size = "not covered", None
        elif last is not None and (points is not None or course[last] is not None):
            before, after = shared_size(last, now), shared_size(now, last)
            if points is None:
                status, change = "resolved", -before
            elif course[last] is not None:
                change = after - before
                least = max(growth * before, observations[last].visit.least_size, visit.least_size)
                status = "enlarging" if change >= least else "stable"
                status = "shrinking" if -change >= least else status
            elif seen_by(last, place).mean() >= 0.5:
                status, change = "new", size
        last = last if status == "not covered" else now
        unit = size_unit(visit.scan.unit, visit.scan.ndim)
        where = _position(visit, observations[place.visit].visit.carry(place.points, visit))
        measures = size, None if change is None else float(change), unit, millilitres(size, unit)
        rows.append(LesionRow(number, now + 1, visit.scan.name, status, *measures, **where))
    return rows


def _visit(outline: Outline) -> int:
    return outline.visit


def _size(visit: Visit, points: np.ndarray) -> float:
    return len(points) * visit.grid.voxel_size


def _position(visit: Visit, points: np.ndarray) -> dict[str, Any]:
    if not len(points):
        return {}
    grid, scan, centre = visit.grid, visit.scan, points.mean(axis=0)
    nearest = points[np.argmin((((points - centre) * grid.spacing) ** 2).sum(axis=1))]
    middle, index = (
        (grid.to_source @ [*each, *[0] * (3 - grid.ndim), 1]) for each in (centre, nearest)
    )
    world = (scan.grid.to_world @ middle)[:3]
    world = world if scan.affine is not None else world[: scan.ndim][::-1]
    pixel = np.clip(np.rint(index[: scan.ndim]).astype(int), 0, np.array(scan.shape) - 1)
    return {**dict(zip("xyz", world.tolist())), "index": tuple(pixel.tolist())}
