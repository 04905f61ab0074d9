"""Where the atlas lies in a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.image.atlas import maps
from napari_coseg.image.resampling import interpolate


class DisplacementField(NamedTuple):
    """Smooth `shifts` in MNI millimetres, `(3, *cells)`. `to_cells` leads there from an index."""

    shifts: np.ndarray
    to_cells: np.ndarray


_NO_DISPLACEMENT = DisplacementField(np.zeros((3, 2, 2, 2), np.float32), np.eye(4))


@dataclass(frozen=True, eq=False)
class AtlasFit:
    """`to_atlas` is 4×4, from an index of the fitted array to MNI millimetres.

    The atlas is symmetric about x = 0, so the sign of x does not tell left from right. `places`
    and `sample` add the `displacement` of the deformable registration. `correlation` is that of
    the scan's detail with the affinely placed atlas's.
    """

    to_atlas: np.ndarray
    displacement: DisplacementField | None = None
    correlation: float = 1.0

    @property
    def mirror(self) -> np.ndarray:
        """4×4, from an index to that of the same place on the other side of the brain."""
        return np.linalg.solve(self.to_atlas, np.diag([-1.0, 1, 1, 1]) @ self.to_atlas)

    def on(self, to_index: np.ndarray) -> AtlasFit:
        """The fit for a lattice, box or slice, whose indices `to_index` (4×4) takes to ours."""
        displacement = self.displacement and DisplacementField(
            self.displacement.shifts, self.displacement.to_cells @ to_index
        )
        return AtlasFit(self.to_atlas @ to_index, displacement, self.correlation)

    def places(self, shape: Sequence[int]) -> np.ndarray:
        """MNI millimetres, `(3, *shape)`. A 2D array is the plane `[:, :, 0]`."""
        places = np.empty((3, *shape, 1)[:4], np.float32)
        shifts, to_cells = self.displacement or _NO_DISPLACEMENT
        _place(np.array([self.to_atlas, to_cells], float), shifts, places)
        return places.reshape(3, *shape)

    def sample(self, name: str, shape: Sequence[int]) -> np.ndarray:
        """A map of `maps.atlas_map` on an array of `shape`."""
        return maps.look_up(name, self.places(shape))


@hot_kernel
def _place(matrices: np.ndarray, shifts: np.ndarray, places: np.ndarray) -> None:
    to_atlas, to_cells = matrices[0], matrices[1]
    for i in range(places.shape[1]):
        for j in range(places.shape[2]):
            for k in range(places.shape[3]):
                x, y, z = (
                    _row(to_cells, 0, i, j, k),
                    _row(to_cells, 1, i, j, k),
                    _row(to_cells, 2, i, j, k),
                )
                for axis in range(3):
                    shift = interpolate(shifts[axis], x, y, z)
                    places[axis, i, j, k] = _row(to_atlas, axis, i, j, k) + shift


@hot_kernel
def _row(matrix: np.ndarray, row: int, i: int, j: int, k: int) -> float:
    return matrix[row, 0] * i + matrix[row, 1] * j + matrix[row, 2] * k + matrix[row, 3]
