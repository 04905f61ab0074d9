"""What other napari readers leave behind, fetched from the file that a layer was opened from."""

from __future__ import annotations

import itertools
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.scan import formats
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import view_scan

if TYPE_CHECKING:
    from napari_coseg.scan.formats.layout import Layout

_MEDICAL = formats.NIFTI_SUFFIXES + formats.ITK_SUFFIXES + formats.DICOM_SUFFIXES


def _opened_from(layer: Any, suffixes: tuple[str, ...]) -> Path | None:
    path = getattr(getattr(layer, "source", None), "path", None)
    return (
        Path(path) if path and formats.has_suffix(path, suffixes) and Path(path).is_file() else None
    )


def tiff_layout(layer: Any, shape: tuple[int, ...]) -> Layout | None:
    """The voxel size and axis roles, which napari's own TIFF reader drops."""
    if (path := _opened_from(layer, formats.TIFF_SUFFIXES)) is None:
        return None
    from napari_coseg.scan.formats.tiff import read_layout

    if formats.kind_of(path) != "tiff":
        return None
    layout = read_layout(path)
    return layout if layout.shape == tuple(shape) else None


def medical_view(layer: Any, data: Any) -> Scan | None:
    """The view of the layer's medical file that has the layer's values, if there is one.

    Each reader turns volumes its own way, so the values have to tell which way this one did.
    """
    path = _opened_from(layer, _MEDICAL)
    if path is None or not isinstance(data, np.ndarray):
        return None
    file = _read(path, path.stat().st_mtime_ns)
    if file is None or file.channel_axis is not None or sorted(file.shape) != sorted(data.shape):
        return None
    sparse = (slice(None, None, 5),) * file.ndim
    for steps in itertools.product((1, -1), repeat=file.ndim):
        for axes in itertools.permutations(range(file.ndim)):
            view = view_scan(file, tuple(slice(None, None, step) for step in steps), axes)
            if view.shape == data.shape and all(
                np.allclose(view.data[part], data[part], equal_nan=True) for part in (sparse, ...)
            ):
                return view
    return None


@lru_cache(maxsize=2)
def _read(path: Path, modified: int) -> Scan | None:
    try:
        return read_scan(path)
    except InputError:
        return None
