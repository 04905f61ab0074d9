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
from napari_coseg.coseg.differences.heads.levels import Scale
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.place import BrainPlace, Place
from napari_coseg.image.filters import maximum_filter, reconstruction

NO_EVIDENCE = -8.0
_THICK_RANGE = (-1.5, 4.0)  # levels, so that neither a sulcus nor a vessel outweighs its region
_MODERATE = (-1.0, 1.5)
_USUAL_CORTEX = 1.8
_MOST_JOINED = 3.0


# "fluid" is more of it than the atlas has, on one side or both. A "margin" lies around a mass.
Kind = Literal["spot", "mass", "fluid", "margin"]


class Cue(NamedTuple):
    """One way to be abnormal."""

    channel: int
    sign: int
    kind: Kind


Evidence = dict[Cue, np.ndarray]


def own_ventricles(levels: np.ndarray, scales: Sequence[Scale], place: BrainPlace) -> np.ndarray:
    """From 0 to 1: the fluid that is joined to the atlas's ventricles, however wide it is."""
    best = int(np.argmax([abs(scale.fluid) for scale in scales]))
    fluid = (levels[best] / scales[best].fluid > 0.55) & (place.depth > 2.5 * P.rim)
    steps = round(P.ventricle_reach / np.median(place.lattice.spacing))
    joined = ndimage.binary_dilation(place.ventricles & fluid, iterations=steps, mask=fluid)
    return place.lattice.blur(joined, 2.5)


def asymmetry(level: np.ndarray, place: BrainPlace) -> np.ndarray:
    """How much higher a channel's moderate levels are around here than on the other side."""
    near = place.mean(np.clip(level, -2, 2), 2.5)
    return (near - place.mirrored(near)) * (place.other_side >= 0)


def surroundings(level: np.ndarray, place: Place) -> np.ndarray:
    """The broad level of the tissue around, which neither lesions nor fluid move far."""
    return place.mean(np.clip(level, *_MODERATE), P.surroundings_width)


def evidence_of(
    levels: np.ndarray,
    scales: Sequence[Scale],
    ventricles: np.ndarray,
    place: BrainPlace,
    progress: Progress,
) -> Evidence:
    evidence = {}
    for channel, scale in enumerate(scales):
        for sign in (1, -1):
            progress.check()
            level, unlike = sign * levels[channel], sign != scale.lesion_sign
            thick = _thick(level, place)
            mass = _lopsided(thick, place) - P.mass_threshold
            if sign * scale.fluid > 0:
                mass -= P.mass_like_fluid
                if sign < 0:
                    widened = thick * np.minimum(2 * place.white, 1) - 2 * P.mass_threshold
                    evidence[Cue(channel, sign, "fluid")] = P.mass_gain * np.maximum(mass, widened)
                elif not unlike:
                    evidence[Cue(channel, sign, "spot")] = _wet_spots(level, scale.fluid, place)
                mass -= P.mass_in_ventricles * ventricles
                mass -= P.mass_unlike_lesions * unlike
            else:
                spots = _spots(level, sign * scale.fluid, place)
                if unlike:  # as bone, fat and blood vessels are, which lie outside solid tissue
                    outside = (1 - place.tissue) * np.clip(level, 0, P.brightest)
                    spots -= P.spot_unlike_lesions + P.spot_off_tissue * outside
                evidence[Cue(channel, sign, "spot")] = spots
            evidence[Cue(channel, sign, "mass")] = P.mass_gain * mass
    for each in evidence.values():
        each[~place.mask] = NO_EVIDENCE
    return evidence


def _thick(level: np.ndarray, place: BrainPlace) -> np.ndarray:
    """The level that is left when thin things, such as sulci and vessels, are worn away."""
    worn = -maximum_filter(-np.clip(level, *_THICK_RANGE), place.reaches(P.cell))
    return place.mean(worn, P.context_width)


def _lopsided(thick: np.ndarray, place: BrainPlace) -> np.ndarray:
    other = place.mirrored(maximum_filter(thick, place.reaches(P.cell)))
    excess = thick - np.maximum(
        P.mass_mirror * other, np.maximum(other, -0.3)
    )  # a dark mass does not make the other side bright
    gaps = abs(thick - place.mirrored(thick))[place.tissue > 0.6]
    unevenness = np.percentile(gaps[::3], 60) - P.usual_asymmetry if gaps.size else 0.0
    return excess - P.mass_off_tissue * (1 - place.tissue) - np.float32(max(unevenness, 0))


def _spots(level: np.ndarray, fluid: float, place: BrainPlace) -> np.ndarray:
    """What normally stands out, such as cortex and the ventricles' lining, is on both sides."""
    wet = place.lattice.blur((level < 0.4 * fluid) | ~place.mask, 2.5)
    level = np.clip(level, -3, P.brightest)
    near, far = (maximum_filter(level, place.reaches(reach)) for reach in P.spot_mirror_reaches)
    other = place.mirrored((near + far) / 2, _USUAL_CORTEX)
    normal = np.maximum(other, 0) * (P.spot_grey * (1 - place.white) + P.spot_wet * np.sqrt(wet))
    # Cortex is one connected sheet, so a patch of it never stands far above the rest.
    normal += P.spot_joined * reconstruction(np.clip(level, 0, _MOST_JOINED), place.cortex)
    normal += P.spot_surroundings * surroundings(level, place)
    height = (np.maximum(level, 0) + 2 * place.mean(level, P.spot_width)) / 3
    height -= P.spot_rim * np.exp(-place.depth / P.rim) * np.maximum(level, 0)
    return np.minimum(height - normal - P.spot_threshold, 3 * (level - P.spot_least))


def _wet_spots(level: np.ndarray, fluid: float, place: BrainPlace) -> np.ndarray:
    """In T2 a spot is part of the way to fluid, as the edge of any sulcus or ventricle is too."""
    level = level * np.float32(min(P.wet_fluid / fluid, 1))
    spots = _spots(level, -P.wet_fluid, place) - P.wet_doubt - P.wet_grey * (1 - place.white)
    beside = maximum_filter(level > P.wet_share * min(fluid, P.wet_fluid), place.reaches(P.cell))
    return np.where(beside, NO_EVIDENCE, spots)
