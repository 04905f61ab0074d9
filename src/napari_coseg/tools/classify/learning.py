"""Fitting one mixture, and each scan's bias field, to a sample of the pixels."""

from __future__ import annotations

import math

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.image.intensity import Shading, fit_shading
from napari_coseg.image.noise import local_mean, mean_taps, noise_level, shot_noise
from napari_coseg.image.sampling import sample_points
from napari_coseg.image.shapes import bounding_box
from napari_coseg.tools.classify.inputs import ClassInput
from napari_coseg.tools.classify.mixture import Mixture, fit_mixture, one_hot

_SAMPLE = 20_000
_SHADING_ROUNDS = 4
_SMALL_PART = 0.2  # of a length, a brightness or a variance
_CURVED = 0.1  # the deviation of a log field's quadratic part from which it is believed
_BELIEVED = 1.5  # noise deviations from the local mean
_ALL_NOISE = 1.25


class Region:
    """The box around one scan's mask, and a sample of its pixels.

    Attributes
    ----------
    values, smooth
        `(channels, *shape)`. `smooth` is a local mean wherever that erases nothing but noise, and
        `values` are held near it, since noise's long tails make specks.
    points
        The sample's indices, `(axes, n)`.
    raw, clustered
        The sample's values as they are, and averaged enough to part the classes.
    roughness
        The sample's differences from its neighbours, which are high where classes mix in a pixel.
    """

    def __init__(self, given: ClassInput, count: int) -> None:
        box, self.spacing = bounding_box(given.mask), given.subject.spacing
        self.mask = np.ascontiguousarray(given.mask[box])
        self.values = given.subject.values[:, *box].copy()
        self.points = np.array(sample_points(self.mask, _SAMPLE))
        self.raw = self.values[:, *self.points].astype(float)
        self.smooth, self.clustered = self.values.copy(), self.raw.copy()
        self.roughness = np.zeros(self.points.shape[1])
        self.noise = np.array([self._denoise(index, count) for index in range(len(self.values))])
        # Shading multiplies, so it needs a true zero; over a short way it looks like anatomy.
        wide = self.mask.sum() > _SMALL_PART**self.mask.ndim * given.mask.size
        self.shaded = wide and not given.is_ct and np.percentile(self.raw, 5) >= 0

    def _denoise(self, index: int, count: int) -> float:
        """Smooth one channel as far as `count` classes need, and give its noise's deviation."""
        channel, raw, where = self.values[index], self.raw[index], (self.spacing, self.mask)
        noise = least = noise_level(channel, *where)
        if shot := shot_noise(channel, *where):
            noise = max(least, float(np.sqrt(np.mean(shot.deviation(raw) ** 2))))
        # The local mean that leaves evenly spaced classes six noise deviations apart.
        gap = math.sqrt(12 * max(raw.var() - noise**2, 0) / (count**2 - 1))
        smooth = channel
        if 6 * noise > gap:
            width = (6 * noise / max(gap, noise / 2)) ** (2 / channel.ndim) / math.sqrt(4 * math.pi)
            smooth = local_mean(channel, width := min(max(width, 0.5), 2.0), *where)
            # From white noise of variance 1, a mean with weights w removes 1 - 2 w₀ + Σ w².
            taps = [mean_taps(width, self.spacing, axis) for axis in range(channel.ndim)]
            share = 1 - 2 * math.prod(map(max, taps)) + math.prod(each @ each for each in taps)
            if np.mean(((raw - smooth[*self.points]) / noise) ** 2) < _ALL_NOISE * share:
                self.smooth[index] = smooth
                channel.clip(smooth - _BELIEVED * noise, smooth + _BELIEVED * noise, out=channel)
        # A lone hot pixel must not get a class of its own.
        others = smooth.ravel()[_neighbours(self.points, self.mask)]
        self.clustered[index] = own = smooth[*self.points].clip(others.min(0), others.max(0))
        raw.clip(own - 6 * least, own + 6 * least, out=raw)
        self.roughness += np.abs(others - own).sum(axis=0) / (raw.std() or 1.0)
        return noise


