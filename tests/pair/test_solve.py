import itertools

import numpy as np
import pytest

from napari_coseg import InputError, PairEnergy, solve
from napari_coseg.cut import edge_ends, face_offsets

SHAPES = [((2, 3), (3, 2)), ((5,), (2, 3)), ((2, 2, 2), (1, 2, 2)), ((1, 1), (3, 3))]


def random_arrays(rng, shapes, whole_numbers, extras):
    def draw(low, high, shape):
        values = rng.uniform(low, high, shape)
        return np.round(values) if whole_numbers else values

    def extent(shape, offset):
        return tuple(n - abs(step) for n, step in zip(shape, offset))

    arrays = {
        "unary": [draw(-5, 4, shape) for shape in shapes],
        "edge_weights": [
            [draw(0, 2, extent(shape, offset)) for offset in face_offsets(len(shape))]
            for shape in shapes
        ],
        "bins": [rng.integers(0, 3, (1, *shape)) for shape in shapes],
        "bin_weights": draw(0, 2, 5) * rng.choice([0.25, 1]),
        "scales": (1.0, 1.0),
        "masks": [np.ones(shape, bool) for shape in shapes],
        "fixed": [np.zeros(shape, int) for shape in shapes],
        "diagonal_weights": [{}, {}],
    }
    if extras:
        arrays["bins"] = [
            np.stack([b[0], rng.choice([-1, 3, 4], b.shape[1:])]) for b in arrays["bins"]
        ]
        arrays["scales"] = (1.0, 0.5 if whole_numbers else rng.uniform(0.5, 2))
        arrays["masks"] = [rng.random(shape) < 0.9 for shape in shapes]
        arrays["fixed"] = [rng.choice(3, shape, p=[0.8, 0.1, 0.1]) for shape in shapes]
        arrays["diagonal_weights"] = [
            {(1, -1): draw(0, 1, extent(shape, (1, -1)))} if len(shape) == 2 else {}
            for shape in shapes
        ]
    return arrays


def every_energy(arrays):
    """Each image's allowed labellings, and the energy of every pairing, in plain NumPy."""
    labellings, costs, counts = [], [], []
    for i, unary in enumerate(arrays["unary"]):
        mask, fixed, axes = arrays["masks"][i], arrays["fixed"][i], tuple(range(1, unary.ndim + 1))
        x = np.array(list(itertools.product([False, True], repeat=unary.size)))
        x = x.reshape(-1, *unary.shape)
        x = x[~np.where(x, ~mask | (fixed == 2), mask & (fixed == 1)).any(axes)]
        cost = ((unary * x + np.maximum(-unary, 0)) * mask).sum(axes)
        groups = zip(face_offsets(unary.ndim), arrays["edge_weights"][i])
        for offset, weights in [*groups, *arrays["diagonal_weights"][i].items()]:
            p, q = edge_ends(offset)
            cost += (weights * (x[(..., *p)] != x[(..., *q)]) * mask[p] * mask[q]).sum(axes)
        members = [(arrays["bins"][i] == b).any(0) for b in range(5)]
        counts.append(arrays["scales"][i] * np.stack([(x & m).sum(axes) for m in members], 1))
        labellings.append(x)
        costs.append(cost)
    mismatch = (counts[0][:, None] - counts[1]) ** 2 @ arrays["bin_weights"]
    return labellings, costs[0][:, None] + costs[1] + mismatch


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
@pytest.mark.parametrize("exact_finish", [True, False])
def test_against_brute_force(engine, exact_finish, monkeypatch):
    if not exact_finish:
        monkeypatch.setattr("napari_coseg.pair.solve._NEARLY_FREE_PAIRS", -1)
    rng = np.random.default_rng(0)
    optimal = 0
    for trial in range(120):
        arrays = random_arrays(rng, SHAPES[trial % 4], trial % 3 == 0, trial % 5 > 2)
        labellings, energies = every_energy(arrays)
        energy = PairEnergy.from_arrays(**arrays)
        tight = solve(energy, engine=engine)
        paper = solve(energy, "independent", engine=engine)
        optima = np.nonzero(energies <= energies.min() + 1e-9)
        for solution in (tight, paper):
            assert solution.roof_exact == exact_finish
            assert (solution.roof_bound is None) != exact_finish
            assert 0 <= solution.lower_bound <= energies.min() + 1e-9
            found = []
            for x, best, labels, open_ in zip(
                labellings, optima, solution.labels, solution.inconsistent
            ):
                assert (x[best] == labels)[:, ~open_].all()
                found.append(np.flatnonzero((x == labels).reshape(len(x), -1).all(1)).item())
            assert solution.energy == pytest.approx(energies[tuple(found)])
        assert tight.energy <= paper.energy + 1e-9
        optimal += tight.energy <= energies.min() + 1e-9
    assert optimal >= 108


def test_labellings_that_would_cross_without_folding():
    energy = PairEnergy.from_arrays(
        unary=([4.0], [3.0, -2.0]),
        edge_weights=([0.0], [2.0]),
        bins=([0], [1, 0]),
        bin_weights=[3.0, 5.0],
    )
    solution = solve(energy)
    assert not any(labels.any() for labels in solution.labels)
    assert solution.energy == solution.lower_bound == 2


def test_one_bin_for_a_million_pixels_needs_no_pairs():
    shape = (1000, 500)
    unary = np.full(shape, -1.0)
    bins = np.zeros(shape, int)
    energy = PairEnergy.from_arrays((unary, unary), ([1, 1], [1, 1]), (bins, bins), 0.01)
    solution = solve(energy, exact_roof=True)
    assert solution.labels[0].all() and solution.labels[1].all()
    assert solution.energy == solution.gap == 0
    assert not solution.roof_exact and solution.roof_bound is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bins": [np.zeros((3, 2), int)] * 2}, "bins array is 3×2 but the unary terms are 2×2"),
        ({"unary": [np.full((2, 2), np.nan)] * 2}, "not finite"),
        ({"edge_weights": [[1.0], [1.0]]}, "for 1 axes but image 1 has 2"),
        ({"edge_weights": [[-1.0, 1.0]] * 2}, "not negative"),
        ({"bin_weights": -1}, "bin_weights"),
        ({"bins": [np.full((2, 2), 3)] * 2, "bin_weights": [1, 1]}, "Bin 3 is in use"),
        ({"bins": [np.zeros((2, 2, 2), int)] * 2}, "share a bin number"),
    ],
)
def test_bad_terms_are_named(change, message):
    arrays = {
        "unary": [np.zeros((2, 2))] * 2,
        "edge_weights": [[1.0, 1.0]] * 2,
        "bins": [np.zeros((2, 2), int)] * 2,
        "bin_weights": 1.0,
    }
    with pytest.raises(InputError, match=message):
        PairEnergy.from_arrays(**arrays | change)


def test_outline_moves_close_a_gap_that_flips_leave(monkeypatch):
    y, x = np.indices((60, 60))
    unary = [np.where(np.hypot(y - 30, x - 30) < radius, -1.0, 1.0) for radius in (12, 22)]
    bins = [np.zeros((60, 60), int)] * 2
    energy = PairEnergy.from_arrays(unary, [(3.0, 3.0)] * 2, bins, 0.01)
    moved = solve(energy)
    monkeypatch.setattr("napari_coseg.pair.band_moves._MOST_ROUNDS", 0)
    assert moved.lower_bound <= moved.energy < 0.99 * solve(energy).energy
