"""The denoising energy of one channel: its exact minimum, and the choice of its settings."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, face_offsets
from napari_coseg.image.noise import local_mean, mean_taps
from napari_coseg.image.shapes import Spacing
from napari_coseg.multilabel.costs import DistanceCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.methods import minimize_energy
from napari_coseg.multilabel.priors import Prior, make_prior
from napari_coseg.multilabel.solution import Labelling
from napari_coseg.tools.denoising.options import MOST_LEVELS, DenoiseOptions
from napari_coseg.tools.denoising.weights import axis_count, median_step, noise_step, noise_weights

_USUAL_LEVELS = 256
_STEPS_PER_NOISE = 4
_OUTLIER_WEIGHT = 0.9  # shared among the axes; below 1, lines one pixel wide survive
_WIDTHS = 0.5 * 2 ** (np.arange(16) / 3)  # of the trend, in pixels
_SMOOTH = 0.18  # of the noise's variance; a Gaussian mean that errs by more makes no trend
_SLOPING = 1.3  # times the median step of noise alone; flat parts with edges stay under 1.25
_BLURRED_EDGES = 20  # edges that a mean has blurred look like slopes, and show in its error
_TRIAL_PIXELS = 2**16


class Levels(NamedTuple):
    """Label l stands for the value `low + l * step`."""

    low: float
    step: float
    number: int


@dataclass(frozen=True)
class NoisyChannel:
    """`deviation` is the noise's, for all pixels or each; `noise` is its root mean square.

    `photon` is the value that one photon adds, or 0 if the noise does not grow with brightness.
    """

    values: np.ndarray
    spacing: Spacing
    mask: np.ndarray | None
    noise: float
    deviation: Any
    photon: float
    options: DenoiseOptions

    def solve(
        self, width: float, weight: float, progress: Progress, whole: bool = False
    ) -> tuple[np.ndarray, Labelling]:
        """The x that minimises ½ Σ (x - value)² + weight Σ w_pq V(r_p - r_q); `whole` numbers.

        r is x less a Gaussian mean of `width`, if not 0, so that slopes do not become stairs.
        """
        values, spacing, mask, options = self.values, self.spacing, self.mask, self.options
        fineness = self.noise / (4 if self.photon else 1)
        levels = _levels(values, whole and not self.photon, fineness, options)
        base: Any = levels.low
        if width:
            trend = local_mean(values - levels.low, width, spacing, mask).astype(float)
            base = levels.low + trend - levels.number // 2 * levels.step
        target = (values - base) / levels.step
        beyond = (target < -0.5) | (target > levels.number - 0.5)
        target.clip(-levels.number, 2 * levels.number, out=target)
        weights: list[Any] = [_OUTLIER_WEIGHT / axis_count(spacing)] * values.ndim
        if squared := options.distribution == "gaussian":
            # In the dark, the noise is rare whole photons, which its deviation understates.
            reach = np.hypot(self.deviation, self.photon / 2) / levels.step
            weights = noise_weights(target, reach, spacing, mask, options.protect_edges)
        edges = [
            Edges(offset, each * (weight * options.strength * min(spacing) / step))
            for offset, each, step in zip(face_offsets(values.ndim), weights, spacing)
        ]
        energy = LabelEnergy(
            DistanceCosts(target, squared),
            GridGraph(values.shape, edges, mask),
            _prior(options.prior, levels.number, self.noise / levels.step),
        )
        result = minimize_energy(energy, "auto", options.engine, progress)
        cleaned = (base + levels.step * result.labels).clip(values.min(), values.max())
        # A value too far out for any level stays, unless it was removed as an outlier.
        kept = beyond & ((result.labels == 0) | (result.labels == levels.number - 1))
        return np.where(kept, values, np.rint(cleaned) if whole else cleaned), result

    def best_settings(self, progress: Progress) -> tuple[float, float]:
        """The `width` and `weight` for `solve`. A trend suits a picture that mostly slopes."""
        if self.photon:
            return self._noisiest_part()._settings_by_trial(progress)
        index, risk, mean = self._best_mean(3, _SMOOTH, progress)
        slopes = (
            median_step(np.diff(mean, axis=axis), axis, self.mask)
            / noise_step(_WIDTHS[index], self.spacing, axis)
            for axis in range(mean.ndim)
        )
        if risk < _SMOOTH and fmean(slopes) >= _SLOPING + _BLURRED_EDGES * max(risk, 0) ** 2:
            return _WIDTHS[index + 1], 1.0  # wider, since the cut adds back some detail
        return 0.0, 1.0

    def _best_mean(
        self, first: int, least: float, stage: Progress
    ) -> tuple[int, float, np.ndarray]:
        """The index in `_WIDTHS`, error and values of the best Gaussian mean, in units of `noise`.

        Its error needs no clean image: Stein's unbiased risk estimate (SURE) of an answer x is
        mean((x - value)² + noise² (2 ∂x/∂value - 1)). The search ends when it is not below `least`.
        """
        centred = (self.values - self.values.mean()) / self.noise
        best, inside = (first, least, centred), ... if self.mask is None else self.mask
        for index, width in enumerate(_WIDTHS[first:-1], first):
            stage.check()
            mean = local_mean(centred, width, self.spacing, self.mask)
            own = math.prod(mean_taps(width, self.spacing, a).max() for a in range(mean.ndim))
            if not (risk := np.mean((centred - mean)[inside] ** 2) + 2 * own - 1) < best[1]:
                break
            best = index, risk, mean
        return best

    def _settings_by_trial(self, progress: Progress) -> tuple[float, float]:
        """By SURE, with ∂x/∂value from a small random nudge (Ramani, Blu and Unser 2008)."""
        values, inside = self.values, ... if self.mask is None else self.mask
        nudge = self.deviation * np.random.default_rng(0).choice([-1, 1], values.shape) / 3

        @cache
        def risk(width: float, weight: float) -> float:
            answer, nudged = (
                replace(self, values=each).solve(width, weight, progress.span(1.0, 1.0))[0]
                for each in (values, values + nudge)
            )
            return np.mean(((answer - values) ** 2 + 18 * nudge * (nudged - answer))[inside])

        wider = _WIDTHS[self._best_mean(0, np.inf, progress)[0] + 1]
        width = min((0.0, wider), key=lambda width: risk(width, 1.0))
        return width, min((2 / 3, 1.0, 3 / 2), key=lambda weight: risk(width, weight))

    def _noisiest_part(self) -> NoisyChannel:
        """A box for trials, where most of the error lies: the longest side is halved in turn."""
        variance = self.deviation**2 * (True if self.mask is None else self.mask)
        box = [slice(0, length) for length in variance.shape]
        while (part := variance[*box]).size > _TRIAL_PIXELS:
            axis, half = int(np.argmax(part.shape)), max(part.shape) // 2
            totals = np.cumsum(part.sum(axis=tuple({*range(part.ndim)} - {axis})))
            start = box[axis].start + 1 + int(np.argmax(totals[half:] - totals[:-half]))
            box[axis] = slice(start, start + half)
        mask, deviation = None if self.mask is None else self.mask[*box], self.deviation[*box]
        noise = float(np.sqrt(np.mean(deviation[... if mask is None else mask] ** 2)))
        plain = DenoiseOptions()
        return NoisyChannel(
            self.values[*box], self.spacing, mask, noise, deviation, self.photon, plain
        )


def _levels(values: np.ndarray, whole: bool, noise: float, options: DenoiseOptions) -> Levels:
    low, span = float(values.min()), float(np.ptp(values))
    if options.levels:
        number = max(min(options.levels, int(span) + 1) if whole else options.levels, 2)
        return Levels(low, span / (number - 1), number)
    step = min(span / (_USUAL_LEVELS - 1), noise / _STEPS_PER_NOISE or math.inf)
    if whole:
        step = max(math.floor(step), 1)
    high, reach = float(values.max()), step * (MOST_LEVELS - 1)
    if span > reach:
        low = max(low, min(float(np.median(values)) - reach / 2, high - reach))
        low = math.floor(low) if whole else low
    return Levels(low, step, min(math.floor((high - low) / step + 1e-6) + 1, MOST_LEVELS))


def _prior(name: str, count: int, noise: float) -> Prior:
    """Scaled to cost what the linear prior does for steps about as large as the noise."""
    if name == "linear":
        return make_prior(name, count)
    if name == "huber":
        bend = max(noise / 8, 1.0)
        return Prior.from_profile(make_prior(name, count, delta=bend).table[0] / bend)
    return Prior.from_profile(make_prior(name, count).table[0] / max(noise, 2.0))
