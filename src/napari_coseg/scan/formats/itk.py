"""NRRD and MetaImage, through SimpleITK."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats.patient import LPS_TO_RAS
from napari_coseg.scan.grid import Grid, Header
from napari_coseg.scan.scan import Scan


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    return reader


def count_values(path: Path) -> int:
    reader = _reader(path)
    reader.ReadImageInformation()
    return math.prod(reader.GetSize()) * reader.GetNumberOfComponents()


def read(path: Path) -> Scan:
    try:
        require_memory(8 * count_values(path), f"Reading {path.name}")
        image = _reader(path).Execute()
    except RuntimeError as error:  # its text begins with a path on ITK's build machine
        raise ValueError(str(error).strip().splitlines()[-1]) from None

    stored = image.GetDimension()
    ndim = min(stored, 3)
    steps = np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:ndim, :ndim] = steps[:ndim, :ndim][:, ::-1]
    affine[:ndim, 3] = image.GetOrigin()[:ndim]
    data = sitk.GetArrayFromImage(image)
    times = math.prod(image.GetSize()[3:])
    shape = image.GetSize()[:ndim][::-1]
    data = np.moveaxis(data.reshape(times, *shape, -1), 0, -2).reshape(*shape, -1)
    single = data.shape[-1] == 1
    spacing = image.GetSpacing()[:ndim][::-1]
    grid = Grid(shape, spacing, LPS_TO_RAS @ affine, "mm", header=Header(columns_first=True))
    data = data[..., 0] if single else data
    return Scan.on(grid, data, None if single else -1, metadata={"time_points": times})


def encode(values: np.ndarray, grid: Grid, suffix: str) -> bytes:
    """An NRRD or MHA file of `values`, which lie on `grid`, with any channels last."""
    assert grid.affine is not None
    steps = (LPS_TO_RAS @ grid.affine)[:3]
    order = list(range(grid.ndim))[::-1]
    if grid.header.columns_first:
        steps = steps[:, [*order, *range(grid.ndim, 4)]]
    else:
        values = values.transpose(*order, *range(grid.ndim, values.ndim))
    values = values if grid.ndim == 3 else values[np.newaxis]
    image = sitk.GetImageFromArray(values, isVector=values.ndim > 3)
    spacing = np.linalg.norm(steps[:, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((steps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(steps[:, 3].tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"image{suffix}")
        sitk.WriteImage(image, str(path), useCompression=True)
        return path.read_bytes()
