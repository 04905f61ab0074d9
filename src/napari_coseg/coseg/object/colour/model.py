"""The object model for photographs and scans: RBF-kernel colour densities around an outline."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.colour.densities import Densities, mix
from napari_coseg.coseg.object.colour.outline import Outline, OutlineModel
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.object.picture import Picture, thickness
from napari_coseg.coseg.object.terms import ObjectTerms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View


class ColourModel:
    """Holds what does not depend on the strokes."""

    def __init__(self, pictures: Sequence[Picture], progress: Progress) -> None:
        self._pictures = pictures
        self._colours = [_without_shading(picture) for picture in pictures]
        self._outline = OutlineModel(pictures, self._colours, progress)
        masks = [picture.partial_mask for picture in pictures]
        self._densities = Densities(self._colours, masks, P.colour_kernel_width, progress)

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
    ) -> list[ObjectTerms]:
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
            foreground = mix((1 - P.colour_other_object, own), (P.colour_other_object, other))
            table = P.colour_weight * self._densities.costs(foreground, background)
            # A thin or faint object has little evidence to pay for its outline with.
            evidence = max(float(table @ (background - own)), P.colour_least_evidence)
            faint = P.colour_outline_cost / evidence
            thin = _edge_weight(picture) / thickness(outline.labels, picture.cells.spacing)
            gain = max(1.0, faint * thin)
            context = P.colour_context * outline.costs.clip(
                -P.colour_most_context, P.colour_most_context
            )
            bins = self._densities.entries[index]
            progress.check()
            context *= np.where(context > 0, gain, min(gain, faint))  # cells widen a thin object
            unary = picture.cells.expand(context)
            progress.check()
            unary += (gain * table).take(bins)
            colours = self._colours[index]
            contrast = P.colour_contrast * float(np.sqrt(np.mean(picture.steps(colours) ** 2)))
            terms.append(
                ObjectTerms(
                    view=views[index],
                    seeds=seeds[index],
                    costs=unary,
                    colours=colours,
                    contrasts=(contrast, None),
                    edge_weight=smoothness * _edge_weight(picture),
                    edge_floor=P.colour_edge_floor,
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
        return [
            mix((1 - P.colour_strokes, a), (P.colour_strokes, b)) for a, b in zip(models, painted)
        ]


def _edge_weight(picture: Picture) -> float:
    return P.colour_edge_weight * min(picture.cells.spacing)


def _without_shading(picture: Picture) -> np.ndarray:
    colours = picture.colours.copy()
    if picture.channels > 1:
        colours[: picture.channels] -= (1 - P.colour_brightness) * picture.brightness
    return colours
