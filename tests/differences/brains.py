"""Synthetic brains with lesions painted in, placed by millimetres from the middle of the volume."""

import functools

import numpy as np

from napari_coseg import Scan, brain_phantom_pair

SHAPE = (64, 77, 58)  # cells of 2.5 mm
LEFT_WHITE, RIGHT_WHITE = (-22, 8, 22), (22, -22, 24)


@functools.cache
def pair(seed=0):
    return brain_phantom_pair(SHAPE, seed)


def ball(centre, radius):
    scan = pair().healthy
    axes = np.ix_(*((np.arange(n) - (n - 1) / 2) * s for n, s in zip(SHAPE, scan.spacing)))
    return sum((axis - at) ** 2 for axis, at in zip(axes, centre)) <= radius**2


def like(scan, values, name="scan"):
    return Scan(values, scan.spacing, None, scan.affine, "mm", name=name)


def painted(scan, *lesions):
    """`lesions` are pairs of a mask and its brightness as a multiple of white matter's."""
    values = scan.data.astype(np.float32)
    white = np.median(values[ball(LEFT_WHITE, 5)])
    noise = np.random.default_rng(0).normal(0, 0.04, SHAPE)
    for where, brightness in lesions:
        values[where] = white * (brightness + noise[where])
    return like(scan, values * (scan.data > 0))


def as_t2(scan, *lesions):
    """The same anatomy with bright fluid."""
    flair = scan.data / np.median(scan.data[ball(LEFT_WHITE, 5)])
    values = np.interp(flair, [0.25, 0.88, 1.0, 1.17, 1.85], [3.0, 1.0, 1.0, 1.4, 2.2])
    values += np.random.default_rng(1).normal(0, 0.06, SHAPE)
    return painted(like(scan, 100 * values * (scan.data > 0)), *lesions)
