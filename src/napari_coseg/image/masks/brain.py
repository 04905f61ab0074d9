"""The brain's outline in a scan to which the atlas has been fitted."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg.image import shapes
from napari_coseg.image.atlas.coarse import Channel
from napari_coseg.image.atlas.registered import RegisteredVolume
from napari_coseg.image.filters import blur
from napari_coseg.image.sampling import nearest_pixels, sample_lines

# Depths are millimetres below the atlas's surface; brightness is a share of typical tissue's.
_SURE, _FURTHEST = 6.0, -9.0
_SCALP = (-16.0, -8.0)
_STRAY = 0.2  # the share of the scalp's place that a loose stripping may leave filled
_FAINT = 0.04
_BAY = 7.0
_LOPSIDED = 4.0  # by which the two sides of a skull can differ


def stripped_mask(unpadded: np.ndarray | None, fitted: RegisteredVolume) -> np.ndarray | None:
    """The scan's own edge, or None if there is more of the head around the brain."""
    view = fitted.view
    scalp = (fitted.depth > _SCALP[0]) & (fitted.depth < _SCALP[1])
    if unpadded is not None and _has_sharp_edge(view.channel, unpadded):
        left = view.grid.shrink(unpadded[view.box])[scalp] > 0.5
        if left.sum() <= _STRAY * left.size:
            return unpadded
    around = view.values[scalp]
    if around.size == 0:
        return None
    floor = np.quantile(around, 0.25)
    if np.mean(around > floor + _FAINT) > _STRAY:
        return None
    return _mask_halfway_up(float(floor), fitted)


def _mask_halfway_up(floor: float, fitted: RegisteredVolume) -> np.ndarray:
    """Where noise, blur or ringing has spread the edge, it lies halfway up to the tissue nearby."""
    view = fitted.view
    nearby = np.minimum(ndimage.maximum_filter(view.values, 3), 1.0)
    halfway = floor + np.maximum(0.45 * (nearby - floor), 2 * _FAINT)
    body = shapes.main_parts((view.values > halfway) & (fitted.depth > _SCALP[0]), 0.1)
    share = view.grid.expand(_without_dents(body | (fitted.depth > _SURE), fitted))
    image, air, level = view.channel
    bright = image[view.box] > view.grid.expand(air + level * halfway)
    mask = np.zeros(image.shape, bool)
    mask[view.box] = (share > 0.8) | ((share > 0.01) & bright)
    return mask


def _has_sharp_edge(channel: Channel, unpadded: np.ndarray) -> bool:
    """Whether tissue begins where the padding ends, and not the faint tail of a filter."""
    image, air, level = channel
    firsts = []
    for axis in range(image.ndim):
        inside, values = sample_lines(unpadded, axis), sample_lines(image, axis)
        firsts.append(values[:, 1:][inside[:, 1:] & ~inside[:, :-1]])
        firsts.append(values[:, :-1][inside[:, :-1] & ~inside[:, 1:]])
    steps = np.abs(np.concatenate(firsts) - air)
    return bool(np.sum(steps > _FAINT * level) >= 0.5 * steps.size)


def mask_within_skull(fitted: RegisteredVolume) -> np.ndarray:
    """The atlas's surface, moved to where the brightness stops being the brain's."""
    view, depth = fitted.view, fitted.depth
    odds = (depth >= _SURE).astype(np.float32)
    unsure = (depth > _FURTHEST) & (depth < _SURE)
    odds[unsure] = fitted.brain_posterior(unsure, 2.5)
    widths = [1.5 / step for step in view.spacing]
    body = shapes.main_parts(_smooth(odds, widths) > 0.5, 0.1)
    body = _without_dents(body, fitted)
    return _on_volume(_smooth(body, widths), fitted)


def _without_dents(body: np.ndarray, fitted: RegisteredVolume) -> np.ndarray:
    """With its sulci, and with any lesion at the surface, where the other side shows brain."""
    view = fitted.view
    body = shapes.closed(body, view.spacing, _BAY)
    core = ~shapes.grown(~body, view.spacing, _LOPSIDED)
    opposite = nearest_pixels(fitted.coarse.mirror, body.shape, body.shape)
    return body | (core.ravel()[opposite] & (opposite >= 0))


def _smooth(image: np.ndarray, widths: list[float]) -> np.ndarray:
    return blur(image, widths) / blur(np.ones_like(image), widths)


def near_brain(fitted: RegisteredVolume) -> np.ndarray:
    """Where in the volume the brain can be at all."""
    return _on_volume(fitted.depth > _SCALP[0], fitted)


def is_plausible(mask: np.ndarray, fitted: RegisteredVolume) -> bool:
    """Whether `mask` holds the inside of the atlas's brain, and not much more than that brain."""
    view = fitted.view
    found = view.grid.shrink(mask[view.box]) > 0.5
    return bool(found[fitted.inner].mean() > 0.85 and found.sum() < 1.6 * np.sum(fitted.depth > 0))


def _on_volume(share: np.ndarray, fitted: RegisteredVolume) -> np.ndarray:
    mask = np.zeros(fitted.view.channel.image.shape, bool)
    mask[fitted.view.box] = fitted.view.grid.expand_mask(share)
    return mask
