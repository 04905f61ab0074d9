"""One image's terms, and the two cuts that turn them into an outline.

The energy is solved on cells as large as the object's thickness allows. The outline is then traced
at full resolution, so the time follows the number of pixels however smooth the object is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.look import Sighting
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.object.picture import object_graph
from napari_coseg.coseg.object.view import View
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image.features import SHAPE_FEATURES, octave_lattice, smooth
from napari_coseg.image.sampling import Lattice


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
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
    other_colours: bool = False
    image_pixels: int = 0

    @classmethod
    def of(
        cls, sighting: Sighting, seeds: np.ndarray | None, smoothness: float, progress: Progress
    ) -> Evidence:
        """From the look alone. An outline costs in proportion to the object's thickness."""
        look, view, conditions, score = sighting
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
    def lattice(self) -> Lattice:
        view = self.view
        return octave_lattice(
            view.mask.shape, view.spacing, _cell(view, self.thickness, self.image_pixels)
        )

    @property
    def cell_pixels(self) -> int:
        return math.prod(self.lattice.factors)

    def on_cells(self) -> tuple[GridGraph, np.ndarray, np.ndarray | None]:
        """The graph, D, and the strokes if cells are pixels. Otherwise D holds the strokes."""
        view, lattice, pixels = self.view, self.lattice, self.cell_pixels
        if pixels == 1:
            return self._graph, self.costs, self.seeds
        costs = self._pinned(self.costs * view.mask, P.stroke_evidence)
        mask = None if view.partial_mask is None else lattice.shrink(view.mask) > 0
        colours = np.array([lattice.shrink(plane) for plane in self.colours])
        weight = pixels * self.edge_weight
        graph = object_graph(
            colours, lattice.spacing, mask, weight, self.contrasts[1], self.edge_floor
        )
        return graph, pixels * lattice.shrink(costs), None

    def outline(self, cells: np.ndarray, engine: str, progress: Progress) -> np.ndarray:
        """The labels of the pixels, from those of the cells."""
        if self.cell_pixels == 1:
            return cells
        widths = [0.8 * (factor > 1) for factor in self.lattice.factors]
        share = self.lattice.expand(smooth(cells.astype(np.float32), widths))
        costs = self.costs.copy()
        costs[share > 0.99], costs[share < 0.01] = -np.inf, np.inf
        return min_cut(self._graph, self._pinned(costs, np.inf), engine, progress)

    def alone(self, engine: str, progress: Progress) -> np.ndarray:
        """The labels of the pixels, without a second image."""
        graph, costs, _ = self.on_cells()
        return self.outline(min_cut(graph, costs, engine, progress), engine, progress)

    @property
    def _graph(self) -> GridGraph:
        view, weight, contrast = self.view, self.edge_weight, self.contrasts[0]
        return object_graph(
            self.colours, view.spacing, view.partial_mask, weight, contrast, self.edge_floor
        )

    def _pinned(self, costs: np.ndarray, evidence: float) -> np.ndarray:
        if self.seeds is not None:
            costs[self.seeds == FOREGROUND_SEED] = -evidence
            costs[self.seeds == BACKGROUND_SEED] = evidence
        return costs


def _cell(view: View, thickness: float, pixels: int = 0) -> float:
    widest = (max(pixels, view.mask.size) / P.fewest_cells) ** (1 / view.mask.ndim)
    return max(1.0, min(thickness / P.cells_across, widest))
