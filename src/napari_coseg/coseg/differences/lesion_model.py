"""Refitting the data term to the lesions found so far, so that they grow to their true outlines."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.coseg.differences.appearance import Appearance
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.intensity import compressed, expanded

LEVELS = 161
_LEVEL_WIDTH = 0.25  # of the compressed scale
_ORDINARY = slice(LEVELS // 2 - 4, LEVELS // 2 + 5)  # within about a peak width of the peak
_LESION_BLUR, _NORMAL_BLUR = 2.0, 1.0  # levels
_SURPRISE = 0.02  # the share of a lesion that may look like normal tissue
_MOST_FOR_NORMAL, _MOST_FOR_LESION = 1.5, 4.0  # limits of the log likelihood ratio
_REACH = 9.0  # millimetres over which a lesion makes its surroundings suspect
_PRIOR_FAR, _PRIOR_GAIN = 2.5, 5.0  # log odds of normal far from any lesion, and their fall inside
_RIM_PRIOR, _RIM_DEPTH = 4.0, 3.0
_STROKE_PRIOR = 4.0
_TRUST_IN_OTHER = 0.5
_MOST_IF_SHARED = 1.0
_FIELD_TOLERANCE = 1.0  # the log of a ratio by which like fields' histograms differ
# Shares of a lesion's contrast. Its edge fades to about half, and what is fainter still is the halo
# around it. So faint lesions get a low threshold and bright ones a high one.
_FADE, _HALO = (0.5, 1.0), (0.1, 0.4)
_HALO_SHARE = 0.2


def levels(image: np.ndarray) -> np.ndarray:
    """Each pixel's bin in each channel, int32 `(channels, *shape)`, numbered across channels."""
    bins = np.empty(image.shape, np.int32)
    for channel, (values, target) in enumerate(zip(image, bins)):
        scaled = compressed(values) / _LEVEL_WIDTH + (LEVELS / 2)
        target[...] = np.clip(scaled, 0, LEVELS - 1, out=scaled)
        target += channel * LEVELS
    return bins


def level_shares(bins: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The histograms `(channels, LEVELS)` of the chosen pixels; each sums to one, or to zero."""
    counts = sum(np.bincount(each[chosen], minlength=len(bins) * LEVELS) for each in bins)
    return np.reshape(counts, (-1, LEVELS)) / max(np.count_nonzero(chosen), 1)


@dataclass(frozen=True, eq=False)
class LesionModel:
    """Log odds of a lesion: one part for each bin, and one for each place on the lattice."""

    by_bin: np.ndarray
    by_place: np.ndarray


def data_term(by_bin: np.ndarray, bins: np.ndarray, by_place: np.ndarray) -> np.ndarray:
    """D, the log odds of a lesion, on the grid of `bins` and `by_place`."""
    unary = np.empty(by_place.shape, np.float32)
    _add_evidence(by_bin, bins.reshape(len(bins), -1), by_place.ravel(), unary.ravel())
    return unary


class LesionFitter:
    """Fits a `LesionModel` to one scan's residual, on its lattice."""

    def __init__(self, scan: Appearance) -> None:
        self._scan = scan
        self.bins = levels(scan.coarse_values)
        self.shares = level_shares(self.bins, scan.coarse_mask)
        self._tissue = np.maximum(scan.lattice.blur(scan.coarse_mask, _REACH), 1e-3)
        self._far = _PRIOR_FAR + _RIM_PRIOR * np.exp(-scan.depth / _RIM_DEPTH)

    def normal_shares(self, lesion: np.ndarray) -> np.ndarray:
        return level_shares(self.bins, self._scan.coarse_mask & ~lesion)

    def fit(
        self,
        lesion: np.ndarray,
        elsewhere: np.ndarray,
        strokes: tuple[np.ndarray, np.ndarray] | None,
        options: CosegOptions,
    ) -> LesionModel:
        """`elsewhere` is the other scans' normal histograms, and `strokes` are (normal, lesion)."""
        lattice = self._scan.lattice
        by_place = math.log(options.sensitivity) - self._far
        if not lesion.any():
            return LesionModel(np.full(elsewhere.size, -_MOST_FOR_NORMAL, np.float32), by_place)
        suspicion = _PRIOR_GAIN * np.sqrt(lattice.blur(lesion, _REACH) / self._tissue)
        found = level_shares(self.bins, lesion)
        if strokes and strokes[1].any():
            suspicion = np.maximum(suspicion, self._sway(strokes[1]))
            found = (found + level_shares(self.bins, strokes[1])) / 2
        if strokes and strokes[0].any():
            suspicion -= self._sway(strokes[0])
        by_place += suspicion
        normal = np.maximum(self.normal_shares(lesion), _TRUST_IN_OTHER * elsewhere)
        like_lesion = found @ _fading(_FADE, _LESION_BLUR) + _SURPRISE * normal
        like_normal = normal @ _fading((1.0, 1.0), _NORMAL_BLUR)
        like_normal += _HALO_SHARE * found @ _fading(_HALO, _NORMAL_BLUR)
        ratio = np.log((like_lesion + 1e-6) / (like_normal + 1e-5))
        # A look that the other scans have as much of is shared, however like the lesion it is.
        excess = np.log((self.shares + 1e-5) / (elsewhere + 1e-5))
        if self._scan.is_field:  # its objects are whole things, with no faint extensions
            ratio = np.minimum(ratio, 2 * (excess - _FIELD_TOLERANCE))
        ratio = np.minimum(ratio, _MOST_IF_SHARED + np.maximum(2 * excess, 0))
        by_bin = np.clip(ratio, -_MOST_FOR_NORMAL, _MOST_FOR_LESION)
        # Else a region that took in some ordinary tissue would learn from it, and flood the rest.
        by_bin[:, _ORDINARY] = np.minimum(by_bin[:, _ORDINARY], -_MOST_FOR_NORMAL / len(by_bin))
        return LesionModel(by_bin.astype(np.float32).ravel(), by_place)

    def _sway(self, stroke: np.ndarray) -> np.ndarray:
        """However thin, a stroke speaks for its surroundings as a whole region would."""
        near = self._scan.lattice.blur(stroke, _REACH)
        return _STROKE_PRIOR * np.sqrt(np.minimum(near / near[stroke].min(), 1))


@functools.cache
def _fading(shares: tuple[float, float], width: float) -> np.ndarray:
    """Where each level's pixels go when they keep only such `shares` of their contrast."""
    centres = np.arange(LEVELS) - LEVELS // 2
    contrast = np.outer(np.linspace(*shares, 9), expanded(centres * _LEVEL_WIDTH))
    faded = compressed(contrast) / _LEVEL_WIDTH
    spread = np.exp(-0.5 * ((faded[..., np.newaxis] - centres) / width) ** 2).sum(axis=0)
    return spread / spread.sum(axis=1, keepdims=True)


@hot_kernel
def _add_evidence(
    by_bin: np.ndarray, bins: np.ndarray, by_place: np.ndarray, unary: np.ndarray
) -> None:
    for pixel in range(unary.size):
        evidence = 0.0
        for channel in range(len(bins)):
            evidence += by_bin[np.uint32(bins[channel, pixel])]
        unary[pixel] = by_place[pixel] + min(max(evidence, -_MOST_FOR_NORMAL), _MOST_FOR_LESION)
