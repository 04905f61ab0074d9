"""The subtraction image of two aligned visits, and how much it varies where nothing changed."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import matching
from napari_coseg.coseg.change.matching import robust_deviation
from napari_coseg.coseg.change.pairing import AlignedPair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image.filters import blur, maximum_filter
from napari_coseg.image.sampling import Lattice, sample


class Subtraction:
    """One channel of the fixed visit less that of the moving one, with tissue near 1.

    Attributes
    ----------
    gap, sharp_gap, grain
        The subtraction: denoised, as it is, and high-passed.
    fixed, moving, mean
        The two visits and their mean, less the normal tissue around.
    noise, spread
        The standard deviation of `gap`, and that of normal tissue's values.
    fluid
        The departure of the darkest or brightest common tissue, whichever is further.
    is_sparse
        Whether these are bright objects on an empty background.
    """

    def __init__(self, pair: AlignedPair, channel: int, progress: Progress) -> None:
        self.mask, self.spacing, self._progress = pair.context, pair.spacing, progress
        mask, images, contrast = self.mask, pair.images[channel], pair.contrasts[channel]
        sparse = None if pair.atlas or contrast else matching.background_at_one(images, mask)
        self.is_sparse = sparse is not None
        if sparse is None:
            images = np.stack([matching.tissue_at_one(each, mask, contrast) for each in images])
        if pair.atlas and contrast != "ct":
            images = matching.match_gamma(images, mask, self.spacing)
        fixed, moving = matching.match_shading(images if sparse is None else sparse, mask)
        # A clipped pixel may be as bright as the other visit shows it.
        for own, other, raw in zip((fixed, moving), (moving, fixed), pair.images[channel]):
            if np.count_nonzero(clipped := mask & (raw >= raw.max())) > P.least_clipped:
                np.maximum(own, other, out=own, where=maximum_filter(clipped, [1] * mask.ndim))
        self.sharp_gap = (fixed - moving) * mask
        self.gap = self.blurred(self.sharp_gap, P.denoising)
        brightness = self.blurred((fixed + moving) / 2 - 1, P.denoising) + 1
        values = sample(brightness, mask)
        low, level, high = map(float, np.percentile(values, [2, 50, 98]))
        least_noise = P.least_noise * (
            1.0 if self.is_sparse else min(max(high - low, P.darkest), 1)
        )
        self.fluid = max(high - level, low - level, least_noise, key=abs)
        if contrast == "t1":  # lesions are as dark as grey matter, so only the white is normal
            values, level = values[values >= level], float(np.percentile(values, 80))
        self.noise = max(robust_deviation(sample(self.gap, mask)), least_noise)
        # Shading that is too local for the polynomial, by Tukey's biweight.
        usual = mask * np.maximum(1 - (self.gap / (3 * self.noise)) ** 2, 0) ** 2
        drift = mask * self._local_mean(self.gap, usual, 2 * P.surroundings)
        self.gap, self.sharp_gap = self.gap - drift, self.sharp_gap - drift
        self.noise = max(robust_deviation(sample(self.gap, mask)), least_noise)
        self.spread = max(robust_deviation(values - level), 2 * self.noise)
        self.mean = brightness - level
        self.mean -= self._surroundings(self.mean)
        self.grain = self.gap - self.blurred(self.gap, P.grain)
        self.fixed, self.moving = self.mean + self.gap / 2, self.mean - self.gap / 2

    def blurred(self, image: np.ndarray, width: float) -> np.ndarray:
        return blur(image, [width / step for step in self.spacing], self._progress)

    def _local_mean(self, image: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
        """Normalised convolution by a Gaussian, falling to zero where weight is lacking."""
        grid = Lattice(weights.shape, self.spacing, width / 2)
        total, weight = (grid.blur(grid.shrink(x), width) for x in (image * weights, weights))
        return grid.expand(total / (weight + max(float(weight.max()) / 64, 1e-30)))

    def _surroundings(self, departure: np.ndarray) -> np.ndarray:
        """The unchanged tissue around each pixel. Fluid and old lesions count only where alone."""
        weights = self.mask * (np.abs(self.gap) < 2.5 * self.noise)
        weights = weights / (1 + (departure / (1.5 * self.spread)) ** 2) ** 2
        level = self._local_mean(departure, weights, 4 * P.surroundings)
        return level + self._local_mean(departure - level, weights, P.surroundings)

    def inside(self, points: tuple[np.ndarray, ...]) -> np.ndarray:
        """The share of the pixels around `points` that the mask holds: 1/2 at its edge."""
        grid = Lattice(self.mask.shape, self.spacing, P.surroundings)
        return grid.expand(grid.shrink(self.mask))[points]

    def beside_fluid(self, points: tuple[np.ndarray, ...], reach: float) -> np.ndarray:
        """From 0 to 1, how nearly both visits show fluid within `reach` of `points`."""
        shared = np.minimum(self.fixed / self.fluid, self.moving / self.fluid)
        reaches = [max(round(reach / step), 1) for step in self.spacing]
        return np.clip(maximum_filter(shared, reaches)[points], 0, 1)

    def variance(self) -> np.ndarray:
        """The variance of `gap` where nothing has changed: local noise, and mismatch at anatomy.

        Noise grows away from the coil and with flow. It follows the gap's fine detail, which a
        broad change does not raise.
        """
        grain = np.abs(self.grain)
        grain /= max(float(np.mean(sample(grain, self.mask))), self.noise / 4)
        excess = self._local_mean(np.minimum(grain, P.most_grain) - 1, self.mask, P.noise_width)
        noise = self.noise * np.maximum(1 + excess, 0.7)
        return noise**2 + self._mismatch(1) ** 2 + self._mismatch(-1) ** 2

    def _mismatch(self, sign: int) -> np.ndarray:
        """The deviation of `gap` at and next to what is bright (1) or dark (-1) in both visits.

        Partial volume, flow and misregistration are proportional to that structure's contrast, by
        a factor that is measured on this pair: large for fluid, and zero for copies.
        """
        self._progress.check()
        reaches = [max(round(1 / step), 1) for step in self.spacing]
        fixed, moving = (maximum_filter(sign * x, reaches) for x in (self.fixed, self.moving))
        contrast = np.maximum(np.minimum(fixed, moving), 0)
        contrasts, gaps = sample(contrast, self.mask), sample(self.gap, self.mask)
        near = contrasts > max(float(np.percentile(contrasts, 85)), self.noise)
        if not near.any():
            return np.zeros_like(contrast)
        contrasts, gaps = contrasts[near], gaps[near]
        excess = robust_deviation(gaps / contrasts) ** 2 - np.median(self.noise / contrasts) ** 2
        return contrast * min(P.heavy_tails * max(float(excess), 0) ** 0.5, P.most_mismatch)
