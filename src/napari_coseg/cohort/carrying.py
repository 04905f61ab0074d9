"""Reviews belong to the patient's scan: what a new result takes over from the one it replaces."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import read_result
from napari_coseg.results.images import ImageRecord, ImageWriter, is_blank
from napari_coseg.results.record import RUN_FILE, RunRecord
from napari_coseg.results.runfile import read_case
from napari_coseg.scan.scan import Scan

LAPSED = "It needs another review, and the reviewed result is kept beside it: that was of"


@dataclass
class EarlierReview:
    """What a case's folder held: its `record` as on disk, and the work of whoever reviewed it.

    `subjects` are by index, on the new scans' grids, and only those whose scan is the same.
    """

    record: CohortCase
    subjects: dict[int, Subject] = field(default_factory=dict)
    edited: bool = False
    other_scan: bool = False
    findings: int | None = None

    @classmethod
    def read(cls, folder: Path, case: Case, task: str) -> EarlierReview:
        saved = stored.read_case(folder)
        review = cls(stored.as_on_disk(folder, saved))
        review.edited = saved.edited or review.record.masks != saved.masks
        if review.edited or saved.review != "unreviewed":
            with suppress(InputError):  # nothing is left to carry
                review._read_work(folder, case, task)
        return review

    def _read_work(self, folder: Path, case: Case, task: str) -> None:
        run = RunRecord.load(folder / RUN_FILE)
        try:
            result = read_result(folder / RUN_FILE)
            earlier, self.findings = result.case, stored.findings_digest(result, controls=False)
        except InputError:  # a mask is damaged, but the corrections have a file of their own
            earlier = read_case(run, folder, (InputError,))
        for index, (old, new) in enumerate(zip(earlier.subjects, case.scans)):
            if not _same_scan(old.scan, run.inputs.subjects[index].image, new):
                self.other_scan |= index == 0
            elif self.edited and run.chosen_options.task == task:
                changes = old.corrections and _moved(old.corrections, old.scan, new)
                self.subjects[index] = replace(_moved(old, old.scan, new), corrections=changes)

    def with_strokes(self, case: Case) -> Case:
        """Those that were painted in the review, wherever the table gives none."""
        seeds = [subject.seeds for subject in case.subjects]
        kept = {n: old.seeds for n, old in self.subjects.items() if old.seeds is not None}
        if all(seeds[n] is not None for n in kept):
            return case
        return case.with_seeds([kept.get(n) if s is None else s for n, s in enumerate(seeds)])

    def corrected(self, result: CosegResult) -> CosegResult:
        kept = {n: old.corrections for n, old in self.subjects.items() if old.corrections}
        if not kept:
            return result
        notes = (*result.notes, "The corrections of its earlier result were kept.")
        corrections = [kept.get(n, own) for n, own in enumerate(result.corrections)]
        return replace(result.automatic, notes=notes).with_earlier(corrections)

    def judged(self, case: CohortCase, result: CosegResult) -> CohortCase:
        """An exclusion lasts as long as the scan, and an acceptance as long as the masks."""
        before = self.record
        case = replace(
            case, review=before.review, reason=before.reason, edits_accepted=before.edits_accepted
        )
        if self.other_scan:
            case, cause = replace(case, review="unreviewed", reason=""), "another scan"
        elif self.findings != stored.findings_digest(result, controls=False) or not before.accepted:
            case, cause = case.with_other_masks(), "other masks"
        if (before.review != "unreviewed" and case.review == "unreviewed") or (
            before.accepted and not case.accepted
        ):
            case = replace(case, message=f"{LAPSED} {cause}. {case.message}".strip())
        return case


def _same_scan(old: Scan, record: ImageRecord, new: Scan) -> bool:
    """By the first channel's pixels or, if its file has moved or changed, by that's checksum."""
    if is_blank(old):
        files = (each.sources[0].file for each in (record, ImageWriter().describe(new, "")))
        before, now = (file and file.checksum for file in files)
        return before == now and old.grid.source.shape == new.grid.source.shape
    first, second = (scan.grid.put_back(scan.channels[0]) for scan in (old, new))
    return np.array_equal(first, second, equal_nan=second.dtype.kind == "f")


def _moved(work: Any, old: Scan, new: Scan) -> Any:
    """A dataclass with its arrays on the grid of `new`. A viewer may have turned that of `old`."""
    arrays = {name: each for name, each in vars(work).items() if isinstance(each, np.ndarray)}
    return replace(work, **{k: new.grid.take(old.grid.put_back(v)) for k, v in arrays.items()})
