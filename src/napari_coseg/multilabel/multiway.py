"""Multiway cuts by isolating cuts (Dahlhaus et al. 1992)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Cutter
from napari_coseg.multilabel.graphs import listed_graph, node_numbers
from napari_coseg.multilabel.solution import MultiwayCut


def multiway_cut(
    edges: Any,
    weights: Any,
    terminals: Sequence[Any],
    *,
    size: int | None = None,
    engine: str = "numba",
    progress: Progress | None = None,
) -> MultiwayCut:
    """Separate k terminals by edges that weigh at most 2 - 2/k times the least possible.

    Each terminal is cut off from all the others as cheaply as can be, and the dearest of those
    cuts is left out. Half their sum is a lower bound. The result is exact for two terminals;
    for more, the problem is NP-hard.

    Parameters
    ----------
    edges
        Pairs of node numbers, shaped (edges, 2). They are undirected.
    weights
        One number, or one for each edge.
    terminals
        Each is a node, or a list of nodes that belong together.
    size
        The number of nodes, if it exceeds the highest one named.
    engine
        "numba", or "pymaxflow", the slower reference.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    MultiwayCut
        Each node's terminal, the edges that are `cut`, and a `lower_bound` on their weight.

    Examples
    --------
    >>> multiway_cut([(0, 3), (1, 3), (2, 3)], [1, 2, 3], terminals=[0, 1, 2]).labels.tolist()
    [0, 1, 2, 2]
    """
    progress = progress or Progress()
    groups = [node_numbers(terminal, "Terminals").ravel() for terminal in terminals]
    if len(groups) < 2 or not all(group.size for group in groups):
        raise InputError("A multiway cut needs at least two terminals, each with a node.")
    named = np.concatenate([np.unique(group) for group in groups])
    if np.unique(named).size < named.size:
        raise InputError("One node is in two terminals, which no cut can separate.")
    if size is None:
        size = int(max(named.max(), node_numbers(edges, "Edges").max(initial=0))) + 1
    if named.max() >= size:
        raise InputError(f"Terminals name nodes outside 0 to {size - 1}.")
    graph = listed_graph(edges, weights, size)
    cutter = Cutter(graph, engine, progress)
    regions, costs = [], []
    for index, group in enumerate(groups):
        progress.report(index / len(groups), f"Isolating terminal {index + 1}")
        unary = np.zeros(size)
        unary[named] = np.inf
        unary[group] = -np.inf
        isolated = cutter.solve(unary)
        regions.append(np.flatnonzero(isolated))
        costs.append(graph.cut_cost(isolated))
    labels = np.full(size, np.argmax(costs), np.int32)
    for index, region in enumerate(regions):
        labels[region] = index
    cut = labels[graph.tails] != labels[graph.heads]
    energy = float(graph.forward[cut].sum())
    return MultiwayCut(
        labels=labels,
        cut=cut,
        energy=energy,
        lower_bound=min(sum(costs) / 2, energy),
        exact=len(groups) == 2,
        method="isolating cuts",
        factor=2 - 2 / len(groups),
    )
