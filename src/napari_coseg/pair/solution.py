"""What the solvers of a `PairEnergy` return."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

T = TypeVar("T")
Pair: TypeAlias = tuple[T, T]


def reported_bound(bound: float, energy: float) -> float:
    """Only rounding is absorbed: a bound that is really above the energy is a fault, and shows."""
    rounded_up = bound > energy and math.isclose(bound, energy, rel_tol=1e-6, abs_tol=1e-6)
    return float(energy if rounded_up else bound)


@dataclass(frozen=True, eq=False, kw_only=True)
class Certificate:
    """An energy and how far from the optimum it can be. Each pixel's cheaper label costs zero.

    `roof_bound` is the value of the paper's linear program, known only when `roof_exact`.
    """

    energy: float
    lower_bound: float
    roof_bound: float | None = None
    roof_exact: bool = False

    @property
    def gap(self) -> float:
        """(energy - lower_bound) / energy: 0 proves the labelling optimal."""
        return (self.energy - self.lower_bound) / self.energy if self.energy > 0 else 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PairSolution(Certificate):
    """Labels (True is foreground), and the pixels that roof duality did not settle."""

    labels: Pair[np.ndarray] = field(repr=False)
    inconsistent: Pair[np.ndarray] = field(repr=False)

    @classmethod
    def without_roof(cls, labels: list[np.ndarray], energy: float, bound: float) -> PairSolution:
        """The answer of a method that has no inconsistent pixels."""
        return cls(
            labels=(labels[0], labels[1]),
            inconsistent=(np.zeros_like(labels[0]), np.zeros_like(labels[1])),
            energy=float(energy),
            lower_bound=reported_bound(max(bound, 0.0), energy),
        )
