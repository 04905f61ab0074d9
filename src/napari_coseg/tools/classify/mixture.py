"""A Gaussian (or Laplacian) mixture of pixel values, fitted by k-means and EM.

Values are standardised and shaped `(channels, pixels)`; costs are `(classes, pixels)`.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from napari_coseg._base.progress import Progress
from napari_coseg.tools.settings import Distribution

_LEAST_VARIANCE = 1e-6
_SHRINKAGE = 0.75  # of each class's covariance towards the pooled one
_SLIGHT = 0.05  # as a shrinkage, and as a gain in log likelihood per pixel
_EM_ROUNDS = 10  # more would spend a class on partial-volume pixels
_RANDOM_STARTS = 3


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each class's mean μ, covariance Σ and share π of the pixels."""

    means: np.ndarray
    covariances: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, shrinkage: float = _SHRINKAGE) -> Mixture:
        """The M step, from each class's weight for each pixel."""
        sizes = weights.sum(axis=1).clip(min=1e-9)
        means, shares = weights @ values.T / sizes[:, np.newaxis], sizes / sizes.sum()
        offsets = (values - mean[:, np.newaxis] for mean in means)
        own = np.array([(d * w) @ d.T / n for d, w, n in zip(offsets, weights, sizes)])
        pooled = np.tensordot(shares, own, 1) + _LEAST_VARIANCE * np.eye(len(values))
        return cls(means, (1 - shrinkage) * own + shrinkage * pooled, shares)

    @property
    def spread(self) -> np.ndarray:
        """Each channel's standard deviation within classes, as a column."""
        return np.sqrt(self.shares @ np.diagonal(self.covariances, axis1=1, axis2=2))[:, np.newaxis]

    def ordered(self, order: np.ndarray) -> Mixture:
        return Mixture(self.means[order], self.covariances[order], self.shares[order])

    def costs(self, values: np.ndarray, distribution: Distribution = "gaussian") -> np.ndarray:
        """|z|²/2 (or √2 |z|₁) + log √det Σ - log π, where z = Σ^(-1/2) (value - μ)."""
        roots = np.linalg.cholesky(self.covariances)
        costs = np.empty((len(roots), values.shape[1]), values.dtype)
        for cost, mean, root, share in zip(costs, self.means, roots, self.shares):
            z = np.dot(np.linalg.inv(root), values - mean[:, np.newaxis])
            terms = np.square(z) / 2 if distribution == "gaussian" else np.abs(z) * math.sqrt(2)
            cost[:] = terms.sum(axis=0) + np.log(np.diagonal(root)).sum() - math.log(share)
        return costs

    def ordered_costs(self, values: np.ndarray, distribution: Distribution) -> np.ndarray:
        """For one channel: the darkest and brightest pixels go to the end classes.

        Plain densities would give both to the widest class.
        """
        within = values.clip(self.means.min(), self.means.max())
        beyond = (values - within) * (within - self.means) / self.spread**2
        return self.costs(within, distribution) + beyond * (distribution == "gaussian")


def one_hot(members: np.ndarray, count: int) -> np.ndarray:
    return (members == np.arange(count)[:, np.newaxis]).astype(float)


def fit_mixture(
    values: np.ndarray, count: int, progress: Progress, start: Mixture | None = None
) -> Mixture:
    """The likeliest fit from quantiles of brightness and seeded k-means++, or that from `start`."""
    ranks = ((np.arange(count) + 0.5) / count * values.shape[1]).astype(int)
    means = start.means if start else values[:, np.argsort(values.sum(axis=0))[ranks]].T
    with warnings.catch_warnings(action="ignore"):  # an empty cluster loses on likelihood
        starts = [kmeans2(values.T, means, minit="matrix")[1]]
        for seed in range(0 if start else _RANDOM_STARTS):
            starts.append(kmeans2(values.T, count, minit="++", seed=seed)[1])
    fits = (
        _expectation_maximisation(values, one_hot(members, count), shrinkage, progress)
        for members in starts
        for shrinkage in (_SHRINKAGE, _SLIGHT)
    )
    return max(fits, key=lambda fit: fit[1])[0]


def _expectation_maximisation(
    values: np.ndarray, weights: np.ndarray, shrinkage: float, progress: Progress
) -> tuple[Mixture, float]:
    """The mixture, and its mean log likelihood with a small penalty for unequal covariances."""
    for _ in range(_EM_ROUNDS):
        progress.check()
        mixture = Mixture.of(values, weights, shrinkage)
        costs = mixture.costs(values)
        weights = np.exp(((least := costs.min(axis=0)) - costs).clip(min=-60))
        weights /= (total := weights.sum(axis=0))
    return mixture, float(np.mean(np.log(total) - least)) - _SLIGHT * (shrinkage < _SHRINKAGE)
