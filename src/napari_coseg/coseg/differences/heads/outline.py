"""From the log odds on the lattice to outlines at full resolution."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.by_evidence import Evidence
from napari_coseg.coseg.differences.heads.evidence import SURE
from napari_coseg.coseg.differences.heads.features import Features
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import joined_to, maximum_filter
from napari_coseg.image.intensity import compressed
from napari_coseg.image.logistic import Model
from napari_coseg.image.sampling import Box


def pixel_features(
    scan: NormalisedScan, evidence: Evidence, suspects: np.ndarray
) -> tuple[Box, np.ndarray, tuple[np.ndarray, ...], Features]:
    """A box around the `suspects`, its blended level, the pixels near them, and their features."""
    lattice, cells = scan.priors.lattice, scan.priors.mask
    box = lattice.pixels_around(shapes.bounding_box(suspects, margin=1))
    near = np.nonzero(scan.mask[box] & (lattice.expand(suspects, box) > 0))
    beside = [1] * cells.ndim

    def at_pixels(image: np.ndarray) -> np.ndarray:
        # Cells just outside the mask bear on its pixels, so they take their neighbours' values.
        return lattice.expand(np.where(cells, image, maximum_filter(image, beside)), box)[near]

    levels = scan.fine_levels(box)
    level = np.asarray(sum(lattice.expand(w, box) * x for w, x in zip(evidence.weights, levels)))
    own, peak = level[near], at_pixels(evidence.peak)
    coarse = at_pixels((evidence.weights * scan.levels).sum(axis=0))
    chance = special.expit(evidence.odds)
    return (
        box,
        level,
        near,
        {
            "odds": at_pixels(evidence.odds),
            "chance": at_pixels(chance),
            "peak_chance": at_pixels(maximum_filter(chance, scan.priors.reaches(P.cell))),
            "level": compressed(own),
            "share_of_peak": np.clip(own / peak, -1, 2),
            "above_cells": np.clip((own - coarse) / peak, -1, 1),
        },
    )


def trace_outlines(
    scan: NormalisedScan,
    detected: np.ndarray,
    evidence: Evidence,
    options: CosegOptions,
    progress: Progress,
) -> np.ndarray:
    """The lesions in the scan's box: one cut of the pixels around what was `detected`."""
    found = np.zeros_like(scan.mask)
    suspects = joined_to(detected | (evidence.odds > P.faintest), detected)
    if not suspects.any():
        return found
    box, level, near, features = pixel_features(scan, evidence, suspects)
    progress.check()
    odds, mask = np.full(level.shape, -SURE, np.float32), scan.mask[box]
    odds[near] = Model.named("pixel").log_odds(features) + math.log(options.sensitivity)
    weight = P.fine_smoothness * options.smoothness
    edges = contrast_edges(level[np.newaxis], scan.spacing, weight, 1.0, floor=P.edge_floor)
    found[box] = min_cut(GridGraph(mask.shape, edges, mask), -odds, options.engine, progress)
    return found
