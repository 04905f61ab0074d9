"""One case's folder in a cohort: its result, and case.json with its state and figures."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_coseg._base.atomic import Inputs, OutputFolder, finish_saves
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.measures import measures
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import (
    MASK_FILES,
    MASKS,
    OVERLAY_FILE,
    REGIONS_FILE,
    RESULT_FILES,
    encode_result,
    load_result,
)
from napari_coseg.results.images import INPUTS
from napari_coseg.results.masks import input_name, read_labels
from napari_coseg.results.record import RUN_FILE
from napari_coseg.results.regions import Regions
from napari_coseg.results.stored import Stored
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_image

CASE_FILE = "case.json"
CASE_FILES = (CASE_FILE, *RESULT_FILES, f"{INPUTS}/truth[12].*")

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
    inputs, truth, masks, computed
        Digests: of what it was computed from, of its truth files, of its mask files as they were
        last saved, and of the findings as the batch computed them.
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
    computed: int | None = field(default=None, repr=False)

    @property
    def accepted(self) -> bool:
        """Whether a reviewer has accepted the masks as they were last saved, edited or not."""
        edited = self.review == "edited" and self.edits_accepted
        return self.status == "done" and (self.review == "accepted" or edited)


class _CaseFile(Stored):
    case: CohortCase


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    version = old["software_version"] if old["case"]["status"] == "done" else ""
    return {"case": old["case"] | {"version": version}}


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
    """Its record and, in the same save, the `files` of a result if there are any."""
    record = {CASE_FILE: _CaseFile(case=case).encode()}
    OutputFolder(folder, CASE_FILES if files else ()).write({**files, **record}, True, inputs)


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
    return replace(
        case,
        status="done",
        measures=measures(result, regions, truths),
        version=result.version,
        edited=result.edited or findings_digest(result) != case.computed,
        masks=zlib.crc32(b"".join(files.get(name, b"") for name in MASK_FILES)),
    ), files


def read_truth(folder: Path, scans: Sequence[Scan]) -> Truths:
    paths = (folder / input_name("truth", *each) for each in enumerate(scans))
    return tuple(
        read_labels(path, scan) != 0 if path.exists() else None for path, scan in zip(paths, scans)
    )


def is_whole(folder: Path, case: CohortCase) -> bool:
    needed = [f"{n}_{kind}.*" for n in "12" if f"unit{n}" in case.measures for kind in MASKS]
    files = (*needed, RUN_FILE, REGIONS_FILE, OVERLAY_FILE)
    return bool(needed) and all(any(folder.glob(name)) for name in files)


def is_split(folder: Path) -> bool:
    return any(folder.glob("1_regions.*"))


def changed_elsewhere(folder: Path, case: CohortCase) -> bool:
    """Whether its mask files are other than those that were last saved."""
    saved = b"".join(map(Path.read_bytes, OutputFolder(folder, MASK_FILES).files()))
    return bool(case.measures) and case.masks != zlib.crc32(saved)


def with_digest(folder: Path, case: CohortCase) -> CohortCase:
    """Version 1 did not record `computed`, which its unedited masks still give."""
    if case.computed is None and not case.edited and not changed_elsewhere(folder, case):
        with suppress(InputError):
            return replace(case, computed=findings_digest(load_result(folder)))
    return case


def findings_digest(result: CosegResult) -> int:
    """Of the automatic findings, on their files' grids."""
    pairs = zip(result.case.scans, result.automatic.findings)
    packed = (np.packbits(scan.grid.put_back(found)).tobytes() for scan, found in pairs)
    return zlib.crc32(b"".join(packed))
