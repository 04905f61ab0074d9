"""Bins and data terms for brains: two cells share a bin if they are as odd, and in the same way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg.coseg.differences.detection import Binned, bin_shares
from napari_coseg.coseg.differences.evidence import NO_EVIDENCE, Cue, Evidence
from napari_coseg.coseg.differences.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.survey import Brain, Survey
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.filters import greatest_nearby
from napari_coseg.pair.energy import NO_BIN

SIGNS = {"any": (1, -1), "brighter": (1,), "darker": (-1,)}
_STEPS = 14  # of evidence, from the faintest that counts
_KINDS = ("spot", "mass", "fluid")
_QUANTUM = 0.125  # of evidence that is kept in a byte
_BRAIN_SIZE = 1.4e6  # cubic millimetres


@dataclass(frozen=True, eq=False)
class NormalBrain:
    """A reference, in a few megabytes: the most evidence that it has near each place."""

    to_atlas: np.ndarray
    envelopes: Evidence

    @classmethod
    def of(cls, survey: Survey) -> NormalBrain:
        brain, reaches = _brain(survey), survey.place.reaches(P.cell)
        envelopes = {
            cue: greatest_nearby(np.clip(each / _QUANTUM, -127, 127).astype(np.int8), reaches)
            for cue, each in brain.evidence.items()
        }
        return cls(brain.atlas.to_atlas, envelopes)

    def at(self, cue: Cue, places: np.ndarray) -> np.ndarray:
        """The evidence at atlas `places` `(4, n)`, or on the other side if that has more."""
        most = np.full(places.shape[1], NO_EVIDENCE, np.float32)
        if (envelope := self.envelopes.get(cue)) is not None:
            shape = np.array((*envelope.shape, 1)[:3])[:, np.newaxis]
            for side in (1, -1):
                to_index = np.linalg.solve(self.to_atlas, np.diag([side, 1, 1, 1]))
                index = np.rint(to_index[:3] @ places).astype(int)
                index[envelope.ndim :] = 0  # a slice speaks for its neighbours
                inside = ((index >= 0) & (index < shape)).all(axis=0)
                found = envelope[tuple(index[: envelope.ndim, inside])] * np.float32(_QUANTUM)
                most[inside] = np.maximum(most[inside], found)
        return most


@dataclass(frozen=True, eq=False)
class Judged:
    """Each cell's strongest evidence that no reference shares, and the number of its cue.

    `shared` marks what would have been found if no reference had it too.
    """

    evidence: np.ndarray
    cues: list[Cue]
    strongest: np.ndarray
    shared: np.ndarray


def judge(survey: Survey, references: Sequence[NormalBrain], look_for: str) -> Judged:
    brain = _brain(survey)
    cues = [cue for cue in brain.evidence if _is_wanted(cue, survey.intensities, look_for)]
    best = np.full(brain.white.shape, NO_EVIDENCE, np.float32)
    strongest = np.zeros(best.shape, np.int16)
    alone = np.zeros(best.shape, bool)
    for number, cue in enumerate(cues):
        evidence = brain.evidence[cue].copy()
        alone |= evidence > P.reluctance
        suspects = np.nonzero(evidence > P.faintest)
        indices = np.zeros((4, len(suspects[0])))
        indices[: best.ndim], indices[3] = suspects, 1
        places = brain.atlas.to_atlas @ indices
        shared = np.zeros(places.shape[1], np.float32)
        for reference in references:
            np.maximum(shared, reference.at(cue, places) + P.shared_margin, out=shared)
        evidence[suspects] -= shared
        strongest[evidence > best] = number
        np.maximum(best, evidence, out=best)
    return Judged(best, cues, strongest, alone & (best < -P.shared_margin / 2))


def binned_brains(
    surveys: Sequence[Survey], judged: Sequence[Judged], comparable: bool, options: CosegOptions
) -> list[Binned]:
    """Bins by cue, by white matter or not, and by evidence. Only `comparable` scans share any."""
    count = len(surveys[0].levels) * 2 * len(_KINDS) * 2 * _STEPS
    firsts = (0, 0) if comparable else (0, count)
    bins = [_bins(*each) for each in zip(surveys, judged, firsts)]
    shares = [bin_shares(each, s.place.mask, count + firsts[1]) for each, s in zip(bins, surveys)]
    binned = []
    for index, (survey, each) in enumerate(zip(surveys, judged)):
        normal = np.max([_twin(shares[index]), *shares[:index], *shares[index + 1 :]], axis=0)
        chance = max(P.twin_floor / _BRAIN_SIZE, 1 / max(np.count_nonzero(survey.place.mask), 1))
        unary = each.evidence + np.float32(math.log(options.sensitivity) - P.reluctance)
        binned.append(Binned(survey, bins[index], unary, (normal + chance) / options.sensitivity))
    return binned


def _twin(shares: np.ndarray) -> np.ndarray:
    """The counts of the scan without lesions: its own at first, then falling as normal ones do."""
    rows = shares.reshape(-1, _STEPS)
    return (rows[:, :1] * np.exp(-0.5 * (np.arange(_STEPS) * P.evidence_step / P.twin_width) ** 2)).ravel()


def _bins(survey: Survey, judged: Judged, first: int) -> np.ndarray:
    ways = np.array(
        [(2 * c.channel + (c.sign > 0)) * len(_KINDS) + _KINDS.index(c.kind) for c in judged.cues]
    )
    suspects = judged.evidence > P.faintest
    step = ((judged.evidence[suspects] - P.faintest) / P.evidence_step).astype(int)
    row = 2 * ways[judged.strongest[suspects]] + (_brain(survey).white[suspects] > 0.5)
    bins = np.full((1, *suspects.shape), NO_BIN, np.int32)
    bins[0][suspects] = first + row * _STEPS + np.minimum(step, _STEPS - 1)
    return bins


def _is_wanted(cue: Cue, intensities: int, look_for: str) -> bool:
    if cue.kind == "fluid":  # wide ventricles are anatomy, unless the user asks
        return look_for == "darker" and cue.channel < intensities
    return cue.channel >= intensities or cue.sign in SIGNS[look_for]


def _brain(survey: Survey) -> Brain:
    assert survey.brain is not None
    return survey.brain
