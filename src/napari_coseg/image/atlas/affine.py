"""Affine registration of the atlas by generalised expectation-maximisation.

It maximises sum_s log p(bin_s | A x_s) - R(A) over the matrix A. The tissue classes' histograms
are re-estimated between Gauss-Newton steps on A. R is a Gaussian prior on A's logarithmic strain.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.likelihood import likelihood
from napari_coseg.image.atlas.priors import BONE, CLASSES, FLUID, LINING, TissuePriors

_ZOOM_SPREAD, _SHAPE_SPREAD = 0.06, 0.04  # of the logarithms of size and of proportions
_INDEPENDENT = 12.0**3  # cubic millimetres that count as one observation
_SETTLED = 0.15  # millimetres of movement
_RADIUS = 60.0
_LAST_STEPS = 10


class Samples(NamedTuple):
    """Points of a scan in millimetres, `(4, samples)` with a row of ones, and their brightness."""

    points: np.ndarray
    bins: np.ndarray
    bin_count: int
    volume: float  # that each stands for

    def where(self, kept: np.ndarray) -> Samples:
        return self._replace(points=self.points.compress(kept, axis=1), bins=self.bins[kept])


class AffineFit(NamedTuple):
    """`matrix` takes the samples' points to MNI millimetres, and is expected to enlarge by `zoom`.

    `histograms` are `(bins, classes)`. `score` is the log posterior, less `penalty`.
    """

    matrix: np.ndarray
    zoom: float
    penalty: float = 0.0
    histograms: np.ndarray | None = None
    score: float = -np.inf

    def places(self, samples: Samples) -> np.ndarray:
        return self.matrix[:3].astype(np.float32) @ samples.points


def optimise(
    start: AffineFit,
    samples: Samples,
    priors: TissuePriors,
    steps: int,
    regularisation: float = 1.0,
    m_step: Callable[[np.ndarray], np.ndarray] | None = None,
) -> AffineFit:
    """The best fit within `steps` of `start`. `regularisation` multiplies the prior R."""
    weight = samples.volume / _INDEPENDENT
    histograms, m_step = start.histograms, m_step or class_histograms
    if histograms is None:
        histograms = np.ones((samples.bin_count, CLASSES), np.float32)
        histograms = m_step(
            likelihood(priors, start.places(samples), samples.bins, histograms).counts
        )
    best, trial = start._replace(score=-np.inf), start
    stride, change = 1.0, np.zeros((3, 4))
    for _ in range(steps):
        places = trial.places(samples)
        found = likelihood(priors, places, samples.bins, histograms)
        cost, pull, stiffness = _strain_prior(trial, regularisation)
        score = (
            weight * float(np.log(found.likelihoods).sum(dtype=np.float64)) - cost - start.penalty
        )
        if score >= best.score:
            histograms = m_step(found.counts)
            best = trial._replace(histograms=histograms, score=score)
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


def converge(fit: AffineFit, samples: Samples, priors: TissuePriors) -> AffineFit:
    """Go on by whole steps, none of which is tested or taken back.

    Where `optimise` stops depends on its path, to a tenth of a millimetre. These steps contract,
    so scans that differ only by rounding end in the same place.
    """
    weight, histograms = samples.volume / _INDEPENDENT, fit.histograms
    assert histograms is not None
    for _ in range(_LAST_STEPS):
        places = fit.places(samples)
        found = likelihood(priors, places, samples.bins, histograms)
        histograms = class_histograms(found.counts)
        (slope, curvature), (_, pull, stiffness) = (
            _normal_equations(places, found.slopes),
            _strain_prior(fit, 1),
        )
        change = np.linalg.solve(weight * curvature + stiffness, weight * slope - pull)
        fit = fit._replace(matrix=_moved(change.reshape(3, 4)) @ fit.matrix)
    return fit._replace(histograms=histograms)


def class_histograms(counts: np.ndarray) -> np.ndarray:
    """The M step: each class's normalised histogram, from its expected counts."""
    counts = counts + np.float32(0.02)
    histograms = counts / counts.sum(axis=0)
    # With a histogram of its own the lining would pass for cortex, and the atlas would shrink.
    histograms[:, LINING] = 0.3 * histograms[:, FLUID] + 0.7 * histograms[:, BONE]
    return histograms


def _normal_equations(places: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient for the 12 entries of a change, and the Hessian as its outer product."""
    each = np.empty((3, 4, places.shape[1]), np.float32)
    np.multiply(slopes[:, None], places - maps.CENTRE.astype(np.float32)[:, None], out=each[:, :3])
    each[:, 3] = slopes
    rows = each.reshape(12, -1)
    return rows.sum(axis=1).astype(float), (rows @ rows.T).astype(float)


def _moved(change: np.ndarray) -> np.ndarray:
    """A change about the brain's centre as a matrix. Cayley's transform keeps a rotation rigid."""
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


def _strain_prior(affine: AffineFit, regularisation: float) -> tuple[float, np.ndarray, np.ndarray]:
    """R, with its gradient and Hessian: how unlikely a brain of this size and shape is."""
    squares, axes = np.linalg.eigh(affine.matrix[:3, :3] @ affine.matrix[:3, :3].T)
    strain = np.zeros((3, 4))
    strain[:, :3] = axes * (np.log(squares) / 2 - np.log(affine.zoom)) @ axes.T
    stiffness = _STIFFNESS * regularisation
    pull = stiffness @ strain.ravel()
    return float(pull @ strain.ravel()) / 2, pull, stiffness + _DAMPING
