"""The energy that detects: the histogram term pushes out what a scan has in excess of normal.

A bin's normal count is the most that any reference has. Offsets take that much out of each
difference d_b, and lambda_b is inversely proportional to it, so the push follows the ratio of the
counts. It falls as the excess is taken out, and stops when the counts meet.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.cut import GridGraph
from napari_coseg.pair.energy import NO_BIN, ImageTerms, PairEnergy


@dataclass(frozen=True, eq=False)
class Binned:
    """One scan's part of the energy, on its lattice.

    Attributes
    ----------
    graph
        The mask, and the smoothness weights W.
    bins
        `(histograms, *lattice)`, and `NO_BIN` where a cell is above suspicion.
    unary
        D: the cost of calling a cell shared.
    normal
        The share of the mask that each bin would hold in a normal scan, chance included.
    """

    graph: GridGraph
    bins: np.ndarray
    unary: np.ndarray
    normal: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        return np.ones(self.graph.shape, bool) if self.graph.mask is None else self.graph.mask

    @property
    def cells(self) -> int:
        return int(np.count_nonzero(self.mask))


def bin_shares(bins: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """The share of the mask in each of `count` bins."""
    return np.bincount(bins[bins != NO_BIN], minlength=count) / max(int(np.count_nonzero(mask)), 1)


def excess_energy(parts: Sequence[Binned], push: float, saturation: float) -> PairEnergy:
    """Of two scans, or of one, whose normal counts then stand for the second histogram.

    A cell is pushed by 2 `push` excess / (normal + `saturation` excess) while all are shared.
    """
    count = len(parts[0].normal)
    cells = float(np.mean([part.cells for part in parts]))
    shares = [bin_shares(part.bins, part.mask, count) for part in parts]
    terms = [ImageTerms(s.graph, s.unary, s.bins, cells / s.cells) for s in parts]
    normals = [part.normal for part in parts]
    if len(parts) == 1:
        terms.append(_settled_twin(terms[0]))
        shares.append(np.zeros(count))
        normals.append(normals[0])
    first, second = (np.maximum(own - normal, 0) for own, normal in zip(shares, normals))
    excess = first - second
    normal = np.select([excess > 0, excess < 0], normals, np.maximum(*normals))
    weights = push / (cells * (normal + saturation * abs(excess)))
    return PairEnergy((terms[0], terms[1]), weights, cells * (excess - shares[0] + shares[1]))


def _settled_twin(like: ImageTerms) -> ImageTerms:
    """A normal twin has nothing to find, so one shared pixel and the offsets stand for it."""
    shape = (1,) * like.unary.ndim
    bins = np.full((len(like.bins), *shape), NO_BIN, np.int32)
    return ImageTerms(GridGraph(shape, []), np.full(shape, -1, np.float32), bins)


def suspicion(energy: PairEnergy, index: int) -> np.ndarray:
    """Each cell's data term, with the mean push that it gets as its bins' excess is taken out."""
    image = energy.images[index]
    masks = [each.initial_state() != 0 for each in energy.images]
    prices = energy.signed_scales[index] * energy.bin_weights
    prices = np.append(np.maximum(prices * energy.difference(energy.counts(masks)), 0), 0)
    return image.unary + prices.astype(np.float32)[image.bins].sum(axis=0)
