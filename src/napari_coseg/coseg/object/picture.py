"""One image as the object models see it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_coseg.coseg.object.cells import Cells, cell_width
from napari_coseg.coseg.object.parameters import P
from napari_coseg.cut import GridGraph
from napari_coseg.image.colours import sample_indices
from napari_coseg.image.edges import contrast_edges


@dataclass(frozen=True, eq=False)
class Picture:
    """Colours on the common scale, `(channels, *shape)`, and the pixels to label.

    The first `channels` planes are the image's own, and any others the user's features.
    `spacing` is relative: the finest axis has 1.
    """

    colours: np.ndarray
    channels: int
    mask: np.ndarray
    spacing: tuple[float, ...]

    @cached_property
    def partial_mask(self) -> np.ndarray | None:
        """The mask, or None if it leaves nothing out."""
        return None if self.mask.all() else self.mask

    @cached_property
    def brightness(self) -> np.ndarray:
        return self.colours[: self.channels].mean(axis=0)

    @cached_property
    def cells(self) -> Cells:
        count = np.clip(
            self.mask.size / P.rough_cell_pixels,
            P.fewest_rough_cells,
            P.rough_cells[self.mask.ndim - 2],
        )
        return Cells(self.mask, self.spacing, cell_width(self.mask.shape, self.spacing, count))

    @cached_property
    def edge_strength(self) -> np.ndarray:
        """The size of the brightness gradient, by forward differences inside the mask."""
        squares = np.zeros_like(self.brightness)
        for axis, size in enumerate(self.spacing):
            before, after = ((slice(None),) * axis + (s,) for s in (slice(-1), slice(1, None)))
            step = self.brightness[after] - self.brightness[before]
            if self.partial_mask is not None:
                step *= self.mask[after] & self.mask[before]
            step *= step
            step /= size**2
            squares[before] += step
        return np.sqrt(squares, out=squares)

    def steps(self, planes: np.ndarray) -> np.ndarray:
        """A sample of the colour distances between neighbours along the finer axes."""
        flat = planes.reshape(len(planes), -1)
        return np.linalg.norm(np.subtract(*(flat.take(end, 1) for end in self._neighbours)), axis=0)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """Pairs of flat indices, `(2, n)`. A pixel without any neighbours is its own."""
        sampled = sample_indices(self.mask.size, self.partial_mask)
        pairs = [np.stack([sampled[:1], sampled[:1]])]
        for axis in np.flatnonzero(np.less(self.spacing, 1.5)):
            stride, length = math.prod(self.mask.shape[axis + 1 :]), self.mask.shape[axis]
            here = sampled[sampled // stride % length < length - 1]
            here = here[self.mask.ravel()[here + stride]]
            pairs.append(np.stack([here, here + stride]))
        return np.concatenate(pairs, axis=1)


def object_graph(
    colours: np.ndarray,
    spacing: Sequence[float],
    mask: np.ndarray | None,
    weight: float,
    contrast: float | None = None,
    floor: float = 0.0,
) -> GridGraph:
    """RBF-kernel smoothness between 8 neighbours in 2D, or 6 in 3D."""
    flat = len(spacing) == 2
    edges = contrast_edges(colours, spacing, weight, contrast, diagonal=flat, floor=floor)
    return GridGraph(colours.shape[1:], edges, mask)


def thickness(region: np.ndarray, spacing: Sequence[float]) -> float:
    """Twice the volume over the surface: about a disc's radius. Infinite without a surface."""
    surface = sum(
        np.count_nonzero(np.diff(region, axis=axis)) / size for axis, size in enumerate(spacing)
    )
    return float(2 * np.count_nonzero(region) / surface) if surface else math.inf


def blob_count(regions: np.ndarray) -> float:
    """How many equal blobs would be as scattered as the numbered ones; specks count for little."""
    sizes = np.bincount(regions[regions > 0]).astype(float)
    return float(sizes.sum() ** 2 / max(np.sum(sizes**2), 1))
