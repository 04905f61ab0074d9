"""A result as a folder of files, and back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from napari_coseg._base.atomic import refuse_existing, refuse_inputs, require_writable, write_files
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.histograms import Histograms
from napari_coseg.coseg.result import CosegResult, array_pair
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.pair.solution import Pair
from napari_coseg.results import masks
from napari_coseg.results.images import INPUTS, NO_PRIVATE_FILE, PRIVATE_FILE, is_blank
from napari_coseg.results.measurements import regions_csv
from napari_coseg.results.overlays import lambda_curve_png, overlay_png
from napari_coseg.results.privacy import input_paths, inputs_by_role
from napari_coseg.results.record import RUN_FILE, Outcome, RunRecord
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.runfile import encode_run, read_case, read_masks, run_path
from napari_coseg.scan.inputs import as_scan, on_grid_of
from napari_coseg.scan.write import encode_image

MASKS = ("foreground", "residual", "inconsistent")
OVERLAY_FILE, REGIONS_FILE, CURVE_FILE = "overlay.png", "regions.csv", "lambda_curve.png"
COHORT_FILE = "cohort.json"

_KINDS = (*MASKS, "regions", "analysed", "aligned", "score")
_INPUT_KINDS = ("mask", "seeds", "corrections", "automatic")
_IMAGES = [f"{n}_{kind}" for n in (1, 2) for kind in _KINDS]
_IMAGES += [f"{INPUTS}/{kind}{n}" for n in (1, 2) for kind in _INPUT_KINDS]
_COPIES = ("image[12].npz", "features[12]_[0-9]*.npz", "reference_[0-9]*.npz")


def result_files(folder: Path) -> list[Path]:
    """The files in `folder` that belong to a saved result."""
    names = [RUN_FILE, PRIVATE_FILE, REGIONS_FILE, OVERLAY_FILE, CURVE_FILE]
    names += [name + suffix for name in _IMAGES for suffix in (".nii.gz", ".tif")]
    copies = [path for pattern in _COPIES for path in (folder / INPUTS).glob(pattern)]
    return [folder / name for name in names if os.path.lexists(folder / name)] + copies


def check_output(
    folder: str | os.PathLike[str],
    overwrite: bool = False,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> None:
    """Raise what `save_result` would, so that no work is done in vain. `inputs` are protected."""
    folder = Path(folder).expanduser()
    require_writable(folder)
    if (folder / COHORT_FILE).exists():  # whose key and table of regions have a result's names
        raise InputError(f"{folder} holds a batch. Choose another folder, or one inside it.")
    refuse_inputs(result_files(folder), inputs)
    if not overwrite:
        refuse_existing(result_files(folder))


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
    folder = Path(folder).expanduser()
    check_output(folder, overwrite, input_paths(inputs_by_role(result.case).values()))
    if regions is None:
        regions = find_regions(result, split)
    else:
        result = with_edits(result, findings=regions.findings)
    run = encode_run(result, folder, regions.split)
    files = {
        name: encode_image(name, values, scan)
        for index, scan in enumerate(result.case.scans)
        for name, values in _images(result, regions, index)
    }
    files[REGIONS_FILE] = regions_csv(result, regions)
    files[OVERLAY_FILE] = overlay_png(result, regions)
    if result.lambda_curve:
        files[CURVE_FILE] = lambda_curve_png(result.lambda_curve)
    files |= run  # run.json is the last, since it marks a whole result
    contents = {folder / name: content for name, content in files.items()}
    write_files(contents, overwrite, remove=result_files(folder))
    return list(contents)


def _images(result: CosegResult, regions: Regions, index: int) -> Iterator[tuple[str, np.ndarray]]:
    scan = result.scans[index]
    images = {kind: getattr(result, kind)[index] for kind in MASKS}
    if regions.split:
        images["regions"] = regions.labels[index]
    if result.aligned is not None:
        images |= {"analysed": result.masks[index], "aligned": result.aligned[index]}
    if result.score is not None:
        images["score"] = masks.compact_score(result.score[index])
    yield from ((masks.image_name(kind, index, scan), each) for kind, each in images.items())
    yield masks.input_name("automatic", index, scan), masks.automatic_labels(result, index)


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
    path = run_path(folder)
    record, folder = RunRecord.load(path), path.parent
    case, options = read_case(record, folder, to_run=False), record.chosen_options
    saved = read_masks(record, folder, case)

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
    automatic = CosegResult(
        **{name: getattr(record, name) for name in Outcome.model_fields},
        foreground=foreground,
        residual=residual,
        inconsistent=array_pair([each != 0 for each in images("inconsistent", True) or ()]),
        masks=array_pair([each.analysed for each in saved]),
        score=images("score"),
        aligned=images("aligned"),
        case=case.with_corrections(None),
        options=options,
        histograms=Histograms(**dict(record.histograms)),
        version=record.software_version,
        notes=(*notes, *[NO_PRIVATE_FILE] * any(map(is_blank, case.scans))),
    )
    return automatic.corrected([each.corrections for each in saved])
