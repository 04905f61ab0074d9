"""Work that the user has not saved, in folders of its own from which it can be recovered."""

from __future__ import annotations

import io
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from qtpy.QtCore import QStandardPaths

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.document import Draft
from napari_coseg.gui.inputs.frames import MoviePlacement
from napari_coseg.results.folder import load_regions, load_result, save_result
from napari_coseg.results.images import ImageReader, ImageRecord, ImageWriter
from napari_coseg.results.masks import input_name, read_labels
from napari_coseg.results.privacy import Location
from napari_coseg.results.record import RUN_FILE
from napari_coseg.results.regions import Regions
from napari_coseg.results.runfile import load_run, run_path
from napari_coseg.results.stored import Stored
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan

_WORK_FILE, _LABELS_FILE = "private_strokes.json", "labels.npz"


class _LabelsRecord(BaseModel):
    """An annotation on the `side`th scan or, where it covers another part, on an `image`."""

    kind: str
    side: int = 0
    image: ImageRecord | None = None
    name: str = ""


class _WorkRecord(Stored):
    """`images` are the scans, unless the folder also holds a result."""

    options: dict[str, Any]
    images: list[ImageRecord]
    paths: list[Location]
    task: str = ""
    title: str = ""
    names: Sequence[str] = ()
    labels: Sequence[_LabelsRecord] = ()


class SavedLabels(NamedTuple):
    kind: str
    side: int
    scan: Scan | None
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class SavedWork:
    """What a folder held: a saved result, a batch's case or unsaved work."""

    task: str
    options: dict[str, Any]
    case: Case
    result: CosegResult | None = None
    regions: Regions | None = None
    labels: Sequence[SavedLabels] = ()
    notes: Sequence[str] = ()


def unsaved_folder() -> Path:
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data) / "napari-coseg" / "unsaved"


def unsaved_work() -> list[Path]:
    """The newest first."""
    files = (path for n in (RUN_FILE, _WORK_FILE) for path in unsaved_folder().glob(f"[!.]*/{n}"))
    return sorted({path.parent for path in files}, reverse=True)


def describe_unsaved(folder: Path) -> str:
    """Its scan, task and time. Version 0.2 recorded only the time."""
    when = folder.name[:16].replace(".", ":")
    with suppress(InputError):
        return f"{_WorkRecord.read(folder / _WORK_FILE).title} ({when})".strip()
    return when


def keep_unsaved(draft: Draft, earlier: Path | None) -> Path:
    """Write a new folder. Only once that is whole does the `earlier` one of this work go."""
    unsaved_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    name = datetime.now().astimezone().strftime("%Y-%m-%d %H.%M.%S.%f")
    partial = unsaved_folder() / f".{name}"
    try:
        if draft.revision:
            save_result(draft.result, partial, regions=draft.revision.regions)
        OutputFolder(partial, ()).write(_encode(draft, partial), overwrite=True)
        folder = partial.rename(partial.with_name(name))
    finally:
        discard_unsaved(partial)
    discard_unsaved(earlier)
    return folder


def discard_unsaved(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _encode(draft: Draft, folder: Path) -> dict[str, bytes]:
    document, writer, arrays = draft.document, ImageWriter(), io.BytesIO()
    movies = [a.image for a in draft.annotations if isinstance(a.placement, MoviePlacement)]
    sides = [n for n, image in enumerate(document.images) if draft.revision or image not in movies]
    labels: list[Any] = []
    images, values = [], []
    if not draft.revision:
        scans = (document.read_scans or (lambda: [each.scan for each in document.placements]))()
        images = [writer.describe(as_scan(scans[side]), f"image{side + 1}") for side in sides]
    places = [document.placements[side] for side in sides]
    for each in draft.annotations:
        record = _LabelsRecord(kind=each.kind, name=each.image.name)
        same = [place.covers(each.placement) and each.placement.covers(place) for place in places]
        if any(same):
            record.side = same.index(True)
            values.append(places[record.side].from_layer(each.data))
        else:
            scan, array = each.placement.export(each.data)
            record.image = writer.describe(scan, f"under_labels{len(labels)}")
            values.append(array)
        labels.append(record)
    np.savez_compressed(arrays, *values)
    work = _WorkRecord(
        task=document.task,
        title=document.title,
        options=document.options,
        images=images,
        names=[each.scan.name for each in places],
        labels=labels,
        paths=[Location.of(path, folder) for path in writer.paths],
    )
    return {**writer.copies, _LABELS_FILE: arrays.getvalue(), _WORK_FILE: work.encode()}


def load_work(path: Path) -> SavedWork:
    """A result's folder or run.json, or a folder of unsaved work."""
    if not (path / _WORK_FILE).exists():
        return _load_result(path)
    record, labels = _WorkRecord.read(path / _WORK_FILE), []
    reader = ImageReader(path, record.paths)
    for number, each in enumerate(record.labels):
        scan = reader.rebuild(each.image, each.name) if each.image else None
        with np.load(reader.saved(_LABELS_FILE)) as arrays:
            labels.append(SavedLabels(each.kind, each.side, scan, arrays[f"arr_{number}"]))
    if (path / RUN_FILE).exists():
        return _load_result(path, labels)
    subjects = []
    for index, image in enumerate(record.images):
        scan = reader.rebuild(image, record.names[index] if record.names else f"image {index + 1}")
        seeds = path / input_name("seeds", index, scan)  # where version 0.2 put its strokes
        subjects.append(Subject(scan, seeds=read_labels(seeds, scan) if seeds.exists() else None))
    task = record.task or record.options["task"]
    return SavedWork(task, record.options, Case(tuple(subjects)), labels=labels)


def _load_result(path: Path, labels: Sequence[SavedLabels] = ()) -> SavedWork:
    run, result, regions = load_run(path), None, None
    with suppress(InputError):  # run.json alone is enough to repeat the run
        result = load_result(path)
        regions = load_regions(run_path(path).parent, result, run.split)
    options = run.options.model_dump()
    return SavedWork(run.options.task, options, run.case, result, regions, labels, run.notes)
