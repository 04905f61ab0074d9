"""One case's folder in a cohort: its result, and case.json with its state and figures."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_coseg._base.atomic import write_files
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.measures import measures
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.folder import MASKS, OVERLAY_FILE, REGIONS_FILE, result_files, save_result
from napari_coseg.results.images import INPUTS
from napari_coseg.results.masks import input_name, read_labels
from napari_coseg.results.record import RUN_FILE
from napari_coseg.results.regions import Regions
from napari_coseg.results.stored import Stored
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_image

CASE_FILE = "case.json"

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
        The summary's figures, by column.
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
        return self.review == "accepted" or (self.review == "edited" and self.edits_accepted)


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


def recorded_case(folder: Path) -> CohortCase | None:
    try:
        return _CaseFile.read(folder / CASE_FILE, _from_version_1).case
    except InputError:
        return None


def read_case(cohort: Path, case_id: str) -> CohortCase:
    """The case as recorded; pending if it has no readable record."""
    name = folder_name(case_id)
    return replace(recorded_case(cohort / name) or CohortCase("", ""), id=case_id, name=name)


def write_case(folder: Path, case: CohortCase) -> None:
    write_files({folder / CASE_FILE: _CaseFile(case=case).encode()}, overwrite=True)


def save_case(folder: Path, case: CohortCase, result: CosegResult, regions: Regions) -> CohortCase:
    """Save the result, and give the case as it then is. `regions` must be the result's."""
    figures = measures(result, regions, read_truth(folder, result.case.scans))
    save_result(result, folder, overwrite=True, regions=regions)
    return replace(
        case,
        status="done",
        measures=figures,
        version=result.version,
        edited=result.edited or findings_digest(result) != case.computed,
        masks=masks_digest(folder),
    )


def truth_files(folder: Path) -> list[Path]:
    return list((folder / INPUTS).glob("truth[12].*"))


def write_truth(folder: Path, masks: Sequence[np.ndarray | None], scans: Sequence[Scan]) -> None:
    """A copy, so that edits are measured against it wherever the folder goes."""
    contents = {}
    for index, (mask, scan) in enumerate(zip(masks, scans)):
        if mask is not None:
            name = input_name("truth", index, scan)
            contents[folder / name] = encode_image(name, mask != 0, scan)
    write_files(contents, overwrite=True, remove=truth_files(folder))


def read_truth(folder: Path, scans: Sequence[Scan]) -> tuple[np.ndarray | None, ...]:
    paths = (folder / input_name("truth", *each) for each in enumerate(scans))
    return tuple(
        read_labels(path, scan) != 0 if path.exists() else None for path, scan in zip(paths, scans)
    )


def is_whole(folder: Path, case: CohortCase) -> bool:
    scans = "12" if "unit2" in case.measures else "1"
    needed = [f"{n}_{kind}" for n in scans for kind in MASKS]
    needed += [Path(name).stem for name in (RUN_FILE, REGIONS_FILE, OVERLAY_FILE)]
    present = {path.name.partition(".")[0] for path in result_files(folder)}
    return case.status == "done" and present.issuperset(needed)


def is_split(folder: Path) -> bool:
    return any(path.name.startswith("1_regions") for path in result_files(folder))


def masks_digest(folder: Path) -> int:
    digest = 0
    for path in result_files(folder):
        if path.name[0] in "12" and "score" not in path.name:
            digest = zlib.crc32(path.read_bytes(), digest)
    return digest


def findings_digest(result: CosegResult) -> int:
    """Of the automatic findings, on their files' grids."""
    pairs = zip(result.case.scans, result.automatic.findings)
    packed = (np.packbits(scan.grid.put_back(found)).tobytes() for scan, found in pairs)
    return zlib.crc32(b"".join(packed))
