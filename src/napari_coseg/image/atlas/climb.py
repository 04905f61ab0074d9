"""Bettering one placing of the head, by Gauss-Newton steps on an affine map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.head import BONE, FLUID, LINING, PARTS, Odds
from napari_coseg.image.atlas.likelihood import explain

_ZOOM_SPREAD, _SHAPE_SPREAD = 0.06, 0.04  # of the logarithms of size and of proportions
_INDEPENDENT = 12.0**3  # cubic millimetres that count as one observation
_SETTLED = 0.15  # millimetres of movement
_RADIUS = 60.0


class Samples(NamedTuple):
    """Points of a scan in millimetres, `(4, samples)` with a row of ones, and their brightness."""

    points: np.ndarray
    bins: np.ndarray
    bin_count: int
    volume: float  # that each stands for

    def where(self, kept: np.ndarray) -> Samples:
        return self._replace(points=self.points.compress(kept, axis=1), bins=self.bins[kept])


class Placing(NamedTuple):
    """`matrix` takes the samples' points to MNI millimetres, and is expected to enlarge by `zoom`.

    `looks` are the parts' histograms. `doubt` is taken off the score, a logarithm of odds.
    """

    matrix: np.ndarray
    zoom: float
    doubt: float = 0.0
    looks: np.ndarray | None = None
    score: float = -np.inf

    def places(self, samples: Samples) -> np.ndarray:
        return self.matrix[:3].astype(np.float32) @ samples.points


def climb(start: Placing, samples: Samples, odds: Odds, steps: int, give: float = 1.0) -> Placing:
    """The best placing within `steps` of `start`. A `give` under 1 holds size and shape firmer."""
    weight = samples.volume / _INDEPENDENT
    looks = start.looks
    if looks is None:
        looks = np.ones((samples.bin_count, PARTS), np.float32)
        looks = histograms(explain(odds, start.places(samples), samples.bins, looks).counts)
    best, trial = start._replace(score=-np.inf), start
    stride, change = 1.0, np.zeros((3, 4))
    for _ in range(steps):
        places = trial.places(samples)
        found = explain(odds, places, samples.bins, looks)
        cost, pull, stiffness = _distortion(trial, give)
        score = weight * float(np.log(found.likelihoods).sum(dtype=np.float64)) - cost - start.doubt
        if score >= best.score:
            looks = histograms(found.counts)
            best = trial._replace(looks=looks, score=score)
            slope, curvature = _normal_equations(places, found.slopes)
            change = np.linalg.solve(weight * curvature + stiffness, weight * slope - pull)
            change = change.reshape(3, 4)
            stride *= 1.5
        else:
            stride /= 3
        if stride * np.linalg.norm(change * [_RADIUS, _RADIUS, _RADIUS, 1]) < _SETTLED:
            break
        trial = best._replace(matrix=_moved(stride * change) @ best.matrix)
    return best


def histograms(counts: np.ndarray) -> np.ndarray:
    """The parts' looks, from an explanation's counts."""
    counts = counts + np.float32(0.02)
    looks = counts / counts.sum(axis=0)
    # With a look of its own the lining would pass for cortex, and the atlas would shrink.
    looks[:, LINING] = 0.3 * looks[:, FLUID] + 0.7 * looks[:, BONE]
    return looks


def _normal_equations(places: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope for the 12 entries of a change, and Fisher's estimate of the curvature."""
    each = np.empty((3, 4, places.shape[1]), np.float32)
    np.multiply(slopes[:, None], places - maps.CENTRE.astype(np.float32)[:, None], out=each[:, :3])
    each[:, 3] = slopes
    rows = each.reshape(12, -1)
    return rows.sum(axis=1).astype(float), (rows @ rows.T).astype(float)


def _moved(change: np.ndarray) -> np.ndarray:
    """A change about the brain's centre as a matrix, in which a turn stretches nothing."""
    half = change[:, :3] / 2
    matrix = np.eye(4)
    matrix[:3, :3] = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)
    matrix[:3, 3] = change[:, 3] + maps.CENTRE - matrix[:3, :3] @ maps.CENTRE
    return matrix


def _stiffness() -> np.ndarray:
    """The quadratic form on a change that weighs its stretching, and not its turn or shift."""
    entries = np.eye(12).reshape(12, 3, 4)[:, :, :3]
    zoom = np.trace(entries, axis1=1, axis2=2) / 3
    shape = (entries + entries.transpose(0, 2, 1)) / 2 - zoom[:, None, None] * np.eye(3)
    shape = shape.reshape(12, 9)
    return np.outer(zoom, zoom) / _ZOOM_SPREAD**2 + shape @ shape.T / _SHAPE_SPREAD**2


_STIFFNESS = _stiffness()
_DAMPING = np.diag(np.tile([10.0, 10.0, 10.0, 10 / _RADIUS**2], 3))


def _distortion(placing: Placing, give: float) -> tuple[float, np.ndarray, np.ndarray]:
    """How unlikely a brain of this size and shape is: the cost, its slope and its curvature."""
    squares, axes = np.linalg.eigh(placing.matrix[:3, :3] @ placing.matrix[:3, :3].T)
    strain = np.zeros((3, 4))
    strain[:, :3] = axes * (np.log(squares) / 2 - np.log(placing.zoom)) @ axes.T
    stiffness = _STIFFNESS / give**2
    pull = stiffness @ strain.ravel()
    return float(pull @ strain.ravel()) / 2, pull, stiffness + _DAMPING
