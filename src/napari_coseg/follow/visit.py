"""One visit among several, and the way to carry what it shows to another."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_coseg.image.resampling import moved
from napari_coseg.image.shapes import numbered_regions
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan

_FEWEST_PIXELS, _LEAST_MM3 = 2, 15.0


@dataclass(frozen=True, eq=False)
class Visit:
    """A scan, and the 4x4 motion from its indices to those of the first visit's scan.

    `to_atlas` leads from those indices to MNI millimetres, if the scan is of a brain.
    Arrays and points that its methods take and give are on `grid`, whose slices are even.
    """

    scan: Scan
    to_first: np.ndarray
    to_atlas: np.ndarray | None = None

    @cached_property
    def grid(self) -> Grid:
        return self.scan.grid.standard()

    @property
    def least_size(self) -> float:
        """A smaller lesion, or change in size, is within an outline's error."""
        in_mm3 = self.grid.unit == "mm" and self.grid.ndim == 3
        return max(_FEWEST_PIXELS * self.grid.voxel_size, _LEAST_MM3 * in_mm3)

    def to(self, other: Visit) -> np.ndarray:
        """The matrix from an index of this visit to one of `other`."""
        here, there = (each.to_first @ each.grid.to_source for each in (self, other))
        kept = [*range(self.grid.ndim), 3]
        return np.linalg.solve(there, here)[np.ix_(kept, kept)]

    def look_up(self, mask: np.ndarray, points: np.ndarray, source: Visit) -> np.ndarray:
        """This visit's `mask` at `points` of `source`; False beyond the scan."""
        places = moved(source.to(self), points).T
        return (
            ndimage.map_coordinates(mask.view(np.uint8), places, order=0, mode="grid-constant") > 0
        )

    def carry(self, points: np.ndarray, target: Visit) -> np.ndarray:
        """The pixels of `target` that one region's `points` fall on.

        The region keeps its size, and a small one is not lost between thick slices.
        """
        if target is self:
            return points
        matrix, corner = self.to(target), points.min(axis=0)
        region = np.zeros(points.max(axis=0) - corner + 1, np.float32)
        region[tuple((points - corner).T)] = 1
        landed = moved(matrix, points)
        reach = np.abs(matrix[:-1, :-1]).sum(axis=1) / 2
        low = np.floor(landed.min(axis=0) - reach).astype(int)
        high = np.ceil(landed.max(axis=0) + reach).astype(int)
        around = np.indices(high - low + 1).reshape(len(low), -1).T + low
        places = (moved(np.linalg.inv(matrix), around) - corner).T
        shares = ndimage.map_coordinates(region, places, order=1, mode="grid-constant")
        if shares.any():
            count = max(round(len(points) * abs(np.linalg.det(matrix))), 1)
            chosen = around[np.argsort(-shares, kind="stable")[: min(count, (shares > 0).sum())]]
        else:
            chosen = np.rint(landed.mean(axis=0, keepdims=True)).astype(int)
        return chosen[((chosen >= 0) & (chosen < target.grid.shape)).all(axis=1)]


def connected(mask: np.ndarray) -> np.ndarray:
    """The regions of `mask`, numbered. Pixels that touch at a corner are connected."""
    return numbered_regions(mask)[0]


def points_of(labels: np.ndarray) -> dict[int, np.ndarray]:
    """For each number in `labels`, the indices of its pixels, shaped `(pixels, ndim)`."""
    found = ndimage.value_indices(labels, ignore_value=0)
    return {int(number): np.transpose(indices) for number, indices in found.items()}
