"""NIfTI-1, NIfTI-2, Analyze and MGH, through nibabel."""

from __future__ import annotations

import gzip
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import has_suffix
from napari_coseg.scan.grid import Grid, Header
from napari_coseg.scan.scan import Scan

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's unit code: metres, microns

# Copied to masks as they are. No text field is among them, since those can name the patient.
_GEOMETRY = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


def read(path: Path) -> Scan:
    image = _load(path)
    data = _values(image, path)
    affine = np.array(image.affine, float)
    header = Header()
    if isinstance(image.header, nib.Nifti1Header):
        fields = {field: image.header[field].tolist() for field in _GEOMETRY}
        header = Header(fields, unplaced=not (fields["sform_code"] or fields["qform_code"]))
        affine[:3] *= _MILLIMETRES.get(int(image.header["xyzt_units"]) % 8, 1.0)
    if data.ndim == 2 and not affine[:3, 2].any():
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    if not (np.isfinite(affine).all() and np.linalg.det(affine)):
        raise ValueError("its header gives the voxels no size")

    ndim = min(data.ndim, 3)
    times = data.shape[3] if data.ndim > 3 else 1
    if rgb := bool(data.dtype.names):
        data = structured_to_unstructured(data)
    width = math.prod(data.shape[ndim:])
    data = data.reshape(*data.shape[:ndim], *([width] if width > 1 else []))
    spacing = tuple(np.linalg.norm(affine[:3, :ndim], axis=0).tolist())
    grid = Grid(data.shape[:ndim], spacing, affine, "mm", header=header)
    return Scan.on(grid, data, -1 if width > 1 else None, metadata={"time_points": times}, rgb=rgb)


def _load(path: Path) -> Any:
    if not has_suffix(path, (".nii", ".nii.gz")):
        return nib.load(path, mmap=False)
    with ImageOpener(str(path)) as file:  # nib.load would look for "a.Nii" under another name
        second = nib.Nifti2Header.may_contain_header(file.read(540))
    kind = nib.Nifti2Image if second else nib.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": str(path)}), mmap=False)


def count_values(path: Path) -> int:
    return math.prod(_load(path).shape)


def _values(image: Any, path: Path) -> np.ndarray:
    """In the stored type, or float32 if scaled: nibabel's own default is float64."""
    proxy = image.dataobj
    require_memory(math.prod(proxy.shape) * 2 * proxy.dtype.itemsize, f"Reading {path.name}")
    with ImageOpener(proxy.file_like) as file:
        data = ArrayProxy(file, (proxy.shape, proxy.dtype, proxy.offset), mmap=False).get_unscaled()
        file.read()  # gzip tests its checksum only at the end
    data = data.astype(data.dtype.newbyteorder("="), copy=False)
    if (proxy.slope, proxy.inter) == (1, 0):
        return data
    data = data.astype(np.result_type(data.dtype, np.float32), copy=False)
    return data * float(proxy.slope) + float(proxy.inter)


def encode(values: np.ndarray, grid: Grid, compress: bool) -> bytes:
    """A NIfTI file of `values`, which lie on `grid`, with any channels last."""
    assert grid.affine is not None
    affine = grid.affine
    if grid.header.columns_first:  # as every viewer indexes DICOM, NRRD and MHA
        order = list(range(grid.ndim))[::-1]
        values = values.transpose(*order, *range(grid.ndim, values.ndim))
        affine = affine[:, [*order, *range(grid.ndim, 4)]]
    if grid.ndim == 2 and (values.ndim > 2 or grid.header.columns_first):
        values = values[:, :, np.newaxis]
    kind = nib.Nifti1Image if max(values.shape) < 2**15 else nib.Nifti2Image
    image = kind(values, None, dtype=values.dtype)
    if grid.header.nifti:
        for field, value in grid.header.nifti.items():
            image.header[field] = value
    else:
        image.header.set_qform(affine, "scanner")
        image.header.set_sform(affine, "scanner")
        image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    return gzip.compress(content, compresslevel=1, mtime=0) if compress else content
