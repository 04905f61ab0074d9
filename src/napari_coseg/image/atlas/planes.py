"""Slice-to-volume registration: the plane of the atlas that a lone slice of a head shows.

Each level of the three standard planes is tried at every rotation, on a polar grid. The best are
optimised as a volume's fit is. A slice alone lets the atlas's brain spread into the face, so the
likelihood has a fixed factor for each pixel's zone, which says how much it looks like brain:

    p(zone, bin | class) = ZONES[zone, class] * histogram[zone, class](bin)
"""

from __future__ import annotations

import functools

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.affine import AffineFit, Samples, class_histograms, optimise
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.priors import AIR, CLASSES, FACE, tissue_priors
from napari_coseg.image.shapes import Spacing, inner_distance
from napari_coseg.image.symmetry import Axis

# Halvings of the likelihood. Rows are the zones: air, head, perhaps brain, brain.
_ZONES = 0.5 ** np.array(
    [
        [4, 4, 3, 1, 0.5, 0.5, 0.5, 0],
        [2, 2, 1, 0.5, 0, 0, 0, 1],
        [0, 0, 0, 0, 0, 0.5, 0, 2],
        [0, 0, 0, 1, 3, 3, 2, 3],
    ],
    np.float32,
)
_BINS = 12
_THICKNESS = 60.0  # millimetres that a slice stands for, against the prior on shape
_ANGLES = 32
_RADII = np.sqrt(np.arange(1, 17) / 4)  # of the inscribed circle; the rings' areas are equal
# For each axis across a plane, the levels in MNI millimetres. Sagittal planes face either way.
_LEVELS = (-52, -36, -20, -6, 6, 20, 36, 52), range(-86, 55, 14), range(-48, 63, 10)
# The gap between samples, the priors' blur, the regularisation, the steps, and the fits that start.
_STAGES = (7.0, 4.0, 100.0, 7, 48), (5.0, 2.5, 44.0, 12, 14), (3.0, 0.0, 11.0, 20, 4)
_PENALTY = 60.0
_SYMMETRIC = 0.75  # a correlation with the mirror image


