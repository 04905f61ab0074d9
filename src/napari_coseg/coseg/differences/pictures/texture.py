"""How unlike every normal place each place of a picture is, by its multiscale features."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from skimage import transform

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.view import View
from napari_coseg.image.features import (
    SHAPE_FEATURES,
    Features,
    brightness_and_tints,
)
from napari_coseg.image.sampling import Lattice

_CHUNK = 2_000  # cells between checks for cancellation


@dataclass(frozen=True, eq=False)
class Sketch:
    """A picture at the size, and in the units, at which it is compared."""

    values: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, view: View, pixel: float) -> Sketch:
        """With pixels `pixel` times as wide as the view's finest. Thick slices stay as they are."""
        shape = [
            max(1, round(n * min(step / pixel, 1)))
            for n, step in zip(view.mask.shape, view.spacing)
        ]
        sizes = np.multiply(view.spacing, view.mask.shape) / shape
        spacing = tuple(np.maximum(sizes / pixel, 1).round(1).tolist())
        if view.mask.shape == tuple(shape):
            return cls(view.filled, view.mask, spacing)
        lattice = Lattice(view.mask.shape, view.spacing, max(1, math.floor(pixel)))
        values = np.array([resized(lattice.shrink(plane), shape) for plane in view.filled])
        if view.partial_mask is None:
            return cls(values, np.ones(shape, bool), spacing)
        inside = resized(lattice.shrink(view.mask), shape)
        return cls(values, inside >= 0.5 * inside.max(), spacing)


@dataclass(frozen=True, eq=False)
class Texture:
    """A sketch's features, `(cells in the mask, features)`. The first is brightness."""

    sketch: Sketch
    lattice: Lattice
    mask: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, sketch: Sketch, cell: float, progress: Progress) -> Texture:
        planes = brightness_and_tints(sketch.values, np.ones(len(sketch.values)))
        pyramid = Features(planes, sketch.spacing, progress)
        lattice = Lattice(sketch.mask.shape, sketch.spacing, cell)
        inside = lattice.shrink(sketch.mask)
        mask = inside >= 0.5 * inside.max()
        places = np.argwhere(mask) * lattice.factors + lattice.origin
        found = pyramid.between(places.T)
        first = int(np.clip(round(math.log2(cell)) - 1, 0, found.shape[1] - 3))
        slope, valley, ridge, roughness = found[:, :, -len(SHAPE_FEATURES) :].transpose(2, 0, 1)
        scales, middle = slice(first, first + 3), first + 1
        levels = found[:, middle, : len(planes)]
        shape = valley[:, scales], ridge[:, scales], slope[:, middle], roughness[:, middle + 1]
        return cls(sketch, lattice, mask, np.column_stack([levels, *shape]))

    def on_cells(self, values: np.ndarray, outside: float = 0.0) -> np.ndarray:
        cells = np.full(self.mask.shape, outside, values.dtype)
        cells[self.mask] = values
        return cells


class Scale:
    """Puts features in the control's spreads, compressed so that strong ones may differ more."""

    def __init__(self, control: Texture) -> None:
        self._centres = np.median(control.features, axis=0)
        spreads = np.abs(control.features - self._centres).mean(axis=0)
        self._spreads = spreads + (P.least_spread * np.ptp(control.features[:, 0]) or 1e-6)
        self._weights = np.ones(spreads.size)
        if (channels := len(control.sketch.values)) > 1:
            self._weights[1 : 1 + channels] = P.tint_weight

    def __call__(self, texture: Texture) -> np.ndarray:
        return self._weights * np.arcsinh((texture.features - self._centres) / self._spreads)


class Normal:
    """The cells of normal pictures, `(n, features)` for each."""

    def __init__(self, pictures: Sequence[np.ndarray]) -> None:
        self._cells = np.concatenate(pictures)
        self._tree = KDTree(self._cells, balanced_tree=False)

    def distances(self, cells: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """To the nearest normal cell, and which that is."""
        return self._query(cells, 1, progress)

    def novelty(self, cells: np.ndarray, progress: Progress) -> np.ndarray:
        """The distance to the nearest normal cell, relative to how isolated that cell is itself.

        Plain background lies close together and detail far apart, so no one distance suits both.
        """
        distances, nearest = self.distances(cells, progress)
        used, places = np.unique(nearest, return_inverse=True)
        rank = min(P.neighbours, len(self._cells))
        isolation = self._query(self._cells[used], rank, progress)[0][places]
        return distances / (isolation + P.isolation_floor)

    def _query(
        self, cells: np.ndarray, rank: int, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for start in range(0, len(cells), _CHUNK):
            progress.check()
            parts.append(self._tree.query(cells[start : start + _CHUNK], [rank], eps=1.0))
        distances, nearest = (np.concatenate(each)[:, 0] for each in zip(*parts))
        return distances, nearest


def resized(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """By linear interpolation."""
    return transform.resize(
        image.astype(np.float32), shape, 1, "edge", clip=False, anti_aliasing=False
    )
