"""Blocks of pixels, on which object models are refitted cheaply."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_coseg._base.jit import hot_kernel
from napari_coseg.image.shapes import filled

_THIN = 1 / 3  # of the longest side: objects pass right through a stack thinner than this


class Cells:
    """Blocks about `width` wide, in the units of `spacing`, that tile an image.

    Attributes
    ----------
    counts
        How many of the mask's pixels each cell holds; `mask` is where that is any.
    """

    def __init__(self, mask: np.ndarray, spacing: Sequence[float], width: float) -> None:
        self._pixel_mask = mask
        sizes = [max(1, min(round(n * s / width), n)) for n, s in zip(mask.shape, spacing)]
        self.shape = tuple(sizes)
        self.spacing = tuple(s * n / m for s, n, m in zip(spacing, mask.shape, sizes))
        padding = (1,) * (3 - mask.ndim)
        self._shape3 = padding + self.shape
        self._places = tuple(
            (np.arange(n) + 0.5) * (m / n) for n, m in zip(padding + mask.shape, self._shape3)
        )
        self._owners = tuple(place.astype(np.uint32) for place in self._places)
        self.counts = self.sums(mask)
        self.mask = self.counts > 0

    def sums(self, image: np.ndarray) -> np.ndarray:
        """Of a boolean or float32 image, over the mask's pixels in each cell."""
        sums = np.zeros(self._shape3, np.float32)
        _add_up(as_volume(image), as_volume(self._pixel_mask), self._owners, sums)
        return sums.reshape(self.shape)

    def means(self, image: np.ndarray) -> np.ndarray:
        return self.sums(image) / np.maximum(self.counts, 1)

    def expand(self, coarse: np.ndarray) -> np.ndarray:
        """One value for each cell, interpolated linearly at every pixel, as float32."""
        image = np.empty(self._pixel_mask.shape, np.float32)
        volume = as_volume(np.ascontiguousarray(coarse, np.float32))
        _interpolate(volume, *self._neighbours, np.empty_like(volume[0, 0]), as_volume(image))
        return image

    @cached_property
    def _neighbours(self) -> tuple[tuple[np.ndarray, ...], ...]:
        """Along each axis: the cells before and after each pixel, and the latter's weight."""
        places = [np.clip(place - 0.5, 0, m - 1) for place, m in zip(self._places, self._shape3)]
        return (
            tuple(np.floor(place).astype(np.uint32) for place in places),
            tuple(np.ceil(place).astype(np.uint32) for place in places),
            tuple((place % 1).astype(np.float32) for place in places),
        )

    @cached_property
    def border(self) -> np.ndarray:
        """The mask's outermost cells, but not the top and bottom of a thin stack."""
        sides = np.multiply(self.shape, self.spacing)
        reach = max(1, round(math.prod(self.shape) ** (1 / len(sides)) / 45))
        size = np.where((sides >= _THIN * sides.max()) | (len(sides) < 3), 2 * reach + 1, 1)
        solid = self.mask if self.mask.all() else filled(self.mask)
        return self.mask & ~ndimage.minimum_filter(solid, tuple(size), mode="constant")

    @cached_property
    def centrality(self) -> np.ndarray:
        """1 in the middle, falling to 0.14 at the middle of each side."""
        axes = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in self.shape), indexing="ij")
        return np.exp(-8 * sum(axis**2 for axis in axes)) * self.mask


def cell_width(shape: Sequence[int], spacing: Sequence[float], count: float) -> float:
    """The width at which about `count` cells cover an image."""
    axes = sorted(zip(spacing, shape))
    while True:
        width = (math.prod(step * n for step, n in axes) / count) ** (1 / len(axes))
        if len(axes) == 1 or axes[-1][0] <= width:
            return width
        count /= axes.pop()[1]  # thick slices cannot be split, so the other axes get more cells


def as_volume(image: np.ndarray) -> np.ndarray:
    """A 3D view of a 2D or 3D image, so that one kernel serves both."""
    return image[(np.newaxis,) * (3 - image.ndim)]


@hot_kernel
def _add_up(
    image: np.ndarray, mask: np.ndarray, owners: tuple[np.ndarray, ...], sums: np.ndarray
) -> None:
    for z in range(image.shape[0]):
        for y in range(image.shape[1]):
            row, values, inside = sums[owners[0][z], owners[1][y]], image[z, y], mask[z, y]
            for x in range(values.size):
                if values[x] and inside[x]:
                    row[owners[2][x]] += values[x]


@hot_kernel
def _interpolate(
    coarse: np.ndarray,
    before: tuple[np.ndarray, ...],
    after: tuple[np.ndarray, ...],
    weights: tuple[np.ndarray, ...],
    line: np.ndarray,
    image: np.ndarray,
) -> None:
    for z in range(image.shape[0]):
        near, far, depth = coarse[before[0][z]], coarse[after[0][z]], weights[0][z]
        for y in range(image.shape[1]):
            up, down, height = before[1][y], after[1][y], weights[1][y]
            for x in range(line.size):
                front = near[up, x] + height * (near[down, x] - near[up, x])
                back = far[up, x] + height * (far[down, x] - far[up, x])
                line[x] = front + depth * (back - front)
            row = image[z, y]
            for x in range(row.size):
                left = line[before[2][x]]
                row[x] = left + weights[2][x] * (line[after[2][x]] - left)
