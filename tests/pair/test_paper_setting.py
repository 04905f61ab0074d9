import pytest

from benchmarks.paper_setting import NAMES, paper_energy
from napari_coseg import solve


@pytest.mark.parametrize("name", NAMES)
def test_the_gap_is_under_one_percent(data, name):
    solution = solve(paper_energy(name))
    assert sum(open_.sum() for open_ in solution.inconsistent) > 1000  # rounding has work to do
    assert solution.gap < 0.01
