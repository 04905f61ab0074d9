"""How well a placing of the head explains a scan's brightness, and how to better it.

Each part of the head has a histogram of its own, which is learned along with the placing. A
sample's likelihood is the sum over the parts of (odds at its place) × (share of its brightness).
The idea is that of D'Agostino et al. 2004 (doi:10.1007/978-3-540-30135-6_91).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_coseg._base.jit import kernel
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.head import PARTS, Odds


class Explanation(NamedTuple):
    """For each sample, the likelihood and the slope of its logarithm per atlas millimetre.

    `counts`, shaped `(bins, parts)`, shares the samples out among the parts.
    """

    likelihoods: np.ndarray
    slopes: np.ndarray
    counts: np.ndarray


def explain(odds: Odds, places: np.ndarray, bins: np.ndarray, looks: np.ndarray) -> Explanation:
    """`places` are MNI millimetres, `(3, samples)`; `looks` are histograms, `(bins, parts)`."""
    found = Explanation(
        np.empty(len(bins), np.float32), np.empty_like(places), np.zeros_like(looks)
    )
    corner = maps.CORNER.astype(np.float32)
    _explain(odds.shares, np.float32(1 / odds.step), corner, places, bins, looks, *found)
    return found


def _explain_samples(
    shares: np.ndarray,
    per_mm: float,
    corner: np.ndarray,
    places: np.ndarray,
    bins: np.ndarray,
    looks: np.ndarray,
    likelihoods: np.ndarray,
    slopes: np.ndarray,
    counts: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    nx, ny, nz, _ = shares.shape
    flat, looks, counts = shares.ravel(), looks.ravel(), counts.ravel()
    # Unsigned indices spare the checks for negative ones, so that the parts' loops vectorise.
    dz, dy, dx = np.uint64(PARTS), np.uint64(PARTS * nz), np.uint64(PARTS * nz * ny)
    joint = np.empty(PARTS, np.float32)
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
        total = along_x = along_y = along_z = zero
        for part in range(dz):
            at = first + part
            rise00, rise01 = flat[at + dz] - flat[at], flat[at + dy + dz] - flat[at + dy]
            rise10 = flat[at + dx + dz] - flat[at + dx]
            rise11 = flat[at + dx + dy + dz] - flat[at + dx + dy]
            near, far = flat[at] + c * rise00, flat[at + dx] + c * rise10
            near_rise = flat[at + dy] + c * rise01 - near
            far_rise = flat[at + dx + dy] + c * rise11 - far
            near, far = near + b * near_rise, far + b * far_rise
            look = looks[row + part]
            joint[part] = look * (near + a * (far - near))
            total += joint[part]
            along_x += look * (far - near)
            along_y += look * (near_rise + a * (far_rise - near_rise))
            rise0, rise1 = rise00 + b * (rise01 - rise00), rise10 + b * (rise11 - rise10)
            along_z += look * (rise0 + a * (rise1 - rise0))
        inverse = one / total
        for part in range(dz):
            counts[row + part] += joint[part] * inverse
        likelihoods[sample] = total
        inverse *= per_mm
        side = inverse if places[0, sample] > 0 else -inverse
        slopes[0, sample] = along_x * side if u == x else zero
        slopes[1, sample] = along_y * inverse if v == y else zero
        slopes[2, sample] = along_z * inverse if w == z else zero


_explain = kernel(_explain_samples, fastmath=True)  # every share is finite and above zero
