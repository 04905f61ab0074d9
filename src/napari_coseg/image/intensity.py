"""Intensity normalisation: a histogram's main peak, the shading fit and the intensity matcher."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from napari_coseg.image.filters import blur

_PEAK_BINS = 256
_FWHM = 2.355
_SHADING_ROUNDS = 10
_MOST_SHADING = 4  # peak widths
_MATCH_BINS = 256
_NEAR_GAIN = 0.25  # as a logarithm
_SAME_SHAPE = 0.95  # as a Bhattacharyya coefficient, like the next two
_SLIGHT = 0.003
_CLEAR = 0.15


class Peak(NamedTuple):
    centre: float
    width: float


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


class Shading(NamedTuple):
    """An additive bias field on a grid: Legendre `coefficients`, with an axis for each of its."""

    coefficients: np.ndarray
    shape: tuple[int, ...]
    limit: float = np.inf

    def at(self, points: np.ndarray) -> np.ndarray:
        """The field at the indices `points`, `(dimensions, n)`."""
        powers = np.argwhere(self.coefficients)
        field = self.coefficients[*powers.T] @ _polynomials(points, self.shape, powers)
        return np.clip(field, -self.limit, self.limit)

    def on_grid(self) -> np.ndarray:
        field = self.coefficients.astype(np.float32)
        for n in self.shape:
            basis = legvander(np.linspace(-1, 1, n), len(self.coefficients) - 1)
            field = np.tensordot(field, basis.astype(np.float32), (0, 1))
        return np.clip(field, -self.limit, self.limit, out=field)


def fit_shading(
    values: np.ndarray,
    points: np.ndarray,
    shape: Sequence[int],
    classes: np.ndarray | None = None,
    degree: int = 2,
) -> Shading:
    """Fit a polynomial bias field f, of mean zero, to samples at the indices `(dimensions, n)`.

    The model is value = centre[class] + f(point), fitted by iteratively reweighted least squares.
    A sample weighs exp(-z² / 2) / width², z being its distance from its class's main peak in peak
    widths, so lesions and other tissues do not count. For a field that multiplies, pass
    logarithms; for that between two aligned images, their log ratio.
    """
    orders = itertools.product(range(degree + 1), repeat=len(shape))
    powers = np.array([p for p in orders if sum(p) <= degree])
    design = _polynomials(points, shape, powers)[1:]
    groups = [slice(None)] if classes is None else [classes == c for c in np.unique(classes)]
    parts = [(values[group], design[:, group]) for group in groups]
    fitted = np.zeros(len(design))
    for _ in range(_SHADING_ROUNDS):
        normal, target, total = np.zeros((len(design),) * 2), np.zeros(len(design)), 0.0
        for own, terms in parts:
            corrected = own - fitted @ terms
            centre, width = main_peak(corrected)
            weights = np.exp(-0.5 * ((corrected - centre) / width) ** 2) / width**2
            centred = terms - (terms @ weights / (weights.sum() + 1e-300))[:, np.newaxis]
            normal += centred * weights @ centred.T
            target += centred * weights @ (own - centre)
            total += (1e-4 * own.size + 1) / width**2
        # The ridge keeps the fit flat where the peak's tissue gives it no support.
        fitted[:] = np.linalg.solve(normal + total * np.eye(len(design)), target)
    coefficients = np.zeros((degree + 1,) * len(shape))
    coefficients[*powers.T] = -(fitted @ design).mean(), *fitted
    limit = _MOST_SHADING * max(main_peak(own).width for own, _ in parts)
    return Shading(coefficients, tuple(shape), limit)


def _polynomials(points: np.ndarray, shape: Sequence[int], powers: np.ndarray) -> np.ndarray:
    """Each product of Legendre polynomials in `powers` at `points`: `(terms, n)`."""
    terms = np.ones((len(powers), points.shape[1]))
    for indices, n, own in zip(points, shape, powers.T):
        terms *= legvander(2 * indices / max(n - 1, 1) - 1, own.max(initial=0)).T[own]
    return terms


def compressed(values: np.ndarray) -> np.ndarray:
    """Linear near the peak and logarithmic far from it, where errors of scale matter more."""
    return 4 * np.arcsinh(values / 4)


class LinearMap(NamedTuple):
    """gain × value + offset."""

    gain: float = 1.0
    offset: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values * self.gain + self.offset

    @property
    def inverse(self) -> LinearMap:
        return LinearMap(1 / self.gain, -self.offset / self.gain)


def quantile_maps(moving: np.ndarray, fixed: np.ndarray) -> list[LinearMap]:
    """The maps under which two samples agree in their bulk, in their tails, and by gain alone."""
    ours, theirs = (np.percentile(each, [2, 10, 90, 98]).tolist() for each in (moving, fixed))
    maps = []
    for low, high in ((1, 2), (0, 3)):
        if ours[high] > ours[low] and theirs[high] > theirs[low]:
            gain = (theirs[high] - theirs[low]) / (ours[high] - ours[low])
            maps.append(LinearMap(gain, theirs[low] - gain * ours[low]))
    if maps and min(ours[2], theirs[2]) > 0:
        maps.append(LinearMap(theirs[2] / ours[2]))
    return maps


def match_intensity(moving: np.ndarray, fixed: np.ndarray, margin: float = _SLIGHT) -> LinearMap:
    """The linear map that gives the sample `moving` the histogram most like that of `fixed`.

    Samples are `(n,)`, or `(channels, n)` for one map that serves all channels. Likeness is the
    Bhattacharyya coefficient of the least alike channel. Images may hold their tissues in other
    proportions, so a simpler map is preferred: the identity stands unless another beats it by
    `margin`, and a large gain or an offset must make the histograms nearly equal, or gain much.
    """
    guesses = quantile_maps(moving, fixed)
    if not guesses:
        return LinearMap()
    moving, fixed = (np.sort(np.atleast_2d(each).astype(float)) for each in (moving, fixed))
    low, bottom, top, high = np.quantile(fixed, [0.002, 0.1, 0.9, 0.998])
    edges = np.linspace(low - (top - bottom), high + (top - bottom), _MATCH_BINS + 1)

    def roots(ordered: np.ndarray, maps: Sequence[LinearMap]) -> np.ndarray:
        gains, offsets = np.transpose(maps)[..., np.newaxis]
        below = np.array([row.searchsorted((edges - offsets) / gains) for row in ordered])
        return np.sqrt(blur(np.diff(below) / ordered.shape[1], [0, 0, 2]))

    maps = [LinearMap(), *guesses]
    if not guesses[-1].offset:
        maps += [LinearMap(guesses[-1].gain * f) for f in np.geomspace(0.5, 2, 141).tolist()]
    overlaps = (roots(moving, maps) * roots(fixed, maps[:1])).sum(axis=-1).min(axis=0)
    gains, offsets = np.transpose(maps)
    # With an offset nearly anything can be made to overlap, so only the same shape is convincing.
    costs = np.where(offsets != 0, 2 * _CLEAR, _CLEAR * (abs(np.log(gains)) > _NEAR_GAIN))
    if overlaps[1 : len(guesses) + 1].max() > _SAME_SHAPE:
        costs = _SLIGHT * (offsets != 0)
    costs[0] = -margin
    return maps[int(np.argmax(overlaps - costs))]
