"""Move-making: each cut lets every pixel choose between two labels.

Expansions and swaps are those of Boykov, Veksler and Zabih (2001, doi:10.1109/34.969114).
Steps up and down are exact when costs and prior are convex (Kolmogorov and Shioura 2009).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from napari_coseg._base.errors import shape_text
from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Cutter, Edges, GridGraph
from napari_coseg.cut.grid import Bundle, joins, weight_at
from napari_coseg.multilabel.costs import TableCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.priors import ROUNDING

Move = TypeVar("Move")


class Offer(NamedTuple):
    """Each pixel's two labels, which prices stand for them, and the unary terms. All flat."""

    zero: np.ndarray
    one: np.ndarray
    zero_price: np.ndarray
    one_price: int
    unary: np.ndarray


class Descent:
    """A labelling that only ever improves.

    Each edge remembers a price for each label, such that the last flow through it was the
    difference of two prices (Komodakis and Tziritas 2007). A cut that starts from those flows has
    little left to do. Steps keep just two prices, for a lower and a higher label.
    """

    def __init__(self, energy: LabelEnergy, prices: int, engine: str, progress: Progress) -> None:
        graph = energy.graph
        require_memory(
            (8 * prices + 24) * graph.edge_count + 32 * graph.size,
            f"Moves on {shape_text(graph.shape)} pixels and {energy.prior.count} labels",
            "Use fewer labels, or crop or mask the image.",
        )
        self.labels = energy.cheapest()
        self._energy, self._engine, self._progress = energy, engine, progress
        self._bundles = list(graph.bundles())
        extents = [np.subtract(graph.shape, np.abs(group.offset)) for group in graph.edges]
        self._arcs = [np.empty((2, *extent)) for extent in extents]
        self._prices = [np.zeros((prices, *extent)) for extent in extents]

    def expand(self, label: int) -> bool:
        return self._choose(self.labels, np.full_like(self.labels, label), self.labels, label)

    def swap(self, pair: tuple[int, int]) -> bool:
        movable = (self.labels == pair[0]) | (self.labels == pair[1])
        if not movable.any():
            return False
        zero, one = (np.where(movable, label, self.labels) for label in pair)
        return self._choose(zero, one, zero, pair[1])

    def step(self, size: int) -> bool:
        stepped = self.labels + size
        valid = (stepped >= 0) & (stepped < self._energy.prior.count)
        one = np.where(valid, stepped, self.labels)
        return self._choose(self.labels, one, np.full_like(one, size < 0), int(size > 0))

    def halve_prices(self) -> None:
        for prices in self._prices:
            prices /= 2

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

    def _choose(
        self, zero: np.ndarray, one: np.ndarray, zero_price: np.ndarray, one_price: int
    ) -> bool:
        """Give each pixel its label in `zero` or in `one`, if the best such choice is a gain."""
        graph, table = self._energy.graph, self._energy.prior.table
        unary = self._energy.costs.change(zero, one)
        offer = Offer(zero.ravel(), one.ravel(), zero_price.ravel(), one_price, unary.ravel())
        for bundle, prices, arcs in zip(self._bundles, self._prices, self._arcs):
            self._progress.check()
            _choice_terms(bundle, graph.flat_mask, table, offer, _rows(prices), _rows(arcs))
        edges = [Edges(group.offset, *arcs) for group, arcs in zip(graph.edges, self._arcs)]
        choice = GridGraph(graph.shape, edges, graph.mask)
        cutter = Cutter(choice, self._engine, self._progress, warm=True)
        taken = cutter.solve(unary)
        for prices, flow in zip(self._prices, cutter.flows() or ()):
            prices[one_price] += flow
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
    descent = Descent(energy, energy.prior.count, engine, progress)
    # The labels that suit most pixels go first, and leave the others less to undo.
    assert isinstance(energy.costs, TableCosts)
    descent.repeat(descent.expand, np.argsort(energy.costs.rows.sum(axis=0)).tolist())
    return descent.labels


def solve_swap(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    descent = Descent(energy, energy.prior.count, engine, progress)
    descent.repeat(descent.swap, list(itertools.combinations(range(energy.prior.count), 2)))
    return descent.labels


def solve_steps(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    """Long steps first, so that the steps of one, which prove the optimum, are few."""
    descent = Descent(energy, 2, engine, progress)
    for power in reversed(range(max(energy.prior.count.bit_length() - 3, 1))):
        descent.repeat(descent.step, [2**power, -(2**power)], repeatable=True)
        descent.halve_prices()
    return descent.labels


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


@hot_kernel
def _choice_terms(
    bundle: Bundle,
    mask: np.ndarray,
    table: np.ndarray,
    offer: Offer,
    prices: np.ndarray,
    arcs: np.ndarray,
) -> None:
    """Write each edge's four possible costs as two arcs and two unary terms."""
    zero, one, unary = offer.zero, offer.one, offer.unary
    new_prices, forward, backward = prices[offer.one_price], arcs[0], arcs[1]
    for row in range(bundle.rows.size):
        start = bundle.rows[row]
        for index in range(bundle.length):
            edge = np.uint64(row * bundle.length + index)
            p, q = np.uint64(start + index), np.uint64(start + index + bundle.step)
            weight = weight_at(bundle.forward, row, index) * joins(mask, p, q)
            p0, p1 = np.uint64(zero[p]), np.uint64(one[p])
            q0, q1 = np.uint64(zero[q]), np.uint64(one[q])
            neither = table[p0, q0]
            only_p, only_q = weight * (table[p1, q0] - neither), weight * (table[p0, q1] - neither)
            both = weight * (table[p1, q1] - neither)
            # Any share of `both` may go to p, as long as no arc turns negative.
            old_price = prices[np.uint64(offer.zero_price[p]), edge]
            share = min(max(new_prices[edge] - old_price, both - only_q), only_p)
            new_prices[edge] = old_price + share
            unary[p] += share
            unary[q] += both - share
            forward[edge] = only_p - share
            backward[edge] = max(only_q - (both - share), 0.0)
