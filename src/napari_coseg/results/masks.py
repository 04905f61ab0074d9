"""A result's masks as files: the corrected ones to use, and beside them what they were made of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_coseg.coseg.case import Subject
from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.image.shapes import filled
from napari_coseg.results.images import INPUTS
from napari_coseg.results.record import RunRecord
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import default_suffix

OUTLINE_KEPT = (
    "The masks were edited without a record of the automatic ones, so the whole outline counts as "
    "corrections and a new run keeps it. Revert to automatic before a run to start afresh."
)

_ANALYSED, _FOUND = 1, 2


@dataclass(frozen=True, eq=False)
class SavedMasks:
    """One scan's automatic masks and its corrections. `pinned` is `OUTLINE_KEPT`'s case."""

    analysed: np.ndarray
    found: np.ndarray
    corrections: Corrections | None
    pinned: bool = False


def image_name(kind: str, index: int, scan: Scan) -> str:
    """Such as 1_residual.nii.gz."""
    return f"{index + 1}_{kind}{default_suffix(scan)}"


def input_name(kind: str, index: int, scan: Scan) -> str:
    """Such as run_inputs/seeds1.nii.gz."""
    return f"{INPUTS}/{kind}{index + 1}{default_suffix(scan)}"


def automatic_labels(result: CosegResult, index: int) -> np.ndarray:
    automatic = result.automatic
    return np.where(automatic.findings[index], np.uint8(_FOUND), automatic.masks[index])


def read_labels(path: Path, scan: Scan) -> np.ndarray:
    return as_labels(path, scan, path.name)


def read_corrections(path: Path, scan: Scan) -> Corrections:
    return Corrections.of(read_labels(path, scan))


def read_masks(folder: Path, record: RunRecord, index: int, subject: Subject) -> SavedMasks:
    """What another program has changed in the files joins the subject's saved corrections."""
    scan, saved = subject.scan, subject.corrections
    found, rest = (
        read_labels(folder / image_name(kind, index, scan), scan) != 0
        for kind in ("residual", "foreground")
    )
    remeasured = not np.isclose(scan.pixel_sizes(found).sum(), record.residual_volume[index])
    if TASKS[record.chosen_options.task].finds_foreground:
        found, rest = rest, found
    path = folder / input_name("automatic", index, scan)
    if record.format_version == 1 or not path.exists():
        return _without_automatic(found, rest, record.edited, remeasured)
    labels = read_labels(path, scan)
    analysed, automatic = labels >= _ANALYSED, labels == _FOUND
    written = saved.apply(automatic) if saved else automatic
    written_rest = ((analysed | saved.removed) if saved else analysed) & ~written
    wanted = np.where((found == written) & (rest != written_rest), ~rest, found)
    changes = Corrections.between(automatic, wanted, saved)
    outside = rest & ~analysed & ~wanted
    return SavedMasks(analysed, automatic, replace(changes, removed=changes.removed | outside))


def _without_automatic(
    found: np.ndarray, rest: np.ndarray, edited: bool, remeasured: bool
) -> SavedMasks:
    """Nothing tells the user's pixels from the run's, so all are taken for the user's."""
    analysed = found | rest
    if remeasured or (found & rest).any():  # what another program erased is in neither mask
        analysed, edited = filled(analysed), True
    corrections = Corrections(found, analysed & ~found) if edited else None
    return SavedMasks(analysed, found, corrections, edited)


def compact_score(score: np.ndarray) -> np.ndarray:
    """Rounded to 8 significant bits (0.4%), so that it compresses to a third."""
    bits = np.asarray(score, np.float32).view(np.uint32)
    return ((bits + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)
