"""Outlines for objects that differ from a plain background by one tone, such as stained nuclei.

Their brightness changes from one to the next, so no single threshold fits them all. An outline lies
about halfway between an object's own level and that of the background around it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import filters

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.view import View
from napari_coseg.image.features import smooth_widely

_PLAIN = 0.55, 0.7  # the background's range over the objects' contrast: plain, and no longer so
_HALFWAY = 0.4
_FAINT = 0.55  # of the usual contrast
_OWN_REACH = 3  # pixels from an outline to the object's full level
_DIMMING = 3.0  # the most that the contrast may differ under the same exposure
_VALLEY_GAIN, _WIDEST_VALLEY = 1.5, 5.0  # the latter in pixels
_PRIOR = 0.02  # the weight of the whole image's levels in the local ones
_STEEPNESS = 10  # log odds for the whole contrast
_recent = Cache(2)


class LocalThreshold(NamedTuple):
    """A mixture of an image's planes, and the levels that it has in that image.

    Attributes
    ----------
    background, contrast
        The usual level of the background, and the usual object's above that.
    unevenness, faintest
        The range of the background, and the level of the faintest painted object, in contrasts.
    reach
        The distance over which local levels are taken.
    least_score
        If only one kind of blob is wanted, the score that the classifier must reach in it.
    """

    mixture: np.ndarray
    reach: float
    background: float = 0.0
    contrast: float = 1.0
    unevenness: float = np.inf
    faintest: float = 1.0
    least_score: float | None = None
    halfway: float = _HALFWAY
    valley_gain: float = _VALLEY_GAIN

    @classmethod
    def fit(cls, planes: np.ndarray, inside: np.ndarray, reach: float) -> LocalThreshold:
        """Fisher's discriminant of `(n, planes)` samples, some of which are `inside` the object."""
        classes = planes[inside].astype(np.float64), planes[~inside].astype(np.float64)
        scatter = np.sum([np.atleast_2d(np.cov(each.T, bias=True)) for each in classes], axis=0)
        scatter += np.eye(len(scatter)) * (np.trace(scatter) / 2 + 1e-12)
        mixture = np.linalg.solve(scatter, classes[0].mean(axis=0) - classes[1].mean(axis=0))
        mixture /= np.abs(mixture).max() or 1.0
        return cls(mixture.astype(np.float32), reach).measured(planes)

    @property
    def weight(self) -> float:
        """From 1 where the background is plain to 0 where it is not."""
        return float(np.interp(self.unevenness, _PLAIN, (1, 0)))

    @property
    def start(self) -> float:
        """The level of a first, global threshold."""
        return min(max(self.unevenness, _HALFWAY * self.faintest), _HALFWAY)

    def measured(self, planes: np.ndarray, least: float = 0, most: float = 0) -> LocalThreshold:
        """With the levels of other samples, whose exposure may be known to lie in a range."""
        values = (planes @ self.mixture).astype(np.float64)
        capped = np.minimum(values, np.quantile(values, 0.95))  # a bright speck is no class
        found = self._replace(unevenness=np.inf)
        # Otsu's threshold halves the background if the objects are very few.
        for threshold in filters.threshold_otsu(capped), np.quantile(values, 0.998):
            if found.weight or threshold >= values.max():
                break
            for _ in range(4):
                below = values[values <= threshold]
                low, high = np.median(below), np.median(values[values > threshold])
                threshold = (low + high) / 2
            contrast, ripple = float(high - low), float(np.ptp(np.percentile(below, [10, 90])))
            if contrast < (dimmest := least * self.contrast / _DIMMING):
                contrast = dimmest if ripple < _PLAIN[0] * contrast else _DIMMING * dimmest  # haze
            elif 0 < _DIMMING * most * self.contrast < contrast:  # debris
                contrast = most * self.contrast
            unevenness = ripple / contrast
            found = self._replace(background=float(low), contrast=contrast, unevenness=unevenness)
        return found

    def levels(self, planes: np.ndarray) -> np.ndarray:
        """Of `(planes, ...)`: 0 for the usual background, and 1 for the usual object."""
        levels = np.tensordot(self.mixture / np.float32(self.contrast), planes, 1)
        levels -= self.background / self.contrast
        return levels

    def score(self, planes: np.ndarray, view: View, progress: Progress) -> np.ndarray:
        """Positive beyond the halfway level. Training and the next prediction ask for the same."""
        key = self._replace(least_score=None), planes, view.mask, view.spacing
        return _recent.get("score", key, lambda: self._score(planes, view, progress)).copy()

    def _score(self, planes: np.ndarray, view: View, progress: Progress) -> np.ndarray:
        levels = self.levels(planes)
        levels *= view.mask
        start = self.start
        excess = levels - np.float32(start)

        def nearby(image: np.ndarray) -> np.ndarray:
            progress.check()
            return smooth_widely(image, view.spacing, self.reach)

        # A painted faint object must not be judged by the level of a bright one beside it.
        ceiling = np.float32(np.inf)
        if self.faintest < _FAINT:
            sizes = [2 * round(_OWN_REACH / size) + 1 for size in view.spacing]
            ceiling = ndimage.maximum_filter(levels, sizes).clip(start / _HALFWAY, None)
        total = nearby(levels)
        covered = 1.0 if view.partial_mask is None else nearby(view.mask)
        for _ in range(3):
            inside = (excess > 0) & view.mask
            sums, share = nearby(levels * inside), nearby(inside)
            high = np.minimum((sums + _PRIOR) / (share + _PRIOR), ceiling)
            low = (total - sums) / (covered - share + _PRIOR)
            excess = levels - low - self.halfway * (high - low)
        return _STEEPNESS * excess / np.clip(ceiling, start / _HALFWAY, 1)

    def valleys(self, planes: np.ndarray, view: View) -> np.ndarray:
        """The dark half of an unsharp mask, as a score: it notches objects where they touch."""
        levels = self.levels(planes)
        levels -= smooth_widely(levels, view.spacing, min(self.reach, _WIDEST_VALLEY))
        return self.valley_gain * _STEEPNESS * np.minimum(levels, 0)

    def blend(
        self, planes: np.ndarray, classified: np.ndarray, view: View, progress: Progress
    ) -> np.ndarray:
        """The score, giving way to the classifier's as the background grows uneven."""
        score = self.score(planes, view, progress)
        if self.least_score is not None:
            score = np.where(blob_peaks(score, classified) > self.least_score, score, -abs(score))
        score += self.valleys(planes, view)
        return self.weight * score + (1 - self.weight) * classified


def blob_peaks(blobs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """In each region of positive `blobs`, the highest of `scores`; between them, minus infinity."""
    regions, count = ndimage.label(inside := blobs > 0)
    peaks = np.full(count + 1, -np.inf, np.float32)
    np.maximum.at(peaks, regions[inside], scores[inside])
    return peaks[regions]
