"""Describing a run's pictures alike: at one size, in one unit and on like cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.learned import unit_tokens
from napari_coseg.coseg.differences.pictures.matching import Match, best_match
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Scale, Sketch, Texture, resized
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View
from napari_coseg.image.sampling import cell_width
from napari_coseg.image.tokens import display_limits, patch_size, token_grid


@dataclass(frozen=True, eq=False)
class Surveyed:
    """One picture.

    Attributes
    ----------
    cells
        Its texture's features, in the control's spreads.
    tokens
        With learned features, a grid of them. A normal picture whose magnification is in doubt has
        a second.
    """

    name: str
    match: Match
    texture: Texture
    cells: np.ndarray
    tokens: Sequence[np.ndarray]

    def inside(self, grid: np.ndarray) -> np.ndarray:
        """Which tokens of a grid lie in the mask."""
        inside = resized(self.texture.sketch.mask, grid.shape[:-1])
        return inside >= 0.5 * inside.max()


class Surveyor:
    """Describes pictures as the `control` is described, at a size that also suits the `sample`."""

    def __init__(
        self,
        control: StandardSubject,
        sample: StandardSubject,
        options: CosegOptions,
        progress: Progress,
    ) -> None:
        self._control, self._options = control, options
        self._view = view = View.of(control)
        other, ndim = View.of(sample), len(control.shape)
        match = self._match(sample, other, progress)
        larger = max(view.mask.size, other.mask.size / match.zoom**ndim)
        shrink = (larger / P.most_pixels[ndim - 2]) ** (1 / ndim)
        self._pixel = max(1.0, 1 / match.zoom, cell_width(view.spacing, shrink * _mean_step(view)))
        sketch = Sketch.of(view, self._pixel)
        cell = (sketch.mask.size * larger / view.mask.size / P.cells) ** (1 / ndim)
        self._cell = max(P.narrowest_cell, cell_width(sketch.spacing, cell * _mean_step(sketch)))
        shapes = view.mask.shape, np.divide(other.mask.shape, match.zoom).tolist()
        self._patch = max(map(patch_size, shapes))
        self._limits = display_limits(view.filled[: view.channels])
        self._limits[1] += (P.headroom - 1) * (self._limits[1] - self._limits[0])
        self._scale = Scale(Texture.of(sketch, self._cell, progress))
        self.views = view, other
        self.control = self._surveyed(control.name, view, Match.none(view), progress.span(0.2, 0.6))
        self.sample = self._surveyed(sample.name, other, match, progress.span(0.6, 1.0))

    def reference(self, subject: StandardSubject, progress: Progress) -> Surveyed:
        view = View.of(subject)
        return self._surveyed(subject.name, view, self._match(subject, view, progress), progress)

    def _match(self, subject: StandardSubject, view: View, progress: Progress) -> Match:
        control, zoom = self._control, None
        if subject.unit == control.unit and (
            subject.unit != "px" or subject.spacing != control.spacing
        ):
            zoom = min(control.spacing) / min(subject.spacing)
        return best_match(view, self._view, zoom, self._options.same_exposure, progress)

    def _surveyed(self, name: str, view: View, match: Match, progress: Progress) -> Surveyed:
        sketch = match.applied(Sketch.of(view, self._pixel * match.zoom))
        texture, tokens = Texture.of(sketch, self._cell, progress), []
        if self._options.compare_by == "learned":
            values, folder = view.filled[: view.channels], self._options.model_folder
            limits = (
                self._limits.T * match.gains[: view.channels, None]
                + match.offsets[: view.channels, None]
            ).T
            patches = [match.zoom * self._patch]
            if view.pixel is None and patches[0] > P.other_size * patch_size(view.mask.shape):
                patches.append(patch_size(view.mask.shape))
            tokens = [unit_tokens(token_grid(values, p, folder, progress, limits)) for p in patches]
        return Surveyed(name, match, texture, self._scale(texture), tokens)


def _mean_step(image: View | Sketch) -> float:
    return math.prod(image.spacing) ** (1 / len(image.spacing))
