"""Recognising Hounsfield units, and the soft tissue in them."""

from __future__ import annotations

import numpy as np

from napari_coseg.image import shapes
from napari_coseg.image.sampling import Lattice, thumbnail
from napari_coseg.image.shapes import Spacing

# From below fat to above fresh blood and most contrast-enhanced tissue.
_SOFT = (-200.0, 200.0)


def is_ct(image: np.ndarray) -> bool:
    """Whether `image` holds air or lung near -1000 and far more water-like than lighter matter."""
    values = thumbnail(image)
    air = np.mean((values > -1100) & (values < -700))
    between = np.mean((values > -600) & (values < -300))
    soft = np.mean((values > -150) & (values < 150) & (values != 0))
    return bool(air > max(0.02, 1.5 * between) and soft > max(0.005, 0.5 * between))


def soft_tissue_mask(image: np.ndarray, spacing: Spacing, unit: str) -> np.ndarray:
    """The body without air, padding, table and bone; in a head, what the skull encloses."""
    if unit != "mm":  # a field of view that fits a head
        scale = 250 / max(n * step for n, step in zip(image.shape, spacing))
        spacing = tuple(step * scale for step in spacing)
    soft = (image > _SOFT[0]) & (image < _SOFT[1])
    grid = Lattice(image.shape, spacing, 2.0)
    steps = grid.spacing
    # The rim of a table or of a bone passes through soft values, but only thinly.
    solid = grid.shrink(soft) > 0.8999
    thickness = shapes.depth(solid, steps, 6.0)
    cranial = _cranial_cavity(grid.shrink(image >= _SOFT[1]) > 0.2499, thickness, steps)
    if cranial is not None:
        return soft & grid.expand_mask(solid & cranial)
    core = shapes.main_parts(thickness > 3.0, 0.02)
    return soft & grid.expand_mask(shapes.grown(core, steps, 6.0))


def _cranial_cavity(bone: np.ndarray, thickness: np.ndarray, steps: Spacing) -> np.ndarray | None:
    """The largest body of soft tissue and its margin, if bone makes up most of that margin."""
    radius = 6.0  # wider than the skull's openings, the spinal canal's apart
    core = shapes.main_parts(thickness > radius)
    if not core.any():
        return None
    distance = shapes.depth(~core, steps, radius + 5.0)
    wall = (distance <= radius + 5.0) & (thickness == 0)
    if not wall.any() or np.mean(bone[wall]) < 0.7 or core.sum() < 0.2 * np.sum(thickness > 0):
        return None
    return distance <= radius + 4.0
