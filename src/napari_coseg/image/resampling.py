"""Moving images between grids. A grid is placed by a matrix from its indices to the world."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from napari_coseg._base.progress import Progress

_PIXELS_AT_ONCE = 1_000_000


def grid_matrix(spacing: Sequence[float], origin: Sequence[float] | np.ndarray) -> np.ndarray:
    matrix = np.diag([*spacing, 1.0])
    matrix[:-1, -1] = origin
    return matrix


def box_matrix(box: Sequence[slice]) -> np.ndarray:
    """From the indices of a crop to those of the whole."""
    return grid_matrix([1.0] * len(box), [span.start for span in box])


def as_4x4(matrix: np.ndarray) -> np.ndarray:
    """A 2D matrix gets a third index, which it leaves alone."""
    full, kept = np.eye(4), [*range(len(matrix) - 1), 3]
    full[np.ix_(kept, kept)] = matrix
    return full


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points`, shaped `(..., ndim)`, through `matrix`."""
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]


def itk_image(array: np.ndarray, matrix: np.ndarray) -> sitk.Image:
    """`array` placed by `matrix`. ITK counts axes from the last."""
    image = sitk.GetImageFromArray(array, isVector=False)
    columns = matrix[:-1, -2::-1]
    spacing = np.linalg.norm(columns, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((columns / spacing).ravel().tolist())
    image.SetOrigin(matrix[:-1, -1].tolist())
    return image


def resample(
    array: np.ndarray,
    to_source: np.ndarray,
    shape: tuple[int, ...],
    fill: float,
    progress: Progress,
) -> np.ndarray:
    """`array` on a grid of `shape`, whose indices `to_source` takes to those of `array`.

    Interpolation is linear and the result float32, with `fill` where `array` does not reach.
    """
    array = array.astype(np.float32, copy=False)
    if array.shape == shape and np.allclose(to_source, np.eye(len(to_source)), atol=1e-4):
        return array
    source = itk_image(array, np.linalg.inv(to_source))
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(1)
    resampler.SetDefaultPixelValue(float(fill))
    resampler.SetOutputSpacing([1.0] * array.ndim)
    resampler.SetOutputDirection(np.eye(array.ndim)[:, ::-1].ravel().tolist())
    result = np.empty(shape, np.float32)
    rows = max(_PIXELS_AT_ONCE // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], rows):
        progress.check()
        slab = result[start : start + rows]
        resampler.SetSize(slab.shape[::-1])
        resampler.SetOutputOrigin([float(start)] + [0.0] * (array.ndim - 1))
        slab[...] = sitk.GetArrayFromImage(resampler.Execute(source))
    return result
