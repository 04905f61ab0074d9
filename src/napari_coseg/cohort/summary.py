"""A cohort's two tables. Both show ids and no paths, and what a user has added is never lost."""

from __future__ import annotations

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

from napari_coseg._base.atomic import earlier_name
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.measures import (
    AGAINST_TRUTH,
    BY_LOCATION,
    CLASS_AREA,
    OF_QUALITY,
    OF_THE_SOLVER,
    SIZES,
)
from napari_coseg.cohort.table import EMPTY, column_name, free_title, split_table
from napari_coseg.results.folder import REGIONS_FILE
from napari_coseg.results.measurements import FIRST_COLUMNS
from napari_coseg.results.tables import rows_csv

SUMMARY_FILE = "summary.csv"

OwnColumns = Mapping[str, Mapping[str, str]]

_ALWAYS = ("id", "status", "review", *SIZES, *OF_THE_SOLVER, "folder", "message")
_SINCE_VERSION_2 = ("accepted", "exclusion_reason", "doubt", "version")
_WITH_TRUTH = tuple(f"{start}{n}" for n in (1, 2) for start in AGAINST_TRUTH.values())
_OURS = (*_ALWAYS, *_SINCE_VERSION_2, *_WITH_TRUTH, *BY_LOCATION, *OF_QUALITY, "unusualness")


def summary_files(
    folder: Path, cases: list[CohortCase], own: OwnColumns, former: OwnColumns | None = None
) -> dict[str, bytes]:
    """summary.csv, with each id's `own` columns and those that were added to the file.

    Cells of the `former` table are no additions, so a column that was made private goes.
    A file with additions that no row can take is kept beside the new one.
    """
    path, files = folder / SUMMARY_FILE, {}
    rows = {case.id: _row(case) | _titled(own.get(case.id, {})) for case in cases}
    if path.exists() and not _add_typed_cells(path, rows, former or {}):
        files[earlier_name(path).name] = path.read_bytes()
    header, listed = [*_ALWAYS, *_SINCE_VERSION_2], [*rows.values()]
    header += [name for name in _WITH_TRUTH if any(name in row for row in listed)]
    theirs = {title for row in listed for title in row if not _is_ours(title, _OURS)}
    return files | {path.name: rows_csv(header, listed, keep={"version", *theirs})}


def _is_ours(title: str, ours: Container[str]) -> bool:
    return title in ours or title.startswith(CLASS_AREA)


def _row(case: CohortCase) -> dict[str, Any]:
    state = {"id": case.id, "status": case.status, "review": case.review, "folder": case.name}
    words = {"message": case.message, "exclusion_reason": case.reason, "version": case.version}
    accepted = "yes" if case.accepted and case.status == "done" else "no"
    return state | words | {"accepted": accepted} | case.measures


def _titled(cells: Mapping[str, str]) -> dict[str, str]:
    return {free_title(title, _OURS): cell for title, cell in cells.items()}


def _add_typed_cells(path: Path, rows: dict[str, dict[str, Any]], former: OwnColumns) -> bool:
    """Put the user's cells of the old summary into `rows`. False if one found no place."""
    try:
        header, lines = _read(path, "id")
    except (InputError, UnicodeDecodeError):
        return False
    ours = _OURS if {"accepted", "version"} <= {*header} else _ALWAYS
    added: dict[str, int] = {}
    for position, title in enumerate(header):
        if not _is_ours(title, ours):
            added[free_title(title, [*_OURS, *added])] = position
    by_label = {_as_typed(name): row for name, row in rows.items()}
    by_label |= {row["folder"]: row for row in rows.values()} | rows
    id_column, placed = [*map(column_name, header)].index("id"), True
    for cells in lines:
        beyond = any(cells[len(header) :])
        cells = [*cells, *[""] * len(header)]
        row = by_label.get(cells[id_column]) or by_label.get(_as_typed(cells[id_column]))
        placed &= not beyond and (row is not None or not any(cells[n] for n in added.values()))
        if row is None:
            continue
        before = _titled(former.get(row["id"], {}))
        for title, position in added.items():
            kept_if_empty = header[position] and title not in before
            if not row.get(title) and not before.get(title) and (cells[position] or kept_if_empty):
                row[title] = cells[position]
    return placed


def _as_typed(case_id: str) -> str:
    """What is left of an id once a spreadsheet has saved it: 007 becomes 7."""
    return case_id.lstrip("'0")


def _read(path: Path, needed: str) -> tuple[list[str], list[list[str]]]:
    header, lines = split_table(path.read_text(encoding="utf-8-sig"), needed, path.name)
    return header, [cells for _, cells in lines]


def read_rows(path: Path, needed: str) -> list[dict[str, str]]:
    """Of a table that we wrote; none if it is missing or damaged."""
    try:
        header, lines = _read(path, needed)
    except (InputError, UnicodeDecodeError, OSError):
        return []
    return [dict(zip(header, cells)) for cells in lines if any(cells)]


def own_cells(folder: Path) -> dict[str, dict[str, str]]:
    """The user's columns of the summary, from the table or typed in: by title, then by folder."""
    columns: dict[str, dict[str, str]] = {}
    for row in read_rows(folder / SUMMARY_FILE, "folder"):
        for title in (x for x in row if not _is_ours(x, _OURS) and row[x] not in EMPTY):
            columns.setdefault(title, {})[row["folder"]] = normalize("NFKC", row[title])
    return columns


def regions_files(folder: Path, cases: list[CohortCase]) -> dict[str, bytes]:
    """The cases' regions.csv as one. A table of the user's by that name is kept beside it."""
    path, files, rows = folder / REGIONS_FILE, {}, []
    for case in (each for each in cases if each.measures):
        listed = read_rows(folder / case.name / REGIONS_FILE, "region")
        own = ({"id": case.id, "review": case.review} | row for row in listed)
        rows += [row for row in own if row.get("image") != "2" or "unit2" in case.measures]
    if path.exists() and b"id,review,image,region," not in (old := path.read_bytes())[:32]:
        files[earlier_name(path).name] = old
    return files | {path.name: rows_csv(["id", "review", *FIRST_COLUMNS], rows)}
