"""Describing pictures alike: at a template's magnification and exposure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.filters import threshold_otsu

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.masses import ExtremalRegions
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import (
    Resized,
    mostly_inside,
    texture_features,
    width_of,
)
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View
from napari_coseg.image import shapes
from napari_coseg.image.intensity import LinearMap, quantile_maps
from napari_coseg.image.masks.tissue import is_detail, on_dark_air
from napari_coseg.image.sampling import sample, thumbnail
from napari_coseg.image.tokens import display_limits, patch_size, token_grid


class Summary(NamedTuple):
    """What a picture gives the normal model: samples of its vectors and tokens, and its regions."""

    vectors: np.ndarray
    tokens: np.ndarray | None
    regions: ExtremalRegions
    planes: int


@dataclass(frozen=True, eq=False)
class PictureFeatures:
    """`exposure` took each channel to the template's. `tokens` is a grid of DINOv2 unit vectors."""

    view: View
    exposure: Sequence[LinearMap]
    resized: Resized
    vectors: np.ndarray
    tokens: np.ndarray | None
    summary: Summary


def organ_mask(subject: StandardSubject) -> np.ndarray | None:
    """That of the one thing on a plain, dark background which the image shows, if it does."""
    image = on_dark_air(subject.values.max(axis=0))[0]
    small = thumbnail(image)
    dark = np.quantile(shapes.border(small), 0.25)
    step = (threshold_otsu(small.ravel()) - dark) / 2
    organ = shapes.filled(shapes.main_parts(small > dark + step))
    rest = abs(small[~organ] - dark) > step / 2
    if organ.mean() < 0.9 and np.count_nonzero(rest) < 0.1 * np.count_nonzero(organ):
        return shapes.filled(shapes.main_parts(image > dark + step))
    return None


