"""What the multi-label solvers return."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Guarantee:
    """An energy, and what the method that reached it promises.

    Attributes
    ----------
    exact
        Whether the method guarantees the global minimum.
    factor
        The energy is at most this many times the minimum, both counted from each pixel's
        cheapest label. 1 if exact; None if the method promises nothing.
    """

    energy: float
    exact: bool
    method: str
    factor: float | None

    @property
    def guarantee(self) -> str:
        """The promise in words."""
        if self.exact:
            return "exact optimum"
        if self.factor is None:
            return "local optimum"
        return f"at most {self.factor:.3g} times the optimum"


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelling(Guarantee):
    """Each pixel's or node's label, from 0; -1 outside the mask."""

    labels: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiwayCut(Labelling):
    """`labels` index the terminals, `cut` marks the edges removed, `energy` is their weight."""

    cut: np.ndarray = field(repr=False)
    lower_bound: float
