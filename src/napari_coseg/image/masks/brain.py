"""The brain's outline in a scan to which the atlas has been fitted."""

from __future__ import annotations

import numpy as np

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


def has_scalp(fitted: RegisteredVolume) -> bool:
    """Whether anything stands out from the air where the atlas has the scalp."""
    around = fitted.view.values[(fitted.depth > _SCALP[0]) & (fitted.depth < _SCALP[1])]
    return not around.size or np.mean(around > np.quantile(around, 0.25) + _FAINT) > _STRAY


def is_own_edge(unpadded: np.ndarray, fitted: RegisteredVolume) -> bool:
    """Whether what is not padding is just the brain, as skull stripping leaves it."""
    view = fitted.view
    scalp = (fitted.depth > _SCALP[0]) & (fitted.depth < _SCALP[1])
    left = view.shrink(unpadded)[scalp] > 0.5
    return left.sum() <= _STRAY * left.size and _has_sharp_edge(view.channel, unpadded)


def _has_sharp_edge(channel: Channel, unpadded: np.ndarray) -> bool:
    """Whether tissue begins where the padding ends, and not the faint tail of a filter."""
    image, air, level, _ = channel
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
    body = shapes.closed(body, view.spacing, _BAY)
    # A lesion at the surface leaves a dent, which is filled where the other side shows brain.
    core = ~shapes.grown(~body, view.spacing, _LOPSIDED)
    opposite = nearest_pixels(fitted.coarse.mirror, body.shape, body.shape)
    return view.expand_mask(_smooth(body | (core.ravel()[opposite] & (opposite >= 0)), widths))


def cranial_cavity(soft: np.ndarray, fitted: RegisteredVolume) -> np.ndarray:
    """The `soft` tissue of a CT that is joined to the brain. It reaches the bone, as bleeds do."""
    view = fitted.view
    solid = (view.shrink(soft) > 0.9) & (fitted.depth > _FURTHEST)
    core = shapes.main_parts(~shapes.grown(~solid, view.spacing, _LOPSIDED))
    return soft & view.expand_mask(solid & shapes.grown(core, view.spacing, _BAY))


def _smooth(image: np.ndarray, widths: list[float]) -> np.ndarray:
    return blur(image, widths) / blur(np.ones_like(image), widths)


def is_plausible(mask: np.ndarray, fitted: RegisteredVolume) -> bool:
    """Whether `mask` holds the inside of the atlas's brain, and not much more than that brain."""
    view = fitted.view
    found = view.shrink(mask) > 0.5
    return bool(found[fitted.inner].mean() > 0.85 and found.sum() < 1.6 * np.sum(fitted.depth > 0))
