"""Where a scan lies in an image layer, so that arrays on its grid can be shown exactly on it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from napari_coseg.gui.layers.geometry import geometry_on, grid_shape
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage, view_scan


def spatial_axes(image: Any, whole: Scan) -> tuple[int, ...]:
    """The axes of the layer that are spatial in `whole`, its `layer_scan`."""
    if "layer_axes" in whole.metadata:
        return whole.metadata["layer_axes"][0]
    return tuple(range(image.ndim - whole.ndim, image.ndim))


def time_axes(image: Any, whole: Scan) -> tuple[int, ...]:
    """The axes of the layer of which `whole` holds one position."""
    if "layer_axes" in whole.metadata:
        kept = whole.metadata["layer_axes"][1]
        return tuple(axis for axis in range(image.ndim) if axis not in kept)
    has_channels = whole.channel_axis is not None and not image.rgb
    return () if has_channels else tuple(range(image.ndim - whole.ndim))


def _to_source(scan: Scan) -> np.ndarray:
    views = [step.metadata["view"].matrix() for step in lineage(scan)[:-1]]
    return reduce(lambda inner, outer: outer @ inner, views, np.eye(4))


@dataclass(frozen=True, eq=False)
class Placement:
    """`scan` is a crop, flip or transposition of `whole`, which is `image`'s `layer_scan`.

    Layers placed by it have the image's axes from the first that is not a channel axis. With
    `all_times` they start at the first spatial axis, and so show at every time point.
    """

    image: Any
    whole: Scan
    scan: Scan
    all_times: bool = False

    @cached_property
    def _mapping(self) -> np.ndarray:
        """From an index of `scan` to one of `whole`, both padded to three axes."""
        return np.linalg.solve(_to_source(self.whole), _to_source(self.scan)).round()

    @cached_property
    def _order(self) -> np.ndarray:
        return np.abs(self._mapping[:3, :3]).argmax(axis=1)

    @cached_property
    def _flips(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self._mapping[:3, :3].sum(axis=1) < 0).tolist())

    @cached_property
    def crop(self) -> tuple[slice, ...]:
        """The part of `whole` that `scan` covers."""
        last = np.subtract((*self.scan.shape, 1)[:3], 1)
        ends = np.sort([self._mapping[:3, 3], self._mapping[:3] @ [*last, 1]], axis=0).astype(int)
        return tuple(slice(int(a), int(b) + 1) for a, b in ends.T[: self.whole.ndim])

    @property
    def fits(self) -> bool:
        return all(
            part.start >= 0 and part.stop <= n for part, n in zip(self.crop, self.whole.shape)
        )

    @cached_property
    def grid(self) -> Scan:
        """The scan on the grid of the placed layers."""
        return view_scan(self.whole, self.crop)

    @cached_property
    def _axes(self) -> tuple[list[int], list[int]]:
        """The spatial axes and the time axes, counted among those of the placed layers."""
        spatial, times = spatial_axes(self.image, self.whole), time_axes(self.image, self.whole)
        first = min(spatial if self.all_times else spatial + times)
        return [a - first for a in spatial], [a - first for a in times if a >= first]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first = spatial_axes(self.image, self.whole)[0] - self._axes[0][0]
        lengths = dict(zip(self._axes[0], self.grid.shape))
        return tuple(lengths.get(axis, 1) for axis in range(self.image.ndim - first))

    @cached_property
    def _offset_and_step(self) -> tuple[np.ndarray, np.ndarray]:
        spatial, times = self._axes
        full = np.array(grid_shape(self.image)[-len(self.shape) :])
        offset, step = np.zeros(len(full)), np.ones(len(full))
        step[spatial] = full[spatial] / self.whole.shape
        starts = np.array([part.start for part in self.crop])
        offset[spatial] = (starts + 0.5) * step[spatial] - 0.5  # coarse pixels' centres
        offset[times] = np.minimum(self.whole.metadata["layer"][1].get("time", 0), full[times] - 1)
        return offset, step

    def geometry(self) -> dict[str, Any]:
        """The transform of the placed layers, wherever the image is now."""
        return geometry_on(self.image, len(self.shape), *self._offset_and_step)

    def to_layer(self, array: np.ndarray) -> np.ndarray:
        """An array on the grid of `scan`, as layer data. Any axis after the spatial ones stays."""
        colours = array.shape[self.scan.ndim :]
        padded = array.reshape((*self.scan.shape, 1)[:3] + colours)
        turned = padded.transpose(*self._order, *range(3, padded.ndim))
        return np.flip(turned, self._flips).reshape(self.shape + colours)

    def from_layer(self, data: np.ndarray) -> np.ndarray:
        """The inverse of `to_layer`."""
        turned = np.flip(data.reshape((*self.grid.shape, 1)[:3]), self._flips)
        return turned.transpose(np.argsort(self._order)).reshape(self.scan.shape)

    def image_index(self, index: Any) -> np.ndarray:
        """An index of `scan`, as one of the image layer."""
        inside = (self._mapping @ [*(*index, 0)[:3], 1])[: self.whole.ndim]
        own = np.zeros(len(self.shape))
        own[self._axes[0]] = inside - [part.start for part in self.crop]
        offset, step = self._offset_and_step
        return np.r_[np.zeros(self.image.ndim - len(own)), offset + step * own]
