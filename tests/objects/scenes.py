"""Synthetic images with a known object."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

RED, GREEN, BLUE, YELLOW = (0.8, 0.2, 0.2), (0.2, 0.6, 0.2), (0.2, 0.3, 0.8), (0.9, 0.8, 0.1)


class Scene(NamedTuple):
    image: np.ndarray  # channels last
    strokes: np.ndarray
    truth: np.ndarray


def ball(shape, centre, radius, spacing=None):
    """`centre` is in fractions of `shape`."""
    axes = zip(np.indices(shape), centre, shape, spacing or [1] * len(shape))
    return sum(((x - c * n) * step) ** 2 for x, c, n, step in axes) <= radius**2


def scene(shape, centre, radius, colour, background, noise=0.03, spacing=None):
    truth = ball(shape, centre, radius, spacing)
    image = np.where(truth[..., None], np.atleast_1d(colour), np.atleast_1d(background))
    strokes = ball(shape, centre, radius / 3, spacing).astype(np.uint8)
    strokes[..., 2, 2:-2] = 2
    rng = np.random.default_rng([*shape, radius])
    return Scene(image + rng.normal(0, noise, image.shape), strokes, truth)


def red_discs(noise=0.03):
    """The second has twice the area, on another background."""
    return (
        scene((96, 96), (0.5, 0.45), 18, RED, GREEN, noise),
        scene((80, 120), (0.45, 0.55), 26, RED, BLUE, noise),
    )


def nuclei(seed, gain, offset):
    """Discs of uneven brightness under uneven light, with a stroke on one of them."""
    rng, shape = np.random.default_rng(seed), (160, 160)
    image, strokes = np.zeros(shape), np.zeros(shape, np.uint8)
    for centre in (np.indices((4, 4)).reshape(2, -1).T + rng.uniform(0.3, 0.7, (16, 2))) / 4:
        image[ball(shape, centre, rng.uniform(6, 10))] = rng.uniform(0.7, 1.4)
    strokes[ball(shape, centre, 3)], strokes[1] = 1, 2
    light = np.linspace(0, 0.25, shape[1]) + rng.normal(0, 0.05, shape)
    return Scene(((image + light) * gain + offset)[..., None], strokes, image > 0)


def _with_dabs(image, truth, rng):
    """Ten dabs deep in each label."""
    strokes = np.zeros(truth.shape, np.uint8)
    for label, region in ((1, truth), (2, ~truth)):
        depth = ndimage.distance_transform_edt(region)
        if region.any():
            dabs = np.zeros(truth.shape, bool)
            dabs.flat[rng.choice(np.flatnonzero(depth >= 0.5 * depth.max()), 10)] = True
            strokes[ndimage.binary_dilation(dabs, iterations=3) & region] = label
    return Scene(image[..., None], strokes, truth)


def textured(seed, patches=True):
    """Rough patches on a smooth background, with the same mean and spread."""
    rng, shape = np.random.default_rng(seed), (192, 192)
    rough, smooth = (ndimage.gaussian_filter(rng.normal(size=shape), width) for width in (1, 4))
    centres = (np.indices((3, 3)).reshape(2, -1).T + rng.uniform(0.35, 0.65, (9, 2))) / 3
    truth = np.any([ball(shape, centre, 21) for centre in centres], axis=0) & patches
    return _with_dabs(np.where(truth, rough / rough.std(), smooth / smooth.std()), truth, rng)


def lines(seed):
    """Dark lines three pixels wide, under shading that is stronger than they are."""
    rng, shape = np.random.default_rng(seed), (160, 160)
    field, shading = (ndimage.gaussian_filter(rng.normal(size=shape), 9) for _ in range(2))
    truth = np.abs(field) < 1.5 * np.hypot(*np.gradient(field))
    image = shading / shading.std() - truth + rng.normal(0, 0.15, shape)
    return _with_dabs(image, truth, rng)
