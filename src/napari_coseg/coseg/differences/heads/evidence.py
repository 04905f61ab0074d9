"""How unlike a normal brain each cell is, from the atlas, the scan's own tissue and its mirror.

A spot is a local maximum that stands out from everything that could be there, however small it is.
A mass survives an erosion, and differs from the other hemisphere, even if fluid or cortex
elsewhere look just like it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.levels import IntensityScale
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.priors import AtlasPriors, SpatialPriors
from napari_coseg.image.filters import maximum_filter, reconstruction

NO_EVIDENCE = -8.0
_ERODED_RANGE = (-1.5, 4.0)  # levels, so that neither a sulcus nor a vessel outweighs its region
_USUAL_CORTEX = 1.8
_MOST_JOINED = 3.0

# "fluid" is more of it than the atlas has, on one side or both. A "margin" lies around a mass.
Pattern = Literal["spot", "mass", "fluid", "margin"]


class EvidenceKind(NamedTuple):
    """One way to be abnormal: brighter (`sign` 1) or darker (-1) in a channel, in a pattern."""

    channel: int
    sign: int
    pattern: Pattern


EvidenceMaps = dict[EvidenceKind, np.ndarray]


def ventricle_map(
    levels: np.ndarray, scales: Sequence[IntensityScale], priors: AtlasPriors
) -> np.ndarray:
    """From 0 to 1: a geodesic dilation of the atlas's ventricles within the scan's fluid."""
    best = int(np.argmax([abs(scale.fluid) for scale in scales]))
    fluid = (levels[best] / scales[best].fluid > 0.5) & (priors.depth > P.reach)
    steps = round(P.ventricle_reach / np.median(priors.lattice.spacing))
    joined = ndimage.binary_dilation(priors.ventricles & fluid, iterations=steps, mask=fluid)
    return priors.lattice.blur(joined, P.side_width)


def asymmetry(level: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    """The local mean of the clipped level, less its mirror image."""
    near = priors.mean(np.clip(level, -2, 2), P.side_width)
    return (near - priors.mirrored(near)) * (priors.other_side >= 0)


def background(level: np.ndarray, priors: SpatialPriors) -> np.ndarray:
    """A broad mean of the level, clipped so that neither lesions nor fluid move it far."""
    return priors.mean(np.clip(level, -1.0, 1.5), P.reach)


def evidence_maps(
    levels: np.ndarray,
    scales: Sequence[IntensityScale],
    ventricles: np.ndarray,
    priors: AtlasPriors,
    progress: Progress,
) -> EvidenceMaps:
    """The log odds of each kind of lesion, on the lattice."""
    maps = {}
    for channel, scale in enumerate(scales):
        for sign in (1, -1):
            progress.check()
            level, fluid = sign * levels[channel], sign * scale.fluid
            eroded = -maximum_filter(-np.clip(level, *_ERODED_RANGE), priors.reaches(P.cell))
            eroded = priors.mean(eroded, P.context_width)
            mass = _excess_over_mirror(eroded, priors) - P.mass_threshold
            if fluid < 0:
                spots = _spots(level, fluid, priors)
                if sign != scale.lesion_sign:  # as bone, fat and vessels are, outside the tissue
                    outside = (1 - priors.tissue) * np.clip(level, 0, P.brightest)
                    spots -= P.spot_unlike_lesions * (1 + outside)
                maps[EvidenceKind(channel, sign, "spot")] = spots
            else:
                mass -= P.mass_like_fluid
                if sign < 0:
                    widened = eroded * np.minimum(2 * priors.white, 1) - 2 * P.mass_threshold
                    maps[EvidenceKind(channel, sign, "fluid")] = P.mass_gain * np.maximum(
                        mass, widened
                    )
                elif sign == scale.lesion_sign:
                    maps[EvidenceKind(channel, sign, "spot")] = _spots_in_t2(level, fluid, priors)
                mass -= P.in_ventricles * ventricles + (sign != scale.lesion_sign)
            maps[EvidenceKind(channel, sign, "mass")] = P.mass_gain * mass
    for each in maps.values():
        each[~priors.mask] = NO_EVIDENCE
    return maps


def _excess_over_mirror(eroded: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    other = priors.mirrored(maximum_filter(eroded, priors.reaches(P.cell)))
    other = np.maximum(P.mass_mirror * other, other.clip(-0.3))  # a dark mass brightens nothing
    return eroded - other - P.off_tissue * (1 - priors.tissue)


def _spots(level: np.ndarray, fluid: float, priors: AtlasPriors) -> np.ndarray:
    """A spot's height, less what is normal there.

    What normally stands out, such as cortex and the ventricles' lining, is on both sides.
    """
    near_fluid = priors.lattice.blur((level < 0.4 * fluid) | ~priors.mask, P.side_width)
    level = np.clip(level, -3, P.brightest)
    near, far = (maximum_filter(level, priors.reaches(each)) for each in (P.cell, P.mirror_reach))
    other = priors.mirrored((near + far) / 2, _USUAL_CORTEX)
    # Disease of white matter is often symmetric, so there the other side says nothing.
    normal = np.maximum(other, 0) * (1 - priors.white + P.spot_near_fluid * np.sqrt(near_fluid))
    # Cortex is one connected sheet, so a patch of it never stands far above the rest.
    normal += P.spot_joined * reconstruction(np.clip(level, 0, _MOST_JOINED), priors.cortex)
    normal += P.spot_background * background(level, priors)
    height = (np.maximum(level, 0) + 2 * priors.mean(level, P.spot_width)) / 3
    height -= P.spot_rim * np.exp(-priors.depth / P.rim) * np.maximum(level, 0)
    return np.minimum(height - normal - P.spot_threshold, 3 * (level - P.spot_least))


def _spots_in_t2(level: np.ndarray, fluid: float, priors: AtlasPriors) -> np.ndarray:
    """In T2 a spot is part of the way to fluid, as the edge of any sulcus or ventricle is too."""
    level = level * np.float32(min(P.t2_fluid / fluid, 1))
    spots = (
        _spots(level, -P.t2_fluid, priors)
        - P.t2_spot_threshold
        - P.t2_spot_grey * (1 - priors.white)
    )
    is_fluid = level > P.t2_fluid_share * min(fluid, P.t2_fluid)
    return np.where(maximum_filter(is_fluid, priors.reaches(P.cell)), NO_EVIDENCE, spots)
