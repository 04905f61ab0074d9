"""Which part of an image shows the specimen, so that statistics can ignore the rest.

Padding, such as an unscanned tile, is a patch of exact zeros. Bare glass, an empty well and the
background far from any object are blank: their band-pass contrast is far below the object's.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.view import View
from napari_coseg.image.features import Features, smooth
from napari_coseg.image.shapes import filled

_PATCH = 15  # pixels along the side of the smallest patch of padding
_SCALE = 2  # of the features, at which contrast is measured
_REACH = 16  # pixels around any contrast that count as specimen, at least
_FAINTEST = 1 / 5  # of the painted object's contrast, at the same exposure
_DIMMEST = 1 / 3  # exposure, unless the background is dimmer too
_ABOVE_NOISE = 3  # about twice what white noise reaches


def padding(view: View) -> np.ndarray:
    """The patches in which all channels are zero."""
    zeros = ~view.values[: view.channels].any(axis=0)
    if not zeros.any():
        return zeros
    size = (*[1] * (zeros.ndim - 2), _PATCH, _PATCH)
    return ndimage.maximum_filter(ndimage.minimum_filter(zeros, size), size)


def without_padding(view: View) -> View:
    mask = view.mask & ~padding(view)
    return view if np.array_equal(mask, view.mask) or not mask.any() else replace(view, mask=mask)


class Contrast(NamedTuple):
    """An image's band-pass contrast where it is strong, its noise, and its median brightness."""

    strong: float
    noise: float
    level: float
    painted: float = 0.0  # the contrast around an example's object strokes

    def least_in(self, other: Contrast) -> float:
        """The contrast below which another image cannot be showing this example's object."""
        strong, noise, level = (abs(b / a) if a else 0.0 for a, b in zip(self[:3], other))
        exposure = max(min(strong, noise), _DIMMEST * min(level, 1))
        by_noise = min(self.painted * noise / 2, _ABOVE_NOISE * other.noise)
        return float(max(_FAINTEST * self.painted * exposure, by_noise))


class ContrastMap:
    """The greatest difference of Gaussians, in any plane, within reach of each cell."""

    def __init__(self, view: View, features: Features, thickness: float) -> None:
        self._view, self._features = view, features
        spacing = features.spacing(_SCALE)
        widths = [2 * 2**_SCALE / step for step in spacing]
        bands = [np.abs(plane - smooth(plane, widths)) for plane in features.planes(_SCALE)]
        window = [2 * round(max(_REACH, 2 * thickness) / step) + 1 for step in spacing]
        self._cells = ndimage.maximum_filter(np.max(bands, axis=0), window)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._cells[*self._features.cells_at(points, _SCALE)]

    def summary(self) -> Contrast:
        points = self._view.points
        finest = self._features.levels[0][:, *points]
        laplacian = np.abs(finest[-3] + finest[-2])
        noise = np.median(laplacian[laplacian > 0]) if laplacian.any() else 0
        strong = np.quantile(self.at(points), 0.9)
        return Contrast(float(strong), float(noise), float(np.median(finest[0])))

    def specimen(self, least: float, solid: bool = False) -> np.ndarray:
        """The pixels near a contrast of `least`; if `solid`, also those that they enclose."""
        cells = self._cells >= least
        if cells.all():
            return self._view.mask
        shares = self._features.expand(filled(cells) if solid else cells, _SCALE)
        return self._view.mask & (shares > 0.5)
