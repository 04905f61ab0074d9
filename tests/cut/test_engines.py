import itertools

import numpy as np
import pytest

from napari_coseg import Cancelled, InputError, Progress, TooLargeError
from napari_coseg.cut import (
    OPEN,
    Cutter,
    Edges,
    GridGraph,
    SparseGraph,
    edge_ends,
    face_offsets,
    min_cut,
)

ENGINES = ["numba", "pymaxflow"]


def random_grid(rng, shape, draw, diagonal=True, directed=False, masked=False):
    offsets = face_offsets(len(shape))
    if diagonal:
        every = itertools.product((-1, 0, 1), repeat=len(shape))
        offsets = [offset for offset in every if offset > (0,) * len(shape)]
    edges = []
    for offset in offsets:
        extent = tuple(n - abs(step) for n, step in zip(shape, offset))
        edges.append(Edges(offset, draw(extent), draw(extent) if directed else None))
    return GridGraph(shape, edges, rng.random(shape) < 0.8 if masked else None)


def plain_cost(graph, unary, labels):
    """The energy of one labelling or a stack of them, with none of the code under test."""
    mask = np.ones(graph.shape, bool) if graph.mask is None else graph.mask
    axes = tuple(range(-mask.ndim, 0))
    total = (unary * (labels & mask)).sum(axes)
    for offset, forward, backward in graph.edges:
        tail, head = edge_ends(offset)
        p, q = labels[(..., *tail)], labels[(..., *head)]
        cut = forward * (p & ~q) + (forward if backward is None else backward) * (~p & q)
        total = total + (cut * (mask[tail] & mask[head])).sum(axes)
    return total


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shape", [(7,), (3, 4), (1, 6), (5, 1), (2, 2, 3)])
def test_smallest_and_largest_cuts_match_brute_force(engine, shape):
    rng = np.random.default_rng(1)
    every = np.array(list(itertools.product([False, True], repeat=np.prod(shape))))
    every = every.reshape(-1, *shape)
    for trial in range(16):
        flags = [bool(trial >> bit & 1) for bit in range(3)]
        graph = random_grid(rng, shape, lambda extent: rng.integers(0, 3, extent), *flags)
        cutter = Cutter(graph, engine)
        for _ in range(3):  # the later ones reuse the flow
            unary = rng.integers(-4, 5, shape)
            costs = plain_cost(graph, unary, every)
            best = every[costs == costs.min()] & (True if graph.mask is None else graph.mask)
            for safe in (False, True):
                assert np.array_equal(cutter.solve(unary, safe=safe), best.all(0))
                assert np.array_equal(cutter.solve(unary, True, safe), best.any(0))


@pytest.mark.parametrize("shape", [(40, 50), (12, 11, 13)])
@pytest.mark.parametrize(
    ("edge_scale", "unary_scale", "decades"),
    [(1, 1, 0), (20, 1, 0), (0, 1, 0), (1e-30, 1e-30, 1), (1e30, 1e30, 1), (1e9, 1, 0), (1, 1, 9)],
)
def test_engines_agree_within_the_stated_bound(shape, edge_scale, unary_scale, decades):
    rng = np.random.default_rng(2)

    def draw(extent):
        spread = 10.0 ** rng.uniform(-decades, decades, extent)
        return edge_scale * rng.random(extent) * spread * (rng.random(extent) < 0.9)

    for trial in range(4):
        graph = random_grid(rng, shape, draw, trial % 2, trial > 1, trial % 3 == 0)
        listed, nodes, _ = graph.fold(np.full(shape, OPEN, np.int8))
        ours, theirs, sparse = Cutter(graph), Cutter(graph, "pymaxflow"), Cutter(listed)
        for _ in range(2):
            unary = unary_scale * rng.normal(size=shape)
            expected = plain_cost(graph, unary, theirs.solve(unary))
            labels = ours.solve(unary)
            slack = ours.error_bound + theirs.error_bound + 1e-12 * abs(expected)
            assert abs(plain_cost(graph, unary, labels) - expected) <= slack
            assert plain_cost(graph, unary, labels) <= expected + 1e-3 * unary_scale
            assert graph.cut_cost(labels) == pytest.approx(plain_cost(graph, 0, labels))
            labels.ravel()[nodes] = sparse.solve(unary.ravel()[nodes])
            assert abs(plain_cost(graph, unary, labels) - expected) <= slack


@pytest.mark.parametrize("shape", [(90, 40), (30, 9, 8)])
def test_two_threads_find_the_same_cuts(shape, monkeypatch):
    monkeypatch.setattr("napari_coseg.cut.numba_engine._HALVES_FROM", 0)
    rng = np.random.default_rng(4)
    for trial in range(24):
        flags = [bool(trial >> bit & 1) for bit in range(3)]
        graph = random_grid(rng, shape, lambda extent: rng.integers(0, 4, extent), *flags)
        ours, theirs = Cutter(graph), Cutter(graph, "pymaxflow")
        for largest in (False, True):
            unary = rng.integers(-9, 10, shape)
            assert np.array_equal(ours.solve(unary, largest), theirs.solve(unary, largest))


@pytest.mark.parametrize("engine", ENGINES)
def test_folding_decided_nodes_equals_fixing_them(engine):
    rng = np.random.default_rng(3)
    graph = random_grid(rng, (15, 17), rng.random, directed=True, masked=True)
    unary = 2 * rng.normal(size=graph.shape)
    for _ in range(2):  # a grid, then the listed graph that it folds into
        state = rng.choice(np.array([OPEN, OPEN, OPEN, 0, 1], np.int8), graph.shape)
        fixed = np.select([state == 0, state == 1], [np.inf, -np.inf], unary)
        expected = min_cut(graph, fixed, engine).ravel()
        graph, nodes, shift = graph.fold(state)
        unary = unary.ravel()[nodes] + shift
        assert np.array_equal(min_cut(graph, unary, engine), expected[nodes])


def test_a_cut_can_be_cancelled_midway():
    progress = Progress()
    progress.cancel()
    graph = GridGraph((64, 64), [Edges(offset, 3.0) for offset in face_offsets(2)])
    with pytest.raises(Cancelled):
        min_cut(graph, np.random.default_rng(0).normal(size=(64, 64)), progress=progress)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1.0])
def test_weights_that_would_hang_a_solver_are_refused(weight):
    with pytest.raises(InputError, match="finite and not negative"):
        GridGraph((3,), [Edges((1,), np.array([1.0, weight]))])
    with pytest.raises(InputError, match="finite and not negative"):
        SparseGraph.from_edges(2, [0], [1], weight)


def test_other_bad_graphs_are_refused_before_native_code():
    with pytest.raises(InputError, match="outside 0 to 1"):
        SparseGraph.from_edges(2, [0], [2], 1.0)
    with pytest.raises(InputError, match="3×3 such edges"):
        GridGraph((4, 3), [Edges((1, 0), np.ones((4, 3)))])
    with pytest.raises(InputError, match="NaN"):
        min_cut(GridGraph((2,), []), np.array([0, np.nan]))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_graph_that_cannot_fit_is_refused_with_its_size(engine, monkeypatch):
    monkeypatch.setattr("napari_coseg._base.memory.available_memory", lambda: 10**9)
    graph = GridGraph((1000,) * 3, [Edges(offset, 1.0) for offset in face_offsets(3)])
    with pytest.raises(TooLargeError, match=r"needs about \d+\.\d GB.*Crop"):
        Cutter(graph, engine)
