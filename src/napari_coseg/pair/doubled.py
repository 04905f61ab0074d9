"""The exact finish of roof duality: one cut of the explicit doubled graph on the open pixels.

Write y = x in image 1 and y = 1 - x in image 2, so that every y raises d. Two pixels of a bin then
cost c y_p y_q with c > 0, which no cut can express. With a second node z_p standing for 1 - y_p it
becomes c/2 [y_p (1 - z_q) + y_q (1 - z_p)], which one can (Hammer, Hansen and Simeone 1984).
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.memory import require_memory
from napari_coseg.cut import Cutter, SparseGraph, cut_memory
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.sweeps import OpenProblem


def pair_count(energy: PairEnergy) -> int:
    """How many pairs of pixels share a bin."""
    sizes = sum(energy.counts([np.ones(image.graph.size, bool) for image in energy.images]))
    return int(np.sum(sizes * (sizes - 1) // 2))


def finish(problem: OpenProblem) -> float:
    """Settle all that roof duality can in a shrunk problem. Returns the roof dual of its energy."""
    energy = problem.energy
    sizes = [image.graph.size for image in energy.images]
    size = sum(sizes)
    lowest = [np.zeros(sizes[0], bool), np.ones(sizes[1], bool)]  # y = 0
    d = energy.difference(energy.counts(lowest))
    unary = np.concatenate(
        [
            np.sign(a) * image.priced(energy.bin_weights * a * (2 * d + abs(a)), state)
            for image, a, state in zip(energy.images, energy.signed_scales, problem.states)
        ]
    )
    graph = _doubled_graph(problem)
    doubled_unary = np.concatenate([unary, -unary]) / 2
    ones = Cutter(graph, problem.engine, problem.progress).solve(doubled_unary, safe=True)
    y, z = ones[:size], ones[size:]
    first, second = problem.states
    first[y[: sizes[0]]], first[z[: sizes[0]]] = 1, 0
    second[y[sizes[0] :]], second[z[sizes[0] :]] = 0, 1
    relative = (unary[y].sum() + unary[~z].sum()) / 2 + graph.cut_cost(ones)
    return energy.evaluate(lowest) + float(relative)


def _doubled_graph(problem: OpenProblem) -> SparseGraph:
    energy = problem.energy
    first, second = graphs = [image.graph for image in energy.images]
    assert isinstance(first, SparseGraph) and isinstance(second, SparseGraph)
    size = first.size + second.size
    smooth = first.edge_count + second.edge_count
    edges = 2 * (smooth + pair_count(energy))
    require_memory(
        24 * edges + cut_memory(2 * size, edges, problem.engine, grid=False),
        "The exact roof dual",
        "Switch exact_roof off, or use smaller images or more bins.",
    )
    tails, heads = np.empty((2, edges), np.int32)
    forward, backward = np.zeros((2, edges))
    for copy in range(2):
        part = slice(copy * smooth, (copy + 1) * smooth)
        tails[part] = np.concatenate([first.tails, second.tails + first.size]) + copy * size
        heads[part] = np.concatenate([first.heads, second.heads + first.size]) + copy * size
        forward[part] = backward[part] = np.concatenate([first.forward, second.forward]) / 2
    scales = np.repeat([image.scale for image in energy.images], [graph.size for graph in graphs])
    count = 2 * smooth
    for bins in np.concatenate([image.flat_bins for image in energy.images], axis=1):
        order = np.argsort(bins, kind="stable")
        count = _link_bins(order, bins, energy.bin_weights, scales, tails, heads, forward, count)
    return SparseGraph(2 * size, tails, heads, forward, backward)


@hot_kernel
def _link_bins(
    order: np.ndarray,
    bins: np.ndarray,
    bin_weights: np.ndarray,
    scales: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    forward: np.ndarray,
    count: int,
) -> int:
    """An edge from y_p to z_q for every two pixels of a bin."""
    start = 0
    while start < order.size:
        number = bins[order[start]]
        stop = start
        while stop < order.size and bins[order[stop]] == number:
            stop += 1
        if number >= 0:
            for p in order[start:stop]:
                for q in order[start:stop]:
                    if p != q:
                        tails[count], heads[count] = p, q + order.size
                        forward[count] = bin_weights[number] * scales[p] * scales[q]
                        count += 1
        start = stop
    return count
