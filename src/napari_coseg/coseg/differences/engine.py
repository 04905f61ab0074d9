"""What the engines of `differences` have in common: a task's three stages, without strokes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.task import Outcome, Posed
from napari_coseg.pair.solution import PairSolution


class _Scaled(Protocol):
    @property
    def spacings(self) -> Sequence[tuple[float, ...]]:
        """Each subject's pixel size, in the unit of length that strokes spread by."""


Features = TypeVar("Features", bound=_Scaled)


class Engine(Protocol[Features, Posed]):
    """One way to find what is unusual. `Task` describes the stages."""

    def prepare(self, comparison: Comparison, /) -> Features: ...

    def energy(self, features: Features, comparison: Comparison, /) -> Posed: ...

    def refine(
        self, features: Features, problem: Posed, solution: PairSolution, comparison: Comparison, /
    ) -> Outcome: ...
