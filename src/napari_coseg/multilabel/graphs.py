"""Users' lists of nodes and edges, checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.cut import SparseGraph
from napari_coseg.cut.engines import MOST_NODES


def node_numbers(nodes: Any, what: str) -> np.ndarray:
    nodes = np.asarray(nodes)
    if nodes.dtype.kind not in "iuf" or not np.all(
        (nodes >= 0) & (nodes < MOST_NODES) & (nodes == np.rint(nodes))
    ):
        raise InputError(f"{what} must name nodes by whole numbers from 0 to {MOST_NODES - 1:,}.")
    return nodes.astype(np.int64)


def listed_graph(edges: Any, weights: Any, size: int) -> SparseGraph:
    """The undirected graph with `edges`, shaped (edges, 2), and one weight or one for each."""
    edges = node_numbers(edges, "Edges")
    if edges.size and edges.shape[1:] != (2,):
        raise InputError(f"The edges are {shape_text(edges.shape)}; give two nodes in each row.")
    tails, heads = edges.reshape(-1, 2).T
    if np.shape(weights) not in ((), tails.shape):
        raise InputError(f"There are {tails.size} edges but {np.size(weights)} weights.")
    return SparseGraph.from_edges(size, tails, heads, weights)
