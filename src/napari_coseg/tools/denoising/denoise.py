"""Exact edge-preserving denoising."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from napari_coseg._base.errors import shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.image.masks.tissue import without_padding
from napari_coseg.image.noise import local_mean, noise_level, shot_noise
from napari_coseg.image.shapes import bounding_box
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.tools.common import ToolResult, joint_guarantee, merged_options, usable_pixels
from napari_coseg.tools.denoising.channel import NoisyChannel
from napari_coseg.tools.denoising.options import DenoiseOptions


@dataclass(frozen=True, eq=False, kw_only=True)
class DenoiseResult(ToolResult):
    """The outcome of `denoise`.

    Attributes
    ----------
    image
        With the shape, axes and dtype of `scan.data`. Pixels outside the mask are unchanged.
        Counts of very few photons become float32.
    noise
        Each channel's noise, as a standard deviation in the image's values. Where it grows with
        brightness, its root mean square.
    """

    image: np.ndarray = field(repr=False)
    noise: tuple[float, ...]
    options: DenoiseOptions = field(repr=False)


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
    options = merged_options(options or DenoiseOptions(), option_changes, strength=strength)
    progress = progress or Progress()
    scan = as_scan(image, spacing=spacing, channel_axis=channel_axis)
    usable, notes = usable_pixels(scan, mask)
    if options.distribution == "gaussian":
        usable = _without_surround(scan, usable)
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
        whole, where = channel.dtype.kind != "f", (steps, region)
        deviation: Any
        if shot := detrend and not options.noise and shot_noise(values, *where):
            deviation = shot.deviation(local_mean(values, 2.0, *where))
            noise = float(np.sqrt(np.mean(deviation[... if region is None else region] ** 2)))
        else:
            noise = deviation = options.noise or noise_level(values, *where, blurred)
        noises.append(noise)
        if options.distribution == "gaussian" and not noise:
            notes.append(f"No noise was found in channel {index + 1}, so it is unchanged.")
        elif options.strength and np.ptp(values):
            photon = shot.gain if shot else 0.0
            noisy = NoisyChannel(values, *where, noise, deviation, photon, options)
            settings = noisy.best_settings(stage.span(0.0, 0.2)) if detrend else (0.0, 1.0)
            if whole and photon > 0.5 and noise < 5:  # rounding would add much to the error
                whole, cleaned = False, cleaned.astype(np.float32, copy=False)
            values, labelling = noisy.solve(*settings, stage.span(0.2, 1.0), whole)
            solved.append(labelling)
            np.copyto(cleaned[index][box], values.reshape(inside.shape), "unsafe", where=inside)
    if cleaned.dtype != scan.data.dtype:
        notes.append(
            "The result is float32, since whole numbers are too coarse for so few photons."
        )
    progress.report(1.0, "Done")
    axis = scan.channel_axis
    return DenoiseResult(
        image=cleaned[0] if axis is None else np.ascontiguousarray(np.moveaxis(cleaned, 0, axis)),
        noise=tuple(noises),
        scan=scan,
        mask=usable,
        options=options,
        notes=tuple(notes),
        **joint_guarantee(solved),
    )


def _without_surround(scan: Scan, usable: np.ndarray) -> np.ndarray:
    """A constant surround holds no noise, and is often most of a volume."""
    inner = without_padding(scan.channels)
    if inner is None or not (inner & usable).any():
        return usable
    box = bounding_box(inner, margin=5)
    inner[box] = ndimage.grey_closing(inner[box], 5, mode="nearest")  # noise that was clipped
    return inner & usable
