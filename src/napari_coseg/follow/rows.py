"""The rows of a follow-up's two tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal[
    "baseline", "new", "enlarging", "stable", "shrinking", "resolved", "absent", "not covered"
]
Source = Literal["found", "given", "edited", "carried over"]
COUNTED: tuple[Status, ...] = ("new", "enlarging", "stable", "shrinking", "resolved")


class _Row:
    """A row is read as `row.status` or as `row["status"]`."""

    def __getitem__(self, column: str) -> Any:
        return vars(self)[column]

    def keys(self) -> list[str]:
        return list(vars(self))


@dataclass(frozen=True)
class LesionRow(_Row):
    """One lesion at one visit.

    Attributes
    ----------
    lesion
        Its number, the same at every visit and in `FollowUp.labels`.
    visit, name
        The visit's number, from 1, and what it is called.
    status
        Against the last visit that covered its place: "new", "enlarging", "stable", "shrinking"
        or "resolved". Otherwise "baseline" (there is no such visit), "absent" (not there yet, or
        resolved earlier) or "not covered" (outside this scan or its mask).
    size, change, unit
        Its volume or area, and the difference from that earlier visit where both cover it.
    ml
        `size` in millilitres, for a volume in mm³.
    x, y, z
        Its centre, or that of its place: RAS millimetres for a medical scan, else along columns,
        rows and slices in the image's units.
    index
        Its pixel nearest to that centre, on this visit's grid: where a click should go.
    error
        The measurement error of `change`. A smaller change is "stable".
    outline
        Where its size comes from: "found" in this scan, "given", "edited", or "carried over" from
        another visit because this scan alone does not show it. Empty where it has no size.
    side, location
        In a brain: "left" or "right", and as in regions.csv. Empty where it has no size.
    relabelled
        Whether `status` is the user's.
    """

    lesion: int
    visit: int
    name: str
    status: Status
    size: float | None
    change: float | None
    unit: str
    ml: float | None
    x: float | None = None
    y: float | None = None
    z: float | None = None
    index: tuple[int, ...] | None = None
    error: float | None = None
    outline: Source | None = None
    side: str = ""
    location: str = ""
    relabelled: bool = False


@dataclass(frozen=True)
class VisitRow(_Row):
    """One visit: how many `lesions` it has and their total size, and the count of each status.

    `new_size` is the total size of its new lesions.
    """

    visit: int
    name: str
    lesions: int
    size: float
    unit: str
    ml: float | None
    new: int
    enlarging: int
    stable: int
    shrinking: int
    resolved: int
    new_size: float
    new_ml: float | None


def millilitres(size: float | None, unit: str) -> float | None:
    return size / 1000 if size is not None and unit == "mm³" else None


def visit_row(number: int, name: str, unit: str, lesions: Sequence[LesionRow]) -> VisitRow:
    rows = [row for row in lesions if row.visit == number]
    sizes = [row.size for row in rows if row.size]
    total, new = float(sum(sizes)), float(sum(r.size or 0 for r in rows if r.status == "new"))
    return VisitRow(
        visit=number,
        name=name,
        lesions=len(sizes),
        size=total,
        unit=unit,
        ml=millilitres(total, unit),
        new_size=new,
        new_ml=millilitres(new, unit),
        **{status: sum(row.status == status for row in rows) for status in COUNTED},
    )
