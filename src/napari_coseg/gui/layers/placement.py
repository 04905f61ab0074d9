"""Where a scan lies in an image layer, so that arrays on its grid can be shown exactly on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Image

from napari_coseg.gui.layers.geometry import geometry_on, grid_shape, shown_position
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import LayerOrigin, Scan
from napari_coseg.scan.views import view_scan


@dataclass(frozen=True, eq=False)
class Placement:
    """`scan` is a crop, flip or transposition of `whole`, which is `image`'s `layer_scan`.

    Layers placed by it have the image's axes from the first that is not a channel axis.
    """

    image: Image
    whole: Scan
    scan: Scan

    @property
    def read_as(self) -> LayerOrigin:
        """The level, time point and axes with which the image was read."""
        assert self.whole.origin.layer is not None
        return self.whole.origin.layer

    @cached_property
    def _mapping(self) -> np.ndarray:
        """From an index of `scan` to one of `whole`, both padded to three axes."""
        return np.linalg.solve(self.whole.grid.to_source, self.scan.grid.to_source).round()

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
        spatial, times = self.read_as.spatial_axes, self.read_as.time_axes
        first = min(spatial + times)
        return [axis - first for axis in spatial], [axis - first for axis in times]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first = self.read_as.spatial_axes[0] - self._axes[0][0]
        lengths = dict(zip(self._axes[0], self.grid.shape))
        return tuple(lengths.get(axis, 1) for axis in range(self.image.ndim - first))

    @cached_property
    def start(self) -> np.ndarray:
        """Where the placed layers' first pixel lies in the whole level, along their own axes."""
        start = np.zeros(len(self.shape), int)
        start[self._axes[0]] = [part.start for part in self.crop]
        if self._axes[1]:
            lengths = np.array(grid_shape(self.image)[-len(start) :])[self._axes[1]]
            frames = np.array(self.shape)[self._axes[1]]
            start[self._axes[1]] = np.minimum(self.read_as.choices.get("time", 0), lengths - frames)
        return start

    def take(self, data: np.ndarray, source: Placement) -> np.ndarray:
        """Layer data that `source` places on the same level, as layer data of this placement."""
        shift = self.start - source.start
        if data.shape == self.shape and not shift.any():
            return data
        low, high = np.maximum(shift, 0), np.minimum(shift + self.shape, data.shape)
        taken = np.zeros(self.shape, data.dtype)
        if (low < high).all():
            taken[*map(slice, low - shift, high - shift)] = data[*map(slice, low, high)]
        return taken

    def shares_level(self, other: Placement) -> bool:
        return (self.whole.shape, self._axes) == (other.whole.shape, other._axes)

    def covers(self, other: Placement) -> bool:
        """Whether the layers placed by this have a pixel for each of the other's."""
        if self.image is not other.image or not self.shares_level(other):
            return False
        shift = other.start - self.start
        return bool((shift >= 0).all() and (shift + other.shape <= self.shape).all())

    @cached_property
    def _offset_and_step(self) -> tuple[np.ndarray, np.ndarray]:
        spatial, full = self._axes[0], np.array(grid_shape(self.image)[-len(self.shape) :])
        step = np.ones(len(full))
        step[spatial] = full[spatial] / self.whole.shape
        return (self.start + 0.5) * step - 0.5, step  # coarse pixels' centres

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

    def export(self, data: np.ndarray) -> tuple[Scan, np.ndarray]:
        """The scan under some layer data, loaded, and the data on its grid."""
        return as_scan(self.scan), self.from_layer(data)

    def image_index(self, index: Sequence[float] | np.ndarray) -> np.ndarray:
        """An index of `scan`, as one of the image layer."""
        inside = (self._mapping @ np.r_[(*index, 0)[:3], 1])[: self.whole.ndim]
        own = np.zeros(len(self.shape))
        own[self._axes[0]] = inside - [part.start for part in self.crop]
        offset, step = self._offset_and_step
        return np.r_[np.zeros(self.image.ndim - len(own)), offset + step * own]

    def world_box(self, box: np.ndarray, dims: Dims) -> np.ndarray:
        """The lowest and the highest corner of where a box of `scan` is drawn."""
        ends = [self.image_index(end) for end in (box[0] - 0.5, box[1] + 0.5)]
        picks = np.ndindex((2,) * self.image.ndim)
        corners = [shown_position(self.image, np.where(pick, *ends), dims) for pick in picks]
        return np.array([np.min(corners, axis=0), np.max(corners, axis=0)])
