"""One image's terms, and the cuts that turn them into an outline.

The energy is solved on cells as large as the object's thickness allows. The outline is then placed
within them, so the time follows the number of pixels however smooth the object is.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.model.classifier import Prediction
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.view import View
from napari_coseg.cut import OPEN, GridGraph, min_cut
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.features import SHAPE_FEATURES, smooth
from napari_coseg.image.sampling import Lattice

Planes = Sequence[np.ndarray | None]  # one for each image, such as its strokes


class _Level(NamedTuple):
    """The terms on cells of so many `pixels`."""

    costs: np.ndarray
    colours: np.ndarray
    mask: np.ndarray | None
    spacing: tuple[float, ...]
    pixels: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectTerms:
    """Arrays are on the view's pixels.

    Attributes
    ----------
    costs
        D: the cost of being the object, less that of being background.
    colours, contrasts
        Planes in which an outline is cheap at a step well above the contrast: that between pixels,
        and that between cells.
    described
        Planes, comparable between images, from which the histogram's bins are made.
    thickness
        That of the object.
    sharp
        Whether the outline follows edges, and so is worth a cut on the pixels.
    other_colours
        True if the image has none of the painted object's colours.
    image_pixels
        If the view is a tile, how many the whole image has.
    """

    view: View
    seeds: np.ndarray | None
    costs: np.ndarray
    colours: np.ndarray
    contrasts: tuple[float, float | None]
    edge_weight: float
    edge_floor: float
    described: np.ndarray
    thickness: float
    sharp: bool = False
    other_colours: bool = False
    image_pixels: int = 0

    @classmethod
    def of(
        cls, prediction: Prediction, seeds: np.ndarray | None, smoothness: float, progress: Progress
    ) -> ObjectTerms:
        """From the look alone. An outline costs in proportion to the object's thickness."""
        look, view, conditions, score = prediction
        finest, norms = view.features(conditions.gains, progress).levels[0], conditions.norms
        slope = -len(SHAPE_FEATURES)
        slopes = norms.centres[:, slope] + norms.spreads[:, slope] / 2
        scale = min(int(math.log2(_cell(view, look.thickness))), len(slopes) - 1)
        costs = -score.clip(-P.most_evidence, P.most_evidence)
        brightness = (finest[0] - norms.centres[0, 0]) / norms.spreads[0, 0]
        return cls(
            view=view,
            seeds=seeds,
            costs=costs,
            colours=finest[:1],
            contrasts=(float(slopes[0]), float(slopes[scale])),
            edge_weight=P.edge_weight * look.thickness * smoothness,
            edge_floor=P.edge_floor,
            described=np.array([costs, brightness], np.float32),
            thickness=look.thickness * min(smoothness, 1),
        )

    @cached_property
    def _lattices(self) -> list[Lattice]:
        """From the pixels to the cells, each twice as coarse as the last."""
        lattices, shape, spacing = [], self.view.mask.shape, self.view.spacing
        for octave in range(
            int(math.log2(_cell(self.view, self.thickness, self.image_pixels, self.sharp)))
        ):
            lattices.append(lattice := Lattice(shape, spacing, 2 ** (octave + 1)))
            shape, spacing = lattice.shape, lattice.spacing
        return lattices

    @cached_property
    def _levels(self) -> list[_Level]:
        view = self.view
        levels = [_Level(self.costs, self.colours, view.partial_mask, view.spacing, 1)]
        costs = self._pinned(self.costs * view.mask, P.stroke_evidence)
        for lattice in self._lattices:
            last, costs = levels[-1], lattice.shrink(costs)
            colours = np.array([lattice.shrink(plane) for plane in last.colours])
            mask = None if last.mask is None else lattice.shrink(last.mask) > 0
            pixels = last.pixels * math.prod(lattice.factors)
            levels.append(_Level(pixels * costs, colours, mask, lattice.spacing, pixels))
        return levels

    @property
    def cell_pixels(self) -> int:
        return self._levels[-1].pixels

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """From pixels to cells."""
        return functools.reduce(lambda part, each: each.shrink(part), self._lattices, image)

    def expand(self, cells: np.ndarray) -> np.ndarray:
        return functools.reduce(lambda part, each: each.expand(part), self._lattices[::-1], cells)

    def on_cells(self) -> tuple[GridGraph, np.ndarray, np.ndarray | None]:
        """The graph, D, and the strokes if cells are pixels. Otherwise D holds the strokes."""
        level = self._levels[-1]
        return self._graph(level), level.costs, None if self._lattices else self.seeds

    def outline(self, cells: np.ndarray, engine: str, progress: Progress) -> np.ndarray:
        """The labels of the pixels, from those of the cells."""
        if not self._lattices:
            return cells
        if not self.sharp:
            sides = self.expand(cells) * np.float32(2) - 1
            sides *= sides * sides * np.float32(1.01 * P.most_evidence)
            return (self._pinned(self.costs - sides, np.inf) < 0) & self.view.mask
        for lattice, level in zip(self._lattices[::-1], self._levels[-2::-1]):
            progress.check()
            widths = [P.band * (factor > 1) for factor in lattice.factors]
            share = lattice.expand(smooth(cells.astype(np.float32), widths))
            state = np.where((share > 0.01) & (share < 0.99), np.int8(OPEN), share > 0.5)
            if level is self._levels[0] and self.seeds is not None:
                state = np.where(self.seeds, self.seeds == FOREGROUND_SEED, state)
            graph, nodes, borders = self._graph(level).fold(state)
            cells = state == 1 if level.mask is None else (state == 1) & level.mask
            if nodes.size:
                cells.flat[nodes] = min_cut(
                    graph, level.costs.flat[nodes] + borders, engine, progress
                )
        return cells

    def alone(self, engine: str, progress: Progress) -> np.ndarray:
        """The labels of the pixels, without a second image."""
        graph, costs, _ = self.on_cells()
        return self.outline(min_cut(graph, costs, engine, progress), engine, progress)

    def _graph(self, level: _Level) -> GridGraph:
        weight, contrast = level.pixels * self.edge_weight, self.contrasts[level.pixels > 1]
        return object_graph(
            level.colours, level.spacing, level.mask, weight, contrast, self.edge_floor
        )

    def _pinned(self, costs: np.ndarray, evidence: float) -> np.ndarray:
        if self.seeds is not None:
            costs[self.seeds == FOREGROUND_SEED] = -evidence
            costs[self.seeds == BACKGROUND_SEED] = evidence
        return costs


def _cell(view: View, thickness: float, pixels: int = 0, sharp: bool = False) -> float:
    if sharp and view.mask.size <= P.sharp_pixels:  # cells lose weak edges and thin parts
        return 1.0
    widest = (max(pixels, view.mask.size) / P.fewest_cells[sharp]) ** (1 / view.mask.ndim)
    return max(1.0, min(thickness / P.cells_across, widest))


def object_graph(
    colours: np.ndarray,
    spacing: Sequence[float],
    mask: np.ndarray | None,
    weight: float,
    contrast: float | None = None,
    floor: float = 0.0,
) -> GridGraph:
    """Contrast-sensitive smoothness between 8 neighbours in 2D, or 6 in 3D."""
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
