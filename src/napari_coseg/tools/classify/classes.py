"""Classes of pixel values: learning them, and what a pixel pays to join one.

Values are shaped `(channels, pixels)` and costs `(classes, pixels)` throughout.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.tools.settings import Distribution

_LEAST_VARIANCE = 1e-6  # values are standardised
_POOLING = 0.75  # each class's spread leans this far towards the common one
_LEAST_POOLING = 0.05
_CLEAR_GAIN = 0.05  # in log likelihood per pixel
_PURE_SHARE = 0.25
_MEANS_ROUNDS = 15
_MIXTURE_ROUNDS = 10
_RANDOM_STARTS = 3


@dataclass(frozen=True, eq=False)
class Classes:
    """Each class's centre, covariance and share of the pixels."""

    centres: np.ndarray
    covariances: np.ndarray
    shares: np.ndarray
    distribution: Distribution = "gaussian"

    @property
    def spread(self) -> np.ndarray:
        """Each channel's standard deviation within classes."""
        return np.sqrt(self.shares @ np.diagonal(self.covariances, axis1=1, axis2=2))

    def ordered(self, order: np.ndarray) -> Classes:
        return Classes(
            self.centres[order], self.covariances[order], self.shares[order], self.distribution
        )

    def costs(self, values: np.ndarray) -> np.ndarray:
        """Negative log probabilities, but for a constant."""
        roots = np.linalg.cholesky(self.covariances)
        costs = np.empty((len(roots), values.shape[1]), values.dtype)
        for cost, centre, root, share in zip(costs, self.centres, roots, self.shares):
            whitened = np.dot(np.linalg.inv(root), values - centre[:, np.newaxis])
            if self.distribution == "gaussian":
                cost[:] = np.square(whitened).sum(axis=0) / 2
            else:
                cost[:] = np.abs(whitened).sum(axis=0) * math.sqrt(2)
            cost += np.log(np.diagonal(root)).sum() - math.log(share)
        return costs

    def log_likelihood(self, values: np.ndarray) -> float:
        """The mean over the pixels, but for a constant."""
        costs = self.costs(values)
        least = costs.min(axis=0)
        return float(np.mean(np.log(np.exp((least - costs).clip(min=-60)).sum(axis=0)) - least))

    def ordered_costs(self, values: np.ndarray) -> np.ndarray:
        """For one channel: the darkest and brightest pixels go to the end classes.

        Plain densities would give both to the widest class.
        """
        within = values.clip(self.centres.min(), self.centres.max())
        costs = self.costs(within)
        if self.distribution == "gaussian":
            costs += (values - within) * (within - self.centres) / self.spread**2
        return costs


def describe(
    values: np.ndarray, members: np.ndarray, count: int, distribution: Distribution
) -> Classes:
    """The classes of pixels whose numbers, from 0, are in `members`."""
    weights = (members == np.arange(count)[:, np.newaxis]).astype(float)
    classes = _from_weights(values, weights, _POOLING)
    if distribution == "gaussian":
        return classes
    centres, covariances = classes.centres.copy(), classes.covariances.copy()
    for number in np.unique(members):
        own = values[:, members == number]
        centres[number] = np.median(own, axis=1)
        covariances[number] = np.diag(2 * np.abs(own.T - centres[number]).mean(axis=0) ** 2)
    covariances = _pooled(covariances, classes.shares, _POOLING)
    return Classes(centres, covariances, classes.shares, distribution)


def purest(members: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """The pixels of each class that lie farthest from edges, and so mix in no other class."""
    pure = np.zeros(members.size, bool)
    for number in np.unique(members):
        own = members == number
        pure[own] = roughness[own] <= np.quantile(roughness[own], _PURE_SHARE)
    return pure


def recentred(classes: Classes, values: np.ndarray, members: np.ndarray) -> Classes:
    """With centres halfway to the medians of their purest pixels, which are `values`.

    Mixed pixels pull a mean towards the next class, but pure ones come from thick parts only.
    """
    centres = classes.centres.copy()
    for number in np.unique(members):
        centres[number] = (centres[number] + np.median(values[:, members == number], axis=1)) / 2
    return replace(classes, centres=centres)


def find_classes(values: np.ndarray, count: int, progress: Progress) -> Classes:
    """The likeliest mixture from several starts. The same values always give the same answer."""
    rng = np.random.default_rng(0)
    starts = [_spread_out(values, count, rng) for _ in range(_RANDOM_STARTS)]
    by_brightness = np.argsort(values.sum(axis=0))
    ranks = (np.arange(count) + 0.5) / count * by_brightness.size
    starts.append(values[:, by_brightness[ranks.astype(int)]].T)
    fits = [refine(values, start, progress) for start in starts]
    return max(fits, key=lambda fit: fit.log_likelihood(values))


def refine(values: np.ndarray, centres: np.ndarray, progress: Progress) -> Classes:
    """k-means from `centres`, then a mixture. Spreads stay alike unless they clearly differ."""
    centres, numbers = centres.copy(), np.arange(len(centres))[:, np.newaxis]
    for _ in range(_MEANS_ROUNDS):
        progress.check()
        distances = np.square(centres).sum(axis=1, keepdims=True) - 2 * np.dot(centres, values)
        weights = (distances.argmin(axis=0) == numbers).astype(float)
        sizes = weights.sum(axis=1, keepdims=True)
        np.divide(weights @ values.T, sizes, out=centres, where=sizes > 0)
    alike, free = (_mixture(values, weights, p, progress) for p in (_POOLING, _LEAST_POOLING))
    gain = free.log_likelihood(values) - alike.log_likelihood(values)
    return free if gain > _CLEAR_GAIN else alike


def _mixture(
    values: np.ndarray, weights: np.ndarray, pooling: float, progress: Progress
) -> Classes:
    """A few rounds of expectation-maximisation. More would spend a class on mixed pixels."""
    for _ in range(_MIXTURE_ROUNDS):
        progress.check()
        classes = _from_weights(values, weights, pooling)
        costs = classes.costs(values)
        weights = np.exp((costs.min(axis=0) - costs).clip(min=-60))
        weights /= weights.sum(axis=0)
    return classes


def _spread_out(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++: each further centre is likely to lie far from those before."""
    centres, distances = [], np.full(values.shape[1], np.inf)
    for _ in range(count):
        odds = distances if 0 < distances.sum() < np.inf else np.ones_like(distances)
        centres.append(values[:, rng.choice(odds.size, p=odds / odds.sum())])
        distances = np.minimum(distances, np.square(values.T - centres[-1]).sum(axis=1))
    return np.array(centres)


def _from_weights(values: np.ndarray, weights: np.ndarray, pooling: float) -> Classes:
    sizes = weights.sum(axis=1).clip(min=1e-9)
    centres = weights @ values.T / sizes[:, np.newaxis]
    offsets = (values - centre[:, np.newaxis] for centre in centres)
    covariances = np.array([(d * w) @ d.T / n for d, w, n in zip(offsets, weights, sizes)])
    shares = sizes / sizes.sum()
    return Classes(centres, _pooled(covariances, shares, pooling), shares)


def _pooled(covariances: np.ndarray, shares: np.ndarray, pooling: float) -> np.ndarray:
    common = np.tensordot(shares, covariances, 1)
    floor = _LEAST_VARIANCE * np.eye(len(common))
    return (1 - pooling) * covariances + pooling * common + floor
