"""The paper's model (4), an integer program: least F(x) such that every |d_b| is within a limit."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from napari_coseg._base.errors import InputError, TooLargeError
from napari_coseg._base.progress import Progress
from napari_coseg.pair.energy import PairEnergy
from napari_coseg.pair.lp import Program, free_pixels
from napari_coseg.pair.solution import PairSolution

MOST_TOLERANCE_PIXELS = 2 * 64 * 64

_INFEASIBLE = 2  # scipy's status
_SLACK = 1e-5  # what HiGHS allows a constraint, and more


def solve_tolerance(
    energy: PairEnergy, tolerance: float, seconds: float = 30.0, *, progress: Progress | None = None
) -> PairSolution:
    """Solve model (4) of Mukherjee, Singh and Dyer (2009) by branch and bound, on HiGHS.

    Parameters
    ----------
    energy
        With at most 8,192 free pixels; more raise `TooLargeError`.
    tolerance
        The most that |d_b| may be. Bins whose weight in `energy` is 0 are not limited.
    seconds
        After this long, the best labelling so far is returned.
    progress
        Cancels the run.

    Returns
    -------
    PairSolution
        The energy and the lower bound are those of the data and smoothness terms. They are equal
        unless the search ran out of time.

    Examples
    --------
    >>> unary, bins = ([-1.0, -1.0], [-1.0]), ([0, 1], [0])
    >>> energy = PairEnergy.from_arrays(unary, ([0], [0]), bins, bin_weights=2.0)
    >>> solve_tolerance(energy, tolerance=0).labels[0].tolist()
    [True, False]
    """
    if not tolerance >= 0:
        raise InputError(f"The tolerance is {tolerance}; it cannot be negative.")
    if (pixels := sum(map(np.count_nonzero, free_pixels(energy)))) > MOST_TOLERANCE_PIXELS:
        raise TooLargeError(
            f"The tolerance method takes at most {MOST_TOLERANCE_PIXELS:,} pixels in the two "
            f"images, but these have {pixels:,}. Crop or mask them, or use the roof method."
        )
    program = Program(energy)
    limited = np.flatnonzero(energy.bin_weights > 0)
    d = program.base_difference[limited]
    base_cost = sum(image.cost(x) for image, x in zip(energy.images, program.base))
    if not pixels:
        if np.any(np.abs(d) > tolerance):
            raise _infeasible()
        return PairSolution.without_roof(program.base, base_cost, base_cost)
    members = program.members[limited]
    members.resize((limited.size, program.size))
    rows, limits = program.inequalities()
    search = partial(
        optimize.milp,
        program.costs,
        integrality=np.arange(program.size) < pixels,
        bounds=(0, 1),
        constraints=[(rows, -np.inf, limits), (members, -tolerance - d, tolerance - d)],
    )
    # Before scipy 1.17, HiGHS's presolve can return a labelling that breaks the limits as optimal.
    for presolve in True, False:
        settings = {"time_limit": seconds, "mip_rel_gap": 0, "presolve": presolve}
        answer = _interruptibly(partial(search, options=settings), progress or Progress())
        if answer.status == _INFEASIBLE:
            break
        if answer.x is None:
            raise TooLargeError(
                f"The tolerance method found no labelling in {seconds:g} s. "
                "Raise the tolerance, crop the images or use the roof method."
            )
        labels = [x > 0.5 for x in program.images(answer.x)]
        if np.all(np.abs(energy.difference(energy.counts(labels))[limited]) <= tolerance + _SLACK):
            value = sum(image.cost(x) for image, x in zip(energy.images, labels))
            return PairSolution.without_roof(labels, value, base_cost + answer.mip_dual_bound)
    raise _infeasible()


def _interruptibly(search: Callable[[], Any], progress: Progress) -> Any:
    """HiGHS cannot be stopped, so a cancelled search is left to run out on a daemon thread."""
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(search())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while wait([answer], timeout=0.1).not_done:
        progress.check()
    return answer.result()


def _infeasible() -> InputError:
    return InputError(
        "No labelling keeps every histogram bin within the tolerance: the strokes put more pixels "
        "of some colour in one foreground than the other image can match. "
        "Raise the tolerance, or paint fewer foreground strokes."
    )
