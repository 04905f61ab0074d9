"""One case's folder in a cohort: its result, and case.json with its state and figures."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_coseg._base.atomic import Inputs, OutputFolder, earlier_name, finish_saves, replacing
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.measures import measures
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import (
    MASK_FILES,
    RESULT_FILES,
    encode_result,
    load_result,
)
from napari_coseg.results.images import INPUTS
from napari_coseg.results.masks import input_name, read_labels
from napari_coseg.results.record import RUN_FILE, RunRecord
from napari_coseg.results.regions import Regions
from napari_coseg.results.stored import Stored
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_image

CASE_FILE, ERROR_FILE = "case.json", "private_error.txt"
CASE_FILES = (CASE_FILE, ERROR_FILE, *RESULT_FILES, f"{INPUTS}/truth[12].*")

Truths = tuple[np.ndarray | None, ...]
Status = Literal["pending", "done", "failed"]
Review = Literal["unreviewed", "accepted", "edited", "excluded"]

_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@dataclass(frozen=True)
class CohortCase:
    """One row of a cohort.

    Attributes
    ----------
    name
        Its folder's name inside the cohort's.
    message
        Why it failed, or the run's notes.
    measures
        The summary's figures, by column. A case that is to be computed again keeps them, and its
        files, until a new result replaces them.
    reason
        Why it was excluded.
    version
        Of napari-coseg, when it computed the result.
    edited
        Whether the masks that were last saved are other than those that the batch computed.
    edits_accepted
        Whether those edited masks have been accepted. See `accepted`.
    inputs, truth, masks, others, computed
        Digests: of what it was computed from, of its truth files, of its mask files and its other
        files as they were last saved, and of the findings as the batch gave them.
    """

    id: str
    name: str
    status: Status = "pending"
    review: Review = "unreviewed"
    message: str = ""
    measures: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    version: str = ""
    edited: bool = field(default=False, repr=False)
    edits_accepted: bool = field(default=False, repr=False)
    inputs: str = field(default="", repr=False)
    truth: str = field(default="", repr=False)
    masks: int = field(default=0, repr=False)
    others: int | None = field(default=None, repr=False)
    computed: int | None = field(default=None, repr=False)

    @property
    def accepted(self) -> bool:
        """Whether a reviewer has accepted the masks as they were last saved, edited or not."""
        return self.review == "accepted" or (self.review == "edited" and self.edits_accepted)

    @property
    def counts(self) -> bool:
        """Whether it has a result, and is not excluded."""
        return self.status == "done" and self.review != "excluded"

    def with_other_masks(self) -> CohortCase:
        """A verdict stands only over the masks that it was given for, but an exclusion stays."""
        if self.review == "excluded":
            return self
        return replace(self, review="edited" if self.edited else "unreviewed", edits_accepted=False)


class _CaseFile(Stored):
    case: CohortCase


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    version = old["software_version"] if old["case"]["status"] == "done" else ""
    added = {"version": version, "edited": old["case"]["review"] == "edited"}
    return {"case": old["case"] | added}


def folder_name(case_id: str) -> str:
    """A name that is safe on every system, and can be neither a path nor one of our own files."""
    name = re.sub(r"[^\w-]+", "_", case_id).strip("_-")[:48]
    if name == case_id and name and not _DEVICES.fullmatch(name):
        return name
    return f"{name or 'case'}-{hashlib.sha256(os.fsencode(case_id)).hexdigest()[:8]}"


def read_case(folder: Path) -> CohortCase:
    """The case as recorded in its folder; pending if it has no readable record."""
    finish_saves(folder)
    try:
        return _CaseFile.read(folder / CASE_FILE, _from_version_1).case
    except InputError:
        return CohortCase("", folder.name)


def write_case(
    folder: Path, case: CohortCase, files: Mapping[str, bytes], inputs: Inputs = ()
) -> None:
    """Its record and `files` in one save. If they are a whole result, the earlier one goes."""
    output = OutputFolder(folder, CASE_FILES if RUN_FILE in files else [ERROR_FILE])
    output.write({**files, CASE_FILE: _CaseFile(case=case).encode()}, True, inputs)


def encode_case(
    folder: Path, case: CohortCase, result: CosegResult, regions: Regions, truths: Truths
) -> tuple[CohortCase, dict[str, bytes]]:
    """The case with this result, and its files. The truths are copied, to go where it goes."""
    files = {}
    for index, (truth, scan) in enumerate(zip(truths, result.case.scans)):
        if truth is not None:
            name = input_name("truth", index, scan)
            files[name] = encode_image(name, truth, scan)
    files |= encode_result(result, regions, folder)
    return with_digests(measured(case, result, regions, truths), files), files


def measured(case: CohortCase, result: CosegResult, regions: Regions, truths: Truths) -> CohortCase:
    edited = result.edited or findings_digest(result) != case.computed
    figures = measures(result, regions, truths)
    return replace(case, measures=figures, version=result.version, edited=edited)


def with_digests(case: CohortCase, files: Mapping[str, bytes]) -> CohortCase:
    others = sorted(name for name in files if name not in MASK_FILES and "private" not in name)
    masks, rest = (b"".join(files.get(n, b"") for n in names) for names in (MASK_FILES, others))
    return replace(case, masks=zlib.crc32(masks), others=zlib.crc32(rest))


def as_on_disk(folder: Path, case: CohortCase) -> CohortCase:
    """With the digests of its files as they now are."""
    paths = {p.relative_to(folder).as_posix(): p for p in OutputFolder(folder, CASE_FILES).files()}
    shared = (name for name in paths if name != CASE_FILE and "private" not in name)
    return with_digests(case, {name: paths[name].read_bytes() for name in shared})


def keep_copy(folder: Path) -> None:
    with replacing(earlier_name(folder)) as draft:
        shutil.copytree(folder, draft, symlinks=True)


def read_truth(folder: Path, scans: Sequence[Scan]) -> Truths:
    paths = (folder / input_name("truth", *each) for each in enumerate(scans))
    return tuple(
        read_labels(path, scan) != 0 if path.exists() else None for path, scan in zip(paths, scans)
    )


def is_split(folder: Path) -> bool:
    with suppress(InputError):
        return any(folder.glob("1_regions.*")) and RunRecord.load(folder / RUN_FILE).split
    return False


def with_computed(folder: Path, case: CohortCase) -> CohortCase:
    """Version 1 did not record `computed`, which its unedited masks still give."""
    if case.computed is None and not case.edited and as_on_disk(folder, case).masks == case.masks:
        with suppress(InputError):
            return replace(case, computed=findings_digest(load_result(folder)))
    return case


def findings_digest(result: CosegResult, controls: bool = True) -> int:
    """Of the findings on their files' grids; without `controls`, not those of a normal image 2."""
    count = 2 if controls or not result.task.takes_references else 1
    pairs = zip(result.case.scans[:count], result.findings)
    packed = (np.packbits(scan.grid.put_back(found)).tobytes() for scan, found in pairs)
    return zlib.crc32(b"".join(packed))
