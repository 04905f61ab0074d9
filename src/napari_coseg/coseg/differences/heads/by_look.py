"""Bins where no atlas fits: a cell's level, and for its place the level around it.

That context tells a solid lesion from the thin, bright structures that every scan has. The data
term knows nothing here, so only the histogram term finds anything.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.detection import Binned, bin_shares
from napari_coseg.coseg.differences.heads.by_evidence import SIGNS
from napari_coseg.coseg.differences.heads.levels import sample_points
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.filters import blur
from napari_coseg.image.intensity import Peak, compressed, rematch
from napari_coseg.pair.energy import NO_BIN

_SIDE = 81  # bins along each of a histogram's two axes
_FAR = 10.0  # levels, beyond which an error of scale moves a tissue by a whole bin


def on_one_scale(
    normalised: Sequence[NormalisedScan], same_exposure: bool
) -> tuple[NormalisedScan, NormalisedScan]:
    """Of two scales the finer is kept, so that bins still resolve the sharper scan's lesions."""
    first, second = normalised
    peaks = _matches(first, second, same_exposure)
    return (
        first.rescaled([peak.inverse if peak.width > 1 else Peak(0, 1) for peak in peaks]),
        second.rescaled([peak if peak.width <= 1 else Peak(0, 1) for peak in peaks]),
    )


def matched(control: NormalisedScan, to: NormalisedScan, same_exposure: bool) -> NormalisedScan:
    return control.rescaled(_matches(to, control, same_exposure))


def _matches(fixed: NormalisedScan, moving: NormalisedScan, same_exposure: bool) -> list[Peak]:
    """For each channel, the levels of `moving` that are level 0 and one level of `fixed`."""
    if same_exposure:
        return [
            Peak(float(one.offset.mean() - other.offset.mean()) / other.unit, one.unit / other.unit)
            for one, other in zip(fixed.scales, moving.scales)
        ]
    points = [tuple(sample_points(each.priors.mask)) for each in (fixed, moving)]
    peaks = []
    for one, other in zip(fixed.levels, moving.levels):
        samples = one[points[0]], other[points[1]]
        # Both ways, since a noisy peak hides a sharp one's match but not the reverse.
        there, back = rematch(*samples), rematch(*samples[::-1])
        peaks.append(there.peak if there.mismatch <= back.mismatch else back.peak.inverse)
    return peaks


def binned_looks(
    normalised: Sequence[NormalisedScan], controls: Sequence[NormalisedScan], options: CosegOptions
) -> list[Binned]:
    """Each of `surveys` is a reference for the other, and `controls` are for the first."""
    scans = [*normalised, *controls]
    bins = [_bins(scan) for scan in scans]
    count = len(bins[0]) * _SIDE**2
    shares = [bin_shares(each, scan.priors.mask, count) for each, scan in zip(bins, scans)]
    binned = []
    for index, scan in enumerate(normalised):
        rivals = range(1, len(scans)) if index == 0 else [0]
        most = np.max([shares[rival] for rival in rivals], axis=0)
        chance = max(P.look_floor, 0.5 / np.count_nonzero(scan.priors.mask))
        tolerance = 1 + (P.look_tolerance - 1) / options.sensitivity
        normal = tolerance * np.maximum(most, _spread(most)) + chance / options.sensitivity
        suspects = _suspects(scan, [scans[rival] for rival in rivals], options.look_for)
        unary = np.full(scan.priors.mask.shape, -(options.sensitivity**-0.5), np.float32)
        binned.append(Binned(scan, np.where(suspects, bins[index], NO_BIN), unary, normal))
    return binned


def _axes(scan: NormalisedScan) -> list[tuple[int, int]]:
    """Each histogram's two channels. A channel that is paired with itself gets its context."""
    alone = [(channel, channel) for channel in range(len(scan.levels))]
    return alone + list(itertools.pairwise(range(scan.intensities)))


def _bins(scan: NormalisedScan) -> np.ndarray:
    priors, levels = scan.priors, scan.levels
    counted = priors.depth > P.rim
    if np.count_nonzero(counted & priors.mask) < 0.5 * np.count_nonzero(priors.mask):
        counted = priors.mask
    bins = []
    for number, (one, other) in enumerate(_axes(scan)):
        second = priors.mean(levels[one], P.context_width) if one == other else levels[other]
        bins.append((number * _SIDE + _step(levels[one])) * _SIDE + _step(second))
    return np.where(counted & priors.mask, bins, NO_BIN).astype(np.int32)


def _step(levels: np.ndarray) -> np.ndarray:
    steps = np.rint(compressed(levels) / P.look_step) + _SIDE // 2
    return np.clip(steps, 0, _SIDE - 1).astype(np.int32)


def _suspects(scan: NormalisedScan, rivals: Sequence[NormalisedScan], look_for: str) -> np.ndarray:
    wanted = []
    for channel, level in enumerate(scan.levels):
        signs = SIGNS[look_for] if channel < scan.intensities else (1, -1)
        ordinary = P.ordinary * max(1.0, 1.4826 * np.median(abs(level[scan.priors.mask])))
        darkest = -ordinary
        if look_for != "darker" and channel < scan.intensities:
            # More or less of the fluid that both scans have is anatomy, unless the user asks.
            fluid = min(
                np.quantile(r.levels[channel][r.priors.mask], P.common_fluid) for r in rivals
            )
            darkest = 2 * fluid if fluid < -2.5 * ordinary else darkest
        wanted.append((level > ordinary) & (1 in signs) | (level < darkest) & (-1 in signs))
    return np.stack([wanted[one] | wanted[other] for one, other in _axes(scan)])


def _spread(shares: np.ndarray) -> np.ndarray:
    """Neighbouring bins count too, so that a small error of scale finds nothing."""
    tables = shares.reshape(-1, _SIDE, _SIDE)
    far = abs(np.arange(_SIDE) - _SIDE // 2) > compressed(np.array(_FAR)) / P.look_step
    widest = ndimage.maximum_filter(tables, (1, 3, 3))
    return np.where(far[:, np.newaxis], widest, blur(tables, (0, 0.7, 0.7))).ravel()
