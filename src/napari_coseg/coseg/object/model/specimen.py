"""Which part of an image shows the specimen, so that statistics can ignore the rest.

Padding, such as an unscanned tile, is a patch of exact zeros. Bare glass, an empty well and the
background far from any object are blank: their band-pass contrast is far below the object's.
Debris and lettering are foreign: their contrast is far above it.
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
_FAINTEST = 0.2  # of the painted object's contrast, at the same exposure
_EMPTY = 0.3  # of that, which nothing in an empty field reaches
_FOREIGN = 2.0  # times an example's strongest contrast
_ABOVE_NOISE = 3.0  # about twice what white noise reaches


def padding(view: View) -> np.ndarray:
    """The patches in which all channels are zero."""
    zeros = np.asarray(~view.values[: view.channels].any(axis=0))
    if not zeros.any():
        return zeros
    size = (*[1] * (zeros.ndim - 2), _PATCH, _PATCH)
    return ndimage.maximum_filter(ndimage.minimum_filter(zeros, size), size)


def without_padding(view: View) -> View:
    mask = view.mask & ~padding(view)
    return view if np.array_equal(mask, view.mask) or not mask.any() else replace(view, mask=mask)


class Contrast(NamedTuple):
    """An image's strongest band-pass contrast, its noise, and a low quantile of its brightness."""

    strongest: float
    noise: float
    level: float
    painted: float = 0.0  # the contrast around an example's object strokes

    def ratios(self, other: Contrast) -> list[float]:
        """Three guesses at another image's exposure, relative to this one's."""
        return [abs(b / a) if a else 0.0 for a, b in zip(self[:3], other)]

    def expected_in(self, other: Contrast) -> tuple[float, float]:
        """The range of contrast in which another image can be showing this example's specimen."""
        strongest, noise, level = self.ratios(other)
        if other.strongest < _EMPTY * self.painted * min(level, 1):
            return np.inf, np.inf
        exposure = min(noise, level, strongest)
        by_noise = min(self.painted * noise / 2, _ABOVE_NOISE * other.noise)
        most = _FOREIGN * self.strongest * exposure or np.inf
        return max(_FAINTEST * self.painted * exposure, by_noise), most


class ContrastMap:
    """The greatest difference of Gaussians, in any plane, within reach of each cell."""

    def __init__(self, view: View, features: Features, thickness: float) -> None:
        self._view, self._features = view, features
        spacing = features.spacing(_SCALE)
        widths = [2 * 2**_SCALE / step for step in spacing]
        bands = [np.abs(plane - smooth(plane, widths)) for plane in features.planes(_SCALE)]
        self._window = [2 * round(max(_REACH, 2 * thickness) / step) + 1 for step in spacing]
        self._cells = ndimage.maximum_filter(np.max(bands, axis=0), self._window)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._cells[*self._features.cells_at(points, _SCALE)]

    def summary(self) -> Contrast:
        points = self._view.points
        finest = self._features.levels[0][:, *points]
        laplacian = np.abs(finest[-3] + finest[-2])
        noise = np.median(laplacian[laplacian > 0]) if laplacian.any() else 0
        return Contrast(
            float(self.at(points).max()), float(noise), float(np.quantile(finest[0], 0.1))
        )

    def extent(self, least: float) -> np.ndarray:
        """The pixels that are not blank: the closing of those with contrast, without its holes."""
        return self._at_pixels(filled(self._closed(least)))

    def typical(self, least: float, most: float) -> np.ndarray:
        """The pixels for statistics: near some contrast, and not near anything foreign."""
        near, core = self._cells >= least, ndimage.minimum_filter(self._closed(least), 7)
        foreign = ndimage.maximum_filter(self._cells > most, 7)
        if core.any():  # a blank far darker or brighter than the specimen is glass, ink or glare
            brightness = self._features.planes(_SCALE)[0]
            low, high = np.percentile(brightness[core], [10, 90])
            odd = ~self._closed(least) & (np.abs(brightness - (low + high) / 2) > high - low)
            foreign |= ndimage.maximum_filter(odd, np.add(self._window, 6))
        # If little else is there, what seemed foreign is the specimen under another exposure.
        rest = ~foreign & (self._cells >= 2 * least)
        return self._at_pixels(near & ~foreign if 2 * rest.sum() > np.prod(self._window) else near)

    def _closed(self, least: float) -> np.ndarray:
        return ndimage.minimum_filter(
            self._cells >= least, np.maximum(np.subtract(self._window, 2), 1)
        )

    def _at_pixels(self, cells: np.ndarray) -> np.ndarray:
        mask = self._view.mask
        return mask if cells.all() else mask & (self._features.expand(cells, _SCALE) > 0.5)
