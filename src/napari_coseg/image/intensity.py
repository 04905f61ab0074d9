"""Putting scans from different scanners on one scale: that of their main histogram peak."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from napari_coseg.image.filters import blur

_PEAK_BINS = 256
_FWHM = 2.355
_SHADING_ROUNDS = 10
_NEAR_PEAK = 1.0  # peak widths
_MOST_SHADING = 4.0  # peak widths
_CLOSE_ENOUGH = 0.07  # a large tumour alone causes this much mismatch
_CLEARLY_BETTER = 0.5  # the share of the histograms' mismatch that another scale may leave


class Peak(NamedTuple):
    centre: float
    width: float

    @property
    def inverse(self) -> Peak:
        """The peak by which to normalise values so as to undo this one."""
        return Peak(-self.centre / self.width, 1 / self.width)


def main_peak(values: np.ndarray) -> Peak:
    """The centre and standard deviation of the tallest peak, from its half-height points.

    A tumour skews a mean or a median, but hardly moves these.
    """
    ordered = np.sort(values)
    ends = ordered[[ordered.size // 200, -1 - ordered.size // 200]].astype(float)
    span = ends[1] - ends[0] or float(ordered[-1]) - float(ordered[0]) or abs(ends[0]) or 1.0
    half = ordered.size // 2
    lengths = ordered[half:] - ordered[: ordered.size - half]
    shortest = int(np.argmin(lengths))
    # The floors serve noise-free images, and those with few grey levels.
    steps = np.diff(ordered[shortest : shortest + half + 1])
    level = float(steps[steps > 0].min()) if steps.any() else 0.0
    spread = max(float(lengths[shortest]), span / 20, min(4 * level, span / 4))
    low = float(ordered[shortest]) - 3.5 * spread
    size = 8 * spread / _PEAK_BINS
    # Sharing each value between two bins keeps the answer continuous in the values.
    position = (ordered - low) / size
    position = position[(position >= 0) & (position < _PEAK_BINS - 1)]
    lower = position.astype(np.intp)
    counts = np.bincount(lower, 1 - (position - lower), _PEAK_BINS)
    counts += np.bincount(lower + 1, position - lower, _PEAK_BINS)
    density = blur(counts, [max(0.12 * spread, 0.6 * min(level, spread)) / size]).astype(float)
    density = np.pad(density, 1) - density.max() / 2
    below, top = np.flatnonzero(density <= 0), np.argmax(density)
    first, last = below[below < top][-1] + 1, below[below > top][0] - 1
    left = first - density[first] / (density[first] - density[first - 1])
    right = last + density[last] / (density[last] - density[last + 1])
    return Peak(float(low + size * ((left + right) / 2 - 1)), float(size * (right - left) / _FWHM))


def shading(values: np.ndarray, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How the main peak drifts across a grid: a quadratic, fitted to the pixels near the peak.

    `values` are samples at the indices `points`, which are shaped (dimensions, samples).
    """
    powers = [p for p in itertools.product(range(3), repeat=len(shape)) if sum(p) <= 2]
    bases = [np.vander(np.linspace(-1, 1, n), 3, increasing=True) for n in shape]
    at_points = [basis[indices] for basis, indices in zip(bases, points)]
    design = np.array([np.prod([b[:, k] for b, k in zip(at_points, p)], axis=0) for p in powers])
    drift = np.zeros(values.size)
    for _ in range(_SHADING_ROUNDS):
        centre, width = main_peak(values - drift)
        weighted = design * np.exp(-0.5 * ((values - drift - centre) / (_NEAR_PEAK * width)) ** 2)
        # The ridge keeps the fit flat where the peak's tissue gives it no support.
        normal = weighted @ design.T + (1e-4 * values.size + 1) * np.eye(len(powers))
        coefficients = np.linalg.solve(normal, weighted @ (values - centre))
        drift = coefficients @ design
    field = np.zeros((3,) * len(shape), np.float32)
    field[tuple(np.transpose(powers))] = coefficients
    for basis in bases:
        field = np.tensordot(field, basis.astype(np.float32), (0, 1))
    limit = _MOST_SHADING * main_peak(values).width
    return np.clip(field, -limit, limit, out=field)


def compressed(values: np.ndarray) -> np.ndarray:
    """Linear near the peak and logarithmic far from it, where errors of scale matter more."""
    return 4 * np.arcsinh(values / 4)


def expanded(values: np.ndarray) -> np.ndarray:
    """The inverse of `compressed`."""
    return 4 * np.sinh(values / 4)


class Match(NamedTuple):
    """The peak by which to normalise a scan again, and the Hellinger mismatch that is left."""

    peak: Peak
    mismatch: float


def rematch(fixed: np.ndarray, moving: np.ndarray) -> Match:
    """Another scale for `moving`, if one fits the histogram of `fixed` clearly better.

    Both are samples, normalised by their main peaks. That fails where the scans have their tallest
    peak in different tissues, or differ much in noise.
    """
    edges = expanded(np.linspace(-20, 20, 81))
    target = _root_shares(np.sort(fixed), edges)
    ordered = np.sort(moving)

    def mismatch(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
        moved = centres[..., np.newaxis] + widths[..., np.newaxis] * edges
        return 1 - _root_shares(ordered, moved) @ target

    unchanged = Match(Peak(0.0, 1.0), float(mismatch(np.zeros(1), np.ones(1))[0]))
    if unchanged.mismatch < _CLOSE_ENOUGH:
        return unchanged
    centres = np.append(ordered[np.linspace(0, ordered.size - 1, 19).astype(int)], 0)
    widths = np.geomspace(1 / 10, 10, 25)
    for _ in range(2):
        grid = np.meshgrid(centres, widths)
        mismatches = mismatch(*grid)
        centre, width = (float(axis.flat[np.argmin(mismatches)]) for axis in grid)
        centres = centre + width * np.linspace(-0.6, 0.6, 9)
        widths = width * np.geomspace(0.85, 1 / 0.85, 9)
    best = Match(Peak(centre, width), float(mismatches.min()))
    return best if best.mismatch < _CLEARLY_BETTER * unchanged.mismatch else unchanged


def _root_shares(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Of a blurred histogram, so that where the tissues lie counts more than their noise."""
    below = np.searchsorted(ordered, edges.astype(ordered.dtype)) / ordered.size
    shares = np.diff(below, prepend=0, append=1)
    return np.sqrt(blur(shares, [0] * (shares.ndim - 1) + [1.5]))
