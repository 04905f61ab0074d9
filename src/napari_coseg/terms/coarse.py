"""A coarser grid for work that needs no detail, placed so that flips do not change it."""

from __future__ import annotations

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
        self._up = [_interpolation(n, factor) for n, factor in zip(shape, self.factors)]
        self._down = [sparse.csr_array((up / up.sum(axis=0)).T) for up in self._up]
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


def _interpolation(n: int, factor: int) -> np.ndarray:
    """The linear weights, shaped (n, coarse points), of points `factor` pixels apart."""
    count = math.ceil((n - 1) / factor) + 1
    points = (np.arange(count) - (count - 1) / 2) * factor
    pixels = np.arange(n) - (n - 1) / 2
    return np.maximum(1 - np.abs(pixels[:, None] - points) / factor, 0).astype(np.float32)


def _along_axes(matrices: Sequence, image: np.ndarray, axes: range) -> np.ndarray:
    image = image.astype(np.float32, copy=False)
    for axis in axes:
        matrix = sparse.csr_array(matrices[axis])
        if matrix.shape[0] != matrix.shape[1] or matrix.nnz != matrix.shape[0]:
            front = np.moveaxis(image, axis, 0)
            product = matrix @ front.reshape(len(front), -1)
            image = np.moveaxis(product.reshape(-1, *front.shape[1:]), 0, axis)
    return np.ascontiguousarray(image)
