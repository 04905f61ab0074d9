"""Spatial priors on a scan's lattice, from the atlas and the scan's own mask."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.image import shapes
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.sampling import Lattice, nearest_pixels

_DEEP = 12.0  # millimetres, beyond which depth tells no more


@dataclass(frozen=True, eq=False)
class Cells:
    """A scan's `mask` on a `lattice`."""

    lattice: Lattice
    mask: np.ndarray
    _weights: dict[float, np.ndarray] = field(default_factory=dict, kw_only=True, repr=False)

    def mean(self, image: np.ndarray, width: float) -> np.ndarray:
        """A Gaussian mean over the mask."""
        if width not in self._weights:
            self._weights[width] = self.mask / np.maximum(self.lattice.blur(self.mask, width), 1e-6)
        return self.lattice.blur(image * self.mask, width) * self._weights[width]

    def reaches(self, length: float) -> list[int]:
        """A length in cells along each axis: one or more, but not across thick slices."""
        spacing = self.lattice.spacing
        return [max(int(length / step + 0.3), int(step < 1.3 * min(spacing))) for step in spacing]

    @property
    def cell_size(self) -> float:
        return math.prod(self.lattice.spacing)


@dataclass(frozen=True, eq=False)
class AtlasPriors(Cells):
    """`white` is blurred for the fit's errors. The three masks are where the atlas is sure.

    `atlas_depth` and `lateral` are millimetres from the atlas's surface and from its midline, and
    `depth` from the mask's outline. `tissue` is the affine fit's share of grey and white matter.
    """

    depth: np.ndarray
    tissue: np.ndarray
    atlas: AtlasFit
    white: np.ndarray
    fluid: np.ndarray
    atlas_depth: np.ndarray
    lateral: np.ndarray
    solid: np.ndarray
    cortex: np.ndarray
    ventricles: np.ndarray
    other_side: np.ndarray

    def atlas_height(self, cells: np.ndarray) -> np.ndarray:
        """MNI z at flat indices, up to the ventricles: artefacts gather at the skull's base."""
        row = self.atlas.to_atlas[2]
        return np.minimum(
            row[: self.mask.ndim] @ np.unravel_index(cells, self.mask.shape) + row[3], 0
        )

    def mirrored(self, image: np.ndarray, missing: np.ndarray | float = 0) -> np.ndarray:
        """The values on the brain's other side, and `missing` where that is not in the mask."""
        return np.where(self.other_side < 0, missing, image.take(self.other_side))


def spatial_priors(lattice: Lattice, mask: np.ndarray, atlas: AtlasFit) -> AtlasPriors:
    """`mask` and `atlas` are on the lattice."""
    inner = (slice(1, -1),) * mask.ndim  # a brain's end slices are as doubtful as its surface
    depth = np.minimum(shapes.depth(np.pad(mask, 1), lattice.spacing, _DEEP)[inner], _DEEP)
    places = atlas.places(mask.shape).reshape(3, -1).compress(mask.ravel(), axis=1)
    grey, white, below, affine, lateral = np.zeros((5, *mask.shape), np.float32)
    grey[mask], white[mask], below[mask] = (look_up(n, places) for n in ("grey", "white", "depth"))
    lateral[mask] = abs(places[0])
    # The deformation can draw the ventricles over a large lesion, which the affine fit cannot.
    places = (
        AtlasFit(atlas.to_atlas).places(mask.shape).reshape(3, -1).compress(mask.ravel(), axis=1)
    )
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
        fluid=1 - solid,
        atlas_depth=below,
        lateral=lateral,
        solid=(solid > 0.7) & (depth > P.rim),
        cortex=(grey > 0.6) & (below < _DEEP) | (below < P.rim),
        ventricles=mask & (np.maximum(solid, affine) < 0.4) & (below > 1.5 * _DEEP),
        other_side=other_side,
    )
