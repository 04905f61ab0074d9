"""A follow-up as one web page that needs no other file, and names none."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.summary import size_text
from napari_coseg.follow.crops import LabelledVisit, crops, projections
from napari_coseg.follow.presence import Observation
from napari_coseg.follow.rows import COUNTED, LesionRow, VisitRow
from napari_coseg.image.atlas.location import LOCATIONS
from napari_coseg.image.resampling import moved
from napari_coseg.results.measurements import longest_diameter
from napari_coseg.results.pages import render
from napari_coseg.results.privacy import without_face
from napari_coseg.scan.formats.picture import encode

MOST_PICTURED = 200  # changes, so that the page of a field of cells still opens
_CHANGES = ("new", "enlarging", "shrinking", "resolved")
_STACKED = ("baseline", "stable", "shrinking", "enlarging", "new")
_COLOURS = {
    **{"baseline": "d9dce1", "stable": "b4bac3", "shrinking": "8ccbf0"},
    **{"enlarging": "f0d442", "new": "f08a4b", "resolved": "5fcfae"},
}


def report_html(
    observations: Sequence[Observation],
    labels: Sequence[np.ndarray],
    lesions: Sequence[LesionRow],
    totals: Sequence[VisitRow],
    progress: Progress,
    **texts: Any,
) -> bytes:
    """`labels` are on the scans' own grids, and `texts` go to the template as they are."""
    visits, shown = [each.visit for each in observations], []
    for visit, observation, numbers in zip(visits, observations, labels):
        grid, scan = visit.grid, visit.scan
        seen = observation.seen | (grid.take(numbers) > 0)
        values = without_face(scan.channels[0], grid.put_back(seen), scan).astype(np.float32)
        shown.append(LabelledVisit(visit, grid.take(values), seen, grid.take(numbers)))
    courses: dict[int, list[LesionRow]] = {}
    for row in lesions:
        courses.setdefault(row.lesion, []).append(row)
    changes = sorted(_changes(courses), key=lambda pair: -abs(pair[1].change or 0))
    cards = []
    for before, after in changes[:MOST_PICTURED]:
        progress.check()
        cards.append(_card(before, after, shown[before.visit - 1], shown[after.visit - 1]))
    return render(
        __package__,
        "report.html",
        totals=totals,
        courses=courses,
        cards=cards,
        left_out=len(changes) - len(cards),
        overviews=[_overview(each, number, lesions) for number, each in enumerate(shown, 1)],
        bars=[_bar(total, lesions) for total in totals],
        located=[row for row in lesions if row.location and row.size],
        locations=LOCATIONS,
        counted=COUNTED,
        changing=_CHANGES,
        stacked=_STACKED,
        colours=_COLOURS,
        sized=lambda size: size_text(size, visits[0].scan),
        length_unit=visits[0].scan.unit,
        axial=visits[0].grid.ndim == 3 and all(each.scan.grid.is_oriented for each in visits),
        **texts,
    )


def _card(
    before: LesionRow, after: LesionRow, earlier: LabelledVisit, later: LabelledVisit
) -> dict[str, Any]:
    """A change's pictures, with the lesion's diameter and slice at the visit where it is larger."""
    grew = (after.size or 0) >= (before.size or 0)
    pictures, centre = crops(earlier, later, after.lesion, grew)
    row, (visit, _, _, labels) = (after, later) if grew else (before, earlier)
    steps = np.diag(visit.grid.spacing)
    card = {
        **{"before": before, "after": after, "larger": row, "images": _encoded(pictures)},
        "diameter": longest_diameter(np.argwhere(labels == row.lesion), steps),
    }
    if visit.grid.ndim == 3:  # counted from 0 in the file, as the widget does
        axis = int(np.abs(visit.grid.to_source[:3, 0]).argmax())
        index = round(moved(visit.grid.to_source, centre)[axis])
        card["slice"] = f"slice {index} of {visit.scan.shape[axis]}"
    return card


def _overview(shown: LabelledVisit, visit: int, lesions: Sequence[LesionRow]) -> list[str]:
    """All of a visit's lesions in their statuses' colours, the new ones on top."""
    ranks = np.zeros(int(shown.labels.max()) + 1, np.uint8)
    for row in lesions:
        if row.visit == visit and row.size and row.status in _STACKED:
            ranks[row.lesion] = 1 + _STACKED.index(row.status)
    colours = [(0, 0, 0), *(tuple(bytes.fromhex(_COLOURS[status])) for status in _STACKED)]
    return _encoded(projections(shown._replace(labels=ranks[shown.labels]), np.array(colours)))


def _encoded(pictures: Sequence[np.ndarray]) -> list[str]:
    return [base64.b64encode(encode(np.ascontiguousarray(each))).decode() for each in pictures]


def _changes(courses: dict[int, list[LesionRow]]) -> Iterator[tuple[LesionRow, LesionRow]]:
    for course in courses.values():
        covered = [row for row in course if row.status != "not covered"]
        pairs = ((one, two) for one, two in itertools.pairwise(covered) if one.size or two.size)
        yield from (pair for pair in pairs if pair[1].status in _CHANGES)


def _bar(total: VisitRow, lesions: Sequence[LesionRow]) -> list[tuple[str, float, float]]:
    """Each status with the size that lies below it in the visit's bar, and its own."""
    rows = [row for row in lesions if row.visit == total.visit]
    sizes = [sum(row.size or 0 for row in rows if row.status == status) for status in _STACKED]
    return [(s, sum(sizes[:i]), sizes[i]) for i, s in enumerate(_STACKED) if sizes[i]]
