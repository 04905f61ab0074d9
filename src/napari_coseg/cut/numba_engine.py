"""Cuts on the numba kernel: quantising the weights, and running the search in short bursts.

Terms are rounded to a power of two q: at most 2^-28 of the most that one node's edges weigh, or
2^-51 on listed graphs and on grids whose median term would span fewer than 8,192 steps.
"""

from __future__ import annotations

import math

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.cut import maxflow_kernel as flow
from napari_coseg.cut.grid import Bundle, GridGraph, edge_ends, joins, weight_at
from napari_coseg.cut.push_waves import push_in_waves
from napari_coseg.cut.sparse import SparseGraph

_BURST = 1_000_000  # kernel steps between checks for cancellation: 10 to 50 ms
_LEAST_STEPS = 2**13  # integer steps that a typical term must span for 32 bits to be enough
_DENSE = 30  # arcs for each node
_HALVES_FROM = 100_000  # nodes


class NumbaCutter:
    """See `Cutter`. Grids get 32-bit capacities unless their terms span too wide a range."""

    def __init__(self, graph: GridGraph | SparseGraph, progress: Progress, warm: bool) -> None:
        self._graph = graph
        self._progress = progress
        self._net: flow.Network | None = None
        self._searched = False
        self.error_bound = 0.0
        self._warm = warm

    def solve(self, unary: np.ndarray, largest: bool = False, safe: bool = False) -> np.ndarray:
        graph = self._graph
        net = self._net or self._build(unary)
        inner = slice(net.margin, net.margin + graph.size)
        mask = graph.flat_mask if isinstance(graph, GridGraph) else np.empty(0, bool)
        # Each of a node's terms is off by half a step at most, so this much outweighs them all.
        bias = (self._degree // 2 + 2) * (1 if largest else -1) if safe else 0
        self._progress.check()
        _load_terminals(
            unary.ravel(), mask, self._scale, bias, self._limit, self._terminals, net.excess[inner]
        )
        if self._warm:
            _drop_rounding(self._degree, self._terminals, net.excess[inner])
        if self._table is not None and net.capacity.size > _DENSE * graph.size:
            push_in_waves(self._table, net.capacity, net.excess, self._progress)
        if self._searched:
            net.stamp[:] = 0
            net.depth[:] = 0
        self._searched = True
        self._progress.check()
        flow.plant(net)
        if self._table is None and graph.size >= max(_HALVES_FROM, 8 * net.margin):
            self._search_halves(net)
        else:
            self._search(flow.starting(net, inner.start, inner.stop))
        if not largest:
            return (net.tree[inner] == flow.SOURCE).reshape(graph.shape)
        labels = (net.tree[inner] != flow.SINK).reshape(graph.shape)
        return labels if graph.mask is None else np.logical_and(labels, graph.mask, out=labels)

    def flows(self) -> list[np.ndarray]:
        graph, net = self._graph, self._net
        assert isinstance(graph, GridGraph) and net is not None
        spare = net.capacity.reshape(-1, net.steps.size)[net.margin : net.margin + graph.size]
        flows = []
        for index, group in enumerate(graph.edges):
            tails, heads = edge_ends(group.offset)
            sent = spare[:, 2 * index].reshape(graph.shape)[tails] * (-1 / self._scale)
            sent += group.forward
            if graph.mask is not None:
                sent *= graph.mask[tails] & graph.mask[heads]
            flows.append(sent)
        return flows

    def separate(self, labels: np.ndarray) -> None:
        flow.separate(self._net, self._table, labels)

    def _search(self, net: flow.Network) -> None:
        self._progress.check()
        while not flow.search(net, self._table, _BURST):
            self._progress.check()

    def _search_halves(self, net: flow.Network) -> None:
        """Cut each half of a grid on its own thread, then open the seam and finish from there.

        After Liu and Sun (2010): the flows and the trees of both halves stay valid in the whole.
        """
        middle = net.excess.size // 2
        band = np.arange(middle - net.margin, middle + net.margin)[:, np.newaxis]
        crossing = (band < middle) != (band + net.steps < middle)
        seam = np.flatnonzero(crossing) + (middle - net.margin) * net.steps.size
        closed = net.capacity[seam]
        net.capacity[seam] = 0
        halves = [
            flow.starting(net, net.margin, middle),
            flow.starting(net, middle, net.excess.size - net.margin),
        ]
        self._progress.in_threads(self._search, halves)
        net.capacity[seam] = closed
        self._search(flow.starting(net, middle - net.margin, middle + net.margin, halves))

    def _build(self, unary: np.ndarray) -> flow.Network:
        graph = self._graph
        if isinstance(graph, GridGraph):
            steps, capacity = self._grid_arcs(graph, unary)
        else:
            steps, capacity = np.empty(0, np.int64), self._listed_arcs(graph)
        margin = int(steps.max(initial=0))
        nodes = graph.size + 2 * margin
        self.error_bound = (graph.size + graph.edge_count) / self._scale
        self.error_bound += self._warm * 2 * self._degree * graph.size / self._scale
        self._terminals = np.zeros(graph.size, capacity.dtype)
        # Pages of zeros cost no memory until they are written, and most of these never are.
        self._net = flow.Network(
            steps,
            margin,
            capacity,
            excess=np.zeros(nodes, capacity.dtype),
            tree=np.empty(nodes, np.int8),
            parent=np.empty(nodes, np.int16 if self._table is None else np.int32),
            stamp=np.zeros(nodes, np.int32),
            depth=np.zeros(nodes, np.int32),
            next_active=np.zeros(nodes, np.int32),
            orphans=np.empty(0, np.int32),
            paused=np.empty(0, np.int64),
        )
        return self._net

    def _choose_scale(self, degree_bound: float, bits: int) -> None:
        """The largest power of two that cannot overflow. It keeps whole numbers exact."""
        exponent = bits - math.frexp(degree_bound)[1] if degree_bound else 900
        self._scale = math.ldexp(1.0, min(exponent, 900))
        # A node whose own term outweighs all its edges is decided, so larger terms are clipped.
        self._limit = math.ceil(degree_bound * self._scale) + 2 * self._degree + 8

    def _grid_arcs(self, graph: GridGraph, unary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._table: flow.Table | None = None
        steps = np.array([sign * step for step in graph.steps for sign in (1, -1)], np.int64)
        self._degree = steps.size
        self._choose_scale(graph.degree_bound, 29)
        typical = min(_typical(unary), _typical(*(group.forward for group in graph.edges)))
        wide = typical * self._scale < _LEAST_STEPS
        if wide:
            self._choose_scale(graph.degree_bound, 52)
        margin = int(steps.max(initial=0))
        capacity = np.zeros((graph.size + 2 * margin, steps.size), np.int64 if wide else np.int32)
        for index, bundle in enumerate(graph.bundles()):
            rows = max(1, 8 * _BURST // (bundle.length * steps.size))
            for start in range(0, bundle.rows.size, rows):
                self._progress.check()
                stop = min(start + rows, bundle.rows.size)
                _load_arcs(
                    bundle, start, stop, graph.flat_mask, self._scale, 2 * index, capacity[margin:]
                )
        return steps, capacity.ravel()

    def _listed_arcs(self, graph: SparseGraph) -> np.ndarray:
        first, heads, back, weights = graph.adjacency
        self._table = flow.Table(first, heads, back)
        self._degree = int(np.diff(first).max(initial=0))
        self._choose_scale(float(weights.max(initial=0)) * self._degree, 52)
        return np.rint(weights * self._scale).astype(np.int64)


def _typical(*arrays: np.ndarray | float) -> float:
    """The median size of the finite, non-zero entries, from a sample."""
    flat = [np.ravel(array) for array in arrays]
    sample = np.abs(np.concatenate([[0], *(array[:: array.size // 997 + 1] for array in flat)]))
    sample = sample[(sample > 0) & np.isfinite(sample)]
    return float(np.median(sample)) if sample.size else math.inf


@hot_kernel
def _load_arcs(
    bundle: Bundle,
    first_row: int,
    stop_row: int,
    mask: np.ndarray,
    scale: float,
    slot: int,
    capacity: np.ndarray,
) -> None:
    for row in range(first_row, stop_row):
        for index in range(bundle.length):
            p = bundle.rows[row] + index
            q = p + bundle.step
            if joins(mask, p, q):
                forward = weight_at(bundle.forward, row, index)
                backward = weight_at(bundle.backward, row, index)
                capacity[np.uint64(p), np.uint64(slot)] = np.rint(forward * scale)
                capacity[np.uint64(q), np.uint64(slot + 1)] = np.rint(backward * scale)


@hot_kernel
def _load_terminals(
    unary: np.ndarray,
    mask: np.ndarray,
    scale: float,
    bias: int,
    limit: int,
    terminals: np.ndarray,
    excess: np.ndarray,
) -> None:
    """Swap the old unary terms for new ones, keeping the flow."""
    for node in range(unary.size):
        if mask.size == 0 or mask[node]:
            terminal = np.int64(min(max(np.rint(-unary[node] * scale) + bias, -limit), limit))
            excess[node] += terminal - terminals[node]
            terminals[node] = terminal


@hot_kernel
def _drop_rounding(steps: int, terminals: np.ndarray, excess: np.ndarray) -> None:
    """Terms that an earlier flow cancels but for rounding would each start a search."""
    for node in range(excess.size):
        dropped = excess[node] * (abs(terminals[node]) <= steps) * (terminals[node] == excess[node])
        terminals[node] -= dropped
        excess[node] -= dropped
