"""Tissue probability maps of a head: the atlas's brain, in a drawn skull and neck.

No brightness is assumed for any class, so a stripped brain is a head whose skull looks like air.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from napari_coseg.image.atlas import maps

WHITE, GREY, FLUID, LINING, BONE, SCALP, FACE, AIR = range(8)
CLASSES = 8
_LINING, _BONE, _SCALP = 3.0, 10.0, 17.5  # millimetres from the brain at which each ends
_ANYWHERE = 0.002  # the prior of a class where the atlas has none


class TissuePriors(NamedTuple):
    """Each class's probability, shaped `(right, anterior, superior, class)`, `step` mm apart."""

    shares: np.ndarray
    step: float


@functools.cache
def tissue_priors(blur: float) -> TissuePriors:
    """The maps, smoothed by a Gaussian of `blur` millimetres."""
    if not blur:
        return TissuePriors(np.ascontiguousarray(_drawn_head(), np.float32), maps.STEP)
    step, modes = 2 * maps.STEP, ("mirror", "nearest", "nearest")
    halved = tissue_priors(0.0).shares[::2, ::2, ::2]
    shares = ndimage.gaussian_filter(halved, blur / step, mode=modes, axes=(0, 1, 2))
    return TissuePriors(shares, step)


def _drawn_head() -> np.ndarray:
    lines = (np.arange(n) * maps.STEP + start for n, start in zip(maps.SHAPE, maps.CORNER))
    x, y, z = np.ix_(*(line.astype(np.float32) for line in lines))
    away = -maps.atlas_map("depth")
    beyond_brain = 1 - maps.atlas_map("brain")
    beyond_lining = beyond_brain * special.expit((away - _LINING) / 0.8)
    beyond_bone = beyond_lining * special.expit((away - _BONE) / 1.3)
    beyond_scalp = beyond_bone * special.expit((away - _SCALP) / 1.8)
    # The vault ends at a plane through the brow and the nape. Below it heads differ too much.
    low = special.expit((0.2 * y - 20 - z) / 6)
    within = special.expit((1 - np.hypot(x / 82, (y + 8) / 104)) / 0.05)
    face = low * (0.1 + 0.8 * within)

    shares = np.empty((CLASSES, *maps.SHAPE), np.float32)
    shares[:LINING] = [maps.atlas_map(name) for name in ("white", "grey", "fluid")]
    shares[LINING] = beyond_brain - beyond_lining
    shares[BONE] = (beyond_lining - beyond_bone) * (1 - 0.5 * low)
    shares[SCALP] = (beyond_bone - beyond_scalp) * (1 - low)
    shares[AIR] = beyond_scalp * (1 - face)
    shares[FACE] = np.maximum(beyond_brain - shares[[LINING, BONE, SCALP, AIR]].sum(0), 0)
    shares += _ANYWHERE
    return np.moveaxis(shares / shares.sum(0), 0, -1)
