"""Objects that were numbered tile by tile: joining them across the seams, and measuring them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_coseg._base.csv_text import encode_csv, plain_unit
from napari_coseg.image.sampling import Box
from napari_coseg.scan.channel_names import channel_names
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import size_unit


@dataclass(frozen=True)
class TileObjects:
    """What is kept of one tile's objects, which are numbered from 1.

    Attributes
    ----------
    numbers
        Those that they had as given: their classes, if that is what was labelled.
    sums
        A row for each: its pixels in this tile, and the sums of their indices and values.
    edge, beyond
        Two rows: flat indices into the whole image, and the numbers there. They are of the tile's
        outermost pixels, and of those just outside it, which it saw in its margin.
    """

    numbers: np.ndarray
    sums: np.ndarray
    edge: np.ndarray
    beyond: np.ndarray


def measure_tile(
    labels: np.ndarray, values: np.ndarray, around: Box, own: Box, shape: Sequence[int]
) -> tuple[np.ndarray, TileObjects]:
    """From the `labels` and `values` of the box `around`: those of `own`, numbered without gaps."""
    first = np.array([[span.start] for span in around])

    def grown(by: int) -> Box:
        return tuple(
            slice(max(a.start - by - b.start, 0), max(a.stop + by - b.start, 0))
            for a, b in zip(own, around)
        )

    present = np.bincount(labels[grown(0)].ravel(), minlength=labels.max() + 1) > 0
    present[0] = False
    labels = (np.cumsum(present) * present).astype(np.uint32)[labels]

    def rim(by: int) -> np.ndarray:
        frame = np.zeros(labels.shape, bool)
        frame[grown(by)], frame[grown(by - 1)] = True, False
        points = np.array(np.nonzero(frame & (labels > 0)))
        return np.array([np.ravel_multi_index(tuple(points + first), shape), labels[*points]])

    points = np.nonzero(inside := labels[grown(0)])
    indices = (axis + span.start for axis, span in zip(points, own))
    parts = None, *indices, *(channel[grown(0)][points] for channel in values)
    sums = [np.bincount(inside[points], each, present.sum() + 1)[1:] for each in parts]
    return inside, TileObjects(present.nonzero()[0], np.transpose(sums), rim(0), rim(1))


def join_tiles(tiles: Sequence[TileObjects]) -> list[np.ndarray]:
    """For each tile, its objects' numbers in the whole image, from 1.

    Two objects are one if they agree on most of the seam that either has with the other's tile, so
    a pixel that two tiles part differently does not fuse two neighbours.
    """
    starts = np.cumsum([0, *(len(tile.sums) for tile in tiles)])
    edge, beyond = (
        np.hstack(
            [getattr(t, name) + np.array([[0], [start - 1]]) for t, start in zip(tiles, starts)]
        )
        for name in ("edge", "beyond")
    )
    edge = edge[:, np.argsort(edge[0])]
    beyond = beyond[:, np.isin(beyond[0], edge[0])]
    pairs = np.array([beyond[1], edge[1, edge[0].searchsorted(beyond[0])]])
    pairs, counts = np.unique(pairs, axis=1, return_counts=True)
    seams = []
    for ours, theirs in (pairs, pairs[::-1]):
        keys = ours * len(starts) + starts.searchsorted(theirs, "right")
        seam = np.unique(keys, return_inverse=True)[1]
        seams.append(np.bincount(seam, counts)[seam])
    pairs = pairs[:, 2 * counts > np.minimum(*seams)]
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (starts[-1],) * 2)
    return np.split(connected_components(graph, directed=False)[1] + 1, starts[1:-1])


def objects_csv(
    tiles: Sequence[TileObjects], tables: Sequence[np.ndarray], scan: Scan, names: Sequence[str]
) -> bytes:
    """A row for each object, as in a result's regions.csv, or for each of the classes `names`."""
    numbers = np.concatenate(tables).astype(int)
    columns = np.vstack([tile.sums for tile in tiles]).T
    pixels, *sums = (np.bincount(numbers, each, len(names) + 1)[1:] for each in columns)
    with np.errstate(invalid="ignore"):
        means = np.divide(sums, pixels)
    axes = [axis for axis, n in enumerate(scan.shape) if n > 1]
    centres = scan.grid.to_world[:3, axes] @ means[: len(axes)] + scan.grid.to_world[:3, 3:]
    centres = centres if scan.affine is not None else centres[: scan.grid.source.ndim][::-1]
    means = means[len(axes) :]
    table: dict[str, Any] = {"class" if names else "region": range(1, len(pixels) + 1)}
    table |= {"name": names} if names else {}
    table |= {"pixels": map(int, pixels), "size": pixels * scan.voxel_size}
    table["unit"] = [plain_unit(size_unit(scan.unit, scan.ndim))] * len(pixels)
    table |= {} if names else dict(zip(("centre_x", "centre_y", "centre_z"), centres))
    channels = channel_names(scan) if len(means) > 1 else ["intensity"]
    table |= {f"mean_{name}": each for name, each in zip(channels, means)}
    return encode_csv(list(table), zip(*table.values()))
