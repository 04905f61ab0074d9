"""Ishikawa's layered graph: the exact optimum under a convex prior, for any data costs.

Node l of a pixel says that its label exceeds l. The layers are one more axis of a grid graph,
so no edge is ever listed. (Ishikawa 2003, doi:10.1109/TPAMI.2003.1233908.)
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.errors import TooLargeError, shape_text
from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, cut_memory, edge_ends, min_cut
from napari_coseg.cut.engines import MOST_NODES
from napari_coseg.multilabel.costs import TableCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.priors import Prior

FEWER_LABELS = "Use fewer labels, crop or mask the image, or choose a Potts or truncated prior."

_FIRST_REACH = 4


def require_room(graph: GridGraph, prior: Prior, engine: str) -> None:
    """Refuse a layered graph that cannot be built."""
    assert prior.curvature is not None
    nodes = graph.size * (prior.count - 1)
    groups = 1 + len(graph.edges) * max(2 * int(np.count_nonzero(prior.curvature)) - 1, 0)
    work = f"The layered graph of {shape_text(graph.shape)} pixels and {prior.count} labels"
    if nodes > MOST_NODES:
        raise TooLargeError(f"{work} passes the limit of {MOST_NODES:,} nodes. {FEWER_LABELS}")
    require_memory(cut_memory(nodes, nodes * groups, engine) + 10 * nodes, work, FEWER_LABELS)


def solve_layers(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    """Edges between distant layers are added only once labels are seen to jump that far.

    Without them the prior goes on in a straight line, which is nowhere higher. So an optimum
    with no such jump is an optimum of the whole prior.
    """
    graph, prior = energy.graph, energy.prior
    require_room(graph, prior, engine)
    assert prior.curvature is not None
    reach = _FIRST_REACH
    while True:
        labels = _cut_layers(energy, prior.curvature[:reach], engine, progress)
        if not prior.curvature[reach:].any():
            return labels
        jump = _largest_jump(graph, labels)
        if not prior.curvature[reach:jump].any():
            return labels
        reach = max(2 * reach, jump)


def _largest_jump(graph: GridGraph, labels: np.ndarray) -> int:
    inside = np.ones(graph.shape, bool) if graph.mask is None else graph.mask
    ends = (edge_ends(group.offset) for group in graph.edges)
    return max(
        int(np.abs(labels[p] - labels[q]).max(initial=0, where=inside[p] & inside[q]))
        for p, q in ends
    )


def _cut_layers(
    energy: LabelEnergy, curvature: np.ndarray, engine: str, progress: Progress
) -> np.ndarray:
    costs, graph, prior = energy.costs, energy.graph, energy.prior
    assert isinstance(costs, TableCosts)
    steps = np.empty((*graph.shape, prior.count - 1), costs.values.dtype)
    # A label that costs more than its edges can save is never chosen, however much more.
    cap = 1.25 * graph.degree_bound * prior.span
    dearest = _cost_steps(costs.rows, cap, steps.reshape(graph.size, -1))
    # Sorting a column with v ones above a zero never adds to the prior, and adds at most
    # (v + 1) * dearest to the costs. So this finite weight does the work of an infinite one.
    order = Edges((0,) * len(graph.shape) + (1,), 0.0, 2.25 * dearest)
    mask = None if graph.mask is None else np.broadcast_to(graph.mask[..., None], steps.shape)
    layered = GridGraph(steps.shape, [order, *_prior_edges(graph, curvature)], mask)
    progress.report(0.1, "Cutting the layered graph")
    return min_cut(layered, steps, engine, progress).sum(axis=-1, dtype=np.int32)


def _prior_edges(graph: GridGraph, curvature: np.ndarray) -> list[Edges]:
    """Capacity c_d from each node to the one d layers below it in each neighbour."""
    edges = []
    for apart in np.flatnonzero(curvature).tolist():
        for group in graph.edges:
            weights = np.asarray(group.forward)[..., np.newaxis] * curvature[apart]
            if apart == 0:
                edges.append(Edges((*group.offset, 0), weights))
            else:
                edges.append(Edges((*group.offset, -apart), weights, 0.0))
                edges.append(Edges((*group.offset, apart), 0.0, weights))
    return edges


@hot_kernel
def _cost_steps(rows: np.ndarray, cap: float, steps: np.ndarray) -> float:
    """Fill in the differences between successive capped costs. Returns the largest such cost."""
    dearest = 0.0
    for pixel in range(rows.shape[0]):
        least = np.float64(rows[pixel, 0])
        for label in range(1, rows.shape[1]):
            least = min(least, rows[pixel, label])
        below = min(rows[pixel, 0] - least, cap)
        for layer in range(steps.shape[1]):
            above = min(rows[pixel, layer + 1] - least, cap)
            steps[pixel, layer] = above - below
            dearest = max(dearest, above, below)
            below = above
    return dearest
