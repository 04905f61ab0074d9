"""Bins where no atlas fits: a cell's level, and for its place the level around it.

That context tells a solid lesion from the thin, bright structures that every scan has. The data
term knows nothing here, so only the histogram term finds anything.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.detection import Binned, bin_shares
from napari_coseg.coseg.differences.heads.by_evidence import SIGNS, smoothness_graph
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.filters import blur
from napari_coseg.image.intensity import LinearMap, compressed, expanded
from napari_coseg.image.sampling import sample
from napari_coseg.pair.energy import NO_BIN

_CLOSE_ENOUGH = 0.07  # a large tumour alone causes this much mismatch
_SIDE = 81  # bins along each of a histogram's two axes
_FAR = 10.0  # levels, beyond which an error of scale moves a tissue by a whole bin


def on_one_scale(
    normalised: Sequence[NormalisedScan], same_exposure: bool
) -> tuple[NormalisedScan, NormalisedScan]:
    """Of two scales the finer is kept, so that bins still resolve the sharper scan's lesions."""
    first, second = normalised
    maps = _matches(first, second, same_exposure)
    return (
        first.rescaled([each.inverse if each.gain < 1 else LinearMap() for each in maps]),
        second.rescaled([each if each.gain >= 1 else LinearMap() for each in maps]),
    )


def matched(control: NormalisedScan, to: NormalisedScan, same_exposure: bool) -> NormalisedScan:
    return control.rescaled(_matches(to, control, same_exposure))


def _matches(fixed: NormalisedScan, moving: NormalisedScan, same_exposure: bool) -> list[LinearMap]:
    """For each channel, the map from the levels of `moving` to those of `fixed`."""
    if same_exposure:
        return [
            LinearMap(two.unit / one.unit, float(two.offset.mean() - one.offset.mean()) / one.unit)
            for one, two in zip(fixed.scales, moving.scales)
        ]
    maps = []
    for pair in zip(*(np.sort(sample(each.levels, each.priors.mask)) for each in (fixed, moving))):
        # Both ways, since a noisy peak hides a sharp one's match but not the reverse.
        (there, left), (back, left_back) = _align_peaks(*pair), _align_peaks(*pair[::-1])
        maps.append(there if left <= left_back else back.inverse)
    return maps


def _align_peaks(fixed: np.ndarray, moving: np.ndarray) -> tuple[LinearMap, float]:
    """A grid search for sorted levels whose main peaks differ in tissue or in noise.

    The identity stands unless the Hellinger mismatch, which is returned too, is halved.
    """
    edges = expanded(np.linspace(-20, 20, 81))

    def roots(ordered: np.ndarray, centres: Any = 0, widths: Any = 1) -> np.ndarray:
        moved = np.expand_dims(centres, -1) + np.expand_dims(widths, -1) * edges
        shares = np.diff(ordered.searchsorted(moved) / ordered.size, prepend=0, append=1)
        return np.sqrt(blur(shares, [0] * (shares.ndim - 1) + [1.5]))

    before = float(1 - roots(moving) @ roots(fixed))
    centres = np.append(np.quantile(moving, np.linspace(0, 1, 19)), 0)
    widths = np.geomspace(1 / 10, 10, 25)
    for _ in range(2):
        grid = np.meshgrid(centres, widths)
        mismatches = 1 - roots(moving, *grid) @ roots(fixed)
        centre, width = (float(axis.flat[np.argmin(mismatches)]) for axis in grid)
        centres = centre + width * np.linspace(-0.6, 0.6, 9)
        widths = width * np.geomspace(0.85, 1 / 0.85, 9)
    if before < _CLOSE_ENOUGH or mismatches.min() >= before / 2:
        return LinearMap(), before
    return LinearMap(width, centre).inverse, float(mismatches.min())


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
        graph = smoothness_graph(scan, P.look_smoothness * options.smoothness)
        binned.append(Binned(graph, np.where(suspects, bins[index], NO_BIN), unary, normal))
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
