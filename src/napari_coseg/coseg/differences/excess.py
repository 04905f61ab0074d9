"""The data term that finds what one scan has in excess of the other.

Every pixel would rather be foreground. Only the histogram term pushes pixels out, from bins that
one scan fills several times as much as the other. The push is that term's slope where everything
is foreground, with lambda_b inversely proportional to the other scan's count. Minimising the square
itself would stop pushing once the counts met, and so leave part of each lesion behind.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.appearance import Appearance
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.filters import blur, masked_mean
from napari_coseg.image.intensity import compressed

_BIN_WIDTH = 0.5  # of the compressed scale
_SIDE = 81  # bins along each of a histogram's two axes
_CONTEXT_WIDTH = 3.0
_RIM = 3.0  # masks differ here, with the skull stripping and the partial volume
_ORDINARY = 1.5  # peak widths; a sharper main peak is only less noise
_FAR = 10.0  # peak widths
_NORMAL_RATIO = 2.8  # healthy scans fill a bin this many times as much as each other
_FLOOR = 1e-5  # of the mask: a count that could be chance
_STRONGEST_PUSH = 4.0  # times the data term


@dataclass(frozen=True, eq=False)
class JointBins:
    """A scan's bins `(histograms, *lattice)`, and their counts as shares of its mask."""

    bins: np.ndarray
    shares: np.ndarray
    pixels: float
    far: float  # from the main peak, beyond which a neighbouring bin counts in full
    suspects: np.ndarray  # like `bins`: the pixels that may be pushed out


def joint_bins(scan: Appearance, look_for: str, without_fluid: bool) -> JointBins:
    """Each channel against its neighbourhood's mean, and the channels against each other.

    The neighbourhood tells a solid lesion from the thin, bright structures that every scan has.
    """
    mask = scan.coarse_mask
    counted = mask & (scan.depth > _RIM)
    if np.count_nonzero(counted) < 0.5 * np.count_nonzero(mask):
        counted = mask
    pixels = float(np.count_nonzero(counted) * scan.occupancy)
    if without_fluid:
        counted = counted & ~scan.fluid
    fine = [_level(channel) for channel in scan.coarse_values]
    if scan.is_field:  # how large and how crowded its objects are is not a field's appearance
        context = fine
    else:
        widths = [_CONTEXT_WIDTH / step for step in scan.lattice.spacing]
        context = [_level(masked_mean(channel, mask, widths)) for channel in scan.coarse_values]
    sign = {"any": 0, "brighter": 1, "darker": -1}[look_for]
    wanted = [
        (sign * channel if sign and index < scan.intensities else abs(channel)) > _ORDINARY * width
        for index, (channel, width) in enumerate(zip(scan.coarse_values, scan.peak_widths))
    ]
    axes = list(zip(fine, context, wanted))
    for one, other in itertools.pairwise(range(scan.intensities)):
        axes.append((fine[one], fine[other], wanted[one] | wanted[other]))
    bins = np.stack(
        [(index * _SIDE + rows) * _SIDE + columns for index, (rows, columns, _) in enumerate(axes)]
    )
    counts = np.bincount(bins[:, counted].ravel(), minlength=len(axes) * _SIDE**2)
    suspects = np.stack([counted & keep for _, _, keep in axes])
    return JointBins(bins, counts / pixels, pixels, 0 if scan.is_field else _FAR, suspects)


def _level(values: np.ndarray) -> np.ndarray:
    levels = np.rint(compressed(values) / _BIN_WIDTH) + _SIDE // 2
    return np.clip(levels, 0, _SIDE - 1).astype(np.int32)


def excess_terms(binned: Sequence[JointBins], options: CosegOptions) -> list[np.ndarray]:
    """D on the lattices of the first two of `binned`. Any others are references for the first."""
    first, second, *references = (scan.shares for scan in binned)
    # What any reference has is normal.
    rivals = np.max([second, *references], axis=0), first
    tolerance = (_NORMAL_RATIO - 1) / options.sensitivity
    terms = []
    for scan, rival in zip(binned, rivals):
        floor = max(_FLOOR, 0.5 / scan.pixels) / options.sensitivity
        # Neighbouring bins count too, so that a small error in the normalisation finds nothing.
        common = np.maximum(rival, _spread(rival, scan.far)) + floor
        push = options.histogram_weight * np.maximum(scan.shares / common - 1, 0) / tolerance
        prices = np.minimum(push, _STRONGEST_PUSH).astype(np.float32)
        # The strongest push counts, so a channel that shows nothing does not hide a lesion.
        terms.append((prices[scan.bins] * scan.suspects).max(axis=0) - 1)
    return terms


def _spread(shares: np.ndarray, far: float) -> np.ndarray:
    """Far from the main peak an error of scale moves a tissue by a whole bin; near it, by less."""
    tables = shares.reshape(-1, _SIDE, _SIDE)
    beyond = (
        np.abs(np.arange(_SIDE) - _SIDE // 2)[:, np.newaxis]
        > compressed(np.array(far)) / _BIN_WIDTH
    )
    widest = ndimage.maximum_filter(tables, (1, 3, 3))
    return np.where(beyond, widest, blur(tables, (0, 0.7, 0.7))).ravel()
