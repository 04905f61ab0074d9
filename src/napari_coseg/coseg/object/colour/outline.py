"""A rough outline of the shared object, by GrabCut's alternation of cuts and fits on coarse cells.

Each image has a background model of its own and they share the object's, as in Vicente, Kolmogorov
and Rother (2010). Strokes, or the centre and the rim where there are none, start the models and
keep a share of them throughout, so that a wrong region cannot vouch for itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.graph import MCP

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.colour.densities import LEAST_DENSITY, Densities, mix
from napari_coseg.coseg.object.picture import centrality, coarse_grid, gradient_magnitude, rim
from napari_coseg.coseg.object.terms import Planes, object_graph
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.cut import Cutter
from napari_coseg.image.sampling import Lattice

_TEXTURE = 0.6  # its weight beside the colours
_EDGE_WEIGHT, _EDGE_FLOOR = 7.0, 0.05
_ROUNDS = 2
_ANCHOR = 0.6  # the first examples' lasting share of each model
_BORROWED = 0.3  # the other image's share of each model
_COMMON = 0.35  # what is common in an image is likely to be its background
_EXPECTED = 0.7  # the log odds for an object that strokes on the other image say is there
_UNSHARED = 1.5  # those against colours that the other image's object does not have at all
_UNMATCHED = 0.01  # a colour this much rarer in the other image is not in it
_FLAT_PATH = 0.27  # the cost of crossing a flat image. Noise, the median change, is free
_MOST_GUIDANCE = {2: 3.5, 3: 2.0}  # of the classifier's log odds, which haze misleads in stacks
_FULL_STROKE = 40  # cells


class Outline(NamedTuple):
    """One image's cells: their labels, and the data term that gave them."""

    labels: np.ndarray
    costs: np.ndarray


class OutlineModel:
    """Holds what does not depend on the strokes. `colours` replace the views' own."""

    def __init__(
        self, views: Sequence[View], colours: Sequence[np.ndarray], progress: Progress
    ) -> None:
        self.cells = [coarse_grid(view) for view in views]
        self.masks = [cells.shrink(view.mask) > 0 for cells, view in zip(self.cells, views)]
        self.features = []
        for view, planes, cells in zip(views, colours, self.cells):
            progress.check()
            # The median keeps an object's own outline from passing for texture.
            texture = ndimage.median_filter(np.sqrt(cells.shrink(gradient_magnitude(view))), 3)
            self.features.append(np.stack([*_box_means(planes, cells), _TEXTURE * texture]))
        self.densities = Densities(self.features, self.masks, progress)

    def find(
        self, seeds: Planes, scores: Planes, options: CosegOptions, progress: Progress
    ) -> list[Outline]:
        """Images with object strokes go first; the others then learn from their result."""
        sides = [_Side(self, index, seeds[index], options, progress) for index in range(2)]
        most = max(side.painted for side in sides)
        for side in sides:  # a dab on one image corrects it, but cannot stand for the whole object
            side.trust = min(1.0, 4 * side.painted / max(most, 1))
        for stroked in (True, False):
            group = [pair for pair in (sides, sides[::-1]) if bool(pair[0].painted) == stroked]
            for side, other in group:
                side.start(other, scores[side.index])
            if group and not most:
                self._guess_object(sides)
            for side, other in group * _ROUNDS:
                progress.check()
                side.refit(other)
        return [side.outline for side in sides]

    def _guess_object(self, sides: list[_Side]) -> None:
        """Colours that stand out near both centres are the object; near only one, background."""
        guesses = [side.histogram(centrality(side.away.shape) * side.away) for side in sides]
        densities = np.array([self.densities.density(guess) for guess in guesses])
        matched = densities.min(axis=0) / densities
        shared = mix((1, guesses[0] * matched[0]), (1, guesses[1] * matched[1]))
        for side, guess, match in zip(sides, guesses, matched):
            side.object = side.first_object = shared
            alone = guess * (match < _UNMATCHED)
            side.background = side.first_background = mix((1, side.background), (1, alone))


