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
from napari_coseg.image.codebook import Codebook

EDGE_WEIGHT = 2.0  # W between equal neighbours

_ENTRIES = 512
_SAMPLES = 16_000
_KERNEL_WIDTH = 0.05  # of the channels' range
_LEAST_DENSITY = 1e-4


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
    flat = [image.reshape(len(image), -1) for image in colours]
    samples = np.concatenate([f[:, :: (f.shape[1] // _SAMPLES) | 1] for f in flat], axis=1)
    palette = Codebook.fit(samples, _ENTRIES)
    entries = [palette.entries(image, progress) for image in colours]
    kernel = np.exp(palette.squared_distances() / (-2 * _KERNEL_WIDTH**2))

    def density(examples: np.ndarray) -> np.ndarray:
        shares = np.bincount(examples, minlength=len(palette)) / max(examples.size, 1)
        return kernel @ shares + _LEAST_DENSITY

    shared = density(np.concatenate([e[chosen] for e, chosen in zip(entries, objects)]))
    own = [density(e[chosen]) for e, chosen in zip(entries, backgrounds)]
    return [((b - shared) / (b + shared)).astype(np.float32)[e] for e, b in zip(entries, own)]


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
