"""A BIDS dataset as a batch's table: a row for each session, with its contrasts as channels."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg._base.extras import import_extra
from napari_coseg.cohort import table
from napari_coseg.cohort.table import CONTRASTS, SESSION, SUBJECT, Row

DESCRIPTION = "dataset_description.json"

# The first that a session has is its image 1, on whose grid the findings lie.
_CONTRASTS = ("FLAIR", "T2w", "T1w", "ceT1w")
_DIFFUSION = ("trace", "dwi", "ADC")  # a case of their own kind, where there is no anatomy
_FIRST_VISITS = ("screen", "base", "bl", "pre", "before")


def is_dataset(folder: Path) -> bool:
    return (folder / DESCRIPTION).exists()


def dataset_rows(root: Path) -> list[Row]:
    """In order of subject and time, with the columns of participants.tsv and *_sessions.tsv."""
    subjects = _indexed(root / "participants.tsv", SUBJECT)
    rows = []
    for subject, sessions in sorted(_scans(root).items()):
        listed = _indexed(root / subject / f"{subject}_sessions.tsv", SESSION)
        for session in _in_time_order(root / subject, [*sessions], listed):
            found = sessions[session]
            kinds: tuple[str, ...] = _CONTRASTS if found.keys() & _CONTRASTS else _DIFFUSION
            kinds = tuple(kind for kind in kinds if kind in found)
            first, *others = (found[kind] for kind in kinds)
            own = subjects.get(subject, {}) | listed.get(session, {})
            own.pop("acq_time", None)  # a date can identify someone
            row = {"id": f"{subject}_{session}".strip("_"), SUBJECT: subject}
            row |= {SESSION: session} if session else {}
            row[CONTRASTS] = " ".join(kinds)
            rows.append(own | row | {"image1": first, "channels1": "|".join(others)})
    if not rows:
        raise InputError(
            f"{root} is a BIDS dataset, but has no sub-*/[ses-*/]anat/ scan that ends in _FLAIR, "
            "_T2w or _T1w. Give its root, or pick other files with --pattern."
        )
    return rows


def left_out(root: Path, ids: Collection[str]) -> list[str]:
    """A note on the sessions that are not among the cases' `ids`, if there are any."""
    subjects = sorted(root.glob("sub-*/"))
    folders = (each for one in subjects for each in sorted(one.glob("ses-*/")) or [one])
    names = ("_".join(each.relative_to(root).parts) for each in folders)
    listed = ", ".join(name for name in names if name not in ids)
    return [f"Left out, as they have no FLAIR, T2w, T1w or 3D diffusion scan: {listed}."] * bool(
        listed
    )


def _scans(root: Path) -> dict[str, dict[str, dict[str, str]]]:
    """Paths by subject, session and contrast. Of several runs the last is taken: it is a retake."""
    bids = import_extra("bids", "bids", "A BIDS dataset")
    try:
        json.loads((root / DESCRIPTION).read_bytes())
    except ValueError as error:
        raise InputError(f"{root / DESCRIPTION} is not valid JSON ({error}). Mend it.") from None
    try:
        indexer = bids.BIDSLayoutIndexer(validate=False, index_metadata=False)
        layout = bids.BIDSLayout(root, validate=False, indexer=indexer)
    except ValueError as error:
        raise InputError(f"{root} cannot be read as BIDS: {error}") from error
    files = layout.get(datatype=["anat", "dwi"], extension=[".nii", ".nii.gz"])
    scans: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for path, tags in sorted(((f.path, f.entities) for f in files), key=_by_preference):
        kind = {"adc": "ADC"}.get(tags["suffix"], tags["suffix"])
        kind = f"ce{kind}" if "ceagent" in tags and kind == "T1w" else kind
        has_gradients = Path(re.sub(r"\.nii(\.gz)?$", ".bval", path)).exists()  # so it is 4D
        ours = Path(path).relative_to(layout.root).parts[0] == f"sub-{tags.get('subject')}"
        wanted = kind in (*_CONTRASTS, *_DIFFUSION) and tags.get("part", "mag") == "mag"
        if ours and wanted and not has_gradients:
            session = f"ses-{tags['session']}" if "session" in tags else ""
            scans[f"sub-{tags['subject']}"][session][kind] = path
    return scans


def _by_preference(file: tuple[str, dict[str, Any]]) -> tuple[Any, ...]:
    """The best last: the plainest name, then the latest run."""
    path, tags = file
    return -len(tags.keys() - {"run"}), int(tags.get("run", 0)), path


def _in_time_order(subject: Path, sessions: list[str], listed: dict[str, Row]) -> list[str]:
    """By `acq_time` if every session has one, else by label: ses-pre, ses-2, ses-10."""

    def acquired(session: str) -> str:
        scans = _indexed(subject / session / f"{subject.name}_{session}_scans.tsv", "filename")
        times = (row.get("acq_time", "") for row in (listed.get(session, {}), *scans.values()))
        return next((time for time in times if time[:1].isdigit()), "")

    def label(session: str) -> tuple[bool, str]:
        name = session.removeprefix("ses-").lower()
        return not name.startswith(_FIRST_VISITS), re.sub(r"\d+", lambda n: n[0].zfill(12), name)

    by_label = sorted(sessions, key=label)
    return sorted(by_label, key=acquired) if all(map(acquired, sessions)) else by_label


def _indexed(path: Path, key: str) -> dict[str, Row]:
    """A table's rows by their `key`. Its columns are all the user's own, whatever their titles."""
    rows: dict[str, Row] = {}
    for row in table.read_table(path, key) if path.exists() else ():
        name, prefix = row.pop(key), {SUBJECT: "sub-", SESSION: "ses-"}.get(key, "")
        row = {table.free_title(title, table.COLUMNS): cell for title, cell in row.items()}
        if name and rows.setdefault(prefix + name.removeprefix(prefix), row) != row:
            raise InputError(f"{path.name} has several rows for {name}. Keep one of them.")
    return rows
