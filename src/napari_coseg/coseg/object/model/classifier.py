"""What an object looks like, and how much each pixel of an image looks like it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from skimage import filters

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.model.threshold import LocalThreshold
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.view import View
from napari_coseg.image.features import (
    SCALES,
    SHAPE_FEATURES,
    Norms,
    Weights,
    is_noise,
    smooth_widely,
)
from napari_coseg.image.sampling import sample
from napari_coseg.image.tokens import at_pixels, token_grid


class TokenClassifier(NamedTuple):
    """A linear score of tokens, and the share that it has in the whole score."""

    weights: np.ndarray
    bias: float
    patch: float
    folder: str
    share: float = 1.0

    def of(self, tokens: np.ndarray) -> np.ndarray:
        return np.array([row.astype(np.float32) @ self.weights + self.bias for row in tokens])

    def patch_in(self, view: View) -> float:
        return self.patch / view.spacing[-1]

    def score(self, view: View, progress: Progress) -> np.ndarray:
        tokens = token_grid(
            view.filled[: view.channels], self.patch_in(view), self.folder, progress
        )
        return at_pixels(self.of(tokens), view.mask.shape)


@dataclass(frozen=True, eq=False)
class Normalisation:
    """What is particular to one image, or to all that were taken like it.

    The features' `gains` and `norms`, and the line that the score is then put through. `alike` says
    that they are the painted example's.
    """

    gains: np.ndarray
    norms: Norms
    stretch: float = 1.0
    shift: float = 0.0
    tone: LocalThreshold | None = None
    alike: bool = False


@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """A linear score of standardised features: the log odds of a pixel's being the object.

    Attributes
    ----------
    example
        The conditions of the painted image.
    background
        The quartiles of its background's finest features.
    split
        Where its scores fall into two classes, and how far apart those lie.
    thickness
        Of what was painted: about the radius of a blob, or the width of a line.
    single
        Whether that is one large object, rather than many or thin ones.
    pixel
        The example's, in metres, if known.
    """

    weights: Weights
    bias: float
    example: Normalisation
    learned: TokenClassifier | None = None
    background: np.ndarray | None = None
    split: tuple[float, float] = (0.0, 1.0)
    thickness: float = 0.0
    single: bool = False
    pixel: float | None = None

    @property
    def channels(self) -> int:
        return len(self.example.gains)

    def require_like_example(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse a `(channels, *shape)` that has other axes than the example."""
        ndim = next(n for n, scales in SCALES.items() if scales == len(self.weights.slopes))
        if (shape[0], len(shape) - 1) != (self.channels, ndim):
            raise InputError(
                f"{name} is {len(shape) - 1}D with {shape[0]} channels, but the example was "
                f"{ndim}D with {self.channels}. Give images like the example; if one axis holds "
                "colours, name it with channel_axis."
            )

    def predict(
        self,
        view: View,
        progress: Progress,
        conditions: Normalisation | None = None,
        taught: bool = False,
    ) -> Prediction:
        """The look in one image. If it was `taught` there, those strokes set the threshold."""
        view = view.at_scale(self.pixel)
        learned = self.learned_score(view, progress)
        conditions = conditions or self.normalisation_for(view, learned, progress)
        if taught:
            conditions = replace(conditions, stretch=1.0, shift=self.example.shift)
        return Prediction(self, view, conditions, self.score(view, conditions, learned, progress))

    def normalisation_for(
        self, view: View, learned: np.ndarray | None, progress: Progress
    ) -> Normalisation:
        """The example's if the backgrounds match. Otherwise the image's own, fitted to the look.

        Only in the first case can an image be seen to lack the object, unless it is blank.
        """
        example, tone = self.example, self.example.tone
        spread = np.max(example.gains / np.where(view.gains > 0, view.gains, np.inf))
        near = 1 / P.other_units < spread < P.other_units
        if near and self._background_matches(samples := view.samples(example.gains, progress)):
            if tone is None:
                return example
            least = tone.contrast / P.tone_dimming
            return replace(example, tone=tone.measured(finest_planes(samples), least))
        gains = example.gains if near and self.channels == 1 else view.gains
        samples = view.samples(gains, progress)
        conditions = Normalisation(gains, Norms.of(samples))
        if is_noise(samples, P.blank):
            return replace(conditions, stretch=0.0, shift=-P.most_evidence)
        threshold, distance = split_of(self.plain_score(view, conditions, learned, progress), view)
        stretch = min(self.split[1] / distance, P.most_stretch)
        return replace(
            conditions,
            stretch=stretch,
            shift=self.split[0] - stretch * threshold,
            tone=None if tone is None else tone.measured(finest_planes(samples)),
        )

    def learned_score(self, view: View, progress: Progress) -> np.ndarray | None:
        return None if self.learned is None else self.learned.score(view, progress)

    def score(
        self, view: View, conditions: Normalisation, learned: np.ndarray | None, progress: Progress
    ) -> np.ndarray:
        """The log odds at every pixel. `learned` is the tokens' part of it."""
        tone = conditions.tone
        weight = 0.0 if tone is None else tone.weight

        def by_look() -> np.ndarray:
            score = self.plain_score(view, conditions, learned, progress)
            return score * np.float32(conditions.stretch) + np.float32(conditions.shift)

        if tone is None or not weight:
            return by_look()
        planes = view.features(conditions.gains, progress).levels[0][: len(tone.mixture)]
        score = tone.score(planes, view, progress)
        if tone.least_peak is not None:
            score = tone.chosen(score, by_look())
        return score if weight == 1 else weight * score + (1 - weight) * by_look()

    def plain_score(
        self, view: View, conditions: Normalisation, learned: np.ndarray | None, progress: Progress
    ) -> np.ndarray:
        """Before the conditions' line and tone."""
        features = view.features(conditions.gains, progress)
        score = features.weighted_sum(self.weights, conditions.norms, progress)
        score += self.bias
        if self.learned is not None and learned is not None:
            score *= 1 - self.learned.share / 2
            score += self.learned.share * learned
        return smooth_widely(score, view.spacing, P.blur * self.thickness)

    def background_of(self, samples: np.ndarray) -> np.ndarray | None:
        """Of the samples that are background under the example's conditions, if enough are."""
        scores = self.weights.of(self.example.norms.standardise(samples)) + self.bias
        if np.mean(scores < 0) < 0.05:
            return None
        return np.percentile(samples[scores < 0, :2], [25, 50, 75], axis=0)

    def _background_matches(self, samples: np.ndarray) -> bool:
        theirs = self.background_of(samples)
        if self.background is None or theirs is None:
            return False
        spreads = self.background[2] - self.background[0] + 0.02 * self.example.norms.spreads[:2]
        distances = np.abs(theirs - self.background) / spreads
        return bool(distances.mean(axis=(0, 1)).max() < P.alike)


class Prediction(NamedTuple):
    """A look's log odds at every pixel of one image."""

    look: PixelClassifier
    view: View
    conditions: Normalisation
    score: np.ndarray


def finest_planes(samples: np.ndarray) -> np.ndarray:
    """The blurred planes alone, from `(n, scales, features)`."""
    return samples[:, 0, : -len(SHAPE_FEATURES)]


def split_of(score: np.ndarray, view: View) -> tuple[float, float]:
    """Otsu's threshold of the scores, and the distance between the means on its two sides."""
    values = sample(score, view.mask).astype(np.float64)
    if np.ptp(values) < 1e-6:
        return float(values[0]), 1.0
    threshold = filters.threshold_otsu(values)
    above = values > threshold
    return float(threshold), float(values[above].mean() - values[~above].mean())
