"""The terms on the pixels: colour densities of both sides of the rough outline."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.colour.densities import Densities
from napari_coseg.coseg.object.colour.outline import OutlineModel
from napari_coseg.coseg.object.terms import ObjectTerms, Planes, thickness
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.sampling import sample_lines

_BRIGHTNESS = 0.42  # its weight beside hue
_CONTEXT, _MOST_CONTEXT = 0.25, 4  # the weight of a cell's data term beside a pixel's own colour
_EDGE_WEIGHT = 9.5  # for each pixel of a cell's width
_OUTLINE_COST = 2.4  # of a straight outline, for each pixel of its length, in edge weights
_CONTRAST = 0.8  # of the root mean square step
_EDGE_FLOOR = 0.01  # so that even sharp specks cost something


class ColourModel:
    """Holds what does not depend on the strokes. The views are on a common scale."""

    def __init__(self, views: Sequence[View], progress: Progress) -> None:
        self._views = views
        self._colours = [_without_shading(view) for view in views]
        self._rough = OutlineModel(views, self._colours, progress)
        self._densities = Densities(self._colours, [view.mask for view in views], progress)

    def terms(
        self, seeds: Planes, scores: Planes, options: CosegOptions, progress: Progress
    ) -> list[ObjectTerms]:
        """`scores` are the pixel classifier's, which guide an image without strokes."""
        terms = []
        for index, outline in enumerate(self._rough.find(seeds, scores, options, progress)):
            progress.check()
            view, colours, cells = (
                self._views[index],
                self._colours[index],
                self._rough.cells[index],
            )
            inside = cells.expand_mask(outline.labels) & view.mask
            own, rest = (self._densities.histogram(index, x) for x in (inside, view.mask ^ inside))
            table = self._densities.costs(own, rest) / 2
            costs = cells.expand(_CONTEXT * outline.costs.clip(-_MOST_CONTEXT, _MOST_CONTEXT))
            costs += table.take(self._densities.entries[index])
            weight = _EDGE_WEIGHT * min(cells.spacing)
            thick = thickness(outline.labels, cells.spacing)
            # A thin or faint object has little evidence to pay for its outline with.
            evidence = max(float(table @ (rest - own)), _CONTEXT)
            costs *= max(1.0, _OUTLINE_COST * weight / (evidence * thick))
            steps = [np.diff(sample_lines(plane, axis)) for plane in colours for axis in (-2, -1)]
            step = math.sqrt(sum(np.mean(each**2) for each in steps if each.size) / 2)
            terms.append(
                ObjectTerms(
                    view=view,
                    seeds=seeds[index],
                    costs=costs,
                    colours=colours,
                    contrasts=(_CONTRAST * step, None),
                    edge_weight=options.smoothness * weight,
                    edge_floor=_EDGE_FLOOR,
                    described=tuple(colours),
                    sharp=True,
                    thickness=min(options.smoothness, 1) * thick,
                )
            )
        return terms


def _without_shading(view: View) -> np.ndarray:
    """Shading changes brightness far more than hue, so brightness counts for less."""
    colours = view.values.copy()
    if view.channels > 1:
        colours[: view.channels] -= (1 - _BRIGHTNESS) * view.brightness
    return colours
