"""A result in other programs' formats. A new format is a function and a row of `EXPORTS`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from napari_coseg._base.atomic import OutputFolder
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.masks import image_name
from napari_coseg.results.outlines import geojson_files, imagej_files
from napari_coseg.results.privacy import case_paths
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.standard import standard_files
from napari_coseg.results.tables import rows_csv
from napari_coseg.results.tumour import PARTS, tumour_measures, tumour_parts
from napari_coseg.scan.formats.segment import Segment
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import encode_dicom_seg, encode_image, encode_seg_nrrd

Files = dict[str, bytes]

_COLOURS = (213, 94, 0), (0, 114, 178), (0, 158, 115), (240, 228, 66), (204, 121, 167)


def export(
    result: CosegResult,
    folder: str | os.PathLike[str],
    *formats: str,
    regions: Regions | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the findings, with any corrections, for another program.

    Parameters
    ----------
    result
        From `cosegment`, `load_result` or `with_edits`.
    folder
        Made if need be. It may hold the saved result.
    *formats
        "seg-nrrd" (3D Slicer), "dicom-seg", "mni", "geojson" (QuPath), "imagej" or "tumour-parts".
        With the last, the first two hold the parts as their segments.
    regions
        The numbered regions, in place of `find_regions(result)`.
    overwrite
        Whether existing files may be replaced.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> export(cosegment(brain_phantom_pair((54, 64, 48)).patient), "out", "seg-nrrd")[0].name
    '1_findings.seg.nrrd'
    """
    if not formats or not EXPORTS.keys() >= set(formats):
        raise InputError(f"Cannot export as {formats}. Choose from {', '.join(EXPORTS)}.")
    exported = _Exported(result, regions or find_regions(result), "tumour-parts" in formats)
    files = {name: each for kind in formats for name, each in EXPORTS[kind][1](exported).items()}
    return OutputFolder(Path(folder).expanduser()).write(files, overwrite, case_paths(result.case))


class _Exported:
    def __init__(self, result: CosegResult, regions: Regions, in_parts: bool) -> None:
        self.result, self.regions = result, regions
        self.parts = tumour_parts(result) if in_parts else np.empty(0)

    def segments(self) -> Iterator[tuple[int, tuple[np.ndarray, Scan, Sequence[Segment]]]]:
        """Each image's number, labels, scan, and what its labels from 1 stand for."""
        result = self.result
        for index, scan in enumerate(result.case.scans):
            names = result.class_names or [result.words.findings[index].capitalize()]
            segments = [Segment(x, _COLOURS[n % len(_COLOURS)]) for n, x in enumerate(names)]
            labels = (result.classes or result.findings)[index].astype(np.uint8)
            if self.parts.size and index == 0:
                yield 1, (self.parts, scan, PARTS)
            elif index == 0 or labels.any() or not result.task.takes_references:
                yield index + 1, (labels, scan, segments)

    def seg_nrrd(self) -> Files:
        return {f"{n}_findings.seg.nrrd": encode_seg_nrrd(*rest) for n, rest in self.segments()}

    def dicom_seg(self) -> Files:
        return {f"{n}_private_seg.dcm": encode_dicom_seg(*rest) for n, rest in self.segments()}

    def tumour(self) -> Files:
        scan = self.result.scans[0]
        name, row = image_name("parts", 0, scan), tumour_measures(self.parts, scan)
        return {name: encode_image(name, self.parts, scan), "tumour.csv": rows_csv([*row], [row])}

    def mni(self) -> Files:
        placed = [n for n, each in enumerate(self.result.to_atlas, 1) if each is not None] or [1]
        return {k: x for n in placed for k, x in standard_files(self.result, n).items()}


#: For each format, what the menu calls it and what makes its files.
EXPORTS: dict[str, tuple[str, Callable[[_Exported], Files]]] = {
    "seg-nrrd": ("Segments for 3D Slicer", _Exported.seg_nrrd),
    "dicom-seg": ("DICOM SEG, with the patient's details", _Exported.dicom_seg),
    "mni": ("Findings in MNI space", _Exported.mni),
    "tumour-parts": ("Tumour parts and RANO diameters", _Exported.tumour),
    "geojson": ("Outlines for QuPath", lambda it: geojson_files(it.result, it.regions)),
    "imagej": ("ImageJ ROIs", lambda it: imagej_files(it.result, it.regions)),
}
