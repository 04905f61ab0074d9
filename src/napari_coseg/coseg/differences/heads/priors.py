"""Spatial priors on a scan's lattice: from the atlas if one fits, else only from its mask."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.image import shapes
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.sampling import Lattice, nearest_pixels

_DEEP = 12.0  # millimetres, beyond which depth tells no more


@dataclass(frozen=True, eq=False)
class SpatialPriors:
    """Arrays on `lattice`.

    Attributes
    ----------
    depth
        Below the mask's outline.
    tissue
        How surely there is solid tissue here, from 0 to 1.
    """

    lattice: Lattice
    mask: np.ndarray
    depth: np.ndarray
    tissue: np.ndarray

    def mean(self, image: np.ndarray, width: float) -> np.ndarray:
        """A Gaussian mean over the mask."""
        weight = self.lattice.blur(self.mask, width)
        total = self.lattice.blur(image * self.mask, width)
        return np.divide(total, weight, out=np.zeros_like(total), where=self.mask)

    def reaches(self, length: float) -> list[int]:
        """A length in cells along each axis: one or more, but not across thick slices."""
        spacing = self.lattice.spacing
        return [max(int(length / step + 0.3), int(step < 1.3 * min(spacing))) for step in spacing]

    @property
    def cell_size(self) -> float:
        return math.prod(self.lattice.spacing)


@dataclass(frozen=True, eq=False)
class AtlasPriors(SpatialPriors):
    """`white` is blurred for the fit's errors. The three masks are where the atlas is sure."""

    atlas: AtlasFit
    white: np.ndarray
    solid: np.ndarray
    cortex: np.ndarray
    ventricles: np.ndarray
    other_side: np.ndarray

    def mirrored(self, image: np.ndarray, missing: float = 0.0) -> np.ndarray:
        """The values on the brain's other side, and `missing` where that is not in the mask."""
        return np.append(image, image.dtype.type(missing))[self.other_side]


def spatial_priors(lattice: Lattice, mask: np.ndarray, atlas: AtlasFit | None) -> SpatialPriors:
    """`mask` and `atlas` are on the lattice."""
    if atlas is None:
        depth = np.minimum(shapes.depth(shapes.filled(mask), lattice.spacing, _DEEP), _DEEP)
        return SpatialPriors(lattice, mask, depth, 1 - np.exp(-depth / P.rim))
    inner = (slice(1, -1),) * mask.ndim  # a brain's end slices are as doubtful as its surface
    depth = np.minimum(shapes.depth(np.pad(mask, 1), lattice.spacing, _DEEP)[inner], _DEEP)
    places = atlas.places(mask.shape)[:, mask]
    grey, white, below, affine = np.zeros((4, *mask.shape), np.float32)
    grey[mask], white[mask], below[mask] = (look_up(n, places) for n in ("grey", "white", "depth"))
    # The deformation can draw the ventricles over a large lesion, which the affine fit cannot.
    places = AtlasFit(atlas.to_atlas).places(mask.shape)[:, mask]
    affine[mask] = look_up("grey", places) + look_up("white", places)
    other_side = nearest_pixels(atlas.mirror, mask.shape, mask.shape)
    other_side[~mask.ravel()[other_side]] = -1
    solid = grey + white
    return AtlasPriors(
        lattice,
        mask,
        depth,
        tissue=lattice.blur(affine * (other_side >= 0), P.context_width),
        atlas=atlas,
        white=lattice.blur(white, P.context_width),
        solid=(solid > 0.7) & (depth > P.rim),
        cortex=(grey > 0.6) & (below < _DEEP) | (below < P.rim),
        ventricles=mask & (np.maximum(solid, affine) < 0.4) & (below > 1.5 * _DEEP),
        other_side=other_side,
    )
