"""Where an image's pixels lie, and the way from one grid to another that was taken from it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

Index = tuple[int | slice, ...]

_FINEST = 1 / 8  # of the mean gap between uneven slices


class Uneven(NamedTuple):
    """Slices at uneven gaps, for which the affine holds the mean `step` (in RAS millimetres).

    Each slice lies `shifts` steps beyond where the affine puts it, and stands for `widths` steps
    of tissue. Both broadcast to the grid's shape.
    """

    shifts: np.ndarray
    widths: np.ndarray
    step: np.ndarray


@dataclass(frozen=True)
class Header:
    """What a file says of its grid beyond the affine. Masks are written to match.

    Attributes
    ----------
    nifti
        The geometry fields of a NIfTI header.
    columns_first
        Viewers index the file as (column, row, slice), the reverse of the array.
    unplaced
        The affine is a stand-in, since the file does not say where in the scanner it lies.
    oriented
        It gives left and right all the same.
    aliases
        The affines that other programs give the same file, and so the masks that they make of it.
    turned
        If EXIF had a picture's axes swapped, those that were then flipped.
    full_shape
        For a coarse level of a pyramid, the shape of level 0.
    """

    nifti: dict[str, Any] | None = None
    columns_first: bool = False
    unplaced: bool = False
    oriented: bool = False
    aliases: tuple[np.ndarray, ...] = field(default=(), compare=False)
    turned: tuple[int, ...] | None = None
    full_shape: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class View:
    """The way from `parent` to a grid that is its `transpose(axes)[index]`."""

    parent: Grid
    axes: tuple[int, ...]
    index: Index

    def take(self, array: np.ndarray) -> np.ndarray:
        lead = array.ndim - self.parent.ndim
        return array.transpose(*range(lead), *(lead + np.array(self.axes)))[..., *self.index]

    def put_back(self, array: np.ndarray) -> np.ndarray:
        lead = array.ndim - sum(isinstance(item, slice) for item in self.index)
        if math.prod(array.shape[lead:]) == math.prod(self.parent.shape):  # needs no copy
            whole = array[..., *(item if isinstance(item, slice) else None for item in self.index)]
            return whole.transpose(*range(lead), *(lead + np.argsort(self.axes)))
        whole = np.zeros(array.shape[:lead] + self.parent.shape, array.dtype)
        self.take(whole)[...] = array
        return whole

    @property
    def matrix(self) -> np.ndarray:
        """4x4, from an index of the view to one of the parent. 2D grids have a third index of 0."""
        matrix = np.zeros((4, 4))
        kept, dropped = [], []
        for axis, item in zip(self.axes, self.index):
            picked = range(self.parent.shape[axis])[item]
            if isinstance(picked, range):
                matrix[axis, 3] = picked.start
                kept.append((axis, picked.step))
            else:
                matrix[axis, 3] = picked
                dropped.append((axis, 1))
        unused = [(axis, 1) for axis in range(self.parent.ndim, 4)]
        for column, (axis, step) in enumerate(kept + dropped + unused):
            matrix[axis, column] = step
        return matrix


@dataclass(frozen=True, eq=False)
class _Evened:
    """Along `axis`, the parent's `nearest` slice to each even one, and each slice's `own` place."""

    parent: Grid
    axis: int
    nearest: np.ndarray
    own: np.ndarray
    matrix: np.ndarray

    def take(self, array: np.ndarray) -> np.ndarray:
        return array.take(self.nearest, self.axis - self.parent.ndim)

    def put_back(self, array: np.ndarray) -> np.ndarray:
        return array.take(self.own, self.axis - self.parent.ndim)


@dataclass(frozen=True, eq=False)
class Grid:
    """The pixels of a 2D or 3D image, without their values.

    Attributes
    ----------
    spacing
        The pixel size along each axis, in `unit`.
    affine
        For medical scans the 4x4 matrix from an index to RAS millimetres, else None.
    uneven
        Where the slices really lie, if their gaps are uneven.
    world
        Without an affine: the same matrix to the coordinates of the file or the viewer, if that
        is more than the spacing. Read it through `to_world`.
    header
        That of the file, on the grid that was read from it.
    way
        How it was taken from its parent, if it has one.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    affine: np.ndarray | None = None
    unit: str = "px"
    uneven: Uneven | None = None
    world: np.ndarray | None = None
    header: Header = Header()
    way: View | _Evened | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def voxel_size(self) -> float:
        """The area or volume of one pixel, in `unit` squared or cubed."""
        if self.affine is not None and self.ndim == 3:  # sheared voxels are smaller than their box
            return abs(float(np.linalg.det(self.affine[:3, :3])))
        return math.prod(self.spacing)

    @property
    def to_world(self) -> np.ndarray:
        """4x4, from an index to RAS millimetres, or failing that to the source's coordinates."""
        known = self.world if self.affine is None else self.affine
        return np.diag([*self.spacing, *[1.0] * (4 - self.ndim)]) if known is None else known

    @property
    def lineage(self) -> list[Grid]:
        """The grid, its parent, and so on back to its `source`."""
        return [self] if self.way is None else [self, *self.way.parent.lineage]

    @property
    def source(self) -> Grid:
        """The grid of the file or array that this one was taken from."""
        return self.lineage[-1]

    @property
    def to_source(self) -> np.ndarray:
        """4x4, from an index to one of `source`."""
        return np.eye(4) if self.way is None else self.way.parent.to_source @ self.way.matrix

    @property
    def is_placed(self) -> bool:
        """Whether the affine is the scanner's, not a stand-in for a header that has none."""
        return self.affine is not None and not self.source.header.unplaced

    @property
    def is_oriented(self) -> bool:
        """Whether the affine tells left from right."""
        return self.is_placed or self.source.header.oriented

    def take(self, array: np.ndarray, source: Grid | None = None) -> np.ndarray:
        """An array on `source` (any of the lineage; the last by default), on this grid.

        Leading axes, such as channels, stay in front. The answer may share the array's memory.
        """
        if self.way is None or self is source:
            return array
        return self.way.take(self.way.parent.take(array, source))

    def put_back(self, array: np.ndarray, source: Grid | None = None) -> np.ndarray:
        """The inverse of `take`, with zeros outside this grid."""
        if self.way is None or self is source:
            return array
        return self.way.parent.put_back(self.way.put_back(array), source)

    def view(self, index: Index = (), axes: Sequence[int] | None = None) -> Grid:
        """The grid of `array.transpose(axes)[index]`. An integer in `index` drops its axis."""
        order = tuple(range(self.ndim) if axes is None else map(int, axes))
        view = View(self, order, (*index, *[slice(None)] * (self.ndim - len(index))))
        shape = view.take(np.broadcast_to(False, self.shape)).shape
        return self._child(view, shape, self.uneven and _view_uneven(view, self.uneven))

    def respaced(self, spacing: Sequence[float], unit: str) -> Grid:
        """With another pixel size."""
        world = self.to_world * [*np.divide(spacing, self.spacing), *[1.0] * (4 - self.ndim)]
        affine = None if self.affine is None else world
        return replace(self, spacing=tuple(spacing), affine=affine, unit=unit, world=world)

    def detached(self) -> Grid:
        """The same grid as a source of its own, so that `put_back` ends here."""
        header = Header(unplaced=not self.is_placed, oriented=self.is_oriented)
        return self if self.way is None else replace(self, way=None, header=header)

    def standard(self) -> Grid:
        """With its axes along (S, A, R), less an axis of length one, and with even slices.

        Its `take` and `put_back` lead from and to this grid. Slices at uneven gaps are repeated
        to fill an even grid, so that shapes and distances are true.
        """
        grid = self.detached()._evened()
        if grid.ndim != 3:
            return grid
        order: tuple[int, ...] = (0, 1, 2)
        index: list[int | slice] = [slice(None)] * 3
        if grid.affine is not None:
            towards = grid.affine[2::-1, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0)
            orders = itertools.permutations(range(3))
            order = max(orders, key=lambda each: np.abs(towards[range(3), each]).sum())
            index = [slice(None, None, -1 if each < 0 else 1) for each in towards[range(3), order]]
        if 1 in (shape := [grid.shape[axis] for axis in order]):
            index[shape.index(1)] = 0
        return grid.view(tuple(index), order)

    def _evened(self) -> Grid:
        if self.uneven is None or self.affine is None or self.uneven.shifts.size < 3:
            return self
        axis = int(np.argmax(self.uneven.shifts.shape))
        count = np.arange(self.shape[axis])
        towards = np.linalg.solve(self.affine[:3, :3], self.uneven.step)
        places = count + towards[axis] * self.uneven.shifts.ravel()
        step = max((places[2:] - places[:-2]).min() / 2, _FINEST)  # one narrow gap does not set it
        rows = (places - places[0]) / step
        own = np.maximum.accumulate(np.rint(rows).astype(int) - count) + count  # no slice is lost
        nearest = np.abs(np.arange(own[-1] + 1)[:, np.newaxis] - rows).argmin(axis=1)
        nearest[own] = count
        stretch, shape = np.eye(4), list(self.shape)
        stretch[axis, [axis, 3]], shape[axis] = (step, places[0]), len(nearest)
        return self._child(_Evened(self, axis, nearest, own, stretch), tuple(shape), None)

    def _child(self, way: View | _Evened, shape: tuple[int, ...], uneven: Uneven | None) -> Grid:
        spacing = np.abs(way.matrix[: self.ndim, : len(shape)]).T @ self.spacing
        world = self.to_world @ way.matrix
        affine = None if self.affine is None else world
        return Grid(shape, tuple(spacing.tolist()), affine, self.unit, uneven, world, way=way)


def _view_uneven(view: View, uneven: Uneven) -> Uneven:
    shifts, widths = (view.take(np.broadcast_to(each, view.parent.shape)) for each in uneven[:2])
    once = tuple(slice(None if stride else 1) for stride in shifts.strides)
    if shifts.ndim == 2 and not any(shifts.strides):  # one slice has an area, however thick it is
        widths = np.ones((1, 1))
    return Uneven(shifts[once], widths[once], uneven.step)
