"""A batch's output folder: its cases, their review, the summary and the contact sheet."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from napari_coseg._base.atomic import write_files
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.report import SHEET_FILE, SUMMARY_FILE, contact_sheet, summary_csv
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import load_result, result_files, save_result
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.runfile import (
    RUN_FILE,
    encode_json,
    read_json,
    shared_notes,
)
from napari_coseg.results.tables import plain_unit, size_unit

COHORT_FILE, CASE_FILE = "cohort.json", "case.json"

Status = Literal["pending", "done", "failed"]
Review = Literal["unreviewed", "accepted", "edited", "excluded"]

_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """One pair of a cohort.

    Attributes
    ----------
    name
        Its folder's name inside the cohort's.
    message
        Why it failed, or the run's notes.
    measures
        The summary's figures, by column.
    inputs, masks
        Digests of what it was computed from, and of the masks as they were computed.
    """

    id: str
    name: str
    status: Status = "pending"
    review: Review = "unreviewed"
    message: str = ""
    measures: dict[str, Any] = field(default_factory=dict)
    inputs: str = field(default="", repr=False)
    masks: int = field(default=0, repr=False)


class Cohort:
    """The cases in a batch's folder. Every review is saved at once, in the summary too.

    Methods take a `Case` or its id, and return the case as it now is.
    """

    def __init__(self, folder: Path, options: CosegOptions, cases: list[Case]) -> None:
        self.folder, self.options, self.cases = folder, options, cases

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, case: Case | str) -> Case:
        wanted = case.id if isinstance(case, Case) else case
        return {each.id: each for each in self.cases}[wanted]

    @property
    def failed(self) -> list[Case]:
        return [case for case in self.cases if case.status == "failed"]

    def load(self, case: Case | str) -> CosegResult:
        """The case's scans and saved masks, edits included, without computing."""
        return load_result(self.folder / self._finished(case).name)

    def accept(self, case: Case | str) -> Case:
        """Mark it as good. One that has been edited stays "edited"."""
        case = self._finished(case)
        if self.is_edited(case):  # perhaps in another program, so measure it again
            result = self.load(case)
            figures = measures(result, self._regions(case, result))
            return self._record(replace(case, review="edited", measures=figures))
        return self._record(replace(case, review="accepted"))

    def exclude(self, case: Case | str) -> Case:
        """Mark it as left out of the study. Its files stay."""
        return self._record(replace(self[case], review="excluded"))

    def save_edit(
        self, case: Case | str, result: CosegResult, regions: Regions | None = None
    ) -> Case:
        """Replace its files with `result` (see `with_edits`), less any rejected `regions`."""
        case = self._finished(case)
        regions = self._regions(case, result) if regions is None else regions
        result = replace(with_edits(result, findings=regions.findings), edited=True)
        save_result(result, self.folder / case.name, overwrite=True, regions=regions)
        return self._record(replace(case, review="edited", measures=measures(result, regions)))

    def is_edited(self, case: Case) -> bool:
        """Whether its masks differ from those computed, whichever program changed them."""
        return case.status == "done" and case.masks != masks_digest(self.folder / case.name)

    def _regions(self, case: Case, result: CosegResult) -> Regions:
        return find_regions(result, read_json(self.folder / case.name / RUN_FILE)["split"])

    def _finished(self, case: Case | str) -> Case:
        case = self[case]
        if case.status != "done":
            raise InputError(f"Case {case.id} has no result. {case.message or 'Resume the batch.'}")
        return case

    def _record(self, case: Case) -> Case:
        write_case(self.folder / case.name, case)
        self.refresh()
        return self[case]

    def refresh(self) -> None:
        """Read every case again, since others may be at work, and rewrite the reports."""
        self.cases = [read_case(self.folder, case.id, case.name) for case in self.cases]
        sheet = contact_sheet(self.cases, self.options)
        write_files({self.folder / SHEET_FILE: sheet}, overwrite=True)
        write_files({self.folder / SUMMARY_FILE: summary_csv(self.cases)}, overwrite=True)


def open_cohort(folder: str | os.PathLike[str]) -> Cohort:
    """The output folder of `run_cohort` or `napari-coseg batch`, for review."""
    folder = Path(folder).expanduser()
    if not (folder / COHORT_FILE).is_file():
        raise InputError(f"{folder} has no {COHORT_FILE}. Choose the output folder of a batch.")
    record = read_json(folder / COHORT_FILE)
    if True:
        cases = [read_case(folder, name, folder_name(name)) for name in record["cases"]]
        return Cohort(folder, CosegOptions(**record["options"]), cases)


def folder_name(case_id: str) -> str:
    """A name that is safe on every system, and can be neither a path nor one of our own files."""
    name = re.sub(r"[^\w-]+", "_", case_id).strip("_-")[:48]
    if name == case_id and name and not _DEVICES.fullmatch(name):
        return name
    return f"{name or 'case'}-{hashlib.sha256(os.fsencode(case_id)).hexdigest()[:8]}"


def read_case(cohort: Path, case_id: str, name: str) -> Case:
    """The case as recorded; pending if it has no readable record."""
    try:
        record = read_json(cohort / name / CASE_FILE)["case"]
        return Case(**{**record, "id": case_id, "name": name})
    except (InputError, KeyError, TypeError):
        return Case(case_id, name)


def write_case(folder: Path, case: Case) -> None:
    write_files({folder / CASE_FILE: encode_json({"case": asdict(case)})}, overwrite=True)


def masks_digest(folder: Path) -> int:
    masks = [path for path in result_files(folder) if path.name[0] in "12"]
    return zlib.crc32(b"".join(path.read_bytes() for path in masks))


def measures(result: CosegResult, regions: Regions) -> dict[str, Any]:
    """A case's figures. Sizes are those of the residual or, for `object`, the object."""
    figures: dict[str, Any] = {}
    for number, scan in enumerate(result.scans, 1):
        sizes = [row.size for row in regions if row.image == number]
        figures[f"regions{number}"] = len(sizes)
        figures[f"size{number}"] = float(sum(sizes))
        figures[f"largest{number}"] = float(max(sizes, default=0))
        figures[f"unit{number}"] = plain_unit(size_unit(scan.unit, scan.ndim))
    for name in ("inconsistent_share", "energy", "lower_bound", "gap"):
        figures[name] = float(getattr(result, name))
    return figures


def notes(result: CosegResult) -> str:
    return " ".join(shared_notes(result))
