import numpy as np
import pytest
from pair.test_solve import SHAPES, every_energy, random_arrays

from napari_coseg import (
    CosegOptions,
    InputError,
    PairEnergy,
    Progress,
    TooLargeError,
    solve_l1,
    solve_tolerance,
)
from napari_coseg.coseg.solver import solve_with_options


def cases(count):
    """Arrays; and for every allowed pair of labellings F, each |d_b|, and a way to look one up."""
    rng = np.random.default_rng(2)
    for trial in range(count):
        arrays = random_arrays(rng, SHAPES[trial % 4], trial % 3 == 0, trial % 5 > 1)
        labellings, costs = every_energy(arrays | {"bin_weights": np.zeros(5)})
        squares = [every_energy(arrays | {"bin_weights": one})[1] - costs for one in np.eye(5)]

        def place(solution, labellings=labellings):
            return tuple(
                np.flatnonzero((x == found).reshape(len(x), -1).all(1)).item()
                for x, found in zip(labellings, solution.labels)
            )

        yield arrays, costs, np.sqrt(np.abs(np.stack(squares, -1))), place


def test_independent_cuts_are_the_optimum_without_histograms():
    for arrays, costs, _, place in cases(30):
        options = CosegOptions(method="independent")
        found = solve_with_options(PairEnergy.from_arrays(**arrays), options, Progress())
        assert [found.energy, found.lower_bound, costs[place(found)]] == pytest.approx(
            [costs.min()] * 3
        )


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
def test_l1_brackets_the_optimum_and_mostly_finds_it(engine):
    optimal = optimal_at_start = 0
    for arrays, costs, d, place in cases(60):
        energies = costs + d @ arrays["bin_weights"]
        found = solve_l1(PairEnergy.from_arrays(**arrays), engine=engine)
        starts = energies[costs <= costs.min() + 1e-9]
        assert found.energy == pytest.approx(energies[place(found)], abs=1e-5)
        assert costs.min() - 1e-4 <= found.lower_bound <= energies.min() + 1e-5
        assert found.energy <= starts.max() + 1e-5
        optimal += found.energy <= energies.min() + 1e-5
        optimal_at_start += starts.min() <= energies.min() + 1e-5
    assert optimal >= max(42, optimal_at_start + 5)


def test_the_tolerance_model_is_solved_exactly_or_called_infeasible():
    binding = infeasible = 0
    for trial, (arrays, costs, d, place) in enumerate(cases(60)):
        tolerance, energy = (0.0, 0.6, 1.1)[trial % 7 % 3], PairEnergy.from_arrays(**arrays)
        allowed = (d[..., arrays["bin_weights"] > 0] <= tolerance + 1e-6).all(-1)
        if not allowed.any():
            infeasible += 1
            with pytest.raises(InputError, match="Raise the tolerance"):
                solve_tolerance(energy, tolerance)
            continue
        found = solve_tolerance(energy, tolerance)
        assert allowed[place(found)]
        best = costs[allowed].min()
        assert [found.energy, found.lower_bound] == pytest.approx([best, best], abs=1e-5)
        binding += best > costs.min() + 1e-6
    assert binding > 20 and infeasible > 1


def test_the_tolerance_model_refuses_large_images():
    flat = np.zeros((65, 64), int)
    energy = PairEnergy.from_arrays((flat, flat), ([1, 1], [1, 1]), (flat, flat), 0.01)
    with pytest.raises(TooLargeError, match="at most 8,192 pixels"):
        solve_tolerance(energy, 1)
