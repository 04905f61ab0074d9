"""One scan as the `differences` task sees it: cropped to its tissue, normalised and sampled."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.filters import blur, masked_mean, smooth_within_edges
from napari_coseg.image.intensity import Peak, main_peak, shading

# Lengths are in the unit of `Appearance.spacing`: millimetres for a human scan.
_NOISE_WIDTH = 0.8
_TEXTURE_WIDTH = 2.0
_SAMPLE_DISTANCE = 2.0
_SAMPLE_FROM = {2: 8_000, 3: 120_000}  # pixels in the mask; a smaller one is used whole
_DEEP = 10.0
_STATISTICS_SAMPLES = 20_000
_EDGE = 2.5  # peak widths
_LEAST_WIDTH = 0.25  # of the peak's width before smoothing
_FLUID_RIM = 1.5  # samples
_FLUID_BELOW = 0.5  # of the way from the main peak to the background's level


class Lattice:
    """Every few pixels along each axis, the same ones when counted from the other end."""

    def __init__(self, shape: Sequence[int], spacing: Sequence[float], distance: float) -> None:
        strides = [max(round(distance / step + 1e-3), 1) for step in spacing]
        self._picked = [shapes.lattice(n, max(n // k, 2)) for n, k in zip(shape, strides)]
        self._nearest = [_nearest(n, picked) for n, picked in zip(shape, self._picked)]
        self.shape = tuple(map(len, self._picked))
        self.spacing = tuple(step * n / m for step, n, m in zip(spacing, shape, self.shape))

    def sample(self, image: np.ndarray) -> np.ndarray:
        """Leading axes, such as channels, are kept."""
        for axis, picked in enumerate(self._picked, -len(self.shape)):
            image = image.take(picked, axis)
        return image

    def spread(self, coarse: np.ndarray, box: tuple[slice, ...] = ()) -> np.ndarray:
        """Each pixel's nearest sample, on the whole grid or in a `box` of it."""
        for axis in reversed(range(coarse.ndim)):
            coarse = coarse.take(self._nearest[axis][box[axis] if box else ...], axis)
        return coarse

    def sample_strokes(self, seeds: np.ndarray) -> np.ndarray:
        """Like `sample`, but a thin stroke is not lost."""
        coarse = np.zeros(self.shape, seeds.dtype)
        points = np.nonzero(seeds)
        coarse[tuple(near[axis] for near, axis in zip(self._nearest, points))] = seeds[points]
        return coarse

    def blur(self, coarse: np.ndarray, width: float) -> np.ndarray:
        return blur(coarse, [width / step for step in self.spacing])


def _nearest(n: int, picked: np.ndarray) -> np.ndarray:
    """For each pixel, the nearest of `picked`. Ties go towards the middle."""
    middles = (picked[1:] + picked[:-1]) / 2
    return np.searchsorted(middles + 0.1 * np.sign(middles - (n - 1) / 2), np.arange(n))


@dataclass(frozen=True, eq=False)
class Appearance:
    """Arrays cover `box` of the scan; the `coarse_` ones and those after lie on `lattice`.

    Attributes
    ----------
    values
        `(channels, *shape)`, in widths of the main peak from its centre, and zero outside `mask`.
        The first `intensities` channels are the image's own; the rest are features.
    depth
        The distance to the mask's outline, or infinity where that is far.
    fluid
        Pixels nearly as dark as the background around the tissue, and their dark rim.
    peak_widths
        For each channel: one, until the scan is put on another's scale.
    is_field
        Whether it shows many objects on a plain background.
    points
        The indices of the pixels that serve for statistics.
    """

    box: tuple[slice, ...]
    mask: np.ndarray
    spacing: tuple[float, ...]
    values: np.ndarray
    intensities: int
    lattice: Lattice
    coarse_mask: np.ndarray
    coarse_values: np.ndarray
    depth: np.ndarray
    fluid: np.ndarray
    peak_widths: tuple[float, ...]
    is_field: bool
    points: np.ndarray

    @cached_property
    def occupancy(self) -> float:
        """The share of the mask that counts as content: of a field, only its objects.

        Histograms are compared relative to it, so a field with more of the same is not different.
        """
        if not self.is_field:
            return 1.0
        return max(float(np.mean(abs(self.coarse_values[:, self.coarse_mask]).max(0) > 1)), 1e-4)

    def samples(self, channel: int) -> np.ndarray:
        return self.values[channel][tuple(self.points)]

    def renormalised(self, peaks: Sequence[Peak]) -> Appearance:
        if all(peak == (0, 1) for peak in peaks):
            return self
        values = np.stack([(v - c) / w * self.mask for v, (c, w) in zip(self.values, peaks)])
        widths = tuple(1 / peak.width for peak in peaks)
        coarse = self.lattice.sample(values)
        return replace(self, values=values, coarse_values=coarse, peak_widths=widths)


