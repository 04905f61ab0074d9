"""RBF-kernel densities of colours, for a pair of images."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.parameters import P
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.colours import sample


class Densities:
    """One palette for two `(channels, *shape)` images, and the kernel between its entries.

    Attributes
    ----------
    entries
        Each image's palette entries.
    """

    def __init__(
        self,
        images: Sequence[np.ndarray],
        masks: Sequence[np.ndarray | None],
        width: float,
        progress: Progress,
    ) -> None:
        samples = np.concatenate([sample(*pair) for pair in zip(images, masks)], axis=1)
        self.palette = Codebook.fit(samples, P.density_entries)
        self.entries = [self.palette.entries(image, progress) for image in images]
        distances = self.palette.squared_distances()
        # With many channels or much noise the entries lie far apart, and the kernel must span that.
        np.fill_diagonal(distances, np.inf)
        if len(distances) > P.density_entries // 2:
            width = max(width, float(np.sqrt(np.median(distances.min(axis=1)))) / 2)
        np.fill_diagonal(distances, 0)
        distances *= -0.5 / width**2
        self._kernel = np.exp(np.maximum(distances, -30))
        self._kernel += P.density_tail_height * np.exp(
            np.maximum(distances / P.density_tail_width**2, -30)
        )

    def shares(self, index: int, weights: np.ndarray) -> np.ndarray:
        """The histogram, summing to 1 or 0, of one image's pixels counted with `weights`."""
        totals = np.zeros(len(self.palette))
        _add_up(self.entries[index].ravel(), weights.ravel(), totals)
        return totals / (totals.sum() or 1.0)

    def density(self, shares: np.ndarray) -> np.ndarray:
        """At each entry."""
        return np.einsum("ij,j->i", self._kernel, shares.astype(np.float32)) + P.least_density

    def unknown(self, shares: np.ndarray) -> np.ndarray:
        """Near 1 for the entries that are far from all of a histogram, else near 0."""
        return (P.least_density / self.density(shares)) ** 8

    def costs(self, foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
        """D for each entry, from two histograms: the log of their densities' ratio."""
        ratio = np.log(self.density(background) / self.density(foreground))
        return ratio.clip(-P.density_most_evidence, P.density_most_evidence)


def mix(*parts: tuple[float, np.ndarray]) -> np.ndarray:
    """The weighted mean of histograms. Empty ones have no say."""
    total = np.sum([weight * shares for weight, shares in parts], axis=0)
    return total / (total.sum() or 1.0)


@hot_kernel
def _add_up(entries: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for pixel in range(entries.size):
        if weights[pixel]:
            totals[np.uint32(entries[pixel])] += weights[pixel]
