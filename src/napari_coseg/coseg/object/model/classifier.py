"""The pixel classifier: logistic regression on features that are standardised in each image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import filters

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.model.specimen import Contrast, ContrastMap, without_padding
from napari_coseg.coseg.object.model.threshold import LocalThreshold
from napari_coseg.coseg.view import SAMPLES, View, scale_between
from napari_coseg.image.features import (
    SCALES,
    SHAPE_FEATURES,
    Features,
    Norms,
    Weights,
    octave_lattice,
    smooth_widely,
)
from napari_coseg.image.intensity import LinearMap, match_intensity
from napari_coseg.image.sampling import Lattice, sample_points
from napari_coseg.image.tokens import at_pixels, token_grid

MOST_EVIDENCE = 4.0  # as log odds
_MOST_STRETCH = 4.0
_BLUR = 0.05  # of the score, in thicknesses
_ROUNDED_FROM, _ROUNDING = 30.0, 0.4  # a thickness in pixels; and the reach, in thicknesses
_ALIKE = 0.2  # backgrounds this close, in spreads, were taken under the same conditions
_MATCH_BLUR, _MATCH_REACH = 0.25, 0.7  # of the look-alike score, in thicknesses
_VETO = 3.0  # the weight of that score, where it is negative
BEST_MATCHES = 0.9  # the quantile of it that shows how well an image can match
_OTHER_EXPOSURE = 0.15  # how much better histograms must match with a gain, for classes


class TokenClassifier(NamedTuple):
    """Linear scores of DINOv2 tokens, `weights` being `(width, scores)`, and their `share`."""

    weights: np.ndarray
    bias: np.ndarray
    patch: float
    folder: str
    share: float = 1.0

    def of(self, tokens: np.ndarray) -> np.ndarray:
        """From `(..., width)` to `(scores, ...)`."""
        scores = [row.astype(np.float32) @ self.weights + self.bias for row in tokens]
        return np.moveaxis(np.array(scores), -1, 0)

    def patch_in(self, view: View) -> float:
        return self.patch / view.spacing[-1]

    def score(self, view: View, progress: Progress) -> np.ndarray:
        values = view.filled[: view.channels]
        tokens = token_grid(values, self.patch_in(view), self.folder, progress)
        return np.array([at_pixels(each, view.mask.shape) for each in self.of(tokens)])


class Normalisation(NamedTuple):
    """What is fitted to a whole image, before any tiling.

    Attributes
    ----------
    norms, line
        They standardise the features, and move the score's two modes onto the examples'.
    exposure
        For classes, the map of the image's values onto the first example's.
    least_contrast
        Below it the image is blank.
    best_match
        A high quantile of the look-alike score in what is found.
    alike
        Whether the image was taken like an example, whose `norms` these then are.
    doubt
        From 0 if its features spread as in some example, to 1.
    """

    norms: Norms
    line: LinearMap = LinearMap()
    exposure: LinearMap = LinearMap()
    threshold: LocalThreshold | None = None
    least_contrast: float = 0.0
    best_match: float = 0.0
    alike: bool = True
    doubt: float = 0.0


class Reference(NamedTuple):
    """What is kept of an example. `background` has the quartiles of that one's finest features."""

    normalisation: Normalisation
    contrast: Contrast
    background: np.ndarray | None


class Scores(NamedTuple):
    """`log_odds`, `(scores, *shape)`: one for an object, or one for each class against the rest."""

    view: View
    features: Features
    normalisation: Normalisation
    log_odds: np.ndarray
    thickness: float
    diameter: float | None


