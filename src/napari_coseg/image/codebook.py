"""A few hundred representative colours, so that kernel densities cost little at any image size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_coseg._base.jit import hot_kernel, kernel
from napari_coseg._base.progress import Progress

_CHUNK = 1_000_000  # pixels between checks for cancellation


@dataclass(frozen=True, eq=False)
class Codebook:
    """The leaves of a k-d tree over colours with any number of channels.

    Attributes
    ----------
    colours
        Each entry's mean, `(entries, channels)`.
    tree
        For each node: the channel that it tests and its first child, or the entry and 0.
    """

    colours: np.ndarray
    tree: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, size: int) -> Codebook:
        """Split the most scattered cell of `samples`, `(channels, n)`, until there are `size`."""
        return cls(*_grow(np.array(samples.T, np.float32, order="C"), size))

    def __len__(self) -> int:
        return len(self.colours)

    def entries(self, values: np.ndarray, progress: Progress) -> np.ndarray:
        """Each pixel's entry as int32, for `values` of shape `(channels, *shape)`."""
        flat = np.require(values, np.float32, ["C", "W"]).reshape(len(values), -1)
        entries = np.empty(flat.shape[1], np.int32)
        for start in range(0, entries.size, _CHUNK):
            progress.check()
            stop = min(start + _CHUNK, entries.size)
            _descend(flat, self.tree, self.thresholds, start, stop, entries)
        return entries.reshape(values.shape[1:])

    def squared_distances(self) -> np.ndarray:
        """Between every two entries."""
        colours = self.colours.astype(np.float32)
        lengths = np.sum(colours**2, axis=1)
        products = colours @ colours.T
        return np.maximum(lengths[:, np.newaxis] + lengths - 2 * products, 0)


@kernel
def _grow(samples: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes = 2 * size - 1
    tree = np.zeros((nodes, 2), np.int32)
    spans = np.zeros((nodes, 2), np.int64)
    means = np.zeros((nodes, samples.shape[1]))
    scatter = np.zeros(nodes)
    thresholds = np.zeros(nodes, np.float32)
    spans[0, 1] = len(samples)
    tree[0, 0], scatter[0] = _describe(samples, means[0])
    count = 1
    while count < nodes:
        node = np.argmax(scatter[:count])
        if scatter[node] <= 0:
            break
        scatter[node] = 0
        start, stop = spans[node]
        thresholds[node] = means[node, tree[node, 0]]
        middle = start + _partition(samples[start:stop], tree[node, 0], thresholds[node])
        if start < middle < stop:
            tree[node, 1] = count
            for low, high in ((start, middle), (middle, stop)):
                spans[count, 0], spans[count, 1] = low, high
                tree[count, 0], scatter[count] = _describe(samples[low:high], means[count])
                count += 1
    leaves = np.flatnonzero(tree[:count, 1] == 0)
    for entry, node in enumerate(leaves):
        tree[node, 0] = entry
    return means[leaves], tree, thresholds


@hot_kernel
def _describe(samples: np.ndarray, mean: np.ndarray) -> tuple[int, float]:
    """Fills in `mean`. Returns the most scattered channel and its sum of squared deviations."""
    widest, most = 0, 0.0
    for channel in range(samples.shape[1]):
        total = squares = 0.0
        for row in range(len(samples)):
            step = np.float64(samples[row, channel] - samples[0, channel])
            total += step
            squares += step * step
        mean[channel] = samples[0, channel] + total / len(samples)
        if squares - total * total / len(samples) > most:
            widest, most = channel, squares - total * total / len(samples)
    return widest, most


@hot_kernel
def _partition(samples: np.ndarray, channel: int, threshold: float) -> int:
    """Move the rows at or under `threshold` to the front, and count them."""
    front = 0
    for row in range(len(samples)):
        if samples[row, channel] <= threshold:
            for c in range(samples.shape[1]):
                samples[row, c], samples[front, c] = samples[front, c], samples[row, c]
            front += 1
    return front


@hot_kernel
def _descend(
    values: np.ndarray,
    tree: np.ndarray,
    thresholds: np.ndarray,
    start: int,
    stop: int,
    entries: np.ndarray,
) -> None:
    for pixel in range(start, stop):
        node = np.uint32(0)
        while tree[node, 1]:
            above = values[np.uint32(tree[node, 0]), np.uint64(pixel)] > thresholds[node]
            node = np.uint32(tree[node, 1] + above)
        entries[pixel] = tree[node, 0]
