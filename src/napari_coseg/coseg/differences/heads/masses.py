"""Growing detected masses to their outlines, as GrabCut does: refit the histograms, cut, repeat."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import Cutter, GridGraph
from napari_coseg.image import shapes
from napari_coseg.image.edges import even_edges
from napari_coseg.image.intensity import compressed, expanded
from napari_coseg.image.sampling import Box, Lattice

_STEPS, _STEP = 161, 0.25  # of the compressed scale
_ORDINARY = slice(_STEPS // 2 - 4, _STEPS // 2 + 5)  # within about a level of the peak
_HALO = (0.1, 0.4)  # shares of a lesion's contrast that count as its normal surroundings
_MARGIN = 30.0  # millimetres that a mass may grow
_USUAL_CONTRAST = 5.0


@dataclass(frozen=True, eq=False)
class Masses:
    """Where they are on the lattice, and their log odds: by each channel's step, and by place."""

    cells: np.ndarray
    by_step: np.ndarray
    by_place: np.ndarray

    def by_look(self, levels: np.ndarray) -> np.ndarray:
        """The log odds that `levels`, `(channels, ...)`, give."""
        return _odds(self.by_step, _steps(levels))


def grow_masses(
    scan: NormalisedScan, cores: np.ndarray, options: CosegOptions, progress: Progress
) -> Masses:
    """`cores` are the detected cells."""
    priors = scan.priors
    box = shapes.bounding_box(cores, math.ceil(_MARGIN / np.median(priors.lattice.spacing)))
    mask, levels = np.ascontiguousarray(priors.mask[box]), scan.levels[:, *box]
    spacing, own = priors.lattice.spacing, levels[: scan.intensities]
    weight = P.mass_smoothness * options.smoothness
    edges = even_edges(own, spacing, weight, len(own) ** 0.5, P.edge_floor)
    cutter = Cutter(GridGraph(mask.shape, edges, mask), options.engine, progress)
    steps, whole = _steps(levels), _counts(_steps(scan.levels[:, priors.mask]))
    broad = Lattice(mask.shape, spacing, P.reach / 1.5)
    tissue = np.maximum(broad.blur(broad.shrink(mask), P.reach), 1e-3)
    prior = _prior(scan, cores, box, options)

    found = cores[box]
    prior += np.float32(P.prior_detected) * found
    for _ in range(P.refits):
        inside = _counts(steps[:, found])
        by_step = _log_odds(inside, whole - inside)
        density = broad.expand(broad.blur(broad.shrink(found), P.reach) / tissue)
        by_place = prior + P.prior_gain * np.sqrt(density)
        odds = np.where(density > 1e-3, _odds(by_step, steps) + by_place, -np.inf)
        before, found = found, cutter.solve(-odds)
        if not found.any() or np.count_nonzero(found ^ before) < 0.01 * np.count_nonzero(found):
            break
    cells, everywhere = np.zeros_like(cores), np.full(cores.shape, -P.prior_far, np.float32)
    cells[box], everywhere[box] = found, by_place
    return Masses(cells, by_step, everywhere)


def _prior(scan: NormalisedScan, cores: np.ndarray, box: Box, options: CosegOptions) -> np.ndarray:
    usual = np.median(scan.levels[:, cores], axis=1)
    contrast = np.clip(np.median(abs(scan.levels[:, cores]).max(axis=0)), 3, 12)
    doubt = P.prior_far + P.prior_contrast * math.log(contrast / _USUAL_CONTRAST)
    prior = -P.off_tissue * (1 - scan.priors.tissue[box])
    prior += math.log(options.sensitivity) - doubt
    if brain := scan.brain:
        channel = int(np.argmax([abs(u / s.fluid) for u, s in zip(usual, scan.scales)]))
        like_fluid = usual[channel] * scan.scales[channel].fluid > 0
        weight = P.asymmetry_like_fluid if like_fluid else P.asymmetry
        asymmetric = np.sign(usual[channel]) * brain.asymmetry[channel][box]
        prior += weight * np.maximum(asymmetric, 0)  # a dead core may go the other way
        if like_fluid and options.look_for != "darker":
            prior -= P.in_ventricles * brain.ventricles[box]
    else:
        prior += P.prior_without_mirror
    return prior


def _steps(levels: np.ndarray) -> np.ndarray:
    return np.clip(compressed(levels) / _STEP + _STEPS / 2, 0, _STEPS - 1).astype(np.uint8)


def _counts(steps: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(each, minlength=_STEPS) for each in steps])


def _odds(by_step: np.ndarray, steps: np.ndarray) -> np.ndarray:
    total = sum(table[each] for table, each in zip(by_step, steps))
    return np.clip(total, -P.most_for_normal, P.most_for_lesion)


def _log_odds(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Each step's log likelihood ratio. A lesion's edge keeps only part of its contrast."""
    lesion, normal = (each / max(each[0].sum(), 1) for each in (inside, outside))
    like_lesion = lesion @ _partial_volume((P.fade, 1.0), 2.0) + P.surprise * normal
    like_normal = normal @ _partial_volume((1.0, 1.0), 1.0)
    like_normal += P.halo * lesion @ _partial_volume(_HALO, 1.0)
    odds = np.log((like_lesion + 1e-6) / (like_normal + 1e-5))
    odds = np.clip(odds, -P.most_for_normal, P.most_for_lesion)
    # Else a region that took in some ordinary tissue would learn from it, and flood the rest.
    odds[:, _ORDINARY] = np.minimum(odds[:, _ORDINARY], -P.most_for_normal / len(odds))
    return odds.astype(np.float32)


@functools.cache
def _partial_volume(shares: tuple[float, float], width: float) -> np.ndarray:
    """Where each step's pixels go when they keep only such `shares` of their contrast."""
    centres = np.arange(_STEPS) - _STEPS // 2
    contrast = np.outer(np.linspace(*shares, 9), expanded(centres * _STEP))
    faded = compressed(contrast) / _STEP
    spread = np.exp(-0.5 * ((faded[..., np.newaxis] - centres) / width) ** 2).sum(axis=0)
    return spread / spread.sum(axis=1, keepdims=True)
