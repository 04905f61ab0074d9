"""Depth from a rectified stereo pair."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.multilabel.minimize import minimize_labels
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.tools.common import ToolResult, joint_guarantee, merged_options, usable_pixels
from napari_coseg.tools.stereo.matching import comparable, depth_edge_weights, matching_costs
from napari_coseg.tools.stereo.options import DisparityOptions

_WEIGHTS = {"truncated_linear": 1.0, "linear": 0.6, "quadratic": 0.25, "potts": 1.0}


@dataclass(frozen=True, eq=False, kw_only=True)
class DisparityResult(ToolResult):
    """The outcome of `disparity`. `scan` is the left image.

    `labels` holds the shifts d, with left[y, x] ~ right[y, x - d], and 0 outside the mask.
    """

    labels: np.ndarray = field(repr=False)
    right: Scan = field(repr=False)
    options: DisparityOptions = field(repr=False)


@lists_options(DisparityOptions)
def disparity(
    left: Any,
    right: Any,
    max_disparity: int | None = None,
    mask: Any = None,
    *,
    channel_axis: int | None = None,
    options: DisparityOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> DisparityResult:
    """Find each pixel's shift d, with left[y, x] ~ right[y, x - d]. Nearer points shift more.

    Parameters
    ----------
    left, right
        2D arrays, Scans, paths or napari layers of one shape, rectified so that each point lies
        on the same row in both. Their exposures may differ.
    max_disparity
        The largest shift to try, in pixels.
    mask
        The pixels of `left` to match.
    channel_axis
        The axis that holds colours, if the inputs do not say.
    options, **option_changes
        A `DisparityOptions`, and any of its fields by name, such as `prior="linear"`.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    DisparityResult
        Its `labels` are the shifts, in whole pixels.

    Examples
    --------
    >>> left = np.random.default_rng(0).random((12, 30))
    >>> int(disparity(left, np.roll(left, -2, axis=1), max_disparity=4).labels[6, 15])
    2
    """
    options = merged_options(
        options or DisparityOptions(), option_changes, max_disparity=max_disparity
    )
    progress = progress or Progress()
    if left is right and hasattr(left, "data_to_world"):
        raise InputError(f"The layer {left.name} is picked twice. Pick the left and right views.")
    first = as_scan(left, channel_axis=channel_axis, name="the left image")
    second = as_scan(right, channel_axis=channel_axis, name="the right image")
    plane = _common_plane(first, second)
    shifts = _shifts(options, plane)
    require_memory(
        plane[0] * plane[1] * (28 * len(shifts) + 64 * len(first.channels) + 160),
        f"Matching {shape_text(plane)} pixels at {len(shifts)} shifts",
        "Narrow the range of shifts, or crop or shrink the images.",
    )
    usable, notes = usable_pixels(first, mask)
    seen, more_notes = usable_pixels(second, None)
    finite = [usable_pixels(first, None)[0], seen]
    for scan, inside in zip((first, second), finite):
        values = scan.channels[:, inside]
        if np.all(values == values[:, :1]):
            raise InputError(f"{scan.name} is constant, so nothing in it can be matched.")
    views = comparable(
        [scan.channels.reshape(-1, *plane) for scan in (first, second)],
        [inside.reshape(plane) for inside in finite],
    )
    costs = matching_costs(views[0], views[1], seen.reshape(plane), shifts, progress.span(0, 0.1))
    solved = minimize_labels(
        costs,
        options.prior,
        _WEIGHTS[options.prior] * options.smoothness,
        mask=None if usable.all() else usable.reshape(plane),
        edge_weights=depth_edge_weights(views[0]),
        engine=options.engine,
        progress=progress.span(0.1, 1.0),
    )
    progress.report(1.0, "Done")
    return DisparityResult(
        labels=np.where(usable, solved.labels.reshape(first.shape) + shifts.start, 0),
        scan=first,
        right=second,
        mask=usable,
        options=options,
        notes=(*notes, *more_notes),
        **joint_guarantee([solved]),
    )


def _common_plane(left: Scan, right: Scan) -> tuple[int, int]:
    """The height and width. One slice of a stack counts as a 2D image."""
    if left.channels.shape != right.channels.shape:
        raise InputError(
            f"{left.name} is {shape_text(left.data.shape)} but {right.name} is "
            f"{shape_text(right.data.shape)}. A stereo pair needs one size and the same channels."
        )
    plane = list(left.shape)
    if len(plane) == 3 and 1 in plane:
        plane.remove(1)
    if len(plane) != 2:
        raise InputError(
            f"{left.name} is {shape_text(left.shape)}, but a stereo pair is 2D. Pick one slice, "
            "or if one axis holds colours, name it with channel_axis."
        )
    return plane[0], plane[1]


def _shifts(options: DisparityOptions, plane: tuple[int, int]) -> range:
    low, high, width = options.min_disparity, options.max_disparity, plane[1]
    if not -width < low < high < width:
        raise InputError(
            f"Shifts from {low} to {high} cannot be tried. max_disparity must exceed "
            f"min_disparity, and both must be smaller than the images' width of {width}."
        )
    return range(low, high + 1)
