"""Moving whole stretches of an outline, which single flips cannot do under strong smoothness.

A move lets the pixels in a band along the outlines change, all in the direction that raises d or
all in the other. Over that range a chord bounds each bin's square from above, and a chord is a
price for each pixel, so the best move under it is one cut per image.
"""

from __future__ import annotations

import itertools

import numpy as np

from napari_coseg.cut import OPEN, SparseGraph
from napari_coseg.pair.sweeps import OpenProblem

_MOST_ROUNDS = 4
_WIDTHS = (1, 2, 6)  # edges from the outline
_CHORDS = (0.1, 0.3, 1.0)  # shares of the band; a shorter chord is bolder, and may overshoot


def move_outlines(problem: OpenProblem, labels: list[np.ndarray], goal: float) -> list[np.ndarray]:
    """Labels of a shrunk problem that are no worse, sought until their energy reaches `goal`."""
    value = problem.energy.evaluate(labels)
    for _ in range(_MOST_ROUNDS):
        before = value
        for width, raising in itertools.product(_WIDTHS, (False, True)):
            if value <= goal:
                return labels
            labels, value = _move(problem, labels, value, width, raising)
        if value == before:
            break
    return labels


def _move(
    problem: OpenProblem, labels: list[np.ndarray], value: float, width: int, raising: bool
) -> tuple[list[np.ndarray], float]:
    energy = problem.energy
    bands = []
    for image, x, grows in zip(energy.images, labels, (raising, not raising)):
        assert isinstance(image.graph, SparseGraph)
        bands.append(_beside(image.graph, x == grows, width))
    states = [np.where(band, OPEN, x).astype(np.int8) for band, x in zip(bands, labels)]
    d = energy.difference(energy.counts(labels))
    reach = sum(image.scale * count for image, count in zip(energy.images, energy.counts(bands)))
    for chord in _CHORDS:
        slopes = energy.bin_weights * (2 * d + (chord if raising else -chord) * reach)
        moved = problem.cut([a * slopes for a in energy.signed_scales], states=states)
        if (lower := energy.evaluate(moved)) < value:
            return moved, lower
    return labels, value


def _beside(graph: SparseGraph, region: np.ndarray, width: int) -> np.ndarray:
    reached = region.copy()
    for _ in range(width):
        crossing = reached[graph.tails] != reached[graph.heads]
        reached[graph.tails[crossing]] = reached[graph.heads[crossing]] = True
    return reached & ~region
