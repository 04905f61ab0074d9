"""Flipping single pixels while that lowers the whole energy, histogram term included."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg._base.progress import Progress
from napari_coseg.cut import SparseGraph
from napari_coseg.pair.energy import PairEnergy

_MOST_PASSES = 12
_LEAST_GAIN = 1e-12  # relative to the terms involved; keeps rounding errors from flipping ties


def improve(energy: PairEnergy, labels: list[np.ndarray], progress: Progress) -> list[np.ndarray]:
    """Labels of a restricted energy that are no worse than `labels`."""
    labels = [x.copy() for x in labels]
    d = energy.difference(energy.counts(labels))
    tables = []
    for image in energy.images:
        assert isinstance(image.graph, SparseGraph)
        tables.append(image.graph.adjacency)
    for _ in range(_MOST_PASSES):
        progress.check()
        flips = [
            _flip(x, image.unary, image.flat_bins, a, energy.bin_weights, d, first, heads, weights)
            for x, image, a, (first, heads, _, weights) in zip(
                labels, energy.images, energy.signed_scales, tables
            )
        ]
        if not any(flips):
            break
    return labels


@hot_kernel
def _flip(
    labels: np.ndarray,
    unary: np.ndarray,
    bins: np.ndarray,
    scale: float,
    bin_weights: np.ndarray,
    d: np.ndarray,
    first: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
) -> int:
    flips = 0
    for node in range(labels.size):
        step = -scale if labels[node] else scale
        change = -unary[node] if labels[node] else unary[node]
        for arc in range(first[node], first[node + 1]):
            change += weights[arc] if labels[heads[arc]] == labels[node] else -weights[arc]
        for histogram in range(len(bins)):
            number = bins[histogram, node]
            if number >= 0:
                change += bin_weights[number] * step * (2 * d[number] + step)
        if change < -_LEAST_GAIN * abs(unary[node]):
            labels[node] = not labels[node]
            flips += 1
            for histogram in range(len(bins)):
                if bins[histogram, node] >= 0:
                    d[bins[histogram, node]] += step
    return flips
