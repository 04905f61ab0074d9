"""The cosegmentation energy of two images.

E(x) = sum_p D_p x_p + sum_(p~q) W_pq [x_p != x_q] + sum_b lambda_b d_b(x)^2
d_b  = offset_b + s_1 (foreground of image 1 in bin b) - s_2 (that of image 2)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.jit import hot_kernel
from napari_coseg.cut import OPEN, Edges, GridGraph, SparseGraph, face_offsets
from napari_coseg.pair.solution import Pair

NO_BIN = -1


@dataclass(frozen=True, eq=False)
class ImageTerms:
    """One image's part of the energy. Arrays are C-ordered.

    Attributes
    ----------
    graph
        The symmetric smoothness weights W, and the mask.
    unary
        D, finite float32 or float64 in the graph's shape: foreground's cost less background's.
    bins
        int32, `(histograms, *shape)`. Histograms use separate bin numbers. `NO_BIN` opts out.
    scale
        s: what one pixel counts for in a histogram.
    seeds
        1 where the label is fixed to foreground, 2 to background, else 0.
    """

    graph: GridGraph | SparseGraph
    unary: np.ndarray
    bins: np.ndarray
    scale: float = 1.0
    seeds: np.ndarray | None = None

    @property
    def flat_bins(self) -> np.ndarray:
        return self.bins.reshape(len(self.bins), self.graph.size)

    def initial_state(self) -> np.ndarray:
        """Flat int8: `OPEN`, or the label that the seeds or the mask dictate."""
        state = np.full(self.graph.size, OPEN, np.int8)
        if self.seeds is not None:
            state[self.seeds.ravel() == 1] = 1
            state[self.seeds.ravel() == 2] = 0
        if self.graph.mask is not None:
            state *= self.graph.mask.ravel()
        return state

    def priced(self, prices: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The unary terms plus each pixel's bins' prices, infinite where `state` is decided."""
        priced = np.empty(self.graph.size)
        _price(self.unary.ravel(), self.flat_bins, prices, state, priced)
        return priced.reshape(self.graph.shape)

    def count(self, chosen: np.ndarray, bin_count: int) -> np.ndarray:
        """The histogram of the `chosen` pixels."""
        counts = np.zeros(bin_count, np.int64)
        _count(chosen.ravel(), self.flat_bins, counts)
        return counts

    def cost(self, labels: np.ndarray) -> float:
        """The data and smoothness terms, with each pixel's cheaper label costing zero."""
        mask = np.empty(0, bool) if self.graph.mask is None else self.graph.mask.ravel()
        flat = labels.ravel()
        return _data_cost(self.unary.ravel(), mask, flat) + self.graph.cut_cost(flat)


