"""Minimising a `PairEnergy`: roof duality, then rounding."""

from __future__ import annotations

from typing import get_args

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.options import Engine, Rounding
from napari_coseg._base.progress import Progress
from napari_coseg.pair import doubled
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.rounding import round_tightly
from napari_coseg.pair.solution import PairSolution, reported_bound
from napari_coseg.pair.sweeps import OpenProblem, sweep

MOST_EXACT_PAIRS = 5_000_000
_NEARLY_FREE_PAIRS = 5_000


def solve(
    energy: PairEnergy,
    rounding: Rounding = "tight",
    exact_roof: bool = False,
    *,
    engine: Engine = "numba",
    target_gap: float = 1e-3,
    progress: Progress | None = None,
) -> PairSolution:
    """Label both images, and bound how far that is from the optimum.

    Labels that are not `inconsistent` are those of every optimum. The method is that of
    Mukherjee, Singh and Dyer (2009), without its graph of all pairs of pixels in a bin.

    Parameters
    ----------
    energy
        From `PairEnergy.from_arrays`.
    rounding
        "independent" is the paper's rule: inconsistent pixels take their label from the cut that
        ignores the histograms. "tight" searches for lower energies, and is never worse.
    exact_roof
        Compute the exact roof dual if the pixels that the sweeps leave open form at most
        5 million same-bin pairs. It is always computed where that is nearly free. Otherwise
        `inconsistent` is a superset of the roof dual's, and `roof_bound` is None.
    engine
        The minimum-cut code.
    target_gap
        Tight rounding stops refining its prices once they are this close, relatively, to the best.
    progress
        Reports progress, and cancels the run.

    Returns
    -------
    PairSolution
        `labels` and `inconsistent` for each image, with `energy`, `lower_bound` and `gap`.

    Examples
    --------
    Both pixels of image 1 would be foreground, but image 2 has nothing to match the second.

    >>> unary, bins = ([-1.0, -1.0], [-1.0]), ([0, 1], [0])
    >>> energy = PairEnergy.from_arrays(unary, ([0], [0]), bins, bin_weights=2.0)
    >>> solve(energy).labels[0].tolist()
    [True, False]
    """
    if rounding not in get_args(Rounding):
        raise InputError(f"There is no rounding {rounding!r}; choose 'tight' or 'independent'.")
    progress = progress or Progress()
    progress.report(0.0, "Cutting each image")
    problem = OpenProblem(energy, engine, progress)
    independent = problem.cut([np.zeros(energy.bin_weights.size)] * 2)

    progress.report(0.15, "Settling pixels")
    # Beginning with the commoner label shrinks the problem soonest.
    ones = sum(map(np.count_nonzero, independent))
    sweep(problem, label=bool(2 * ones > problem.open_count))

    def round_independently() -> tuple[list[np.ndarray], float]:
        """The labels, and the energy that the shrunk problem leaves out."""
        labels = problem.gather(independent)
        return labels, energy.evaluate(problem.scatter(labels)) - problem.energy.evaluate(labels)

    labels, constant = round_independently()
    roof_bound = None
    if doubled.pair_count(problem.energy) <= (
        MOST_EXACT_PAIRS if exact_roof else _NEARLY_FREE_PAIRS
    ):
        roof_bound = constant + doubled.finish(problem)
        if problem.open_count < problem.size:
            problem.shrink()
            labels, constant = round_independently()

    bound = -np.inf
    if rounding == "tight":
        labels, bound = round_tightly(problem, labels, constant, target_gap)
    whole = problem.scatter(labels)
    value = energy.evaluate(whole)
    lower_bound = max(0.0, constant + bound, roof_bound or 0.0) if problem.size else value
    progress.report(1.0, "Solved")
    return PairSolution(
        labels=whole,
        inconsistent=problem.open_pixels(),
        energy=value,
        lower_bound=reported_bound(lower_bound, value),
        roof_bound=None if roof_bound is None else reported_bound(roof_bound, value),
        roof_exact=roof_bound is not None,
    )
