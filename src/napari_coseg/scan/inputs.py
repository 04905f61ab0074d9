"""The one adapter from whatever users pass to scans, and to labels on a scan's grid."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.scan.formats import has_suffix
from napari_coseg.scan.grid import Index
from napari_coseg.scan.layers import check_channel_axis, is_layer, layer_scan
from napari_coseg.scan.matching import channels_on, on_grid_of
from napari_coseg.scan.read import loaded, read_for_box, read_scan, read_segments
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import at_time, view_scan, with_spacing


def as_scan(
    image: Any,
    *,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    name: str = "image",
    time: int | None = None,
    level: int | None = None,
    index: Index = (),
) -> Scan:
    """A 2D or 3D Scan of real numbers in memory, on the input's own grid.

    Parameters
    ----------
    image
        An array, Scan, path or napari layer, or a list of those as channels of one image.
    spacing, channel_axis
        Override what the input says. A colour image has its channels last whatever is given.
    name
        Used where the input has no name of its own.
    time
        The time point of a series, from 0. A series without one is refused.
    level
        The level of a pyramid; 0 is full resolution. By default the finest that fits in memory, or
        0 if `index` is given.
    index
        Slices that crop the spatial axes, or an integer for one slice. Lazy data loads only that.

    Returns
    -------
    Scan
        Masks made from it are saved on the grid of the whole input.

    Examples
    --------
    >>> as_scan(np.zeros((4, 5, 6)), spacing=(3, 1, 1), index=(2,)).spacing
    (1.0, 1.0)
    """
    level = 0 if level is None and index else level
    if isinstance(image, list | tuple) and all(map(_is_image, image)):
        parts = [
            as_scan(part, channel_axis=channel_axis, name=name, time=time, level=level)
            for part in image
        ]
        scan = _stack_channels(parts, name)
    elif is_layer(image):
        scan = layer_scan(image, channel_axis, time, level)
    else:
        if index and isinstance(image, str | os.PathLike):
            image = read_for_box(image, level)
        scan = at_time(_with_channel_axis(_plain_scan(image, name, level), channel_axis), time)
    if scan.ndim not in (2, 3) or 0 in scan.data.shape:
        raise InputError(
            f"{scan.name} is {shape_text(scan.data.shape) or 'one number'}, but a 2D or 3D image "
            "is needed. Pick one time point, or say which axis holds channels (channel_axis)."
        )
    scan = with_spacing(scan, scan.spacing if spacing is None else spacing)
    return _loaded(view_scan(scan, index) if index else scan)


def _is_image(item: Any) -> bool:
    named = isinstance(item, Scan | str | os.PathLike) or is_layer(item)
    return named or len(getattr(item, "shape", ())) >= 2


def _plain_scan(image: Any, name: str, level: int | None) -> Scan:
    if isinstance(image, Scan):
        return image
    if isinstance(image, str | os.PathLike):
        return read_scan(image, level=level)
    if isinstance(image, np.ma.MaskedArray):
        image = np.ma.filled(image.astype(np.float32), np.nan)
    try:
        data = image if hasattr(image, "chunks") else np.asarray(image)
    except ValueError:
        data = np.array(None)
    if data.dtype.kind in "OSU":
        raise InputError(
            f"{name} is a {type(image).__name__}, not an image. "
            "Give an array, a path, a Scan or a napari layer."
        )
    return Scan(data, name=name)


def _with_channel_axis(scan: Scan, axis: int | None) -> Scan:
    if axis is None:
        while scan.ndim > 3 and scan.channel_axis is None and scan.shape[-1] == 1:
            scan = replace(scan, data=scan.data[..., 0], spacing=scan.spacing[:-1])
        return scan
    if scan.channel_axis is not None:
        if scan.time_points > 1 and axis % scan.data.ndim == scan.channel_axis:
            return replace(scan, metadata={}, origin=replace(scan.origin, time_as_channels=True))
        return scan
    if scan.affine is not None or (scan.path and scan.ndim == 2):
        return scan  # the file says that every axis is spatial
    check_channel_axis(scan.name, axis, scan.data.shape)
    spacing = tuple(np.delete(scan.spacing, axis))
    rgb = axis % scan.data.ndim == scan.data.ndim - 1 and scan.data.shape[-1] == 3
    rgb = rgb and scan.data.dtype == np.uint8
    origin = replace(scan.origin, file=None)  # which by itself does not give this scan
    return replace(scan, spacing=spacing, channel_axis=axis, rgb=rgb, origin=origin)


def _loaded(scan: Scan) -> Scan:
    """With its data in memory, in native byte order, and without an alpha channel."""
    if scan.rgb and scan.data.shape[-1] == 4:
        scan = view_scan(scan, channel=slice(0, 3))
    scan = loaded(scan)
    data = scan.data
    if data.dtype.kind not in "biuf":
        raise InputError(
            f"{scan.name} holds {data.dtype.name} values, but real numbers are needed. "
            "For complex data, take the magnitude."
        )
    if not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder("="))
    return scan if data is scan.data else replace(scan, data=data)


def _stack_channels(parts: list[Scan], name: str) -> Scan:
    if not parts:
        raise InputError(f"{name} is an empty list. Give at least one image.")
    first = parts[0]
    if len(parts) == 1:
        return first
    values, said = zip(*(channels_on(part, first) for part in parts))
    dicom = any(part.origin.dicom for part in parts)
    origin = replace(
        first.origin, file=None, layer=None, time=None, parts=tuple(parts), dicom=dicom
    )
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes)) + sum(said, ())
    data = np.concatenate(values)
    return replace(first, data=data, channel_axis=0, rgb=False, notes=notes, origin=origin)


def _black_and_white(jpeg: Scan, what: str) -> Scan:
    """JPEG leaves faint ripples round every edge, which must not count as inside."""
    if jpeg.data.max() < 128:
        raise InputError(f"{what} is a JPEG, which changes label numbers. Save it as PNG or TIFF.")
    return replace(jpeg, data=(jpeg.data >= 128) * np.uint8(255))


def as_labels(
    labels: Any, scan: Scan, what: str, notes: list[str] | None = None, soft: bool = False
) -> np.ndarray:
    """A mask or seeds (array, path, Scan or layer) as integers of `scan.shape`.

    `what` starts the messages: "The mask of image 1". The answer may share the input's memory.
    What a user should know about how its file was read joins `notes`. With `soft`, a map of
    probabilities will do too.
    """
    notes = [] if notes is None else notes
    if isinstance(labels, str | os.PathLike):
        if (segments := read_segments(Path(labels).expanduser(), scan)) is not None:
            return segments
        labels = read_scan(labels, palette=False)
        notes += [f"{what}: {note}" for note in labels.notes if note not in scan.notes]
        if has_suffix(labels.path or "", (".jpg", ".jpeg")):
            labels = _black_and_white(labels, what)
    given = as_scan(labels, name=what)
    channels = on_grid_of(given, scan, what, labels=True)
    values = channels[0]
    if given.path and has_suffix(given.path, (".seg.nrrd",)):  # overlapping segments, in layers
        values = channels.max(axis=0)
    elif any(not np.array_equal(values, other) for other in channels[1:]):
        raise InputError(f"{what} is in colour. Save it as one channel of whole numbers.")
    if (whole := whole_numbers(values)) is not None:
        return whole
    if soft and np.nanmin(values) > -0.5 and np.nanmax(values) < 1.5:  # resampling overshoots
        notes.append(f"{what} holds probabilities, so what is above 0.5 counts as inside.")
        return (values > 0.5).view(np.uint8)
    raise InputError(
        f"{what} holds fractions, so it is not a label image. "
        "Threshold it, or choose the labels rather than an image."
    )


def whole_numbers(values: np.ndarray) -> np.ndarray | None:
    """Labels as integers, however they were stored; None if they are really fractions."""
    if values.dtype.kind in "biu":
        return values.view(np.uint8) if values.dtype.kind == "b" else values
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    if np.array_equal(small, values):  # the usual case, without copies as large as the floats
        return small
    values = np.nan_to_num(values, nan=0.0, posinf=0.5, neginf=0.5)  # NaN marks "outside"
    whole = np.rint(values)
    # Under an 8-bit header nibabel scales floats to 255 steps, so that 1 may come back as 0.996.
    slack = np.clip(np.ptp(whole) / 255, 1e-3, 0.45)
    stored, labels = (np.unique(each[values != 0]) for each in (values, whole))
    slack = slack if stored.size == labels.size else 1e-3
    return None if (np.abs(values - whole) > slack).any() else whole.astype(np.int64)
