"""From what was detected on cells to an outline at full resolution, by one step of GrabCut.

Features reach beyond what is unusual, so a detection has a halo of ordinary pixels. Those have the
colours of its surroundings, and that is what tells them apart.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.cells import Cells
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.features import smooth, smooth_widely
from napari_coseg.image.sampling import sample
from napari_coseg.image.shapes import filled


def outline(
    detected: np.ndarray,
    evidence: np.ndarray,
    cells: Cells,
    view: View,
    options: CosegOptions,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The unusual pixels and their log odds, from the `detected` cells and their `evidence`."""
    nearness = smooth_widely(detected, cells.spacing, P.surroundings)
    inside = (cells.at_pixels(detected, view) > 0.5) & view.mask
    near = inside | (cells.at_pixels(nearness, view) > 0.02) & view.mask
    evidence = cells.at_pixels(evidence, view)
    if not (options.refine and inside.any() and (near & ~inside).any()):
        return inside, evidence
    widths = [0.5 / size for size in view.spacing]
    planes = np.array([smooth(each * gain, widths) for each, gain in zip(view.filled, view.gains)])
    palette = Codebook.fit(sample(planes, near, 8_000), P.colours)
    entries = palette.entries(planes, progress)
    unusual, usual = (
        np.bincount(entries[each], minlength=len(palette)) / np.count_nonzero(each)
        for each in (inside, near & ~inside)
    )
    by_colour = np.log((unusual + 1e-3) / (usual + 1e-3), dtype=np.float32)[entries]
    # Where a detection has colours of its own, they alone say where it ends.
    coloured = min(8.0 * unusual[unusual > 25.0 * usual].sum(), 1)
    odds = by_colour + evidence.clip(None, 1) - np.float32(coloured)
    cell = view.mask.shape[-1] * view.spacing[-1] / cells.mask.shape[-1] / cells.spacing[-1]
    edges = contrast_edges(planes, view.spacing, cell / 3.0 * options.smoothness, floor=0.1)
    graph = GridGraph(near.shape, edges, view.partial_mask)
    found = min_cut(graph, np.where(near, -odds, np.float32(np.inf)), options.engine, progress)
    # The plain middle of a wide region looks like any plain place, so colour alone decides it.
    holes, _ = ndimage.label(filled(found) & ~found & view.mask)
    found |= (np.bincount(holes.ravel(), by_colour.ravel()) > 0)[holes] & (holes > 0)
    return found, np.where(near, odds, evidence)
