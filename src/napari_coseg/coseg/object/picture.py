"""What the colour model and the paper's preset need of two images: one scale, and a coarse grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.view import View
from napari_coseg.image.intensity import match_intensity
from napari_coseg.image.sampling import Lattice, cell_width
from napari_coseg.image.shapes import filled

_CELLS = {2: 8_000, 3: 64_000}  # at most, by the number of dimensions
_FEWEST_CELLS, _CELL_PIXELS = 2_500, 12  # small images have smaller cells, down to single pixels
_OTHER_UNITS = 4  # magnitudes further apart than this cannot be one object under two lights
_TAIL = 0.1  # percent of the pixels, at each end, that may fall outside 0..1


def on_common_scale(views: Sequence[View]) -> list[View]:
    """Two images from about 0 to 1, with equal colours equal. Each feature has its own scale."""
    channels, planes = views[0].channels, len(views[0].values)
    scaled = [np.empty(view.values.shape, np.float32) for view in views]
    for group in slice(channels), *(slice(n, n + 1) for n in range(channels, planes)):
        fixed, moving = (view.values[group, *view.points].astype(float) for view in views)
        # Photographs differ by more than exposure, so in like units a gain must clearly be better.
        small, large = sorted(np.abs(each).max() for each in (fixed, moving))
        exposure = match_intensity(moving, fixed, 0.5 if large < _OTHER_UNITS * small else 0)
        both = np.concatenate([fixed, exposure(moving)], axis=1)
        low, high = np.percentile(both, [_TAIL, 100 - _TAIL], axis=1)
        # Channels keep their proportions, except that none spans less than half of the scale.
        widest = np.max(high - low) or np.ptp(views[0].filled[group]) or 1.0
        spans = np.where(high > low, np.minimum(widest, 2 * (high - low)), widest)
        for out, values in zip(scaled, (views[0].filled[group], exposure(views[1].filled[group]))):
            for plane, own, start, span in zip(out[group], values, low.tolist(), spans.tolist()):
                np.clip((own - start) / span, -1, 2, out=plane)  # hot pixels must set no scale
    return [replace(view, values=values) for view, values in zip(views, scaled)]


def coarse_grid(view: View) -> Lattice:
    """A few thousand cells, on which colour models are refitted cheaply."""
    shape, spacing = view.mask.shape, view.spacing
    count = np.clip(view.mask.size / _CELL_PIXELS, _FEWEST_CELLS, _CELLS[len(shape)])
    width = (view.mask.size * math.prod(spacing) / count) ** (1 / len(shape))
    return Lattice(shape, spacing, cell_width(spacing, width))


def rim(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The mask's outer layer, but not the top and bottom of a thin stack, which objects cross."""
    sides = np.multiply(mask.shape, spacing)
    reach = max(1, round(mask.size ** (1 / mask.ndim) / 45))
    size = np.where((3 * sides >= sides.max()) | (mask.ndim < 3), 2 * reach + 1, 1)
    return mask & ~ndimage.minimum_filter(filled(mask), tuple(size), mode="constant")


def centrality(shape: Sequence[int]) -> np.ndarray:
    """A Gaussian that is 1 in the middle, and 0.14 at the middle of each side."""
    axes = np.ix_(*((np.arange(n) + 0.5) / n - 0.5 for n in shape))
    return np.exp(-8 * sum(axis**2 for axis in axes))


def gradient_magnitude(view: View) -> np.ndarray:
    """Of the brightness, by forward differences."""
    image = view.brightness
    steps = (np.diff(image, axis=a, append=image.take([-1], a)) for a in range(image.ndim))
    return np.sqrt(sum((step / size) ** 2 for step, size in zip(steps, view.spacing)))
