"""Learning one set of classes, and each scan's shading, from a sample of the pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.image.noise import local_mean, mean_taps, noise_level, shot_noise
from napari_coseg.image.shapes import Spacing
from napari_coseg.tools.classify import classes as mixture
from napari_coseg.tools.classify import shading
from napari_coseg.tools.classify.classes import Classes
from napari_coseg.tools.classify.options import ClassifyOptions

_SAMPLE = 24_000
_STROKE_SAMPLE = 4_000  # for each class
_SHADING_ROUNDS = 15
_SETTLED = 0.002  # the share of pixels that still change class
_LEAST_VARIANCE_LEFT = 0.2  # a field that explains more than the rest is the picture itself
_BLACK = 0.15  # of the brightest class
_WIDEST_MEAN = 2.0
_BELIEVED = 1.5  # noise deviations from the local mean
_ALL_NOISE = 1.25


@dataclass(frozen=True, eq=False)
class Region:
    """The box around one scan's mask. `strokes` hold class indices, and -1 where unpainted."""

    values: np.ndarray
    mask: np.ndarray
    spacing: Spacing
    strokes: np.ndarray | None
    shaded: bool  # whether its brightness can drift across the image

    def positions(self, pixels: np.ndarray) -> np.ndarray:
        """Coordinates from -1 to 1 of flat indices."""
        indices = np.unravel_index(pixels, self.mask.shape)
        return np.array([(2 * i + 1) / n - 1 for i, n in zip(indices, self.mask.shape)])


class Sample:
    """Some pixels of a region. `calm` holds their values, smoothed enough to group them.

    `smooth` holds each whole channel, smoothed as much if that erases nothing but noise.
    """

    def __init__(self, region: Region, count: int) -> None:
        self.region = region
        pixels = _draw(np.flatnonzero(region.mask), _SAMPLE)
        self.strokes = np.full(pixels.size, -1)
        if region.strokes is not None:
            drawn = [
                _draw(np.flatnonzero(region.strokes == k), _STROKE_SAMPLE) for k in range(count)
            ]
            self.strokes = np.concatenate([self.strokes, *(region.strokes.flat[d] for d in drawn)])
            pixels = np.concatenate([pixels, *drawn])
        self.positions = region.positions(pixels)
        around = _neighbours(pixels, region.mask)
        self.values = region.values.reshape(len(region.values), -1)[:, pixels].astype(float)
        self.noise = np.empty(len(self.values))
        self.smooth: list[np.ndarray] = []
        self.calm = np.empty_like(self.values)
        self.roughness = np.zeros(pixels.size)
        for index, (channel, values, calm) in enumerate(zip(region.values, self.values, self.calm)):
            noise = least = noise_level(channel, region.spacing, region.mask)
            if shot := shot_noise(channel, region.spacing, region.mask):
                noise = max(least, float(np.sqrt(np.mean(shot.deviation(values) ** 2))))
            self.noise[index] = noise
            width = _calming_width(noise, values.std(), count, channel.ndim)
            smooth = local_mean(channel, width, region.spacing, region.mask) if width else channel
            own, others = smooth.ravel()[pixels], smooth.ravel()[around]
            coarse = width and _is_all_noise(values - own, noise, width, region.spacing)
            self.smooth.append(smooth if coarse else channel)
            # A lone hot pixel must not get a class of its own.
            calm[:] = own.clip(others.min(axis=0), others.max(axis=0))
            values[:] = values.clip(calm - 6 * least, calm + 6 * least)
            self.roughness += np.abs(others - own).sum(axis=0) / (calm.std() or 1.0)
        self.field = np.zeros((len(self.noise), len(shading.field_terms(self.positions))))

    def gain(self, positions: np.ndarray) -> np.ndarray:
        """Each channel's shading at `positions`: 1 on average."""
        mean = shading.field_terms(self.positions).mean(axis=1, keepdims=True)
        return np.exp(self.field @ shading.field_terms(positions) - self.field @ mean)


