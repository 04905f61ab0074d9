"""Solving a task's energy by the method that the options name."""

from __future__ import annotations

from napari_coseg.model.options import CosegOptions
from napari_coseg.model.progress import Progress
from napari_coseg.model.results import PairSolution
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.solve import solve


def solve_with_options(
    energy: PairEnergy, options: CosegOptions, progress: Progress
) -> PairSolution:
    return solve(
        energy, options.rounding, options.exact_roof, engine=options.engine, progress=progress
    )
