"""From what was detected on cells to an outline at full resolution.

Features reach beyond what is unusual, so a detection has a halo of ordinary pixels. Those have the
colours of its surroundings, and that is what tells them apart.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.survey import Surveyed
from napari_coseg.coseg.differences.pictures.texture import resized
from napari_coseg.coseg.object.colours import sample
from napari_coseg.coseg.object.palette import Palette
from napari_coseg.coseg.object.view import View
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph, min_cut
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
    lattice = picture.texture.lattice
    width = min(lattice.spacing)
    # The plain middle of a wide region looks like any plain place, so colour alone decides it.
    holes = filled(detected) & ~detected
    evidence = np.where(holes, np.maximum(evidence, 0), evidence)
    nearness = smooth_widely(detected | holes, lattice.spacing, P.surroundings * width)
    inside, nearness, evidence = (
        at_pixels(x, picture, view) for x in (detected, nearness, evidence)
    )
    inside, near = (inside > 0.5) & view.mask, (nearness > P.least_nearness) & view.mask
    around = near & ~inside & (at_pixels(holes, picture, view) == 0)
    if not (inside.any() and around.any()):
        return inside, evidence
    progress.check()
    widths = [P.pixel_blur / size for size in view.spacing]
    planes = np.array(
        [smooth(plane * gain, widths) for plane, gain in zip(view.filled, view.gains)]
    )
    palette = Palette.fit(sample(planes, near), P.colours)
    entries = palette.entries(planes, progress)
    unusual, usual = (
        np.bincount(entries[each], minlength=len(palette)) / np.count_nonzero(each) + P.least_share
        for each in (inside, around)
    )
    by_colour = np.log(unusual / usual).astype(np.float32).clip(-P.most_colour, P.most_colour)
    odds = (
        P.colour_weight * by_colour[entries] + evidence.clip(None, P.most_context) - P.pixel_doubt
    )
    cell = (
        width
        * view.mask.shape[-1]
        * view.spacing[-1]
        / (picture.texture.sketch.mask.shape[-1] * picture.texture.sketch.spacing[-1])
    )
    weight = P.pixel_edge_weight * cell * options.smoothness
    edges = contrast_edges(planes, view.spacing, weight, floor=P.edge_floor)
    graph = GridGraph(near.shape, edges, view.partial_mask)
    found = min_cut(graph, np.where(near, -odds, np.float32(np.inf)), options.engine, progress)
    return found, np.where(near, odds, evidence)
