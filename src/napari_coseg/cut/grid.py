"""Graphs on a pixel grid, whose neighbours are implicit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.jit import hot_kernel, inner_kernel
from napari_coseg.cut.sparse import OPEN, Folded, SparseGraph, check_weights


class Edges(NamedTuple):
    """The edges from every pixel p to p + `offset`.

    The weights broadcast to the grid's shape less `abs(offset)`, and line up with the slices of
    `edge_ends`. `forward` is paid when p is 1 and its neighbour 0; `backward`, which defaults
    to the same, the other way round.
    """

    offset: tuple[int, ...]
    forward: np.ndarray | float
    backward: np.ndarray | float | None = None


def face_offsets(ndim: int) -> list[tuple[int, ...]]:
    """One offset for each axis: the 4-neighbourhood in 2D, the 6-neighbourhood in 3D."""
    return [tuple(int(axis == other) for other in range(ndim)) for axis in range(ndim)]


def edge_ends(offset: Sequence[int]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Slices that pick the pixels p, and the pixels p + `offset`, of all such edges."""

    def starts(steps: Iterator[int]) -> tuple[slice, ...]:
        return tuple(slice(-step, None) if step <= 0 else slice(None, -step) for step in steps)

    return starts(iter(offset)), starts(-step for step in offset)


class Weights(NamedTuple):
    """One direction of one `Edges`, flat: pixel i of row r has `values[rows[r] + i * stride]`."""

    values: np.ndarray
    rows: np.ndarray
    stride: int


class Bundle(NamedTuple):
    """One `Edges` as kernels walk it: `length` edges from each of `rows`, to node + `step`."""

    rows: np.ndarray
    length: int
    step: int
    forward: Weights
    backward: Weights


