"""Cuts on PyMaxflow, the reference. It holds the GIL, and cannot be cancelled within a cut."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cut.grid import GridGraph
from napari_coseg.cut.sparse import OPEN, SparseGraph

_RELATIVE_ERROR = 2.0**-44


class PyMaxflowCutter:
    """See `Cutter`. Capacities are doubles, so `warm` has no rounding to ignore."""

    def __init__(self, graph: GridGraph | SparseGraph, progress: Progress, warm: bool) -> None:
        try:
            from maxflow import GraphFloat
        except ImportError:
            raise InputError(
                "The pymaxflow engine needs PyMaxflow, which is not installed; it has no wheels "
                "for Python 3.14 or Linux on ARM. Use the numba engine, which gives the same cuts."
            ) from None
        self._new_graph = GraphFloat
        self._shape = graph.shape
        self._progress = progress
        self._graph, self._nodes, _ = graph.fold(np.full(graph.size, OPEN, np.int8))
        listed = self._graph
        heavier = np.maximum(listed.forward, listed.backward)
        self._degree = np.zeros(listed.size)
        for ends in (listed.tails, listed.heads):
            self._degree += np.bincount(ends, heavier, listed.size)
        self._error = _RELATIVE_ERROR * float(self._degree.max(initial=0))
        self.error_bound = self._error * (listed.size + listed.edge_count)
        self._separated: np.ndarray | float = 0.0  # the unary terms that removed edges left
        self._solved: dict[bool, tuple[Any, np.ndarray]] = {}

    def solve(self, unary: np.ndarray, largest: bool = False, safe: bool = False) -> np.ndarray:
        self._progress.check()
        labels = np.zeros(self._shape, bool)
        if not self._nodes.size:
            return labels
        # PyMaxflow reports the smallest sink side, so the sink stands for whichever label is to
        # be smallest. Infinite terms would hang it, and clipping them changes no cut.
        sink_cost = unary.ravel()[self._nodes].astype(np.float64) + self._separated
        sink_cost *= -1 if largest else 1
        limit = np.where(self._degree > 0, 2 * self._degree, 1.0)
        sink_cost = np.clip(sink_cost + safe * self._error, -limit, limit)
        network, before = self._solved.get(largest) or self._build(largest)
        nodes = np.arange(self._graph.size)
        change = sink_cost - before
        network.add_grid_tedges(nodes, np.maximum(change, 0), np.maximum(-change, 0))
        network.maxflow()
        self._solved[largest] = network, sink_cost
        labels.ravel()[self._nodes] = network.get_grid_segments(nodes) != largest
        return labels

    def flows(self) -> None:
        return None

    def separate(self, labels: np.ndarray) -> None:
        graph = self._graph
        fall = labels[self._nodes[graph.tails]].astype(np.int8) - labels[self._nodes[graph.heads]]
        flow = fall * np.where(fall > 0, graph.forward, graph.backward)
        self._separated += np.bincount(graph.tails, flow, graph.size)
        self._separated -= np.bincount(graph.heads, flow, graph.size)
        arrays = graph.tails, graph.heads, graph.forward, graph.backward
        self._graph = SparseGraph(graph.size, *(array[fall == 0] for array in arrays))
        self._solved.clear()  # PyMaxflow cannot remove edges

    def _build(self, largest: bool) -> tuple[Any, np.ndarray]:
        graph = self._graph
        network = self._new_graph(graph.size, graph.edge_count)
        network.add_nodes(graph.size)
        real = graph.tails != graph.heads
        if real.any():
            weights = [graph.forward[real], graph.backward[real]]
            network.add_edges(
                graph.tails[real], graph.heads[real], *(weights if largest else weights[::-1])
            )
        return network, np.zeros(graph.size)
