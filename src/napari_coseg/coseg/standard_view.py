"""Turning a scan into a `Subject` in the standard orientation, and results back."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.subject import Subject
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import from_source, volume_around

_MOST_REMEMBERED = 8
_recent_tissues: dict[Hashable, np.ndarray] = {}

_FINEST = 1 / 8  # of the mean gap between uneven slices


class StandardView:
    """The flips and swaps that put a scan's axes along (S, A, R), less any axis of length one.

    Slices at uneven gaps are repeated to fill an even grid, so that shapes and distances are true.
    """

    def __init__(self, scan: Scan, grey: bool = False) -> None:
        self.scan, self.channels = scan, scan.channels[:1] if grey else scan.channels
        self._even = _even_slices(scan)
        self._grid = scan = scan if self._even is None else self._even.grid
        self.voxel_size = scan.voxel_size
        self._order, self._flips = list(range(scan.ndim)), [False] * scan.ndim
        if scan.affine is not None and scan.ndim == 3:
            directions = scan.affine[2::-1, :3] / np.linalg.norm(scan.affine[:3, :3], axis=0)
            orders = itertools.permutations(range(3))
            self._order = list(max(orders, key=lambda o: np.abs(directions[range(3), o]).sum()))
            self._flips = list(directions[range(3), self._order] < 0)
        self._full_shape = tuple(scan.shape[axis] for axis in self._order)
        self._kept = list(range(scan.ndim))
        if scan.ndim == 3 and 1 in self._full_shape:
            del self._kept[self._full_shape.index(1)]
        self.shape = tuple(self._full_shape[axis] for axis in self._kept)

    @property
    def _mirror(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, -1 if flip else 1) for flip in self._flips)

    def forward(self, array: np.ndarray) -> np.ndarray:
        """A view of an array on the scan's grid; a copy if its slices are uneven."""
        if self._even is not None:
            array = array.take(self._even.nearest, self._even.axis)
        return array.transpose(self._order)[self._mirror].reshape(self.shape)

    def back(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `forward`. Leading axes, such as channels, stay in front."""
        lead = array.ndim - len(self.shape)
        full = array.reshape(*array.shape[:lead], *self._full_shape)
        full = full[(slice(None),) * lead + self._mirror]
        full = full.transpose(*range(lead), *(lead + np.argsort(self._order)))
        return full if self._even is None else full.take(self._even.own, lead + self._even.axis)

    def subject(
        self, mask: np.ndarray | None = None, features: Sequence[np.ndarray] = ()
    ) -> Subject:
        """Check the scan, with a mask and single-channel feature images on its grid."""
        name = self.scan.name
        planes = [*self.channels, *features]
        values = np.empty((len(planes), *self.shape), np.float32)
        finite = None
        for target, plane in zip(values, planes):
            with np.errstate(over="ignore"):
                target[...] = self.forward(plane)
            if plane.dtype.kind == "f" and not np.isfinite([target.min(), target.max()]).all():
                finite = np.isfinite(target) if finite is None else finite & np.isfinite(target)
        if finite is not None:
            if not finite.any():
                raise InputError(f"Every pixel of {name} is NaN or infinite. Choose another image.")
            for target in values:
                target[~finite] = target[finite].min()
        if mask is not None:
            mask = np.ascontiguousarray(self.forward(mask) != 0)
            mask = mask if finite is None else mask & finite
            if not mask.any():
                raise InputError(
                    f"The mask of {name} is empty, or covers only NaN pixels. "
                    "Paint the region to compare, or leave the mask out."
                )
        count = len(self.channels)
        _refuse_constant(name, values[:count], mask)
        spacing = tuple(self._grid.spacing[self._order[axis]] for axis in self._kept)
        extra = values[count:] if features else None
        volume = volume_around(self.scan)
        tissue = partial(self._tissue_within, volume) if volume else None
        unit, affine = self.scan.unit, self._affine()
        return Subject(name, values[:count], spacing, unit, affine, finite, mask, extra, tissue)

    def _tissue_within(self, volume: Scan, progress: Progress) -> np.ndarray:
        tissue = from_source(_volume_tissue(volume, progress), self.scan, volume)
        return np.array(self.forward(tissue), order="C")

    def _affine(self) -> np.ndarray | None:
        if self._grid.affine is None or len(self.shape) != 3:
            return None
        to_scan = np.zeros((4, 4))
        to_scan[3, 3] = 1
        for axis, (source, flip) in enumerate(zip(self._order, self._flips)):
            to_scan[source, axis] = -1 if flip else 1
            to_scan[source, 3] = self.shape[axis] - 1 if flip else 0
        return self._grid.affine @ to_scan


def standard_views(scans: Sequence[Scan]) -> list[StandardView]:
    """Views of scans to be compared. If all are grey, those saved in colour become one channel."""
    grey = all(
        len(planes) == 1 or (len(planes) == 3 and (planes[1:] == planes[0]).all())
        for planes in (scan.channels for scan in scans)
    )
    return [StandardView(scan, grey) for scan in scans]


class _EvenSlices(NamedTuple):
    """Along `axis`, the `nearest` slice to each of `grid`'s, and each slice's `own` place there."""

    grid: Scan
    axis: int
    nearest: np.ndarray
    own: np.ndarray


def _even_slices(scan: Scan) -> _EvenSlices | None:
    if scan.uneven is None or scan.affine is None or scan.uneven.shifts.size < 3:
        return None
    axis = int(np.argmax(scan.uneven.shifts.shape))
    count = np.arange(scan.shape[axis])
    towards = np.linalg.solve(scan.affine[:3, :3], scan.uneven.step)
    places = count + towards[axis] * scan.uneven.shifts.ravel()
    step = max((places[2:] - places[:-2]).min() / 2, _FINEST)  # one narrow gap does not set it
    rows = (places - places[0]) / step
    own = np.maximum.accumulate(np.rint(rows).astype(int) - count) + count  # no slice is lost
    nearest = np.abs(np.arange(own[-1] + 1)[:, np.newaxis] - rows).argmin(axis=1)
    nearest[own] = count
    stretch, shape = np.eye(4), list(scan.shape)
    stretch[axis, [axis, 3]], shape[axis] = (step, places[0]), len(nearest)
    spacing = tuple(scan.spacing * stretch.diagonal()[: scan.ndim])
    grid = Scan(np.broadcast_to(False, shape), spacing, affine=scan.affine @ stretch)
    return _EvenSlices(grid, axis, nearest, own)


def _volume_tissue(volume: Scan, progress: Progress) -> np.ndarray:
    """Remembered by a sample of the values, since Live asks again for every slice."""
    sample = np.ascontiguousarray(volume.channels[:, ::3, ::3, ::3])
    key = volume.shape, volume.spacing, volume.unit, zlib.crc32(sample.data)
    if (tissue := _recent_tissues.get(key)) is None:
        view = StandardView(volume)
        tissue = _recent_tissues[key] = view.back(view.subject().tissue(progress))
        for old in list(_recent_tissues)[:-_MOST_REMEMBERED]:
            _recent_tissues.pop(old, None)
    return tissue


def _refuse_constant(name: str, values: np.ndarray, mask: np.ndarray | None) -> None:
    for channel in values:
        if mask is None:
            varies = channel.min() < channel.max()
        else:
            varies = np.any((channel != channel.flat[np.argmax(mask)]) & mask)
        if varies:
            return
    where = "" if mask is None else " inside its mask"
    raise InputError(
        f"{name} is constant{where}, so there is nothing to compare. "
        "Choose another image, slice or mask."
    )
