"""A rough outline of the shared object, by refitting colour models on cells.

Each image has a background model of its own and they share the object's, as in Vicente, Kolmogorov
and Rother (2010). Strokes, or the centre and the border where there are none, start the models and
keep a share of them throughout, so that a wrong region cannot vouch for itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg.cut import Cutter
from napari_coseg.model.progress import Progress
from napari_coseg.terms.densities import Densities, mix
from napari_coseg.terms.geodesic import Geodesics
from napari_coseg.terms.picture import Picture, object_graph

_KERNEL_WIDTH = 0.02
_TEXTURE = 0.6
_EDGE_WEIGHT, _EDGE_FLOOR = 7.0, 0.05
_ROUNDS = 3
_ANCHOR = 0.6  # the first examples' lasting share of each model
_OWN_OBJECT = 0.7  # of the object model, in an image with strokes of its own
_OTHER_BACKGROUND = 0.15
_OTHER_BACKGROUND0 = 0.4
_NEARNESS = 2.0  # the weight of being nearer to one kind of stroke than to the other
_ENCLOSURE = 1.5  # without object strokes: the weight of being hard to reach from the background
_BIAS0 = -0.5
_ROB = 0.0
_ROB0 = 2.0
_STRANGE = 0.0


@dataclass(frozen=True, eq=False)
class Outline:
    """One image's cells: their labels, and the data term that gave them."""

    labels: np.ndarray
    costs: np.ndarray
    trust: float


class OutlineModel:
    """What does not depend on the strokes. `colours` are the pictures' own, or derived from them."""

    def __init__(
        self, pictures: Sequence[Picture], colours: Sequence[np.ndarray], progress: Progress
    ) -> None:
        self.cells = [picture.cells for picture in pictures]
        means, features = [], []
        for picture, planes, cells in zip(pictures, colours, self.cells):
            progress.check()
            means.append(np.stack([cells.means(plane) for plane in planes]))
            # The median keeps an object's own outline from passing for texture.
            texture = ndimage.median_filter(np.sqrt(cells.means(picture.edge_strength)), 3)
            features.append(np.concatenate([means[-1], _TEXTURE * texture[np.newaxis]]))
        masks = [cells.mask for cells in self.cells]
        self.densities = Densities(features, masks, _KERNEL_WIDTH, progress)
        self.geodesics = [Geodesics(*pair) for pair in zip(means, self.cells)]
        self._means = means

    def find(
        self, seeds: Sequence[np.ndarray | None], smoothness: float, engine: str, progress: Progress
    ) -> list[Outline]:
        """Images with object strokes go first; the others then learn from their result."""
        sides = [_Side(self, index, painted) for index, painted in enumerate(seeds)]
        most = max(side.inside.sum() for side in sides)
        for side in sides:  # a dab on one image corrects it, but cannot stand for the whole object
            side.trust = min(1.0, 4 * side.inside.sum() / max(most, 1))
        cutters = []
        for means, cells in zip(self._means, self.cells):
            weight = _EDGE_WEIGHT * smoothness * min(cells.spacing)
            graph = object_graph(means, cells.spacing, cells.mask, weight, floor=_EDGE_FLOOR)
            cutters.append(Cutter(graph, engine, progress))
        outlines = {}
        for group in (
            [i for i in (0, 1) if sides[i].trust],
            [i for i in (0, 1) if not sides[i].trust],
        ):
            for index in group:
                sides[index].start(sides[1 - index])
            if not most and group:
                first, second = (self.densities.density(side.guess) for side in sides)
                shared = mix(
                    (1, sides[0].guess * np.minimum(second / first, 1)),
                    (1, sides[1].guess * np.minimum(first / second, 1)),
                )
                for side in sides:
                    side.object = side.first_object = shared
            for _ in range(_ROUNDS):
                progress.check()
                for index in group:
                    outlines[index] = sides[index].refit(sides[1 - index], cutters[index])
        return [outlines[0], outlines[1]]


class _Side:
    """One image during the refit."""

    def __init__(self, model: OutlineModel, index: int, seeds: np.ndarray | None) -> None:
        self._densities, self._index = model.densities, index
        self._cells, self._geodesics = model.cells[index], model.geodesics[index]
        self._entries = model.densities.entries[index]
        painted = [
            np.zeros(self._cells.shape, bool) if seeds is None else self._cells.sums(seeds == n) > 0
            for n in (1, 2)
        ]
        self.inside, self._outside = painted[0] & ~painted[1], painted[1] & ~painted[0]
        self.first_object = self.object = self._shares(self.inside)
        self.first_background = self.background = self._shares(self._outside)
        self.trust = 0.0

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        return self._densities.shares(self._index, weights)

    def start(self, other: _Side) -> None:
        """Choose the first examples, and the part of the data term that comes from position."""
        cells = self._cells
        if self.trust:
            known = mix((self.trust, self.object), (0.3, other.object))
        else:
            known = other.object
        border = cells.border & ~self.inside
        if known.any():
            elsewhere = mix(
                (1.0, self.background), (0.3, other.background), (0.1, self._shares(cells.mask))
            )
            alike = np.log(self._densities.density(known) / self._densities.density(elsewhere))
            border &= (alike < (_ROB if self.trust else _ROB0))[self._entries]
        lacking = max(0.0, 1 - 3 * self._outside.sum() / max(cells.border.sum(), 1))
        self.background = self.first_background = self._shares(self._outside + lacking * border)
        away = self._geodesics.distance(self._outside | border & (lacking > 0))
        enclosed = away / (away + away[cells.mask].mean() + 1e-9)
        self._prior = (1 - self.trust) * (_ENCLOSURE * (1 - 2 * enclosed) + _BIAS0)
        if self.trust:
            near = self._geodesics.distance(self.inside)
            self._prior += self.trust * _NEARNESS * (near - away) / (near + away + 0.05)
        self._prior[self.inside], self._prior[self._outside] = -np.inf, np.inf
        if not known.any():
            self.guess = self._shares(cells.centrality * away * ~self._outside)

    def refit(self, other: _Side, cutter: Cutter) -> Outline:
        own = _OWN_OBJECT * self.trust
        foreground = mix((own, self.object), (1 - own, other.object))
        borrowed = _OTHER_BACKGROUND if self.trust else _OTHER_BACKGROUND0
        background = mix((1 - borrowed, self.background), (borrowed, other.background))
        costs = self._densities.costs(foreground, background)
        if not self.trust:
            costs += _STRANGE * (self._densities.density(foreground) < 2e-4)
        costs = costs[self._entries] + self._prior
        labels = cutter.solve(costs)
        self.object = mix((_ANCHOR, self.first_object), (1 - _ANCHOR, self._shares(labels)))
        rest = self._shares(self._cells.mask & ~labels)
        self.background = mix((_ANCHOR, self.first_background), (1 - _ANCHOR, rest))
        return Outline(labels, costs, self.trust)
