"""Single masks, label images and images, written on the grid of the file they came from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from napari_coseg._base.atomic import write_file
from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.scan import formats
from napari_coseg.scan.formats.segment import Segment
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage, with_affine

WRITABLE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha", ".tif", ".tiff", ".png")


def default_suffix(scan: Scan) -> str:
    """`.nii.gz` for a medical scan, else `.tif`."""
    return ".tif" if scan.affine is None else ".nii.gz"


def write_image(
    path: str | os.PathLike[str], values: np.ndarray, scan: Scan, *, overwrite: bool = False
) -> Path:
    """Save a mask, labels or an image so that it overlays `scan`'s file voxel for voxel.

    Parameters
    ----------
    path
        Its suffix chooses the format: .nii.gz, .nii, .nrrd, .mha, .tif or .png.
    values
        Of `scan.shape`, or of `scan.data.shape` if it has channels.
    scan
        What the values were made from. Only the geometry of its file's header is carried over.
    overwrite
        Whether an existing file may be replaced.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> scan = as_scan(np.arange(30).reshape(5, 6))
    >>> write_image("mask.tif", scan.data > 9, scan).name
    'mask.tif'
    """
    path = Path(path).expanduser()
    write_file(path, encode_image(path.name, values, scan), overwrite)
    return path


def write_layer(path: str | os.PathLike[str], data: Any, settings: dict[str, Any]) -> Path:
    """`write_image` for what napari hands to a writer. Its dialog has asked about replacing."""
    layer = SimpleNamespace(**{"name": "layer", "rgb": False, **settings, "data": data})
    count = len((data[0] if settings.get("multiscale") else data).shape) - layer.rgb
    layer.scale = settings.get("scale", np.ones(count))
    layer.translate = settings.get("translate", np.zeros(count))
    linear = np.asarray(settings.get("rotate", np.eye(count))) @ np.diag(layer.scale)
    affine = np.asarray(settings.get("affine", np.eye(count + 1)))
    layer.data_to_world = lambda point: (affine @ [*linear @ point + layer.translate, 1])[:-1]
    scan = as_scan(layer)
    return write_image(path, scan.data, scan, overwrite=True)


def encode_image(name: str, values: np.ndarray, scan: Scan) -> bytes:
    """The bytes that `write_image` would put in a file called `name`."""
    check_suffix(name)
    values, grid = _on_source(np.asarray(values), scan), scan.grid.source
    rgb = scan.rgb and values.ndim > grid.ndim
    if formats.has_suffix(name, formats.TIFF_SUFFIXES):
        from napari_coseg.scan.formats import tiff

        return tiff.encode(values, grid, rgb)
    if formats.has_suffix(name, (".png",)):
        from napari_coseg.scan.formats import picture

        fits = values.dtype == np.uint8 if rgb else values.dtype.char in "BH" and values.ndim == 2
        if grid.ndim == 3 or not fits:
            raise InputError(
                f"{name}: PNG holds only 8- or 16-bit 2D images. Save as .tif instead."
            )
        return picture.encode(values)
    if formats.has_suffix(name, formats.ITK_SUFFIXES):
        from napari_coseg.scan.formats import itk

        return itk.encode(values, with_affine(grid), Path(name).suffix.lower())
    from napari_coseg.scan.formats import nifti

    return nifti.encode(values, with_affine(grid), compress=formats.has_suffix(name, (".gz",)))


def encode_seg_nrrd(labels: np.ndarray, scan: Scan, segments: Sequence[Segment]) -> bytes:
    """3D Slicer's segmentation file, in which `segments` name the labels from 1."""
    from napari_coseg.scan.formats import itk

    fields = {"Segmentation_SourceRepresentation": "Binary labelmap"}
    for number, each in enumerate(segments, 1):
        colour = " ".join(f"{part / 255:.4g}" for part in each.colour)
        own = {"ID": f"Segment_{number}", "Name": " ".join(each.name.split()), "Color": colour}
        own |= {"LabelValue": str(number), "Layer": "0"}
        fields |= {f"Segment{number - 1}_{key}": value for key, value in own.items()}
    return itk.encode(_on_source(labels, scan), with_affine(scan.grid.source), ".nrrd", fields)


def encode_dicom_seg(labels: np.ndarray, scan: Scan, segments: Sequence[Segment]) -> bytes:
    """A DICOM SEG that refers to the scan's series, and so holds the patient's details."""
    from napari_coseg.scan.formats import dicom, dicom_seg

    source = lineage(scan)[-1]
    while source.origin.parts:  # its grid is that of its first channel
        source = lineage(source.origin.parts[0])[-1]
    path, file = source.path, source.origin.file
    if not (path and file and path.exists() and formats.kind_of(path) == "dicom"):
        raise InputError(
            f"A DICOM SEG refers to its source series, but {scan.name} was not read from DICOM "
            "files that are at hand. Run on the series itself, or export seg-nrrd."
        )
    frames, values = dicom.source_frames(path, file.series), _on_source(labels, scan)
    return dicom_seg.encode(values.reshape(len(frames), *frames[0].shape), frames, segments)


def check_suffix(name: str) -> None:
    if not formats.has_suffix(name, WRITABLE_SUFFIXES):
        raise InputError(f"{name} cannot be written. End it in {', '.join(WRITABLE_SUFFIXES)}.")


def _on_source(values: np.ndarray, scan: Scan) -> np.ndarray:
    """In a type that every viewer reads, on the source's grid, with any channels last."""
    if values.shape not in (scan.shape, scan.data.shape):
        raise InputError(
            f"The array to save is {shape_text(values.shape)}, but {scan.name} is "
            f"{shape_text(scan.shape)}. Save it with the scan that it was made from."
        )
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    elif values.dtype.kind == "f" and values.dtype.itemsize < 4:
        values = values.astype(np.float32)
    elif values.dtype.kind in "iu" and values.dtype.itemsize > 2:
        for kind in (np.uint8, np.uint16, np.int32):
            if np.iinfo(kind).min <= values.min() and values.max() <= np.iinfo(kind).max:
                values = values.astype(kind)
                break
    if values.shape == scan.shape:
        return scan.grid.put_back(values)
    return np.moveaxis(scan.grid.put_back(replace(scan, data=values).channels), 0, -1)
