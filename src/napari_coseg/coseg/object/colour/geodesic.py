"""How much the colour must change on the easiest way from a stroke to each cell."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.coseg.object.cells import Cells, as_volume
from napari_coseg.coseg.object.parameters import P
from napari_coseg.cut import edge_ends, face_offsets

_PASSES = 3


class Geodesics:
    """Distances on `cells`, whose colours are `(channels, *cells.shape)`."""

    def __init__(self, colours: np.ndarray, cells: Cells) -> None:
        self._shape = cells.shape
        ndim = len(cells.shape)
        side = np.prod(np.multiply(cells.shape, cells.spacing)) ** (1 / ndim)
        # Entry [axis, p] is the step to p from the cell before it.
        self._steps = np.full((3, *as_volume(cells.mask).shape), P.path_far, np.float32)
        for axis, offset in enumerate(face_offsets(ndim)):
            tail, head = edge_ends(offset)
            joined = cells.mask[tail] & cells.mask[head]
            if joined.any():
                change = np.linalg.norm(colours[:, *head] - colours[:, *tail], axis=0)
                change = np.maximum(change - np.median(change[joined]), 0)  # noise is free
                steps = self._steps[3 - ndim + axis].reshape(cells.shape)
                steps[head] = np.where(
                    joined, change + P.path_across * cells.spacing[axis] / side, P.path_far
                )

    def distance(self, sources: np.ndarray) -> np.ndarray:
        """From the nearest of the cells where `sources` is True."""
        distance = np.where(sources, np.float32(0), np.float32(P.path_far))
        _relax(self._steps, as_volume(distance))
        return distance


@hot_kernel
def _relax(steps: np.ndarray, d: np.ndarray) -> None:
    """Raster scans, forwards and backwards."""
    depth, height, width = d.shape
    for _ in range(_PASSES):
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    if z:
                        d[z, y, x] = min(d[z, y, x], d[z - 1, y, x] + steps[0, z, y, x])
                    if y:
                        d[z, y, x] = min(d[z, y, x], d[z, y - 1, x] + steps[1, z, y, x])
                    if x:
                        d[z, y, x] = min(d[z, y, x], d[z, y, x - 1] + steps[2, z, y, x])
        for z in range(depth - 1, -1, -1):
            for y in range(height - 1, -1, -1):
                for x in range(width - 1, -1, -1):
                    if z + 1 < depth:
                        d[z, y, x] = min(d[z, y, x], d[z + 1, y, x] + steps[0, z + 1, y, x])
                    if y + 1 < height:
                        d[z, y, x] = min(d[z, y, x], d[z, y + 1, x] + steps[1, z, y + 1, x])
                    if x + 1 < width:
                        d[z, y, x] = min(d[z, y, x], d[z, y, x + 1] + steps[2, z, y, x + 1])
