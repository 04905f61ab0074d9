"""Belief propagation: the exact optimum on chains, trees and forests, under any prior."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.jit import hot_kernel, kernel
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.cut import SparseGraph
from napari_coseg.multilabel.costs import TableCosts, as_cost_array, check_costs
from napari_coseg.multilabel.graphs import listed_graph
from napari_coseg.multilabel.priors import Prior, make_prior
from napari_coseg.multilabel.solution import Labelling

_BURST = 30_000_000  # pairs of labels between checks for cancellation


class Links(NamedTuple):
    """The edges from the leaves inwards. `is_tail` says that the child is an edge's first node."""

    children: np.ndarray
    parents: np.ndarray
    is_tail: np.ndarray
    weights: np.ndarray


def minimize_on_forest(
    costs: Any,
    edges: Any,
    prior: Any = "linear",
    weight: Any = 1.0,
    *,
    p: float | None = None,
    delta: float | None = None,
    progress: Progress | None = None,
) -> Labelling:
    """Minimise sum_i costs[i, x_i] + sum_(i, j) weight_ij prior(x_i, x_j) exactly.

    Parameters
    ----------
    costs
        Shaped (nodes, labels). +inf forbids a label.
    edges
        Pairs of node numbers, shaped (edges, 2), that form no cycle.
    prior, p, delta
        As for `minimize_labels`. A square table may hold anything; its row is the label of
        an edge's first node.
    weight
        One number, or one for each edge.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    Labelling
        A label for each node, and their `energy`.

    Examples
    --------
    >>> minimize_on_forest([[0, 4], [1, 0], [0, 4]], [(0, 1), (1, 2)], "potts").labels.tolist()
    [0, 0, 0]
    """
    costs = as_cost_array(costs)
    if costs.ndim != 2:
        raise InputError(f"The costs are {shape_text(costs.shape)}; give nodes × labels.")
    check_costs(costs)
    graph = listed_graph(edges, weight, len(costs))
    pairs = make_prior(prior, costs.shape[1], p, delta)
    labels = solve_forest(costs, graph, pairs, progress or Progress())
    if labels is None:
        raise InputError(
            "The edges form a cycle, so they are no forest. Remove one edge of each cycle, "
            "or use minimize_labels for a grid."
        )
    paid = graph.forward @ pairs.table[labels[graph.tails], labels[graph.heads]]
    energy = TableCosts(costs).total(labels) + float(paid)
    return Labelling(labels=labels, energy=energy, exact=True, method="forest", factor=1.0)


def solve_forest(
    costs: np.ndarray, graph: SparseGraph, prior: Prior, progress: Progress
) -> np.ndarray | None:
    """The best labels, or None if `graph` has a cycle."""
    children, edges = _peel(graph.size, graph.tails, graph.heads)
    if children.size < graph.edge_count:
        return None
    require_memory(8 * costs.size, f"Belief propagation on {graph.size:,} nodes")
    beliefs = np.array(costs, float, order="C")
    is_tail = graph.tails[edges] == children
    parents = np.where(is_tail, graph.heads[edges], graph.tails[edges])
    links = Links(children, parents, is_tail, graph.forward[edges])
    burst = _BURST // prior.count**2 + 1
    for start in range(0, children.size, burst):
        progress.report(start / children.size, "Passing messages")
        _send(beliefs, prior.table, links, start, min(start + burst, children.size))
    labels = beliefs.argmin(axis=1).astype(np.int32)
    _decide(beliefs, prior.table, links, labels)
    return labels


@kernel
def _peel(size: int, tails: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pluck leaves while there are any. Returns each leaf and its last edge, in that order."""
    degree = np.zeros(size, np.int64)
    remaining = np.zeros(size, np.int64)  # the XOR of a node's edges: for a leaf, its only one
    for edge in range(tails.size):
        for end in (tails[edge], heads[edge]):
            degree[end] += 1
            remaining[end] ^= edge
    leaves, edges = np.empty(size, np.int64), np.empty(size, np.int64)
    count = 0
    for start in range(size):
        node = start
        while degree[node] == 1:
            edge = remaining[node]
            leaves[count], edges[count] = node, edge
            count += 1
            degree[node] = 0
            node ^= tails[edge] ^ heads[edge]
            degree[node] -= 1
            remaining[node] ^= edge
    return leaves[:count], edges[:count]


@hot_kernel
def _best_reply(
    beliefs: np.ndarray, table: np.ndarray, links: Links, link: int, parent_label: int
) -> tuple[int, float]:
    """The child's best label if its parent has `parent_label`, and what its subtree then costs."""
    belief = beliefs[links.children[link]]
    paid = table[:, parent_label] if links.is_tail[link] else table[parent_label, :]
    best, least = 0, np.inf
    for label in range(belief.size):
        cost = belief[label] + links.weights[link] * paid[label]
        if cost < least:
            best, least = label, cost
    return best, least


@hot_kernel
def _send(beliefs: np.ndarray, table: np.ndarray, links: Links, start: int, stop: int) -> None:
    for link in range(start, stop):
        for label in range(beliefs.shape[1]):
            beliefs[links.parents[link], label] += _best_reply(beliefs, table, links, link, label)[
                1
            ]


@hot_kernel
def _decide(beliefs: np.ndarray, table: np.ndarray, links: Links, labels: np.ndarray) -> None:
    for link in range(links.children.size - 1, -1, -1):
        parent_label = labels[links.parents[link]]
        labels[links.children[link]] = _best_reply(beliefs, table, links, link, parent_label)[0]
