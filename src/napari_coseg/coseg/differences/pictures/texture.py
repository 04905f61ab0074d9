"""A picture at its working size, and the features of each of its pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.view import View
from napari_coseg.image.features import brightness_and_tints, slope_and_curvatures, smooth
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.sampling import Lattice, cell_width, resize
from napari_coseg.image.shapes import depth


@dataclass(frozen=True, eq=False)
class Resized:
    """`(channels, *shape)` values. Outside `mask` they continue those inside, so it has no edge.

    `unit` is the length by which features are sized, in the finest axis's pixels.
    """

    values: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]
    unit: float

    @classmethod
    def of(cls, view: View, pixel: float, unit: float = 1.0) -> Resized:
        """With pixels `pixel` times as wide as the view's finest. Thick slices stay as they are."""
        shape = [
            max(1, round(n * min(step / pixel, max(1, 1 / pixel))))
            for n, step in zip(view.mask.shape, view.spacing)
        ]
        sizes = np.multiply(view.spacing, view.mask.shape) / shape
        spacing = tuple(np.maximum(sizes / pixel, 1).round(1).tolist())
        values = np.array([resize(plane, shape) for plane in view.values])
        if view.partial_mask is None:
            return cls(values, np.ones(shape, bool), spacing, unit)
        mask = mostly_inside(view.mask, shape)
        # The rim is partly background.
        inner = depth(np.pad(mask, 1), spacing, 2)[(slice(1, -1),) * mask.ndim] > 2
        inner = inner if 2 * np.count_nonzero(inner) > np.count_nonzero(mask) else mask
        nearest = ndimage.distance_transform_edt(~inner, spacing, False, True)
        return cls(values[:, *nearest], mask, spacing, unit)

    def exposed(self, exposure: Sequence[LinearMap]) -> Resized:
        return replace(self, values=np.array([f(x) for f, x in zip(exposure, self.values)]))

    def in_pixels(self, width: float) -> list[float]:
        """A length along each axis."""
        return [width * self.unit / step for step in self.spacing]


def texture_features(resized: Resized, window: float, derivatives: bool = True) -> np.ndarray:
    """`(features, *shape)`, in two halves and then the `derivatives`.

    The halves are the background of brightness and tints, a median over `window`, and their
    contrast with it. The derivatives are the Hessian's eigenvalues and two gradient magnitudes.
    """
    planes = brightness_and_tints(resized.values, np.ones(len(resized.values)))
    size = 7 if resized.mask.ndim == 2 else 3
    lattice = Lattice(resized.mask.shape, resized.spacing, window / size)
    sizes = [size if 2 * step < window else 1 for step in lattice.spacing]
    features = [lattice.expand(ndimage.median_filter(lattice.shrink(x), sizes)) for x in planes]
    features += [
        smooth(x, [1 / step for step in resized.spacing]) - level
        for x, level in zip(planes, features)
    ]
    if derivatives:
        found = np.empty((len(P.widths), 3, *resized.mask.shape), np.float32)
        for widths, out in zip(map(resized.in_pixels, P.widths), found):
            slope_and_curvatures(smooth(planes[0], widths), widths, out)
        roughness = smooth(found[0, 0], resized.in_pixels(sum(P.widths)))
        features += [found[0, 0], *found[:, 1], *found[:, 2], roughness]
    return np.array(features)


def mostly_inside(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`mask` resized, and never empty."""
    share = resize(mask, shape)
    return share >= share.max() / 2


def width_of(spacing: Sequence[float], pixels: float) -> float:
    """The width of a lattice's cells that each hold so many pixels."""
    return cell_width(spacing, (pixels * math.prod(spacing)) ** (1 / len(spacing)))
