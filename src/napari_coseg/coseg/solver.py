"""Solving a task's energy by the method that the options name.

Each method reports the energy that it minimises, and a lower bound on that same energy.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.solution import PairSolution
from napari_coseg.pair.solve import solve


def solve_with_options(
    energy: PairEnergy, options: CosegOptions, progress: Progress
) -> PairSolution:
    # The baselines load on demand: scipy.optimize is slow to import, and most runs never use it.
    if options.method == "tolerance":
        from napari_coseg.pair.tolerance import solve_tolerance

        progress.report(0.0, "Solving the integer program")
        pixel = math.sqrt(energy.images[0].scale * energy.images[1].scale)
        return solve_tolerance(energy, options.tolerance * pixel, progress=progress)
    if options.method == "l1":
        from napari_coseg.pair.l1 import solve_l1

        weights = _l1_weights(energy, _independent(energy, options, progress.span(0.0, 0.1)))
        l1 = replace(energy, bin_weights=weights)
        return solve_l1(l1, engine=options.engine, progress=progress.span(0.1, 1.0))
    if options.method == "independent":
        return _independent(energy, options, progress)
    return solve(
        energy, options.rounding, options.exact_roof, engine=options.engine, progress=progress
    )


def _independent(energy: PairEnergy, options: CosegOptions, progress: Progress) -> PairSolution:
    alone = replace(energy, bin_weights=np.zeros_like(energy.bin_weights))
    cuts = solve(alone, "independent", engine=options.engine, progress=progress)
    return PairSolution.without_roof(list(cuts.labels), cuts.energy, cuts.lower_bound)


def _l1_weights(energy: PairEnergy, independent: PairSolution) -> np.ndarray:
    """In proportion to lambda, such that both models charge the independent cuts the same."""
    d = np.abs(energy.difference(energy.counts(independent.labels)))
    absolute = np.sum(energy.bin_weights * d)
    return energy.bin_weights * (np.sum(energy.bin_weights * d**2) / absolute if absolute else 1.0)
