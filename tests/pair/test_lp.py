import numpy as np
import pytest
from pair.test_solve import SHAPES, every_energy, random_arrays

from napari_coseg import PairEnergy, TooLargeError, solve, solve_lp


@pytest.mark.parametrize("extras", [False, True], ids=["paper", "scales-masks-seeds-sums"])
def test_the_solution_is_half_integral_and_its_value_is_the_roof_bound(extras):
    rng = np.random.default_rng(1)
    halves = 0
    for trial in range(60):
        shapes = [*SHAPES, ((6, 5), (4, 7))][trial % 5]
        arrays = random_arrays(rng, shapes, trial % 3 == 0, extras)
        arrays["bin_weights"] *= rng.choice([0.05, 0.3, 1])
        energy = PairEnergy.from_arrays(**arrays)
        linear, roof = solve_lp(energy), solve(energy, exact_roof=True)
        assert linear.value == pytest.approx(roof.roof_bound, abs=1e-6)
        for x, labels, open_ in zip(linear.relaxed, roof.labels, roof.inconsistent):
            assert 2 * x == pytest.approx(np.round(2 * x), abs=1e-7)
            assert x[~open_] == pytest.approx(labels[~open_].astype(float), abs=1e-7)
            halves += np.isclose(x, 0.5).any()
        if shapes in SHAPES:
            assert linear.value <= every_energy(arrays)[1].min() + 1e-7
    assert 20 < halves < 110


def test_with_every_label_fixed_the_value_is_the_energy():
    energy = PairEnergy.from_arrays(
        ([1.0, 1.0], [-2.0]), ([3.0], [0.0]), ([0, 0], [0]), 0.5, fixed=([1, 2], [2])
    )
    assert solve_lp(energy).value == pytest.approx(1 + 3 + 2 + 0.5)


def test_too_many_pairs_are_refused():
    flat = np.zeros((40, 40), int)
    energy = PairEnergy.from_arrays((flat, flat), ([1, 1], [1, 1]), (flat, flat), 0.01)
    with pytest.raises(TooLargeError, match="limit is 300,000"):
        solve_lp(energy)