class PixelClassifier(NamedTuple):
    """What training gives.

    Attributes
    ----------
    gains
        They give the first example's channels equal spreads.
    weights
        One set for an object, or one for each class.
    look_alikes, usual_match
        Positive for the painted object, against what else the first score finds in the examples;
        and how high it goes there.
    modes
        Otsu's threshold of the examples' scores, and the distance between its sides' means.
    thickness, diameter
        Of what was painted, in the first example's pixels: about a blob's radius or a line's
        width; and, if there are many round objects, their usual diameter.
    single
        Whether it is one large object with colours of its own, as in a photograph.
    pixel
        The first example's, in metres, if known.
    padded
        Whether patches of zeros are padding, which they are unless the strokes say otherwise.
    values
        For classes, a sample of the first example's `(channels, n)`.
    """

    gains: np.ndarray
    weights: tuple[Weights, ...]
    references: tuple[Reference, ...]
    tokens: TokenClassifier | None = None
    look_alikes: Weights | None = None
    usual_match: float = 0.0
    modes: tuple[float, float] = (0.0, 1.0)
    thickness: float = 1.0
    diameter: float | None = None
    single: bool = False
    pixel: float | None = None
    padded: bool = False
    values: np.ndarray | None = None

    @property
    def channels(self) -> int:
        return len(self.gains)

    @property
    def ndim(self) -> int:
        return next(n for n, scales in SCALES.items() if scales == len(self.weights[0].slopes))

    def require_like_examples(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse a `(channels, *shape)` that has other axes than the examples."""
        require_like_example(name, shape, self.channels, self.ndim)

    def diameter_in(self, pixel: float | None) -> float | None:
        """In an image's own finest pixels, which are `pixel` metres wide."""
        return self.diameter and self.diameter / scale_between(pixel, self.pixel)

    def prepared(self, view: View) -> View:
        """At the examples' scale, and without padding."""
        return (without_padding(view) if self.padded else view).at_scale(self.pixel)

    def predict(
        self,
        view: View,
        progress: Progress,
        normalisation: Normalisation | None = None,
        learned: np.ndarray | None = None,
    ) -> Scores:
        """A tile comes with its image's `normalisation`, and its part of the tokens' scores."""
        view, diameter = self.prepared(view), self.diameter_in(view.pixel)
        if learned is None and self.tokens is not None:
            learned = self.tokens.score(view, progress)
        exposure = normalisation.exposure if normalisation else self.exposure_of(view)
        features = view.features(self.gains, progress, exposure)
        contrasts = ContrastMap(view, features, self.thickness)
        fitted = normalisation or self._normalise(view, features, contrasts, learned)
        fitted = fitted._replace(exposure=exposure)
        sums = np.array([features.weighted_sum(w, fitted.norms, progress) for w in self.weights])
        blur = _BLUR * self.thickness
        scores = [smooth_widely(each, view.spacing, blur) for each in self.blend(sums, learned)]
        if len(scores) > 1:
            return Scores(view, features, fitted, np.array(scores), self.thickness, None)
        score, threshold = fitted.line(scores[0]), fitted.threshold
        if self.thickness > _ROUNDED_FROM:
            score += self._rounding(score, view)
        if threshold is not None and threshold.weight:
            score = threshold.blend(features.planes(0), score, view, progress)
        elif self.look_alikes is not None:
            match = features.weighted_sum(self.look_alikes, fitted.norms, progress)
            score += _VETO * np.minimum(self._best_nearby(match, view) - fitted.best_match, 0)
        specimen = contrasts.extent(fitted.least_contrast)
        score[~specimen] = -2 * MOST_EVIDENCE
        return Scores(view, features, fitted, score[np.newaxis], self.thickness, diameter)

    def exposure_of(self, view: View) -> LinearMap:
        return LinearMap() if self.values is None else match_exposure(view, self.values)

    def _normalise(
        self, view: View, features: Features, contrasts: ContrastMap, learned: np.ndarray | None
    ) -> Normalisation:
        """An example's if the backgrounds match, and otherwise fitted to the `prepared` view."""
        first = self.references[0].normalisation
        if self.values is not None:  # classes come in any proportions, so only exposure is matched
            return first._replace(doubt=self._doubt(Norms.of(features.at(view.points))))
        contrast = contrasts.summary()
        lows, highs = zip(*(each.contrast.expected_in(contrast) for each in self.references))
        least, most = min(lows), max(highs)
        if not (specimen := contrasts.typical(least, most)).any():
            return first._replace(least_contrast=least, doubt=1.0)
        points = np.array(sample_points(specimen, SAMPLES))
        samples = features.at(points)
        own, alike = Norms.of(samples), self._taken_like(samples)
        fitted = alike or Normalisation(own, alike=False)
        standardised = fitted.norms.standardise(samples)
        scores = self.score_of(standardised, None if learned is None else learned[:, *points])
        if alike is None:
            middle, distance = modes_of(scores)
            stretch = min(self.modes[1] / distance, _MOST_STRETCH)
            best = self.best_match(standardised[scores > middle])
            line = LinearMap(stretch, self.modes[0] - stretch * middle)
            fitted = fitted._replace(line=line, best_match=min(best, 0))
        threshold = None
        if (usual := first.threshold) is not None:
            # Haze must not be stretched into objects, nor objects be dwarfed by debris.
            _, noise, level = self.references[0].contrast.ratios(contrast)
            planes, exposures = (
                finest_planes(samples),
                (min((noise * level) ** 0.5, 1), max(noise, level)),
            )
            threshold = usual.measured(planes, *exposures)
            if not threshold.weight and 0 < np.mean(found := fitted.line(scores) > 0) < 1:
                mixture = LocalThreshold.fit(planes, found, 0).mixture  # of another stain
                threshold = usual._replace(mixture=mixture).measured(planes, *exposures)
        return fitted._replace(threshold=threshold, least_contrast=least, doubt=self._doubt(own))

    def score_of(self, standardised: np.ndarray, learned: np.ndarray | None) -> np.ndarray:
        """The object's score of samples."""
        return self.blend(self.weights[0].of(standardised)[np.newaxis], learned)[0]

    def blend(self, sums: np.ndarray, learned: np.ndarray | None) -> np.ndarray:
        """The filters' scores with the tokens'."""
        if self.tokens is None or learned is None:
            return sums
        return (1 - self.tokens.share / 2) * sums + self.tokens.share * learned

    def best_match(self, found: np.ndarray) -> float:
        """For standardised samples: how far the best fall short of those in the examples."""
        if self.look_alikes is None or not len(found):
            return 0.0
        return float(np.quantile(self.look_alikes.of(found), BEST_MATCHES)) - self.usual_match

    def background_of(self, samples: np.ndarray, norms: Norms) -> np.ndarray | None:
        """The quartiles of the finest features in the background, if enough samples are that."""
        outside = self.weights[0].of(norms.standardise(samples)) < 0
        if outside.mean() < 0.05:
            return None
        return np.percentile(samples[outside, :2], [25, 50, 75], axis=0)

    def _taken_like(self, samples: np.ndarray) -> Normalisation | None:
        nearest, least = None, _ALIKE
        for normalisation, _, theirs in self.references:
            norms = normalisation.norms
            if theirs is None or (ours := self.background_of(samples[::3], norms)) is None:
                continue
            spreads = theirs[2] - theirs[0] + norms.spreads[:2] / 50
            if (distance := np.mean(np.abs(ours - theirs) / spreads, axis=(0, 1)).max()) < least:
                nearest, least = normalisation, distance
        return nearest

    def _doubt(self, own: Norms) -> float:
        """1 - exp(-d²), d being how many doublings the spreads differ by, but for one gain."""
        ratios = (own.spreads / each.normalisation.norms.spreads for each in self.references)
        return float(-np.expm1(-min(np.var(np.log2(each)) for each in ratios)))

    def _rounding(self, score: np.ndarray, view: View) -> np.ndarray:
        """What takes a score halfway to its closing, and then halfway to its opening."""
        cells, window = self._cells(view, _ROUNDING)
        rounded = coarse = cells.shrink(score)
        for operation in (ndimage.grey_closing, ndimage.grey_opening):
            rounded = (rounded + operation(rounded, window)) / 2
        return cells.expand(rounded - coarse)

    def _best_nearby(self, match: np.ndarray, view: View) -> np.ndarray:
        """Strokes lie in the middle of objects, so a good match vouches for what is around it."""
        cells, window = self._cells(view, _MATCH_REACH)
        match = smooth_widely(cells.shrink(match), cells.spacing, _MATCH_BLUR * self.thickness)
        return cells.expand(ndimage.maximum_filter(match, window))

    def _cells(self, view: View, reach: float) -> tuple[Lattice, list[int]]:
        """A coarse grid, and a window on it that reaches so many thicknesses each way."""
        cells = octave_lattice(view.mask.shape, view.spacing, min(self.thickness / 3, 32))
        return cells, [2 * round(reach * self.thickness / step) + 1 for step in cells.spacing]


def require_like_example(name: str, shape: tuple[int, ...], channels: int, ndim: int) -> None:
    if (shape[0], len(shape) - 1) != (channels, ndim):
        raise InputError(
            f"{name} is {len(shape) - 1}D with {shape[0]} channels, but the example was {ndim}D "
            f"with {channels}. Give images like the example; if one axis holds colours, name it "
            "with channel_axis."
        )


def match_exposure(view: View, values: np.ndarray) -> LinearMap:
    return match_intensity(view.values[:, *view.points], values, _OTHER_EXPOSURE)


def finest_planes(samples: np.ndarray) -> np.ndarray:
    """The blurred planes alone, from `(n, scales, features)`."""
    return samples[:, 0, : -len(SHAPE_FEATURES)]


def modes_of(scores: np.ndarray) -> tuple[float, float]:
    """Otsu's threshold of a sample, and the distance between the means on its two sides."""
    if np.ptp(scores := scores.astype(np.float64)) < 1e-6:
        return float(scores[0]), 1.0
    above = scores > (threshold := filters.threshold_otsu(scores))
    return float(threshold), float(scores[above].mean() - scores[~above].mean())
