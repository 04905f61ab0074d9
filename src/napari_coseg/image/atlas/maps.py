"""The packaged atlas: the right half of the symmetric ICBM152 2009a brain, at 2 mm."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_coseg._base.jit import hot_kernel

FILE = Path(__file__).with_name("icbm152.npz")
STEP = 2.0
CORNER = np.array([0.0, -136.0, -100.0])  # MNI millimetres: right, anterior, superior
SHAPE = (51, 121, 107)
QUANTUM = {"t1": 1 / 120, "grey": 1 / 60, "white": 1 / 60, "depth": 0.5}
CENTRE = np.array([0.0, -22.0, 10.0])  # of the brain's mass


@functools.cache
def atlas_map(name: str) -> np.ndarray:
    """One map, as float32 on the atlas's grid.

    "grey", "white" and "fluid" are shares that add up to "brain"; "t1" runs from 0 to 1; "depth"
    is in millimetres below the brain's surface, and negative outside.
    """
    if name == "brain":
        return np.clip(0.5 + atlas_map("depth") / STEP, 0, 1)
    if name == "fluid":
        return np.maximum(atlas_map("brain") - atlas_map("grey") - atlas_map("white"), 0)
    with np.load(FILE) as stored:
        return stored[name] * np.float32(QUANTUM[name])


def look_up(name: str, places: np.ndarray) -> np.ndarray:
    """A map at `places`, which are MNI millimetres shaped `(3, n)`."""
    found = np.empty(places.shape[1], np.float32)
    _look_up(atlas_map(name), places, found)
    return found


def resample(name: str, to_atlas: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A map on a 3D array of `shape`, whose indices `to_atlas` takes to MNI millimetres."""
    found = np.empty(shape, np.float32)
    _resample(atlas_map(name), np.ascontiguousarray(to_atlas, float), found)
    return found


@hot_kernel
def _look_up(half: np.ndarray, places: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(found)):
        found[i] = _interpolate(half, places[0, i], places[1, i], places[2, i])


@hot_kernel
def _resample(half: np.ndarray, matrix: np.ndarray, found: np.ndarray) -> None:
    for i in range(found.shape[0]):
        for j in range(found.shape[1]):
            for k in range(found.shape[2]):
                x = matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3]
                y = matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3]
                z = matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3]
                found[i, j, k] = _interpolate(half, x, y, z)


@hot_kernel
def _interpolate(half: np.ndarray, x: float, y: float, z: float) -> float:
    x = min(abs(x) / STEP, SHAPE[0] - 1.001)
    y = min(max((y - CORNER[1]) / STEP, 0.0), SHAPE[1] - 1.001)
    z = min(max((z - CORNER[2]) / STEP, 0.0), SHAPE[2] - 1.001)
    i, j, k, one = np.uint32(x), np.uint32(y), np.uint32(z), np.uint32(1)
    a, b, c = x - i, y - j, z - k
    near = _between(half, i, j, k, c) * (1 - b) + _between(half, i, j + one, k, c) * b
    far = _between(half, i + one, j, k, c) * (1 - b) + _between(half, i + one, j + one, k, c) * b
    return near + a * (far - near)


@hot_kernel
def _between(half: np.ndarray, i: int, j: int, k: int, share: float) -> float:
    return half[i, j, k] + share * (half[i, j, k + np.uint32(1)] - half[i, j, k])
