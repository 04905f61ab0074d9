"""A batch in MNI space: each case's findings there, and the map of how often a voxel is one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.summary import OwnColumns
from napari_coseg.cohort.table import SUBJECT
from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.results.folder import read_result
from napari_coseg.results.plots import encode_plot, new_axes
from napari_coseg.results.record import RUN_FILE
from napari_coseg.results.standard import MNI, standard_files
from napari_coseg.results.stored import Stored
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_image

FREQUENCY_FILE, FREQUENCY_PICTURE = "frequency.nii.gz", "frequency.png"

_RECORD = "mni.json"
_LEVELS = range(36, 136, 9)  # the twelve axial slices that are pictured


class MniRecord(Stored):
    """The `file` of a case's findings in MNI space, or the `error`; `of` these masks and inputs."""

    of: tuple[int, str]
    file: str = ""
    error: str = ""


def mni_files(case: CohortCase, result: CosegResult) -> dict[str, bytes]:
    """Of image 1 or, between two visits, of the later one: its new lesions."""
    record, files = MniRecord(of=(case.masks, case.inputs)), {}
    try:
        files = standard_files(result, 2 if result.task.compares_times else 1)
        record.file = next(iter(files))
    except InputError as error:
        record.error = str(error)
    return files | {_RECORD: record.encode()}


def in_mni(folder: Path, case: CohortCase) -> MniRecord:
    """A case's record, once its files in MNI space are up to date with its masks."""
    with suppress(InputError):
        record = MniRecord.read(folder / _RECORD)
        if record.of == (case.masks, case.inputs):
            if record.file:
                _voxels(folder / record.file, record.of)  # which tells if it is damaged
            return record
    try:
        files = mni_files(case, read_result(folder / RUN_FILE))
    except InputError:
        return MniRecord(of=(0, ""), error="Its files are damaged.")
    OutputFolder(folder, ["[12]_mni.*"]).write(files, overwrite=True)
    return MniRecord.read(folder / _RECORD)


def frequency_files(
    folder: Path, cases: list[CohortCase], own: OwnColumns, notes: list[str]
) -> dict[str, bytes]:
    """Each subject counts once, through the mean of its sessions. `notes` gets those left out."""
    records = {case.id: (case.name, in_mni(folder / case.name, case)) for case in cases}
    unplaced = Counter(record.error for _, record in records.values() if record.error)
    for error, count in unplaced.items():
        first = next(name for name, (_, record) in records.items() if record.error == error)
        notes.append(f"The frequency map lacks {count} of the cases, such as {first}. {error}")
    return _mapped(
        *(
            (own.get(case_id, {}).get(SUBJECT) or case_id, folder / name / record.file, record.of)
            for case_id, (name, record) in records.items()
            if record.file
        )
    )


@lru_cache(maxsize=1)  # most reviews change no mask
def _mapped(*cases: tuple[str, Path, Hashable]) -> dict[str, bytes]:
    sessions, shares = Counter(subject for subject, *_ in cases), np.zeros(MNI.shape, np.float64)
    for subject, path, stamp in cases:
        shares.flat[_voxels(path, stamp)] += 1 / (sessions[subject] * len(sessions))
    scan = Scan.on(MNI, shares.astype(np.float32))
    picture = _picture(scan.data, len(sessions))
    return {
        FREQUENCY_PICTURE: picture,
        FREQUENCY_FILE: encode_image(FREQUENCY_FILE, scan.data, scan),
    }


@lru_cache(maxsize=2048)
def _voxels(path: Path, stamp: Hashable) -> np.ndarray:
    return np.flatnonzero(read_scan(path).data).astype(np.int32)


def _picture(shares: np.ndarray, subjects: int) -> bytes:
    """Axial slabs on the template, each at its maximum, so that no lesion falls between."""
    step = _LEVELS.step
    slabs = np.dstack(
        [shares[:, :, z - step // 2 : z + step // 2 + 1].max(axis=2) for z in _LEVELS]
    )
    grid = MNI.view((slice(None), slice(None), slice(_LEVELS.start, _LEVELS.stop, step)))
    atlas = AtlasFit(grid.to_world)
    brain = atlas.sample("t1", grid.shape) * atlas.sample("brain", grid.shape)
    title = f"Lesion frequency in {subjects} subject{'s' * (subjects != 1)}; right is on the left"
    axes = new_axes((1200, 480), title=title, xticks=[], yticks=[])
    brain, slabs = (np.block([[*row] for row in np.split(v.T[:, ::-1], 2)]) for v in (brain, slabs))
    axes.imshow(brain, "gray", vmax=1.2)
    shown = np.ma.masked_equal(100 * slabs, 0)
    drawn = axes.imshow(shown, "plasma", vmin=0, interpolation="nearest")
    axes.figure.colorbar(drawn, label="% of subjects")
    return encode_plot(axes)
