"""Plain masses, darker or brighter than all that surrounds them.

Each place in one has a twin in any shadow or glare, so only the whole is new: no normal picture has
a hollow so wide and so deep.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from scipy import ndimage
from skimage import morphology

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Texture
from napari_coseg.image.features import smooth


def mass_novelty(texture: Texture, others: Sequence[Texture], progress: Progress) -> np.ndarray:
    """For each cell in a mass, its depth over the most that is normal. Elsewhere 0."""
    found = np.zeros(texture.mask.shape, np.float32)
    spread = max(_spread(each) for each in (texture, *others))
    for sign, (narrower, radius) in product((1, -1), pairwise(P.mass_radii)):
        progress.check()
        depths, limit = _depths(texture, sign, radius), P.least_mass * spread
        if depths.max() <= limit:
            continue
        # Narrower ones count, so that a normal thing of a slightly larger size is no mass.
        limit += P.mass_margin * max(_depths(each, sign, narrower).max() for each in others)
        hollows, _ = ndimage.label(depths > 0)
        for hollow in np.unique(hollows[depths > limit]):
            depth = depths[hollows == hollow].max()
            mass = (hollows == hollow) & (depths > P.mass_shore * depth)
            if _is_mass(texture.features[mass[texture.mask]], depth, [texture, *others]):
                found[mass] = np.maximum(found[mass], depth / limit)
    return found


def _is_mass(features: np.ndarray, depth: float, pictures: Sequence[Texture]) -> bool:
    """Whether a hollow in the first of `pictures` is plain, and not just a gap of background."""
    brightness, roughness = np.median(features[:, [0, -1]], axis=0)
    if roughness > P.mass_roughness * np.median(pictures[0].features[:, -1]):
        return False
    alike = (abs(each.features[:, 0] - brightness) < P.like_mass * depth for each in pictures[1:])
    return all(each.mean() < P.background_share for each in alike)


def _spread(texture: Texture) -> float:
    brightness = texture.features[:, 0]
    return float(np.abs(brightness - np.median(brightness)).mean())


def _depths(texture: Texture, sign: int, radius: int) -> np.ndarray:
    """How deep water would stand in the hollows that are `radius` cells or more to each side.

    It runs off at the sides of the mask, so shading and shadows hold none.
    """
    brightness = sign * texture.features[:, 0]
    radii = radius * min(texture.lattice.spacing) / np.array(texture.lattice.spacing)
    ground = smooth(texture.on_cells(brightness, np.median(brightness)), (radii / 4).tolist())
    ground = ndimage.grey_closing(ground, 2 * radii.round().astype(int) + 1, mode="nearest")
    inland = texture.mask.copy()
    inland[..., [0, -1]] = inland[..., [0, -1], :] = False  # a mass may run through a whole stack
    flood = np.where(inland, ground.max(), ground)
    return morphology.reconstruction(flood, ground, "erosion") - ground
