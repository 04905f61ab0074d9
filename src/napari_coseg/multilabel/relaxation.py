"""A good first flow for total-variation denoising.

Under squared costs one flow is maximal for every layer at once: the one that leaves the least
sum of squares. Over-relaxation nears it quickly in loops that vectorise, and the cuts then have
only to finish. Any flow within the weights leaves their results as they are.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, edge_ends

_SWEEPS = 60
_CALMING_SWEEPS = 3  # without over-relaxation, which leaves ripples
_RATE = 0.93  # 0.5 would level each pair exactly


def after_first_flow(
    graph: GridGraph, target: np.ndarray, progress: Progress
) -> tuple[GridGraph, np.ndarray]:
    """What a flow leaves of `graph`'s symmetric edges, and what it adds to the unary terms."""
    ends = [edge_ends(group.offset) for group in graph.edges]
    weights = np.zeros((len(ends), *graph.shape), np.float32)
    for padded, group, (tails, heads) in zip(weights, graph.edges, ends):
        progress.check()
        padded[tails] = group.forward
        if graph.mask is not None:
            padded[tails] *= graph.mask[tails] & graph.mask[heads]
    flows, values, steps = np.zeros_like(weights), target.astype(np.float32).ravel(), graph.steps
    for left in reversed(range(_SWEEPS)):
        progress.check()
        rate = np.float32(0.5 if left < _CALMING_SWEEPS else _RATE)
        for flow, limits, step in zip(flows, weights, steps):
            _sweep(values, flow.ravel(), limits.ravel(), step, rate)
    edges, added = [], np.zeros(graph.shape)
    for padded, group, (tails, heads) in zip(flows, graph.edges, ends):
        progress.check()
        flow = padded[tails].clip(-group.forward, group.forward)
        edges.append(Edges(group.offset, group.forward - flow, group.forward + flow))
        added[tails] += flow
        added[heads] -= flow
    progress.check()
    return GridGraph(graph.shape, edges, graph.mask), added


@hot_kernel
def _sweep(
    values: np.ndarray, flows: np.ndarray, limits: np.ndarray, step: int, rate: float
) -> None:
    """Relax every edge from p to p + `step`, in runs of edges that share no pixel."""
    if step > 1:
        for start in range(0, values.size - step, step):
            here, there = values[start:], values[start + step : start + 2 * step]
            flow, limit = flows[start:], limits[start:]
            for p in range(there.size):
                sent = _send(flow, limit, p, rate * (here[p] - there[p]))
                here[p] -= sent
                there[p] += sent
        return
    for start in range(2):
        here, flow, limit = values[start:], flows[start:], limits[start:]
        for pair in range(here.size // 2):
            left, right = np.uint64(2 * pair), np.uint64(2 * pair + 1)
            sent = _send(flow, limit, left, rate * (here[left] - here[right]))
            here[left] -= sent
            here[right] += sent


@hot_kernel
def _send(flows: np.ndarray, limits: np.ndarray, edge: Any, wanted: float) -> float:
    before = flows[edge]
    flows[edge] = after = min(max(before + wanted, -limits[edge]), limits[edge])
    return after - before
