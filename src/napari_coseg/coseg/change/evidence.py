"""How strongly each pixel of two aligned visits speaks for a change, and in which visit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.pairing import AlignedPair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.subtraction import Subtraction
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.filters import maximum_filter
from napari_coseg.image.shapes import Spacing

#: Whether lesions are usually brighter (1) or darker (-1) than the tissue around them.
_USUAL_SIGN = {"flair": 1, "t2": 1, "dwi": 1, "t1": -1}


@dataclass(frozen=True, eq=False)
class ChangeMap:
    """One channel's changes, on the grid of an `AlignedPair`.

    Attributes
    ----------
    score
        The z-score of the change. It is positive where the fixed visit holds the lesion, and
        negative where the moving one does.
    share
        The size of the change, over the largest one nearby.
    bright
        Whether the change is of something brighter than the tissue around it.
    departures
        Each visit's departure from that tissue, in standard deviations of the tissue.
    """

    score: np.ndarray
    share: np.ndarray
    bright: np.ndarray
    departures: tuple[np.ndarray, np.ndarray]


def compare(visits: AlignedPair, progress: Progress) -> list[ChangeMap]:
    """The changes in each channel and feature."""
    prior = visits.context.astype(np.float32)
    if visits.atlas:  # vessels, flow and the coil disturb the cortex more than the white matter
        white = look_up("white", visits.atlas.places(prior.shape))
        prior *= P.outside_white + (1 - P.outside_white) * white
    else:
        prior *= P.without_atlas
    return [
        _changes(Subtraction(visits, channel, progress), contrast, prior, progress)
        for channel, contrast in enumerate(visits.contrasts)
    ]


def _changes(
    pair: Subtraction, contrast: str | None, prior: np.ndarray, progress: Progress
) -> ChangeMap:
    gap, deviation = np.abs(pair.gap), np.sqrt(pair.variance())
    usual = _USUAL_SIGN.get(contrast or "", 0)
    bright, clarity = _polarity(pair, gap > 2 * deviation, P.lean * usual, progress)
    bright |= pair.is_sparse
    # How far the visit with the lesion departs from normal tissue.
    beyond = np.where(bright, pair.mean, -pair.mean) + gap / 2
    # Going from one kind of normal tissue to another is no lesion, unless it has a new outline.
    size = np.clip(beyond + pair.noise + clarity * gap, 0, gap)
    score = size * prior / deviation
    score *= np.clip(1 + P.abnormality * (beyond / pair.spread - 1.5), 0.5, 1)
    if usual > 0:  # fluid may show in one visit only
        score[~bright] *= P.against_lean
    progress.check()
    np.minimum(score, _support(score, size > P.afresh * beyond, pair.spacing), out=score)
    # A bright change belongs to the brighter visit and a dark one to the darker, so a new bright
    # lesion is not also a vanished dark one.
    signed = np.where((pair.gap > 0) == bright, score, -score)
    departures = pair.fixed / pair.spread, pair.moving / pair.spread
    return ChangeMap(signed, _share(pair, size, score), bright, departures)


def _support(score: np.ndarray, afresh: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The highest score that each pixel may keep: a change needs a clear core, or else extent.

    Only tissue that is abnormal `afresh` adds to that, as old lesions vary with the scanner.
    """
    faint = afresh & (score > P.faint)
    regions = ndimage.label(faint)[0][faint]
    widths = (np.bincount(regions) * np.prod(spacing)) ** (1 / score.ndim)
    support = score / np.float32(P.core)
    support[faint] *= np.clip((widths / P.speck) ** 0.75, 1, P.core)[regions]
    return maximum_filter(support, [int(P.speck / step) for step in spacing])


def _share(pair: Subtraction, size: np.ndarray, score: np.ndarray) -> np.ndarray:
    """`size` over its local maximum, so that an outline is a level set of this, as in FWHM."""
    peak = maximum_filter(size, [int(P.outline_reach / step) for step in pair.spacing])
    peak = np.maximum(peak, pair.noise)
    # Where the noise allows, the subtraction before blurring draws the outline.
    share = np.minimum(size, pair.sharp_gap * np.sign(pair.gap) + 2 * pair.noise) / peak
    if pair.is_sparse or not (clear := size[score > P.threshold]).size:
        return share
    # Around strong lesions lies a halo of faint change, whose own peaks get tight outlines.
    level = np.clip(P.halo * float(np.percentile(clear, 90)) / peak, P.outline, P.tightest_outline)
    return np.maximum(1 - (1 - share) * (1 - P.outline) / (1 - level), 0)


def _polarity(
    pair: Subtraction, changed: np.ndarray, lean: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each change is of something bright, and how clearly one visit has its outline.

    A changed region decides as a whole. The visit that holds the lesion is the one further from
    the tissue around, and the one with an edge where the region ends. Either makes the
    regression of the visits' mean on their gap slope by +1/2 if it is bright, or -1/2 if dark.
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
