"""A volume reduced to what the fit needs: the body in it, at about 2 mm of a human head."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.atlas.climb import Samples
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing

BINS = 28
_FIRST = 0.12
_SHADING = 25.0
_CELL = 2.0
_MARGIN = 8.0  # millimetres of air that are kept around the body
BODY_FROM = 0.22  # of the typical tissue's brightness
_USUAL_RADIUS, _HUMAN_RADII = 65.0, (28.0, 110.0)
_CUT_FACE = 0.35  # a body that ends on a section this large, against its widest, was cut there


@dataclass(frozen=True, eq=False)
class Overview:
    """`values` covers `box` of the volume on `grid`, with air at 0 and typical tissue at 1.

    Attributes
    ----------
    to_points
        From an index of `values` to the fit's millimetres, which run along the volume's axes.
    from_volume
        The same from an index of the volume.
    scale
        The fit's millimetres in one unit of the spacing: 1 where the header can be right.
    radius, centres
        The radius of the largest ball in the body, and where nearly as large ones lie, `(3, n)`.
    level
        How far typical tissue is above air in the volume.
    """

    values: np.ndarray
    box: tuple[slice, ...]
    grid: Lattice
    to_points: np.ndarray
    from_volume: np.ndarray
    scale: float
    radius: float
    centres: np.ndarray
    level: float

    @property
    def spacing(self) -> Spacing:
        return tuple(step * self.scale for step in self.grid.spacing)

    @functools.cached_property
    def evened(self) -> np.ndarray:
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
        small = shapes.sample(self.evened)
        tissue = small[small > BODY_FROM]
        quantiles = np.quantile(tissue, np.linspace(0.03, 0.99, BINS // 2))
        even = np.linspace(_FIRST, quantiles[-1], BINS // 2)[:-1]
        edges = np.sort(np.concatenate([quantiles * 1.0001, even]))
        # A table is much faster than a search among the edges.
        table = np.searchsorted(edges, np.linspace(0, edges[-1] * 1.01, 1024)).astype(np.uint8)
        return table[np.clip(self.evened * (1013 / edges[-1]), 0, 1023).astype(np.int16)]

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


def overview(
    image: np.ndarray, air: float, spacing: Spacing, unit: str, shear: np.ndarray
) -> Overview | None:
    """None if `image` shows no one body. `shear` takes steps along the axes to square ones."""
    small = shapes.sample(image) - air
    bright = small[small > max(np.minimum(small, np.quantile(small, 0.99)).mean(), 0)]
    if bright.size < 20:
        return None
    level = float(np.median(bright))
    threshold = air + BODY_FROM * level
    extent = max(n * step for n, step in zip(image.shape, spacing))
    rough = Lattice(image.shape, spacing, extent / 56)
    raised = rough.shrink(image > threshold) > 0.3001
    body = shapes.main_parts(shapes.filled_in_planes(raised))
    if body.all() or not body.any():
        return None
    depth = ndimage.distance_transform_edt(body, rough.spacing)
    radius = float(depth.max())
    in_mm = unit == "mm" and _HUMAN_RADII[0] < radius < _HUMAN_RADII[1]
    scale = 1.0 if in_mm else _USUAL_RADIUS / radius

    box = _box_around(image, threshold, body, rough, [_MARGIN / scale / step for step in spacing])
    grid = Lattice(image[box].shape, spacing, _CELL / scale)
    values = (grid.shrink(image[box]) - np.float32(air)) / np.float32(level)
    if np.count_nonzero(shapes.sample(values) > BODY_FROM) < 20:
        return None
    from_volume = np.eye(4)
    from_volume[:3, :3] = shear * np.multiply(spacing, scale)
    from_volume[:3, 3] = -from_volume[:3, :3] @ (np.subtract(image.shape, 1) / 2)
    to_volume = grid.matrix
    to_volume[:3, 3] += [side.start for side in box]
    wide = np.argwhere(depth > 0.8501 * radius) * rough.factors + rough.origin
    centres = from_volume[:3, :3] @ wide.T + from_volume[:3, 3:]
    to_points = from_volume @ to_volume
    return Overview(
        values, box, grid, to_points, from_volume, scale, radius * scale, centres, level
    )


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
        across = np.ix_(*(shapes.lattice(n, 24) for n in planes.shape[1:]))
        areas = (planes[:, *across] > threshold).sum(axis=(1, 2))
        start, stop = (_padding_before(each) for each in (areas, areas[::-1]))
        box.append(slice(first + start, first + len(planes) - stop))
    return tuple(box)


def _padding_before(areas: np.ndarray) -> int:
    first = int(np.argmax(areas > 0))
    return first if areas[first] > _CUT_FACE * areas.max() else 0
