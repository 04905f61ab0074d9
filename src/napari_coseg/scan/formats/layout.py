"""Microscopy arrays with named axes, as scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import METRES, factor

Sizes = dict[str, tuple[float, str]]
"""The pixel size and its unit along "X", "Y" and "Z", where known."""

_ROLES = {"C": "C", "S": "C", "T": "T"}


@dataclass(frozen=True)
class Layout:
    """For each axis of a stored array, its role ("C", "T", or "" for space) and pixel size."""

    shape: tuple[int, ...]
    roles: tuple[str, ...]
    spacing: tuple[float, ...]
    unit: str

    @classmethod
    def of(cls, axes: str, shape: tuple[int, ...], sizes: Sizes) -> Layout:
        """`axes` has OME's letters. Any that it lacks is depth."""
        size_x, unit = sizes.get("X", (1.0, "px"))
        roles = tuple(_ROLES.get(axis, "") for axis in axes)
        spacing = []
        for axis, role in zip(axes, roles):
            size, own_unit = sizes.get(axis if axis in "XY" else "Z", (size_x, unit))
            spacing.append(1.0 if role else size * factor(own_unit, unit))
        return cls(tuple(shape), roles, tuple(spacing), unit if unit in METRES else "px")

    def scan(self, data: Any, rgb: bool = False, names: Sequence[str] = ()) -> Scan:
        """The stored array or a coarser level of it, with time and channels on one axis."""
        spatial, times, channels = (
            [axis for axis, role in enumerate(self.roles) if role == kind]
            for kind in ("", "T", "C")
        )
        while len(spatial) > 3 and (flat := [axis for axis in spatial if self.shape[axis] == 1]):
            spatial.remove(flat[0])
            times.append(flat[0])
        spacing = tuple(self.spacing[a] * self.shape[a] / data.shape[a] for a in spatial)
        count, width = (math.prod(data.shape[axis] for axis in axes) for axes in (times, channels))
        channel_axis = next(iter(times + channels), None)
        if count * width == 1:
            data = data[
                tuple(0 if axis not in spatial else slice(None) for axis in range(data.ndim))
            ]
            channel_axis = None
        elif len(times + channels) > 1 or rgb:
            data = np.transpose(data, spatial + times + channels)
            data, channel_axis = data.reshape(*data.shape[: len(spatial)], -1), -1
        return Scan(
            data,
            spacing,
            channel_axis,
            unit=self.unit,
            metadata={"time_points": count},
            rgb=rgb and width in (3, 4),
            channel_names=tuple(map(str, names)) * count,
        )


def without_flat_axes(axes: str, data: Any) -> tuple[str, Any]:
    """Formats that always have five axes give an image those that it lacks with a length of one."""
    kept = [axis in "XY" or length > 1 for axis, length in zip(axes, data.shape)]
    index = tuple(slice(None) if keep else 0 for keep in kept)
    return "".join(axis for axis, keep in zip(axes, kept) if keep), data[index]
