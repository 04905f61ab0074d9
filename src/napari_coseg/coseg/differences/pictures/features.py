"""Describing a run's pictures alike: at the control's magnification and exposure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.cells import Cells, Resized
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View
from napari_coseg.image.intensity import LinearMap, quantile_maps
from napari_coseg.image.sampling import cell_width, sample
from napari_coseg.image.tokens import display_limits, patch_size, token_grid


@dataclass(frozen=True, eq=False)
class PictureFeatures:
    """`exposure` takes each plane to the control's.

    `tokens` are grids of DINOv2 unit vectors: a second one if the magnification is in doubt.
    """

    name: str
    exposure: Sequence[LinearMap]
    cells: Cells
    vectors: np.ndarray
    tokens: Sequence[np.ndarray]


class FeatureExtractor:
    """Describes pictures as the `control` is described, at a size that also suits the `sample`."""

    def __init__(
        self,
        control: StandardSubject,
        sample: StandardSubject,
        options: CosegOptions,
        progress: Progress,
    ) -> None:
        self._subject, self._options = control, options
        self._view = view = View.of(control)
        other, ndim = View.of(sample), len(control.shape)
        zoom, _ = self._match(sample, other, progress)
        larger = max(view.mask.size, other.mask.size / zoom**ndim)
        self._pixel = max(1, 1 / zoom, _width(view.spacing, larger / P.most_pixels[ndim - 2]))
        resized = Resized.of(view, self._pixel)
        pixels = resized.mask.size * larger / view.mask.size
        self._cell = max(2, _width(resized.spacing, pixels / P.cells))
        self._patch = max(map(patch_size, (view.mask.shape, np.divide(other.mask.shape, zoom))))
        self._control = Cells.of(resized, self._cell, progress)

    def __call__(self, subject: StandardSubject, progress: Progress) -> PictureFeatures:
        view = View.of(subject)
        zoom, exposure = self._match(subject, view, progress)
        resized = _exposed(Resized.of(view, self._pixel * zoom), exposure)
        cells, tokens = Cells.of(resized, self._cell, progress), []
        if self._options.compare_by == "learned":
            values = np.array([f(x) for f, x in zip(exposure, view.filled[: view.channels])])
            limits = display_limits(self._view.filled[: view.channels])
            limits[1] += (limits[1] - limits[0]) * 0.2  # room for what is brighter than the control
            patches, own = [zoom * self._patch], patch_size(view.mask.shape)
            if view.pixel is None and patches[0] > P.notable_ratio * own:
                patches.append(own)
            folder = self._options.model_folder
            tokens = [_unit(token_grid(values, p, folder, progress, limits)) for p in patches]
        vectors = cells.standardised(self._control)
        return PictureFeatures(subject.name, exposure, cells, vectors, tokens)

    def _match(
        self, subject: StandardSubject, view: View, progress: Progress
    ) -> tuple[float, Sequence[LinearMap]]:
        """How many of the subject's pixels are as wide as one of the control's, and its exposure.

        A crop changes both size and histogram, so neither tells. Each likely answer is tried, and
        the one is kept under which cells have the nearest neighbours in the other picture.
        """
        control, ndim, zooms = self._subject, view.mask.ndim, [1.0]
        ratio = math.sqrt(view.mask.size / self._view.mask.size)
        if subject.unit == control.unit and (
            subject.unit != "px" or subject.spacing != control.spacing
        ):
            zooms = [min(control.spacing) / min(subject.spacing)]
        elif ndim == 2 and max(ratio, 1 / ratio) > P.notable_ratio:
            zooms.append(ratio)  # the same field, saved at another size
        exposures: list[Sequence[LinearMap]] = [[LinearMap()] * len(view.values)]
        if not self._options.same_exposure:
            samples = (sample(each.values, each.mask, 6_000) for each in (view, self._view))
            exposures += zip_longest(*map(_exposures, *samples), fillvalue=LinearMap())
        trials = []
        for resampled, zoom in enumerate(zooms):
            sizes = self._view.mask.size, view.mask.size / zoom**ndim
            pixel = max(1, 1 / zoom, (max(min(sizes), max(sizes) / 4) / 40_000) ** (1 / ndim))
            theirs = Cells.of(Resized.of(self._view, pixel), 3, progress)
            resized, bank = Resized.of(view, pixel * zoom), theirs.standardised(theirs)
            for changed, exposure in enumerate(exposures):
                ours = Cells.of(_exposed(resized, exposure), 3, progress).standardised(theirs)
                doubt = P.match_margin * (bool(changed) + resampled)
                trials.append((_chamfer(ours, bank) + doubt, zoom, exposure))
        return min(trials, key=lambda trial: trial[0])[1:]


def _exposures(moving: np.ndarray, fixed: np.ndarray) -> list[LinearMap]:
    """The likely gains, each with the offset that makes the medians, often background, agree."""
    ours, theirs = float(np.median(moving)), float(np.median(fixed))
    gains = [each.gain for each in quantile_maps(moving, fixed)[:2]]
    gains += [theirs / ours] if min(ours, theirs) > 0 else []
    return [LinearMap(gain, theirs - gain * ours) for gain in gains]


def _unit(grid: np.ndarray) -> np.ndarray:
    """Tokens of length one, averaged with their neighbours in the slice, which steadies them."""
    tokens = ndimage.gaussian_filter(grid.astype(np.float32), 0.7, axes=(-3, -2))
    return tokens / np.maximum(np.linalg.norm(tokens, axis=-1, keepdims=True), 1e-12)


def _chamfer(one: np.ndarray, other: np.ndarray) -> float:
    """The log of the mean distance to the nearest neighbour, averaged over the two directions."""
    ways = (
        KDTree(bank, balanced_tree=False).query(asking[::7], eps=1)[0]
        for bank, asking in ((one, other), (other, one))
    )
    return float(np.mean([np.log(distances.mean() + 0.01) for distances in ways]))


def _exposed(resized: Resized, exposure: Sequence[LinearMap]) -> Resized:
    return replace(resized, values=np.array([f(x) for f, x in zip(exposure, resized.values)]))


def _width(spacing: Sequence[float], pixels: float) -> float:
    """That of a lattice's cells which each hold so many pixels."""
    return cell_width(spacing, (pixels * math.prod(spacing)) ** (1 / len(spacing)))
