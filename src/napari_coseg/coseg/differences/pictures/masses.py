"""Plain masses, darker or brighter than all that surrounds them: deep basins of brightness.

Each place in one has a twin in any shadow or glare, so only the whole is new: no normal picture has
a basin so wide and so deep.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from scipy import ndimage
from skimage import morphology

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.cells import Cells
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.image.features import smooth


def mass_novelty(cells: Cells, others: Sequence[Cells], progress: Progress) -> np.ndarray:
    """For each cell in a mass, its depth over the most that is normal. Elsewhere 0."""
    found = np.zeros(cells.mask.shape, np.float32)
    levels = [each.features[:, 0] for each in (cells, *others)]
    spread = max(np.abs(each - np.median(each)).mean() for each in levels)
    for sign, (narrower, radius) in product((1, -1), pairwise(P.mass_radii)):
        progress.check()
        depths, limit = _depths(cells, sign, radius), P.least_mass * spread
        if depths.max() <= limit:
            continue
        # Narrower ones count, so that a normal thing of a slightly larger size is no mass.
        limit += P.mass_margin * max(_depths(each, sign, narrower).max() for each in others)
        basins, _ = ndimage.label(depths > 0)
        for basin in np.unique(basins[depths > limit]):
            depth = depths[basins == basin].max()
            mass = (basins == basin) & (depths > P.mass_shore * depth)
            level, roughness = np.median(cells.features[mass[cells.mask]][:, [0, -1]], axis=0)
            alike = max(np.mean(abs(each - level) < 0.15 * depth) for each in levels[1:])
            if alike < P.background_share and roughness <= 1.25 * np.median(cells.features[:, -1]):
                found[mass] = np.maximum(found[mass], depth / limit)
    return found


def _depths(cells: Cells, sign: int, radius: int) -> np.ndarray:
    """The depth of the basins that are `radius` cells or more to each side.

    A closing removes narrower ones, and reconstruction by erosion from the sides fills the rest.
    Shading and shadows reach the sides, so they have no depth.
    """
    brightness, radii = sign * cells.features[:, 0], radius / np.array(cells.spacing)
    ground = smooth(cells.on_grid(brightness, np.median(brightness)), (radii / 4).tolist())
    ground = ndimage.grey_closing(ground, 2 * radii.round().astype(int) + 1, mode="nearest")
    inland = cells.mask.copy()
    inland[..., [0, -1]] = inland[..., [0, -1], :] = False  # a mass may run through a whole stack
    flood = np.where(inland, ground.max(), ground)
    return morphology.reconstruction(flood, ground, "erosion") - ground
