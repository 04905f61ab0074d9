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
    offsets = neighbour_offsets(len(spacing), diagonal)
    return _edges(values, spacing, dict.fromkeys(offsets, weight), contrast, floor)


def even_edges(
    values: np.ndarray, spacing: Sequence[float], weight: float, contrast: float, floor: float
) -> list[Edges]:
    """Like `contrast_edges`, but a boundary costs about the same whichever way it runs.

    Faces alone make a slanted boundary up to 73% dearer, so regions grow into boxes. Here each
    plane of near-square pixels gets its diagonals too. A boundary across an axis costs as before.
    """
    axes = range(len(spacing))
    planes = [
        (one, other)
        for one, other in itertools.combinations(axes, 2)
        if 0.5 < spacing[one] / spacing[other] < 2
    ]
    diagonal = 0.58 if len(planes) == 1 else 0.37  # each plane's share of the cost across an axis
    shares = {}
    for axis, offset in enumerate(face_offsets(len(spacing))):
        shares[offset] = 1 - diagonal * sum(axis in plane for plane in planes)
    for (one, other), way in itertools.product(planes, (1, -1)):
        offset = tuple((axis == one) + way * (axis == other) for axis in axes)
        shares[offset] = diagonal / math.sqrt(2)
    return _edges(values, spacing, {o: weight * s for o, s in shares.items()}, contrast, floor)


def _edges(
    values: np.ndarray,
    spacing: Sequence[float],
    weights_by_offset: dict[tuple[int, ...], float],
    contrast: float | None,
    floor: float,
) -> list[Edges]:
    edges = []
    for offset, weight in weights_by_offset.items():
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
