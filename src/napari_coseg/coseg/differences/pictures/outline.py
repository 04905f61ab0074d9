"""From a detection to an outline at full resolution, by one step of GrabCut.

Features reach beyond what is unusual, so a detection has a halo of ordinary pixels. Those have the
colours of its surroundings, and that is what tells them apart.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.features import PictureFeatures
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.features import smooth
from napari_coseg.image.filters import joined_to
from napari_coseg.image.sampling import resize, sample
from napari_coseg.image.shapes import bounding_box, filled


def outline(
    detected: np.ndarray,
    evidence: np.ndarray,
    picture: PictureFeatures,
    options: CosegOptions,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The unusual pixels and their log odds, from the `detected` ones and their `evidence`."""
    view, resized = picture.view, picture.resized
    found = (resize(detected, view.mask.shape) > 0.5) & view.mask
    evidence = resize(evidence, view.mask.shape).copy()
    if not (options.refine and found.any()):
        return found, evidence
    nearness = resize(smooth(detected, resized.in_pixels(3.0)), view.mask.shape)
    box = bounding_box(near := found | (nearness > 0.02) & view.mask)
    inside, near, mask = found[box], near[box], view.mask[box]
    if not (near & ~inside).any():
        return found, evidence
    planes = np.array([plane[box] * gain for plane, gain in zip(view.values, view.gains)], "f4")
    palette = Codebook.fit(sample(planes, near, 8_000), 48)
    entries = palette.entries(planes, progress)
    unusual, usual = (
        np.bincount(entries[each], minlength=len(palette)) / np.count_nonzero(each)
        for each in (inside, near & ~inside)
    )
    by_colour = np.log((unusual + 1e-3) / (usual + 1e-3), dtype=np.float32)[entries]
    # Where a detection has colours of its own, they alone say where it ends.
    regions, count = ndimage.label(near)
    members, distinct = regions[inside], (unusual > 25.0 * usual)[entries[inside]]
    shares = np.bincount(members, distinct, count + 1) / (np.bincount(members, None, count + 1) + 1)
    odds = by_colour + evidence[box].clip(None, 1) - np.minimum(8.0 * shares, 1)[regions]
    pixel = view.mask.shape[-1] * view.spacing[-1] / detected.shape[-1] / resized.spacing[-1]
    edges = contrast_edges(planes, view.spacing, pixel * options.smoothness, floor=P.edge_floor)
    unary = np.where(near, -odds, np.inf)
    cut = min_cut(GridGraph(near.shape, edges, mask), unary, options.engine, progress)
    cut = joined_to(cut, inside, least=4)
    # The plain middle of a wide region looks like any plain place, so colour alone decides it.
    holes, _ = ndimage.label(filled(cut) & ~cut & mask)
    found[box] = cut | (np.bincount(holes.ravel(), by_colour.ravel()) > 0)[holes] & (holes > 0)
    np.copyto(evidence[box], odds, where=near)
    return found, evidence
