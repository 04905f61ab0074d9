"""Outlines for objects that differ from a plain background by one tone, such as stained nuclei.

Their brightness changes from one to the next, so no single threshold fits them all. An outline lies
about halfway between an object's own level and that of the background around it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage import filters

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.view import View
from napari_coseg.image.features import smooth_widely


@dataclass(frozen=True, eq=False)
class LocalThreshold:
    """A mixture of an image's planes, and the levels that it has in that image.

    Attributes
    ----------
    background, contrast
        The usual level of the background, and the usual object's above that.
    unevenness, faintest
        The range of the background, and the level of the faintest painted object, in contrasts.
    reach
        The distance over which local levels are taken.
    least_peak
        If only one kind of blob is wanted, the score that the look must reach in a blob.
    """

    mixture: np.ndarray
    reach: float
    background: float = 0.0
    contrast: float = 1.0
    unevenness: float = np.inf
    faintest: float = 1.0
    least_peak: float | None = None

    @classmethod
    def fit(cls, planes: np.ndarray, inside: np.ndarray, reach: float) -> LocalThreshold:
        """Fisher's discriminant of `(n, planes)` samples, some of which are `inside` the object."""
        classes = planes[inside].astype(np.float64), planes[~inside].astype(np.float64)
        scatter = np.sum([np.atleast_2d(np.cov(each.T, bias=True)) for each in classes], axis=0)
        scatter += np.eye(len(scatter)) * (P.tone_ridge * np.trace(scatter) + 1e-12)
        mixture = np.linalg.solve(scatter, classes[0].mean(axis=0) - classes[1].mean(axis=0))
        mixture /= np.abs(mixture).max() or 1.0
        return cls(mixture.astype(np.float32), reach).measured(planes)

    @property
    def weight(self) -> float:
        """From 1 where the background is plain to 0 where it is not."""
        return float(np.interp(self.unevenness, P.plain, (1, 0)))

    def measured(self, planes: np.ndarray, least: float = 0.0) -> LocalThreshold:
        """With the levels of other samples, and a contrast of `least` or more."""
        values = (planes @ self.mixture).astype(np.float64)
        if not np.ptp(values):
            return replace(self, unevenness=np.inf)
        tone = self._split(values, filters.threshold_otsu(values), least)
        # Otsu's threshold halves the background if the objects are very few.
        return tone if tone.weight else self._split(values, np.quantile(values, 0.998), least)

    def _split(self, values: np.ndarray, threshold: float, least: float) -> LocalThreshold:
        for _ in range(4):
            inside = values > threshold
            if not inside.any():
                return replace(self, unevenness=np.inf)
            low, high = np.median(values[~inside]), np.median(values[inside])
            threshold = (low + high) / 2
        contrast = max(float(high - low), least)
        lower, upper = np.percentile(values[~inside], [10, 90])
        unevenness = float(upper - lower) / contrast
        return replace(self, background=float(low), contrast=contrast, unevenness=unevenness)

    def levels(self, planes: np.ndarray) -> np.ndarray:
        """Of `(planes, ...)`: 0 for the usual background, and 1 for the usual object."""
        levels = np.tensordot(self.mixture / np.float32(self.contrast), planes, 1)
        levels -= self.background / self.contrast
        return levels

    def score(self, planes: np.ndarray, view: View, progress: Progress) -> np.ndarray:
        """Positive beyond the halfway level."""
        levels = self.levels(planes)
        levels *= view.mask
        start = min(max(self.unevenness, P.halfway * self.faintest), P.halfway)
        excess = levels - np.float32(start)

        def nearby(image: np.ndarray) -> np.ndarray:
            progress.check()
            return smooth_widely(image, view.spacing, self.reach)

        # A painted faint object must not be judged by the level of a bright one beside it.
        ceiling = np.float32(np.inf)
        if self.faintest < P.faint:
            sizes = [2 * round(P.own_reach / size) + 1 for size in view.spacing]
            ceiling = ndimage.maximum_filter(levels, sizes).clip(start / P.halfway, None)
        total = nearby(levels)
        covered = 1.0 if view.partial_mask is None else nearby(view.mask)
        for _ in range(P.tone_rounds):
            inside = (excess > 0) & view.mask
            sums, share = nearby(levels * inside), nearby(inside)
            high = np.minimum((sums + P.tone_prior) / (share + P.tone_prior), ceiling)
            low = (total - sums) / (covered - share + P.tone_prior)
            excess = levels - low - P.halfway * (high - low)
        return P.tone_steepness * excess / np.clip(ceiling, start / P.halfway, 1)

    def chosen(self, by_tone: np.ndarray, by_look: np.ndarray) -> np.ndarray:
        """The tone's score, turned against the blobs that lack the look."""
        return np.where(blob_peaks(by_tone, by_look) > self.least_peak, by_tone, -np.abs(by_tone))


def blob_peaks(by_tone: np.ndarray, by_look: np.ndarray) -> np.ndarray:
    """In each blob of positive tone, the look's highest score; between them, minus infinity."""
    inside = by_tone > 0
    blobs, count = ndimage.label(inside)
    peaks = np.full(count + 1, -np.inf, np.float32)
    np.maximum.at(peaks, blobs[inside], by_look[inside])
    return peaks[blobs]
