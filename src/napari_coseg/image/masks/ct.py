"""Recognising Hounsfield units, and the soft tissue in them."""

from __future__ import annotations

import numpy as np

from napari_coseg.image import shapes
from napari_coseg.image.sampling import Lattice, thumbnail
from napari_coseg.image.shapes import Spacing

_SOFT = 200.0  # either side of water: from below fat to above fresh blood and most enhancement
DENSEST = 110.0  # beyond blood; what lies between this and bone is mostly partial volume
_WINDOW = (-30.0, DENSEST)
_CELLS = 128


def is_ct(image: np.ndarray) -> bool:
    """Whether `image` holds air or lung near -1000 and far more water-like than lighter matter."""
    values = thumbnail(image)
    air = np.mean((values > -1100) & (values < -700))
    between = np.mean((values > -600) & (values < -300))
    soft = np.mean((values > -150) & (values < 150) & (values != 0))
    return bool(air > max(0.02, 1.5 * between) and soft > max(0.005, 0.5 * between))


def soft_tissue(image: np.ndarray) -> np.ndarray:
    """Neither air nor bone."""
    return abs(image) < _SOFT


def brain_window(image: np.ndarray) -> tuple[np.ndarray, float]:
    """`image` in a brain window with bone as dark as air, as it is in MRI; and that air's value."""
    return np.where(image < _SOFT, np.clip(image, *_WINDOW), np.float32(_WINDOW[0])), _WINDOW[0]


def wide_window(image: np.ndarray) -> np.ndarray:
    """With fat black, bone white, and brain and blood between them."""
    return np.clip(image, _WINDOW[0] / 2, _SOFT)


def body_mask(image: np.ndarray, spacing: Spacing) -> np.ndarray | None:
    """The soft tissue, opened: the rim of a table or a bone passes through its values thinly."""
    soft = soft_tissue(image)
    grid = Lattice(image.shape, spacing, max(np.multiply(image.shape, spacing)) / _CELLS)
    radius = 2 * min(grid.spacing)
    core = shapes.main_parts(~shapes.grown(grid.shrink(soft) < 0.9, grid.spacing, radius), 0.02)
    mask = soft & grid.expand_mask(shapes.grown(core, grid.spacing, 2 * radius))
    return mask if mask.any() else None
