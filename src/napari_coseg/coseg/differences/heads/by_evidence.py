"""Data terms and bins for brains: log odds less the references', and steps of those log odds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.detection import Binned, excess_energy
from napari_coseg.coseg.differences.heads.evidence import SURE, Blend, evidence_maps
from napari_coseg.coseg.differences.heads.features import Brain, EvidenceKind
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import maximum_filter
from napari_coseg.pair.energy import NO_BIN, PairEnergy

SIGNS = {"any": (1, -1), "brighter": (1,), "darker": (-1,)}
_STEPS = 8  # of log odds, each a half wide, from the faintest that counts


@dataclass(frozen=True, eq=False)
class NormalBrain:
    """A reference, in a few megabytes: the highest log odds that it has near each place."""

    to_atlas: np.ndarray
    envelopes: dict[EvidenceKind, np.ndarray]

    @classmethod
    def of(cls, scan: NormalisedScan, progress: Progress) -> NormalBrain:
        brain = scan.brain
        envelopes = {
            kind: maximum_filter(each, brain.priors.reaches(P.cell)).astype(np.float16)
            for kind, each in evidence_maps(brain, progress).items()
        }
        return cls(brain.priors.atlas.to_atlas, envelopes)

    def at(self, kind: EvidenceKind, places: np.ndarray) -> np.ndarray:
        """The log odds at atlas `places` `(4, n)`, or on the other side if those are higher."""
        most, envelope = np.full(places.shape[1], -SURE, np.float32), self.envelopes[kind]
        shape = np.array(envelope.shape)[:, np.newaxis]
        for side in (1, -1):
            to_index = np.linalg.solve(self.to_atlas, np.diag([side, 1, 1, 1]))
            index = np.rint(to_index[: envelope.ndim] @ places).astype(int)
            inside = ((index >= 0) & (index < shape)).all(axis=0)
            most[inside] = np.maximum(most[inside], envelope[*index[:, inside]])
        return most


@dataclass(frozen=True, eq=False)
class Evidence:
    """On a scan's lattice, the log `odds` of a lesion that no reference shares.

    Lesions are bright in the channels' sum with `weights`, and `peak` is their level nearby.
    `shared` marks what would have been found if no reference had it too.
    """

    odds: np.ndarray
    weights: np.ndarray
    peak: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(
        cls, scan: NormalisedScan, blend: Blend, odds: np.ndarray, shared: np.ndarray
    ) -> Evidence:
        """From maps on the lattice of the scan's brain."""
        weights = np.stack([scan.taken(each) for each in blend.weights])
        peak = scan.taken(blend.lesion_level(special.expit(odds)))
        return cls(scan.taken(odds), weights, peak, scan.taken(shared))


def unshared_evidence(
    scan: NormalisedScan,
    references: Sequence[NormalBrain],
    options: CosegOptions,
    progress: Progress,
) -> Evidence:
    brain, look_for = scan.brain, options.look_for

    def judged(brain: Brain) -> tuple[Blend, np.ndarray, np.ndarray]:
        alone = {
            kind: each
            for kind, each in evidence_maps(brain, progress).items()
            if kind.channel >= scan.intensities or kind.sign in SIGNS[look_for]
        }
        own = {kind: _unshared(brain, kind, references) for kind in alone}
        shared = np.any([(alone[kind] > P.doubt) & (own[kind] < -P.doubt) for kind in own], axis=0)
        prior = np.float32(math.log(options.sensitivity))
        blend = Blend.of(brain, {kind: each + prior * (each > -SURE) for kind, each in own.items()})
        return blend, blend.odds_in_context(), shared

    blend, odds, shared = judged(brain)
    if look_for == "any" and (solid := brain.with_cysts_filled(odds > -1)):
        blend, as_solid, _ = judged(solid)
        odds = np.maximum(odds, as_solid)
    if look_for == "darker" and brain.scales[0].fluid < 0:
        # Wide ventricles are anatomy, unless the user asks: fluid where the atlas has white matter.
        widened = brain.fluid * np.minimum(2 * brain.priors.white, 1)
        odds = np.maximum(odds, SURE * (2 * widened - 1))
    return Evidence.of(scan, blend, odds, shared)


def _unshared(brain: Brain, kind: EvidenceKind, references: Sequence[NormalBrain]) -> np.ndarray:
    """The log odds, less what any reference has at the same place."""
    odds = brain.evidence[kind]
    if not references:
        return odds
    suspects = np.nonzero(odds > -SURE / 2)
    indices = np.zeros((4, len(suspects[0])))
    indices[: odds.ndim], indices[3] = suspects, 1
    places = brain.priors.atlas.to_atlas @ indices
    most = np.max([reference.at(kind, places) for reference in references], axis=0)
    odds = odds.copy()
    odds[suspects] -= 2 * np.maximum(most + P.shared_margin / 2, 0)
    return np.maximum(odds, -SURE)


def brain_energy(
    graphs: Sequence[GridGraph], odds: Sequence[np.ndarray], options: CosegOptions
) -> PairEnergy:
    """The energy of one or two scans' log `odds`. Each has bins of its own, held against chance.

    The odds already allow for what the other scan has at the same place. In common bins, its
    doubtful cells anywhere else would hide a faint lesion.
    """
    binned = []
    for index, (graph, each) in enumerate(zip(graphs, odds)):
        assert graph.mask is not None
        bins = _bins(np.where(graph.mask, each, -SURE), index * _STEPS)
        normal = np.full(2 * _STEPS, max(P.chance, 1 / max(int(graph.mask.sum()), 1)))
        unary = each + np.float32(math.log(options.sensitivity) - P.doubt)
        binned.append(Binned(graph, bins, unary, normal / options.sensitivity))
    # A bin in great excess is then pushed by twice the doubt, less and less as it is taken out.
    energy = excess_energy(binned, P.doubt * P.saturation * options.histogram_weight, P.saturation)
    # One scan's push must not depend on the other's size.
    scales = np.repeat([each.scale for each in energy.images], _STEPS)
    return replace(energy, bin_weights=energy.bin_weights / scales)


def smoothness_graph(scan: NormalisedScan, weight: float) -> GridGraph:
    """Smoothness on the lattice, which gives way at steps of about one level."""
    priors, levels = scan.priors, scan.levels[: scan.intensities]
    edges = contrast_edges(
        levels, priors.lattice.spacing, weight, len(levels) ** 0.5, floor=P.edge_floor
    )
    return GridGraph(priors.mask.shape, edges, priors.mask)


def _bins(odds: np.ndarray, first: int) -> np.ndarray:
    steps = np.minimum(2 * (odds - P.faintest), _STEPS - 1).astype(np.int32)
    return np.where(odds > P.faintest, first + steps, np.int32(NO_BIN))[np.newaxis]
