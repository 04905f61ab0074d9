"""A follow-up as one web page that needs no other file, and names none."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.summary import size_text
from napari_coseg.follow.crops import LabelledVisit, crops
from napari_coseg.follow.rows import COUNTED, LesionRow, VisitRow
from napari_coseg.follow.visit import Visit
from napari_coseg.results.pages import render
from napari_coseg.scan.formats.picture import encode

MOST_PICTURED = 200  # changes, so that the page of a field of cells still opens
_CHANGES = ("new", "enlarging", "shrinking", "resolved")
_STACKED = ("baseline", "stable", "shrinking", "enlarging", "new")


def report_html(
    visits: Sequence[Visit],
    labels: Sequence[np.ndarray],
    lesions: Sequence[LesionRow],
    totals: Sequence[VisitRow],
    progress: Progress,
    **texts: Any,
) -> bytes:
    """`labels` are on the scans' own grids, and `texts` go to the template as they are."""
    scan = visits[0].scan
    shown = [
        LabelledVisit(
            visit, _readable(visit.grid.take(visit.scan.channels[0])), visit.grid.take(numbers)
        )
        for visit, numbers in zip(visits, labels)
    ]
    courses: dict[int, list[LesionRow]] = {}
    for row in lesions:
        courses.setdefault(row.lesion, []).append(row)
    changes = sorted(_changes(courses), key=lambda pair: -abs(pair[1].change or 0))
    cards = []
    for before, after in changes[:MOST_PICTURED]:
        progress.check()
        grew = after.status in ("new", "enlarging")
        *pictures, width = crops(
            shown[before.visit - 1], shown[after.visit - 1], after.lesion, grew
        )
        images = [base64.b64encode(encode(np.asarray(each))).decode() for each in pictures]
        cards.append({"before": before, "after": after, "images": images, "width": width})
    return render(
        __package__,
        "report.html",
        totals=totals,
        courses=courses,
        cards=cards,
        left_out=len(changes) - len(cards),
        bars=[_bar(total, lesions) for total in totals],
        counted=COUNTED,
        changing=_CHANGES,
        stacked=_STACKED,
        sized=lambda size: size_text(size, scan),
        length_unit=scan.unit,
        axial=visits[0].grid.ndim == 3 and all(each.scan.grid.is_oriented for each in visits),
        **texts,
    )


def _readable(values: np.ndarray) -> np.ndarray:
    """scipy interpolates no half-precision floats."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _changes(courses: dict[int, list[LesionRow]]) -> Iterator[tuple[LesionRow, LesionRow]]:
    for course in courses.values():
        covered = [row for row in course if row.status != "not covered"]
        yield from (pair for pair in itertools.pairwise(covered) if pair[1].status in _CHANGES)


def _bar(total: VisitRow, lesions: Sequence[LesionRow]) -> list[tuple[str, float, float]]:
    """Each status with the size that lies below it in the visit's bar, and its own."""
    rows = [row for row in lesions if row.visit == total.visit]
    sizes = [sum(row.size or 0 for row in rows if row.status == status) for status in _STACKED]
    return [(s, sum(sizes[:i]), sizes[i]) for i, s in enumerate(_STACKED) if sizes[i]]
