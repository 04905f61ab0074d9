"""A batch's findings as a BIDS derivatives dataset."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg._base.version import __version__
from napari_coseg.cohort.bids import DESCRIPTION
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.frequency import in_mni
from napari_coseg.cohort.subjects import finds_lesions
from napari_coseg.cohort.summary import OwnColumns
from napari_coseg.cohort.table import SESSION, SUBJECT
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.standard import SPACE

_NAME = "napari-coseg"
_FILES = (
    "sub-*/**/*_label-L_mask.*",
    "sub-*/**/*_xfm.tfm",
    "participants.tsv",
    "README",
    ".bidsignore",
)
_README = f"""Lesion masks by {_NAME} {__version__}, with any corrections.
Excluded cases are left out.
Each mask overlays its session's first contrast (FLAIR, else T2w or T1w). Its sidecar gives its
review and size. A *_xfm.tfm takes that scan to MNI space, with antsApplyTransforms or ITK.
"""


def write_derivatives(
    target: Path, batch: Path, cases: list[CohortCase], own: OwnColumns, standard_space: bool
) -> list[Path]:
    """It replaces an earlier export, and nothing else."""
    files: dict[str, bytes] = {}
    subjects = set()
    for case in cases:
        mask, cells = batch / case.name / "1_residual.nii.gz", own.get(case.id, {})
        subject = _label("sub", cells.get(SUBJECT) or case.id)
        entities = [subject, *[_label("ses", cells.get(SESSION, ""))] * bool(cells.get(SESSION))]
        stem = "/".join([*entities, "anat", "_".join(entities)])
        if f"{stem}_label-L_mask.json" in files or not mask.exists():
            raise InputError(
                f"{case.id} cannot be exported. BIDS takes medical scans, whose ids differ in "
                "their letters or digits."
            )
        about: dict[str, Any] = {"Type": "Lesion", "Description": "Lesions, with any corrections"}
        about |= {"Review": case.review, "Accepted": case.accepted, "Measures": case.measures}
        masks = {stem: (mask, {"SpatialReference": "orig"})}
        if standard_space and in_mni(mask.parent, case).file == "1_mni.nii.gz":
            masks[f"{stem}_space-{SPACE}"] = mask.with_name("1_mni.nii.gz"), {}
            transform = mask.with_name("1_mni.tfm").read_bytes()
            files[f"{stem}_from-orig_to-{SPACE}_mode-image_xfm.tfm"] = transform
        for name, (path, more) in masks.items():
            files[f"{name}_label-L_mask.nii.gz"] = path.read_bytes()
            files[f"{name}_label-L_mask.json"] = _json(about | more)
        subjects.add(subject)
    files["participants.tsv"] = "".join(f"{n}\n" for n in (SUBJECT, *sorted(subjects))).encode()
    files |= {"README": _README.encode(), ".bidsignore": b"*_xfm.tfm\n"}  # BIDS has no transforms
    made = {"DatasetType": "derivative", "GeneratedBy": [{"Name": _NAME, "Version": __version__}]}
    files[DESCRIPTION] = _json({"Name": f"Lesions by {_NAME}", "BIDSVersion": "1.10.0"} | made)
    return OutputFolder(target, _FILES).write(files, overwrite=True)


def check_derivatives(target: Path, options: CosegOptions) -> None:
    if not finds_lesions(options):
        raise InputError(f"The BIDS export is of lesions, not for the {options.task} task.")
    description = target / DESCRIPTION
    ours = description.is_file() and f'"Name": "{_NAME}"'.encode() in description.read_bytes()
    if not ours and (target.is_file() or any(target.glob("[!.]*"))):
        raise InputError(
            f"{target} holds other things. Give the derivatives a folder of their own, such as "
            f"derivatives/{_NAME} in the dataset."
        )


def _label(entity: str, text: str) -> str:
    return f"{entity}-{re.sub('[^A-Za-z0-9]', '', text.removeprefix(f'{entity}-'))}"


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
