"""How much two aligned visits differ where nothing has changed. Every term is a variance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.bias import local_mean, robust_deviation, shading_width, within
from napari_coseg.coseg.change.difference import Difference, curvature
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image.filters import maximum_filter


class Variances(NamedTuple):
    """Those of a `Difference`'s gap: the whole, and the part that is due to fluid."""

    total: np.ndarray
    fluid: np.ndarray
    fluid_is_bright: bool


class _Anatomy(NamedTuple):
    variance: np.ndarray
    contrast: np.ndarray
    usual: float  # of the highest contrasts


def variances(pair: Difference, progress: Progress) -> Variances:
    total = _noise(pair) + _sampling(pair, progress)
    above = _anatomy(pair, 1)
    progress.check()
    below = _anatomy(pair, -1)
    fluid = above if above.usual > below.usual else below
    # An old lesion that lies only part of the way towards fluid does not flow.
    flows = np.minimum(fluid.contrast / max(fluid.usual, 1e-6), 1) ** 4
    total += above.variance + below.variance
    return Variances(total, flows * fluid.variance, fluid is above)


def _noise(pair: Difference) -> np.ndarray:
    """Noise grows away from the coil, and where there is flow or the neck has bent.

    It follows the fine detail of the difference, which a broad change does not raise.
    """
    grain, mask, width = (
        np.abs(pair.grain),
        pair.mask,
        P.noise_width * shading_width(pair.mask, pair.spacing),
    )
    usual = max(float(np.mean(within(grain, mask))), 0.4 * pair.least_noise)
    excess = local_mean((np.minimum(grain / usual, 8) - 1) * mask, mask, pair.spacing, width)
    return np.maximum(pair.noise * (1 + excess), max(pair.least_noise, 0.7 * pair.noise)) ** 2


def _sampling(pair: Difference, progress: Progress) -> np.ndarray:
    """Thin structures, which both visits show, depend on how the pixels happen to cut them."""
    shared = np.zeros_like(pair.own)
    for axis in range(shared.ndim):
        progress.check()
        shared += np.minimum(*(np.abs(curvature(each, axis)) for each in (pair.own, pair.other)))
    return (P.interpolation * shared) ** 2


def _anatomy(pair: Difference, sign: int) -> _Anatomy:
    """The mismatch at and next to what is bright (or dark) in both visits, and its contrast.

    Partial volume, flow and misalignment are proportional to that contrast. The factor is measured
    on this pair, so it is large for fluid and zero for copies.
    """
    reaches = [max(round(1 / step), 1) for step in pair.spacing]
    own, other = (maximum_filter(sign * each, reaches) for each in (pair.own, pair.other))
    contrast = np.maximum(np.minimum(own, other), 0)
    contrasts, gaps = within(contrast, pair.mask), within(pair.gap, pair.mask)
    near = contrasts > max(float(np.percentile(contrasts, 85)), pair.noise)
    if not near.any():
        return _Anatomy(np.zeros_like(contrast), contrast, 0.0)
    contrasts, gaps = contrasts[near], gaps[near]
    excess = robust_deviation(gaps / contrasts) ** 2 - float(np.median(pair.noise / contrasts)) ** 2
    factor = min(P.heavy_tails * max(excess, 0) ** 0.5, 0.4)
    return _Anatomy((factor * contrast) ** 2, contrast, float(contrasts.mean()))
