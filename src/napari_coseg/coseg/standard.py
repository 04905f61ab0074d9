"""One image as the tasks and tools see it: checked, as floats, in the standard orientation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.image import repair
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan


@dataclass(frozen=True, eq=False)
class StandardSubject:
    """A scan whose axes run along (S, A, R), so that results do not depend on the file's order.

    Axes of length one are gone.

    Attributes
    ----------
    scan
        As it was given.
    grid
        That of `values`, which leads back to the scan's.
    values
        C-ordered float32, `(channels, *shape)`. Non-finite pixels hold the image's minimum.
    finite
        False where the input was NaN or infinite; None if it nowhere was.
    mask
        The user's mask less the non-finite pixels, or None to find one.
    features
        The user's feature images, `(features, *shape)`, or None.
    repairs
        What was wrong with the values, and was put right.
    """

    scan: Scan
    grid: Grid
    values: np.ndarray
    finite: np.ndarray | None = None
    mask: np.ndarray | None = None
    features: np.ndarray | None = None
    repairs: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        scan: Scan,
        mask: np.ndarray | None = None,
        features: Sequence[np.ndarray] = (),
        grey: bool = False,
    ) -> StandardSubject:
        """Check a scan, with a mask and feature planes on its grid. `grey` keeps one channel."""
        grid, channels = scan.grid.standard(), scan.channels[:1] if grey else scan.channels
        planes = [*channels, *features]
        values = np.empty((len(planes), *grid.shape), np.float32)
        finite = None
        for target, plane in zip(values, planes):
            with np.errstate(over="ignore"):
                target[...] = grid.take(plane)
            if plane.dtype.kind == "f" and not np.isfinite([target.min(), target.max()]).all():
                finite = np.isfinite(target) if finite is None else finite & np.isfinite(target)
        if finite is not None:
            if not finite.any():
                raise InputError(
                    f"Every pixel of {scan.name} is NaN or infinite. Choose another image."
                )
            for target in values:
                target[~finite] = target[finite].min()
        if mask is not None:
            mask = np.ascontiguousarray(grid.take(mask) != 0)
            mask = mask if finite is None else mask & finite
            if not mask.any():
                raise InputError(
                    f"The mask of {scan.name} is empty, or covers only NaN pixels. "
                    "Paint the region to compare, or leave the mask out."
                )
        count = len(channels)
        _refuse_constant(scan.name, values[:count], mask)
        repairs = tuple(dict.fromkeys(filter(None, _repair(scan, grid, values[:count]))))
        extra = values[count:] if features else None
        return cls(scan, grid, values[:count], finite, mask, extra, repairs)

    @property
    def name(self) -> str:
        return self.scan.name

    @property
    def unit(self) -> str:
        return self.scan.unit

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.grid.spacing

    @property
    def voxel_size(self) -> float:
        return self.grid.voxel_size

    @property
    def affine(self) -> np.ndarray | None:
        """From an index of `shape` to RAS millimetres, if this is a medical volume."""
        return self.grid.affine if self.grid.ndim == 3 else None

    @property
    def from_scan(self) -> np.ndarray:
        """4x4, from an index of the scan as it was given to one of `shape`."""
        return np.linalg.inv(self.grid.to_source)

    @property
    def non_finite(self) -> int:
        return 0 if self.finite is None else int(np.count_nonzero(~self.finite))

    @property
    def notes(self) -> list[str]:
        """What the user should be told about how this image was read."""
        notes = [f"{self.name}: {note}" for note in (*self.scan.notes, *self.repairs)]
        if count := self.non_finite:
            notes.append(f"{count:,} NaN or infinite pixels of {self.name} were left out.")
        return notes

    @overload
    def take(self, array: np.ndarray) -> np.ndarray: ...
    @overload
    def take(self, array: None) -> None: ...
    def take(self, array: np.ndarray | None) -> np.ndarray | None:
        """An array on the scan's own grid, C-ordered on this one."""
        return None if array is None else np.ascontiguousarray(self.grid.take(array))

    def put_back(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `take`. Leading axes, such as channels, stay in front."""
        return self.grid.put_back(array)


@dataclass(frozen=True, eq=False)
class Reference:
    """A further normal scan, read only when `load` is called.

    Equal `key`s mean equal contents, so what a task derives from one can serve a whole batch.
    """

    name: str
    key: Hashable
    _read: Callable[[], StandardSubject]
    notes: list[str] = field(default_factory=list)

    def load(self) -> StandardSubject:
        subject = self._read()
        self.notes[:] = subject.notes
        return subject


def _repair(scan: Scan, grid: Grid, values: np.ndarray) -> Iterator[str]:
    """Slices are mended only in a scanner's volume, and contrasts aligned only from its files."""
    is_volume = grid.ndim == 3 and grid.affine is not None
    for channel in values:
        if scan.data.dtype.kind == "i" and scan.data.itemsize == 2:
            yield repair.unwrap(channel)
        if is_volume:
            yield from repair.mend_slices(channel, grid.spacing)
    if is_volume and grid.is_placed and len(scan.origin.parts) == len(values):
        for part, channel in zip(scan.origin.parts[1:], values[1:]):
            yield repair.undo_motion(channel, values[0], grid.spacing, part.name)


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
