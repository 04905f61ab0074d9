import itertools

import numpy as np
import pytest

from napari_coseg import InputError, minimize_on_forest, multiway_cut


@pytest.mark.parametrize("seed", range(20))
def test_forests_are_exact_for_any_table(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(7)
    edges = [(node, rng.integers(node)) for node in range(1, 7) if rng.random() < 0.8]
    edges = rng.permuted(names[np.array(edges)], axis=1)
    costs, table = rng.normal(size=(7, 3)), rng.normal(size=(3, 3))
    costs[0, 1] = np.inf
    weights = rng.random(len(edges)) * 2

    def energy(x):
        return costs[range(7), x].sum() + weights @ table[x[edges[:, 0]], x[edges[:, 1]]]

    result = minimize_on_forest(costs, edges, table, weights)
    best = min(energy(np.array(x)) for x in itertools.product(range(3), repeat=7))
    assert result.exact
    assert result.energy == pytest.approx(best) == energy(result.labels)


def test_a_forest_without_edges_and_a_long_chain():
    costs = np.random.default_rng(0).normal(size=(50_000, 3))
    assert np.array_equal(minimize_on_forest(costs, []).labels, costs.argmin(axis=1))
    chain = np.arange(49_999)[:, None] + [0, 1]
    assert set(minimize_on_forest(costs, chain, "potts", 1e9).labels) == {costs.sum(0).argmin()}


@pytest.mark.parametrize("edges", [[(0, 1), (1, 2), (2, 0)], [(0, 1), (1, 0)], [(1, 1)]])
def test_cycles_are_refused(edges):
    with pytest.raises(InputError, match="cycle"):
        minimize_on_forest(np.zeros((3, 2)), edges)


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
@pytest.mark.parametrize("seed", range(15))
def test_multiway_cut_keeps_its_guarantee(engine, seed):
    rng = np.random.default_rng(seed)
    k = 2 + seed % 3
    edges, weights = rng.integers(0, 9, (22, 2)), rng.integers(0, 6, 22)
    result = multiway_cut(edges, weights, range(k), size=9, engine=engine)
    x = np.array([[*range(k), *rest] for rest in itertools.product(range(k), repeat=9 - k)])
    best = ((x[:, edges[:, 0]] != x[:, edges[:, 1]]) @ weights).min()
    assert list(result.labels[:k]) == list(range(k))
    assert np.array_equal(result.cut, result.labels[edges[:, 0]] != result.labels[edges[:, 1]])
    assert result.energy == weights[result.cut].sum()
    assert result.lower_bound <= best <= result.energy <= (2 - 2 / k) * result.lower_bound + 1e-9
    assert result.exact == (k == 2)


def test_a_terminal_may_be_several_nodes():
    result = multiway_cut([(0, 1), (1, 2), (2, 3), (3, 4)], [5, 1, 2, 5], [[0, 4], 2])
    assert (list(result.labels), result.energy) == ([0, 0, 1, 0, 0], 3)


@pytest.mark.parametrize(
    ("edges", "weights", "terminals", "message"),
    [
        ([(0, 1)], 1, [0], "two terminals"),
        ([(0, 1)], 1, [0, 0], "in two terminals"),
        ([(0, -1)], 1, [0, 1], "whole numbers"),
        ([(0, 1.5)], 1, [0, 1], "whole numbers"),
        ([(0, 1, 2)], 1, [0, 1], "two nodes"),
        ([(0, 1)], [1, 2], [0, 1], "2 weights"),
        ([(0, 1)], -1, [0, 1], "negative"),
    ],
)
def test_bad_graphs_name_their_cause(edges, weights, terminals, message):
    with pytest.raises(InputError, match=message):
        multiway_cut(edges, weights, terminals)
