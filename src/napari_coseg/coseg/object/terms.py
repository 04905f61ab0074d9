"""One image's terms, and the cuts that turn them into an outline.

The energy is solved on cells that are a fixed part of the object's thickness, whatever the image's
size. The outline is then placed within them, so the time follows the number of pixels.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.model.classifier import MOST_EVIDENCE, Scores
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View
from napari_coseg.cut import OPEN, GridGraph, cut_memory, min_cut
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.features import SHAPE_FEATURES, smooth
from napari_coseg.image.sampling import Lattice
from napari_coseg.multilabel.minimize import minimize_labels
from napari_coseg.multilabel.solution import Labelling

_EDGE_WEIGHT, _EDGE_FLOOR = 0.1, 0.1  # the first for each pixel of thickness
_CELLS_ACROSS = 6.0  # in a thickness
_PLAIN_THICKNESS = 10.0  # pixels. A threshold needs no more smoothing than such an object
_WIDEST_CELL = 16  # pixels
_SHARP_PIXELS, _SHARP_CELLS = 350_000, 25_000  # a sharp outline needs cells only beyond the first
_BAND = 0.7  # cells: the blur within which an outline may move on the next finer ones
_STROKE_EVIDENCE = 50.0  # of a painted pixel in a cell of several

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
    doubt, diameter
        How unlike the examples the image is; and the objects' size in its pixels, if they part.
    classes, labelling
        If the model has several, each pixel's, and the solver's answer. The object is the first.
    """

    view: View
    seeds: np.ndarray | None
    costs: np.ndarray
    colours: np.ndarray
    contrasts: tuple[float, float | None]
    edge_weight: float
    edge_floor: float
    described: Sequence[np.ndarray]
    thickness: float
    sharp: bool = False
    other_colours: bool = False
    doubt: float = 0.0
    diameter: float | None = None
    classes: np.ndarray | None = None
    labelling: Labelling | None = None

    @classmethod
    def of(
        cls,
        scores: Scores,
        seeds: np.ndarray | None,
        options: CosegOptions,
        progress: Progress,
    ) -> ObjectTerms:
        """From the classifier alone. An outline costs in proportion to the object's thickness."""
        view, features, normalisation, log_odds, thickness, diameter = scores
        if normalisation.threshold and normalisation.threshold.weight > 0.5:
            thickness = min(thickness, _PLAIN_THICKNESS)
        norms, brightness = normalisation.norms, features.planes(0)[:1]
        slopes = (norms.centres + norms.spreads / 2)[:, -len(SHAPE_FEATURES)].tolist()
        costs, classes, solved = -log_odds[0], None, None
        weight = _EDGE_WEIGHT * thickness * options.smoothness
        if len(log_odds) > 1:
            solved = _potts_labels(scores, seeds, slopes[0], weight, options.engine, progress)
            classes = (solved.labels + 1).astype(np.uint8)
            margin = np.abs(log_odds[0] - log_odds[1:].max(axis=0)).clip(1e-4, None)
            costs, seeds, weight, thickness = np.where(classes == 1, -margin, margin), None, 0, 0
        thickness *= min(options.smoothness, 1)
        scale = min(int(math.log2(_cell(view, thickness))), len(slopes) - 1)
        return cls(
            view=view,
            seeds=seeds,
            costs=costs,
            colours=brightness,
            contrasts=(slopes[0], slopes[scale]),
            edge_weight=weight,
            edge_floor=_EDGE_FLOOR,
            described=(costs, (brightness[0] - norms.centres[0, 0]) / norms.spreads[0, 0]),
            thickness=thickness,
            doubt=normalisation.doubt,
            diameter=diameter,
            classes=classes,
            labelling=solved,
        )

    def at_threshold(self, probability: float) -> ObjectTerms:
        """With D measured from another probability than a half, and bounded."""
        costs = self.costs + np.float32(0 if self.classes is not None else logit(probability))
        return replace(
            self, costs=costs if self.sharp else costs.clip(-MOST_EVIDENCE, MOST_EVIDENCE)
        )

    @cached_property
    def _lattices(self) -> list[Lattice]:
        """From the pixels to the cells, each twice as coarse as the last."""
        lattices, shape, spacing = [], self.view.mask.shape, self.view.spacing
        for octave in range(int(math.log2(_cell(self.view, self.thickness, self.sharp)))):
            lattices.append(lattice := Lattice(shape, spacing, 2 ** (octave + 1)))
            shape, spacing = lattice.shape, lattice.spacing
        return lattices

    @cached_property
    def _levels(self) -> list[_Level]:
        view = self.view
        levels = [_Level(self.costs, self.colours, view.partial_mask, view.spacing, 1)]
        costs = self._pinned(self.costs * view.mask, _STROKE_EVIDENCE)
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
            sides *= sides * sides * np.float32(1.01 * MOST_EVIDENCE)
            return (self._pinned(self.costs - sides, np.inf) < 0) & self.view.mask
        for lattice, level in zip(self._lattices[::-1], self._levels[-2::-1]):
            progress.check()
            widths = [_BAND * (factor > 1) for factor in lattice.factors]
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
        costs = costs if self._lattices else self._pinned(costs.copy(), np.inf)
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


def _cell(view: View, thickness: float, sharp: bool = False) -> float:
    """In the units of the view's spacing."""
    if not sharp:  # an object a few cells thick would take its shape from where they fall
        return float(np.clip(thickness / _CELLS_ACROSS, 1 + (thickness >= 3), _WIDEST_CELL))
    if view.mask.size <= _SHARP_PIXELS:  # cells lose weak edges and thin parts
        return 1.0
    return max(1.0, min(thickness / 2, (view.mask.size / _SHARP_CELLS) ** (1 / view.mask.ndim)))


def _potts_labels(
    scores: Scores,
    seeds: np.ndarray | None,
    contrast: float,
    weight: float,
    engine: str,
    progress: Progress,
) -> Labelling:
    """Classes from 0 under a contrast-sensitive Potts prior, and -1 outside the mask."""
    view, features, _, log_odds, *_ = scores
    costs = np.moveaxis(np.minimum(log_odds.max(axis=0) - log_odds, MOST_EVIDENCE), 0, -1)
    edges = contrast_edges(features.planes(0)[:1], view.spacing, 1, contrast, floor=_EDGE_FLOOR)
    return minimize_labels(
        costs,
        "potts",
        2 * weight,  # it has no diagonal edges
        mask=view.partial_mask,
        edge_weights=[group.forward for group in edges],
        fixed=None if seeds is None else seeds.astype(np.int8) - 1,
        engine=engine,
        progress=progress,
    )


def memory_for(subject: StandardSubject, options: CosegOptions) -> float:
    """The bytes that one image takes."""
    pixels = math.prod(subject.shape)
    planes = sum(len(each) for each in (subject.values, subject.features) if each is not None)
    return pixels * (90 + 24 * planes) + cut_memory(pixels, 4 * pixels, options.engine)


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