class GridGraph:
    """A grid of any dimension. Pixels outside `mask` have no edges and get label 0."""

    def __init__(
        self, shape: Sequence[int], edges: Sequence[Edges], mask: np.ndarray | None = None
    ) -> None:
        self.shape = tuple(shape)
        self.size = math.prod(self.shape)
        if mask is not None and mask.shape != self.shape:
            raise InputError(
                f"The mask is {shape_text(mask.shape)} but the grid is {shape_text(self.shape)}."
            )
        self.mask = None if mask is None else np.require(mask, bool, ["C", "W"])
        self.edges = [self._checked(group) for group in edges if min(self._extent(group)) > 0]
        #: No pixel's edges weigh more than this together.
        self.degree_bound = sum(
            2 * max(check_weights(np.asarray(w)) for w in group[1:] if w is not None)
            for group in self.edges
        )

    @property
    def edge_count(self) -> int:
        """An upper bound, if there is a mask."""
        return sum(math.prod(self._extent(group)) for group in self.edges)

    @property
    def steps(self) -> list[int]:
        """Each edge group's offset in flat indices."""
        return [int(np.dot(group.offset, _strides(self.shape))) for group in self.edges]

    @property
    def flat_mask(self) -> np.ndarray:
        """The mask for kernels: empty if every pixel is inside."""
        return np.empty(0, bool) if self.mask is None else self.mask.ravel()

    def bundles(self) -> Iterator[Bundle]:
        strides = _strides(self.shape)
        for group, step in zip(self.edges, self.steps):
            extent = self._extent(group)
            first = sum(max(-o, 0) * stride for o, stride in zip(group.offset, strides))
            forward = _flat_weights(np.asarray(group.forward), extent)
            backward = forward
            if group.backward is not None:
                backward = _flat_weights(np.asarray(group.backward), extent)
            yield Bundle(first + _row_starts(extent, strides), extent[-1], step, forward, backward)

    def cut_cost(self, labels: np.ndarray) -> float:
        """The weight of the edges that boolean `labels` cut."""
        flat = np.require(labels, bool, ["C", "W"]).ravel()
        return sum((_cut_cost(bundle, self.flat_mask, flat) for bundle in self.bundles()), 0.0)

    def fold(self, state: np.ndarray) -> Folded:
        """Keep the pixels whose int8 `state` is `OPEN`; the others have that label."""
        state = state.ravel()
        nodes = np.flatnonzero(state == OPEN)
        if self.mask is not None:
            nodes = nodes[self.flat_mask[nodes]]
        number = np.empty(self.size, np.int32)
        number[nodes] = np.arange(nodes.size, dtype=np.int32)
        unary = np.zeros(nodes.size)
        room = nodes.size * len(self.edges)
        ends = np.empty((2, room), np.int32)
        weights = np.empty((1 + any(group.backward is not None for group in self.edges), room))
        count = 0
        for bundle in self.bundles():
            count = _fold(bundle, self.flat_mask, state, number, unary, ends, weights, count)
        forward = weights[0, :count]
        backward = weights[1, :count] if len(weights) == 2 else forward
        graph = SparseGraph(nodes.size, ends[0, :count], ends[1, :count], forward, backward)
        return Folded(graph, nodes, unary)

    def _extent(self, group: Edges) -> tuple[int, ...]:
        if len(group.offset) != len(self.shape) or not any(group.offset):
            raise InputError(f"{group.offset} is no neighbour on a {shape_text(self.shape)} grid.")
        return tuple(n - abs(step) for n, step in zip(self.shape, group.offset))

    def _checked(self, group: Edges) -> Edges:
        extent = self._extent(group)
        arrays = [np.asarray(weights) for weights in group[1:] if weights is not None]
        dtype = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64
        for index, array in enumerate(arrays):
            try:
                full = np.broadcast_to(array, extent)
            except ValueError:
                raise InputError(
                    f"The weights for offset {group.offset} are {shape_text(array.shape)}, but a "
                    f"{shape_text(self.shape)} grid has {shape_text(extent)} such edges."
                ) from None
            distinct = full[tuple(slice(None if stride else 1) for stride in full.strides)]
            arrays[index] = np.require(distinct, dtype, ["C", "W"])
        return Edges(tuple(group.offset), *arrays)


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _row_starts(extent: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    starts = np.zeros(1, np.int64)
    for count, stride in zip(extent[:-1], strides):
        starts = (starts[:, np.newaxis] + np.arange(count) * stride).ravel()
    return starts


def _flat_weights(weights: np.ndarray, extent: Sequence[int]) -> Weights:
    strides = [stride * (n > 1) for n, stride in zip(weights.shape, _strides(weights.shape))]
    return Weights(weights.ravel(), _row_starts(extent, strides), strides[-1])


@inner_kernel
def weight_at(weights: Weights, row: int, index: int) -> float:
    return weights.values[np.uint64(weights.rows[row] + index * weights.stride)]


@inner_kernel
def joins(mask: np.ndarray, p: int, q: int) -> bool:
    return mask.size == 0 or (mask[np.uint64(p)] and mask[np.uint64(q)])


@hot_kernel
def _cut_cost(bundle: Bundle, mask: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for row in range(bundle.rows.size):
        start = bundle.rows[row]
        here = labels[start : start + bundle.length]
        there = labels[start + bundle.step : start + bundle.step + bundle.length]
        for index in range(here.size):
            if here[index] != there[index]:
                p = start + index
                if joins(mask, p, p + bundle.step):
                    weights = bundle.forward if here[index] else bundle.backward
                    total += weight_at(weights, row, index)
    return total


@hot_kernel
def _fold(
    bundle: Bundle,
    mask: np.ndarray,
    state: np.ndarray,
    number: np.ndarray,
    unary: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    count: int,
) -> int:
    for row in range(bundle.rows.size):
        start = bundle.rows[row]
        here = state[start : start + bundle.length]
        there = state[start + bundle.step : start + bundle.step + bundle.length]
        for index in range(here.size):
            if here[index] != OPEN and there[index] != OPEN:
                continue
            p = start + index
            q = p + bundle.step
            if not joins(mask, p, q):
                continue
            forward = weight_at(bundle.forward, row, index)
            backward = weight_at(bundle.backward, row, index)
            if there[index] != OPEN:
                unary[number[p]] += -backward if there[index] else forward
            elif here[index] != OPEN:
                unary[number[q]] += -forward if here[index] else backward
            elif forward > 0 or backward > 0:
                ends[0, count], ends[1, count] = number[p], number[q]
                weights[-1, count] = backward
                weights[0, count] = forward
                count += 1
    return count
