"""The packaged atlas: the right half of the symmetric ICBM152 2009a brain, at 2 mm."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.image.resampling import interpolate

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
    """A map at `places`, which are MNI millimetres shaped `(3, ...)`."""
    found = np.empty(places.shape[1:], np.float32)
    _look_up(atlas_map(name), places.reshape(3, -1), found.reshape(-1))
    return found


@hot_kernel
def _look_up(half: np.ndarray, places: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(found)):
        x, y, z = abs(places[0, i]), places[1, i] - CORNER[1], places[2, i] - CORNER[2]
        found[i] = interpolate(half, x / STEP, y / STEP, z / STEP)