@dataclass(frozen=True, eq=False)
class PairEnergy:
    """Two images' terms, one weight lambda for each bin, and each d_b's constant part."""

    images: Pair[ImageTerms]
    bin_weights: np.ndarray
    bin_offsets: np.ndarray | float = 0.0

    @classmethod
    def from_arrays(
        cls,
        unary: Sequence[Any],
        edge_weights: Sequence[Sequence[Any]],
        bins: Sequence[Any],
        bin_weights: Any,
        scales: Sequence[float] = (1.0, 1.0),
        masks: Sequence[Any] = (None, None),
        fixed: Sequence[Any] = (None, None),
        diagonal_weights: Sequence[Mapping[tuple[int, ...], Any] | None] = (None, None),
    ) -> PairEnergy:
        """Check and assemble an energy. Every argument but `bin_weights` is a pair.

        Parameters
        ----------
        unary
            D: the cost of foreground less that of background. Its shape is the image's.
        edge_weights
            W for each axis, one shorter than the image along that axis, or a number.
        bins
            Each pixel's bin number, or -1 for none. With one more leading axis, several
            histograms are summed; they must use different bin numbers.
        bin_weights
            lambda: one number, or one for each bin.
        scales
            What one pixel of each image counts for in the histogram.
        masks
            Pixels outside take no part, and are labelled background.
        fixed
            1 fixes a pixel to foreground and 2 to background; 0 leaves it free.
        diagonal_weights
            Further edges: W by offset, such as `{(1, 1): w, (1, -1): w}`.
        """
        per_image = (unary, edge_weights, bins, scales, masks, fixed, diagonal_weights)
        if any(len(pair) != 2 for pair in per_image):
            raise InputError("Give each term as a pair: one entry for each of the two images.")
        images = [_checked_terms(*each) for each in zip(("image 1", "image 2"), *per_image)]
        weights = np.asarray(bin_weights, np.float64)
        if weights.ndim > 1 or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise InputError("bin_weights must be one number or one for each bin, finite and >= 0.")
        used = np.unique(np.concatenate([image.bins.ravel() for image in images]))
        used = used[used >= 0]
        if weights.ndim and used.size and used[-1] >= weights.size:
            raise InputError(f"Bin {used[-1]} is in use but there are {weights.size} bin_weights.")
        first, second = (
            replace(image, bins=_renumbered(image.bins, used)) for image in images
        )  # so that the work follows the bins in use, however they are numbered
        if len(first.bins) != len(second.bins):
            raise InputError("The two images need the same number of histograms.")
        owners = [np.union1d(a[a >= 0], b[b >= 0]) for a, b in zip(first.bins, second.bins)]
        if sum(map(len, owners)) != used.size:
            raise InputError("Summed histograms share a bin number; give each its own range.")
        return cls((first, second), weights[used] if weights.ndim else np.full(used.size, weights))

    @property
    def signed_scales(self) -> Pair[float]:
        """a_p: what a foreground pixel of each image adds to its bin's d."""
        return self.images[0].scale, -self.images[1].scale

    def difference(self, counts: Sequence[np.ndarray]) -> np.ndarray:
        """d, from the two foregrounds' histograms."""
        first, second = self.signed_scales
        return self.bin_offsets + first * counts[0] + second * counts[1]

    def counts(self, chosen: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each image's histogram of its `chosen` pixels."""
        size = self.bin_weights.size
        return [image.count(pixels, size) for image, pixels in zip(self.images, chosen)]

    def evaluate(self, labels: Sequence[np.ndarray]) -> float:
        """E at a pair of boolean labellings, plus the constant sum_p max(-D_p, 0)."""
        labels = [
            np.require(x, bool, ["C", "W"]) if image.graph.mask is None else image.graph.mask & x
            for image, x in zip(self.images, labels)
        ]
        mismatch = np.sum(self.bin_weights * self.difference(self.counts(labels)) ** 2)
        return float(sum(image.cost(x) for image, x in zip(self.images, labels)) + mismatch)

    def restrict(self, states: Sequence[np.ndarray]) -> tuple[PairEnergy, list[np.ndarray]]:
        """The energy of the `OPEN` pixels alone, up to a constant, and their flat indices."""
        folds = [image.graph.fold(state) for image, state in zip(self.images, states)]
        bins = [image.flat_bins.take(fold.nodes, 1) for image, fold in zip(self.images, folds)]
        used = np.zeros(self.bin_weights.size + 1, bool)  # the last entry takes NO_BIN
        for numbers in bins:
            used[numbers] = True
        kept = np.flatnonzero(used[:-1] & (self.bin_weights > 0))
        number = np.full(used.size, NO_BIN, np.int32)
        number[kept] = np.arange(kept.size)
        first, second = (
            ImageTerms(graph, image.unary.ravel()[nodes] + shift, number[numbers], image.scale)
            for image, (graph, nodes, shift), numbers in zip(self.images, folds, bins)
        )
        offsets = self.difference(self.counts([state == 1 for state in states]))
        restricted = PairEnergy((first, second), self.bin_weights[kept], offsets[kept])
        return restricted, [fold.nodes for fold in folds]


def _renumbered(bins: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.where(bins < 0, NO_BIN, np.searchsorted(used, bins)).astype(np.int32, order="C")


def _checked_terms(
    name: str,
    unary: Any,
    edge_weights: Sequence[Any],
    bins: Any,
    scale: float,
    mask: Any,
    fixed: Any,
    diagonal_weights: Mapping[tuple[int, ...], Any] | None,
) -> ImageTerms:
    unary, bins = np.array(unary, np.float64, order="C"), np.asarray(bins)
    shape = unary.shape
    if bins.ndim == unary.ndim:
        bins = bins[np.newaxis]
    mask, fixed = (None if array is None else np.asarray(array) for array in (mask, fixed))
    for what, array in (("bins", bins[0]), ("mask", mask), ("fixed labels", fixed)):
        if array is not None and array.shape != shape:
            raise InputError(
                f"For {name}, the {what} array is {shape_text(array.shape)} "
                f"but the unary terms are {shape_text(shape)}."
            )
    if mask is not None:
        unary[mask == 0] = 0
    if not np.isfinite(unary).all():
        raise InputError(f"The unary terms of {name} are not finite; use `fixed` or `masks`.")
    if bins.dtype.kind not in "iub":
        raise InputError(f"The bins of {name} are {bins.dtype}; give whole bin numbers.")
    if fixed is not None and not np.isin(fixed, (0, 1, 2)).all():
        raise InputError(f"Fixed labels of {name} must be 0 (free), 1 (foreground) or 2.")
    if not 0 < scale < np.inf:
        raise InputError(f"The scale of {name} is {scale}; it must be positive.")
    if len(edge_weights) != unary.ndim:
        raise InputError(
            f"There are edge weights for {len(edge_weights)} axes but {name} has {unary.ndim}."
        )
    groups = [*zip(face_offsets(unary.ndim), edge_weights), *(diagonal_weights or {}).items()]
    graph = GridGraph(shape, [Edges(*group) for group in groups], mask)
    return ImageTerms(graph, unary, bins.astype(np.int64), float(scale), fixed)


@hot_kernel
def _price(
    unary: np.ndarray, bins: np.ndarray, prices: np.ndarray, state: np.ndarray, priced: np.ndarray
) -> None:
    for node in range(unary.size):
        if state[node] == OPEN:
            total = np.float64(unary[node])
            for histogram in range(len(bins)):
                if bins[histogram, node] >= 0:
                    total += prices[bins[histogram, node]]
            priced[node] = total
        else:
            priced[node] = -np.inf if state[node] else np.inf


@hot_kernel
def _count(chosen: np.ndarray, bins: np.ndarray, counts: np.ndarray) -> None:
    for histogram in range(len(bins)):
        for node in range(chosen.size):
            if chosen[node] and bins[histogram, node] >= 0:
                counts[bins[histogram, node]] += 1


@hot_kernel
def _data_cost(unary: np.ndarray, mask: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for node in range(unary.size):
        if mask.size == 0 or mask[node]:
            total += max(unary[node] if labels[node] else -unary[node], 0.0)
    return total
