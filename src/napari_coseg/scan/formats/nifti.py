"""NIfTI-1, NIfTI-2, Analyze and MGH, through nibabel."""

from __future__ import annotations

import gzip
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import Request, has_suffix, start_of, stem
from napari_coseg.scan.formats.patient import itk_default, squared
from napari_coseg.scan.grid import Grid, Header
from napari_coseg.scan.scan import Scan

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's unit code: metres, microns

# Copied to masks as they are. No text field is among them, since those can name the patient.
_GEOMETRY = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


def read(path: Path, request: Request) -> list[Scan]:
    image = _load(path)
    data = _values(image, path)
    affine, header, notes = _geometry(image, path)
    if not _is_sound(affine):
        raise InputError(f"The header of {path.name} gives its voxels no size. Export it again.")

    ndim = min(data.ndim, 3)
    times = data.shape[3] if data.ndim > 3 else 1
    if rgb := bool(data.dtype.names):
        data = structured_to_unstructured(data)
    width = math.prod(data.shape[ndim:])
    data = data.reshape(*data.shape[:ndim], *([width] if width > 1 else []))
    spacing = tuple(np.linalg.norm(affine[:3, :ndim], axis=0).tolist())
    grid = Grid(data.shape[:ndim], spacing, affine, "mm", header=header)
    fields: dict[str, Any] = {"metadata": {"time_points": times}, "rgb": rgb, "notes": notes}
    return [Scan.on(grid, data, -1 if width > 1 else None, **fields)]


def _geometry(image: Any, path: Path) -> tuple[np.ndarray, Header, tuple[str, ...]]:
    """The affine, the header for masks, and notes."""
    stored, affine = image.header, _completed(image.affine, len(image.shape))
    if not isinstance(stored, nib.Nifti1Header):
        # Analyze does not say which side is left, unless SPM has put a matrix beside it.
        if isinstance(stored, nib.AnalyzeHeader) and not _has_matrix(path):
            fields = _without_place(stored.get_zooms()[:3])
            return affine, Header(fields, unplaced=True), ()
        return affine, Header(), ()
    fields = {field: stored[field].tolist() for field in _GEOMETRY}
    sizes = np.abs(stored["pixdim"][1:4]).astype(float)
    aliases, notes = [stored.get_qform()] if fields["qform_code"] else [], []
    if fields["sform_code"] and not _is_sound(affine):
        affine = aliases[0] if aliases else affine
    elif fields["sform_code"]:
        steps = np.linalg.norm(affine[:3, :3], axis=0)
        aliases += [affine * [*sizes / steps, 1], squared(affine, 2)]
        long = np.array((*image.shape, 1, 1)[:3]) > 1
        if not np.allclose(steps[long], sizes[long], rtol=0.01) and (sizes[long] != 1).any():
            if bare := np.allclose(steps, 1, atol=1e-3):  # directions without a size
                affine, aliases = aliases[0], [affine, *aliases[1:]]
            used, other = (sizes, steps) if bare else (steps, sizes)
            notes.append(
                f"Its header gives two voxel sizes, in the sform and in pixdim. {_size_text(used)} "
                f"is used rather than {_size_text(other)}."
            )
    to_mm = np.diag([*[_MILLIMETRES.get(fields["xyzt_units"] % 8, 1.0)] * 3, 1])
    unplaced = not (fields["sform_code"] or fields["qform_code"])
    others = tuple(to_mm @ each for each in aliases if _is_sound(each))
    return to_mm @ affine, Header(fields, unplaced=unplaced, aliases=others), tuple(notes)


def _size_text(sizes: np.ndarray) -> str:
    return "×".join(f"{size:.3g}" for size in sizes)


def _has_matrix(path: Path) -> bool:
    return path.with_name(f"{stem(path)}.mat").exists()


def _completed(stored: np.ndarray, ndim: int) -> np.ndarray:
    """2D files may leave the third column empty."""
    affine = np.array(stored, float)
    if ndim == 2 and not affine[:3, 2].any():
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    return affine


def _is_sound(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.det(affine))


def _without_place(spacing: Sequence[float]) -> dict[str, Any]:
    """The fields of a header that gives a voxel size, but no left and right."""
    pixdim = [1.0, *map(float, spacing), *[1.0] * (7 - len(spacing))]
    return {"qform_code": 0, "sform_code": 0, "pixdim": pixdim, "xyzt_units": 2}


def _opened(path: str | Path) -> io.BufferedIOBase:
    """Whether a file is compressed shows in its first bytes; its name may be wrong."""
    compressed = start_of(path, 3) == b"\x1f\x8b\x08" and not has_suffix(path, (".img",))
    return gzip.open(path) if compressed else Path(path).open("rb")


def _load(path: Path) -> Any:
    if not has_suffix(path, (".nii", ".nii.gz")):
        return nib.load(path, mmap=False)
    with _opened(path) as file:
        second = nib.Nifti2Header.may_contain_header(file.read(540))
        kind = nib.Nifti2Image if second else nib.Nifti1Image
        return kind.from_file_map(kind.make_file_map({"image": file}), mmap=False)


def count_values(path: Path) -> int:
    return math.prod(_load(path).shape)


def _values(image: Any, path: Path) -> np.ndarray:
    """In the stored type, or float32 if scaled: nibabel's own default is float64."""
    proxy = image.dataobj
    require_memory(math.prod(proxy.shape) * 2 * proxy.dtype.itemsize, f"Reading {path.name}")
    with _opened(image.file_map["image"].filename or path) as file:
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
    affine, fields = grid.affine, grid.header.nifti
    if grid.header.columns_first:  # as every viewer indexes DICOM, NRRD and MHA
        order = list(range(grid.ndim))[::-1]
        values = values.transpose(*order, *range(grid.ndim, values.ndim))
        affine = affine[:, [*order, *range(grid.ndim, 4)]]
        if not grid.is_oriented and np.allclose(grid.affine, itk_default(grid.spacing, True)):
            fields = _without_place(grid.spacing[::-1])
    if grid.ndim == 2 and (values.ndim > 2 or grid.header.columns_first):
        values = values[:, :, np.newaxis]
    kind = nib.Nifti1Image if max(values.shape) < 2**15 else nib.Nifti2Image
    image = kind(values, None, dtype=values.dtype)
    if fields:
        for field, value in fields.items():
            image.header[field] = value
    else:
        image.header.set_qform(squared(affine, 2), "scanner")  # which ITK takes, for lack of shear
        image.header.set_sform(affine, "scanner")
        image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    return gzip.compress(content, compresslevel=1, mtime=0) if compress else content
