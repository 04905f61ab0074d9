"""How new each place of a picture is to the other pictures: 0 if ordinary, and 1 at the limit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from skimage import feature

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.learned import token_novelty
from napari_coseg.coseg.differences.pictures.masses import mass_novelty
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.survey import Surveyed
from napari_coseg.coseg.differences.pictures.texture import Normal, Sketch
from napari_coseg.image.features import smooth
from napari_coseg.image.filters import blur
from napari_coseg.image.tokens import at_pixels


def novelty(picture: Surveyed, others: Sequence[Surveyed], progress: Progress) -> np.ndarray:
    """For each cell."""
    texture = picture.texture
    found = _unlike(picture, others, progress)
    if picture.tokens:
        found = P.texture_share * found + P.token_share * _by_tokens(picture, others, progress)
    else:  # tokens see far enough to know a mass from a shadow
        masses = mass_novelty(texture, [other.texture for other in others], progress)
        found = np.where(masses > 0, np.maximum(found, masses), found)
    for other in others:
        progress.check()
        if (repeated := _repeated(texture.sketch, other.texture.sketch)) is not None:
            found[texture.lattice.shrink(repeated) > 0.5] = 0
    return found


def _by_tokens(picture: Surveyed, others: Sequence[Surveyed], progress: Progress) -> np.ndarray:
    texture = picture.texture
    grid = picture.tokens[0]
    normal = [each[other.inside(each)] for other in others for each in other.tokens]
    learned = token_novelty(grid, picture.inside(grid), normal, progress)
    return texture.lattice.shrink(at_pixels(learned, texture.sketch.mask.shape))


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


def _repeated(sketch: Sketch, other: Sketch) -> np.ndarray | None:
    """If one of the two is a crop of the other, the pixels of `sketch` on which they agree.

    A crop's features differ near its sides, and its tokens everywhere, though nothing is new.
    """
    ours, theirs = (
        smooth(each.values.mean(axis=0), [1.0] * each.mask.ndim) for each in (sketch, other)
    )
    is_part = all(np.less_equal(ours.shape, theirs.shape))
    if ours.shape == theirs.shape or not (is_part or all(np.less_equal(theirs.shape, ours.shape))):
        return None
    whole, part = (theirs, ours) if is_part else (ours, theirs)
    fits = feature.match_template(whole.astype(np.float64), part)
    if fits.max() < P.crop_correlation:
        return None
    corner = np.unravel_index(fits.argmax(), fits.shape)
    box = tuple(slice(start, start + n) for start, n in zip(corner, part.shape))
    errors = smooth((whole[box] - part) ** 2, [2.0] * part.ndim)
    repeated = np.zeros(ours.shape, bool)
    repeated[() if is_part else box] = errors < (P.crop_error * part.std()) ** 2
    return repeated
