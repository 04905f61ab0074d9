"""From what was detected on cells to an outline at full resolution.

Features reach beyond what is unusual, so a detection has a halo of ordinary pixels. Those have the
colours of its surroundings, and that is what tells them apart.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.survey import Surveyed
from napari_coseg.coseg.differences.pictures.texture import resized
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.colours import sample
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.features import smooth, smooth_widely
from napari_coseg.image.shapes import filled


def at_pixels(cells: np.ndarray, picture: Surveyed, view: View) -> np.ndarray:
    """One value for each cell, interpolated at the view's pixels."""
    values = picture.texture.lattice.expand(cells)
    return values if values.shape == view.mask.shape else resized(values, view.mask.shape)


def outline(
    detected: np.ndarray,
    evidence: np.ndarray,
    picture: Surveyed,
    view: View,
    options: CosegOptions,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The unusual pixels and their log odds, from the `detected` cells and their `evidence`."""
    texture = picture.texture
    width = min(texture.lattice.spacing)
    nearness = smooth_widely(detected, texture.lattice.spacing, P.surroundings * width)
    inside = (at_pixels(detected, picture, view) > 0.5) & view.mask
    near = inside | (at_pixels(nearness, picture, view) > P.least_nearness) & view.mask
    evidence = at_pixels(evidence, picture, view)
    if not (inside.any() and (near & ~inside).any()):
        return inside, evidence
    widths = [P.pixel_blur / size for size in view.spacing]
    planes = np.array([smooth(each * gain, widths) for each, gain in zip(view.filled, view.gains)])
    by_colour, distinct = _colour_odds(planes, inside, near, progress)
    odds = by_colour + evidence.clip(None, P.most_context)
    odds -= P.halo * _plainly_coloured(near, inside, distinct)
    pixel = view.mask.shape[-1] * view.spacing[-1]
    pixel /= texture.sketch.mask.shape[-1] * texture.sketch.spacing[-1]
    weight = P.pixel_edge_weight * width * pixel * options.smoothness
    edges = contrast_edges(planes, view.spacing, weight, floor=P.edge_floor)
    graph = GridGraph(near.shape, edges, view.partial_mask)
    found = min_cut(graph, np.where(near, -odds, np.float32(np.inf)), options.engine, progress)
    # The plain middle of a wide region looks like any plain place, so colour alone decides it.
    holes, _ = ndimage.label(filled(found) & ~found & view.mask)
    found |= (np.bincount(holes.ravel(), by_colour.ravel()) > 0)[holes] & (holes > 0)
    return found, np.where(near, odds, evidence)


def _colour_odds(
    planes: np.ndarray, inside: np.ndarray, near: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The log odds that each pixel's colour is a detection's, and whether only those have it."""
    palette = Codebook.fit(sample(planes, near), P.colours)
    entries = palette.entries(planes, progress)
    unusual, usual = (
        np.bincount(entries[each], minlength=len(palette)) / np.count_nonzero(each)
        for each in (inside, near & ~inside)
    )
    odds = np.log((unusual + P.least_share) / (usual + P.least_share)).astype(np.float32)
    distinct = unusual > P.distinct_colour * usual
    return odds.clip(-P.most_colour, P.most_colour)[entries], distinct[entries]


def _plainly_coloured(near: np.ndarray, inside: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Up to 1 around each detection that has colours of its own, and 0 around a mere texture."""
    regions, count = ndimage.label(near)
    sizes, coloured = (
        np.bincount(regions[x], minlength=count + 1) for x in (inside, inside & distinct)
    )
    return np.minimum(coloured / np.maximum(sizes, 1) / P.distinct_share, 1).astype("f4")[regions]
