"""Tight rounding: labels for the open pixels, and a lower bound that certifies them.

Since lambda d^2 = max_mu (mu d - mu^2 / (4 lambda)), any prices mu give a lower bound and a
candidate from one cut per image. Fully corrective Frank-Wolfe picks the prices: they are the
gradient at the best mixture of the candidates so far.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.pair.band_moves import move_outlines
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.local_moves import improve
from napari_coseg.pair.sweeps import OpenProblem

_MOST_ROUNDS = 40
_GAP_WORTH_MOVES = 7  # times the target
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


class _Candidates:
    """Labellings of single images, with their costs and what they add to d."""

    def __init__(self, energy: PairEnergy) -> None:
        self._energy = energy
        self.labels: list[np.ndarray] = []
        self.costs = np.empty(0)
        self.shifts = np.empty((0, energy.bin_weights.size))
        self.shares = np.empty(0)  # of the mixture; the two images' entries alternate
        self._gram = np.empty((0, 0))

    def add(self, pair: list[np.ndarray]) -> None:
        energy = self._energy
        shifts = np.array([a * n for a, n in zip(energy.signed_scales, energy.counts(pair))])
        shifts += energy.bin_offsets / 2
        self.labels += pair
        self.costs = np.append(self.costs, [i.cost(x) for i, x in zip(energy.images, pair)])
        self.shifts = np.concatenate([self.shifts, shifts])
        self.shares = np.append(self.shares, [0.0, 0.0] if self.shares.size else [1.0, 1.0])
        gram = np.empty((self.costs.size,) * 2)
        gram[:-2, :-2] = self._gram
        gram[-2:] = np.einsum("ib,jb->ij", shifts * energy.bin_weights, self.shifts)
        gram[:, -2:] = gram[-2:].T
        self._gram = gram

    def best_mixture(self) -> tuple[np.ndarray, float]:
        """Its d and its energy."""
        gradient = self.costs + 2 * self._gram @ self.shares
        _minimise_on_simplices(self._gram, gradient, self.shares)
        value = self.shares @ (self.costs + self._gram @ self.shares)
        return np.einsum("i,ib->b", self.shares, self.shifts), float(value)

    def averages(self) -> list[np.ndarray]:
        averages = [np.zeros(labels.size, np.float32) for labels in self.labels[:2]]
        for index in np.flatnonzero(self.shares):
            averages[index % 2] += np.float32(self.shares[index]) * self.labels[index]
        return averages

    def best_pairing(self) -> list[np.ndarray]:
        alone = self.costs + np.diag(self._gram)
        energies = alone[::2, np.newaxis] + alone[1::2] + 2 * self._gram[::2, 1::2]
        first, second = np.unravel_index(np.argmin(energies), energies.shape)
        return [self.labels[2 * first], self.labels[2 * second + 1]]


def round_tightly(
    problem: OpenProblem, start: list[np.ndarray], constant: float, target_gap: float
) -> tuple[list[np.ndarray], float]:
    """Labels no worse than `start`, and a lower bound on the shrunk problem's energy.

    `constant` is the energy that was folded away; `target_gap` is relative to the whole.
    """
    energy = problem.energy
    candidates = _Candidates(energy)
    candidates.add(start)
    bound = -np.inf
    for index in range(_MOST_ROUNDS):
        d, mixed = candidates.best_mixture()
        if mixed - bound <= target_gap * (constant + mixed):
            break
        problem.progress.report(0.5 + 0.5 * (1 - 0.8**index), "Rounding")
        prices = 2 * energy.bin_weights * d
        candidates.add(problem.cut([a * prices for a in energy.signed_scales]))
        priced = candidates.costs[-2:].sum() + np.sum(prices * candidates.shifts[-2:])
        bound = max(bound, priced - np.sum(prices * d) / 2 - problem.error_bound)
    averages = candidates.averages()
    for threshold in _THRESHOLDS:
        candidates.add([average > threshold for average in averages])
    labels = improve(energy, candidates.best_pairing(), problem.progress)
    goal = bound + _GAP_WORTH_MOVES * target_gap * (constant + bound)
    return move_outlines(problem, labels, goal), float(bound)


@hot_kernel
def _minimise_on_simplices(gram: np.ndarray, gradient: np.ndarray, shares: np.ndarray) -> None:
    """Minimise a convex quadratic; the even shares sum to one, and so do the odd ones.

    Each step moves weight between the two entries of one image for which that gains most.
    """
    total_gain = 0.0
    for _ in range(2000):
        gain, giver, taker, amount = 0.0, 0, 0, 0.0
        for image in range(2):
            cheapest = image
            for entry in range(image, shares.size, 2):
                if gradient[entry] < gradient[cheapest]:
                    cheapest = entry
            for entry in range(image, shares.size, 2):
                slope = gradient[entry] - gradient[cheapest]
                if shares[entry] > 0 and slope > 0:
                    curve = gram[entry, entry] + gram[cheapest, cheapest]
                    curve = max(curve - 2 * gram[entry, cheapest], 0.0)
                    step = min(shares[entry], slope / (2 * curve))
                    if step * (slope - step * curve) > gain:
                        gain, giver, taker = step * (slope - step * curve), entry, cheapest
                        amount = step
        total_gain += gain
        if gain <= 1e-9 * total_gain:
            return
        shares[giver] -= amount
        shares[taker] += amount
        for entry in range(shares.size):
            gradient[entry] += 2 * amount * (gram[taker, entry] - gram[giver, entry])