def place_slice(
    values: np.ndarray, zones: np.ndarray, spacing: Spacing, axis: Axis, progress: Progress
) -> AtlasFit:
    """The best affine fit of the atlas to a slice, be that a head's or not."""
    edges = np.quantile(values[zones >= min(2, zones.max())], np.linspace(0, 1, _BINS - 3)[1:-1])
    edges = np.sort([*edges, edges[0] / 2, *(edges[-1] * np.array([1.3, 1.8, 2.5]))])
    bins = (zones * _BINS + np.digitize(values, edges) * (zones > 0)).astype(np.uint8)
    to_points = np.diag([*spacing, 1, 1])
    fits = _starts(zones, spacing, axis.angle)
    for gap, blur, regularisation, steps, kept in _STAGES:
        progress.check()
        strides = [max(round(gap / step), 1) for step in spacing]
        lines = [np.arange((n - 1) % s // 2, n, s) for n, s in zip(bins.shape, strides)]
        points = to_points @ np.reshape(np.meshgrid(*lines, [0], [1], indexing="ij"), (4, -1))
        volume = float(np.prod([*strides, *spacing])) * _THICKNESS
        chosen = bins[np.ix_(*lines)].ravel()
        samples = Samples(points.astype(np.float32), chosen, len(_ZONES) * _BINS, volume)
        given = samples, tissue_priors(blur), steps, regularisation, _histograms
        fits = [optimise(fit, *given) for fit in fits[:kept]]
        fits.sort(key=lambda fit: _implausibility(fit, axis.correlation) - fit.score)
    return AtlasFit(fits[0].matrix @ to_points)


def _implausibility(fit: AffineFit, symmetry: float) -> float:
    """Planes are seldom tilted, least of all sideways, and sagittal ones are not symmetric."""
    normal = fit.matrix[:3, 2] ** 2 / np.sum(fit.matrix[:3, 2] ** 2)
    tilt = 1 - normal.max() + 4 * min(normal[0], 1 - normal[0])
    return _PENALTY * (tilt + 6 * normal[0] * (symmetry - _SYMMETRIC))


def _histograms(counts: np.ndarray) -> np.ndarray:
    """A class with few pixels in a zone takes that zone's histogram."""
    counts = counts.reshape(len(_ZONES), _BINS, CLASSES)
    pooled = counts.sum(axis=2, keepdims=True) + 1e-4
    counts = counts + pooled / pooled.sum(axis=1, keepdims=True) * counts.sum(axis=(0, 1)) / 50
    found = np.stack([class_histograms(zone) for zone in counts])
    found[..., AIR], found[0] = found[..., FACE], 1
    return (found * _ZONES[:, np.newaxis]).reshape(-1, CLASSES)


def _starts(zones: np.ndarray, spacing: Spacing, across: float) -> list[AffineFit]:
    """Templates whose inscribed circle lies on that of the likely brain, the best first."""
    to_atlas, likelihoods = _templates()
    poses = []
    for least, size in ((3, 1), (3, 1.15), (2, 1)):
        centre, radius = _inscribed_circle(zones >= min(least, zones.max()), spacing)
        radius *= size
        for angle in across + 2 * np.pi * np.arange(_ANGLES) / _ANGLES:
            cos, sin = radius * np.cos(angle), radius * np.sin(angle)
            pose = np.diag([0, 0, radius, 1])
            pose[:2] = [[cos, -sin, 0, centre[0]], [sin, cos, 0, centre[1]]]
            poses.append(pose)
    points = np.array(poses)[:, :2] @ _polar_grid() / np.array(spacing)[:, np.newaxis]
    seen = ndimage.map_coordinates(zones, points.swapaxes(0, 1), order=0)
    scores = likelihoods @ np.eye(len(_ZONES))[seen].reshape(len(poses), -1).T
    turns, fits = np.arange(len(poses)) % _ANGLES, []
    for matrix, own in zip(to_atlas, scores):
        # The midline is one of an oval's two axes of symmetry. A sagittal plane may lie any way.
        allowed = (turns % (_ANGLES // 4) == 0) | bool(matrix[0, 2])
        for half in turns < _ANGLES // 2, turns >= _ANGLES // 2:
            best = np.where(allowed & half, own, -np.inf).argmax()
            start = matrix @ np.linalg.inv(poses[best])
            fits.append(AffineFit(start, float(np.linalg.norm(start[:3, 0])), score=own[best]))
    return sorted(fits, key=lambda fit: -fit.score)


def _inscribed_circle(mask: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, float]:
    depth = inner_distance(mask, spacing)
    return np.argwhere(depth >= 0.8 * depth.max()).mean(axis=0) * spacing, float(depth.max())


def _polar_grid() -> np.ndarray:
    angles = 2 * np.pi * np.arange(_ANGLES) / _ANGLES
    points = np.multiply.outer([np.cos(angles), np.sin(angles)], _RADII).reshape(2, -1)
    return np.vstack([points, 0 * points[0], 0 * points[0] + 1])


@functools.cache
def _templates() -> tuple[np.ndarray, np.ndarray]:
    """For each plane, the matrix from its unit circle, and the zones' log likelihoods on it."""
    shares, step = tissue_priors(4)
    square = np.mgrid[-120:121:4, -120:121:4]
    matrices, likelihoods = [], []
    for across, levels in enumerate(_LEVELS):
        for level in levels:
            axes = np.eye(3)[:, [*np.delete(range(3), across), across]]
            axes[:, 0] *= -1 if across == 0 and level < 0 else 1
            places = np.tensordot(axes[:, :2], square, 1) + level * axes[:, 2, None, None]
            centre, radius = _inscribed_circle(
                maps.look_up("depth", places.astype(np.float32)) > 0, (4, 4)
            )
            matrix = np.eye(4)
            matrix[:3, :3], matrix[:3, 3] = axes * radius, axes @ [*(centre - 120), level]
            x, y, z = matrix[:3] @ _polar_grid()
            cells = np.rint((np.array([abs(x), y, z]).T - maps.CORNER) / step).astype(int)
            priors = shares[*np.clip(cells, 0, np.array(shares.shape[:3]) - 1).T]
            matrices.append(matrix)
            likelihoods.append(np.log(priors @ _ZONES.T).ravel())
    return np.array(matrices), np.array(likelihoods)
