"""A volume reduced to what the fit needs: the body in it, at about 2 mm of a human head."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.atlas.affine import Samples
from napari_coseg.image.sampling import Box, Lattice, thumbnail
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
    """An image, the value of its `air`, and the `level` by which typical tissue exceeds that.

    `box` holds all the tissue. Every grid and sample is laid from it, so that more or less air
    around a head changes nothing.
    """

    image: np.ndarray
    air: float
    level: float
    box: Box

    @classmethod
    def of(cls, image: np.ndarray, air: float) -> Channel | None:
        """None if next to nothing is brighter than air."""
        box = _tissue_box(image, air)
        small = thumbnail(image[box]) - air
        capped = np.minimum(small, np.quantile(small, 0.99))
        bright = capped[capped > max(capped.mean(), 0)]
        if bright.size >= _FEWEST:  # again, for noisy air can reach above the mean
            bright = bright[bright > bright.mean() / 2]
        return cls(image, air, float(np.median(bright)), box) if bright.size >= _FEWEST else None

    def above(self, share: float) -> float:
        """The value at `share` of the way from air to typical tissue."""
        return self.air + share * self.level


@dataclass(frozen=True, eq=False)
class CoarseVolume:
    """The `box` of a channel, which may reach into air beyond its image, on a `grid`.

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
        image, air, level, _ = self.channel
        return (self.shrink(image, air) - np.float32(air)) / np.float32(level)

    def shrink(self, image: np.ndarray, beyond: float = 0) -> np.ndarray:
        """An image like the channel's, on the grid."""
        inside, margins = self._overlap
        return self.grid.shrink(np.pad(image[inside], margins, constant_values=beyond))

    def expand_mask(self, share: np.ndarray) -> np.ndarray:
        """The pixels of the channel's image where `share`, on the grid, is over a half."""
        (inside, margins), mask = self._overlap, np.zeros(self.channel.image.shape, bool)
        kept = tuple(slice(before, -after or None) for before, after in margins)
        mask[inside] = self.grid.expand_mask(share)[kept]
        return mask

    @property
    def _overlap(self) -> tuple[Box, list[tuple[int, int]]]:
        """The part of the box that is in the image, and how far the rest reaches at each side."""
        sides = zip(self.box, self.channel.image.shape)
        margins = [(max(-side.start, 0), max(side.stop - n, 0)) for side, n in sides]
        return tuple(slice(max(side.start, 0), side.stop) for side in self.box), margins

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
    image = channel.image[channel.box]
    extents = np.multiply(image.shape, spacing)
    rough = Lattice(image.shape, spacing, extents.max() / 48)
    tissue = image > channel.above(BODY_FROM)
    body = shapes.main_parts(shapes.filled_in_planes(rough.shrink(tissue) > 0.4001))
    if not body.any():
        return None
    # A slab's cut faces are no edges of the body, and what lies beyond them is no air.
    areas = [tissue.sum(axis=tuple({0, 1, 2} - {axis}), dtype=np.int32) for axis in range(3)]
    ends = np.array([each[[0, -1]] < _CUT_FACE * each.max() for each in areas])
    margins = (ends | (extents >= np.median(extents))[:, np.newaxis]).astype(int)
    depth = ndimage.distance_transform_edt(np.pad(body, margins), rough.spacing)
    depth = depth[tuple(slice(m, n + m) for (m, _), n in zip(margins, body.shape))]
    radius = float(depth.max())
    in_mm = unit == "mm" and _HUMAN_RADII[0] < radius < _HUMAN_RADII[1]
    scale = 1.0 if in_mm else _USUAL_RADIUS / radius

    corner, own = (
        [side.start for side in channel.box],
        rough.pixels_around(shapes.bounding_box(body)),
    )
    air = (ends * np.rint(_MARGIN / scale / np.array(spacing))[:, np.newaxis]).astype(int).tolist()
    box = tuple(slice(c + s.start - a, c + s.stop + b) for c, s, (a, b) in zip(corner, own, air))
    grid = Lattice([side.stop - side.start for side in box], spacing, _CELL / scale)
    longest = max(n * step * scale for n, step in zip(grid.shape, grid.spacing))
    if longest > _LONGEST or min(grid.shape) < 3:
        return None
    from_volume = np.eye(4)
    from_volume[:3, :3] = shear * np.multiply(spacing, scale)
    from_volume[:3, 3] = -from_volume[:3, :3] @ (corner + np.subtract(image.shape, 1) / 2)
    wide = np.argwhere(depth > 0.8501 * radius) * rough.factors + rough.origin + corner
    centres = from_volume[:3, :3] @ wide.T + from_volume[:3, 3:]
    return CoarseVolume(channel, box, grid, from_volume, scale, radius * scale, centres)


def _tissue_box(image: np.ndarray, air: float) -> Box:
    """Around the slices that reach a share of sum(v²) / sum(v), to which air adds nothing."""
    top, sums = air + 4 * float(np.quantile(thumbnail(image) - air, 0.999)), np.zeros(2)
    for plane in image:  # one at a time stays in the processor's cache
        above = np.clip(plane.ravel(), np.float32(air), np.float32(top)) - np.float32(air)
        sums += above @ above, above.sum()
    tissue = (image > np.float32(air + 2 * BODY_FROM * sums[0] / max(sums[1], 1e-30))).view(
        np.uint8
    )
    flat = tissue.sum(axis=0, dtype=np.uint16)
    areas = (
        np.array([np.count_nonzero(each) for each in tissue]),
        flat.sum(axis=1),
        flat.sum(axis=0),
    )
    return tuple(shapes.bounding_box(each > each.max() / 100)[0] for each in areas)