def appearance(
    image: np.ndarray,
    features: np.ndarray | None,
    whole_mask: np.ndarray,
    spacing: tuple[float, ...],
    *,
    gradient: bool,
    texture: bool,
    shaded: bool,
    fields: Sequence[Peak | None],
    progress: Progress,
) -> Appearance:
    """Prepare an image and the user's `features`, both `(channels, *shape)`.

    `shaded` removes a smooth drift in brightness, such as an MR coil's, from the image.
    `fields` gives the scale of each channel that shows a field of objects.
    """
    box = shapes.bounding_box(whole_mask, margin=1)
    mask = np.ascontiguousarray(whole_mask[box])
    small = np.count_nonzero(mask) < _SAMPLE_FROM[mask.ndim]
    lattice = Lattice(mask.shape, spacing, 0 if small else _SAMPLE_DISTANCE)
    if not lattice.sample(mask).any():  # a mask so thin that it lies between the samples
        lattice = Lattice(mask.shape, spacing, 0)
    coarse_mask = lattice.sample(mask)
    points = _sample_points(mask)

    peaks = [main_peak(channel[box][tuple(points)]) for channel in image]

    def smoothed(channel: np.ndarray, peak: Peak) -> np.ndarray:
        progress.check()
        scaled = np.subtract(channel, peak.centre, dtype=np.float32)
        scaled /= peak.width
        return smooth_within_edges(scaled, mask, [_NOISE_WIDTH / s for s in spacing], _EDGE)

    def normalised(channel: np.ndarray, peak: Peak, shaded: bool = False) -> np.ndarray:
        smooth = smoothed(channel, peak)
        progress.check()
        if shaded:
            smooth -= shading(smooth[tuple(points)], points, mask.shape)
        centre, width = main_peak(smooth[tuple(points)])
        smooth -= centre
        smooth /= max(width, _LEAST_WIDTH)
        smooth *= mask
        return smooth

    channels = [
        normalised(channel[box], peak, shaded) if field is None else smoothed(channel[box], field)
        for channel, peak, field in zip(image, peaks, fields)
    ]
    extra = [] if features is None else [channel[box] for channel in features]
    if gradient:
        extra.append(_edge_strength(channels, mask, spacing))
    if texture:
        extra.append(_local_variation(image[:, *box], peaks, mask, spacing))
    channels += [normalised(channel, main_peak(channel[tuple(points)])) for channel in extra]
    values = channels[0][np.newaxis] if len(channels) == 1 else np.stack(channels)
    coarse = lattice.sample(values)
    falls = [_fall_to_background(*pair, whole_mask) for pair in zip(image, peaks)]
    # Only the channel that shows fluid best is asked: in T1, lesions are nearly as dark as fluid.
    best = int(np.argmax(falls))
    fluid = np.zeros(lattice.shape, bool)
    if falls[best] > 0:
        level = peaks[best].centre - max(_FLUID_BELOW * falls[best], 2) * peaks[best].width
        fluid = coarse_mask & (lattice.sample(image[best][box]) < level)
        beside = shapes.grown(fluid, lattice.spacing, _FLUID_RIM * min(lattice.spacing))
        fluid |= beside & (coarse[best] < -1)
    progress.check()
    depth = shapes.depth(shapes.filled(coarse_mask), lattice.spacing, _DEEP)
    widths = (1.0,) * len(values)
    return Appearance(
        box,
        mask,
        spacing,
        values,
        len(image),
        lattice,
        coarse_mask,
        coarse,
        depth,
        fluid,
        widths,
        any(fields),
        points,
    )


def _sample_points(mask: np.ndarray) -> np.ndarray:
    """Enough indices in `mask` for statistics, `(dimensions, n)`, that flips leave the same."""
    stride = math.ceil((np.count_nonzero(mask) / _STATISTICS_SAMPLES) ** (1 / mask.ndim) - 0.25)
    picked = [shapes.lattice(n, max(n // max(stride, 1), 2)) for n in mask.shape]
    inside = np.nonzero(mask[np.ix_(*picked)])
    if inside[0].size < _STATISTICS_SAMPLES / 20:  # a small or thin mask
        return np.array(np.nonzero(mask))
    return np.array([indices[chosen] for indices, chosen in zip(picked, inside)])


def _fall_to_background(channel: np.ndarray, peak: Peak, mask: np.ndarray) -> float:
    """How much darker than the main peak it is around the tissue, in peak widths."""
    outside = shapes.sample(channel, 4_000)[~shapes.sample(mask, 4_000)]
    return (peak.centre - float(np.percentile(outside, 10))) / peak.width if outside.size else 0.0


def _edge_strength(
    channels: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...]
) -> np.ndarray:
    squares = np.zeros(mask.shape, np.float32)
    for channel, (axis, step) in ((c, a) for c in channels for a in enumerate(spacing)):
        if mask.shape[axis] > 1:
            squares += np.gradient(channel, step, axis=axis) ** 2
    return np.log(masked_mean(squares, mask, [1 / step for step in spacing]) + 0.01)


def _local_variation(
    image: np.ndarray, peaks: Sequence[Peak], mask: np.ndarray, spacing: tuple[float, ...]
) -> np.ndarray:
    widths = [_TEXTURE_WIDTH / step for step in spacing]
    variance = np.zeros(mask.shape, np.float32)
    for channel, (centre, width) in zip(image, peaks):
        scaled = (channel - np.float32(centre)) / np.float32(width)
        detail = scaled - masked_mean(scaled, mask, [each / 2 for each in widths])
        variance += masked_mean(detail**2, mask, widths)
    return np.log(variance + 0.01)
