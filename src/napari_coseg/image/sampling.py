"""Coarse grids and samples of pixels, placed symmetrically so that flips do not change them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from napari_coseg.image.filters import blur

Box = tuple[slice, ...]
_ENOUGH = 30_000  # pixels, for quantiles and histograms


def spread(n: int, count: int) -> np.ndarray:
    """At least `count` evenly spaced indices below `n`, the same when counted from the far end."""
    half = np.arange(0, (n + 1) // 2, max(n // count, 1))
    return np.union1d(half, n - 1 - half)


def thumbnail(image: np.ndarray, count: int = _ENOUGH) -> np.ndarray:
    """A subsampled copy of `image` with about `count` pixels, its corners among them."""
    side = round(count ** (1 / image.ndim))
    return image[np.ix_(*(spread(n, side) for n in image.shape))]


def sample_points(mask: np.ndarray, count: int = _ENOUGH) -> tuple[np.ndarray, ...]:
    """About `count` evenly spread pixels of `mask`, as `np.nonzero` would give them."""
    inside = int(np.count_nonzero(mask))
    wanted = count * mask.size / max(inside, 1)
    side = round(wanted ** (1 / mask.ndim))
    if mask.ndim == 3 and min(mask.shape) < side:  # a thin stack leaves more to its other axes
        side = round((wanted / min(mask.shape)) ** 0.5)
    axes = [spread(n, side) for n in mask.shape]
    picked = np.nonzero(mask[np.ix_(*axes)])
    if 20 * picked[0].size < min(count, inside):  # a thin mask, which the grid has missed
        return np.nonzero(mask)
    return tuple(axis[chosen] for axis, chosen in zip(axes, picked))


def sample(values: np.ndarray, mask: np.ndarray | None = None, count: int = _ENOUGH) -> np.ndarray:
    """`(channels, *shape)` at `sample_points`, as `(channels, n)`.

    With a `mask`, the channel axis is optional: `sample(image, mask)` stands for `image[mask]`.
    """
    if mask is None:
        return np.array([thumbnail(channel, count).ravel() for channel in values])
    index: Any = (..., *sample_points(mask, count))
    return values[index]


def sample_lines(image: np.ndarray, axis: int) -> np.ndarray:
    """A few hundred of the lines of pixels along `axis`, as rows."""
    along = np.moveaxis(image, axis, -1)
    count = 20 if image.ndim == 3 else 100
    picked = along[np.ix_(*(spread(n, count) for n in along.shape[:-1]))]
    return picked.reshape(-1, along.shape[-1])


class Lattice:
    """A grid centred on one of `shape`, with cells of whole pixels and about `cell` wide."""

    def __init__(self, shape: Sequence[int], spacing: Sequence[float], cell: float) -> None:
        self.factors = tuple(
            int(np.clip(round(cell / step + 1e-3), 1, max(n // 2, 1)))
            for n, step in zip(shape, spacing)
        )
        self.spacing = tuple(step * factor for step, factor in zip(spacing, self.factors))
        self._up, self._down = zip(*map(_weights, shape, self.factors))
        self.shape = tuple(up.shape[1] for up in self._up)
        # The fine index of the first coarse point.
        self.origin = tuple(
            (n - 1 - (m - 1) * factor) / 2 for n, m, factor in zip(shape, self.shape, self.factors)
        )

    @property
    def matrix(self) -> np.ndarray:
        """4x4, from an index of the lattice to one of the full grid. 2D has a third index of 0."""
        matrix, axes = np.eye(4), range(len(self.shape))
        matrix[axes, axes], matrix[axes, 3] = self.factors, self.origin
        return matrix

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """Local means of `image`, as float32."""
        return _along_axes(self._down, image, range(image.ndim))

    def expand(self, coarse: np.ndarray, box: Box | None = None) -> np.ndarray:
        """`coarse` interpolated linearly on the full grid or a `box` of it, as float32."""
        weights = self._up
        if box is not None:
            cells = self.cells_around(box)
            coarse = coarse[cells]
            weights = tuple(up[rows, columns] for up, rows, columns in zip(weights, box, cells))
        return _along_axes(weights, coarse, range(coarse.ndim - 1, -1, -1))

    def expand_mask(self, coarse: np.ndarray) -> np.ndarray:
        # Just under a half, so that rounding does not settle the many exact ties.
        return self.expand(coarse) > 0.4999

    def cells_around(self, box: Box) -> Box:
        """The part of the lattice from which a box of the full grid is interpolated."""
        used = (up[rows].indices for up, rows in zip(self._up, box))
        return tuple(slice(int(each.min()), int(each.max()) + 1) for each in used)

    def pixels_around(self, cells: Box) -> Box:
        """The box of the full grid that a part of the lattice bears on."""
        used = (down[rows].indices for down, rows in zip(self._down, cells))
        return tuple(slice(int(each.min()), int(each.max()) + 1) for each in used)

    def blur(self, coarse: np.ndarray, width: float) -> np.ndarray:
        """A Gaussian whose `width` is in the units of `spacing`."""
        return blur(coarse, [width / step for step in self.spacing])


def resize(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """By linear interpolation with antialiasing, as float32, in any number of dimensions."""
    return _along_axes(list(map(_tent, image.shape, shape)), image, range(image.ndim))


def cell_width(spacing: Sequence[float], width: float) -> float:
    """The `cell` at which a lattice's cells hold as much as cubes of `width`.

    Thick slices cannot be split, so the other axes get narrower cells.
    """
    steps = sorted(spacing)
    content = width ** len(steps)
    while len(steps) > 1 and steps[-1] > content ** (1 / len(steps)):
        content /= steps.pop()
    return float(content ** (1 / len(steps)))


def nearest_pixels(matrix: np.ndarray, shape: Sequence[int], source: Sequence[int]) -> np.ndarray:
    """For an array of `shape`, flat indices into one of shape `source`, or -1 beyond that.

    `matrix` is 4x4 and takes the first's indices to the second's.
    """
    indices = np.indices(shape, np.float32, sparse=True)
    flat, inside = np.zeros(shape, np.int32), np.ones(shape, bool)
    for row, length in zip(matrix.astype(np.float32), source):
        place = np.rint(sum((a * index for a, index in zip(row, indices)), row[3])).astype(np.int32)
        inside &= place.view(np.uint32) < length
        flat *= length
        flat += place
    flat[~inside] = -1
    return flat


@functools.lru_cache(128)
def _weights(n: int, factor: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Linear interpolation from points `factor` pixels apart, and the means that match it."""
    count = math.ceil((n - 1) / factor) + 1
    pixels = np.arange(n)
    places = (pixels - (n - 1) / 2) / factor + (count - 1) / 2
    before = np.floor(places).astype(int)
    points = np.minimum(np.concatenate([before, before + 1]), count - 1)
    weights = np.concatenate([before + 1 - places, places - before])
    rows = np.tile(pixels, 2)
    means = weights / np.bincount(points, weights)[points]
    up = sparse.csr_array((weights.astype(np.float32), (rows, points)), (n, count))
    down = sparse.csr_array((means.astype(np.float32), (points, rows)), (count, n))
    up.eliminate_zeros()
    down.eliminate_zeros()
    return up, down


@functools.lru_cache(128)
def _tent(before: int, after: int) -> sparse.csr_array:
    width = max(before / after, 1)
    centres = (np.arange(after)[:, np.newaxis] + 0.5) * before / after - 0.5
    taps = np.ceil(centres - width) + np.arange(math.ceil(2 * width))
    weights = np.maximum(1 - abs(taps - centres) / width, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    entries = np.arange(after).repeat(taps.shape[1]), taps.clip(0, before - 1).astype(int).ravel()
    return sparse.csr_array((weights.astype(np.float32).ravel(), entries), (after, before))


def _along_axes(matrices: Sequence[sparse.csr_array], image: np.ndarray, axes: range) -> np.ndarray:
    image = image.astype(np.float32, copy=False)
    for axis in axes:
        if not _is_identity(matrices[axis]):
            front = np.moveaxis(image, axis, 0)
            product = matrices[axis] @ front.reshape(len(front), -1)
            image = np.moveaxis(product.reshape(-1, *front.shape[1:]), 0, axis)
    return np.ascontiguousarray(image)


def _is_identity(matrix: sparse.csr_array) -> bool:
    return matrix.shape[0] == matrix.shape[1] and bool((matrix.diagonal() == 1).all())
