"""A head start for dense graphs, by push-relabel (Goldberg and Tarjan 1988).

Where nodes have hundreds of thin arcs, search trees fill them one path at a time, whereas a push
fills them all in one scan. Any flow leaves the minimum cuts as they are, so the trees finish.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.cut.maxflow_kernel import Table

_MOST_WAVES = 60
_SWEEPS = 12  # between two exact measurements of the heights
_UNREACHED = 2**30


def push_in_waves(
    table: Table, capacity: np.ndarray, excess: np.ndarray, progress: Progress
) -> None:
    """Move excess towards the deficits, in place."""
    height, order = np.empty((2, excess.size), np.int32)
    for _ in range(_MOST_WAVES):
        reached = _measure_heights(table, capacity, excess, height, order)
        for _ in range(_SWEEPS):
            progress.check()
            if not _discharge(table, capacity, excess, height, order[:reached]):
                return


@hot_kernel
def _measure_heights(
    table: Table, capacity: np.ndarray, excess: np.ndarray, height: np.ndarray, order: np.ndarray
) -> int:
    """Each node's distance to a deficit. `order` lists those that have one, nearest first."""
    reached = 0
    for node in range(excess.size):
        height[node] = 0 if excess[node] < 0 else _UNREACHED
        if excess[node] < 0:
            order[reached] = node
            reached += 1
    position = 0
    while position < reached:
        node = order[position]
        position += 1
        for arc in range(np.uint64(table.first[node]), np.uint64(table.first[node + 1])):
            other = np.uint32(table.heads[arc])
            if height[other] == _UNREACHED and capacity[table.first[other] + table.back[arc]] > 0:
                height[other] = height[node] + 1
                order[reached] = other
                reached += 1
    return reached


@hot_kernel
def _discharge(
    table: Table, capacity: np.ndarray, excess: np.ndarray, height: np.ndarray, order: np.ndarray
) -> bool:
    """Push each excess downhill, farthest first, and lift the nodes that keep some."""
    moved = False
    for node in order[::-1]:
        if excess[node] <= 0 or height[node] >= _UNREACHED:
            continue
        moved = True
        lowest = _UNREACHED
        for arc in range(np.uint64(table.first[node]), np.uint64(table.first[node + 1])):
            if capacity[arc] == 0:
                continue
            other = np.uint32(table.heads[arc])
            if height[other] >= height[node]:
                lowest = min(lowest, height[other] + 1)
                continue
            flow = min(excess[node], capacity[arc])
            capacity[arc] -= flow
            capacity[table.first[other] + table.back[arc]] += flow
            excess[node] -= flow
            excess[other] += flow
            if excess[node] == 0:
                break
        if excess[node] > 0:
            height[node] = lowest
    return moved
