"""How each pixel's surroundings look at scales from 1 pixel to 32 in 2D, or to 8 in 3D.

Each scale is kept on a grid half as fine as the one before, so all of them together cost a third
more than the finest alone, and a weighted sum of them needs no full-size copy of any.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.image.filters import blur
from napari_coseg.image.sampling import Lattice

SCALES = {2: 6, 3: 4}  # by the number of dimensions
#: Of the first plane, after the planes themselves. Roughness is the mean slope at the finest scale.
SHAPE_FEATURES = ("slope", "valley", "ridge", "roughness")

_FIRST_BLUR, _LATER_BLUR = 1.0, 0.7  # in pixels of each scale's own grid
_MOST_SPREADS = 4.0  # so that one feature far out of the ordinary cannot outvote the others
_LEAST_SPREAD = 1e-3  # of the widest, for features that hardly vary


class Norms(NamedTuple):
    """Each feature's usual value and spread, `(scales, features)`."""

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Norms:
        """Of `(n, scales, features)`. The spread of a normal variable is its standard deviation."""
        centres = np.median(values, axis=0)
        departures = np.abs(values - centres)
        spreads = 1.25 * departures.mean(axis=0)
        # However few the objects, their brightness must stay within the range that is told apart.
        planes = np.s_[..., : -len(SHAPE_FEATURES)]
        tails = np.quantile(departures[planes], 0.99, axis=0) / _MOST_SPREADS
        spreads[planes] = np.maximum(spreads[planes], tails)
        return cls(centres, np.maximum(spreads, _LEAST_SPREAD * spreads.max() or 1.0))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """`(n, scales, features)` in spreads from the centres."""
        return ((values - self.centres) / self.spreads).clip(-_MOST_SPREADS, _MOST_SPREADS)


class Weights(NamedTuple):
    """`bias` plus the sum over standardised features x of `slopes` x + `bends` |x - `knots`|.

    Each is `(scales, features)`. A bend can favour a middling value, such as grey between black
    and white.
    """

    slopes: np.ndarray
    bends: np.ndarray
    knots: np.ndarray
    bias: float = 0.0

    def of(self, standardised: np.ndarray) -> np.ndarray:
        """For `(n, scales, features)`."""
        terms = standardised * self.slopes + np.abs(standardised - self.knots) * self.bends
        return terms.sum(axis=(1, 2)) + self.bias


class Features:
    """The features of `(planes, *shape)`, whose finest axis has a `spacing` of 1.

    Attributes
    ----------
    levels
        For each scale, `(features, *its shape)`: the blurred planes, then `SHAPE_FEATURES`.
    """

    def __init__(self, planes: np.ndarray, spacing: Sequence[float], progress: Progress) -> None:
        self.shape = planes.shape[1:]
        self.levels: list[np.ndarray] = []
        self._lattices: list[Lattice] = []
        carried = list(planes)
        for scale in range(SCALES[len(self.shape)]):
            width = 2.0**scale
            if scale:
                self._lattices.append(lattice := Lattice(carried[0].shape, spacing, width))
                carried, spacing = [lattice.shrink(plane) for plane in carried], lattice.spacing
            level = np.empty((len(planes) + len(SHAPE_FEATURES), *carried[0].shape), np.float32)
            widths = [(_LATER_BLUR if scale else _FIRST_BLUR) * width / size for size in spacing]
            for index, plane in zip([*range(len(planes)), -1], carried):
                progress.check()
                level[index] = smooth(plane, widths)
            slope_and_curvatures(
                level[0], [width / size for size in spacing], level[len(planes) : -1]
            )
            if not scale:
                level[-1] = level[len(planes)]
            carried = [*level[: len(planes)], level[-1]]
            self.levels.append(level)

    def planes(self, scale: int) -> np.ndarray:
        return self.levels[scale][: -len(SHAPE_FEATURES)]

    def spacing(self, scale: int) -> tuple[float, ...]:
        return self._lattices[scale - 1].spacing

    def cells_at(self, points: np.ndarray, scale: int) -> np.ndarray:
        """The indices on a scale's grid that are nearest to the pixels `(ndim, n)`."""
        for lattice in self._lattices[:scale]:
            points = ((points.T - lattice.origin) / lattice.factors).T
        return np.rint(points).astype(np.intp)

    def expand(self, cells: np.ndarray, scale: int) -> np.ndarray:
        """From a scale's grid to the pixels."""
        for lattice in reversed(self._lattices[:scale]):
            cells = lattice.expand(cells)
        return cells

    def at(self, points: np.ndarray) -> np.ndarray:
        """The features nearest to the pixels `(ndim, n)`, as `(n, scales, features)`."""
        values = [level[:, *self.cells_at(points, n)] for n, level in enumerate(self.levels)]
        return np.array(values).transpose(2, 0, 1)

    def between(self, places: np.ndarray) -> np.ndarray:
        """As `at`, but interpolated, which is slower and does not depend on how the grids fall."""
        values = []
        for level, lattice in zip(self.levels, [None, *self._lattices]):
            if lattice is not None:
                places = ((places.T - lattice.origin) / lattice.factors).T
            values.append([map_coordinates(x, places, order=1, mode="nearest") for x in level])
        return np.array(values).transpose(2, 0, 1)

    def weighted_sum(self, weights: Weights, norms: Norms, progress: Progress) -> np.ndarray:
        """At every pixel."""
        total = np.full(self.levels[-1].shape[1:], weights.bias, np.float32)
        terms = np.stack([*weights[:3], norms.centres, 1 / norms.spreads], -1, dtype=np.float32)
        for scale in reversed(range(len(self.levels))):
            for plane, term in zip(self.levels[scale], terms[scale]):
                progress.check()
                if term[:2].any():
                    _accumulate(plane.ravel(), term, total.ravel())
            if scale:
                total = self._lattices[scale - 1].expand(total)
        return total


