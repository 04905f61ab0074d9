"""A result as a folder of files, and back."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.histograms import Histograms
from napari_coseg.coseg.result import CosegResult, array_pair
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.pair.solution import Pair
from napari_coseg.results import masks
from napari_coseg.results.images import (
    INPUTS,
    NO_PRIVATE_FILE,
    PRIVATE_FILE,
    PathsWithheld,
    is_blank,
)
from napari_coseg.results.measurements import regions_csv
from napari_coseg.results.models import MODEL_FILES
from napari_coseg.results.overlays import lambda_curve_png, overlay_png
from napari_coseg.results.privacy import case_paths, without_face
from napari_coseg.results.record import RUN_FILE, Outcome, RunRecord
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.runfile import encode_run, read_case, run_path
from napari_coseg.scan.inputs import as_scan, on_grid_of
from napari_coseg.scan.write import encode_image

MASKS = ("foreground", "residual", "inconsistent")
OVERLAY_FILE, REGIONS_FILE, CURVE_FILE = "overlay.png", "regions.csv", "lambda_curve.png"
COHORT_FILE = "cohort.json"

_INPUT_MASKS = [
    f"{INPUTS}/{kind}[12]" for kind in ("mask", "seeds", "outline", "corrections", "automatic")
]
_OTHER_IMAGES = ("[12]_score", "[12]_classes", f"{INPUTS}/classes[12]")
_COPIES = ("image[12]", "features[12]_[0-9]*", "reference_[0-9]*")
_KINDS = (*MASKS, "regions", "analysed", "aligned")
MASK_FILES = [f"{n}_{kind}{end}" for n in (1, 2) for kind in _KINDS for end in (".nii.gz", ".tif")]
RESULT_FILES = (
    *(RUN_FILE, PRIVATE_FILE, REGIONS_FILE, OVERLAY_FILE, CURVE_FILE, MODEL_FILES, *MASK_FILES),
    *(f"{name}{end}" for name in (*_OTHER_IMAGES, *_INPUT_MASKS) for end in (".nii.gz", ".tif")),
    *(f"{INPUTS}/{start}{name}.npz" for start in ("", "private_") for name in _COPIES),
)


def result_folder(folder: str | os.PathLike[str]) -> OutputFolder:
    folder = Path(folder).expanduser()
    if (folder / COHORT_FILE).exists():  # whose key and table of regions have a result's names
        raise InputError(f"{folder} holds a batch. Choose another folder, or one inside it.")
    return OutputFolder(folder, RESULT_FILES)


def save_result(
    result: CosegResult,
    folder: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    split: bool = False,
    regions: Regions | None = None,
) -> list[Path]:
    """Write the masks on their source files' grids, regions.csv, overlay.png and run.json.

    Either every file is written or none is. Only private_inputs.json holds the inputs' paths.

    Parameters
    ----------
    result
        From `cosegment`, or from `with_edits` after the user has painted.
    folder
        Made if need be.
    overwrite
        Replace an earlier result in `folder`. Without it, `OutputExistsError` is raised.
    split
        Part touching regions in the table, and write their numbers as `{1,2}_regions`.
    regions
        The reviewed table, in place of `find_regions(result, split)`. What it lacks is rejected,
        and leaves the saved masks.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> save_result(cosegment(*brain_phantom_pair((48, 56))[:2]), "out")[-1].name
    'run.json'
    """
    output, inputs = result_folder(folder), case_paths(result.case)
    output.check(overwrite, inputs)
    if regions is None:
        regions = find_regions(result, split)
    else:
        result = with_edits(result, findings=regions.findings)
    return output.write(encode_result(result, regions, output.path), overwrite, inputs)


def encode_result(result: CosegResult, regions: Regions, folder: Path) -> dict[str, bytes]:
    """A result's files for `folder`, by relative name. `regions` must be its findings."""
    run = encode_run(result, folder, regions.split)
    files: dict[str, bytes] = {}
    for index, scan in enumerate(result.case.scans):
        images = {kind: getattr(result, kind)[index] for kind in MASKS}
        if result.aligned is not None:
            aligned = without_face(result.aligned[index], result.masks[index], scan)
            images |= {"analysed": result.masks[index], "aligned": aligned}
        if result.score is not None:
            images["score"] = masks.compact_score(result.score[index])
        named = {masks.image_name(kind, index, scan): each for kind, each in images.items()}
        named[masks.input_name("automatic", index, scan)] = masks.automatic_labels(result, index)
        if (classes := result.automatic.classes) is not None:
            named[masks.input_name("classes", index, scan)] = classes[index]
        files |= {name: encode_image(name, values, scan) for name, values in named.items()}
    if result.lambda_curve:
        files[CURVE_FILE] = lambda_curve_png(result.lambda_curve)
    return files | encode_measured(result, regions) | run


