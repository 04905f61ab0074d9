"""Exact edge-preserving denoising."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.errors import shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, face_offsets
from napari_coseg.image.noise import noise_level, shot_noise
from napari_coseg.image.shapes import Spacing, bounding_box
from napari_coseg.multilabel.costs import DistanceCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.methods import minimize_energy
from napari_coseg.multilabel.priors import Prior, make_prior
from napari_coseg.multilabel.solution import Labelling
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.tools import inputs as tool_inputs
from napari_coseg.tools.denoising.options import MOST_LEVELS, DenoiseOptions
from napari_coseg.tools.denoising.photons import photon_terms
from napari_coseg.tools.denoising.result import DenoiseResult
from napari_coseg.tools.denoising.trend import smooth_trend
from napari_coseg.tools.denoising.weights import axis_count, noise_weights

_USUAL_LEVELS = 256
_STEPS_PER_NOISE = 4
_SURROUND_WIDTH = 5  # clipped noise is not constant over so many pixels
_LONE_COUNTS = 0.002  # for each pixel of the surround
_OUTLIER_WEIGHT = 0.9  # shared among the axes; below 1, lines one pixel wide survive


class Levels(NamedTuple):
    """Label l stands for the value `low + l * step`."""

    low: float
    step: float
    number: int


@lists_options(DenoiseOptions)
def denoise(
    image: Any,
    strength: float | None = None,
    mask: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    options: DenoiseOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> DenoiseResult:
    """Remove noise and keep edges, by the exact minimum of a total-variation energy.

    Parameters
    ----------
    image
        A 2D or 3D array, Scan, path or napari layer. Channels are denoised one by one.
    strength
        1, the default, suits the noise and the amount of detail found in the image.
    mask
        The pixels to denoise. The others, NaN pixels and a constant surround keep their values.
    spacing, channel_axis
        Override what the input says, as in `as_scan`.
    options, **option_changes
        A `DenoiseOptions`, and any of its fields by name, such as `prior="huber"`.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    DenoiseResult
        Its `image` has the shape and type of the input; float32 for counts of very few photons.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 10, (32, 32))
    >>> bool(denoise(noisy).image.std() < 2)
    True
    """
    options = tool_inputs.settled_options(
        options or DenoiseOptions(), option_changes, strength=strength
    )
    progress = progress or Progress()
    scan = as_scan(image, spacing=spacing, channel_axis=channel_axis)
    tool_inputs.require_room(scan, "Denoising")
    usable, notes = tool_inputs.usable_pixels(scan, mask)
    tool_inputs.require_pixels(usable, scan)
    if options.distribution == "gaussian":
        _leave_out_surround(scan, usable)
    box = bounding_box(usable)
    inside = usable[box]
    require_memory(220 * inside.size, f"Denoising {shape_text(inside.shape)} pixels")
    axes = [axis for axis, n in enumerate(inside.shape) if n > 1] or [0]
    steps = tuple(scan.spacing[axis] for axis in axes)
    shape = [inside.shape[axis] for axis in axes]
    region = None if inside.all() else inside.reshape(shape)
    cleaned = scan.channels.copy()
    noises, solved = [], []
    blurred = scan.affine is not None
    # Plain total variation, a set number of levels and noise that is not white allow no trend.
    plain = blurred or options.levels or not options.protect_edges
    detrend = options.distribution == "gaussian" and not plain
    for index, channel in enumerate(scan.channels):
        stage = progress.span(index / len(cleaned), (index + 1) / len(cleaned))
        stage.report(0.0, "Measuring the noise")
        values = np.where(inside, channel[box], channel[box].flat[inside.argmax()])
        values = values.astype(float).reshape(shape)
        whole = channel.dtype.kind != "f"
        trend = weights = None
        if detrend and not options.noise and (shot := shot_noise(values, steps, region)):
            trend, weights, noise, fractional = photon_terms(
                values, shot, steps, region, stage.span(0, 0.05)
            )
            if whole and fractional and options.strength:
                whole, cleaned = False, cleaned.astype(np.float32, copy=False)
        else:
            noise = options.noise or noise_level(values, steps, region, blurred)
            if detrend and noise:
                trend = smooth_trend(values, noise, steps, region, stage)
        noises.append(noise)
        if options.distribution == "gaussian" and not noise:
            notes += (f"No noise was found in channel {index + 1}, so it is unchanged.",)
        elif options.strength and np.ptp(values):
            terms = trend, weights
            solved.append(_clean(values, *terms, region, steps, whole, noise, options, stage))
            np.copyto(cleaned[index][box], values.reshape(inside.shape), "unsafe", where=inside)
    if cleaned.dtype != scan.data.dtype:
        notes += ("The result is float32, since whole numbers are too coarse for so few photons.",)
    progress.report(1.0, "Done")
    axis = scan.channel_axis
    return DenoiseResult(
        image=cleaned[0] if axis is None else np.ascontiguousarray(np.moveaxis(cleaned, 0, axis)),
        noise=tuple(noises),
        scan=scan,
        mask=usable,
        options=options,
        notes=notes,
        **tool_inputs.joint_guarantee(solved),
    )


def _leave_out_surround(scan: Scan, usable: np.ndarray) -> None:
    """A constant surround holds no noise, and is often most of a volume."""
    plain = (scan.channels == scan.channels[:, *[slice(1)] * scan.ndim]).all(axis=0)
    if plain.mean() > 0.01 and (usable & ~plain).any() and not _is_speckled(plain):
        box = bounding_box(usable & ~plain, margin=_SURROUND_WIDTH)
        rest = usable[box] & ~ndimage.grey_opening(plain[box], _SURROUND_WIDTH, mode="nearest")
        usable[...] = False
        usable[box] = rest


def _is_speckled(plain: np.ndarray) -> bool:
    """A dark field with few photons is mostly zeros too, but dotted with lone counts."""
    lone = (
        plain[..., :-4] & plain[..., 1:-3] & ~plain[..., 2:-2] & plain[..., 3:-1] & plain[..., 4:]
    )
    return bool(np.count_nonzero(lone) > _LONE_COUNTS * np.count_nonzero(plain))


def _clean(
    values: np.ndarray,
    trend: np.ndarray | None,
    weights: list[Any] | None,
    mask: np.ndarray | None,
    spacing: Spacing,
    whole: bool,
    noise: float,
    options: DenoiseOptions,
    progress: Progress,
) -> Labelling:
    """Denoise `values` in place. The prior sees them less `trend`; `whole` keeps them whole.

    `weights`, in the image's values, replace those for noise of one size.
    """
    levels = _levels(values, whole and not weights, noise / (4 if weights else 1), options)
    base = levels.low if trend is None else trend - levels.number // 2 * levels.step
    target = (values - base) / levels.step
    beyond = (target < -0.5) | (target > levels.number - 0.5)
    target.clip(-levels.number, 2 * levels.number, out=target)
    noise /= levels.step
    squared = options.distribution == "gaussian"
    if weights:
        weights = [each / levels.step for each in weights]
    elif squared:
        weights = noise_weights(target, mask, spacing, noise, options.protect_edges)
    else:
        weights = [_OUTLIER_WEIGHT / axis_count(spacing)] * values.ndim
    edges = [
        Edges(offset, weight * (options.strength * min(spacing) / step))
        for offset, weight, step in zip(face_offsets(values.ndim), weights, spacing)
    ]
    energy = LabelEnergy(
        DistanceCosts(target, squared),
        GridGraph(values.shape, edges, mask),
        _prior(options.prior, levels.number, noise),
    )
    result = minimize_energy(energy, "auto", options.engine, progress.span(0.05, 1.0))
    cleaned = base + levels.step * result.labels
    if trend is not None:
        cleaned.clip(values.min(), values.max(), out=cleaned)
    # A value too far out for any level stays, unless it was removed as an outlier.
    kept = beyond & ((result.labels == 0) | (result.labels == levels.number - 1))
    np.copyto(values, np.rint(cleaned) if whole else cleaned, where=~kept)
    return result


def _levels(values: np.ndarray, whole: bool, noise: float, options: DenoiseOptions) -> Levels:
    low, span = float(values.min()), float(np.ptp(values))
    if options.levels:
        number = max(min(options.levels, int(span) + 1) if whole else options.levels, 2)
        return Levels(low, span / (number - 1), number)
    step = min(span / (_USUAL_LEVELS - 1), noise / _STEPS_PER_NOISE or math.inf)
    if whole:
        step = max(math.floor(step), 1)
    high, reach = float(values.max()), step * (MOST_LEVELS - 1)
    if span > reach:
        low = max(low, min(float(np.median(values)) - reach / 2, high - reach))
        low = math.floor(low) if whole else low
    return Levels(low, step, min(math.floor((high - low) / step + 1e-6) + 1, MOST_LEVELS))


def _prior(name: str, count: int, noise: float) -> Prior:
    """Scaled to cost what the linear prior does for steps about as large as the noise."""
    if name == "linear":
        return make_prior(name, count)
    if name == "huber":
        bend = max(noise / 8, 1.0)
        return Prior.from_profile(make_prior(name, count, delta=bend).table[0] / bend)
    return Prior.from_profile(make_prior(name, count).table[0] / max(noise, 2.0))
