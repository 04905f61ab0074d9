"""Stereo terms: how well each pixel matches at each shift, and where depth may jump."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress

# In units of the mean step between neighbouring pixels.
_VALUE_CAP = 1.5
_SLOPE_CAP = 0.5
_EDGE = 1.5

_SLOPE_WEIGHT = 2.0
_EDGE_WEIGHT = 0.15
_UNSEEN = 0.5  # of the pixel's mean cost: no evidence for or against a shift out of view


def comparable(images: list[np.ndarray], usable: list[np.ndarray]) -> list[np.ndarray]:
    """Two `(channels, height, width)` views at one exposure, in units of their texture."""
    matched = []
    for image, inside in zip(images, usable):
        values = image[:, inside].astype(float)
        centre = values.mean(axis=1)[:, None, None]
        spread = np.abs(values - centre[:, 0]).mean() or 1.0
        matched.append(np.where(inside, (image - centre) / spread, 0).astype(np.float32))
    steps = np.abs(np.diff(matched[0], axis=2)).mean(axis=0)
    texture = steps[usable[0][:, 1:] & usable[0][:, :-1]].sum() / usable[0].sum() or 1.0
    return [image / texture for image in matched]


def matching_costs(
    left: np.ndarray, right: np.ndarray, seen: np.ndarray, shifts: range, progress: Progress
) -> np.ndarray:
    """Costs shaped `(height, width, shifts)`. `seen` marks the right image's usable pixels.

    Values are compared with the range that the other image takes within half a pixel
    (Birchfield and Tomasi 1998). Slopes are compared too, since shading does not change them.
    """
    width = left.shape[2]
    views = [(view, *_half_pixel_range(view), np.gradient(view, axis=2)) for view in (left, right)]
    costs = np.full((len(shifts), *seen.shape), np.nan, np.float32)
    for done, (shift, plane) in enumerate(zip(shifts, costs)):
        progress.report(done / len(shifts), "Comparing the two views")
        here = slice(max(shift, 0), width + min(shift, 0))
        there = slice(here.start - shift, here.stop - shift)
        a, a_low, a_high, a_slope = (part[..., here] for part in views[0])
        b, b_low, b_high, b_slope = (part[..., there] for part in views[1])
        gap = np.minimum(np.maximum(a - b_high, b_low - a), np.maximum(b - a_high, a_low - b))
        cost = gap.clip(min=0).mean(axis=0).clip(max=_VALUE_CAP)
        cost += _SLOPE_WEIGHT * np.abs(a_slope - b_slope).mean(axis=0).clip(max=_SLOPE_CAP)
        np.copyto(plane[:, here], cost, where=seen[:, there])
    table = np.empty((*seen.shape, len(shifts)), np.float32)
    for row, given in zip(table, costs.swapaxes(0, 1)):
        progress.check()
        unseen = np.isnan(given)
        mean = given.sum(axis=0, where=~unseen) / np.maximum(len(shifts) - unseen.sum(axis=0), 1)
        row[:] = np.where(unseen, _UNSEEN * mean, given).T
    return table


def depth_edge_weights(left: np.ndarray) -> list[np.ndarray]:
    """For each axis, factors that are low where any channel has an edge."""
    steps = (np.abs(np.diff(left, axis=axis)).max(axis=0) / _EDGE for axis in (1, 2))
    return [_EDGE_WEIGHT + (1 - _EDGE_WEIGHT) * np.exp(-(step.clip(max=5) ** 2)) for step in steps]


def _half_pixel_range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1)], "edge")
    samples = [image, (image + padded[..., 2:]) / 2, (image + padded[..., :-2]) / 2]
    return np.min(samples, axis=0), np.max(samples, axis=0)