@dataclass(frozen=True, eq=False)
class Model:
    """Classes of values that were freed of shading, less `centre` and over `scale`."""

    classes: Classes
    centre: np.ndarray
    scale: np.ndarray

    def standardised(self, sample: Sample, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels' values and smooth values. Noise's long tails, which make specks, are cut."""
        region = sample.region
        smooth = np.array([channel.ravel()[pixels] for channel in sample.smooth])
        reach = _BELIEVED * sample.noise[:, np.newaxis]
        values = region.values.reshape(len(smooth), -1)[:, pixels]
        both = np.array([values.clip(smooth - reach, smooth + reach), smooth])
        if sample.field.any():
            both = both / sample.gain(region.positions(pixels))
        values, smooth = ((both - self.centre) / self.scale).clip(-1e4, 1e4)
        return values, smooth


def learn(samples: list[Sample], count: int, options: ClassifyOptions, progress: Progress) -> Model:
    """The classes, in the order of their strokes or else in any. Sets the samples' fields."""
    raw = np.hstack([sample.calm for sample in samples])
    centre, scale = raw.mean(axis=1, keepdims=True), raw.std(axis=1, keepdims=True)
    scale[scale == 0] = 1
    strokes = np.concatenate([sample.strokes for sample in samples])
    roughness = np.concatenate([sample.roughness for sample in samples])
    painted = strokes >= 0

    def pooled(name: str) -> np.ndarray:
        parts = [getattr(sample, name) / sample.gain(sample.positions) for sample in samples]
        return (np.hstack(parts) - centre) / scale

    def fit(before: Classes | None) -> tuple[Classes, np.ndarray]:
        calm = pooled("calm")
        if painted.any():
            values = pooled("values")[:, painted]
            found = mixture.describe(values, strokes[painted], count, options.distribution)
            found = replace(found, shares=np.full(count, 1 / count))
        elif before is None:
            found = mixture.find_classes(calm, count, progress)
        else:
            found = mixture.refine(calm, before.centres, progress)
        return found, found.costs(calm).argmin(axis=0)

    if not painted.any() and (distinct := np.unique(raw, axis=1).shape[1]) < count:
        raise InputError(
            f"The pixels to classify hold {distinct} distinct values, too few for {count} classes. "
            "Ask for fewer classes, or give a larger mask."
        )
    classes, members = unshaded = fit(None)
    shaded = any(sample.region.shaded for sample in samples)
    if options.correct_bias and shaded and not _is_dark_field(raw, members):
        for done in range(_SHADING_ROUNDS):
            progress.report(done / _SHADING_ROUNDS, "Correcting shading")
            _update_fields(samples, members, mixture.purest(members, roughness))
            before, (classes, members) = members, fit(classes)
            if np.mean(before != members) < _SETTLED:
                break
        if pooled("calm").var(axis=1).mean() < _LEAST_VARIANCE_LEFT:
            classes, members = unshaded
            for sample in samples:
                sample.field[:] = 0
    if not painted.any():
        pure = mixture.purest(members, roughness)
        classes = mixture.describe(pooled("values"), members, count, options.distribution)
        classes = mixture.recentred(classes, pooled("calm")[:, pure], members[pure])
    return Model(classes, centre, scale)


def _is_dark_field(values: np.ndarray, members: np.ndarray) -> bool:
    """Objects on black show no shading: the black has only glare, and they differ by nature."""
    sizes = np.bincount(members)
    brightness = np.bincount(members, values.sum(axis=0)) / sizes.clip(min=1)
    return bool(sizes[brightness < _BLACK * brightness.max()].sum() > members.size / 2)


def _update_fields(samples: list[Sample], members: np.ndarray, pure: np.ndarray) -> None:
    ends = np.cumsum([sample.roughness.size for sample in samples])
    for sample, own, kept in zip(samples, np.split(members, ends), np.split(pure, ends)):
        if sample.region.shaded:
            values, positions = sample.calm[:, kept], sample.positions[:, kept]
            for field, channel, gain in zip(sample.field, values, sample.gain(positions)):
                field[:] = shading.fit_field(channel, channel / gain, own[kept], positions)


def _is_all_noise(removed: np.ndarray, noise: float, width: float, spacing: Spacing) -> bool:
    """Whether a local mean removed no more than it would from noise alone: no thin lines, say."""
    taps = [mean_taps(width, spacing, axis) for axis in range(len(spacing))]
    share = 1 - 2 * math.prod(map(max, taps)) + math.prod(each @ each for each in taps)
    return bool(np.mean((removed / noise) ** 2) < _ALL_NOISE * share)


def _draw(pixels: np.ndarray, most: int) -> np.ndarray:
    if pixels.size <= most:
        return pixels
    return np.sort(np.random.default_rng(0).choice(pixels, most, replace=False))


def _neighbours(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each pixel's face neighbours. The pixel itself stands in for those outside `mask`."""
    indices = np.array(np.unravel_index(pixels, mask.shape))
    steps = np.eye(mask.ndim, dtype=int)[..., np.newaxis]
    moved = [indices + step for step in (*steps, *-steps)]
    around = np.array([np.ravel_multi_index(tuple(m), mask.shape, "clip") for m in moved])
    return np.where(mask.ravel()[around], around, pixels)


def _calming_width(noise: float, deviation: float, count: int, ndim: int) -> float:
    """The local mean that leaves evenly spaced classes six noise deviations apart, or 0."""
    gap = math.sqrt(12 * max(deviation**2 - noise**2, 0.1 * noise**2) / (count**2 - 1))
    if 6 * noise <= gap:
        return 0.0
    width = (6 * noise / gap) ** (2 / ndim) / (2 * math.sqrt(math.pi))
    return min(max(width, 0.5), _WIDEST_MEAN)
