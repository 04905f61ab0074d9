"""The likelihood of a scan's intensities under the atlas: a mixture model with spatial priors.

    p(bin | place) = sum over tissue classes c of prior_c(place) * histogram_c(bin)

The histograms are estimated along with the registration, so any contrast will do.
The idea is that of D'Agostino et al. 2004 (doi:10.1007/978-3-540-30135-6_91).
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from napari_coseg._base.jit import kernel
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.priors import CLASSES, TissuePriors

# Fast arithmetic is safe, since every share is finite and above zero.
_quick_kernel = functools.partial(kernel, fastmath=True, forceinline=True, _nrt=False)


class Likelihood(NamedTuple):
    """For each sample, the likelihood and the slope of its logarithm per atlas millimetre.

    `counts`, shaped `(bins, classes)`, are the expected counts of the E step.
    """

    likelihoods: np.ndarray
    slopes: np.ndarray
    counts: np.ndarray


def likelihood(
    priors: TissuePriors, places: np.ndarray, bins: np.ndarray, histograms: np.ndarray
) -> Likelihood:
    """`places` are MNI millimetres, `(3, samples)`; `histograms` are `(bins, classes)`."""
    found = Likelihood(
        np.empty(len(bins), np.float32),
        np.empty_like(places),
        np.zeros(histograms.shape, np.float32),
    )
    corner = maps.CORNER.astype(np.float32)
    atlas = priors.shares.ravel(), priors.shares.shape, np.float32(1 / priors.step), corner
    _evaluate(*atlas, places, bins, histograms.ravel(), *found[:2], found.counts.ravel())
    return found


@_quick_kernel
def _mixture(flat: np.ndarray, at: int, histograms: np.ndarray, row: int) -> np.float32:
    total = np.float32(0)
    for part in range(np.uint64(CLASSES)):
        total += flat[at + part] * histograms[row + part]
    return total


@_quick_kernel
def _edge(
    flat: np.ndarray, at: int, histograms: np.ndarray, row: int, way: float
) -> tuple[float, float]:
    """The likelihood part of the `way` to the next point of the atlas, and its rise."""
    low = _mixture(flat, at, histograms, row)
    rise = _mixture(flat, at + np.uint64(CLASSES), histograms, row) - low
    return low + way * rise, rise


@_quick_kernel
def _mix(first: float, second: float, way: float) -> float:
    return first + way * (second - first)


@_quick_kernel
def _evaluate(
    flat: np.ndarray,
    shape: tuple[int, ...],
    per_mm: float,
    corner: np.ndarray,
    places: np.ndarray,
    bins: np.ndarray,
    histograms: np.ndarray,
    likelihoods: np.ndarray,
    slopes: np.ndarray,
    counts: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    nx, ny, nz, _ = shape
    # Unsigned indices spare the checks for negative ones.
    dz, dy, dx = np.uint64(CLASSES), np.uint64(CLASSES * nz), np.uint64(CLASSES * nz * ny)
    for sample in range(len(bins)):
        x = abs(places[0, sample]) * per_mm
        y = (places[1, sample] - corner[1]) * per_mm
        z = (places[2, sample] - corner[2]) * per_mm
        u = min(x, np.float32(nx - 1.001))
        v = min(max(y, zero), np.float32(ny - 1.001))
        w = min(max(z, zero), np.float32(nz - 1.001))
        i, j, k = np.uint64(u), np.uint64(v), np.uint64(w)
        a, b, c = u - np.float32(i), v - np.float32(j), w - np.float32(k)
        first, row = i * dx + j * dy + k * dz, np.uint64(bins[sample]) * dz
        near, near_z = _edge(flat, first, histograms, row, c)
        near_up, near_up_z = _edge(flat, first + dy, histograms, row, c)
        far, far_z = _edge(flat, first + dx, histograms, row, c)
        far_up, far_up_z = _edge(flat, first + dx + dy, histograms, row, c)
        along_y = _mix(near_up - near, far_up - far, a)
        along_z = _mix(_mix(near_z, near_up_z, b), _mix(far_z, far_up_z, b), a)
        near, far = _mix(near, near_up, b), _mix(far, far_up, b)
        along_x, likelihoods[sample] = far - near, _mix(near, far, a)
        # The nearest point's priors are good enough for the histograms, and far quicker.
        nearest = (
            first + dx * np.uint64(a > 0.5) + dy * np.uint64(b > 0.5) + dz * np.uint64(c > 0.5)
        )
        share = one / _mixture(flat, nearest, histograms, row)
        for part in range(dz):
            counts[row + part] += share * flat[nearest + part] * histograms[row + part]
        inverse = per_mm / likelihoods[sample]
        side = inverse if places[0, sample] > 0 else -inverse
        slopes[0, sample] = along_x * side if u == x else zero
        slopes[1, sample] = along_y * inverse if v == y else zero
        slopes[2, sample] = along_z * inverse if w == z else zero
