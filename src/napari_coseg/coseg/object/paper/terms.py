"""The terms of Mukherjee, Singh and Dyer (2009), who name RBF kernels but give no widths.

Each label costs the other's share of two RBF densities, learned from the strokes or else from the
centres and the borders, and never refitted. Smoothness is 2 exp(-step^2 / 2 sigma^2) between face
neighbours, with sigma the root mean square step. Bins are joint over the channels and the
gradient's size; the paper uses 30 to 50 along each.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.colour.densities import Densities, mix

EDGE_WEIGHT = 2.0  # W between equal neighbours

_KERNEL_WIDTH = 0.05  # of the channels' range


def rbf_costs(
    colours: Sequence[np.ndarray],
    objects: Sequence[np.ndarray],
    backgrounds: Sequence[np.ndarray],
    progress: Progress,
) -> list[np.ndarray]:
    """D(p, fg) - D(p, bg), in -1..1, where a label costs the other label's share of the density.

    Each density is a mean of RBF kernels on that label's examples.
    `colours` lie in 0..1, `(channels, *shape)`; the examples are masks. The images share their
    object examples, and each has its own background.
    """
    everywhere = [np.ones(image.shape[1:], bool) for image in colours]
    densities = Densities(colours, everywhere, progress, _KERNEL_WIDTH)
    histograms = (
        (chosen.sum(), densities.histogram(i, chosen)) for i, chosen in enumerate(objects)
    )
    shared = densities.density(mix(*histograms))
    own = [densities.density(densities.histogram(*each)) for each in enumerate(backgrounds)]
    return [((b - shared) / (b + shared))[entries] for entries, b in zip(densities.entries, own)]


def joint_bins(
    planes: Sequence[Sequence[np.ndarray]], count: int, progress: Progress
) -> tuple[list[np.ndarray], int]:
    """Number the occupied cells of a grid with `count` bins along each plane's range of 0..1.

    Returns each image's int32 bin numbers, and how many there are.
    """
    sizes = [image[0].size for image in planes]
    numbers, used = np.zeros(sum(sizes), np.int64), 1
    for pair in zip(*planes):
        progress.check()
        levels = np.concatenate([plane.ravel() for plane in pair]) * count
        numbers = numbers * count + levels.clip(0, count - 1).astype(np.int64)
        occupied = np.zeros(used * count, bool)
        occupied[numbers] = True
        numbers, used = (np.cumsum(occupied) - 1)[numbers], int(np.count_nonzero(occupied))
    parts = np.split(numbers.astype(np.int32), sizes[:1])
    return [part.reshape(image[0].shape) for part, image in zip(parts, planes)], used
