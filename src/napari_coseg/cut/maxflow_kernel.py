"""Maximum flow on integer capacities, without the GIL.

The search trees are those of Boykov and Kolmogorov (2004, doi:10.1109/TPAMI.2004.60). A node's
`excess` is its residual capacity from the source if positive, and to the sink if negative.

One source serves two layouts. With `table=None` a node's neighbours are `node + steps[slot]` on
a row-major grid, and `slot ^ 1` is the opposite direction. Otherwise `table` lists them.
Indices are unsigned because numba tests every signed index for being negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_coseg._base.jit import hot_kernel, inner_kernel

SOURCE, FREE, SINK = 1, 0, -1
ROOT, ORPHAN = -1, -2  # parents that are not slots
_NOBODY = -1
_FAR = 2**30

# What a paused search remembers, as indices into `Network.paused`.
_SCANNED, _SCAN_STOP, _FIRST_ACTIVE, _LAST_ACTIVE, _CLOCK = range(5)


class Table(NamedTuple):
    first: np.ndarray
    heads: np.ndarray
    back: np.ndarray


class Network(NamedTuple):
    """A residual graph and its search trees. Nodes within `margin` of either end are padding."""

    steps: np.ndarray
    margin: int
    capacity: np.ndarray
    excess: np.ndarray
    tree: np.ndarray
    parent: np.ndarray  # the slot that leads towards the root
    stamp: np.ndarray  # when `depth` was last known to be right
    depth: np.ndarray
    next_active: np.ndarray  # one more than the next node; 0 while not queued
    orphans: np.ndarray
    paused: np.ndarray


@inner_kernel
def _degree(net: Network, table: Table | None, node: Any) -> int:
    if table is None:
        return net.steps.size
    return table.first[np.uint64(np.int64(node) + 1)] - table.first[node]


@inner_kernel
def _arc(net: Network, table: Table | None, node: Any, slot: int) -> Any:
    if table is None:
        return np.uint64(np.int64(node) * net.steps.size + slot)
    return np.uint64(table.first[node] + slot)


@inner_kernel
def _follow(net: Network, table: Table | None, node: Any, slot: int) -> tuple[Any, Any]:
    """The neighbour in `slot`, and the slot in which that neighbour has `node`."""
    if table is None:
        return np.uint64(np.int64(node) + net.steps[np.uint64(slot)]), np.int64(slot ^ 1)
    arc = _arc(net, table, node, slot)
    return np.uint64(table.heads[arc]), np.int64(table.back[arc])


@hot_kernel
def separate(net: Network, table: Table | None, labels: np.ndarray) -> None:
    """Remove the edges of a minimum cut. They are saturated, and their flow stays in the excess."""
    for index in range(labels.size):
        node = np.uint64(index + net.margin)
        for slot in range(0, _degree(net, table, node), 2 if table is None else 1):
            other, back = _follow(net, table, node, slot)
            there = np.uint64(np.int64(other) - net.margin)
            if there < labels.size:
                kept = labels[index] == labels[there]
                net.capacity[_arc(net, table, node, slot)] *= kept
                net.capacity[_arc(net, table, other, back)] *= kept


@hot_kernel
def plant(net: Network) -> None:
    """Make every node with an excess the root of its own tree."""
    for node in range(net.excess.size):
        net.tree[node] = np.int8(net.excess[node] > 0) - np.int8(net.excess[node] < 0)
    net.parent[:] = ROOT


def starting(net: Network, start: int, stop: int, after: Sequence[Network] = ()) -> Network:
    """A search that begins with the nodes `start:stop`, and may follow others on the same trees."""
    paused = np.zeros(32, np.int64)  # long, so that two threads' states share no cache line
    paused[[_SCANNED, _SCAN_STOP, _FIRST_ACTIVE]] = start, stop, _NOBODY
    paused[_CLOCK] = max((earlier.paused[_CLOCK] for earlier in after), default=0)
    return net._replace(paused=paused, orphans=np.empty(net.excess.size + 1, np.int32))


@inner_kernel
def _activate(net: Network, node: Any) -> None:
    ahead_of_scan = net.paused[_SCANNED] <= np.int64(node) < net.paused[_SCAN_STOP]
    if not ahead_of_scan and net.next_active[node] == 0:
        if net.paused[_FIRST_ACTIVE] == _NOBODY:
            net.paused[_FIRST_ACTIVE] = node
        else:
            net.next_active[np.uint64(net.paused[_LAST_ACTIVE])] = np.int64(node) + 1
        net.paused[_LAST_ACTIVE] = node
        net.next_active[node] = _NOBODY


@inner_kernel
def _take_active(net: Network) -> int:
    if net.paused[_SCANNED] < net.paused[_SCAN_STOP]:
        net.paused[_SCANNED] += 1
        return net.paused[_SCANNED] - 1
    node = net.paused[_FIRST_ACTIVE]
    if node != _NOBODY:
        net.paused[_FIRST_ACTIVE] = max(net.next_active[node] - 1, _NOBODY)
        net.next_active[node] = 0
    return node


@inner_kernel
def _grow(net: Network, table: Table | None, node: Any, first: int) -> int:
    """Claim free neighbours from slot `first` on. Returns one that meets the other tree, or -1."""
    side = net.tree[node]
    for slot in range(first, _degree(net, table, node)):
        other, back = _follow(net, table, node, slot)
        if net.tree[other] == side:
            continue
        arc = _arc(net, table, node, slot) if side == SOURCE else _arc(net, table, other, back)
        if net.capacity[arc] == 0:
            continue
        if net.tree[other] != FREE:
            return slot
        net.tree[other], net.parent[other] = side, back
        net.stamp[other], net.depth[other] = net.stamp[node], net.depth[node] + 1
        _activate(net, other)
    return -1


@inner_kernel
def _bottleneck(net: Network, table: Table | None, node: Any, side: int, flow: int) -> int:
    while net.parent[node] != ROOT:
        slot = np.int64(net.parent[node])
        above, back = _follow(net, table, node, slot)
        arc = _arc(net, table, above, back) if side == SOURCE else _arc(net, table, node, slot)
        flow = min(flow, net.capacity[arc])
        node = above
    return min(flow, side * net.excess[node])


@inner_kernel
def _push(net: Network, table: Table | None, node: Any, side: int, flow: int, orphans: int) -> int:
    """Send `flow` between `node` and its root. Returns the new number of orphans."""
    while net.parent[node] != ROOT:
        slot = np.int64(net.parent[node])
        above, back = _follow(net, table, node, slot)
        up, down = _arc(net, table, node, slot), _arc(net, table, above, back)
        net.capacity[up] += side * flow
        net.capacity[down] -= side * flow
        if net.capacity[down if side == SOURCE else up] == 0:
            orphans = _orphan(net, node, orphans)
        node = above
    net.excess[node] -= side * flow
    return _orphan(net, node, orphans) if net.excess[node] == 0 else orphans


@inner_kernel
def _orphan(net: Network, node: Any, position: int) -> int:
    net.parent[node] = ORPHAN
    net.orphans[np.uint64(position)] = node
    return position + 1 if position + 1 < net.orphans.size else 0


@inner_kernel
def _depth(net: Network, table: Table | None, start: Any) -> int:
    """The distance to the root, or `_FAR` for a node that hangs from an orphan."""
    clock = net.paused[_CLOCK]
    node, depth = start, 0
    while net.stamp[node] != clock:
        slot = np.int64(net.parent[node])
        if slot == ORPHAN:
            return _FAR
        if slot == ROOT:
            net.stamp[node], net.depth[node] = clock, 0
            break
        node = _follow(net, table, node, slot)[0]
        depth += 1
    depth += net.depth[node]
    node, remaining = start, depth
    while net.stamp[node] != clock:
        net.stamp[node], net.depth[node] = clock, remaining
        node = _follow(net, table, node, np.int64(net.parent[node]))[0]
        remaining -= 1
    return depth


@inner_kernel
def _adopt(net: Network, table: Table | None, node: Any, orphans: int) -> int:
    """Give an orphan its shallowest valid parent, or else free it and orphan its children."""
    side = net.tree[node]
    best_slot, best_depth = -1, _FAR
    for slot in range(_degree(net, table, node)):
        other, back = _follow(net, table, node, slot)
        arc = _arc(net, table, other, back) if side == SOURCE else _arc(net, table, node, slot)
        if net.tree[other] == side and net.capacity[arc] != 0:
            depth = _depth(net, table, other)
            if depth < best_depth:
                best_slot, best_depth = slot, depth
                if depth == 0:
                    break
    if best_slot >= 0:
        net.parent[node] = best_slot
        net.stamp[node], net.depth[node] = net.paused[_CLOCK], best_depth + 1
        return orphans
    net.tree[node] = FREE
    for slot in range(_degree(net, table, node)):
        other, back = _follow(net, table, node, slot)
        if net.tree[other] == side:
            arc = _arc(net, table, other, back) if side == SOURCE else _arc(net, table, node, slot)
            if net.capacity[arc] != 0:
                _activate(net, other)
            if net.parent[other] == back:
                orphans = _orphan(net, other, orphans)
    return orphans


@inner_kernel
def _augment(net: Network, table: Table | None, node: Any, slot: int) -> int:
    """Saturate the path through `slot` and mend the trees. Returns a measure of the work."""
    other, back = _follow(net, table, node, slot)
    if net.tree[node] == SINK:
        node, other, slot, back = other, node, back, slot
    bridge = _arc(net, table, node, slot)
    flow = _bottleneck(net, table, node, SOURCE, np.int64(net.capacity[bridge]))
    flow = _bottleneck(net, table, other, SINK, flow)
    net.capacity[bridge] -= flow
    net.capacity[_arc(net, table, other, back)] += flow
    orphans = _push(net, table, node, SOURCE, flow, 0)
    orphans = _push(net, table, other, SINK, flow, orphans)
    work = 8 + net.depth[node] + net.depth[other]
    net.paused[_CLOCK] += 1
    position = 0
    while position != orphans:
        orphans = _adopt(net, table, np.uint64(net.orphans[position]), orphans)
        position = position + 1 if position + 1 < net.orphans.size else 0
        work += 4 + _degree(net, table, node)
    return work


@hot_kernel
def search(net: Network, table: Table | None, budget: int) -> bool:
    """Go on augmenting for about `budget` steps. True once the flow is maximal."""
    while budget > 0:
        index = _take_active(net)
        if index == _NOBODY:
            return True
        node = np.uint64(index)
        budget -= 1 + _degree(net, table, node) // 8
        # Earlier slots need no second look: a change there queues the node again.
        slot = np.int64(0)
        while net.tree[node] != FREE:
            slot = _grow(net, table, node, slot)
            if slot < 0:
                break
            budget -= _augment(net, table, node, slot)
            if budget <= 0:
                _activate(net, node)
                break
    return False
