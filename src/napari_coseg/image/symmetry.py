"""The axis about which a 2D image is most like its mirror image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.image.sampling import sample_points
from napari_coseg.image.shapes import Spacing


class Axis(NamedTuple):
    """The line of the points p with p · (cos, sin)(`angle`) = `offset`, in the spacing's unit."""

    angle: float
    offset: float
    correlation: float

    def mirrored(self, points: np.ndarray) -> np.ndarray:
        """Of `points`, `(2, n)`."""
        normal = np.array([np.cos(self.angle), np.sin(self.angle)])
        return points - 2 * np.outer(normal, normal @ points - self.offset)


def symmetry_axis(
    image: np.ndarray, mask: np.ndarray, spacing: Spacing, near: float | None = None
) -> Axis:
    """By a coarse-to-fine grid search for the highest correlation within `mask`.

    `near` is the angle, if it is roughly known.
    """
    steps = np.array(spacing)[:, np.newaxis]
    indices = sample_points(mask, 1200)
    points, own = np.array(indices) * steps, image[indices] - image[indices].mean()
    centre, shift = points.mean(axis=1), points.std(axis=1).min() / 12
    best, angles, shifts = (0.0, 0.0), np.arange(48) * np.pi / 48, np.arange(-2, 3) * shift
    if near is not None:
        angles = near + angles[:11] - angles[5]
    for _ in range(3):
        angle, away = (each.ravel() for each in np.meshgrid(best[0] + angles, best[1] + shifts))
        normals = np.array([np.cos(angle), np.sin(angle)])
        offsets = centre @ normals + away
        across = normals.T @ points - offsets[:, np.newaxis]
        mirrored = (points[:, np.newaxis] - 2 * normals[..., np.newaxis] * across) / steps[
            ..., None
        ]
        others = ndimage.map_coordinates(image, mirrored, order=0, mode="nearest")
        scores = others @ own / (others.std(axis=1) * own.std() * own.size + 1e-9)
        index = scores.argmax()
        best = angle[index], away[index]
        angles, shifts = np.arange(-2, 3) * (angles[1] - angles[0]) / 3, shifts / 3
    return Axis(float(angle[index]), float(offsets[index]), float(scores[index]))
