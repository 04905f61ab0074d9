"""Intensity normalisation. A level is a z-score about the main peak, after bias correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.priors import AtlasPriors
from napari_coseg.image.filters import masked_mean, smooth_within_edges
from napari_coseg.image.intensity import fit_shading, main_peak
from napari_coseg.image.sampling import Lattice, sample_points

_SAMPLES = 12_000
_FEWEST = 200
_LEAST_FLUID, _FARTHEST_FLUID = 3.0, 30.0  # levels
_BRIGHTEST_GREY = 1.4  # levels above white matter in FLAIR; real scans reach 1.3
CONTRASTS = ("flair", "t2", "t1")  # of MRI. Each of the rest orders the tissues like one of them.
_LIKE = {"dwi": "flair", "adc": "t2"}
_T1_BETWEEN = (0.1, 0.18)  # of the way from white matter to fluid, at which grey matter lies


@dataclass(frozen=True, eq=False)
class IntensityScale:
    """A pixel's level is (value - offset) / unit, and `offset` is on the lattice.

    `fluid` is the level of fluid, and `contrasts` the shares of the likely ones.
    """

    offset: np.ndarray
    unit: float
    fluid: float
    contrasts: dict[str, float]


def on_lattice(
    channel: np.ndarray, mask: np.ndarray, share: np.ndarray, lattice: Lattice
) -> np.ndarray:
    """Means of the mask's pixels with less noise.

    `share` is how much of each cell the mask holds.
    """
    coarse = lattice.shrink(channel * mask) / np.maximum(share, 1e-6)
    widths = [P.noise_width / s * (k == 1) for s, k in zip(lattice.spacing, lattice.factors)]
    if max(widths) > 0.45:
        unit = main_peak(channel[sample_points(mask, _SAMPLES)]).width
        coarse = smooth_within_edges(coarse / unit, share > 0, widths, P.edge) * unit
    return coarse


def fit_scale(coarse: np.ndarray, priors: AtlasPriors, contrast: str | None) -> IntensityScale:
    """From solid tissue that is like its mirror image, so that a large tumour does not count."""
    points = np.array(sample_points(_enough(priors.solid, priors.mask), _SAMPLES))
    flat = coarse - fit_shading(coarse[tuple(points)], points, coarse.shape).on_grid()
    centre, width = main_peak(flat[tuple(points)])
    broad = priors.mean(np.clip((flat - centre) / width, -2, 2), 2 * P.context_width)
    usual = _enough(priors.solid & (abs(broad - priors.mirrored(broad)) < 1), priors.mask)
    points = np.array(sample_points(usual, _SAMPLES))
    white, values = priors.white[tuple(points)], flat[tuple(points)]
    cortex = np.median(values[_enough(white < 0.25)])
    grey = cortex - np.median(values[_enough(white > 0.75)])
    drift = fit_shading(coarse[tuple(points)] + grey * white, points, coarse.shape).on_grid()
    flat = coarse - drift
    centre, width = main_peak(flat[usual])
    pure = main_peak(flat[_enough(usual & (priors.white > 0.75), usual)])

    in_ventricles = flat[_enough(priors.ventricles, priors.mask)] - pure.centre
    darkest, brightest = np.percentile(in_ventricles, [15, 85])
    # A tumour may fill the atlas's ventricles, but not all the other places that hold fluid.
    near_fluid = flat[_enough(~priors.solid & (priors.depth > P.rim), priors.mask)] - centre
    contrast = _LIKE.get(contrast or "", contrast)
    is_bright = contrast == "t2" if contrast else np.percentile(near_fluid, [10, 90]).sum() > 0
    fluid = float(brightest if is_bright else -darkest)
    if contrast or is_bright:
        contrasts = {contrast or "t2": 1.0}
    else:
        # Confluent lesions would make white matter seem bright, so its median is taken no higher
        # than half a peak width above its lower quartile.
        solid = values[_enough((white > 0.75) & (values > np.median(values) - fluid / 2))]
        above = min(np.median(solid), np.percentile(solid, 25) + width / 2) - cortex
        t1 = float(np.interp(above / max(fluid, width), _T1_BETWEEN, (0, 1)))
        contrasts = {name: share for name, share in (("t1", t1), ("flair", 1 - t1)) if share}

    if "flair" in contrasts and (both := grey / _BRIGHTEST_GREY) > width:
        # With little noise, white matter has a peak of its own, and all grey would stand out.
        centre, width = centre + (both - width) / 2, both
    width = max(width, fluid / _FARTHEST_FLUID)  # for images with no noise
    centre = np.clip(centre, pure.centre - width / 2, pure.centre + width / 2)
    fluid = (1 if is_bright else -1) * max(fluid / width, _LEAST_FLUID)
    return IntensityScale(drift + np.float32(centre), float(width), fluid, contrasts)


def _enough(chosen: np.ndarray, otherwise: np.ndarray | None = None) -> np.ndarray:
    """`chosen`, unless a scan that shows little of the brain has too few of them."""
    if np.count_nonzero(chosen) >= min(_FEWEST, chosen.size // 500 + 20):
        return chosen
    return np.ones_like(chosen) if otherwise is None else otherwise


def derived_channels(
    channels: Sequence[np.ndarray],
    mask: np.ndarray,
    spacing: Sequence[float],
    gradient: bool,
    texture: bool,
) -> list[np.ndarray]:
    """The logarithms of edge strength and of local variance, whichever are asked for."""
    if not (gradient or texture):
        return []
    points = sample_points(mask, _SAMPLES)
    peaks = [main_peak(channel[points]) for channel in channels]
    scaled = [(channel - np.float32(c)) / np.float32(w) for channel, (c, w) in zip(channels, peaks)]

    def mean(image: np.ndarray, width: float) -> np.ndarray:
        return masked_mean(image, mask, [width / step for step in spacing])

    derived = []
    if gradient:
        smooth = [mean(channel, P.noise_width) for channel in scaled]
        axes = [axis for axis, n in enumerate(mask.shape) if n > 1]
        slopes = [np.gradient(each, spacing[axis], axis=axis) for each in smooth for axis in axes]
        derived.append(mean(np.square(slopes).sum(axis=0), P.cell / 2))
    if texture:
        details = [channel - mean(channel, P.cell / 2) for channel in scaled]
        derived.append(mean(np.square(details).sum(axis=0), P.cell))
    return [np.log(each + 0.01) for each in derived]
