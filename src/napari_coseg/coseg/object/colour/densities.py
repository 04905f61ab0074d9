"""Kernel density estimates of colours, on a codebook that two images share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.sampling import sample

_ENTRIES, _SAMPLES = 512, 8_000
_WIDTH = 0.02  # of the Gaussian kernel, on a scale from 0 to 1
_TAIL_WIDTH, _TAIL_HEIGHT = 2.5, 0.02  # a wider second kernel reaches colours under other light
_MOST_EVIDENCE = 2.5  # so that no colour alone overrules position and outline
LEAST_DENSITY = 1e-4


class Densities:
    """For `(channels, *shape)` images. `entries` holds each one's codebook entry at every pixel.

    The kernel is a Gaussian of `width`, or by default one with a long tail that suits the colours.
    """

    def __init__(
        self,
        images: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
        progress: Progress,
        width: float | None = None,
    ) -> None:
        samples = [sample(image, mask, _SAMPLES) for image, mask in zip(images, masks)]
        palette = Codebook.fit(np.concatenate(samples, axis=1), _ENTRIES)
        self.entries = [palette.entries(image, progress) for image in images]
        squares, tail = palette.squared_distances(), 0 if width else _TAIL_HEIGHT
        # With many channels or much noise the entries lie far apart, and the kernel must span that.
        apart = np.median(np.sort(squares)[:, 1]) if len(squares) > _ENTRIES // 2 else 0
        width = width or max(_WIDTH, float(np.sqrt(apart)) / 2)
        near, far = (np.maximum(-0.5 * squares / w**2, -30) for w in (width, width * _TAIL_WIDTH))
        self._kernel = np.exp(near) + tail * np.exp(far)

    def histogram(self, index: int, weights: np.ndarray) -> np.ndarray:
        """Of one image's pixels, counted with `weights`. It sums to 1, or to 0."""
        used = weights > 0
        return mix((1, np.bincount(self.entries[index][used], weights[used], len(self._kernel))))

    def density(self, histogram: np.ndarray) -> np.ndarray:
        """At each entry."""
        return self._kernel @ histogram.astype(np.float32) + LEAST_DENSITY

    def costs(self, foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
        """D for each entry, from two histograms: the log of their densities' ratio."""
        ratio = np.log(self.density(background) / self.density(foreground))
        return ratio.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)


def mix(*parts: tuple[float, np.ndarray]) -> np.ndarray:
    """The weighted mean of histograms. Empty ones have no say."""
    total = np.sum([weight * histogram for weight, histogram in parts], axis=0)
    return total / (total.sum() or 1.0)