class _Side:
    """One image during the refit. `object` and `background` are histograms of the codebook."""

    outline: Outline
    trust: float  # in its own object strokes

    def __init__(
        self,
        model: OutlineModel,
        index: int,
        seeds: np.ndarray | None,
        options: CosegOptions,
        progress: Progress,
    ) -> None:
        self.index, self._densities, self._mask = index, model.densities, model.masks[index]
        self._cells, self._colours = model.cells[index], model.features[index][:-1]
        spacing = self._cells.spacing
        weight = _EDGE_WEIGHT * options.smoothness * min(spacing)
        graph = object_graph(self._colours, spacing, self._mask, weight, floor=_EDGE_FLOOR)
        self._cutter = Cutter(graph, options.engine, progress)
        inside, outside = (
            np.zeros(self._mask.shape) if seeds is None else self._cells.shrink(seeds == label)
            for label in (FOREGROUND_SEED, BACKGROUND_SEED)
        )
        # A cell is pinned only if a stroke does more than graze it.
        self._inside = inside > outside + 0.2 * inside.max()
        self._outside = outside > inside + 0.2 * outside.max()
        self.painted = int(np.count_nonzero(self._inside))
        self.first_object = self.object = self.histogram(inside)
        self.first_background = self.background = self.histogram(outside)

    def histogram(self, weights: np.ndarray) -> np.ndarray:
        return self._densities.histogram(self.index, weights * self._mask)

    def start(self, other: _Side, score: np.ndarray | None) -> None:
        """Choose the first background, and the part of the data term that comes from position."""
        # The rim stands in for lacking background strokes, except where the object crosses it.
        border, everything = rim(self._mask, self._cells.spacing), self.histogram(self._mask)
        lacking = max(0.0, 1 - 3 * self._outside.sum() / max(border.sum(), 1))
        known = mix((self.trust, self.object), (_BORROWED, other.object))
        rest = mix((1, self.background), (_BORROWED, other.background), (0.1, everything))
        plain = self._densities.costs(known, rest) > (1 if self.trust else -1)
        border &= plain[self._densities.entries[self.index]] | (not known.any())
        border &= ~self._inside & (lacking > 0)
        self.background = self.first_background = mix(
            (min(1.0, self._outside.sum() / _FULL_STROKE), self.background),
            (lacking, self.histogram(border)),
            (_COMMON * lacking * self.trust, everything),
        )
        self.away = away = _geodesic_distance(self._colours, self._outside | border)
        near = _geodesic_distance(self._colours, self._inside) if self.trust else 0
        near += (1 - self.trust) * away[self._mask].mean()
        self._prior = (1 + self.trust) * (near - away) / (near + away + 0.02)
        most = _MOST_GUIDANCE[away.ndim]
        seen = 0 if score is None else self._cells.shrink(score).clip(-most, most) / 2
        self._prior -= (1 - self.trust) * (_EXPECTED * other.trust + seen)
        self._prior[self._inside], self._prior[self._outside] = -np.inf, np.inf

    def refit(self, other: _Side) -> None:
        own = (1 - _BORROWED) * self.trust
        foreground = mix((own, self.object), (1 - own, other.object))
        background = mix((1 - _BORROWED, self.background), (_BORROWED, other.background))
        unknown = (LEAST_DENSITY / self._densities.density(foreground)) ** 8
        table = self._densities.costs(foreground, background)
        table += (1 - self.trust) * _UNSHARED * unknown
        costs = table[self._densities.entries[self.index]] + self._prior
        self.outline = Outline(labels := self._cutter.solve(costs), costs)
        self.object, self.background = (
            mix((_ANCHOR, first), (1 - _ANCHOR, self.histogram(region)))
            for first, region in ((self.first_object, labels), (self.first_background, ~labels))
        )


def _geodesic_distance(colours: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The least total change of colour on a path from `sources`, by Dijkstra's algorithm."""
    steps = (np.diff(colours, axis=a, append=colours.take([-1], a)) for a in range(1, colours.ndim))
    change = np.sqrt(sum(np.sum(step**2, axis=0) for step in steps))
    costs = np.maximum(change - np.median(change), 0) + _FLAT_PATH / max(sources.shape)
    if not sources.any():
        return np.ones(sources.shape)
    return MCP(costs, fully_connected=False).find_costs(np.argwhere(sources))[0] - costs / 2


def _box_means(planes: np.ndarray, cells: Lattice) -> np.ndarray:
    """Unlike `Lattice.shrink`, this keeps an edge within one cell, where a cut can follow it."""
    axes = zip(cells.origin, cells.factors, cells.shape, planes.shape[1:])
    centres = (np.ceil(o + f * np.arange(m)).astype(int).clip(0, n - 1) for o, f, m, n in axes)
    return ndimage.uniform_filter(planes, (1, *cells.factors))[:, *np.ix_(*centres)]
