"""From what was detected on the lattice to outlines at full resolution."""

from __future__ import annotations

import math

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.by_evidence import Evidence
from napari_coseg.coseg.differences.heads.evidence import EvidenceKind, background
from napari_coseg.coseg.differences.heads.masses import Masses, grow_masses
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import joined_to, maximum_filter
from napari_coseg.image.sampling import Box
from napari_coseg.image.shapes import numbered_regions

_SURE = 30.0  # log odds that no smoothness overcomes


def trace_outlines(
    scan: NormalisedScan,
    detected: np.ndarray,
    evidence: Evidence | None,
    options: CosegOptions,
    progress: Progress,
) -> np.ndarray:
    """The lesions in the scan's box. Without an atlas, `evidence` is None and all are masses."""
    lattice, found = scan.priors.lattice, np.zeros_like(scan.mask)
    seeds = {} if evidence is None else _spot_seeds(scan, detected, evidence)
    cores = (
        detected
        if evidence is None
        else _solid(scan, detected, evidence, seeds, options.sensitivity)
    )
    masses = grow_masses(scan, cores, options, progress) if cores.any() else None
    spots = {
        kind: _spot_edge(scan, kind, rest, options)
        for kind, cells in seeds.items()
        if (rest := cells & ~cores).any()
    }
    suspects = [inside for _, inside in spots.values()] + ([masses.cells] if masses else [])
    if not any(each.any() for each in suspects):
        return found
    box = lattice.pixels_around(shapes.bounding_box(np.any(suspects, axis=0), margin=1))
    levels, mask = scan.fine_levels(box), np.ascontiguousarray(scan.mask[box])
    progress.check()
    odds = _mass_odds(scan, masses, levels, box)
    for kind, (edge, _) in spots.items():
        above = kind.sign * levels[kind.channel] - lattice.expand(edge, box)
        np.maximum(odds, P.spot_sharpness * above, out=odds)
    own, weight = levels[: scan.intensities], P.fine_smoothness * options.smoothness
    edges = contrast_edges(own, scan.spacing, weight, len(own) ** 0.5, floor=P.edge_floor)
    graph = GridGraph(mask.shape, edges, mask)
    found[box] = min_cut(graph, -np.clip(odds, -_SURE, _SURE), options.engine, progress)
    return found


def _spot_seeds(
    scan: NormalisedScan, detected: np.ndarray, evidence: Evidence
) -> dict[EvidenceKind, np.ndarray]:
    assert scan.brain is not None
    maps = scan.brain.evidence
    return {c: detected & (maps[c] > P.spot_seed) for c in evidence.kinds if c.pattern == "spot"}


def _solid(
    scan: NormalisedScan,
    detected: np.ndarray,
    evidence: Evidence,
    seeds: dict[EvidenceKind, np.ndarray],
    sensitivity: float,
) -> np.ndarray:
    """Detected regions with a thick core: a large one, if they are faint or like spots."""
    priors = scan.priors
    eroded = detected & (priors.lattice.blur(detected, P.context_width) > 0.7)
    if not eroded.any():
        return eroded
    parts, count = numbered_regions(detected)
    sizes = np.bincount(parts[eroded], minlength=count + 1) * priors.cell_size
    least = np.full(count + 1, P.large_mass)
    least[parts[eroded & (evidence.odds > P.sure_mass - math.log(sensitivity))]] = P.least_mass
    for kind, cells in seeds.items():
        if kind.sign * scan.scales[kind.channel].fluid < 0:  # like fluid, only a core ever shows
            least[parts[cells]] = P.large_mass
    return (sizes >= least ** (detected.ndim / 3))[parts]


def _mass_odds(
    scan: NormalisedScan, masses: Masses | None, levels: np.ndarray, box: Box
) -> np.ndarray:
    """Near the lattice's outline the pixels decide; farther from it, the lattice does."""
    if masses is None:
        return np.full(levels.shape[1:], -_SURE, np.float32)
    priors = scan.priors
    inside = priors.mean(masses.cells, P.cell)
    inside = np.where(priors.mask, inside, maximum_filter(inside, [1] * inside.ndim))
    by_place = masses.by_place + P.coarse_trust * (2 * inside - 1)
    by_place[inside < 0.05] = -_SURE
    return priors.lattice.expand(by_place, box) + masses.by_look(levels)


def _spot_edge(
    scan: NormalisedScan, kind: EvidenceKind, seeds: np.ndarray, options: CosegOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The level at which spots end, which is a share of their peak, and the cells that pass it."""
    priors = scan.priors
    level = kind.sign * scan.levels[kind.channel]
    peak = maximum_filter(np.minimum(level, P.brightest) * seeds, priors.reaches(P.spot_reach))
    edge = P.spot_edge + P.spot_edge_share * peak + background(level, priors)
    edge += P.spot_edge_grey * (1 - scan.brain.white) if scan.brain else 0
    edge /= options.sensitivity**0.25
    inside = joined_to((peak > 0) & (level > edge), seeds)
    # Pixels between the cells are judged too, and from there the edge rises out of reach.
    near = maximum_filter(inside, [min(factor - 1, 1) for factor in priors.lattice.factors])
    edge = np.where(near & (peak > 0), edge, np.maximum(edge, level) + 2)
    edge[~maximum_filter(near, [1] * near.ndim)] = np.inf
    return np.minimum(edge, np.maximum(level, 0) + _SURE), inside
