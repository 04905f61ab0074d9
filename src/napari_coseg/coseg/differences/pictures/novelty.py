"""How new each place of a picture is to the other pictures: 0 if ordinary, and 1 at the limit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.learned import token_novelty
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.survey import Surveyed
from napari_coseg.coseg.differences.pictures.texture import Normal
from napari_coseg.image.features import smooth
from napari_coseg.image.filters import blur
from napari_coseg.image.tokens import at_pixels


def novelty(picture: Surveyed, others: Sequence[Surveyed], progress: Progress) -> np.ndarray:
    """For each cell."""
    texture = picture.texture
    by_texture = _unlike(picture, others, progress)
    if not picture.tokens:
        return by_texture
    grid = picture.tokens[0]
    normal = [each[other.inside(each)] for other in others for each in other.tokens]
    learned = token_novelty(grid, picture.inside(grid), normal, progress)
    learned = texture.lattice.shrink(at_pixels(learned, texture.sketch.mask.shape))
    return P.texture_share * by_texture + P.token_share * learned


def _unlike(picture: Surveyed, others: Sequence[Surveyed], progress: Progress) -> np.ndarray:
    """By the distance to the most similar normal cell, beyond the usual one."""
    texture = picture.texture
    distances = Normal([other.cells for other in others]).novelty(picture.cells, progress)
    distances -= min(np.median(distances), P.most_usual)
    widths = [P.texture_blur * min(texture.lattice.spacing) / s for s in texture.lattice.spacing]
    # At the rim, features are partly made of a mirror image, which no picture has shown.
    covered = blur(texture.mask, [*[0] * (len(widths) - 2), *np.multiply(widths[-2:], P.rim)])
    trust = np.clip(2 * covered / covered.max() - 1, 0, 1) ** 2
    return smooth(texture.on_cells(distances), widths) * trust / P.texture_limit
