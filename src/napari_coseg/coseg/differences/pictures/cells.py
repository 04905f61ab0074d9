"""A picture resized to its working size, and the texture features of its coarse cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from skimage import transform

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.view import View
from napari_coseg.image.features import SHAPE_FEATURES, Features, brightness_and_tints
from napari_coseg.image.sampling import Lattice


@dataclass(frozen=True, eq=False)
class Resized:
    """`(channels, *shape)` values at the size at which they are compared."""

    values: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, view: View, pixel: float) -> Resized:
        """With pixels `pixel` times as wide as the view's finest. Thick slices stay as they are."""
        shape = [
            max(1, round(n * min(step / pixel, 1)))
            for n, step in zip(view.mask.shape, view.spacing)
        ]
        sizes = np.multiply(view.spacing, view.mask.shape) / shape
        lattice = Lattice(view.mask.shape, view.spacing, max(1, math.floor(pixel)))
        inside, *values = (resize(lattice.shrink(x), shape) for x in (view.mask, *view.filled))
        spacing = tuple(np.maximum(sizes / pixel, 1).round(1).tolist())
        return cls(np.array(values), inside >= 0.5 * inside.max(), spacing)


@dataclass(frozen=True, eq=False)
class Cells:
    """`features` is `(cells in the mask, features)`: brightness first, and roughness last."""

    resized: Resized
    lattice: Lattice
    mask: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, resized: Resized, width: float, progress: Progress) -> Cells:
        """Colour, the Hessian's eigenvalues at three scales, and gradient magnitudes."""
        planes = brightness_and_tints(resized.values, np.ones(len(resized.values)))
        pyramid = Features(planes, resized.spacing, progress)
        lattice = Lattice(resized.mask.shape, resized.spacing, width)
        inside = lattice.shrink(resized.mask)
        mask = inside >= 0.5 * inside.max()
        found = pyramid.between((np.argwhere(mask) * lattice.factors + lattice.origin).T)
        first = int(np.clip(round(math.log2(width)) - 1, 0, found.shape[1] - 3))
        slope, valley, ridge, roughness = found[:, :, -len(SHAPE_FEATURES) :].transpose(2, 0, 1)
        scales, middle = slice(first, first + 3), first + 1
        levels = found[:, middle, : len(planes)]
        shape = valley[:, scales], ridge[:, scales], slope[:, middle], roughness[:, middle + 1]
        return cls(resized, lattice, mask, np.column_stack([levels, *shape]))

    @property
    def spacing(self) -> list[float]:
        """In cells: the finest axis has 1."""
        return [step / min(self.lattice.spacing) for step in self.lattice.spacing]

    def on_grid(self, values: np.ndarray, outside: float = 0.0) -> np.ndarray:
        """One value for each cell in the mask, laid out on the lattice."""
        cells = np.full(self.mask.shape, outside, values.dtype)
        cells[self.mask] = values
        return cells

    def at_pixels(self, grid: np.ndarray, view: View) -> np.ndarray:
        """Values on the lattice, interpolated at the view's pixels."""
        return resize(self.lattice.expand(grid), view.mask.shape)

    def standardised(self, control: Cells) -> np.ndarray:
        """arsinh((x - median) / mean absolute deviation), by the control's statistics."""
        centres = np.median(control.features, axis=0)
        spreads = np.abs(control.features - centres).mean(axis=0)
        spreads += 0.01 * np.ptp(control.features[:, 0]) or 1e-6
        scaled = np.arcsinh((self.features - centres) / spreads)
        if (channels := len(self.resized.values)) > 1:
            scaled[:, 1 : 1 + channels] /= 2  # tints vary more between cameras than patterns do
        return scaled


def resize(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """By linear interpolation."""
    if image.shape == tuple(shape):
        return image
    return transform.resize(
        image.astype(np.float32), shape, 1, "edge", clip=False, anti_aliasing=False
    )
