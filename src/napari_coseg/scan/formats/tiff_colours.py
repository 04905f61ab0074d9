"""What the numbers in a TIFF stand for: planes or colours, and in which colour model."""

from __future__ import annotations

from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_coseg.scan.formats import Request

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, 33003, 33005, 34892)
_FROM_YCBCR = ((0.0, 1.402), (-0.344136, -0.714136), (1.772, 0.0))  # ITU-R BT.601
_NEARLY_ALL = 0.98


def array_axes(stored: Any, labels: bool = False) -> str:
    """The series' axes, but for a stack of 3 or 4 planes, which tifffile tags as colours."""
    picture = stored.dtype == np.uint8 and stored.shape[0] == 3 and not labels
    return "QYX" if _is_array(stored) and stored.axes == "SYX" and not picture else stored.axes


def _is_array(stored: Any) -> bool:
    """Whether tifffile wrote it from a bare array, guessing at colours from the shape."""
    page = stored.keyframe
    bare = stored.kind == "shaped" and '"axes"' not in page.description
    return bare and page.photometric == PHOTOMETRIC.RGB


def interpreted(
    stored: Any, data: Any, axes: str, request: Request
) -> tuple[Any, str, bool, tuple[str, ...]]:
    """The values with higher ones brighter, their axes, whether they are RGB, and notes."""
    page, model = stored.keyframe, stored.keyframe.photometric
    coloured = "S" in axes and "C" not in axes and model != PHOTOMETRIC.MINISBLACK
    if request.literal or stored.parent.is_imagej:  # whose colour tables are only for display
        return data, axes, coloured, ()
    if _is_array(stored) and "S" in axes:
        return data, axes, *_array_colours(data, axes.index("S"))
    if "S" in axes and model != PHOTOMETRIC.RGB and set(page.extrasamples[-1:]) & set(_ALPHA):
        *planes, _ = np.moveaxis(data, axes.index("S"), 0)
        data, axes = _stacked(planes, axes)
    if model == PHOTOMETRIC.MINISWHITE:
        data, notes = _inverted(stored, data)
        return data, axes, False, notes
    if model == PHOTOMETRIC.PALETTE and not (request.labels or stored.parent.is_ome):
        table = page.colormap >> (8 if page.colormap.max() > 255 else 0)
        table = table[: 1 if (table == table[0]).all() else 3].astype(np.uint8)
        planes = [_looked_up(row, data) for row in table]
    elif model == PHOTOMETRIC.SEPARATED and data.shape[axes.find("S")] == 4:
        *inks, black = 1 - np.moveaxis(data, axes.index("S"), 0) / np.float32(_white(data))
        planes = [ink * black * _white(data) for ink in inks]
        planes = [plane.round().astype(data.dtype) for plane in planes]
    elif model == PHOTOMETRIC.YCBCR and "S" in axes and page.compression not in _DECODED_TO_RGB:
        grey, *chroma = np.moveaxis(data, axes.index("S"), 0).astype(np.float32)
        blue, red = (each - (_white(data) + 1) // 2 for each in chroma)
        planes = [(grey + b * blue + r * red).clip(0, _white(data)) for b, r in _FROM_YCBCR]
        planes = [plane.round().astype(data.dtype) for plane in planes]
    elif model in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB):
        raise NotImplementedError("Lab colours")
    else:
        return data, axes, coloured and "S" in axes, ()
    return *_stacked(planes, axes), len(planes) == 3, ()


def _white(data: Any) -> int:
    return np.iinfo(data.dtype).max if data.dtype.kind in "iu" else 1


def _looked_up(row: np.ndarray, data: Any) -> Any:
    return row.take(data) if isinstance(data, np.ndarray) else data.map_blocks(row.take)


def _stacked(planes: list[Any], axes: str) -> tuple[Any, str]:
    axes = axes.replace("S", "")
    return (planes[0], axes) if len(planes) == 1 else (np.stack(planes, -1), axes + "S")


def _array_colours(data: Any, axis: int) -> tuple[bool, tuple[str, ...]]:
    """Whether an array's 3 or 4 samples are colours. A fourth that holds a picture is no alpha."""
    if axis < data.ndim - 1:
        if data.dtype != np.uint8 or data.shape[axis] != 3:
            return False, ()
        return True, (
            "Its three planes are read as red, green and blue, as the file says. If they are "
            "slices, save it with photometric='minisblack'.",
        )
    if data.shape[axis] == 3 or not isinstance(data, np.ndarray):
        return data.shape[axis] == 3 or data.dtype == np.uint8, ()
    fourth = data[..., 3]
    opaque = fourth == fourth.max()
    is_alpha = opaque.all() or (
        fourth.max() == _white(data) and opaque.sum() > fourth.astype(bool).sum() / 2
    )
    return bool(is_alpha), ()


def _inverted(stored: Any, data: Any) -> tuple[Any, tuple[str, ...]]:
    page = stored.keyframe
    if data.dtype.kind == "u":
        return data.dtype.type(2**page.bitspersample - 1) - data, ()
    if data.dtype.kind != "b" or stored.kind != "shaped":
        return (-data if data.dtype.kind == "f" else ~data), ()
    # tifffile tags every boolean array as white-is-zero, so only the picture can tell.
    rim = np.concatenate([data[..., [0, -1], :].ravel(), data[..., [0, -1]].ravel()])
    if rim.mean() < _NEARLY_ALL or data.all():
        return data, ()
    return ~data, (
        "It is a 1-bit TIFF tagged white-is-zero whose rim is black, so its zeros count as inside. "
        "If that is not meant, save it as 8-bit.",
    )
