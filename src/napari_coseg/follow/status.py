"""Each numbered lesion's size and status at each visit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.follow.presence import Observation
from napari_coseg.follow.rows import LesionRow, Status, millilitres
from napari_coseg.follow.tracking import Outline
from napari_coseg.follow.visit import Visit, points_of
from napari_coseg.results.measurements import rightwards_of, side_of
from napari_coseg.scan.units import size_unit

_OUTLINE_ERROR = 0.2  # pixels by which a whole outline moves in or out between two scans
_SPECK = 0.07  # of its growth: an automatic outline that was smaller may have been there by chance


def lesion_rows(
    observations: Sequence[Observation],
    labels: Sequence[np.ndarray],
    growth: float,
    progress: Progress,
) -> list[LesionRow]:
    """A row for each lesion and visit. `labels` are on the visits' grids."""
    outlines = [points_of(each) for each in labels]
    rows: list[LesionRow] = []
    for number in sorted(set().union(*outlines)):
        progress.check()
        course = _Course(number, observations, [each.get(number) for each in outlines])
        rows += course.rows(growth)
    return rows


class _Course:
    """One lesion over the visits. `points` has its pixels at each, or None."""

    def __init__(
        self, number: int, observations: Sequence[Observation], points: Sequence[np.ndarray | None]
    ) -> None:
        self._number, self._observations, self._points = number, observations, points
        self._sources = [each.source(number, own) for each, own in zip(observations, points)]

    def rows(self, growth: float) -> Iterator[LesionRow]:
        known = [Outline(now, own) for now, own in enumerate(self._points) if own is not None]
        last = None  # the latest visit that covered the lesion's place
        for now, points in enumerate(self._points):
            visit = self._observations[now].visit
            place = next((each for each in reversed(known) if each.visit <= now), known[0])
            size: float | None = 0.0 if points is None else len(points) * visit.grid.voxel_size
            status: Status = "absent" if points is None else "baseline"
            change = error = None
            if points is None and self._seen_by(now, place).mean() < 0.5:
                status, size = "not covered", None
            elif last is not None and self._points[last] is not None:
                before = self._size_within(last, now)
                change = self._size_within(now, last) - before
                status = "resolved" if points is None else "stable"
                if points is not None:
                    error = max(map(self._error, (last, now)))
                    least = max(growth * before, error)
                    if abs(change) >= least and self._is_confirmed(last, now, change, least):
                        status = "enlarging" if change > 0 else "shrinking"
                        if self._sources[last] == "found" and before < _SPECK * change:
                            status = "new"
            elif last is not None and size and self._seen_by(last, place).mean() >= 0.5:
                status, change = "new", size
            last = last if status == "not covered" else now
            unit = size_unit(visit.scan.unit, visit.scan.ndim)
            yield LesionRow(
                *(self._number, now + 1, visit.scan.name, status),
                *(size, change, unit, millilitres(size, unit)),
                error=error,
                location="" if points is None else self._observations[now].location(points),
                outline=self._sources[now],
                **_position(
                    visit, self._observations[place.visit].visit.carry(place.points, visit)
                ),
            )

    def _seen_by(self, now: int, outline: Outline) -> np.ndarray:
        looking, source = self._observations[now], self._observations[outline.visit].visit
        return looking.visit.look_up(looking.seen, outline.points, source)

    def _size_within(self, now: int, other: int) -> float:
        """At visit `now`, of the part that the `other` visit covers too."""
        if (points := self._points[now]) is None:
            return 0.0
        count = int(self._seen_by(other, Outline(now, points)).sum())
        return count * self._observations[now].visit.grid.voxel_size

    def _error(self, now: int) -> float:
        """The volume of a thin shell: the outline's pixel faces times `_OUTLINE_ERROR`."""
        points, visit = self._points[now], self._observations[now].visit
        assert points is not None
        region = np.zeros(np.ptp(points, axis=0) + 3, bool)
        region[*(points - points.min(axis=0) + 1).T] = True
        faces = sum(int(np.diff(region, axis=axis).sum()) for axis in range(region.ndim))
        return max(_OUTLINE_ERROR * faces * visit.grid.voxel_size, visit.least_size)

    def _is_confirmed(self, last: int, now: int, change: float, least: float) -> bool:
        """Automatic outlines vary with contrast, so subtraction must show half of `least` too."""
        sources = {self._sources[last], self._sources[now]}
        if sources == {"given"} or "edited" in sources or now > last + 1:
            return True
        before, after = self._observations[last], self._observations[now]
        gained, lost = (
            mask[*np.asarray(self._points[when]).T].sum() * each.visit.grid.voxel_size
            for mask, each, when in ((after.gained, after, now), (before.lost, before, last))
        )
        return bool(np.sign(change) * (gained - lost) >= least / 2)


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
    rightwards = rightwards_of(visit.to_atlas, scan)
    side = "" if rightwards is None else side_of(pixel[np.newaxis], rightwards)
    return {**dict(zip("xyz", world.tolist())), "index": tuple(pixel.tolist()), "side": side}
