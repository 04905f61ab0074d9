"""Patient coordinates as ITK has them. It counts towards left and posterior, unlike NIfTI."""

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def squared(affine: np.ndarray, slice_axis: int) -> np.ndarray:
    """With the slices stacked along their normal: where ITK puts a series with gantry tilt."""
    step = affine[:3, slice_axis]
    normal = np.cross(*np.delete(affine[:3, :3], slice_axis, axis=1).T)
    straight = affine.copy()
    length = np.copysign(np.linalg.norm(step), normal @ step)
    straight[:3, slice_axis] = normal / np.linalg.norm(normal) * length
    return straight


def itk_default(spacing: tuple[float, ...], columns_first: bool) -> np.ndarray:
    """The affine that ITK gives a file that has none. `columns_first` is as in `Header`."""
    count = len(spacing)
    order = [*range(count)[:: -1 if columns_first else 1], *range(count, 4)]
    return LPS_TO_RAS[:, order] * [*spacing, *[1.0] * (4 - count)]
