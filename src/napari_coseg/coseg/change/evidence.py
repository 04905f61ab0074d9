"""How strongly each pixel of two aligned visits speaks for a change, and in which visit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.difference import Difference
from napari_coseg.coseg.change.noise import variances
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.visits import Visit
from napari_coseg.image import shapes
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.filters import maximum_filter

_BRIGHT_LESIONS = ("flair", "t2", "dwi")


@dataclass(frozen=True, eq=False)
class Evidence:
    """One channel's comparison of a visit with the other.

    Attributes
    ----------
    score
        The size of the change, in local standard deviations of unchanged tissue. It is positive
        where this visit holds the lesion, and negative where the other does.
    share
        The size of the change, over the largest one nearby.
    bright
        Whether the change is of something brighter than the tissue around it.
    own
        The visit's departure from that tissue, in units of the tissue's spread.
    """

    score: np.ndarray
    share: np.ndarray
    bright: np.ndarray
    own: np.ndarray


def compare(visit: Visit, progress: Progress) -> list[Evidence]:
    """The evidence of each channel and feature."""
    trust = _trust(visit)
    return [_channel(visit, plane, trust, progress) for plane in range(len(visit.own))]


def _trust(visit: Visit) -> np.ndarray:
    """What a difference counts for in each place, from 0 to 1."""
    # The edge of the mask mixes with whatever lies outside.
    depth = np.minimum(shapes.depth(visit.context, visit.spacing, P.rim) / P.rim, 1)
    trust = visit.context * (P.at_edge + (1 - P.at_edge) * depth)
    if visit.atlas:
        # Vessels, flow and the coil's nearness disturb the cortex, and seldom the white matter.
        places = visit.atlas.places(depth.shape)
        white, deep = look_up("white", places), look_up("depth", places)
        trust *= P.outside_white + (1 - P.outside_white) * white
        trust *= np.clip(P.at_surface + (1 - P.at_surface) * deep / P.deep, 0, 1)
    return trust


def _channel(visit: Visit, plane: int, trust: np.ndarray, progress: Progress) -> Evidence:
    pair = Difference(visit, plane, progress)
    gap, (variance, fluid, fluid_is_bright) = np.abs(pair.gap), variances(pair, progress)
    lean = P.lean if visit.contrasts[plane] in _BRIGHT_LESIONS else 0.0
    bright, clarity = _polarity(pair, gap > 2 * np.sqrt(variance), lean, progress)
    bright |= pair.on_ground
    # How far the visit with the lesion departs from normal tissue.
    beyond = np.where(bright, pair.mean, -pair.mean) + gap / 2
    if not pair.on_ground:
        # Fluid may show in one visit only, so a change towards its intensity has more to prove.
        variance += (bright == fluid_is_bright) * (P.flow**2 * fluid + (0.1 * beyond) ** 2)
    progress.check()
    # Going from one kind of normal tissue to another is no lesion, unless it has a new outline.
    size = np.clip(beyond + pair.noise + clarity * gap, 0, gap)
    weight = trust * np.clip(1 + P.abnormality * (beyond / pair.spread - P.abnormal), 0.5, 1)
    weight /= np.sqrt(variance)
    if lean:
        weight[~bright] *= P.against_lean
    # A bright change belongs to the brighter visit and a dark one to the darker, so a new bright
    # lesion is not also a vanished dark one.
    mine = (pair.gap > 0) == bright
    progress.check()
    sure = mine * weight * (size - _slippage(pair, bright, visit))
    support = _support(sure, size > P.afresh * beyond, pair.spacing)
    score = np.where(mine, np.clip(support, 0, size * weight), -size * weight)
    return Evidence(score, _share(pair, size * mine, score), bright, pair.own / pair.spread)


def _support(score: np.ndarray, afresh: np.ndarray, spacing: shapes.Spacing) -> np.ndarray:
    """The highest score that each pixel may keep. A change needs a clear core, or else extent.

    Only tissue that is abnormal `afresh` adds to that: old lesions vary widely with the scanner.
    """
    faint = afresh & (score > P.faint)
    regions = ndimage.label(faint)[0][faint]
    widths = (np.bincount(regions) * np.prod(spacing)) ** (1 / score.ndim)
    support = score / np.float32(P.core)
    support[faint] *= np.clip((widths / P.speck) ** 0.75, 1, P.core)[regions]
    return maximum_filter(support, [int(P.core_reach / step) for step in spacing])


def _slippage(pair: Difference, bright: np.ndarray, visit: Visit) -> np.ndarray:
    """How much of a change the other visit would show too, had its pixels lain a little aside."""
    reaches = [max(round(wide / step), 1) for wide, step in zip(visit.coarsest, pair.spacing)]
    above, below = (maximum_filter(each, reaches) - each for each in (pair.other, -pair.other))
    return P.slippage * np.where(bright, above, below)


def _share(pair: Difference, size: np.ndarray, score: np.ndarray) -> np.ndarray:
    reaches = [int(P.outline_reach / step) for step in pair.spacing]
    peak = np.maximum(maximum_filter(size, reaches), pair.noise)
    # Where the noise allows, the difference before blurring draws the outline.
    share = np.minimum(size, pair.sharp_gap * np.sign(pair.gap) + 2 * pair.noise) / peak
    if pair.on_ground or not (clear := size[score > P.threshold]).size:
        return share
    # Around strong lesions lies a halo of faint change, with peaks of its own. Those get tight
    # outlines: the scale is stretched so that `level` falls where the usual outline does.
    least = P.typical_outline * float(np.percentile(clear, P.typical_change))
    level = np.clip(least / peak, P.outline, P.tightest_outline)
    return np.maximum(1 - (1 - share) * (1 - P.outline) / (1 - level), 0)


def _polarity(
    pair: Difference, changed: np.ndarray, lean: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each change is of something bright, and how clearly one visit has its outline.

    A changed region decides as a whole. The visit that holds the lesion is the one further from
    the tissue around, and the one with an edge where the region ends. Each of these makes the
    mean follow the gap, with a slope of a half.
    """
    detail = pair.mean - pair.blurred(pair.mean, P.grain)
    bright, clarity = pair.mean > 0, np.zeros_like(pair.mean)
    for sign in (1, -1):
        progress.check()
        pixels = changed & (sign * pair.gap > 0)
        regions = ndimage.label(pixels)[0][pixels] - 1
        gap, grain = sign * pair.gap[pixels], sign * pair.grain[pixels]
        level = _slopes(gap, pair.mean[pixels], gap, regions)
        # Weighted towards the outline, since a lesion may flatten the anatomy inside it.
        edge = _slopes(grain, detail[pixels], np.maximum(grain, 0) ** 2, regions)
        # The level around is known only as well as the tissue is even.
        size = np.bincount(regions, gap) / np.bincount(regions)
        vote = level * np.minimum(size / (2 * pair.spread), 2) + 1.5 * edge + lean
        bright[pixels] = (vote > 0)[regions]
        clarity[pixels] = np.clip(2 * edge * np.sign(vote), 0, 1)[regions] ** 2
    return bright, clarity


def _slopes(x: np.ndarray, y: np.ndarray, weights: np.ndarray, regions: np.ndarray) -> np.ndarray:
    rise, run = (np.bincount(regions, weights * each) for each in (y, x))
    return np.clip(rise / np.maximum(run, 1e-30), -0.5, 0.5)
