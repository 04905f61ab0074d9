"""The histograms of the `change` task: what is abnormally dark or bright, tile by tile."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.image.resampling import moved


def tile_bins(
    departures: Sequence[Sequence[np.ndarray]],
    masks: Sequence[np.ndarray],
    matrices: Sequence[np.ndarray],
    scales: Sequence[float],
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each visit's bins of (channel, dark or bright, tile), and the bins' relative weights.

    Normal intensities get no bin (-1): the tissue that a new lesion replaced has not vanished.

    Parameters
    ----------
    departures
        For each visit and channel, the departure from normal tissue.
    matrices
        From each visit's indices to their common world.
    scales
        What one pixel of each visit counts for.
    """
    # Tiles lie about the middle of both grids, so that neither their order nor a flip matters.
    middles = [moved(m, (np.array(mask.shape) - 1) / 2) for m, mask in zip(matrices, masks)]
    centre, channels = np.mean(middles, axis=0), len(departures[0])
    pixels, keys = [], []
    for visit, mask, matrix in zip(departures, masks, matrices):
        for channel, departure in enumerate(visit):
            where = np.nonzero(mask & (np.abs(departure) > P.abnormal))
            key = 2 * channel + (departure[where] > 0)
            for row, middle in zip(matrix, centre):
                place = sum(step * index for step, index in zip(row, where)) + row[-1] - middle
                key = key * 2**16 + np.rint(place / P.tile).astype(np.int64)
            pixels.append(where)
            keys.append(key)
    used = np.unique(np.concatenate([np.unique(key) for key in keys]))
    bins = [np.full((channels, *mask.shape), -1, np.int32) for mask in masks]
    counts = np.zeros(len(used))
    for plane, where, key, scale in zip(
        [*bins[0], *bins[1]], pixels, keys, np.repeat(scales, channels)
    ):
        plane[where] = numbers = np.searchsorted(used, key)
        counts += scale * np.bincount(numbers, minlength=len(used))
    pixel = max(math.fabs(np.linalg.det(matrix)) for matrix in matrices)
    return bins, 1 / channels / (counts + P.few * P.tile ** len(centre) / pixel)