def encode_measured(result: CosegResult, regions: Regions) -> dict[str, bytes]:
    """The files that follow from the masks, and so go out of date if those are edited elsewhere."""
    files = {REGIONS_FILE: regions_csv(result, regions)}
    drawn = any(a.max() > b.max() for a, b in zip(regions.labels, regions.automatic or ()))
    numbered = regions.split or drawn or result.task.finds_foreground
    for kind, images in ("regions", numbered and regions.labels), ("classes", result.classes):
        for index, (scan, values) in enumerate(zip(result.case.scans, images or ())):
            name = masks.image_name(kind, index, scan)
            files[name] = encode_image(name, values, scan)
    return files | {OVERLAY_FILE: overlay_png(result, regions)}


def load_result(folder: str | os.PathLike[str]) -> CosegResult:
    """A saved result with its scans, as the files now are. Nothing is computed again.

    Parameters
    ----------
    folder
        What `save_result` wrote, or its run.json. Without private_inputs.json the scans are blank.

    Returns
    -------
    CosegResult
        With its `corrections`, which include what other programs have changed in the masks.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> result = cosegment(*brain_phantom_pair((48, 56))[:2])
    >>> _ = save_result(result, "kept")
    >>> load_result("kept").residual_volume == result.residual_volume
    True
    """
    return read_result(run_path(folder), PathsWithheld)


def load_regions(folder: Path, result: CosegResult, split: bool) -> Regions:
    """`find_regions` for a loaded result, under the numbers in its folder's table."""
    files = [folder / masks.image_name("regions", *each) for each in enumerate(result.case.scans)]
    if not all(map(Path.exists, files)):
        return find_regions(result, split)
    labels = array_pair(list(map(masks.read_labels, files, result.case.scans)))
    return find_regions(result, split, Regions(labels, (), split))


def read_result(path: Path, excused: type[InputError] = InputError) -> CosegResult:
    """`load_result` of a run.json. By default any scan that cannot be had is blank."""
    record, folder = RunRecord.load(path), path.parent
    case, options = read_case(record, folder, (excused,)), record.chosen_options
    saved = [masks.read_masks(folder, record, *each) for each in enumerate(case.subjects)]

    def images(kind: str, required: bool = False) -> Pair[np.ndarray] | None:
        files = [folder / masks.image_name(kind, *each) for each in enumerate(case.scans)]
        if not required and not all(map(Path.exists, files)):
            return None
        return array_pair(
            [on_grid_of(as_scan(file), scan, file.name)[0] for file, scan in zip(files, case.scans)]
        )

    found = array_pair([each.found for each in saved])
    rest = array_pair([each.analysed & ~each.found for each in saved])
    foreground, residual = (found, rest) if TASKS[options.task].finds_foreground else (rest, found)
    notes = [*record.notes, *[masks.OUTLINE_KEPT] * any(each.pinned for each in saved)]
    classes = [
        masks.read_labels(folder / masks.input_name("classes", index, scan), scan)
        for index, scan in enumerate(case.scans if record.class_names else ())
    ]
    automatic = CosegResult(
        **{name: getattr(record, name) for name in Outcome.model_fields},
        foreground=foreground,
        residual=residual,
        inconsistent=array_pair([each != 0 for each in images("inconsistent", True) or ()]),
        masks=array_pair([each.analysed for each in saved]),
        classes=array_pair(classes) if classes else None,
        score=images("score"),
        aligned=images("aligned"),
        case=case.with_corrections(None),
        options=options,
        histograms=Histograms(**dict(record.histograms)),
        version=record.software_version,
        notes=(*notes, *[NO_PRIVATE_FILE] * any(map(is_blank, case.scans))),
    )
    return automatic.corrected([each.corrections for each in saved])
