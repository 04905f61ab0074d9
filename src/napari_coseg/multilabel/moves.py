"""Move-making: each cut lets every pixel choose between two labels.

Expansions and swaps are those of Boykov, Veksler and Zabih (2001, doi:10.1109/34.969114).
Steps up and down are exact when costs and prior are convex (Kolmogorov and Shioura 2009).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from napari_coseg.cut import Edges, GridGraph, min_cut
from napari_coseg.cut.grid import Bundle, joins, weight_at
from napari_coseg.model.jit import hot_kernel
from napari_coseg.model.progress import Progress
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.priors import ROUNDING

Move = TypeVar("Move")


class Descent:
    """A labelling that only ever improves."""

    def __init__(self, energy: LabelEnergy, engine: str, progress: Progress) -> None:
        self.labels = energy.cheapest()
        self._energy, self._engine, self._progress = energy, engine, progress
        self._bundles = list(energy.graph.bundles())
        self._weights = [
            np.empty((2, *np.subtract(energy.graph.shape, np.abs(group.offset))))
            for group in energy.graph.edges
        ]

    def expand(self, label: int) -> bool:
        return self._choose(self.labels, np.full_like(self.labels, label))

    def swap(self, pair: tuple[int, int]) -> bool:
        movable = (self.labels == pair[0]) | (self.labels == pair[1])
        if not movable.any():
            return False
        return self._choose(*(np.where(movable, label, self.labels) for label in pair))

    def step(self, size: int) -> bool:
        stepped = self.labels + size
        valid = (stepped >= 0) & (stepped < self._energy.prior.count)
        return self._choose(self.labels, np.where(valid, stepped, self.labels))

    def repeat(
        self, make: Callable[[Move], bool], moves: Sequence[Move], repeatable: bool = False
    ) -> None:
        """Cycle through `moves` until none helps. Unless `repeatable`, none helps twice running."""
        settled = 0
        for turn, move in enumerate(itertools.cycle(moves)):
            if settled == len(moves):
                return
            rounds = turn / len(moves)
            self._progress.report(1 - 0.5**rounds, f"Improving labels, round {int(rounds) + 1}")
            settled = int(not repeatable) if make(move) else settled + 1

    def _choose(self, zero: np.ndarray, one: np.ndarray) -> bool:
        """Give each pixel its label in `zero` or in `one`, if the best such choice is a gain."""
        graph, table = self._energy.graph, self._energy.prior.table
        unary = self._energy.costs.change(zero, one)
        edges = []
        for group, bundle, weights in zip(graph.edges, self._bundles, self._weights):
            arrays = zero.ravel(), one.ravel(), unary.ravel(), *weights.reshape(2, -1)
            _choice_terms(bundle, graph.flat_mask, table, *arrays)
            edges.append(Edges(group.offset, *weights))
        choice = GridGraph(graph.shape, edges, graph.mask)
        taken = min_cut(choice, unary, self._engine, self._progress)
        held = self.labels != zero
        if np.array_equal(taken, held):
            return False
        paid = choice.cut_cost(taken), choice.cut_cost(held)
        moved = taken != held
        changes = np.where(taken[moved], unary[moved], -unary[moved])
        if changes.sum() + paid[0] - paid[1] >= -ROUNDING * (np.abs(changes).sum() + sum(paid)):
            return False
        self.labels = np.where(taken, one, zero)
        return True


def solve_expansion(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    descent = Descent(energy, engine, progress)
    descent.repeat(descent.expand, range(energy.prior.count))
    return descent.labels


def solve_swap(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    descent = Descent(energy, engine, progress)
    descent.repeat(descent.swap, list(itertools.combinations(range(energy.prior.count), 2)))
    return descent.labels


def solve_steps(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    """Long steps first, so that the steps of one, which prove the optimum, are few."""
    descent = Descent(energy, engine, progress)
    for power in reversed(range(max(energy.prior.count.bit_length() - 3, 1))):
        descent.repeat(descent.step, [2**power, -(2**power)], repeatable=True)
    return descent.labels


@hot_kernel
def _choice_terms(
    bundle: Bundle,
    mask: np.ndarray,
    table: np.ndarray,
    zero: np.ndarray,
    one: np.ndarray,
    unary: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
) -> None:
    """Write each edge's four possible costs as two arcs and two unary terms."""
    for row in range(bundle.rows.size):
        for index in range(bundle.length):
            p = np.uint64(bundle.rows[row] + index)
            q = np.uint64(bundle.rows[row] + index + bundle.step)
            weight = weight_at(bundle.forward, row, index) * joins(mask, p, q)
            p0, p1 = np.uint64(zero[p]), np.uint64(one[p])
            q0, q1 = np.uint64(zero[q]), np.uint64(one[q])
            neither, both = table[p0, q0], table[p1, q1]
            only_p, only_q = table[p1, q0] - neither, table[p0, q1] - neither
            # The two ends share the term of "both" evenly, as far as no arc turns negative.
            share = min(max((both - neither) / 2, both - neither - only_q), only_p)
            rest = both - neither - share
            unary[p] += weight * share
            unary[q] += weight * rest
            edge = np.uint64(row * bundle.length + index)
            forward[edge] = weight * (only_p - share)
            backward[edge] = weight * max(only_q - rest, 0.0)
