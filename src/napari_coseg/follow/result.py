"""What `follow_up` returns, and its folder of files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.summary import counted_text
from napari_coseg.follow.presence import Observation
from napari_coseg.follow.report import report_html
from napari_coseg.follow.rows import COUNTED, LesionRow, Status, VisitRow, visit_row
from napari_coseg.follow.status import lesion_rows
from napari_coseg.results.tables import encode_csv, plain_unit
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import size_unit
from napari_coseg.scan.write import default_suffix, encode_image

LESIONS_FILE, VISITS_FILE, REPORT_FILE = "lesions.csv", "visits.csv", "report.html"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FollowUp:
    """The lesions of one subject over several visits.

    Attributes
    ----------
    lesions
        A `LesionRow` for each lesion and visit. `pandas.DataFrame(x.lesions)` makes it a table.
    labels
        For each visit, its lesions' numbers on its own scan's grid.
    scans
        The visits, named as the tables name them.
    to_first
        For each visit, the 4x4 motion from an index of its scan to one of the first.
    outlined
        For each visit, whether its lesions were the user's own.
    subject
        The id that heads the report.
    notes
        Things that the user should be told.
    """

    lesions: list[LesionRow]
    labels: tuple[np.ndarray, ...]
    scans: tuple[Scan, ...]
    to_first: tuple[np.ndarray, ...]
    outlined: tuple[bool, ...]
    options: CosegOptions
    growth: float
    subject: str = ""
    notes: tuple[str, ...] = ()
    _observations: Sequence[Observation]
    _inputs: tuple[Path, ...] = field(default=())

    @property
    def visits(self) -> list[VisitRow]:
        """A row for each visit: its count and size of lesions, and the count of each status."""
        return [
            visit_row(number, scan.name, size_unit(scan.unit, scan.ndim), self.lesions)
            for number, scan in enumerate(self.scans, 1)
        ]

    @property
    def summary(self) -> tuple[str, ...]:
        """A line for each visit: "Visit 2: 12 lesions, 4.1 ml (2 new, 10 stable)"."""
        lines = []
        for row, scan in zip(self.visits, self.scans):
            counts = ", ".join(f"{row[status]} {status}" for status in COUNTED if row[status])
            total = counted_text(row.lesions, "lesion", row.size, scan)
            lines.append(f"{row.name}: {total}{f' ({counts})' if counts else ''}")
        return tuple(lines)

    def edited(
        self,
        labels: Sequence[Any] | None = None,
        statuses: Mapping[tuple[int, int], Status] | None = None,
        progress: Progress | None = None,
    ) -> FollowUp:
        """A copy with other outlines or statuses, and with tables to match.

        Parameters
        ----------
        labels
            For each visit, its lesions' numbers. To reject a lesion, set it to 0 in every visit.
        statuses
            By `(lesion, visit)`, statuses that overrule the measured ones. By default those that
            were set before stay.
        progress
            Cancels the counting.

        Examples
        --------
        >>> study.edited(statuses={(4, 2): "stable"}).save("out")  # doctest: +SKIP
        """
        labels = self.labels if labels is None else labels
        statuses = self.relabelled if statuses is None else statuses
        if [np.shape(each) for each in labels] != [scan.shape for scan in self.scans]:
            raise InputError("`labels` needs an array for each visit, shaped like its scan.")
        if unknown := set(statuses.values()) - set(get_args(Status)):
            raise InputError(f"There is no status {unknown.pop()!r}. Choose from {COUNTED}.")
        labels = tuple(np.array(each, np.int32) for each in labels)
        on_grids = [each.visit.grid.take(own) for each, own in zip(self._observations, labels)]
        rows = [
            replace(row, status=own, relabelled=True)
            if (own := statuses.get((row.lesion, row.visit), row.status)) != row.status
            else row
            for row in lesion_rows(
                self._observations, on_grids, self.growth, progress or Progress()
            )
        ]
        return replace(self, labels=labels, lesions=rows)

    @property
    def relabelled(self) -> dict[tuple[int, int], Status]:
        """The statuses that the user has set, by lesion and visit."""
        return {(row.lesion, row.visit): row.status for row in self.lesions if row.relabelled}

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Write lesions.csv, visits.csv, report.html and each visit's numbered lesions.

        None of them names an input file, or shows pixels far from those that were analysed.

        Parameters
        ----------
        folder
            Made if need be.
        overwrite
            Replace an earlier follow-up there. An input is never replaced.
        progress
            Cancels the saving.

        Returns
        -------
        list of Path
            The files written.

        Examples
        --------
        >>> follow_up(["2023.nii.gz", "2024.nii.gz"]).save("out")  # doctest: +SKIP
        """
        output = follow_up_folder(folder)
        output.check(overwrite, self._inputs)
        files = {}
        for number, (labels, scan) in enumerate(zip(self.labels, self.scans), 1):
            name = f"visit{number}_lesions{default_suffix(scan)}"
            files[name] = encode_image(name, labels, scan)
        files[LESIONS_FILE] = _csv(LesionRow, self.lesions)
        files[VISITS_FILE] = _csv(VisitRow, self.visits)
        files[REPORT_FILE] = self._report(progress or Progress())
        return output.write(files, overwrite, self._inputs)

    def _report(self, progress: Progress) -> bytes:
        given = [scan.name for scan, own in zip(self.scans, self.outlined) if own]
        origin = "The lesions were outlined automatically"
        origin += f", except those given for {', '.join(given)}." if given else "."
        usual = CosegOptions(task="change")
        return report_html(
            self._observations,
            self.labels,
            self.lesions,
            self.visits,
            progress,
            origin="The lesions' outlines were given." if all(self.outlined) else origin,
            subject=self.subject,
            notes=self.notes,
            growth=self.growth,
            settings={
                name: value
                for name, value in self.options
                if value != getattr(usual, name) and name != "model_folder"
            },
        )

    def __repr__(self) -> str:
        return f"<FollowUp. {'. '.join(self.summary)}>"


def follow_up_folder(folder: str | os.PathLike[str]) -> OutputFolder:
    images = (f"visit{'[0-9]' * n}_lesions{end}" for n in (1, 2, 3) for end in (".nii.gz", ".tif"))
    return OutputFolder(
        Path(folder).expanduser(), (LESIONS_FILE, VISITS_FILE, REPORT_FILE, *images)
    )


def _csv(kind: Any, rows: Sequence[Any]) -> bytes:
    columns = [column.name for column in fields(kind) if column.name != "index"]
    cells = ([plain_unit(row.unit) if c == "unit" else row[c] for c in columns] for row in rows)
    return encode_csv(columns, cells)
