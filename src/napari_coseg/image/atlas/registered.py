"""A volume registered to the atlas: the goodness of the fit, and its tissues' intensities."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.affine import AffineFit
from napari_coseg.image.atlas.coarse import BODY_FROM, Channel, CoarseVolume
from napari_coseg.image.atlas.deformable import register_deformably
from napari_coseg.image.atlas.fit import AtlasFit, DisplacementField
from napari_coseg.image.atlas.likelihood import likelihood
from napari_coseg.image.atlas.priors import LINING, tissue_priors
from napari_coseg.image.filters import masked_mean

_INNER_FROM = 5.0  # millimetres of depth, clear of the surface
_INNER_VOLUME, _TELLING = 1.47e6, 4e3  # cubic millimetres: below that depth, and of any tissue
_FINE, _BROAD = 2.0, 10.0  # the widths between which the anatomy's pattern lies
# The ellipsoid with the brain's moments of inertia, as the quadratic form that is 1 on it.
_ELLIPSOID = np.linalg.inv(5 * np.array([[1100.0, 0, 0], [0, 1650, 125], [0, 125, 990]]))


class Tissues(NamedTuple):
    """Typical values, NaN where the scan holds too little of a tissue."""

    white: float
    grey: float
    fluid: float


class RegisteredVolume:
    """A coarse volume with the atlas's maps resampled on it."""

    def __init__(
        self, view: CoarseVolume, affine: AffineFit, displacement: DisplacementField | None = None
    ) -> None:
        self.view, self.affine = view, affine
        self.coarse = coarse = AtlasFit(affine.matrix @ view.to_points, displacement)
        self.fit = coarse.on(np.linalg.solve(view.to_points, view.from_volume))
        self._places = coarse.places(view.values.shape)
        self.depth, self.grey, self.fluid = (
            maps.look_up(name, self._places) for name in ("depth", "grey", "fluid")
        )
        self._cell = abs(np.linalg.det(coarse.to_atlas))
        self.inner = self.depth > _INNER_FROM

    def deformed(self, progress: Progress) -> RegisteredVolume:
        fitted = RegisteredVolume(self.view, *register_deformably(self.view, self.affine, progress))
        fitted.fit = replace(fitted.fit, correlation=self.correlation)
        return fitted

    @property
    def covered(self) -> float:
        """The share of the brain that is in view."""
        return float(self.inner.sum() * self._cell / _INNER_VOLUME)

    @property
    def filled(self) -> float:
        """The share of the atlas's brain that is not air."""
        return float(np.mean(self.view.values[self.inner] > BODY_FROM))

    @property
    def stretch(self) -> float:
        """The ratio of the largest enlargement, along any direction, to the smallest."""
        return float(np.linalg.cond(self.affine.matrix[:3, :3]))

    def places(self, where: np.ndarray) -> np.ndarray:
        """MNI millimetres, `(3, n)`."""
        return self._places.reshape(3, -1).compress(where.ravel(), axis=1)

    def brain_posterior(self, where: np.ndarray, blur: float) -> np.ndarray:
        """The probability of brain, from place and brightness."""
        assert self.affine.histograms is not None
        histograms = self.affine.histograms.copy()
        given = tissue_priors(blur), self.places(where), self.view.bins[where]
        total = likelihood(*given, histograms).likelihoods
        histograms[:, LINING:] = 0
        return likelihood(*given, histograms).likelihoods / total

    @functools.cached_property
    def correlation(self) -> float:
        """How well grey matter and fluid predict the brain's inside: a correlation.

        It is the better side's, since a tumour may have disfigured the other.
        """
        values = self.view.bias_corrected
        clipped = np.clip(values, *np.quantile(values[self.inner], [0.02, 0.98]))
        details = np.array([self._detail(each) for each in (clipped, self.grey, self.fluid)], float)
        across = self._places[0][self.inner]
        sides = [side for side in (across > -5, across < 5) if side.mean() > 0.3]
        return max(_correlation(details.compress(side, axis=1)) for side in sides)

    def _detail(self, image: np.ndarray) -> np.ndarray:
        fine, broad = (
            masked_mean(image, self.inner, [width / step for step in self.view.spacing])
            for width in (_FINE, _BROAD)
        )
        return (fine - broad)[self.inner]

    @functools.cached_property
    def outline(self) -> float:
        """From -1 to 1: whether tissue follows the brain or an ellipsoid, where they differ."""
        near = np.abs(self.depth) < 20
        offsets = self.places(near) - maps.CENTRE[:, None].astype(np.float32)
        in_ellipsoid = np.sum(offsets * (_ELLIPSOID.astype(np.float32) @ offsets), axis=0) < 1
        depth, bins = self.depth[near], self.view.bins[near]
        bulges, hollows = bins[(depth > 1) & ~in_ellipsoid], bins[(depth < -3) & in_ellipsoid]
        if min(bulges.size, hollows.size) < 0.004 * self.inner.sum() / self.covered:
            return 0.0
        inside, outside = (
            np.bincount(each, minlength=256) / max(each.size, 1)
            for each in (self.view.bins[self.depth > 1], bins[depth < -3])
        )
        like_brain = inside > outside
        return float(like_brain[bulges].mean() - like_brain[hollows].mean())

    def tissues(self, channel: Channel) -> Tissues:
        """In any channel of the volume, where air is 0."""
        view = self.view if channel is self.view.channel else replace(self.view, channel=channel)
        white = self.inner & (self.grey + self.fluid < 0.1)
        grey = self.inner & (self.grey > 0.8)
        ventricles = (self.depth > 20) & (self.fluid > 0.7)
        least = _TELLING / self._cell
        found = (view.bias_corrected[where] for where in (white, grey, ventricles))
        return Tissues(
            *(float(np.median(each)) if each.size >= least else np.nan for each in found)
        )


def _correlation(rows: np.ndarray) -> float:
    """Of the first row with its best prediction from the others."""
    products = rows @ rows.T
    explained = products[0, 1:] @ np.linalg.lstsq(products[1:, 1:], products[0, 1:])[0]
    return float(np.sqrt(max(explained, 0) / (products[0, 0] + 1e-9)))
