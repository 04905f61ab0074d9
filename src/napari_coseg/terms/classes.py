"""Classes of pixel values: learning them, and what a pixel pays to join one.

Values are shaped `(channels, pixels)` and costs `(classes, pixels)` throughout.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.model.label_options import Distribution
from napari_coseg.model.progress import Progress

_LEAST_VARIANCE = 1e-6  # values are standardised
_POOLING = 0.5  # each class's spread leans this far towards the common one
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
        parts = (part[order] for part in (self.centres, self.covariances, self.shares))
        return Classes(*parts, self.distribution)  # type: ignore[call-arg, arg-type]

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
    classes = _from_weights(values, (members == np.arange(count)[:, np.newaxis]).astype(float))
    if distribution == "gaussian":
        return classes
    centres, covariances = classes.centres.copy(), classes.covariances.copy()
    for number in np.unique(members):
        own = values[:, members == number]
        centres[number] = np.median(own, axis=1)
        covariances[number] = np.diag(2 * np.abs(own.T - centres[number]).mean(axis=0) ** 2)
    return Classes(centres, _pooled(covariances, classes.shares), classes.shares, distribution)


def purest(members: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """The pixels of each class that lie farthest from edges, and so mix in no other class."""
    pure = np.zeros(members.size, bool)
    for number in np.unique(members):
        own = members == number
        pure[own] = roughness[own] <= np.quantile(roughness[own], _PURE_SHARE)
    return pure


def recentred(classes: Classes, values: np.ndarray, members: np.ndarray) -> Classes:
    centres = classes.centres.copy()
    for number in np.unique(members):
        centres[number] = np.median(values[:, members == number], axis=1)
    return replace(classes, centres=centres)


def find_classes(values: np.ndarray, count: int, progress: Progress) -> Classes:
    """The likeliest mixture from several starts. The same values always give the same answer."""
    few = values[:, :: values.shape[1] // 8000 + 1]
    rng = np.random.default_rng(0)
    starts = [_spread_out(values, count, rng) for _ in range(_RANDOM_STARTS)]
    brightness = np.argsort(values.sum(axis=0))
    starts.append(
        values[:, brightness[((np.arange(count) + 0.5) / count * brightness.size).astype(int)]].T
    )
    if np.unique(few, axis=1).shape[1] < 10 * count:  # a rare value may be a whole class
        few = values
    fits = [refine(few, start, progress) for start in starts]
    return max(fits, key=lambda fit: np.logaddexp.reduce(-fit.costs(few)).sum())


def refine(values: np.ndarray, centres: np.ndarray, progress: Progress) -> Classes:
    """k-means from `centres`, then a few rounds of expectation-maximisation.

    Run to the end, those would spend a class on the mixed pixels between the others.
    """
    centres, numbers = centres.copy(), np.arange(len(centres))[:, np.newaxis]
    for _ in range(_MEANS_ROUNDS):
        progress.check()
        distances = np.square(centres).sum(axis=1, keepdims=True) - 2 * np.dot(centres, values)
        weights = (distances.argmin(axis=0) == numbers).astype(float)
        sizes = weights.sum(axis=1, keepdims=True)
        np.divide(weights @ values.T, sizes, out=centres, where=sizes > 0)
    for _ in range(_MIXTURE_ROUNDS):
        progress.check()
        classes = _from_weights(values, weights)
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


def _from_weights(values: np.ndarray, weights: np.ndarray) -> Classes:
    sizes = weights.sum(axis=1).clip(min=1e-9)
    centres = weights @ values.T / sizes[:, np.newaxis]
    offsets = (values - centre[:, np.newaxis] for centre in centres)
    covariances = np.array([(d * w) @ d.T / n for d, w, n in zip(offsets, weights, sizes)])
    shares = sizes / sizes.sum()
    return Classes(centres, _pooled(covariances, shares), shares)


def _pooled(covariances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    common = np.tensordot(shares, covariances, 1)
    floor = _LEAST_VARIANCE * np.eye(len(common))
    return (1 - _POOLING) * covariances + _POOLING * common + floor
