"""Moving images between grids. A grid is placed by a matrix from its indices to the world."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg._base.jit import hot_kernel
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


def itk_image(array: np.ndarray, matrix: np.ndarray) -> Any:
    """`array` placed by `matrix`. ITK counts axes from the last."""
    import SimpleITK as sitk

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
    array = np.ascontiguousarray(array, np.float32)
    unmoved = np.allclose(to_source, np.eye(len(to_source)), atol=1e-4)
    if array.shape == shape and unmoved:
        return array
    # A picture is a volume of one slice.
    lead = 3 - array.ndim
    matrix, result = np.eye(4), np.empty((1,) * lead + shape, np.float32)
    matrix[lead:, lead:] = to_source
    source = array.reshape((1,) * lead + array.shape)
    slices = max(_PIXELS_AT_ONCE // result[0].size, 1)
    for start in range(0, len(result), slices):
        progress.check()
        _resample(source, matrix, float(fill), start, min(start + slices, len(result)), result)
    return result.reshape(shape)


@hot_kernel
def _resample(
    source: np.ndarray, matrix: np.ndarray, fill: float, start: int, stop: int, result: np.ndarray
) -> None:
    for i in range(start, stop):
        for j in range(result.shape[1]):
            for k in range(result.shape[2]):
                x = matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3]
                y = matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3]
                z = matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3]
                result[i, j, k] = _value_at(source, x, y, z, fill)


@hot_kernel
def _value_at(source: np.ndarray, x: float, y: float, z: float, fill: float) -> float:
    n, m, o = source.shape
    if not (-0.5 <= x < n - 0.5 and -0.5 <= y < m - 0.5 and -0.5 <= z < o - 0.5):
        return fill
    return interpolate(source, x, y, z)


@hot_kernel
def interpolate(source: np.ndarray, x: float, y: float, z: float) -> float:
    """The trilinear value at an index; beyond the volume, that at its edge."""
    n, m, o = source.shape
    x0, x1, p = _neighbours(x, n)
    y0, y1, q = _neighbours(y, m)
    z0, z1, r = _neighbours(z, o)
    return _mix(
        _mix(
            _mix(source[x0, y0, z0], source[x0, y0, z1], r),
            _mix(source[x0, y1, z0], source[x0, y1, z1], r),
            q,
        ),
        _mix(
            _mix(source[x1, y0, z0], source[x1, y0, z1], r),
            _mix(source[x1, y1, z0], source[x1, y1, z1], r),
            q,
        ),
        p,
    )


@hot_kernel
def _neighbours(place: float, count: int) -> tuple[np.uint32, np.uint32, float]:
    place = min(max(place, 0.0), count - 1.0)
    return np.uint32(place), np.uint32(min(int(place) + 1, count - 1)), place - int(place)


@hot_kernel
def _mix(first: float, second: float, share: float) -> float:
    return first + share * (second - first)
