"""An image with its geometry, and where it came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.scan.grid import Grid, Uneven

_NO_GRID = Grid((), ())


@dataclass(frozen=True)
class FileOrigin:
    """`read_scan(scan.path, series, level=level)` gave values with this `checksum`.

    The checksum is 0 while they are lazy. For `literal`, see `formats.Request`.
    """

    series: int | None
    checksum: int
    level: int | None = None
    literal: bool = False


@dataclass(frozen=True)
class LayerOrigin:
    """`as_scan(layer, **choices)` gave the scan.

    Attributes
    ----------
    spatial_axes
        The layer's axes that are the scan's spatial ones.
    time_axes
        The layer's axes of which the scan holds one position.
    """

    name: str
    choices: dict[str, int]
    spatial_axes: tuple[int, ...]
    time_axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a scan's values came from. For an array, nothing is set.

    Attributes
    ----------
    file, layer
        Set on the very scan that was read from one, and not on views of it.
    parent, channel, time
        The scan that this is a view of (`scan.grid.way` says which part), and the channels or the
        time point that were picked.
    parts
        The scans that were stacked as its channels.
    dicom
        Whether it, its parent or a part is DICOM, whose paths often name the patient.
    respaced
        Whether its pixel size was overridden.
    time_as_channels
        Whether its channels were the file's time points.
    """

    file: FileOrigin | None = None
    layer: LayerOrigin | None = None
    parent: Scan | None = None
    channel: int | slice | None = None
    time: int | None = None
    parts: tuple[Scan, ...] = ()
    dicom: bool = False
    respaced: bool = False
    time_as_channels: bool = False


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
        Its "time_points" is the number of time points that `channel_axis` holds.
    rgb
        Whether the channels are the colours of a picture.
    channel_names
        As a microscope's file gives them, if it does.
    notes
        What a user should know about how it was read.
    grid
        Its geometry, with the way back to the grid of its file. It follows the fields above.
    origin
        The file, layer or other scans that it came from.

    Examples
    --------
    >>> scan = Scan(np.zeros((4, 5, 2)), spacing=(0.5, 0.5), channel_axis=-1, unit="µm")
    >>> scan.shape, scan.voxel_size
    ((4, 5), 0.25)
    """

    data: np.ndarray
    spacing: tuple[float, ...] = ()
    channel_axis: int | None = None
    affine: np.ndarray | None = None
    unit: str = "px"
    name: str = "image"
    path: Path | None = None
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    rgb: bool = field(default=False, repr=False, kw_only=True)
    channel_names: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    notes: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    grid: Grid = field(default=_NO_GRID, repr=False, kw_only=True)
    origin: Origin = field(default=Origin(), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.channel_axis is not None:
            object.__setattr__(self, "channel_axis", self.channel_axis % self.data.ndim)
        count = 1 if self.channel_axis is None else self.data.shape[self.channel_axis]
        if len(self.channel_names) != count or not all(self.channel_names):
            object.__setattr__(self, "channel_names", ())
        spacing = tuple(map(float, self.spacing)) or (1.0,) * self.ndim
        grid = self.grid if self.grid.shape == self.shape else Grid(self.shape, spacing)
        if (grid.spacing, grid.unit) != (spacing, self.unit) or grid.affine is not self.affine:
            grid = replace(grid, spacing=spacing, affine=self.affine, unit=self.unit)
        object.__setattr__(self, "spacing", spacing)
        object.__setattr__(self, "grid", grid)
        object.__setattr__(self, "metadata", {"time_points": 1, **self.metadata})

    @classmethod
    def on(
        cls, grid: Grid, data: np.ndarray, channel_axis: int | None = None, **fields: Any
    ) -> Scan:
        """A scan of `data`, which lies on `grid`."""
        return cls(data, grid.spacing, channel_axis, grid.affine, grid.unit, grid=grid, **fields)

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape: that of this scan's masks."""
        return tuple(n for axis, n in enumerate(self.data.shape) if axis != self.channel_axis)

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.shape)

    @property
    def channels(self) -> np.ndarray:
        """A view of the data with shape `(channels, *shape)`."""
        if self.channel_axis is None:
            return self.data[np.newaxis]
        return np.moveaxis(self.data, self.channel_axis, 0)

    @property
    def time_points(self) -> int:
        """A time series keeps its time points on the channel axis, each with all its channels."""
        return self.metadata["time_points"]

    @property
    def voxel_size(self) -> float:
        """The area or volume of one pixel, in `unit` squared or cubed."""
        return self.grid.voxel_size

    @property
    def uneven(self) -> Uneven | None:
        """Where the slices really lie, if their gaps are uneven."""
        return self.grid.uneven

    def pixel_sizes(self, where: Any) -> np.ndarray:
        """The area or volume of each pixel that `where` indexes."""
        widths = 1.0 if self.uneven is None else self.uneven.widths
        return np.broadcast_to(widths * self.voxel_size, self.shape)[where]
