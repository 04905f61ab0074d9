"""Masses: wide regions that are darker or brighter than nearly all that surrounds them.

Each place in one has a twin in any shadow or glare, so only the whole is new. The candidates are
extremal regions, as in MSER: the connected parts of the picture beyond each of several thresholds.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Resized, width_of
from napari_coseg.image.features import smooth
from napari_coseg.image.sampling import Lattice

_CELLS, _LEVELS = 6_000, 15


@dataclass(frozen=True, eq=False)
class ExtremalRegions:
    """Region n has the cells at which a plane of `labels` is n. The three lists start at n = 0.

    `radii` are those of inscribed balls, and `signs` are -1 for dark regions and 1 for bright.
    """

    lattice: Lattice
    labels: np.ndarray
    radii: np.ndarray
    contrasts: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, resized: Resized, black: float, white: float) -> ExtremalRegions:
        cell = width_of(resized.spacing, resized.mask.size / _CELLS)
        lattice = Lattice(resized.mask.shape, resized.spacing, cell)
        cell = min(lattice.spacing)
        spacing = np.divide(lattice.spacing, cell)
        brightness = (lattice.shrink(resized.values.mean(axis=0)) - black) / (white - black or 1)
        image = smooth(brightness, (1 / spacing).tolist()).clip(0)
        outside = lattice.shrink(resized.mask) < 0.5
        edge = ndimage.binary_dilation(outside)
        edge[..., [0, -1]] = edge[..., [0, -1], :] = True  # a mass may run through a whole stack
        labels, rows, total = [np.zeros(image.shape, np.int32)], [np.zeros((3, 1))], 0
        for level, sign in product(np.linspace(image.min(), image.max(), _LEVELS), (-1, 1)):
            parts, count = ndimage.label((sign * (image - level) > 0) & ~outside)
            if count and not parts.all():
                radii, contrasts = _measure(image, parts, sign, edge, spacing)
                rows.append(np.array([radii * cell, contrasts, np.full(count, sign)]))
                labels.append(np.where(parts, parts + total, 0))
                total += count
        return cls(lattice, np.array(labels), *np.hstack(rows))

    def contrasts_in(self, other: ExtremalRegions) -> np.ndarray:
        """For each region, the highest contrast of the other's that have its sign and its size."""
        ratios = (self.radii[:, np.newaxis] + 1) / (other.radii + 1)
        alike = (self.signs[:, np.newaxis] == other.signs) & (np.maximum(ratios, 1 / ratios) < 1.5)
        return (alike * other.contrasts).max(axis=1)

    def novelty(self, normal: np.ndarray) -> np.ndarray:
        """At each pixel of a mass, its contrast over the most that is `normal` for it."""
        side = math.sqrt(math.prod(np.multiply(self.lattice.shape, self.lattice.spacing)[-2:]))
        salience = self.contrasts * np.sqrt(np.minimum(self.radii / side, 0.1)) / P.mass_limit
        salience[self.signs > 0] *= 0.6  # a bright mass is seldom hidden from the texture features
        strengths = np.minimum(salience, self.contrasts / (P.mass_margin * normal + 1e-6))
        found, best = np.zeros((2, *self.lattice.shape), np.float32)
        for number in sorted(np.flatnonzero(strengths > 0.5), key=lambda n: -salience[n]):
            region = (self.labels == number).any(axis=0)
            # Of nested regions, the most salient gives the strength, and one near it the outline.
            rival = best[region].max()
            if salience[number] > P.mass_shore * rival:
                found[region] = found[region].max() if rival else strengths[number]
                best[region] = rival or salience[number]
        return self.lattice.expand(found)


def _measure(
    image: np.ndarray, parts: np.ndarray, sign: int, edge: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each part's radius, and its Michelson contrast with the nearer quartile of its ring.

    Shading and shadows reach the `edge`, so contrast is discounted as far as a part does.
    """
    radii = np.zeros(parts.max() + 1)

    def total(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel(), radii.size)[1:]

    def quantile(labels: np.ndarray, share: float) -> np.ndarray:
        """Counted from the dark end for dark parts, and from the bright end for bright ones."""
        values, counts = image[labels > 0], total(labels, labels > 0)
        ordered = np.append(values[np.lexsort((-sign * values, labels[labels > 0]))], 0)
        return ordered[(np.cumsum(counts) - (1 - share) * counts).astype(int)]

    np.maximum.at(radii, parts.ravel(), ndimage.distance_transform_edt(parts, spacing).ravel())
    gaps, nearest = ndimage.distance_transform_edt(parts == 0, spacing, return_indices=True)
    rings = parts[*nearest]
    rings *= (gaps > 1) & (gaps <= 2 + radii[rings] / 3.0)
    areas, lengths = total(parts, parts > 0), total(rings, rings > 0)
    inside, around = total(parts, image) / areas, quantile(rings, 0.25)
    contrasts = sign * (inside - around) / (inside + around + 0.1)
    enclosed = 1 - total(parts, edge) / areas ** (1 - 1 / image.ndim)
    # A gap between objects is as bright as the background, which fills much of the picture.
    level, reach = quantile(parts, 0.5), 0.15 * abs(inside - around)
    low, high = np.sort(image, None).searchsorted([level - reach, level + reach])
    is_new = (np.maximum(high - low, areas) < 0.35 * image.size) & (lengths > 1)
    return radii[1:], np.maximum(contrasts, 0) * np.maximum(enclosed, 0) * is_new
