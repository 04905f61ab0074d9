"""Turning a scan into a `Subject` in the standard orientation, and results back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from napari_coseg.model.errors import InputError
from napari_coseg.model.scan import Scan
from napari_coseg.tasks.subject import Subject


class StandardView:
    """The flips and swaps that put a scan's axes along (S, A, R), less any axis of length one."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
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
        """A view of an array on the scan's grid."""
        return array.transpose(self._order)[self._mirror].reshape(self.shape)

    def back(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `forward`. Leading axes, such as channels, stay in front."""
        lead = array.ndim - len(self.shape)
        full = array.reshape(*array.shape[:lead], *self._full_shape)
        full = full[(slice(None),) * lead + self._mirror]
        return full.transpose(*range(lead), *(lead + np.argsort(self._order)))

    def subject(
        self, mask: np.ndarray | None = None, features: Sequence[np.ndarray] = ()
    ) -> Subject:
        """Check the scan, with a mask and single-channel feature images on its grid."""
        name = self.scan.name
        planes = [*self.scan.channels, *features]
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
        count = len(self.scan.channels)
        _refuse_constant(name, values[:count], mask)
        spacing = tuple(self.scan.spacing[self._order[axis]] for axis in self._kept)
        extra = values[count:] if features else None
        return Subject(
            name, values[:count], spacing, self.scan.unit, self._affine(), finite, mask, extra
        )

    def _affine(self) -> np.ndarray | None:
        if self.scan.affine is None or len(self.shape) != 3:
            return None
        to_scan = np.zeros((4, 4))
        to_scan[3, 3] = 1
        for axis, (source, flip) in enumerate(zip(self._order, self._flips)):
            to_scan[source, axis] = -1 if flip else 1
            to_scan[source, 3] = self.shape[axis] - 1 if flip else 0
        return self.scan.affine @ to_scan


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
