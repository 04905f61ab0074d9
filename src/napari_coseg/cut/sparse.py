"""Graphs with listed edges."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.jit import kernel

OPEN = -1  # in an int8 state array: neither 0 nor 1 yet


def check_weights(weights: np.ndarray) -> float:
    """The largest weight. NaN would hang a solver, and a negative one is not a cut problem."""
    low, high = weights.min(initial=0), weights.max(initial=0)
    if not (low >= 0 and np.isfinite(high)):
        raise InputError(
            f"Edge weights must be finite and not negative, but they range from {low} to {high}."
        )
    return float(high)


class Folded(NamedTuple):
    """The open part of a graph, once the other nodes' labels are decided."""

    graph: SparseGraph
    nodes: np.ndarray  # each open node's flat index in the whole graph
    unary: np.ndarray  # what the decided neighbours add to each open node's unary term


class Adjacency(NamedTuple):
    """Each node's arcs are `first[node]:first[node + 1]`; `back` is the reverse arc's slot."""

    first: np.ndarray
    heads: np.ndarray
    back: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class SparseGraph:
    """`size` nodes, and an edge from each `tails[i]` to `heads[i]`. Build with `from_edges`."""

    size: int
    tails: np.ndarray
    heads: np.ndarray
    forward: np.ndarray
    backward: np.ndarray

    mask = None

    @classmethod
    def from_edges(
        cls,
        size: int,
        tails: np.ndarray,
        heads: np.ndarray,
        forward: np.ndarray,
        backward: np.ndarray | None = None,
    ) -> SparseGraph:
        """Check and convert the arrays. Without `backward`, edges cost the same both ways."""
        tails, heads = np.asarray(tails), np.asarray(heads)
        if tails.shape != heads.shape or tails.ndim != 1:
            raise InputError(f"Edges have {tails.shape} tails but {heads.shape} heads.")
        for ends in (tails, heads):
            if ends.size and not (ends.min() >= 0 and ends.max() < size):
                raise InputError(f"Edges name nodes outside 0 to {size - 1}.")

        def as_weights(values: np.ndarray) -> np.ndarray:
            weights = np.array(np.broadcast_to(values, tails.shape), np.float64)
            check_weights(weights)
            return weights

        forward = as_weights(forward)
        backward = forward if backward is None else as_weights(backward)
        return cls(size, tails.astype(np.int32), heads.astype(np.int32), forward, backward)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def edge_count(self) -> int:
        return self.tails.size

    def cut_cost(self, labels: np.ndarray) -> float:
        """The weight of the edges that boolean `labels` cut."""
        return _cut_cost(self.tails, self.heads, self.forward, self.backward, labels)

    def fold(self, state: np.ndarray) -> Folded:
        """Keep the nodes whose int8 `state` is `OPEN`; the others have that label."""
        nodes = np.flatnonzero(state == OPEN)
        number = np.empty(self.size, np.int32)
        number[nodes] = np.arange(nodes.size, dtype=np.int32)
        unary = np.zeros(nodes.size)
        kept = _fold(self.tails, self.heads, self.forward, self.backward, state, number, unary)
        forward = self.forward[kept]
        backward = forward if self.backward is self.forward else self.backward[kept]
        tails, heads = number[self.tails[kept]], number[self.heads[kept]]
        return Folded(SparseGraph(nodes.size, tails, heads, forward, backward), nodes, unary)

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(
            *_adjacency(self.size, self.tails, self.heads, self.forward, self.backward)
        )


@kernel
def _cut_cost(
    tails: np.ndarray,
    heads: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    labels: np.ndarray,
) -> float:
    total = 0.0
    for edge in range(tails.size):
        if labels[tails[edge]] != labels[heads[edge]]:
            total += forward[edge] if labels[tails[edge]] else backward[edge]
    return total


@kernel
def _fold(
    tails: np.ndarray,
    heads: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    state: np.ndarray,
    number: np.ndarray,
    unary: np.ndarray,
) -> np.ndarray:
    kept = np.empty(tails.size, np.int64)
    count = 0
    for edge in range(tails.size):
        p, q = tails[edge], heads[edge]
        if state[p] == OPEN and state[q] == OPEN:
            kept[count] = edge
            count += 1
        elif state[p] == OPEN:
            unary[number[p]] += -backward[edge] if state[q] else forward[edge]
        elif state[q] == OPEN:
            unary[number[q]] += -forward[edge] if state[p] else backward[edge]
    return kept[:count]


@kernel
def _adjacency(
    size: int, tails: np.ndarray, heads: np.ndarray, forward: np.ndarray, backward: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    first = np.zeros(size + 1, np.int64)
    for edge in range(tails.size):
        if tails[edge] != heads[edge]:  # a loop is never cut
            first[tails[edge] + 1] += 1
            first[heads[edge] + 1] += 1
    for node in range(size):
        first[node + 1] += first[node]
    targets = np.empty(first[size], np.int32)
    back = np.empty(first[size], np.int32)
    weights = np.empty(first[size])
    used = np.zeros(size, np.int32)
    for edge in range(tails.size):
        p, q = tails[edge], heads[edge]
        if p != q:
            out, home = first[p] + used[p], first[q] + used[q]
            targets[out], back[out], weights[out] = q, used[q], forward[edge]
            targets[home], back[home], weights[home] = p, used[p], backward[edge]
            used[p] += 1
            used[q] += 1
    return first, targets, back, weights
