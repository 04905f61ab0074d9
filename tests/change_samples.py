"""Synthetic heads and visits for the tests of masks, alignment and change."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_coseg.samples.phantom import brain_phantom_pair


def brain(shape=(160, 192), seed=0):
    """A skull-stripped brain whose tissue is near 1, and its spacing."""
    scan = brain_phantom_pair(shape, seed).healthy
    image = np.pad(scan.data.reshape(shape).astype(np.float32), shape[0] // 10)
    return image / np.median(image[image != 0]), scan.spacing[: len(shape)]


def with_skull(image, spacing, layers=(0.08, 1.2), outside=0.0):
    """`image` inside a 6 mm skull and a 6 mm scalp."""
    distance = ndimage.distance_transform_edt(~ndimage.binary_fill_holes(image != 0), spacing)
    return np.select([distance == 0, distance < 6, distance < 12], [image, *layers], outside)


def noisy(image, deviation, seed=0):
    return (image + np.random.default_rng(seed).normal(0, deviation, image.shape)).astype("f4")


def ball(shape, spacing, place, radius):
    """A ball whose centre is at the share `place` of each axis."""
    axes = np.ix_(*[(np.arange(n) - n * p) * s for n, p, s in zip(shape, place, spacing)])
    return sum(axis**2 for axis in axes) <= radius**2


def shaded(image, strength=0.25):
    x, y = np.ix_(*[np.linspace(-1, 1, n) for n in image.shape])[:2]
    return image * (1 + strength * (x + 0.6 * np.sin(2 * y)))


def rigid(ndim, degrees, shift):
    axis = np.array([0.5, -0.5, 0.7]) if ndim == 3 else np.array([0.0, 0.0, 1.0])
    motion = np.eye(ndim + 1)
    turn = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    motion[:-1, :-1], motion[:-1, -1] = turn.as_matrix()[:ndim, :ndim], shift
    return motion


def rescanned(image, spacing, motion, shape=None, new_spacing=None):
    """`image` as seen after `motion`, on a grid with the same centre. Independent of SimpleITK."""

    def placement(shape, spacing):
        matrix = np.diag([*spacing, 1.0])
        matrix[:-1, -1] = -(np.array(shape) - 1) / 2 * spacing
        return matrix

    shape, new_spacing = shape or image.shape, new_spacing or spacing
    matrix = np.linalg.inv(motion @ placement(image.shape, spacing)) @ placement(shape, new_spacing)
    return ndimage.affine_transform(image.astype("f4"), matrix, output_shape=shape, order=1)
