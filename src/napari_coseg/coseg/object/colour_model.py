"""The object model for photographs and scans: RBF-kernel colour densities around an outline."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.densities import Densities, mix
from napari_coseg.coseg.object.outline import Outline, OutlineModel
from napari_coseg.coseg.object.picture import Picture, thickness
from napari_coseg.coseg.object.view import View
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.object.evidence import Evidence

_BRIGHTNESS = 0.42  # shading changes brightness far more than hue
_KERNEL_WIDTH = 0.02
_EDGE_WEIGHT = 9.5  # for each pixel of a cell's width
_EDGE_FLOOR = 0.01  # of the weight, so that even sharp specks cost something
_CONTRAST = 0.7  # of the root mean square step
_COLOUR, _CONTEXT = 0.5, 0.25  # the weights of a pixel's own colour and of its cell's data term
_MOST_CONTEXT = 4.0
_STROKES = 0.3  # of each colour model
_OTHER_OBJECT = 0.2
_OUTLINE_COST = 2.4  # of a straight outline, for each pixel of its length, in edge weights
_LEAST_EVIDENCE = 0.25


class ColourModel:
    """Holds what does not depend on the strokes."""

    def __init__(self, pictures: Sequence[Picture], progress: Progress) -> None:
        self._pictures = pictures
        self._colours = [_without_shading(picture) for picture in pictures]
        self._outline = OutlineModel(pictures, self._colours, progress)
        masks = [picture.partial_mask for picture in pictures]
        self._densities = Densities(self._colours, masks, _KERNEL_WIDTH, progress)

    def outlines(
        self,
        seeds: Sequence[np.ndarray | None],
        scores: Sequence[np.ndarray | None],
        options: CosegOptions,
        progress: Progress,
    ) -> list[Outline]:
        return self._outline.find(seeds, scores, options.smoothness, options.engine, progress)

    def evidence(
        self,
        views: Sequence[View],
        seeds: Sequence[np.ndarray | None],
        outlines: Sequence[Outline],
        smoothness: float,
        progress: Progress,
    ) -> list[Evidence]:
        progress.check()
        insides = [
            (picture.cells.expand(outline.labels) > 0.5) & picture.mask
            for picture, outline in zip(self._pictures, outlines)
        ]
        progress.check()
        models = [self._models(index, insides[index], seeds[index]) for index in range(2)]
        terms = []
        for index, (picture, outline) in enumerate(zip(self._pictures, outlines)):
            progress.check()
            (own, background), (other, _) = models[index], models[1 - index]
            foreground = mix((1 - _OTHER_OBJECT, own), (_OTHER_OBJECT, other))
            table = _COLOUR * self._densities.costs(foreground, background)
            # A thin or faint object has little evidence to pay for its outline with.
            evidence = max(float(table @ (background - own)), _LEAST_EVIDENCE)
            faint = _OUTLINE_COST / evidence
            thin = _edge_weight(picture) / thickness(outline.labels, picture.cells.spacing)
            gain = max(1.0, faint * thin)
            context = _CONTEXT * outline.costs.clip(-_MOST_CONTEXT, _MOST_CONTEXT)
            bins = self._densities.entries[index]
            progress.check()
            context *= np.where(context > 0, gain, min(gain, faint))  # cells widen a thin object
            unary = picture.cells.expand(context)
            progress.check()
            unary += (gain * table).take(bins)
            colours = self._colours[index]
            contrast = _CONTRAST * float(np.sqrt(np.mean(picture.steps(colours) ** 2)))
            terms.append(
                Evidence(
                    view=views[index],
                    seeds=seeds[index],
                    costs=unary,
                    colours=colours,
                    contrasts=(contrast, None),
                    edge_weight=smoothness * _edge_weight(picture),
                    edge_floor=_EDGE_FLOOR,
                    described=colours,
                    sharp=True,
                    thickness=min(smoothness, 1) * thickness(outline.labels, picture.cells.spacing),
                )
            )
        return terms

    def _models(self, index: int, inside: np.ndarray, seeds: np.ndarray | None) -> list[np.ndarray]:
        """The histograms of one image's object and background."""
        regions = inside, self._pictures[index].mask ^ inside
        models = [self._densities.shares(index, region) for region in regions]
        if seeds is None:
            return models
        painted = [self._densities.shares(index, seeds == label) for label in (1, 2)]
        return [mix((1 - _STROKES, a), (_STROKES, b)) for a, b in zip(models, painted)]


def _edge_weight(picture: Picture) -> float:
    return _EDGE_WEIGHT * min(picture.cells.spacing)


def _without_shading(picture: Picture) -> np.ndarray:
    colours = picture.colours.copy()
    if picture.channels > 1:
        colours[: picture.channels] -= (1 - _BRIGHTNESS) * picture.brightness
    return colours
