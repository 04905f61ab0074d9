"""The L1 histogram model of Rother, Minka, Blake and Kolmogorov (2006), by trust-region cuts.

    E(x) = F(x) + sum_b w_b |d_b(x)|

With one image held, the histogram term of the other has a linear upper bound that is tight at its
present labels, so one cut cannot raise E. Blends of that bound with the last linear term that
worked often go further; the best of them is kept.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.options import Engine
from napari_coseg._base.progress import Progress
from napari_coseg.cut import OPEN, Cutter
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.solution import PairSolution

_MOST_ALTERNATIONS = 8
_BLENDS = (1.0, 0.5, 0.25)
_BOUND_ROUNDS = 12


def solve_l1(
    energy: PairEnergy, *, engine: Engine = "numba", progress: Progress | None = None
) -> PairSolution:
    """A local minimum of the L1 model, starting from independent cuts.

    Parameters
    ----------
    energy
        Its `bin_weights` are the weights w.
    engine, progress
        As for `solve`.

    Returns
    -------
    PairSolution
        With this model's energy and lower bound. The method settles no pixel for certain, and
        marks none `inconsistent`.

    Examples
    --------
    >>> unary, bins = ([-1.0, -1.0], [-1.0]), ([0, 1], [0])
    >>> energy = PairEnergy.from_arrays(unary, ([0], [0]), bins, bin_weights=2.0)
    >>> solve_l1(energy).energy
    1.0
    """
    search = _Search(energy, engine, progress or Progress())
    for alternation in range(_MOST_ALTERNATIONS):
        search.progress.report(0.7 * alternation / _MOST_ALTERNATIONS, "Trust-region cuts")
        if not search.improve(0) | search.improve(1):
            break
    search.progress.report(0.7, "Bounding the energy")
    return PairSolution.without_roof(search.labels, search.value, search.lower_bound())


class _Search:
    def __init__(self, energy: PairEnergy, engine: str, progress: Progress) -> None:
        self.progress, self._energy = progress, energy
        self._states = [image.initial_state() for image in energy.images]
        self._cutters = [Cutter(image.graph, engine, progress) for image in energy.images]
        self._free = np.zeros(energy.bin_weights.size)
        self._slopes = [np.zeros(image.graph.shape, np.float32) for image in energy.images]
        self.labels = [self._cut(index, self._free) for index in range(2)]
        self.value = self._evaluate(self.labels)

    def _cut(self, index: int, prices: np.ndarray, slopes: np.ndarray | float = 0.0) -> np.ndarray:
        self.progress.check()
        priced = self._energy.images[index].priced(prices, self._states[index])
        return self._cutters[index].solve(priced + slopes)

    def _terms(self, labels: list[np.ndarray]) -> tuple[float, np.ndarray]:
        """F and d."""
        cost = sum(image.cost(x) for image, x in zip(self._energy.images, labels))
        return cost, self._energy.difference(self._energy.counts(labels))

    def _evaluate(self, labels: list[np.ndarray]) -> float:
        cost, d = self._terms(labels)
        return float(cost + np.sum(self._energy.bin_weights * np.abs(d)))

    def improve(self, index: int) -> bool:
        """One trust-region step on one image. Returns whether the energy fell."""
        before, trusted, bound = self.value, self._slopes[index], self._upper_bound(index)
        for blend in _BLENDS:
            slopes = blend * bound + (1 - blend) * trusted
            labels = list(self.labels)
            labels[index] = self._cut(index, self._free, slopes)
            if (value := self._evaluate(labels)) < self.value * (1 - 1e-9):
                self.labels, self.value, self._slopes[index] = labels, value, slopes
        return self.value < before

    def _upper_bound(self, index: int) -> np.ndarray:
        """What each pixel adds to the term if they join deepest first, then nearest first."""
        energy, x, state = self._energy, self.labels[index], self._states[index]
        image = energy.images[index]
        depth = ndimage.distance_transform_cdt(x, "taxicab").clip(1) * x
        self.progress.check()
        depth -= ndimage.distance_transform_cdt(~x, "taxicab").clip(1) * ~x
        self.progress.check()
        free = np.flatnonzero(state == OPEN)
        order = free[np.argsort(np.tanh(image.unary.ravel()[free]) / 2 - depth.ravel()[free])]
        held = list(self.labels)
        held[index] = state == 1
        d = energy.difference(energy.counts(held))
        slopes = np.zeros(x.shape)
        scale = energy.signed_scales[index]
        _join_in_order(order, image.flat_bins, scale, energy.bin_weights, d, slopes.ravel())
        return slopes

    def lower_bound(self) -> float:
        """Since w |d| >= mu d whenever |mu| <= w, any such prices give one. These ascend."""
        weights, prices, best = self._energy.bin_weights, self._free, 0.0
        for _ in range(_BOUND_ROUNDS):
            scales = enumerate(self._energy.signed_scales)
            cost, d = self._terms([self._cut(index, a * prices) for index, a in scales])
            bound = cost + np.sum(prices * d) - sum(c.error_bound for c in self._cutters)
            best = max(best, float(bound))
            d *= (np.abs(prices) < weights) | (prices * d < 0)
            if not (length := np.sum(np.abs(d))):
                break
            prices = np.clip(prices + np.sign(d) * (self.value - bound) / length, -weights, weights)
        return best


@hot_kernel
def _join_in_order(
    order: np.ndarray,
    bins: np.ndarray,
    scale: float,
    weights: np.ndarray,
    d: np.ndarray,
    slopes: np.ndarray,
) -> None:
    for pixel in order:
        for histogram in range(len(bins)):
            number = bins[histogram, pixel]
            if number >= 0:
                slopes[pixel] += weights[number] * (abs(d[number] + scale) - abs(d[number]))
                d[number] += scale
