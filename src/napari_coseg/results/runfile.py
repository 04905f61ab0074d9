"""From a result to run.json, and from run.json to a case that can run again."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_coseg._base.atomic import finish_saves
from napari_coseg._base.errors import InputError
from napari_coseg._base.version import __version__
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results import masks
from napari_coseg.results.images import (
    PRIVATE_FILE,
    ImageReader,
    ImageWriter,
    blank_scan,
)
from napari_coseg.results.models import model_files, model_name, read_model
from napari_coseg.results.privacy import Location, inputs_by_role, without_names
from napari_coseg.results.record import (
    PRIVATE_OPTIONS,
    RUN_FILE,
    HistogramsRecord,
    InputsRecord,
    Outcome,
    PrivateRecord,
    RunRecord,
    SubjectRecord,
)
from napari_coseg.results.stored import OtherVersionWarning, computes_differently
from napari_coseg.results.tables import plain_unit
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.records import GridRecord
from napari_coseg.scan.units import size_unit
from napari_coseg.scan.write import encode_image


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A run's inputs, corrections and options. `cosegment(**saved.arguments)` repeats it."""

    case: Case
    options: CosegOptions
    split: bool = False
    version: str = __version__

    @property
    def notes(self) -> tuple[str, ...]:
        """What to tell whoever repeats it."""
        if not computes_differently(self.version):
            return ()
        return (
            f"This run was made by napari-coseg {self.version}. Version {__version__} computes "
            "differently, so repeating it can give other masks.",
        )

    @property
    def arguments(self) -> dict[str, Any]:
        for note in self.notes:
            warnings.warn(note, OtherVersionWarning, stacklevel=2)
        return {**self.case.arguments, "options": self.options}


def load_run(path: str | os.PathLike[str]) -> SavedRun:
    """Everything that a saved run was given. An input file that has changed since is refused.

    Parameters
    ----------
    path
        A run.json, or the result folder that holds one.

    Returns
    -------
    SavedRun
        Its `arguments` are those of `cosegment`, with the user's corrections.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment, save_result
    >>> result = cosegment(*brain_phantom_pair((48, 56))[:2])
    >>> _ = save_result(result, "first")
    >>> cosegment(**load_run("first").arguments).energy == result.energy
    True
    """
    path = run_path(path)
    record, folder = RunRecord.load(path), path.parent
    case = read_case(record, folder, excused=())
    if (folder / masks.image_name("residual", 0, case.scans[0])).exists():  # else run.json is alone
        saved = (masks.read_masks(folder, record, *each) for each in enumerate(case.subjects))
        case = case.with_corrections([each.corrections for each in saved])
    return SavedRun(case, record.chosen_options, record.split, record.software_version)


def load_options(path: str | os.PathLike[str]) -> CosegOptions:
    """The options of a run.json, or of the result folder that holds one."""
    return RunRecord.load(run_path(path)).chosen_options


def run_path(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    finish_saves(path if path.is_dir() else path.parent)
    return path / RUN_FILE if path.is_dir() else path


def read_case(record: RunRecord, folder: Path, excused: tuple[type[InputError], ...]) -> Case:
    """Blank scans stand in for those that fail with an `excused` error. A run excuses none."""
    reader = ImageReader(folder, record.private.paths)

    def subject(saved: SubjectRecord, name: str) -> Subject:
        try:
            scan = reader.rebuild(saved.image, name)
            features = tuple(reader.rebuild(each, f"feature of {name}") for each in saved.features)
        except excused:
            masks_of = folder.glob(f"{name[-1]}_foreground.*")
            # Version 1 recorded no grid, but its masks lie on the file's.
            grid = saved.grid or GridRecord.describe(as_scan(next(masks_of, folder / name)).grid)
            scan, features = blank_scan(grid, name), ()
        mask, seeds, outline = (
            masks.read_labels(reader.saved(file), scan) if file else None
            for file in (saved.mask, saved.seeds, saved.outline)
        )
        changes = saved.corrections and masks.read_corrections(
            reader.saved(saved.corrections), scan
        )
        mask, outline = (None if each is None else each != 0 for each in (mask, outline))
        return Subject(scan, mask, seeds, features, changes or None, outline=outline)

    inputs = record.inputs
    subjects = tuple(subject(each, f"image {n}") for n, each in enumerate(inputs.subjects, 1))
    references = []
    for number, each in enumerate(inputs.references, 1):
        with suppress(*excused):
            references.append(reader.reference(each, f"reference {number}", check=not excused))
    tokens = record.chosen_options.model_folder
    model = inputs.model and read_model(inputs.model, folder, tokens, required=not excused)
    return Case(subjects, tuple(references), model)


def shared_notes(result: CosegResult) -> tuple[str, ...]:
    """The run's notes, fit for files that get passed on."""
    roles = inputs_by_role(result.case)
    if folder := result.options.model_folder:
        roles["the model folder"] = Path(folder)
    return tuple(without_names(note, roles) for note in result.notes)


def encode_run(result: CosegResult, folder: Path, split: bool) -> dict[str, bytes]:
    """run.json and, before it, the files that it refers to, by relative name."""
    writer, files = ImageWriter(), {}

    def subject(index: int, given: Subject) -> SubjectRecord:
        scan, number = given.scan, index + 1
        record = SubjectRecord(
            image=writer.describe(scan, f"image{number}"),
            grid=GridRecord.describe(scan.grid),
            features=[
                writer.describe(each, f"features{number}_{n}")
                for n, each in enumerate(given.features, 1)
            ],
        )
        changes = given.corrections.marks if given.corrections else None
        inputs = {"mask": given.mask, "seeds": given.seeds, "outline": given.outline}
        for kind, labels in {**inputs, "corrections": changes}.items():
            if labels is not None:
                name = masks.input_name(kind, index, scan)
                files[name] = encode_image(name, labels, scan)
                setattr(record, kind, name)
        return record

    case = result.case
    inputs = InputsRecord(
        subjects=[subject(*each) for each in enumerate(case.subjects)],
        references=[
            writer.reference(each, f"reference_{n}") for n, each in enumerate(case.references, 1)
        ],
        model=case.model and model_name(case.model),
    )
    files |= model_files(case.model, folder) if case.model else {}
    derived = ("edited", "gap", "inconsistent_share", "residual_volume")
    record = RunRecord(
        **{name: getattr(result, name) for name in (*Outcome.model_fields, *derived)},
        software_version=result.version,
        options=result.options.model_dump(exclude=PRIVATE_OPTIONS),
        split=split,
        units=tuple(plain_unit(size_unit(scan.unit, scan.ndim)) for scan in result.scans),
        notes=shared_notes(result),
        inputs=inputs,
        histograms=HistogramsRecord(**vars(result.histograms)),
    )
    private = PrivateRecord(
        paths=[Location.of(path, folder) for path in writer.paths],
        options=result.options.model_dump(include=PRIVATE_OPTIONS, exclude_defaults=True),
    )
    if private.paths or private.options:
        files[PRIVATE_FILE] = private.encode()
    return {**writer.copies, **files, RUN_FILE: record.encode()}
