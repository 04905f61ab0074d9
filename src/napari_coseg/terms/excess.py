"""The energy that finds what one scan has in excess of the other.

Every pixel would rather be foreground. Only the histogram term pushes pixels out, from bins that
one scan fills several times as much as the other.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.cut import GridGraph
from napari_coseg.model.options import CosegOptions
from napari_coseg.pair.energy import NO_BIN, ImageTerms, PairEnergy
from napari_coseg.terms.appearance import Appearance
from napari_coseg.terms.filters import blur
from napari_coseg.terms.normalise import compressed

_BIN_WIDTH = 0.5  # of the compressed scale
_SIDE = 41  # bins along each of a histogram's two axes
_CONTEXT_WIDTH = 3.0
_RIM = 3.0  # masks differ here, with the skull stripping and the partial volume
_NORMAL_RATIO = 3.0  # healthy scans fill a bin this many times as much as each other
_FLOOR = 2e-5  # of the mask: a count that could be chance
_STRONGEST_PUSH = 10.0  # times the data term


@dataclass(frozen=True, eq=False)
class JointBins:
    """A scan's bins `(histograms, *lattice)`, and their counts as shares of its mask."""

    bins: np.ndarray
    shares: np.ndarray
    pixels: int


def joint_bins(scan: Appearance, look_for: str, without_fluid: bool) -> JointBins:
    """Each channel against its neighbourhood's mean, and the channels against each other.

    The neighbourhood tells a solid lesion from the thin, bright structures that every scan has.
    """
    lattice, mask = scan.lattice, scan.coarse_mask
    counted = mask & (scan.depth > _RIM)
    if np.count_nonzero(counted) < 0.5 * np.count_nonzero(mask):
        counted = mask
    pixels = np.count_nonzero(counted)
    if without_fluid:
        counted = counted & ~scan.fluid
    weight = np.maximum(lattice.blur(mask, _CONTEXT_WIDTH), 1e-6)
    fine = [_level(channel) for channel in scan.coarse_values]
    context = [_level(lattice.blur(v, _CONTEXT_WIDTH) / weight) for v in scan.coarse_values]
    sign = {"any": 0, "brighter": 1, "darker": -1}[look_for]
    wanted = [
        sign * channel >= 0 if index < scan.intensities else np.True_
        for index, channel in enumerate(scan.coarse_values)
    ]
    axes = list(zip(fine, context, wanted))
    for one, other in itertools.pairwise(range(scan.intensities)):
        axes.append((fine[one], fine[other], wanted[one] & wanted[other]))
    bins = np.stack(
        [
            np.where(counted & keep, (index * _SIDE + rows) * _SIDE + columns, NO_BIN)
            for index, (rows, columns, keep) in enumerate(axes)
        ]
    )
    counts = np.bincount(bins[bins != NO_BIN], minlength=len(axes) * _SIDE**2)
    return JointBins(bins, counts / pixels, int(pixels))


def _level(values: np.ndarray) -> np.ndarray:
    levels = np.rint(compressed(values) / _BIN_WIDTH) + _SIDE // 2
    return np.clip(levels, 0, _SIDE - 1).astype(np.int32)


def excess_energy(
    binned: Sequence[JointBins],
    graphs: Sequence[GridGraph],
    seeds: Sequence[np.ndarray | None],
    options: CosegOptions,
) -> PairEnergy:
    """The energy on the lattices of the first two of `binned`; any others are references."""
    first, second, *references = (scan.shares for scan in binned)
    # What any reference has is normal, so it excuses that much of the first scan's excess.
    excused = np.maximum(np.minimum(np.max([second, *references], axis=0), first) - second, 0)
    shares = first, second + excused
    # Neighbouring bins count too, so that a small error in the normalisation finds nothing.
    common = np.minimum(*(np.maximum(each, _spread(each)) for each in shares))
    pixels = float(np.sqrt(binned[0].pixels * binned[1].pixels))
    floor = max(_FLOOR, 0.5 / pixels) / options.sensitivity
    tolerance = (_NORMAL_RATIO - 1) / options.sensitivity * np.sqrt(len(binned[0].bins))
    balance = tolerance * (common + floor) + np.maximum(*shares) / _STRONGEST_PUSH
    one, other = (
        ImageTerms(graph, np.full(graph.shape, -1, np.float32), s.bins, pixels / s.pixels, strokes)
        for s, graph, strokes in zip(binned, graphs, seeds)
    )
    weights = options.histogram_weight / (2 * pixels * balance)
    return PairEnergy((one, other), weights, -pixels * excused)


def _spread(shares: np.ndarray) -> np.ndarray:
    return np.ravel([blur(table, (0.7, 0.7)) for table in shares.reshape(-1, _SIDE, _SIDE)])