def learn(regions: list[Region], count: int, unshade: bool, progress: Progress) -> Mixture:
    """The classes, in any order.

    The regions' values are divided by their bias fields, which are fitted in turn with the classes.
    """
    roughness = np.concatenate([region.roughness for region in regions])
    raw, given = (np.hstack([getattr(r, name) for r in regions]) for name in ("raw", "clustered"))
    centre, scale = given.mean(axis=1, keepdims=True), given.std(axis=1, keepdims=True)
    scale[scale == 0] = 1
    if (distinct := np.unique(given, axis=1).shape[1]) < count:
        raise InputError(
            f"The pixels to classify hold {distinct} distinct values, too few for {count} classes. "
            "Ask for fewer classes, or give a larger mask."
        )

    def fit(gains: np.ndarray, start: Mixture | None) -> tuple[Mixture, np.ndarray]:
        values = (given / gains - centre) / scale
        found = fit_mixture(values, count, progress, start)
        return found, found.costs(values).argmin(axis=0)

    gains = np.ones_like(given)
    mixture, members = unshaded = fit(gains, None)
    # Objects on black show no shading: the black has only glare, and they differ by nature.
    brightness = (mixture.means * scale.T + centre.T).sum(axis=1)
    dark_field = np.mean(brightness[members] < _SMALL_PART * brightness.max()) > 0.5
    if unshade and not dark_field and all(region.shaded for region in regions):
        ends = np.cumsum([region.roughness.size for region in regions])
        for done in range(_SHADING_ROUNDS):
            progress.report(done / _SHADING_ROUNDS, "Correcting shading")
            fields = list(map(_bias_fields, regions, np.split(_pure(members, roughness), ends)))
            logs = [[f.at(region.points) for f in own] for region, own in zip(regions, fields)]
            mixture, members = fit(gains := np.exp(np.hstack(logs)), mixture)
        if (given / gains / scale).var(axis=1).mean() < _SMALL_PART:  # the field is the picture
            (mixture, members), gains, fields = unshaded, np.ones_like(given), []
        for region, own in zip(regions, fields):
            region.values /= (gain := np.exp([field.on_grid() for field in own]))
            region.smooth /= gain
    # The averaged values part the classes, but understate their spread.
    mixture = Mixture.of((raw / gains - centre) / scale, one_hot(members, count))
    # Mixed pixels pull a mean towards the next class, but pure ones lie in thick parts only.
    values, pure = (given / gains - centre) / scale, _pure(members, roughness)
    for k in np.unique(members):
        mixture.means[k] = (mixture.means[k] + np.median(values[:, pure == k], axis=1)) / 2
    means, covariances = mixture.means * scale.T + centre.T, mixture.covariances * (scale @ scale.T)
    return Mixture(means, covariances, mixture.shares)


def _pure(members: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """`members` for the smoothest quarter of each class, and -1 for the partial-volume rest."""
    pure = np.full_like(members, -1)
    for k in np.unique(members):
        pure[(members == k) & (roughness <= np.percentile(roughness[members == k], 25))] = k
    return pure


def _bias_fields(region: Region, pure: np.ndarray) -> list[Shading]:
    """Each channel's log field: a plane unless clearly curved, as organs differ at their centre."""
    fields = []
    for values in region.clustered:
        used = (pure >= 0) & (values > 0)
        given = np.log(values[used]), region.points[:, used], region.mask.shape, pure[used]
        flat, curved = fit_shading(*given, 1), fit_shading(*given, 2)
        fields.append(curved if np.std(curved.at(given[1]) - flat.at(given[1])) > _CURVED else flat)
    return fields


def _neighbours(points: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The flat indices of face neighbours. A pixel itself stands in for those outside `mask`."""
    steps = np.eye(mask.ndim, dtype=int)[..., np.newaxis]
    moved = (tuple(points + step) for step in (*steps, *-steps))
    around = np.array([np.ravel_multi_index(each, mask.shape, "clip") for each in moved])
    return np.where(mask.ravel()[around], around, np.ravel_multi_index(tuple(points), mask.shape))
