"""The smooth trend of a picture that is made of slopes rather than of flat parts and edges."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image.noise import local_mean, mean_taps
from napari_coseg.image.shapes import Spacing

_WIDTHS = 2 ** (np.arange(13) / 3)  # in pixels
_MOST_ERROR = 0.18  # of the noise's variance, left by the narrowest mean
_SLOPING = 1.3  # times the median step of noise alone; flat parts with edges stay under 1.25
_BLURRED_EDGES = 20  # edges that a mean has blurred look like slopes, and show in its error
_SAMPLE = 20_011


def smooth_trend(
    image: np.ndarray, noise: float, spacing: Spacing, mask: np.ndarray | None, progress: Progress
) -> np.ndarray | None:
    """A Gaussian mean a little wider than the best one, if most of that slopes; else None.

    The best width is found by Stein's unbiased estimate of the error, which assumes white noise.
    """
    inside = ... if mask is None else mask
    best, least, centred = None, _MOST_ERROR, (image - image.mean()) / noise
    for width in _WIDTHS:
        progress.check()
        mean = local_mean(centred, width, spacing, mask)
        own_share = np.prod([mean_taps(width, spacing, axis).max() for axis in range(image.ndim)])
        error = np.mean((centred - mean)[inside] ** 2) - 1 + 2 * own_share
        if not error < least:
            break
        best, least = (mean, width), error
    if best is None:
        return None
    means, width = best
    slopes = [
        median_jump(means, axis, mask) / median_noise_jump(width, spacing, axis)
        for axis in range(image.ndim)
    ]
    if np.mean(slopes) < _SLOPING + _BLURRED_EDGES * max(least, 0) ** 2:
        return None
    return mean.astype(float) * noise + image.mean()


def median_jump(means: np.ndarray, axis: int, mask: np.ndarray | None) -> float:
    """The median step between neighbours along `axis`."""
    jumps = np.diff(means, axis=axis)
    if mask is not None:
        jumps = jumps[np.delete(mask, 0, axis) & np.delete(mask, -1, axis)]
    sample = np.abs(jumps.ravel()[:: jumps.size // _SAMPLE + 1])
    sample = sample[sample > 0]  # saturated pixels are not flat image
    return float(np.median(sample)) if sample.size else 0.0


def median_noise_jump(width: float, spacing: Spacing, axis: int) -> float:
    """`median_jump` of the local means of white noise of deviation 1."""
    taps = [mean_taps(width, spacing, each) for each in range(len(spacing))]
    taps[axis] = np.diff(taps[axis])
    return 0.6745 * float(np.prod([np.linalg.norm(each) for each in taps]))
