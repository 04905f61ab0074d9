"""`solve` in the paper's setting, beside the roof dual alone on the explicit graph of all pairs."""

import maxflow
import numpy as np
import thinqpbo

from benchmarks.common import measure, print_table
from benchmarks.paper_setting import NAMES, paper_energy
from napari_coseg import solve


def explicit_terms(energy):
    """The free pixels' energy as constant + sum u_p y_p + sum w [y_p != y_q] + sum c y_p y_q.

    Here y is the label in image 1 and its opposite in image 2.
    """
    states = [image.initial_state() for image in energy.images]
    free, nodes = energy.restrict(states)
    first, second = free.images
    lowest = [np.zeros(first.graph.size, bool), np.ones(second.graph.size, bool)]
    for state, pixels, labels in zip(states, nodes, lowest):
        state[pixels] = labels
    constant = energy.evaluate([x.reshape(i.graph.shape) for x, i in zip(states, energy.images)])
    bins = np.concatenate([first.bins[0], second.bins[0]])
    slope = free.bin_weights * (2 * free.difference(free.counts(lowest)) + 1)
    unary = np.concatenate([first.unary, -second.unary]) + slope[bins]
    smooth = (
        np.concatenate([first.graph.tails, second.graph.tails + first.graph.size]),
        np.concatenate([first.graph.heads, second.graph.heads + first.graph.size]),
        np.concatenate([first.graph.forward, second.graph.forward]),
    )
    groups = np.split(np.argsort(bins), np.cumsum(np.bincount(bins))[:-1])
    p, q = np.concatenate([group[np.array(np.triu_indices(group.size, 1))] for group in groups], 1)
    return constant, unary, smooth, (p, q, 2 * free.bin_weights[bins[p]])


def by_thinqpbo(constant, unary, smooth, pairs):
    qpbo = thinqpbo.QPBODouble(unary.size, smooth[0].size + pairs[0].size)
    qpbo.add_node(unary.size)
    for node, cost in enumerate(unary.tolist()):
        qpbo.add_unary_term(node, 0, cost)
    for p, q, w in zip(*(array.tolist() for array in smooth)):
        qpbo.add_pairwise_term(p, q, 0, w, w, 0)
    for p, q, c in zip(*(array.tolist() for array in pairs)):
        qpbo.add_pairwise_term(p, q, 0, 0, 0, c)
    qpbo.solve()
    halves = np.array([qpbo.get_label(node) < 0 for node in range(unary.size)])
    return constant + qpbo.compute_twice_lower_bound() / 2, halves


def by_pymaxflow(constant, unary, smooth, pairs):
    size = unary.size
    graph = maxflow.GraphFloat(2 * size, 2 * (smooth[0].size + pairs[0].size))
    nodes = graph.add_nodes(2 * size)
    for shift in (0, size):
        graph.add_edges(smooth[0] + shift, smooth[1] + shift, smooth[2] / 2, smooth[2] / 2)
    p, q, c = pairs
    for tails, heads in ((p, q), (q, p)):
        graph.add_edges(tails, heads + size, c / 2, np.zeros_like(c))
    doubled = np.concatenate([unary, -unary]) / 2
    graph.add_grid_tedges(nodes, np.maximum(-doubled, 0), np.maximum(doubled, 0))
    bound = constant + np.minimum(unary, 0).sum() + graph.maxflow()
    sink = graph.get_grid_segments(nodes)
    return bound, sink[:size] == sink[size:]


def prepare_peer(peer, name):
    terms = explicit_terms(paper_energy(name))
    return lambda: peer(*terms)


def prepare_ours(name, exact_roof):
    energy = paper_energy(name)
    solve(energy, exact_roof=exact_roof)
    return lambda: solve(energy, exact_roof=exact_roof)


def rows(name):
    peers = {
        label: measure(prepare_peer, peer, name, repeats=1)
        for label, peer in (("thinqpbo", by_thinqpbo), ("PyMaxflow", by_pymaxflow))
    }
    fastest = min(peer.seconds for peer in peers.values())
    for label, peer in peers.items():
        bound, halves = peer.value
        figures = round(peer.added_mb), f"{bound:.3f}", np.count_nonzero(halves)
        yield name, label, peer.seconds, "", *figures, ""
    free = np.concatenate([i.initial_state() < 0 for i in paper_energy(name).images])
    for label, exact_roof in (("`solve`", False), ("`solve`, `exact_roof`", True)):
        ours = measure(prepare_ours, name, exact_roof, repeats=5)
        solution = ours.value
        halves = np.concatenate([each.ravel() for each in solution.inconsistent])[free]
        same = np.array_equal(halves, peers["thinqpbo"].value[1])
        yield (
            *(name, label, ours.seconds, round(fastest / ours.seconds), round(ours.added_mb)),
            f"{solution.roof_bound:.3f}" if solution.roof_exact else "",
            f"{np.count_nonzero(halves)}{' (the same)' * same}",
            100 * solution.gap,
        )


def main() -> None:
    header = ["pair", "solver", "seconds", "speed-up", "MB", "roof bound", "½ pixels", "gap, %"]
    print_table("Roof duality", header, (row for name in NAMES for row in rows(name)))
