"""The part of a scan that a run works on: all of it, a box or the slice on the screen."""

from __future__ import annotations

import numpy as np
from napari.components import Dims
from napari.layers import Image, Shapes

from napari_coseg._base.errors import InputError
from napari_coseg.gui.inputs.frames import layer_origin
from napari_coseg.gui.layers.geometry import grid_shape, shown_index, shown_position
from napari_coseg.scan.scan import Scan

Crop = tuple[slice, ...]


def crop_shape(crop: Crop) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in crop)


def _in_scan(image: Image, whole: Scan, index: np.ndarray) -> np.ndarray:
    """Indices of the layer, as ones of `whole`, which may be a coarser level."""
    axes = list(layer_origin(whole).spatial_axes)
    return (index[..., axes] + 0.5) * whole.shape / np.array(grid_shape(image))[axes] - 0.5


def everything(whole: Scan) -> Crop:
    return tuple(slice(0, length) for length in whole.shape)


def current_slice(image: Image, whole: Scan, crop: Crop, dims: Dims) -> Crop:
    """`crop`, less all but the slice on the screen."""
    index = _in_scan(image, whole, shown_index(image, dims.point, dims))
    index = np.rint(index).astype(int).tolist()
    axes = [axis + dims.ndim - image.ndim for axis in layer_origin(whole).spatial_axes]
    hidden = [n for n, axis in enumerate(axes) if axis not in dims.order[-2:]]
    if whole.ndim == 2:
        return crop
    if len(hidden) != 1:
        raise InputError(f"The view shows no slice of {image.name}. Roll the axes to show one.")
    (axis,) = hidden
    if not crop[axis].start <= index[axis] < crop[axis].stop:
        raise InputError(
            f"The slider is outside {image.name}. Move it to a slice that shows both scans; "
            "Side by side lines them up."
        )
    return (*crop[:axis], slice(index[axis], index[axis] + 1), *crop[axis + 1 :])


def box_crop(shapes: Shapes, image: Image, whole: Scan, dims: Dims) -> Crop:
    """The box around all the shapes. Drawn on one slice, it goes through every slice."""
    if not len(shapes.data):
        raise InputError(f"{shapes.name} is empty. Draw a rectangle in it, or choose no box.")
    points = np.concatenate(shapes.data)
    positions = [shown_position(shapes, point, dims) for point in points]
    indices = _in_scan(image, whole, np.array([shown_index(image, at, dims) for at in positions]))
    crop = []
    for low, high, length in zip(indices.min(axis=0), indices.max(axis=0), whole.shape):
        start, stop = max(int(np.floor(low + 0.5)), 0), min(int(np.floor(high + 0.5)) + 1, length)
        crop.append(slice(0, length) if high - low < 0.5 else slice(start, stop))
    if any(part.stop - part.start < 1 for part in crop):
        raise InputError(f"The box in {shapes.name} misses {image.name}. Draw it on that scan.")
    return tuple(crop)
