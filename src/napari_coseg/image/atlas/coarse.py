"""A volume reduced to what the fit needs: the body in it, at about 2 mm of a human head."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.atlas.affine import Samples
from napari_coseg.image.sampling import Lattice, spread, thumbnail
from napari_coseg.image.shapes import Spacing

BINS = 28
_FEWEST = 20  # bright samples
_QUIET = 0.12  # the first bin's end: noise in the air would otherwise steer the fit
_SHADING = 25.0  # millimetres
_CELL = 2.0
_MARGIN = 8.0  # millimetres of air that are kept around the body
BODY_FROM = 0.22  # of the typical tissue's brightness
_USUAL_RADIUS, _HUMAN_RADII = 65.0, (28.0, 135.0)
_LONGEST = 480.0  # millimetres of a head with its neck and shoulders
_CUT_FACE = 0.35  # a body that ends on a section this large, against its widest, was cut there


class Channel(NamedTuple):
    """An image, the value of its `air`, and the `level` by which typical tissue exceeds that."""

    image: np.ndarray
    air: float
    level: float

    @classmethod
    def of(cls, image: np.ndarray, air: float) -> Channel | None:
        """None if next to nothing is brighter than air."""
        small = thumbnail(image) - air
        capped = np.minimum(small, np.quantile(small, 0.99))
        bright = capped[capped > max(capped.mean(), 0)]
        if bright.size >= _FEWEST:  # again, for noisy air can reach above the mean
            bright = bright[bright > bright.mean() / 2]
        return cls(image, air, float(np.median(bright))) if bright.size >= _FEWEST else None

    def above(self, share: float) -> float:
        """The value at `share` of the way from air to typical tissue."""
        return self.air + share * self.level


@dataclass(frozen=True, eq=False)
class CoarseVolume:
    """The `box` of a channel, on a `grid`.

    Attributes
    ----------
    from_volume
        From an index of the volume to the fit's millimetres, which run along the volume's axes.
    scale
        The fit's millimetres in one unit of the spacing: 1 where the header can be right.
    radius, centres
        The radius of the largest ball in the body, and where nearly as large ones lie, `(3, n)`.
    """

    channel: Channel
    box: tuple[slice, ...]
    grid: Lattice
    from_volume: np.ndarray
    scale: float
    radius: float
    centres: np.ndarray

    @property
    def to_points(self) -> np.ndarray:
        """From an index of `values` to the fit's millimetres."""
        to_volume = self.grid.matrix
        to_volume[:3, 3] += [side.start for side in self.box]
        return self.from_volume @ to_volume

    @functools.cached_property
    def values(self) -> np.ndarray:
        """With air at 0 and typical tissue at 1."""
        image, air, level = self.channel
        return self.grid.shrink((image[self.box] - np.float32(air)) / np.float32(level))

    @property
    def spacing(self) -> Spacing:
        return tuple(step * self.scale for step in self.grid.spacing)

    @functools.cached_property
    def bias_corrected(self) -> np.ndarray:
        """`values` over the body's typical value nearby, which removes the coil's shading."""
        cells = Lattice(self.values.shape, self.spacing, 4 * _CELL)
        coarse = cells.shrink(self.values)
        shading = np.ones_like(coarse)
        for _ in range(3):
            # Bone, fat and lesions say little of the shading.
            ratio = np.log(np.maximum(coarse / shading, 0.01))
            weights = np.exp(-0.5 * (ratio / 0.5) ** 2)
            total, weight = (cells.blur(each, _SHADING) for each in (weights * ratio, weights))
            shading *= np.exp(total / (weight + 0.005))
        return self.values / cells.expand(shading)

    @functools.cached_property
    def bins(self) -> np.ndarray:
        """Brightness as a bin number. Half of the edges are even, and half follow the tissue."""
        small = thumbnail(self.bias_corrected)
        tissue = np.append(small[small > BODY_FROM], 1.0)
        quantiles = np.quantile(tissue, np.linspace(0.03, 0.99, BINS // 2))
        even = np.linspace(_QUIET, quantiles[-1], BINS // 2)[:-1]
        edges = np.sort(np.concatenate([quantiles * 1.0001, even]))
        # A table is much faster than a search among the edges.
        table = np.searchsorted(edges, np.linspace(0, edges[-1] * 1.01, 1024)).astype(np.uint8)
        return table[np.clip(self.bias_corrected * (1013 / edges[-1]), 0, 1023).astype(np.int16)]

    def lines(self, gap: float) -> list[np.ndarray]:
        """Indices along each axis, about `gap` millimetres apart, and the same after any flip."""
        sizes = zip(self.values.shape, self.spacing)
        return [_spread(n, min(n, max(round(n * step / gap), 6))) for n, step in sizes]

    def samples(self, gap: float) -> Samples:
        """The points where the `lines` cross."""
        bins, lines = self.bins, self.lines(gap)
        indices = np.ones((4, *map(len, lines)), np.float32)
        indices[0], indices[1], indices[2] = np.ix_(*lines)
        points = self.to_points.astype(np.float32) @ indices.reshape(4, -1)
        volume = float(np.prod(self.spacing)) * bins.size / points.shape[1]
        return Samples(points, bins[np.ix_(*lines)].ravel(), BINS, volume)


def _spread(n: int, count: int) -> np.ndarray:
    half = ((np.arange((count + 1) // 2) + 0.5) * n / count).astype(int)
    return np.union1d(half, n - 1 - half)


def coarse_volume(
    channel: Channel, spacing: Spacing, unit: str, shear: np.ndarray
) -> CoarseVolume | None:
    """None if there is no one body. `shear` takes steps along the axes to square ones."""
    image, threshold = channel.image, channel.above(BODY_FROM)
    extents = np.multiply(image.shape, spacing)
    rough = Lattice(image.shape, spacing, extents.max() / 56)
    body = shapes.main_parts(shapes.filled_in_planes(rough.shrink(image > threshold) > 0.4001))
    if not body.any():
        return None
    # A slab's cut faces are no edges of the body, but the field of view's wider sides are.
    margins = [(int(extent >= np.median(extents)),) * 2 for extent in extents]
    depth = ndimage.distance_transform_edt(np.pad(body, margins), rough.spacing)
    depth = depth[tuple(slice(m, n + m) for (m, _), n in zip(margins, body.shape))]
    radius = float(depth.max())
    in_mm = unit == "mm" and _HUMAN_RADII[0] < radius < _HUMAN_RADII[1]
    scale = 1.0 if in_mm else _USUAL_RADIUS / radius

    box = _box_around(image, threshold, body, rough, [_MARGIN / scale / step for step in spacing])
    grid = Lattice(image[box].shape, spacing, _CELL / scale)
    longest = max(n * step * scale for n, step in zip(grid.shape, grid.spacing))
    if longest > _LONGEST or min(grid.shape) < 3:
        return None
    from_volume = np.eye(4)
    from_volume[:3, :3] = shear * np.multiply(spacing, scale)
    from_volume[:3, 3] = -from_volume[:3, :3] @ (np.subtract(image.shape, 1) / 2)
    wide = np.argwhere(depth > 0.8501 * radius) * rough.factors + rough.origin
    centres = from_volume[:3, :3] @ wide.T + from_volume[:3, 3:]
    return CoarseVolume(channel, box, grid, from_volume, scale, radius * scale, centres)


def _box_around(
    image: np.ndarray, threshold: float, body: np.ndarray, rough: Lattice, margins: list[float]
) -> tuple[slice, ...]:
    """The body with some air, but without the padding beyond a slab, which is no air."""
    box = []
    for axis, side in enumerate(shapes.bounding_box(body)):
        factor, origin = rough.factors[axis], rough.origin[axis]
        reach = margins[axis] + factor / 2
        first = max(int(np.floor(origin + side.start * factor - reach)), 0)
        last = int(np.ceil(origin + (side.stop - 1) * factor + reach))
        planes = np.moveaxis(image, axis, 0)[first : last + 1]
        rows, columns = (spread(n, 24) for n in planes.shape[1:])
        areas = (planes[:, rows[:, np.newaxis], columns] > threshold).sum(axis=(1, 2))
        start, stop = (_padding_before(each) for each in (areas, areas[::-1]))
        box.append(slice(first + start, first + len(planes) - stop))
    return tuple(box)


def _padding_before(areas: np.ndarray) -> int:
    first = int(np.argmax(areas > 0))
    return first if areas[first] > _CUT_FACE * areas.max() else 0
