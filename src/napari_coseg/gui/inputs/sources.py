"""Snapshots of the chosen layers: taken at once on the main thread, loaded in the worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.gui.layers.geometry import grid_shape, shown_index, shown_position
from napari_coseg.gui.layers.placement import Placement, spatial_axes, time_axes
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.layers import layer_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import view_scan

Crop = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Source:
    """One scan's inputs. Only `image` is a layer, and the worker leaves it alone."""

    image: Any
    whole: Scan
    crop: Crop
    channels: tuple[Scan, ...] = ()
    mask: Scan | None = None
    seeds: Scan | None = None
    features: tuple[Scan, ...] = ()

    @cached_property
    def cropped(self) -> Scan:
        is_part = any(part != slice(0, n) for part, n in zip(self.crop, self.whole.shape))
        return view_scan(self.whole, self.crop) if is_part else self.whole

    def load(self) -> Scan:
        return as_scan([self.cropped, *self.channels])

    def load_mask(self, scan: Scan) -> np.ndarray | None:
        return _loaded_labels(self.mask, scan, "The mask")

    def load_seeds(self, scan: Scan) -> np.ndarray | None:
        return _loaded_labels(self.seeds, scan, "The strokes layer")

    def placement(self, scan: Scan) -> Placement:
        return Placement(self.image, self.whole, scan)


def _loaded_labels(labels: Scan | None, scan: Scan, what: str) -> np.ndarray | None:
    """A copy, since the user may go on painting."""
    return None if labels is None else as_labels(labels, scan, f"{what} {labels.name}").copy()


def scan_now(layer: Any, dims: Any, channel_axis: int | None = None, level: int = 0) -> Scan:
    """The layer as a lazy scan; a series at the time point that the sliders show."""
    try:
        return layer_scan(layer, channel_axis, None, level)
    except InputError:
        first = layer_scan(layer, channel_axis, 0, level)
    shape = grid_shape(layer)
    axis = max(time_axes(layer, first), key=shape.__getitem__)
    time = round(float(shown_index(layer, dims.point, dims)[axis]))
    return layer_scan(layer, channel_axis, min(max(time, 0), shape[axis] - 1), level)


def scan_like(layer: Any, image: Any, whole: Scan, dims: Any) -> Scan:
    """A mask or further channel of `image`, at the level and with the axes chosen for it."""
    choices = whole.metadata["layer"][1]
    level = min(choices.get("level", 0), len(layer.level_shapes) - 1)
    same_axes = grid_shape(layer) == grid_shape(image)
    scan = scan_now(layer, dims, choices.get("channel_axis") if same_axes else None, level)
    if "level" in choices and scan.shape != whole.shape and same_axes:
        return _coarsened(scan, whole.shape)
    return scan


def merged_channels(labels: Scan) -> Scan:
    """napari gives a new labels layer the image's channel axis, and users paint in any channel."""
    if labels.channel_axis is None or labels.metadata.get("rgb"):
        return labels
    return Scan(labels.channels.max(axis=0), name=labels.name)


def _coarsened(scan: Scan, shape: tuple[int, ...]) -> Scan:
    data = scan.channels
    for axis, (fine, coarse) in enumerate(zip(scan.shape, shape), 1):
        nearest = ((np.arange(coarse) + 0.5) * fine / coarse).astype(int)
        data = data[(slice(None),) * axis + (nearest,)]
    return Scan(data, channel_axis=0, name=scan.name)


def _in_scan(image: Any, whole: Scan, index: np.ndarray) -> np.ndarray:
    """Indices of the layer, as ones of `whole`, which may be a coarser level."""
    axes = list(spatial_axes(image, whole))
    return (index[..., axes] + 0.5) * whole.shape / np.array(grid_shape(image))[axes] - 0.5


def everything(whole: Scan) -> Crop:
    return tuple(slice(0, length) for length in whole.shape)


def current_slice(image: Any, whole: Scan, crop: Crop, dims: Any) -> Crop:
    """`crop`, less all but the slice on the screen."""
    index = _in_scan(image, whole, shown_index(image, dims.point, dims))
    index = np.rint(index).astype(int).tolist()
    axes = [axis + dims.ndim - image.ndim for axis in spatial_axes(image, whole)]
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


def box_crop(shapes: Any, image: Any, whole: Scan, dims: Any) -> Crop:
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