def brightness_and_tints(values: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The mean of `(channels, *shape)` times their `gains`, then each one's departure from it."""
    several = len(values) > 1
    planes = np.empty((len(values) + several, *values.shape[1:]), np.float32)
    np.multiply(values, gains.astype("f4").reshape(-1, *[1] * (values.ndim - 1)), planes[several:])
    if several:
        planes[1:] -= planes[1:].mean(axis=0, out=planes[0])
    return planes


def smooth(image: np.ndarray, widths: Sequence[float]) -> np.ndarray:
    """A Gaussian of `widths` pixels, with the image mirrored at its sides."""
    margins = [round(2.5 * width) for width in widths]
    blurred = blur(np.pad(image, [(m, m) for m in margins], "symmetric"), widths)
    return blurred[tuple(slice(m, m + n) for m, n in zip(margins, image.shape))]


def smooth_widely(image: np.ndarray, spacing: Sequence[float], width: float) -> np.ndarray:
    """About a Gaussian of `width`, in the units of `spacing`, at a cost that does not grow."""
    lattice = octave_lattice(image.shape, spacing, width / 1.5)
    widths = [min(width / size, n) for size, n in zip(lattice.spacing, lattice.shape)]
    return lattice.expand(smooth(lattice.shrink(image), widths))


def octave_lattice(shape: Sequence[int], spacing: Sequence[float], cell: float) -> Lattice:
    """Cells at most `cell` wide, and a power of two, so that neighbouring tiles can share them."""
    return Lattice(shape, spacing, 2 ** math.floor(math.log2(max(cell, 1))))


def slope_and_curvatures(image: np.ndarray, steps: Sequence[float], out: np.ndarray) -> None:
    """Slope, and the most and least curvature. `steps` are the scale's width in pixels."""
    padding = (1,) * (3 - image.ndim)
    padded = np.pad(image.reshape(padding + image.shape), 1, "edge")
    rates = np.array([*(0,) * len(padding), *steps], np.float32)
    _differentiate(padded, rates, np.float32(image.ndim), out.reshape(3, *padding, *image.shape))


@hot_kernel
def _differentiate(image: np.ndarray, rates: np.ndarray, ndim: float, out: np.ndarray) -> None:
    """The curvatures are the Hessian's eigenvalues in 2D, and close bounds on them in 3D."""
    rz, ry, rx = rates[0], rates[1], rates[2]
    half, quarter = np.float32(0.5), np.float32(0.25)
    spread = (ndim - np.float32(1)) / ndim
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            row, up, down = image[z + 1, y + 1], image[z + 1, y], image[z + 1, y + 2]
            near, far = image[z], image[z + 2]
            before, after = near[y + 1], far[y + 1]
            near_up, near_down, far_up, far_down = near[y], near[y + 2], far[y], far[y + 2]
            slope, valley, ridge = out[0, z, y], out[1, z, y], out[2, z, y]
            for x in range(slope.size):
                twice = row[x + 1] + row[x + 1]
                dz, dy = rz * (after[x + 1] - before[x + 1]), ry * (down[x + 1] - up[x + 1])
                dx = rx * (row[x + 2] - row[x])
                zz = rz * rz * (after[x + 1] + before[x + 1] - twice)
                yy = ry * ry * (down[x + 1] + up[x + 1] - twice)
                xx = rx * rx * (row[x + 2] + row[x] - twice)
                yx = ry * rx * (down[x + 2] + up[x] - down[x] - up[x + 2])
                zx = rz * rx * (after[x + 2] + before[x] - after[x] - before[x + 2])
                zy = rz * ry * (far_down[x + 1] + near_up[x + 1] - far_up[x + 1] - near_down[x + 1])
                mean = (zz + yy + xx) / ndim
                mixed = half * quarter * (yx * yx + zx * zx + zy * zy)
                scatter = zz * zz + yy * yy + xx * xx + mixed - ndim * mean * mean
                reach = np.sqrt(spread * max(scatter, np.float32(0)))
                slope[x] = half * np.sqrt(dz * dz + dy * dy + dx * dx)
                valley[x], ridge[x] = mean + reach, mean - reach


@hot_kernel
def _accumulate(plane: np.ndarray, term: np.ndarray, total: np.ndarray) -> None:
    slope, bend, knot, centre, rate = term[0], term[1], term[2], term[3], term[4]
    limit = np.float32(_MOST_SPREADS)
    for pixel in range(total.size):
        value = min(max((plane[pixel] - centre) * rate, -limit), limit)
        total[pixel] += slope * value + bend * abs(value - knot)
