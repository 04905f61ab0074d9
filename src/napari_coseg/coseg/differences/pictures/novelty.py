"""Nearest-neighbour novelty of each cell, as in PatchCore: 0 if ordinary, and 1 at the limit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from skimage import feature

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.cells import Resized, resize
from napari_coseg.coseg.differences.pictures.features import PictureFeatures
from napari_coseg.coseg.differences.pictures.masses import mass_novelty
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.image.features import smooth
from napari_coseg.image.filters import blur
from napari_coseg.image.tokens import at_pixels


def novelty(
    picture: PictureFeatures, others: Sequence[PictureFeatures], progress: Progress
) -> np.ndarray:
    """On the picture's lattice."""
    if any(_is_crop(picture.cells.resized, other.cells.resized) for other in others):
        return np.zeros(picture.cells.mask.shape)
    found = _by_texture(picture, others)
    progress.check()
    if picture.tokens:  # tokens see far enough to know a mass from a shadow
        learned = _by_tokens(picture, others, progress)
        found = P.texture_share * found + (1 - P.texture_share) * learned
    else:
        masses = mass_novelty(picture.cells, [other.cells for other in others], progress)
        found = np.where(masses > 0, np.maximum(found, masses), found)
    return found


def _by_texture(picture: PictureFeatures, others: Sequence[PictureFeatures]) -> np.ndarray:
    """The distance to the nearest normal cell, over that cell's own distance to its neighbours.

    Plain background lies close together and detail far apart, so no one distance suits both.
    """
    cells, bank = picture.cells, np.concatenate([other.vectors for other in others])
    tree = KDTree(bank, balanced_tree=False)
    distances, nearest = tree.query(picture.vectors, eps=1)
    used, places = np.unique(nearest, return_inverse=True)
    distances /= tree.query(bank[used], [min(P.neighbours, len(bank))], eps=1)[0][places, 0] + 0.5
    distances -= min(np.median(distances), P.most_usual)
    widths = [1 / step for step in cells.spacing]
    # At the rim, features are partly made of a mirror image, which no picture has shown.
    covered = blur(cells.mask, [*[0] * (len(widths) - 2), *np.multiply(widths[-2:], 1.5)])
    trust = np.clip(2 * covered / covered.max() - 1, 0, 1) ** 2
    return smooth(cells.on_grid(distances), widths) * trust / P.texture_limit


def _by_tokens(
    picture: PictureFeatures, others: Sequence[PictureFeatures], progress: Progress
) -> np.ndarray:
    """The cosine distance to the nearest normal token, beyond the picture's median one."""

    def inside(each: PictureFeatures, grid: np.ndarray) -> np.ndarray:
        share = resize(each.cells.resized.mask, grid.shape[:-1])
        return share >= 0.5 * share.max()

    bank = np.concatenate([grid[inside(other, grid)] for other in others for grid in other.tokens])
    tokens, bank = picture.tokens[0], bank[:: len(bank) // P.most_tokens + 1]
    distances = np.empty(tokens.shape[:-1], np.float32)
    for row in np.ndindex(tokens.shape[:-2]):
        progress.check()
        distances[row] = 1 - (tokens[row] @ bank.T).max(axis=1)
    usual = np.median(distances[inside(picture, tokens)])
    found = (distances - usual) / (P.token_limit + P.token_limit_rise * usual)
    return picture.cells.lattice.shrink(at_pixels(found, picture.cells.resized.mask.shape))


def _is_crop(part: Resized, whole: Resized) -> bool:
    """A crop's features differ near its sides, and its tokens everywhere, though nothing is new."""
    if part.mask.shape == whole.mask.shape or any(np.greater(part.mask.shape, whole.mask.shape)):
        return False
    planes = (each.values.mean(axis=0, dtype=np.float64) for each in (whole, part))
    return bool(feature.match_template(*planes).max() > 1 - 1e-4)
