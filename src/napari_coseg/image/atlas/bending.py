"""Bending the placed atlas, smoothly and by a few millimetres, to the shape of one brain."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.climb import Placing, histograms
from napari_coseg.image.atlas.fit import Bend
from napari_coseg.image.atlas.head import GREY, WHITE, head_odds
from napari_coseg.image.atlas.likelihood import explain
from napari_coseg.image.atlas.overview import Overview
from napari_coseg.image.sampling import Lattice

_WIDTH = 8.0  # millimetres over which the shifts are smoothed
_SPRING = 0.002  # pulls the shifts back to none, where the image says little
_ROUNDS = 10
_STRIDE = 2.5  # each round's step, against that of a lone sample
_NEAR = -12.0  # the depth from which samples count
_GAP = 4.0
_USUAL = 0.85  # the quantile of a tissue's brightness above which it may be a lesion


def bend(view: Overview, placing: Placing, progress: Progress) -> tuple[Placing, Bend]:
    """The shifts on the view's grid, and the placing with the looks that go with them."""
    samples, shape = view.samples(_GAP), [len(line) for line in view.lines(_GAP)]
    straight = placing.places(samples)
    near = np.flatnonzero(maps.look_up("depth", straight) > _NEAR)
    straight, bins = straight.take(near, axis=1), samples.bins[near]
    # The samples lie evenly enough to count as a grid for something this smooth.
    strides = np.divide(view.values.shape, shape)
    to_view = np.diag([*strides, 1.0])
    to_view[:3, 3] = (strides - 1) / 2
    cells = Lattice(shape, (strides * view.spacing).tolist(), _WIDTH)

    def gathered(values: np.ndarray) -> np.ndarray:
        image = np.zeros(shape, np.float32)
        image.ravel()[near] = values
        return cells.blur(cells.shrink(image), _WIDTH)

    shifts, places, looks = np.zeros((3, *cells.shape), np.float32), straight, placing.looks
    assert looks is not None
    for _ in range(_ROUNDS):
        progress.check()
        found = explain(head_odds(0.0), places, bins, _blind_to_lesions(looks))
        looks = histograms(found.counts)
        firmness = gathered(np.square(found.slopes).sum(axis=0)) / _STRIDE + _SPRING
        for shift, slope in zip(shifts, found.slopes):
            shift += (gathered(slope) - _SPRING * shift) / firmness
        places = straight + np.array([cells.expand(shift).ravel()[near] for shift in shifts])
    return placing._replace(looks=looks), Bend(shifts, np.linalg.inv(to_view @ cells.matrix))


def _blind_to_lesions(looks: np.ndarray) -> np.ndarray:
    """With bright tissue as likely in white matter as in grey, lest lesions draw the cortex in."""
    tissues = [WHITE, GREY]
    bright = np.cumsum(looks[:, tissues], axis=0).min(axis=1) > _USUAL
    looks = looks.copy()
    looks[np.ix_(bright, tissues)] = looks[np.ix_(bright, tissues)].mean(axis=1, keepdims=True)
    return looks
