"""Synthetic images with a known object."""

from typing import NamedTuple

import numpy as np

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
