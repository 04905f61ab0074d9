"""The frames of a movie: choosing one, and layers that span them all."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QSpinBox

from napari_coseg.gui.layers.geometry import grid_shape, shown_index
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.layers import SCAN_KEY, layer_scan
from napari_coseg.scan.scan import LayerOrigin, Scan
from napari_coseg.scan.views import view_scan

FRAME_HELP = "The frame to take, numbered as on the slider."
_UNSET = -1


def layer_origin(whole: Scan) -> LayerOrigin:
    assert whole.origin.layer is not None
    return whole.origin.layer


def frame_of(whole: Scan) -> int | None:
    """The time point that a layer's scan was taken at, if the layer has several."""
    return layer_origin(whole).choices.get("time")


@dataclass(frozen=True)
class FrameAxis:
    """The axis of a layer that counts frames. If not `is_time`, it may as well count slices."""

    axis: int
    count: int
    is_time: bool

    @staticmethod
    def of(layer: Layer, whole: Scan) -> FrameAxis | None:
        shape, origin = grid_shape(layer), layer_origin(whole)
        for axis in origin.time_axes:
            if shape[axis] > 1:
                return FrameAxis(axis, shape[axis], is_time=True)
        if whole.ndim == 3 and whole.affine is None and whole.shape[0] > 1:
            return FrameAxis(origin.spatial_axes[0], whole.shape[0], is_time=False)
        return None

    def shown(self, layer: Layer, dims: Dims) -> int:
        """The frame on the screen, or the nearest one."""
        index = round(float(shown_index(layer, dims.point, dims)[self.axis]))
        return min(max(index, 0), self.count - 1)


class FramePicker(QObject):
    """A frame's number as on napari's slider, or None."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.native = QSpinBox()
        self.native.setKeyboardTracking(False)
        self.native.setSpecialValueText("On the slider")
        self.offer(0)
        self.native.valueChanged.connect(self.changed)

    def offer(self, count: int) -> None:
        self.native.setRange(_UNSET, count - 1)
        self.value = None

    @property
    def value(self) -> int | None:
        return None if self.native.value() == _UNSET else self.native.value()

    @value.setter
    def value(self, frame: int | None) -> None:
        self.native.setValue(_UNSET if frame is None else frame)


@dataclass(frozen=True, eq=False, kw_only=True)
class MoviePlacement(Placement):
    """For layers that span every frame. `scan` is of the first; arrays go to and from `frame`."""

    frames: FrameAxis
    frame: int = 0

    @cached_property
    def _first(self) -> Placement:
        return Placement(self.image, self.whole, self.scan)

    @cached_property
    def _axis(self) -> int:
        return self.frames.axis - self.image.ndim + len(self._first.shape)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        one = self._first.shape
        return (*one[: self._axis], self.frames.count, *one[self._axis + 1 :])

    def geometry(self) -> dict[str, Any]:
        return self._first.geometry()

    def frame_in(self, data: np.ndarray, frame: int) -> np.ndarray:
        """A view of one frame of the layer's data."""
        return data[(slice(None),) * self._axis + (slice(frame, frame + 1),)]

    def write(self, data: np.ndarray, frame: int, array: np.ndarray) -> None:
        self.frame_in(data, frame)[...] = self._first.to_layer(array)

    def to_layer(self, array: np.ndarray) -> np.ndarray:
        data = np.zeros(self.shape, array.dtype)
        self.write(data, self.frame, array)
        return data

    def from_layer(self, data: np.ndarray) -> np.ndarray:
        return self._first.from_layer(self.frame_in(data, self.frame))

    def export(self, data: np.ndarray) -> tuple[Scan, np.ndarray]:
        """All frames: as a series of time points, each with its array, or as a stack."""
        times, choices = range(self.frames.count), self.read_as.choices
        if not self.frames.is_time:
            stack = view_scan(self.whole, (slice(None), *self.crop[1:]))
            return as_scan(stack), data
        arrays = np.stack([self._first.from_layer(self.frame_in(data, time)) for time in times])
        own = self.image.metadata.get(SCAN_KEY)
        if own and (own.time_points, *own.shape) == arrays.shape:  # which its file may hold
            return own, arrays
        wholes = (layer_scan(self.image, **{**choices, "time": time}) for time in times)
        values = np.concatenate([as_scan(view_scan(each, self.crop)).channels for each in wholes])
        fields: dict[str, Any] = {"rgb": self.scan.rgb, "metadata": {"time_points": len(times)}}
        return Scan.on(self.scan.grid.detached(), values, 0, name=self.image.name, **fields), arrays
