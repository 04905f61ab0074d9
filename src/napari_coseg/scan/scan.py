"""An image with its geometry."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Uneven(NamedTuple):
    """Slices at uneven gaps, for which the affine holds the mean `step` (in RAS millimetres).

    Each slice lies `shifts` steps beyond where the affine puts it, and stands for `widths` steps
    of tissue. Both broadcast to the scan's shape.
    """

    shifts: np.ndarray
    widths: np.ndarray
    step: np.ndarray


@dataclass(frozen=True, eq=False)
class Scan:
    """A 2D or 3D image, with or without channels.

    Attributes
    ----------
    data
        The values, with the axes in the order of their source.
    spacing
        The pixel size along each spatial axis, in `unit`. Ones if not given.
    channel_axis
        The axis of `data` that holds channels, or None.
    affine
        For medical volumes the 4x4 matrix from a spatial index to RAS millimetres, else None.
    unit
        "mm", "µm" and so on, or "px" where the size is unknown.
    name
        What messages call this scan. Never taken from a header.
    path
        The file or folder that it was read from, if any.
    metadata
        What writers need to put a mask on the source's grid. Holds no patient details.
    """

    data: np.ndarray
    spacing: tuple[float, ...] = ()
    channel_axis: int | None = None
    affine: np.ndarray | None = None
    unit: str = "px"
    name: str = "image"
    path: Path | None = None
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.channel_axis is not None:
            object.__setattr__(self, "channel_axis", self.channel_axis % self.data.ndim)
        spacing = tuple(map(float, self.spacing)) or (1.0,) * self.ndim
        object.__setattr__(self, "spacing", spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape: that of this scan's masks."""
        return tuple(n for axis, n in enumerate(self.data.shape) if axis != self.channel_axis)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> np.ndarray:
        """A view of the data with shape `(channels, *shape)`."""
        if self.channel_axis is None:
            return self.data[np.newaxis]
        return np.moveaxis(self.data, self.channel_axis, 0)

    @property
    def voxel_size(self) -> float:
        """The area or volume of one pixel, in `unit` squared or cubed."""
        if self.affine is not None and self.ndim == 3:  # sheared voxels are smaller than their box
            return abs(float(np.linalg.det(self.affine[:3, :3])))
        return math.prod(self.spacing)

    @property
    def uneven(self) -> Uneven | None:
        """Where the slices really lie, if their gaps are uneven."""
        fields = self.metadata.get("uneven")
        return None if fields is None else Uneven(*map(np.asarray, fields))

    def pixel_sizes(self, where: Any) -> np.ndarray:
        """The area or volume of each pixel that `where` indexes."""
        widths = 1.0 if self.uneven is None else self.uneven.widths
        return np.broadcast_to(widths * self.voxel_size, self.shape)[where]
