"""A result as a folder of files, and back."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.atomic import refuse_existing, require_writable, write_files
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.histograms import Histograms
from napari_coseg.coseg.result import CosegResult
from napari_coseg.pair.solution import Pair
from napari_coseg.results.overlays import lambda_curve_png, overlay_png
from napari_coseg.results.recipes import INPUTS
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.runfile import (
    RUN_FILE,
    encode_run,
    load_run,
    naming_faults,
    read_json,
    run_path,
)
from napari_coseg.scan.inputs import as_labels, as_scan, on_grid_of
from napari_coseg.scan.write import default_suffix, encode_image

MASKS = ("foreground", "residual", "inconsistent")
OVERLAY_FILE, REGIONS_FILE, CURVE_FILE = "overlay.png", "regions.csv", "lambda_curve.png"

_IMAGES = [f"{n}_{kind}" for n in (1, 2) for kind in (*MASKS, "regions", "analysed", "aligned")]
_IMAGES += [f"{INPUTS}/{kind}{n}" for n in (1, 2) for kind in ("mask", "seeds")]
_COPIES = ("image[12].npz", "features[12]_[0-9]*.npz", "reference_[0-9]*.npz")


def result_files(folder: Path) -> list[Path]:
    """The files in `folder` that belong to a saved result."""
    names = [RUN_FILE, REGIONS_FILE, OVERLAY_FILE, CURVE_FILE]
    names += [name + suffix for name in _IMAGES for suffix in (".nii.gz", ".tif")]
    copies = [path for pattern in _COPIES for path in (folder / INPUTS).glob(pattern)]
    return [folder / name for name in names if os.path.lexists(folder / name)] + copies


def check_output(folder: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Raise what `save_result` would, so that no work is done in vain."""
    folder = Path(folder).expanduser()
    require_writable(folder)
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

    Parameters
    ----------
    result
        From `cosegment`, or from `with_edits` after the user has painted.
    overwrite
        Replace an earlier result in `folder`. Without it, `OutputExistsError` is raised.
    split
        Part touching regions in the table, and write their numbers as `{1,2}_regions`.
    regions
        The reviewed table, in place of `find_regions(result, split)`. What it lacks is rejected,
        and leaves the saved masks.
    """
    folder = Path(folder).expanduser()
    check_output(folder, overwrite)
    if regions is None:
        regions = find_regions(result, split)
    else:
        result = with_edits(result, findings=regions.findings)
    files = {}
    for kind, pair in _images(result, regions).items():
        for number, (values, scan) in enumerate(zip(pair, result.scans), 1):
            name = f"{number}_{kind}{default_suffix(scan)}"
            files[name] = encode_image(name, values, scan)
    files[REGIONS_FILE] = regions.to_csv()
    files[OVERLAY_FILE] = overlay_png(result, regions)
    if result.lambda_curve:
        files[CURVE_FILE] = lambda_curve_png(result.lambda_curve)
    files |= encode_run(result, folder, regions.split)  # last: it marks a whole result
    contents = {folder / name: content for name, content in files.items()}
    earlier = result_files(folder)
    write_files(contents, overwrite)
    for path in set(earlier) - set(contents):
        path.unlink()
    return list(contents)


def _images(result: CosegResult, regions: Regions) -> dict[str, Pair[np.ndarray]]:
    images = {kind: getattr(result, kind) for kind in MASKS}
    if regions.split:
        images["regions"] = regions.labels
    if result.aligned is not None:
        images |= {"analysed": result.masks, "aligned": result.aligned}
    return images


def load_result(folder: str | os.PathLike[str]) -> CosegResult:
    """A saved result with its scans, as the files now are. Nothing is computed again."""
    path = run_path(folder)
    run, record = load_run(path), read_json(path)

    def saved(kind: str) -> list[tuple[Path, Any]]:
        names = (f"{n}_{kind}{default_suffix(scan)}" for n, scan in enumerate(run.case.scans, 1))
        return [(path.parent / name, scan) for name, scan in zip(names, run.case.scans)]

    masks: dict[str, Any] = {
        kind: tuple(as_labels(file, scan, file.name) != 0 for file, scan in saved(kind))
        for kind in MASKS
    }
    aligned: Any = tuple(
        on_grid_of(as_scan(file), scan, file.name)[0]
        for file, scan in saved("aligned")
        if file.exists()
    )
    with naming_faults(path):
        histograms = record["histograms"]
        curves = (np.array(histograms[key], float) for key in ("centres", "before", "after"))
        scalars = ("energy", "lower_bound", "roof_bound", "roof_exact", "edited")
        return CosegResult(
            **masks,
            **{name: record[name] for name in scalars},
            masks=tuple(map(np.logical_or, masks["foreground"], masks["residual"])),  # type: ignore[arg-type]
            case=run.case,
            options=run.options,
            histograms=Histograms(histograms["quantity"], *curves),
            non_finite=tuple(record["non_finite"]),
            aligned=aligned or None,
            lambda_curve=tuple(map(tuple, record["lambda_curve"])),
            notes=tuple(record["notes"]),
        )
