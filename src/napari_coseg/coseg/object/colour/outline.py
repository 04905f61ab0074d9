"""A rough outline of the shared object, by refitting colour models on cells.

Each image has a background model of its own and they share the object's, as in Vicente, Kolmogorov
and Rother (2010). Strokes, or the centre and the border where there are none, start the models and
keep a share of them throughout, so that a wrong region cannot vouch for itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.colour.densities import Densities, mix
from napari_coseg.coseg.object.colour.geodesic import Geodesics
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.object.picture import Picture, object_graph
from napari_coseg.cut import Cutter


class Outline(NamedTuple):
    """One image's cells: their labels, and the data term that gave them."""

    labels: np.ndarray
    costs: np.ndarray


class OutlineModel:
    """Holds what does not depend on the strokes. `colours` replace the pictures' own."""

    def __init__(
        self, pictures: Sequence[Picture], colours: Sequence[np.ndarray], progress: Progress
    ) -> None:
        self.cells = [picture.cells for picture in pictures]
        self._means, features = [], []
        for picture, planes, cells in zip(pictures, colours, self.cells):
            progress.check()
            self._means.append(np.stack([cells.means(plane) for plane in planes]))
            # The median keeps an object's own outline from passing for texture.
            texture = ndimage.median_filter(np.sqrt(cells.means(picture.edge_strength)), 3)
            features.append(
                np.concatenate([self._means[-1], P.rough_texture * texture[np.newaxis]])
            )
        masks = [cells.mask for cells in self.cells]
        self.densities = Densities(features, masks, P.rough_kernel_width, progress)
        self.geodesics = [Geodesics(*pair) for pair in zip(self._means, self.cells)]

    def find(
        self,
        seeds: Sequence[np.ndarray | None],
        scores: Sequence[np.ndarray | None],
        smoothness: float,
        engine: str,
        progress: Progress,
    ) -> list[Outline]:
        """Images with object strokes go first; the others then learn from their result."""
        sides = []
        for index, (means, cells) in enumerate(zip(self._means, self.cells)):
            weight = P.rough_edge_weight * smoothness * min(cells.spacing)
            graph = object_graph(means, cells.spacing, cells.mask, weight, floor=P.rough_edge_floor)
            sides.append(
                _Side(self, index, seeds[index], scores[index], Cutter(graph, engine, progress))
            )
        most = max(side.painted for side in sides)
        for side in sides:  # a dab on one image corrects it, but cannot stand for the whole object
            side.trust = min(1.0, 4 * side.painted / max(most, 1))
        for stroked in (True, False):
            group = [pair for pair in (sides, sides[::-1]) if bool(pair[0].painted) == stroked]
            for side, other in group:
                side.start(other)
            if group and not most:
                self._guess_object(sides)
            for _ in range(P.rough_rounds):
                for side, other in group:
                    progress.check()
                    side.refit(other)
        return [side.outline for side in sides]

    def _guess_object(self, sides: list[_Side]) -> None:
        """Colours that stand out near both centres are the object; near only one, background."""
        guesses = [side.standing_out() for side in sides]
        densities = np.array([self.densities.density(guess) for guess in guesses])
        matched = densities.min(axis=0) / densities
        shared = mix((1, guesses[0] * matched[0]), (1, guesses[1] * matched[1]))
        for side, guess, match in zip(sides, guesses, matched):
            side.object = side.first_object = shared
            alone = guess * (match < P.rough_unmatched)
            side.background = side.first_background = mix((1, side.background), (1, alone))


class _Side:
    """One image during the refit. `object` and `background` are histograms of the palette."""

    outline: Outline

    def __init__(
        self,
        model: OutlineModel,
        index: int,
        seeds: np.ndarray | None,
        score: np.ndarray | None,
        cutter: Cutter,
    ) -> None:
        self._densities, self._index, self._cutter = model.densities, index, cutter
        self._cells, self._geodesics = model.cells[index], model.geodesics[index]
        self._entries = model.densities.entries[index]
        inside, outside = (
            np.zeros(self._cells.shape) if seeds is None else self._cells.sums(seeds == label)
            for label in (1, 2)
        )
        self._inside, self._outside = inside > outside, outside > inside
        self.painted = int(np.count_nonzero(self._inside))
        self.first_object = self.object = self._shares(inside)
        self.first_background = self.background = self._shares(outside)
        self._look = (
            None if score is None else self._cells.means(score).clip(-P.most_look, P.most_look)
        )
        self.trust = 0.0  # in its own object strokes

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        return self._densities.shares(self._index, weights)

    def start(self, other: _Side) -> None:
        """Choose the first background, and the part of the data term that comes from position."""
        # The border stands in for background strokes until there are enough of those.
        lacking = max(0.0, 1 - 3 * self._outside.sum() / max(self._cells.border.sum(), 1))
        border = self._plain_border(other) & (lacking > 0)
        self.background = self.first_background = mix(
            (min(1.0, self._outside.sum() / P.rough_full_stroke), self.background),
            (lacking, self._shares(border)),
            (P.rough_anywhere * lacking * self.trust, self._shares(self._cells.mask)),
        )
        self._away = away = self._geodesics.distance(self._outside | border)
        enclosed = away / (away + away[self._cells.mask].mean() + 1e-9)
        unaided = P.rough_enclosure * (1 - 2 * enclosed) - P.rough_expected * other.trust
        self._prior = (1 - self.trust) * unaided
        if self.trust:
            near = self._geodesics.distance(self._inside)
            self._prior += self.trust * P.rough_nearness * (near - away) / (near + away + 0.05)
        if self._look is not None:
            self._prior -= (1 - self.trust) * P.look_weight * self._look
        self._prior[self._inside], self._prior[self._outside] = -np.inf, np.inf

    def _plain_border(self, other: _Side) -> np.ndarray:
        """The border, less where the object seems to cross it."""
        border = self._cells.border & ~self._inside
        if not (self.trust or other.trust):
            return border
        known = mix((self.trust, self.object), (0.3, other.object))
        everything = self._shares(self._cells.mask)
        rest = mix((1.0, self.background), (0.3, other.background), (0.1, everything))
        odds = -self._densities.costs(known, rest)
        doubt = P.rough_doubt_with_strokes if self.trust else P.rough_doubt_without
        return border & (odds < doubt)[self._entries]

    def standing_out(self) -> np.ndarray:
        return self._shares(self._cells.centrality * self._away)

    def refit(self, other: _Side) -> None:
        own = P.rough_own_object * self.trust
        foreground = mix((own, self.object), (1 - own, other.object))
        borrowed = P.rough_other_background
        background = mix((1 - borrowed, self.background), (borrowed, other.background))
        table = self._densities.costs(foreground, background)
        table += (1 - self.trust) * P.rough_unshared * self._densities.unknown(foreground)
        costs = table[self._entries] + self._prior
        labels = self._cutter.solve(costs)
        self.outline = Outline(labels, costs)
        self.object = mix(
            (P.rough_anchor, self.first_object), (1 - P.rough_anchor, self._shares(labels))
        )
        rest = self._shares(self._cells.mask & ~labels)
        self.background = mix((P.rough_anchor, self.first_background), (1 - P.rough_anchor, rest))
