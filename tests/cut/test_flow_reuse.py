import itertools

import numpy as np
import pytest

from napari_coseg.cut import OPEN, Cutter, Edges, GridGraph, edge_ends


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_separated_edges_become_unary_terms(engine, listed, seed):
    rng = np.random.default_rng(seed)
    edges = [Edges(offset, *rng.integers(0, 4, (2, 2, 2))) for offset in [(1, 1), (1, -1)]]
    grid = GridGraph((3, 3), [*edges, Edges((0, 1), 2, 1)])
    graph = grid.fold(np.full(9, OPEN, np.int8)).graph
    cutter = Cutter(graph if listed else grid, engine)
    first, second = rng.integers(-9, 10, (2, *(graph if listed else grid).shape))
    sides = cutter.solve(first).ravel()
    cutter.separate(sides)

    def cost(x):
        fall = np.subtract(x[graph.tails], x[graph.heads], dtype=int)
        was = np.subtract(sides[graph.tails], sides[graph.heads], dtype=int)
        way = np.where(was == 0, fall, was)
        return x @ second.ravel() + fall @ (way * np.where(way > 0, graph.forward, graph.backward))

    best = min(cost(np.array(x)) for x in itertools.product([0, 1], repeat=9))
    assert cost(cutter.solve(second).ravel()) == best


@pytest.mark.parametrize("warm", [False, True])
def test_the_flows_prove_the_cut(warm):
    rng = np.random.default_rng(0)
    mask = rng.random((9, 8)) < 0.9
    edges = [Edges((1, 0), *rng.random((2, 8, 8))), Edges((0, -1), 0.5)]
    graph, unary = GridGraph(mask.shape, edges, mask), rng.normal(size=mask.shape) * mask
    cutter = Cutter(graph, warm=warm)
    labels = cutter.solve(unary)
    left = unary.copy()
    for group, flow in zip(edges, cutter.flows()):
        tails, heads = edge_ends(group.offset)
        left[tails] += flow
        left[heads] -= flow
    assert left.clip(max=0).sum() == pytest.approx(unary[labels].sum() + graph.cut_cost(labels))
