"""Data terms and bins for brains: cells share a bin if their evidence is of one kind and size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from napari_coseg.coseg.differences.detection import Binned, bin_shares
from napari_coseg.coseg.differences.heads.evidence import (
    NO_EVIDENCE,
    EvidenceKind,
    EvidenceMaps,
    Pattern,
)
from napari_coseg.coseg.differences.heads.normalised import BrainFeatures, NormalisedScan
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import maximum_filter
from napari_coseg.pair.energy import NO_BIN

SIGNS = {"any": (1, -1), "brighter": (1,), "darker": (-1,)}
_STEPS = 14  # of evidence, from the faintest that counts
_PATTERNS = get_args(Pattern)


@dataclass(frozen=True, eq=False)
class NormalBrain:
    """A reference, in a few megabytes: the most evidence that it has near each place."""

    to_atlas: np.ndarray
    envelopes: EvidenceMaps

    @classmethod
    def of(cls, scan: NormalisedScan) -> NormalBrain:
        brain, reaches = _brain(scan), scan.priors.reaches(P.cell)
        envelopes = {kind: maximum_filter(each, reaches) for kind, each in brain.evidence.items()}
        envelopes = {kind: each.astype(np.float16) for kind, each in envelopes.items()}
        return cls(brain.atlas.to_atlas, envelopes)

    def at(self, kind: EvidenceKind, places: np.ndarray) -> np.ndarray:
        """The evidence at atlas `places` `(4, n)`, or on the other side if that has more."""
        most = np.full(places.shape[1], NO_EVIDENCE, np.float32)
        if (envelope := self.envelopes.get(kind)) is not None:
            shape = np.array((*envelope.shape, 1)[:3])[:, np.newaxis]
            for side in (1, -1):
                to_index = np.linalg.solve(self.to_atlas, np.diag([side, 1, 1, 1]))
                index = np.rint(to_index[:3] @ places).astype(int)
                index[envelope.ndim :] = 0  # a slice speaks for its neighbours
                inside = ((index >= 0) & (index < shape)).all(axis=0)
                found = envelope[tuple(index[: envelope.ndim, inside])]
                most[inside] = np.maximum(most[inside], found)
        return most


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each cell's highest log `odds` that no reference shares, and its index in `kinds`.

    `shared` marks what would have been found if no reference had it too.
    """

    odds: np.ndarray
    kinds: list[EvidenceKind]
    strongest: np.ndarray
    shared: np.ndarray


def unshared_evidence(
    scan: NormalisedScan, references: Sequence[NormalBrain], look_for: str
) -> Evidence:
    brain = _brain(scan)
    wanted = [kind for kind in brain.evidence if _is_wanted(kind, scan.intensities, look_for)]
    own = {kind: _unshared(brain, kind, references) for kind in wanted}
    alone = np.any([brain.evidence[kind] > P.threshold for kind in wanted], axis=0)
    shared = alone & (np.max(list(own.values()), axis=0) < -P.shared_margin / 2)
    for kind in wanted:
        # A mass's margin has bins of its own, so that its excess pushes out no spots elsewhere.
        if kind.pattern == "mass" and (sure := own[kind] > P.threshold).any():
            own[kind._replace(pattern="margin")] = _margin(scan, sure)
    maps = np.stack(list(own.values()))
    return Evidence(maps.max(axis=0), list(own), maps.argmax(axis=0), shared)


def _unshared(
    brain: BrainFeatures, kind: EvidenceKind, references: Sequence[NormalBrain]
) -> np.ndarray:
    """The evidence, less what any reference has at the same place."""
    evidence = brain.evidence[kind]
    if not references:
        return evidence
    suspects = np.nonzero(evidence > P.faintest)
    indices = np.zeros((4, len(suspects[0])))
    indices[: evidence.ndim], indices[3] = suspects, 1
    places = brain.atlas.to_atlas @ indices
    most = np.max([reference.at(kind, places) for reference in references], axis=0)
    evidence = evidence.copy()
    evidence[suspects] -= np.maximum(np.minimum(most, 2 * most) + P.shared_margin, 0)
    return evidence


def _margin(scan: NormalisedScan, sure: np.ndarray) -> np.ndarray:
    """Doubt around a mass, which rises to even odds with the local density of `sure` cells."""
    density = scan.priors.mean(sure, P.reach)
    return np.minimum(P.margin_gain * np.sqrt(density) - P.margin_doubt, 0)


def binned_brains(
    normalised: Sequence[NormalisedScan],
    evidence: Sequence[Evidence],
    comparable: bool,
    options: CosegOptions,
) -> list[Binned]:
    """Bins by kind, by white matter or not, and by evidence. Only `comparable` scans share any."""
    count = len(normalised[0].levels) * 2 * len(_PATTERNS) * 2 * _STEPS
    firsts = (0, 0) if comparable else (0, count)
    bins = [_bins(*each) for each in zip(normalised, evidence, firsts)]
    shares = [
        bin_shares(each, s.priors.mask, count + firsts[1]) for each, s in zip(bins, normalised)
    ]
    binned = []
    for index, (scan, each) in enumerate(zip(normalised, evidence)):
        normal = np.max(
            [_normal_counts(shares[index]), *shares[:index], *shares[index + 1 :]], axis=0
        )
        chance = max(P.chance, 1 / max(int(scan.priors.mask.sum()), 1))
        unary = each.odds + np.float32(math.log(options.sensitivity) - P.threshold)
        graph = smoothness_graph(scan, P.detection_smoothness * options.smoothness)
        binned.append(Binned(graph, bins[index], unary, (normal + chance) / options.sensitivity))
    return binned


def smoothness_graph(scan: NormalisedScan, weight: float) -> GridGraph:
    """Smoothness on the lattice, which gives way at steps of about one level."""
    priors, levels = scan.priors, scan.levels[: scan.intensities]
    edges = contrast_edges(
        levels, priors.lattice.spacing, weight, len(levels) ** 0.5, floor=P.edge_floor
    )
    return GridGraph(priors.mask.shape, edges, priors.mask)


def _normal_counts(shares: np.ndarray) -> np.ndarray:
    """The histogram of the scan without lesions: its faintest bin, continued as a Gaussian tail."""
    fall = np.exp(-0.5 * (np.arange(_STEPS) * P.evidence_step / P.twin_width) ** 2)
    return (shares.reshape(-1, _STEPS)[:, :1] * fall).ravel()


def _bins(scan: NormalisedScan, evidence: Evidence, first: int) -> np.ndarray:
    ways = np.array(
        [
            (2 * c.channel + (c.sign > 0)) * len(_PATTERNS) + _PATTERNS.index(c.pattern)
            for c in evidence.kinds
        ]
    )
    suspects = evidence.odds > P.faintest
    step = ((evidence.odds[suspects] - P.faintest) / P.evidence_step).astype(int)
    row = 2 * ways[evidence.strongest[suspects]] + (_brain(scan).white[suspects] > 0.5)
    bins = np.full((1, *suspects.shape), NO_BIN, np.int32)
    bins[0][suspects] = first + row * _STEPS + np.minimum(step, _STEPS - 1)
    return bins


def _is_wanted(kind: EvidenceKind, intensities: int, look_for: str) -> bool:
    if kind.pattern == "fluid":  # wide ventricles are anatomy, unless the user asks
        return look_for == "darker" and kind.channel < intensities
    return kind.channel >= intensities or kind.sign in SIGNS[look_for]


def _brain(scan: NormalisedScan) -> BrainFeatures:
    assert scan.brain is not None
    return scan.brain
