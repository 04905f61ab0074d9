"""Where the atlas lies in a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.image.atlas import maps


@dataclass(frozen=True, eq=False)
class AtlasFit:
    """`to_atlas` is 4×4, from an index of the fitted array to MNI millimetres.

    The atlas is symmetric about x = 0, so the sign of x does not tell left from right.
    """

    to_atlas: np.ndarray

    @property
    def mirror(self) -> np.ndarray:
        """4×4, from an index to that of the same place on the other side of the brain."""
        return np.linalg.solve(self.to_atlas, np.diag([-1.0, 1, 1, 1]) @ self.to_atlas)

    def on(self, to_index: np.ndarray) -> AtlasFit:
        """The fit for a lattice, box or slice, whose indices `to_index` (4×4) takes to ours."""
        return AtlasFit(self.to_atlas @ to_index)

    def sample(self, name: str, shape: Sequence[int]) -> np.ndarray:
        """A map of `maps.atlas_map` on an array of `shape`. A 2D array is the plane `[:, :, 0]`."""
        return maps.resample(name, self.to_atlas, (*shape, 1)[:3]).reshape(shape)
