"""The difference between two aligned visits, once gain, shading, tone and sharpness are equal."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import bias
from napari_coseg.coseg.change.bias import local_mean, robust_deviation, within
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.visits import Visit
from napari_coseg.image.filters import blur


class Difference:
    """One plane of a visit against the other's, on a scale where tissue is near 1.

    Attributes
    ----------
    gap, sharp_gap, grain
        The visit less the other: denoised, as it is, and only its fine detail.
    own, other, mean
        The two and their mean, less the normal tissue around.
    noise, least_noise, spread
        The standard deviation of `gap`, its floor, and that of normal tissue's values.
    on_ground
        Whether these are bright objects on an empty ground.
    """

    def __init__(self, visit: Visit, plane: int, progress: Progress) -> None:
        self.mask, self.spacing, self._progress = visit.context, visit.spacing, progress
        mask, images = self.mask, (visit.other[plane], visit.own[plane])
        contrast = visit.contrasts[plane]
        grounded = None if visit.atlas or contrast else bias.on_one_ground(*images, mask)
        self.on_ground = grounded is not None
        images = grounded or bias.on_one_scale(*images, mask, contrast)
        if visit.atlas and contrast != "ct":
            images = bias.in_one_gamma(*images, mask, self.spacing)
        other, own = bias.without_shading(*images, mask, self.spacing, progress)
        self.sharp_gap = (own - other) * mask
        self.gap = self.blurred(self.sharp_gap, P.denoising)
        brightness = self.blurred((own + other) / 2 - 1, P.denoising) + 1
        values = within(brightness, mask)
        low, level, high = map(float, np.percentile(values, [2, 50, 98]))
        self.least_noise = P.least_noise * max(high - low, 1.0 if self.on_ground else 0.1)
        if contrast == "t1":  # lesions are as dark as grey matter, so only the white is normal
            values, level = values[values >= level], float(np.percentile(values, P.white_in_t1))
        self._measure(values - level)
        self.mean = brightness - level
        self.mean -= self._surroundings(self.mean)
        self.gap -= _sharpness_gap(self.gap, brightness, mask)
        self._measure(values - level)
        self.grain = self.gap - self.blurred(self.gap, P.grain)
        self.own, self.other = self.mean + self.gap / 2, self.mean - self.gap / 2

    def blurred(self, image: np.ndarray, width: float) -> np.ndarray:
        widths = [width / step if width > 0.3 * step else 0 for step in self.spacing]
        return blur(image, widths, self._progress)

    def _measure(self, departures: np.ndarray) -> None:
        self.noise = max(robust_deviation(within(self.gap, self.mask)), self.least_noise)
        self.spread = max(robust_deviation(departures), 2 * self.noise)

    def _surroundings(self, departure: np.ndarray) -> np.ndarray:
        """The unchanged tissue around each pixel. Fluid and old lesions count only where alone."""
        weights = self.mask * (np.abs(self.gap) < 2.5 * self.noise)
        weights = weights / (1 + (departure / (1.5 * self.spread)) ** 2) ** 2
        level = np.zeros_like(departure)
        for width in (4 * P.surroundings, P.surroundings):
            self._progress.check()
            level += local_mean(weights * (departure - level), weights, self.spacing, width)
        return level


def curvature(image: np.ndarray, axis: int) -> np.ndarray:
    """The second difference, of which a little more blur adds a multiple."""
    ahead, behind = ((slice(None),) * axis + (part,) for part in (slice(1, None), slice(-1)))
    steps, result = image[ahead] - image[behind], np.zeros_like(image)
    result[behind] = steps
    result[ahead] -= steps
    return result


def _sharpness_gap(gap: np.ndarray, mean: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The part of `gap` that comes from one visit being blurrier: motion, resampling."""
    terms = [curvature(mean, axis) for axis in range(mean.ndim)]
    design = np.stack([within(each, mask) for each in terms], axis=1)
    target = within(gap, mask)
    factors = np.zeros(len(terms), np.float32)
    for _ in range(3):
        rest = target - design @ factors
        weights = 1 / (1 + (rest / max(2 * robust_deviation(rest), 1e-6)) ** 2)
        factors = np.linalg.lstsq(design * weights[:, None], target * weights, rcond=1e-4)[0]
    return mask * sum(k * term for k, term in zip(np.clip(factors, -1, 1), terms))
