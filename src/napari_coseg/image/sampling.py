"""A coarser grid for work that needs no detail, placed so that flips do not change it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse


class CoarseGrid:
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

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """Local means of `image`, as float32."""
        return _along_axes(self._down, image, range(image.ndim))

    def expand(self, coarse: np.ndarray) -> np.ndarray:
        """`coarse` interpolated linearly on the full grid, as float32."""
        return _along_axes(self._up, coarse, range(coarse.ndim - 1, -1, -1))

    def expand_mask(self, coarse: np.ndarray) -> np.ndarray:
        # Just under a half, so that rounding does not settle the many exact ties.
        return self.expand(coarse) > 0.4999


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
    return (
        sparse.csr_array((weights.astype(np.float32), (rows, points)), (n, count)),
        sparse.csr_array((means.astype(np.float32), (points, rows)), (count, n)),
    )


def _along_axes(matrices: Sequence[sparse.csr_array], image: np.ndarray, axes: range) -> np.ndarray:
    image = image.astype(np.float32, copy=False)
    for axis in axes:
        if matrices[axis].shape[0] != matrices[axis].shape[1]:
            front = np.moveaxis(image, axis, 0)
            product = matrices[axis] @ front.reshape(len(front), -1)
            image = np.moveaxis(product.reshape(-1, *front.shape[1:]), 0, axis)
    return np.ascontiguousarray(image)
