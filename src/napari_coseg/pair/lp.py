"""The paper's linear program (7) on HiGHS: the slow, literal reference for roof duality.

As printed, (7) needs three repairs: Y is bounded in both directions, Z sums over ordered pairs,
and Z(p, p) is X(p).
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, sparse

from napari_coseg._base.errors import TooLargeError
from napari_coseg.cut import OPEN, SparseGraph
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.solution import Pair

MOST_LP_VARIABLES = 300_000


@dataclass(frozen=True, eq=False)
class LinearSolution:
    """A vertex of (7): each pixel's X, which is 0, 1/2 or 1, and the objective's value there."""

    relaxed: Pair[np.ndarray] = field(repr=False)
    value: float


class Program:
    """The data and smoothness terms as a linear program, to which a model adds its histograms.

    The first variables are the free pixels' X, image 1's and then image 2's. All lie in [0, 1].

    Attributes
    ----------
    members
        Sparse `(bins, free pixels)`: what each pixel adds to each d.
    base
        The labels when every X is 0; `base_difference` is d there.
    """

    def __init__(self, energy: PairEnergy) -> None:
        states = [image.initial_state() for image in energy.images]
        folds = [image.graph.fold(state) for image, state in zip(energy.images, states)]
        self.base = [(s == 1).reshape(i.graph.shape) for i, s in zip(energy.images, states)]
        self.base_difference = energy.difference(energy.counts(self.base))
        self._nodes = [fold.nodes for fold in folds]
        self._costs = [i.unary.ravel()[f.nodes] + f.unary for i, f in zip(energy.images, folds)]
        self._rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._limits = [np.empty(0)]
        self.pixel_count = self.size
        self.members = sparse.hstack(
            [
                a * _membership(image.flat_bins[:, fold.nodes], energy.bin_weights.size)
                for a, image, fold in zip(energy.signed_scales, energy.images, folds)
            ],
            format="csr",
        )
        for fold, start in zip(folds, (0, folds[0].nodes.size)):
            self._add_edges(fold.graph, start)

    @property
    def size(self) -> int:
        return sum(costs.size for costs in self._costs)

    @property
    def costs(self) -> np.ndarray:
        return np.concatenate(self._costs)

    def add_variables(self, costs: np.ndarray) -> np.ndarray:
        """Returns their numbers."""
        self._costs.append(costs)
        return np.arange(self.size - costs.size, self.size)

    def add_rows(self, *terms: tuple[int, np.ndarray], at_most: float = 0.0) -> None:
        """For each i: the sum of `factor * variable numbers[i]` over `terms` is `at_most`."""
        start, count = sum(limits.size for limits in self._limits), terms[0][1].size
        for factor, numbers in terms:
            self._rows.append((np.full(count, float(factor)), start + np.arange(count), numbers))
        self._limits.append(np.full(count, at_most))

    def inequalities(self) -> tuple[sparse.csr_array, np.ndarray]:
        """A and b of A x <= b."""
        factors, rows, columns = map(np.concatenate, zip(*self._rows))
        limits = np.concatenate(self._limits)
        return sparse.csr_array((factors, (rows, columns)), (limits.size, self.size)), limits

    def images(self, x: np.ndarray) -> Pair[np.ndarray]:
        """The X in `x` as two whole images, fixed labels included."""
        first, second = (labels.astype(float) for labels in self.base)
        first.flat[self._nodes[0]] = x[: self._nodes[0].size]
        second.flat[self._nodes[1]] = x[self._nodes[0].size : self.pixel_count]
        return first, second

    def _add_edges(self, graph: SparseGraph, start: int) -> None:
        p, q, y = graph.tails + start, graph.heads + start, self.add_variables(graph.forward)
        self.add_rows((1, p), (-1, q), (-1, y))
        self.add_rows((1, q), (-1, p), (-1, y))


def _membership(bins: np.ndarray, bin_count: int) -> sparse.csr_array:
    histograms, pixels = np.nonzero(bins >= 0)
    entries = np.ones(pixels.size), (bins[histograms, pixels], pixels)
    return sparse.csr_array(entries, (bin_count, bins.shape[1]))


def free_pixels(energy: PairEnergy) -> list[np.ndarray]:
    """Flat masks of the pixels that neither seeds nor masks decide."""
    return [image.initial_state() == OPEN for image in energy.images]


def solve_lp(energy: PairEnergy) -> LinearSolution:
    """Solve the relaxation (7) of Mukherjee, Singh and Dyer (2009) by the dual simplex method.

    `solve(energy, exact_roof=True).roof_bound` is the same value, found much faster.

    Parameters
    ----------
    energy
        It gives one variable for every pixel, every edge and every two pixels of a bin, and more
        than 300,000 raise `TooLargeError`.

    Returns
    -------
    LinearSolution
        Like every energy here, its `value` includes sum_p max(-D_p, 0).

    Examples
    --------
    >>> unary, bins = ([-1.0, -1.0], [-1.0]), ([0, 1], [0])
    >>> energy = PairEnergy.from_arrays(unary, ([0], [0]), bins, bin_weights=2.0)
    >>> solve_lp(energy).relaxed[0].tolist()
    [1.0, 0.0]
    """
    _require_small(energy)
    program = Program(energy)
    constant = energy.evaluate(program.base)
    if not program.size:
        return LinearSolution(program.images(np.empty(0)), constant)
    weighted = sparse.diags_array(energy.bin_weights) @ program.members
    products = weighted.T @ program.members
    pairs = sparse.triu(products, k=1, format="coo")
    same_image = pairs.data > 0
    p, q = pairs.row[same_image], pairs.col[same_image]
    z = program.add_variables(2 * pairs.data[same_image])
    program.add_rows((1, p), (1, q), (-1, z), at_most=1.0)
    v = program.add_variables(2 * pairs.data[~same_image])
    program.add_rows((1, v), (-1, pairs.row[~same_image]))
    program.add_rows((1, v), (-1, pairs.col[~same_image]))
    costs = program.costs
    costs[: program.pixel_count] += products.diagonal() + 2 * weighted.T @ program.base_difference
    answer = optimize.linprog(costs, *program.inequalities(), bounds=(0, 1), method="highs-ds")
    if not answer.success:
        raise RuntimeError(f"HiGHS did not solve the linear program: {answer.message}")
    return LinearSolution(program.images(answer.x), constant + answer.fun)


def _require_small(energy: PairEnergy) -> None:
    free = free_pixels(energy)
    sizes = sum(energy.counts(free)) * (energy.bin_weights > 0)
    variables = int(np.sum(sizes * (sizes - 1) // 2))
    for image, pixels in zip(energy.images, free):
        variables += round(np.count_nonzero(pixels) * (1 + image.graph.edge_count / pixels.size))
    if variables > MOST_LP_VARIABLES:
        raise TooLargeError(
            f"The linear program would have about {variables:,} variables, and the limit is "
            f"{MOST_LP_VARIABLES:,}. Use smaller images or more bins, or call solve() with "
            "exact_roof=True for the same bound."
        )
