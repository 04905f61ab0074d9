"""How well a mask agrees with one that is taken for the truth."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from napari_coseg.image.shapes import bounding_box, numbered_regions
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan


@dataclass(frozen=True)
class Agreement:
    """Two empty masks agree fully. What is undefined, because only one is empty, is NaN.

    Attributes
    ----------
    dice
        Twice the overlap over the sum of the sizes, from 0 to 1.
    hd95
        The 95th percentile of the distances from each surface to the other, pooled, in `unit`.
    volume_error
        (size - truth_size) / truth_size: 0.1 is a tenth too large.
    lesion_f1
        The harmonic mean of the shares of each mask's regions that are matched with one of the
        other's. A region matches one other at most, so that the sum of their IoUs is highest.
    size, truth_size
        The volumes or areas, in `unit` cubed or squared.
    unit
        That of the files or layers. Empty if only a `spacing` gave the pixel size.
    """

    dice: float
    hd95: float
    volume_error: float
    lesion_f1: float
    size: float
    truth_size: float
    unit: str

    def __str__(self) -> str:
        parts = (
            (self.dice, f"Dice {self.dice:.2f}"),
            (self.hd95, f"HD95 {self.hd95:.1f} {self.unit}".strip()),
            (self.volume_error, f"size {self.volume_error:+.0%}"),
            (self.lesion_f1, f"lesion F1 {self.lesion_f1:.2f}"),
        )
        return ", ".join(text for value, text in parts if not math.isnan(value))


def agreement(
    mask: Any, truth: Any, spacing: Sequence[float] | float | None = None, min_size: float = 0.0
) -> Agreement:
    """Dice, HD95, volume error and lesion-wise F1 of a mask against the truth.

    Parameters
    ----------
    mask, truth
        Arrays, paths, Scans or layers that cover the same pixels. Non-zero is inside.
    spacing
        The pixel size along each axis. By default that of the files or layers, else 1.
    min_size
        Smaller regions do not count in `lesion_f1`. In mm³ for a medical volume.

    Returns
    -------
    Agreement
        With `dice`, `hd95`, `volume_error` and `lesion_f1`.

    Examples
    --------
    >>> truth = np.zeros((9, 9), bool)
    >>> truth[2:6, 2:6] = True
    >>> print(agreement(np.roll(truth, 1, axis=0), truth, spacing=(2, 1)))
    Dice 0.75, HD95 2.0, size +0%, lesion F1 1.00
    """
    gives_grid = truth if isinstance(mask, np.ndarray) else mask
    if isinstance(gives_grid, str | os.PathLike):
        gives_grid = read_scan(gives_grid, palette=False)
    return agreement_on(
        as_scan(gives_grid, spacing=spacing, name="the mask"), mask, truth, min_size
    )


def agreement_on(scan: Scan, mask: Any, truth: Any, min_size: float = 0.0) -> Agreement:
    """`agreement` of two masks of a scan, which gives their pixel size."""
    mask, truth = (as_labels(mask, scan, "The mask") != 0, as_labels(truth, scan, "The truth") != 0)
    size, truth_size, shared = (
        float(scan.pixel_sizes(each).sum()) for each in (mask, truth, mask & truth)
    )
    unit = "" if scan.unit == "px" and set(scan.spacing) != {1} else scan.unit
    perfect = Agreement(1.0, 0.0, 0.0, 1.0, size, truth_size, unit)
    if not size and not truth_size:
        return perfect
    box = bounding_box(mask | truth)
    return replace(
        perfect,
        dice=2 * shared / (size + truth_size),
        hd95=_hd95(mask, truth, scan) if size and truth_size else math.nan,
        volume_error=size / truth_size - 1 if truth_size else math.nan,
        lesion_f1=lesion_f1(mask[box], truth[box], min_size / scan.voxel_size),
    )


def lesion_f1(mask: np.ndarray, truth: np.ndarray, min_pixels: float) -> float:
    """Smaller regions than `min_pixels` do not count, though they can be another's match."""
    labels = [numbered_regions(each)[0] for each in (mask, truth)]
    sizes = [np.bincount(each[each > 0] - 1) for each in labels]
    both = mask & truth
    (one, other), common = np.unique(
        [each[both] - 1 for each in labels], axis=1, return_counts=True
    )
    iou = common / (sizes[0][one] + sizes[1][other] - common)
    # Each region of the mask may stay alone, with a column of its own, so a full matching exists.
    alone, count = np.arange(len(sizes[0])), len(sizes[1])
    # As int32, which is all that the matching of older SciPy takes.
    pairs = tuple(np.array([np.append(one, alone), np.append(other, count + alone)], np.int32))
    costs = sparse.csr_array(
        (np.append(2 - iou, np.full(alone.size, 2)), pairs), (alone.size, count + alone.size)
    )
    rows, columns = csgraph.min_weight_full_bipartite_matching(costs)
    shares = []
    for size, matched in zip(sizes, (rows[columns < count], columns[columns < count])):
        counted = np.flatnonzero(size >= min_pixels)
        shares.append(float(np.isin(counted, matched).mean()) if counted.size else 1.0)
    return 2 * math.prod(shares) / (sum(shares) or 1)


def _hd95(mask: np.ndarray, truth: np.ndarray, scan: Scan) -> float:
    grid = scan.grid.standard()  # with even slices, and a lone slice as a picture
    surfaces = []
    for each in map(grid.take, (mask, truth)):
        box = bounding_box(each)
        edge = each[box] & ~ndimage.binary_erosion(each[box])
        points = np.argwhere(edge) + [side.start for side in box]
        surfaces.append(points @ grid.to_world[:3, : grid.ndim].T)
    distances = [KDTree(one).query(other)[0] for one, other in (surfaces, surfaces[::-1])]
    return float(np.percentile(np.concatenate(distances), 95))
