"""How strongly each pixel of two aligned visits speaks for a change, and in which visit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import noise as change_noise
from napari_coseg.coseg.change.bias import local_mean, match_intensities, robust_deviation, within
from napari_coseg.image import shapes
from napari_coseg.image.shapes import Spacing

# Lengths are in units of the finest detail that counts.
_DENOISING, _GRAIN, _OUTLINE_REACH, _SURROUNDINGS, _RIM = 0.8, 1.5, 2.5, 4.0, 6.0
_SHADING = 1 / 20  # of the tissue's extent: anything broader is a bias field
_LEAST_NOISE = 0.02  # of the tissue's range, so that copies do not differ by their rounding
_FLOW = 3.0  # how much more readily fluid comes and goes than it blurs into its neighbours


@dataclass(frozen=True, eq=False)
class Evidence:
    """One channel's comparison of a visit with the other.

    Attributes
    ----------
    score
        The visit's value less the other's, in local standard deviations of unchanged tissue.
    share
        The size of that difference, over the largest one nearby.
    bright
        Whether the change is of something brighter than the tissue around it.
    own, other
        Each visit's departure from that tissue, in units of the tissue's spread.
    """

    score: np.ndarray
    share: np.ndarray
    bright: np.ndarray
    own: np.ndarray
    other: np.ndarray

    def swapped(self) -> Evidence:
        return replace(self, score=-self.score, own=self.other, other=self.own)


def compare(
    own: np.ndarray, other: np.ndarray, mask: np.ndarray, spacing: Spacing, progress: Progress
) -> Evidence:
    """Compare two images on one grid. `spacing` is in units of the finest detail that counts."""
    pair = _Difference(own, other, mask, spacing, progress)
    variance, fluid_variance, fluid_is_bright = pair.variances()
    bright, clarity = pair.polarity(np.abs(pair.gap) > 2 * np.sqrt(variance))
    beyond = np.where(bright, pair.mean, -pair.mean) + np.abs(pair.gap) / 2
    # Fluid may show in one visit only, so a change towards its intensity has more to prove.
    variance += (bright == fluid_is_bright) * (_FLOW**2 * fluid_variance + (0.1 * beyond) ** 2)
    progress.check()
    # Going from one kind of normal tissue to another is no lesion, unless it has a new outline.
    size = np.clip(beyond + pair.noise + clarity * np.abs(pair.gap), 0, np.abs(pair.gap))
    size *= np.clip(1 + 0.15 * (beyond / pair.spread - 1.5), 0.5, 1.3)
    # The edge of the mask mixes with whatever lies outside.
    size /= 2 - np.minimum(shapes.depth(mask, spacing, _RIM) / _RIM, 1)
    score = np.copysign(size, pair.gap) / np.sqrt(variance) * mask
    progress.check()
    return Evidence(score, pair.share(), bright, pair.own / pair.spread, pair.other / pair.spread)


class _Difference:
    """Two visits on one scale: their `gap`, and their `mean` less the normal tissue around."""

    def __init__(
        self,
        own: np.ndarray,
        other: np.ndarray,
        mask: np.ndarray,
        spacing: Spacing,
        progress: Progress,
    ) -> None:
        self._mask, self._spacing, self._progress = mask, spacing, progress
        self._width = max(_SHADING * max(n * step for n, step in zip(mask.shape, spacing)), 6.0)
        other, own = match_intensities(other, own, mask, spacing, self._width, progress)
        self._sharp_gap = (own - other) * mask
        self.gap = self._blurred(self._sharp_gap, _DENOISING)
        self.mean = self._blurred((own + other) / 2, _DENOISING)
        self.gap -= change_noise.sharpness_gap(self.gap, self.mean, mask)
        self._grain = self.gap - self._blurred(self.gap, _GRAIN)
        values = within(self.mean, mask)
        low, level, high = map(float, np.percentile(values, [2, 50, 98]))
        self._least = max(_LEAST_NOISE * (high - low), 0.002)
        self.noise = max(robust_deviation(within(self.gap, mask)), self._least)
        self.spread = max(robust_deviation(values - level), 2 * self.noise)
        self.mean -= level
        self.mean -= self._surroundings()
        self.own, self.other = self.mean + self.gap / 2, self.mean - self.gap / 2

    def _blurred(self, image: np.ndarray, width: float) -> np.ndarray:
        self._progress.check()
        sigma = [width / step if width > 0.3 * step else 0 for step in self._spacing]
        return ndimage.gaussian_filter(image, sigma, truncate=3)

    def _surroundings(self) -> np.ndarray:
        """The unchanged tissue around each pixel. Fluid and old lesions count only where alone."""
        weights = self._mask * (np.abs(self.gap) < 2.5 * self.noise)
        weights = weights / (1 + (self.mean / (1.5 * self.spread)) ** 2) ** 2
        level = np.zeros_like(self.mean)
        for width in (4 * _SURROUNDINGS, _SURROUNDINGS):
            self._progress.check()
            level += local_mean(weights * (self.mean - level), weights, self._spacing, width)
        return level

    def variances(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The variance of `gap` without change, fluid's part of it, and whether fluid is bright."""
        where = self._mask, self._spacing, self.noise
        total = change_noise.noise_variance(
            self._grain, self._mask, self._spacing, 0.7 * self._width, self.noise, self._least
        )
        total += change_noise.sampling_variance(self.own, self.other, self._progress)
        above = change_noise.anatomy_variance(self.own, self.other, *where)
        self._progress.check()
        below = change_noise.anatomy_variance(-self.own, -self.other, *where)
        fluid = above if above.contrast > below.contrast else below
        return total + above.variance + below.variance, fluid.variance, fluid is above

    def polarity(self, changed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each change is of something bright, and how clearly one visit has its outline.

        A changed region decides as a whole. The visit that holds the lesion is the one further
        from the tissue around, and the one with an edge where the region ends. Each of these
        makes the mean follow the gap, with a slope of a half.
        """
        detail = self.mean - self._blurred(self.mean, _GRAIN)
        bright, clarity = self.mean > 0, np.zeros_like(self.mean)
        for sign in (1, -1):
            self._progress.check()
            pixels = changed & (sign * self.gap > 0)
            regions = ndimage.label(pixels)[0][pixels] - 1
            gap, grain = sign * self.gap[pixels], sign * self._grain[pixels]
            level = _slopes(gap, self.mean[pixels], gap, regions)
            # Weighted towards the outline, since a lesion may flatten the anatomy inside it.
            edge = _slopes(grain, detail[pixels], np.maximum(grain, 0) ** 2, regions)
            # The level around is known only as well as the tissue is even.
            size = np.bincount(regions, gap) / np.bincount(regions)
            vote = level * np.minimum(size / (2 * self.spread), 2) + 1.5 * edge
            bright[pixels] = (vote > 0)[regions]
            clarity[pixels] = np.clip(2 * edge * np.sign(vote), 0, 1)[regions] ** 2
        return bright, clarity

    def share(self) -> np.ndarray:
        size = np.abs(self.gap)
        window = [2 * int(_OUTLINE_REACH / step) + 1 for step in self._spacing]
        peak = np.maximum(ndimage.maximum_filter(size, window), self.noise)
        # Where the noise allows, the difference before blurring draws the outline.
        return np.minimum(size, self._sharp_gap * np.sign(self.gap) + 2 * self.noise) / peak


def _slopes(x: np.ndarray, y: np.ndarray, weights: np.ndarray, regions: np.ndarray) -> np.ndarray:
    rise, run = (np.bincount(regions, weights * each) for each in (y, x))
    return np.clip(rise / np.maximum(run, 1e-30), -0.5, 0.5)
