"""The brain's outline in a scan to which the atlas has been fitted."""

from __future__ import annotations

import numpy as np

from napari_coseg.image import shapes
from napari_coseg.image.atlas.evidence import Fitted
from napari_coseg.image.filters import blur

# Depths are millimetres below the atlas's surface; brightness is a share of typical tissue's.
_SURE, _FURTHEST = 6.0, -9.0
_SCALP = (-20.0, -11.0)
_STRAY = 0.2  # the share of the scalp's place that a loose stripping may leave filled
_FAINT = 0.04
_BAY = 7.0


def stripped_mask(
    image: np.ndarray, air: float, unpadded: np.ndarray | None, fitted: Fitted
) -> np.ndarray | None:
    """The scan's own edge, or None if there is more of the head around the brain."""
    view = fitted.view
    scalp = (fitted.depth > _SCALP[0]) & (fitted.depth < _SCALP[1])
    if unpadded is not None and _has_sharp_edge(image, air, unpadded, view.level):
        left = view.grid.shrink(unpadded[view.box])[scalp] > 0.5
        if left.sum() <= _STRAY * left.size:
            return unpadded
    around = view.values[scalp]
    if around.size == 0:
        return None
    floor = np.quantile(around, 0.25)
    if np.mean(around > floor + _FAINT) > _STRAY:
        return None
    # Noise, blur or ringing has spread the edge, which lies halfway up.
    rim = np.median(view.values[(fitted.depth > 0) & (fitted.depth < _SURE)])
    halfway = floor + 0.45 * (rim - floor)
    body = shapes.main_parts(view.values > halfway, 0.1) | (fitted.depth > _SURE)
    body = shapes.closed(body, view.spacing, _BAY)
    share = view.grid.expand(body)
    mask = np.zeros(image.shape, bool)
    mask[view.box] = (share > 0.99) | (
        (share > 0.01) & (image[view.box] > air + halfway * view.level)
    )
    return mask


def _has_sharp_edge(image: np.ndarray, air: float, unpadded: np.ndarray, level: float) -> bool:
    """Whether tissue begins where the padding ends, and not the faint tail of a filter."""
    firsts = []
    for axis in range(image.ndim):
        inside, values = shapes.lines(unpadded, axis), shapes.lines(image, axis)
        firsts.append(values[:, 1:][inside[:, 1:] & ~inside[:, :-1]])
        firsts.append(values[:, :-1][inside[:, :-1] & ~inside[:, 1:]])
    steps = np.abs(np.concatenate(firsts) - air)
    return bool(np.sum(steps > _FAINT * level) >= 0.5 * steps.size)


def mask_within_skull(shape: tuple[int, ...], fitted: Fitted) -> np.ndarray:
    """The atlas's surface, moved to where the brightness stops being the brain's."""
    view, depth = fitted.view, fitted.depth
    odds = (depth >= _SURE).astype(np.float32)
    unsure = (depth > _FURTHEST) & (depth < _SURE)
    odds[unsure] = fitted.brain_odds(unsure, 2.5)
    widths = [1.5 / step for step in view.spacing]
    body = shapes.main_parts(_smooth(odds, widths) > 0.5, 0.1)
    body = shapes.closed(body, view.spacing, _BAY)
    mask = np.zeros(shape, bool)
    mask[view.box] = view.grid.expand_mask(_smooth(body, widths))
    return mask


def _smooth(image: np.ndarray, widths: list[float]) -> np.ndarray:
    return blur(image, widths) / blur(np.ones_like(image), widths)
