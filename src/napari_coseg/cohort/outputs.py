"""A batch's record, and the tables, map and page that follow from it and its cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.version import __version__
from napari_coseg.cohort import subjects
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.frequency import FREQUENCY_FILE, frequency_files
from napari_coseg.cohort.report import SHEET_FILE, contact_sheet, volumes_by
from napari_coseg.cohort.summary import SUMMARY_FILE, own_cells, regions_files, summary_files
from napari_coseg.cohort.table import SUBJECT
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import REGIONS_FILE
from napari_coseg.results.stored import Stored, computes_differently

_MOST_PLOTS = 3


class CohortRecord(Stored):
    """`own_columns` holds the user's columns of the table, by id. An example is image 2."""

    options: dict[str, Any]
    cases: list[str]
    own_columns: dict[str, dict[str, str]] = Field(default_factory=dict)
    has_example: bool = False
    standard_space: bool = False
    by: str = ""


class Outputs:
    """Writes them. `notes` are for the user, and `courses` those of the subjects to follow."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notes: list[str] = []
        self.courses: list[subjects.Course] = []

    def update(self, record: CohortRecord, cases: list[CohortCase]) -> None:
        folder, own, options = self.folder, record.own_columns, CosegOptions(**record.options)
        cases, self.notes = [_reported(case, record.has_example) for case in cases], []
        counted = [case for case in cases if case.counts]
        self.write(SUMMARY_FILE, lambda: summary_files(folder, cases, own))
        self.write(REGIONS_FILE, lambda: regions_files(folder, cases))
        if record.standard_space:
            self.write(FREQUENCY_FILE, partial(frequency_files, folder, counted, own, self.notes))
        self.courses = subjects.courses(folder, counted, own) * subjects.finds_lesions(options)
        if self.courses or (folder / subjects.FOLLOW_UPS).exists():
            self.write(subjects.CHANGE_FILE, partial(subjects.change_files, self.courses, own))
        self.notes += subjects.shortfalls(self.courses)
        page = contact_sheet(
            cases,
            options,
            [*version_notes(cases), *self.notes],
            mapped=record.standard_space,
            followed=[course.record for course in self.courses],
            volumes=dict(islice(self._volumes(record, counted), _MOST_PLOTS)),
        )
        self.write(SHEET_FILE, lambda: {SHEET_FILE: page})

    def write(self, name: str, files: Callable[[], Mapping[str, bytes]]) -> None:
        """The file `name` and any that go with it, unless it is unchanged or locked."""
        path = self.folder / name
        try:
            contents = files()
            if "private" in name or not path.is_file() or path.read_bytes() != contents[name]:
                OutputFolder(self.folder).write(contents, overwrite=True)
        except PermissionError:
            self.notes.append(
                f"{name} is out of date, because it cannot be replaced. Nothing is lost: close it "
                "in any other program, then open or resume the batch."
            )

    def _volumes(self, record: CohortRecord, cases: list[CohortCase]) -> Iterator[tuple[str, str]]:
        columns = own_cells(self.folder) if record.by or record.standard_space else {}
        for title, cells in columns.items():
            telling = title != SUBJECT and len({*cells.values()}) > 1
            wanted = title == record.by if record.by else telling
            if wanted and (plot := volumes_by(title, cells, cases)):
                yield title, plot


def version_notes(cases: list[CohortCase]) -> tuple[str, ...]:
    versions = Counter(case.version for case in cases if case.status == "done")
    return tuple(
        f"{count} of {len(cases)} cases were computed by napari-coseg {version}, and version "
        f"{__version__} computes differently. The summary gives each case's version. Before "
        "pooling versions, run the whole batch into a new folder."
        for version, count in versions.items()
        if computes_differently(version)
    )


def _reported(case: CohortCase, has_example: bool) -> CohortCase:
    """Without the figures of an outdated result, nor those of an example, which is no finding."""
    figures = case.measures.items() if case.status == "done" else ()
    return replace(case, measures={k: v for k, v in figures if not (has_example and k[-1] == "2")})