class FeatureExtractor:
    """Describes pictures as the `template` is described, at a size that also suits the `other`."""

    def __init__(
        self, template: StandardSubject, other: StandardSubject, options: CosegOptions
    ) -> None:
        self.template, self._options = template, options
        organs = (organ_mask(each) is not None for each in {template, other})
        self.is_scan = template.affine is not None or all(organs)
        self._range = np.quantile(thumbnail(template.values.mean(axis=0)), [0, 0.99])
        self._view = view = self._view_of(template)
        self._trial = lru_cache(4)(lambda pixel: _described(Resized.of(view, pixel)))
        second, ndim = self._view_of(other), view.mask.ndim
        zoom, _ = self._match(other, second)
        larger = max(view.mask.size, second.mask.size / zoom**ndim)
        self._pixel = max(1, 1 / zoom, width_of(view.spacing, larger / P.most_pixels[ndim - 2]))
        self._window = 0.1 * width_of(view.spacing, larger) / self._pixel
        self._unit = float(np.clip(self._window / 30.0, 0.5, 1))  # finer features in a small image
        self._patch = max(
            map(patch_size, (view.mask.shape, tuple(np.divide(second.mask.shape, zoom))))
        )

    def __call__(self, subject: StandardSubject, progress: Progress) -> PictureFeatures:
        options, view = self._options, self._view_of(subject)
        zoom, exposure = self._match(subject, view)
        progress.check()
        resized = Resized.of(view, self._pixel * zoom, self._unit).exposed(exposure)
        derivatives = options.compare_by != "intensity" or options.gradient or options.texture
        vectors, tokens, inside = texture_features(resized, self._window, derivatives), None, None
        progress.check()
        if options.compare_by == "learned":
            patch = zoom * self._patch if view.pixel else patch_size(view.mask.shape)
            values = np.array([f(x) for f, x in zip(exposure, view.values[: view.channels])])
            limits = display_limits(self._view.values[: view.channels])
            limits[1] += 0.2 * (limits[1] - limits[0])  # room for what is brighter than normal
            grid = token_grid(values, patch, options.model_folder, progress, limits)
            # Averaging neighbours in the slice steadies them.
            tokens = ndimage.gaussian_filter(grid.astype(np.float32), 0.7, axes=(-3, -2))
            tokens /= np.maximum(np.linalg.norm(tokens, axis=-1, keepdims=True), 1e-12)
            inside = tokens[mostly_inside(resized.mask, tokens.shape[:-1])]
            inside = inside[:: len(inside) // 5_000 + 1]
        regions, planes = ExtremalRegions.of(resized, *self._range), len(exposure)
        samples = sample(vectors, resized.mask, 12_000)
        summary = Summary(samples, inside, regions, planes + (planes > 1))
        return PictureFeatures(view, exposure, resized, vectors, tokens, summary)

    def _view_of(self, subject: StandardSubject) -> View:
        """The compared pixels. A generous mask would add padding, and a small one hide context."""
        mask = subject.mask
        if self.is_scan and (organ := organ_mask(subject)) is not None:
            organ = organ if subject.finite is None else organ & subject.finite
            if mask is None or (is_detail(mask, organ) and self.template.mask is None):
                mask = organ if mask is None else organ | mask
            elif not is_detail(mask & organ, organ):
                mask = mask & organ
        return View.of(replace(subject, mask=mask))

    def _match(self, subject: StandardSubject, view: View) -> tuple[float, Sequence[LinearMap]]:
        """How many of the subject's pixels are as wide as one of the template's, and its exposure.

        A crop changes both size and histogram, so neither tells. Each likely answer is tried, and
        the one is kept under which pixels have the nearest neighbours in the other picture.
        """
        template, ndim, zooms = self.template, view.mask.ndim, [1.0]
        exposures: list[Sequence[LinearMap]] = [[LinearMap()] * len(view.values)]
        if subject is template:
            return 1.0, exposures[0]
        ratio = math.sqrt(view.mask.size / self._view.mask.size)
        if subject.unit == template.unit and (
            subject.unit != "px" or subject.spacing != template.spacing
        ):
            zooms = [min(template.spacing) / min(subject.spacing)]
        elif ndim == 2 and max(ratio, 1 / ratio) > P.notable_ratio:
            zooms.append(ratio)  # the same field, saved at another size
        if not self._options.same_exposure:
            samples = (sample(each.values, each.mask, 6_000) for each in (view, self._view))
            exposures += zip_longest(*map(_exposures, *samples), fillvalue=LinearMap())
        trials = []
        for resampled, zoom in enumerate(zooms):
            sizes = self._view.mask.size, view.mask.size / zoom**ndim
            pixels = max(min(sizes), max(sizes) / 4) / 20_000
            pixel = max(1, 1 / zoom, width_of(view.spacing, pixels))
            resized = Resized.of(view, pixel * zoom)
            for changed, exposure in enumerate(exposures):
                # With an offset nearly anything can be made to fit.
                offset = max(abs(f.offset) for f in exposure) / (np.ptp(self._range) or 1)
                doubt = P.match_margin * (bool(changed) + resampled + 2 * min(offset / 0.1, 1))
                distance = _chamfer(_described(resized.exposed(exposure)), self._trial(pixel))
                trials.append((distance + doubt, zoom, exposure))
        return min(trials, key=lambda trial: trial[0])[1:]


def _exposures(moving: np.ndarray, fixed: np.ndarray) -> list[LinearMap]:
    """Gains that match the bright end or the median, and one about the median for the tails."""
    maps = quantile_maps(moving, fixed)
    ours, theirs = float(np.median(moving)), float(np.median(fixed))
    gains = [*maps[2:], LinearMap(theirs / ours if min(ours, theirs) > 0 else 1.0)]
    return [*gains, *(LinearMap(f.gain, theirs - f.gain * ours) for f in maps[1:2])]


def _described(resized: Resized) -> np.ndarray:
    window = 0.1 * width_of(resized.spacing, 20_000)
    return sample(texture_features(resized, window), resized.mask, 1_000).T


def _chamfer(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The log of the mean distance to the nearest neighbour, averaged over the two directions."""
    centres = np.median(theirs, axis=0)
    spreads = np.abs(theirs - centres).mean(axis=0)
    spreads += 0.05 * spreads.max() or 1.0
    pair = [np.arcsinh((each - centres) / spreads) for each in (ours, theirs)]
    ways = (KDTree(bank).query(asking[::3], eps=1)[0] for bank, asking in (pair, pair[::-1]))
    return float(np.mean([np.log(distances.mean() + 0.01) for distances in ways]))
