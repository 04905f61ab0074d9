"""Deformable registration of the atlas, by a few millimetres from its affine fit.

As in the demons algorithm, each round adds a Gaussian-smoothed gradient of the log likelihood to
the displacement u, here divided by the local curvature: u += (G * g - k u) / (G * |g|^2 + k).
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.affine import AffineFit, class_histograms
from napari_coseg.image.atlas.coarse import CoarseVolume
from napari_coseg.image.atlas.fit import DisplacementField
from napari_coseg.image.atlas.likelihood import likelihood
from napari_coseg.image.atlas.priors import GREY, WHITE, tissue_priors
from napari_coseg.image.sampling import Lattice

_WIDTH = 8.0  # millimetres over which the shifts are smoothed
_SPRING = 0.002  # k, which pulls the shifts back to none, where the image says little
_ROUNDS = 10
_NEAR = -12.0  # the depth from which samples count
_GAP = 4.0
_USUAL = 0.85  # the quantile of a tissue's brightness above which it may be a lesion


def register_deformably(
    view: CoarseVolume, affine: AffineFit, progress: Progress
) -> tuple[AffineFit, DisplacementField]:
    """`affine` with the histograms that the deformation gives, and the displacement field."""
    samples, shape = view.samples(_GAP), [len(line) for line in view.lines(_GAP)]
    undeformed = affine.places(samples)
    near = np.flatnonzero(maps.look_up("depth", undeformed) > _NEAR)
    undeformed, bins = undeformed.take(near, axis=1), samples.bins[near]
    # The samples lie evenly enough to count as a grid for something this smooth.
    strides = np.divide(view.values.shape, shape)
    to_view = np.diag([*strides, 1.0])
    to_view[:3, 3] = (strides - 1) / 2
    cells = Lattice(shape, (strides * view.spacing).tolist(), _WIDTH)

    def gathered(values: np.ndarray) -> np.ndarray:
        image = np.zeros(shape, np.float32)
        image.ravel()[near] = values
        return cells.blur(cells.shrink(image), _WIDTH)

    shifts, places, histograms = (
        np.zeros((3, *cells.shape), np.float32),
        undeformed,
        affine.histograms,
    )
    assert histograms is not None
    for _ in range(_ROUNDS):
        progress.check()
        found = likelihood(tissue_priors(0.0), places, bins, _blind_to_lesions(histograms))
        histograms = class_histograms(found.counts)
        curvature = gathered(np.square(found.slopes).sum(axis=0)) + _SPRING
        for shift, slope in zip(shifts, found.slopes):
            shift += (gathered(slope) - _SPRING * shift) / curvature
        places = undeformed + np.array([cells.expand(shift).ravel()[near] for shift in shifts])
    return affine._replace(histograms=histograms), DisplacementField(
        shifts, np.linalg.inv(to_view @ cells.matrix)
    )


def _blind_to_lesions(histograms: np.ndarray) -> np.ndarray:
    """With bright tissue as likely in white matter as in grey, lest lesions draw the cortex in."""
    tissues = [WHITE, GREY]
    bright = np.cumsum(histograms[:, tissues], axis=0).min(axis=1) > _USUAL
    histograms = histograms.copy()
    histograms[np.ix_(bright, tissues)] = histograms[np.ix_(bright, tissues)].mean(
        axis=1, keepdims=True
    )
    return histograms
