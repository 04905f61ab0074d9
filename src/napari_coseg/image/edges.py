"""Contrast-sensitive smoothness in physical units."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from napari_coseg.cut import Edges, edge_ends, face_offsets


def neighbour_offsets(ndim: int, diagonal: bool = False) -> list[tuple[int, ...]]:
    """Half of a neighbourhood: each pair of neighbours once."""
    if not diagonal:
        return face_offsets(ndim)
    return [step for step in itertools.product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim]


def contrast_edges(
    values: np.ndarray,
    spacing: Sequence[float],
    weight: float,
    contrast: float | None = None,
    *,
    diagonal: bool = False,
    floor: float = 0.0,
) -> list[Edges]:
    """W = weight / distance * (floor + (1 - floor) exp(-|I_p - I_q|^2 / (2 contrast^2))).

    With data terms given per pixel, dividing by the distance makes a boundary's cost its area
    relative to the volume, whatever the spacing.

    Parameters
    ----------
    values
        `(channels, *shape)`.
    spacing
        The pixel size, in the units that `weight` is meant for.
    contrast
        The step in value that counts as an edge. None takes the root mean square step.
    """
    edges = []
    for offset in neighbour_offsets(len(spacing), diagonal):
        tail, head = edge_ends(offset)
        squares = None
        for channel in values:
            step = np.subtract(channel[tail], channel[head], dtype=np.float32)
            step *= step
            squares = step if squares is None else np.add(squares, step, out=squares)
        if squares is None or not squares.size:
            continue
        variance = contrast**2 if contrast else float(squares.mean()) or 1.0
        squares *= -0.5 / variance
        # Clipped because results near underflow are many times slower.
        weights = np.exp(np.maximum(squares, -30, out=squares), out=squares)
        strength = weight / math.hypot(*(size * n for size, n in zip(spacing, offset)))
        weights *= strength * (1 - floor)
        if floor:
            weights += strength * floor
        edges.append(Edges(offset, weights))
    return edges
