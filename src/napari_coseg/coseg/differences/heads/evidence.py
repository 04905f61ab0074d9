"""How unlike a normal brain each cell is, from the atlas, the scan's own tissue and its mirror.

A spot stands out from everything that could be there, however small it is. A mass is thick, and
differs from the other side of the brain, even if fluid or cortex elsewhere look just like it.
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
_THICK_RANGE = (-1.5, 4.0)  # levels, so that neither a sulcus nor a vessel outweighs its region
_MODERATE = (-1.0, 1.5)
_USUAL_CORTEX = 1.8
_MOST_JOINED = 3.0


# "fluid" is more of it than the atlas has, on one side or both. A "margin" lies around a mass.
Pattern = Literal["spot", "mass", "fluid", "margin"]


class EvidenceKind(NamedTuple):
    """One way to be abnormal."""

    channel: int
    sign: int
    pattern: Pattern


EvidenceMaps = dict[EvidenceKind, np.ndarray]


def ventricle_map(
    levels: np.ndarray, scales: Sequence[IntensityScale], priors: AtlasPriors
) -> np.ndarray:
    """From 0 to 1: the fluid that is joined to the atlas's ventricles, however wide it is."""
    best = int(np.argmax([abs(scale.fluid) for scale in scales]))
    fluid = (levels[best] / scales[best].fluid > 0.55) & (priors.depth > 2.5 * P.rim)
    steps = round(P.ventricle_reach / np.median(priors.lattice.spacing))
    joined = ndimage.binary_dilation(priors.ventricles & fluid, iterations=steps, mask=fluid)
    return priors.lattice.blur(joined, 2.5)


def asymmetry(level: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    """How much higher a channel's moderate levels are around here than on the other side."""
    near = priors.mean(np.clip(level, -2, 2), 2.5)
    return (near - priors.mirrored(near)) * (priors.other_side >= 0)


def background(level: np.ndarray, priors: SpatialPriors) -> np.ndarray:
    """The broad level of the tissue around, which neither lesions nor fluid move far."""
    return priors.mean(np.clip(level, *_MODERATE), P.surroundings_width)


def evidence_maps(
    levels: np.ndarray,
    scales: Sequence[IntensityScale],
    ventricles: np.ndarray,
    priors: AtlasPriors,
    progress: Progress,
) -> EvidenceMaps:
    evidence = {}
    for channel, scale in enumerate(scales):
        for sign in (1, -1):
            progress.check()
            level, unlike = sign * levels[channel], sign != scale.lesion_sign
            eroded = _eroded(level, priors)
            mass = _excess_over_mirror(eroded, priors) - P.mass_threshold
            if sign * scale.fluid > 0:
                mass -= P.mass_like_fluid
                if sign < 0:
                    widened = eroded * np.minimum(2 * priors.white, 1) - 2 * P.mass_threshold
                    evidence[EvidenceKind(channel, sign, "fluid")] = P.mass_gain * np.maximum(
                        mass, widened
                    )
                elif not unlike:
                    evidence[EvidenceKind(channel, sign, "spot")] = _fluid_like_spots(
                        level, scale.fluid, priors
                    )
                mass -= P.mass_in_ventricles * ventricles
                mass -= P.mass_unlike_lesions * unlike
            else:
                spots = _spots(level, sign * scale.fluid, priors)
                if unlike:  # as bone, fat and blood vessels are, which lie outside solid tissue
                    outside = (1 - priors.tissue) * np.clip(level, 0, P.brightest)
                    spots -= P.spot_unlike_lesions + P.spot_off_tissue * outside
                evidence[EvidenceKind(channel, sign, "spot")] = spots
            evidence[EvidenceKind(channel, sign, "mass")] = P.mass_gain * mass
    for each in evidence.values():
        each[~priors.mask] = NO_EVIDENCE
    return evidence


def _eroded(level: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    """The level that is left when thin things, such as sulci and vessels, are worn away."""
    minimum = -maximum_filter(-np.clip(level, *_THICK_RANGE), priors.reaches(P.cell))
    return priors.mean(minimum, P.context_width)


def _excess_over_mirror(eroded: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    other = priors.mirrored(maximum_filter(eroded, priors.reaches(P.cell)))
    excess = eroded - np.maximum(
        P.mass_mirror * other, np.maximum(other, -0.3)
    )  # a dark mass does not make the other side bright
    gaps = abs(eroded - priors.mirrored(eroded))[priors.tissue > 0.6]
    unevenness = np.percentile(gaps[::3], 60) - P.usual_asymmetry if gaps.size else 0.0
    return excess - P.mass_off_tissue * (1 - priors.tissue) - np.float32(max(unevenness, 0))


def _spots(level: np.ndarray, fluid: float, priors: AtlasPriors) -> np.ndarray:
    """What normally stands out, such as cortex and the ventricles' lining, is on both sides."""
    near_fluid = priors.lattice.blur((level < 0.4 * fluid) | ~priors.mask, 2.5)
    level = np.clip(level, -3, P.brightest)
    near, far = (maximum_filter(level, priors.reaches(reach)) for reach in P.spot_mirror_reaches)
    other = priors.mirrored((near + far) / 2, _USUAL_CORTEX)
    normal = np.maximum(other, 0) * (
        P.spot_grey * (1 - priors.white) + P.spot_near_fluid * np.sqrt(near_fluid)
    )
    # Cortex is one connected sheet, so a patch of it never stands far above the rest.
    normal += P.spot_joined * reconstruction(np.clip(level, 0, _MOST_JOINED), priors.cortex)
    normal += P.spot_surroundings * background(level, priors)
    height = (np.maximum(level, 0) + 2 * priors.mean(level, P.spot_width)) / 3
    height -= P.spot_rim * np.exp(-priors.depth / P.rim) * np.maximum(level, 0)
    return np.minimum(height - normal - P.spot_threshold, 3 * (level - P.spot_least))


def _fluid_like_spots(level: np.ndarray, fluid: float, priors: AtlasPriors) -> np.ndarray:
    """In T2 a spot is part of the way to fluid, as the edge of any sulcus or ventricle is too."""
    level = level * np.float32(min(P.t2_fluid / fluid, 1))
    spots = (
        _spots(level, -P.t2_fluid, priors)
        - P.t2_spot_threshold
        - P.t2_spot_grey * (1 - priors.white)
    )
    beside = maximum_filter(
        level > P.t2_fluid_share * min(fluid, P.t2_fluid), priors.reaches(P.cell)
    )
    return np.where(beside, NO_EVIDENCE, spots)
