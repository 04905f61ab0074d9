"""A batch's output folder: its cases, and their review."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from napari_coseg._base.errors import InputError
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort import locks
from napari_coseg.cohort.audit import audited
from napari_coseg.cohort.carrying import LAPSED
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.derivatives import check_derivatives, write_derivatives
from napari_coseg.cohort.outputs import CohortRecord, Outputs, version_notes
from napari_coseg.cohort.report import by_doubt
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import COHORT_FILE, load_result
from napari_coseg.results.privacy import case_paths
from napari_coseg.results.regions import Regions, find_regions


class ChangedElsewhereError(InputError):
    """A case's result is no longer the one that this `Cohort` loaded."""


class Cohort:
    """The cases in a batch's folder. Every review is saved at once, in the reports too.

    Methods take a `CohortCase` or its id, and return the case as it now is.
    """

    def __init__(self, folder: Path, record: CohortRecord) -> None:
        self.folder, self.options = folder, CosegOptions(**record.options)
        self.cases = [*map(self._read, record.cases)]
        self.run_notes: list[str] = []
        self.outputs = Outputs(folder)
        self._seen: dict[str, Hashable] = {}  # each result, as last loaded or saved here

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, case: CohortCase | str) -> CohortCase:
        wanted = case.id if isinstance(case, CohortCase) else case
        return {each.id: each for each in self.cases}[wanted]

    @property
    def failed(self) -> list[CohortCase]:
        return [case for case in self.cases if case.status == "failed"]

    @property
    def split(self) -> bool:
        """Whether touching regions are parted."""
        done = (self.folder / case.name for case in self.cases if case.status == "done")
        return next(map(stored.is_split, done), False)

    def is_split(self, case: CohortCase | str) -> bool:
        return stored.is_split(self.folder / self[case].name)

    def error(self, case: CohortCase) -> str:
        """Why it failed, in full. Unlike its `message`, this may name files and patients."""
        path = self.folder / case.name / stored.ERROR_FILE
        return path.read_text("utf-8") if os.access(path, os.R_OK) else case.message

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told."""
        return (*version_notes(self.cases), *self.run_notes, *self.outputs.notes)

    def by_doubt(self) -> list[CohortCase]:
        """The cases in the order to review them."""
        return by_doubt(self.cases)

    def load(self, case: CohortCase | str) -> CosegResult:
        """The case's scans and saved masks, edits included, without computing."""
        case = self._finished(self._audited(self[case].id))
        self._seen[case.id] = _stamp(case)
        return load_result(self.folder / case.name)

    def truth(self, case: CohortCase | str, result: CosegResult | None = None) -> stored.Truths:
        """Each scan's truth mask or None. Give its loaded `result`, to save reading the scans."""
        scans = (result or self.load(case)).case.scans
        return stored.read_truth(self.folder / self[case].name, scans)

    def accept(self, case: CohortCase | str) -> CohortCase:
        """Mark it as good. One that has been edited stays "edited", and is `accepted`."""
        with locks.writing(self.folder):
            case = self._finished(self._unchanged(case))
            case = replace(case, edits_accepted=case.edited, reason="")
            return self._record(replace(case, review="edited" if case.edited else "accepted"))

    def exclude(self, case: CohortCase | str, reason: str = "") -> CohortCase:
        """Mark it as left out of the study. Its files stay."""
        with locks.writing(self.folder):
            case = self._read(self[case].id)
            reason = reason.strip() or case.reason
            return self._record(replace(case, review="excluded", reason=reason))

    def save_edit(
        self, case: CohortCase | str, result: CosegResult, regions: Regions | None = None
    ) -> CohortCase:
        """Replace its files with `result` (see `with_edits`), less any rejected `regions`.

        An excluded case stays so. One that is again as the batch computed it is not "edited".
        One whose masks change is no longer `accepted`. Like `accept`, this raises
        `ChangedElsewhereError` if anyone else has changed the case since it was loaded.
        """
        folder = self.folder / self[case].name
        if regions is None:
            regions = find_regions(result, stored.is_split(folder))
        else:
            result = with_edits(result, findings=regions.findings)
        with locks.writing(self.folder):
            before = self._unchanged(case)
            if not before.measures:  # else a batch that is about to replace it keeps the edit
                self._finished(before)
            case, truths = stored.with_computed(folder, before), self.truth(case, result)
            case, files = stored.encode_case(folder, case, result, regions, truths)
            # Version 0.2 seldom wrote the numbered regions, and adding them changes nothing.
            older = {k: v for k, v in files.items() if (folder / k).exists()}
            counted = case.measures["regions1"] == before.measures["regions1"]
            same = counted and stored.with_digests(case, older).masks == before.masks
            if not (same and before.accepted):
                case = case.with_other_masks()
            if case.id not in self._seen and before.edited and case.masks != before.masks:
                stored.keep_copy(folder)  # nothing says that the caller has seen those edits
            stored.write_case(folder, case, files, case_paths(result.case))
            self._seen[case.id] = _stamp(case)
            self.refresh()
            return self[case]

    def _audited(self, case_id: str) -> CohortCase:
        if not os.access(self.folder, os.W_OK):
            return self._read(case_id)
        with locks.writing(self.folder):
            case = self._read(case_id)
            if (now := audited(self.folder / case.name, case)) != self[case]:
                self.refresh()
            return replace(now, masks=stored.as_on_disk(self.folder / case.name, now).masks)

    def _unchanged(self, case: CohortCase | str) -> CohortCase:
        case = self._audited(self[case].id)
        if self._seen.get(case.id, _stamp(case)) != _stamp(case):
            raise ChangedElsewhereError(
                f"{case.id} was changed by another reviewer, batch or program after you opened "
                "it, so nothing was saved. Open the case again."
            )
        return case

    def _read(self, case_id: str) -> CohortCase:
        """As on disk, where a running batch or another reviewer may have changed it."""
        name = stored.folder_name(case_id)
        return replace(stored.read_case(self.folder / name), id=case_id, name=name)

    def _finished(self, case: CohortCase) -> CohortCase:
        if case.status != "done":
            raise InputError(f"Case {case.id} has no result. {case.message or 'Resume the batch.'}")
        return case

    def _record(self, case: CohortCase) -> CohortCase:
        message = re.sub(rf"^{LAPSED}[^.]*\. ?", "", case.message)  # it has that review now
        stored.write_case(self.folder / case.name, replace(case, message=message), {})
        self.refresh()
        return self[case]

    def refresh(self) -> None:
        """Read every case again and rewrite the reports. One that is locked has to wait."""
        with locks.writing(self.folder):
            record = CohortRecord.read(self.folder / COHORT_FILE)
            # A batch that has grown since it was opened keeps its new rows in the reports.
            read = {each: self._read(each) for each in {*record.cases, *(c.id for c in self.cases)}}
            self.cases = [read[case.id] for case in self.cases]
            self.outputs.update(record, [read[case_id] for case_id in record.cases])

    def export_derivatives(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the masks, as they now are and without the excluded, as a BIDS dataset."""
        record, target = CohortRecord.read(self.folder / COHORT_FILE), Path(folder).expanduser()
        check_derivatives(target, self.options)
        with locks.writing(self.folder):
            cases = [
                case for case in (self._audited(each.id) for each in self.cases) if case.counts
            ]
            own, standard_space = record.own_columns, record.standard_space
            return write_derivatives(target, self.folder, cases, own, standard_space)


def _stamp(case: CohortCase) -> Hashable:
    return case.masks, case.others, case.inputs


def open_cohort(folder: str | os.PathLike[str]) -> Cohort:
    """The output folder of `run_cohort` or `napari-coseg batch`, for review.

    Parameters
    ----------
    folder
        It holds cohort.json.

    Returns
    -------
    Cohort
        With `cases`, and `load`, `accept`, `exclude` and `save_edit` for each.

    Examples
    --------
    >>> open_cohort("study").exclude("p01", "moved during the scan")  # doctest: +SKIP
    """
    folder = Path(folder).expanduser()
    if not (folder / COHORT_FILE).is_file():
        raise InputError(f"{folder} has no {COHORT_FILE}. Choose the output folder of a batch.")
    cohort = Cohort(folder, CohortRecord.read(folder / COHORT_FILE))
    if os.access(folder, os.W_OK):
        with locks.writing(folder):
            for case in cohort.cases:
                audited(folder / case.name, stored.read_case(folder / case.name))
            cohort.refresh()
    return cohort
