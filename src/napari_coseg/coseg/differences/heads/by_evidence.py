"""Bins and data terms for brains: two cells share a bin if they are as odd, and in the same way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from napari_coseg.coseg.differences.detection import Binned, bin_shares
from napari_coseg.coseg.differences.heads.evidence import NO_EVIDENCE, Cue, Evidence, Kind
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.survey import Brain, Survey
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.filters import maximum_filter
from napari_coseg.pair.energy import NO_BIN

SIGNS = {"any": (1, -1), "brighter": (1,), "darker": (-1,)}
_STEPS = 14  # of evidence, from the faintest that counts
_KINDS = get_args(Kind)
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
            cue: maximum_filter(np.clip(each / _QUANTUM, -127, 127).astype(np.int8), reaches)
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

    `own` is that before a neighbouring mass adds to it. `shared` marks what would have been found
    if no reference had it too.
    """

    evidence: np.ndarray
    own: np.ndarray
    cues: list[Cue]
    strongest: np.ndarray
    shared: np.ndarray


def judge(survey: Survey, references: Sequence[NormalBrain], look_for: str) -> Judged:
    brain = _brain(survey)
    wanted = [cue for cue in brain.evidence if _is_wanted(cue, survey.intensities, look_for)]
    own = {cue: _unshared(brain, cue, references) for cue in wanted}
    alone = np.any([brain.evidence[cue] > P.reluctance for cue in wanted], axis=0)
    shared = alone & (np.max(list(own.values()), axis=0) < -P.shared_margin / 2)
    sure = np.any([own[cue] > P.reluctance for cue in wanted if cue.kind == "mass"], axis=0)
    size = np.count_nonzero(sure) * survey.place.cell_size / P.telling_mass ** (sure.ndim / 3)
    for cue in wanted:
        if cue.kind == "spot":  # beside a tumour or an infarct, faint spots are mostly age
            own[cue] = own[cue] - np.float32(P.spot_beside_mass * min(size, 1) ** 2)
    best = np.max(list(own.values()), axis=0)
    cues, strongest = list(own), np.zeros(best.shape, np.int16)
    for number, evidence in enumerate(own.values()):
        strongest[evidence == best] = number
    evidence = best
    for cue in wanted:
        if cue.kind == "mass" and (margin := _margin(survey, cue, own[cue])) is not None:
            # A mass gets bins of its own, so that its excess does not push out spots elsewhere.
            strongest[margin > P.faintest] = len(cues)
            cues.append(cue._replace(kind="margin"))
            evidence = np.maximum(evidence, margin)
    return Judged(evidence, best, cues, strongest, shared)


def _unshared(brain: Brain, cue: Cue, references: Sequence[NormalBrain]) -> np.ndarray:
    """The evidence, less what any reference has at the same place."""
    evidence = brain.evidence[cue]
    if not references:
        return evidence
    suspects = np.nonzero(evidence > P.faintest)
    indices = np.zeros((4, len(suspects[0])))
    indices[: evidence.ndim], indices[3] = suspects, 1
    places = brain.atlas.to_atlas @ indices
    most = np.max([reference.at(cue, places) for reference in references], axis=0)
    evidence = evidence.copy()
    evidence[suspects] -= np.maximum(np.minimum(most, 2 * most) + P.shared_margin, 0)
    return evidence


def _margin(survey: Survey, cue: Cue, evidence: np.ndarray) -> np.ndarray | None:
    """Around a sure mass, much less is suspect. None if there is no such mass."""
    place, sure = survey.place, evidence > P.reluctance
    if np.count_nonzero(sure) * place.cell_size < P.least_mass ** (sure.ndim / 3):
        return None
    level = np.clip(cue.sign * survey.levels[cue.channel], 0, 3)
    company = place.mean(sure, P.margin_reach)
    margin = P.margin_gain * np.sqrt(company) + P.margin_level * level
    return np.where(company > 0.002, np.minimum(margin - P.margin_doubt, 0), NO_EVIDENCE)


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
        chance = max(P.twin_floor / _BRAIN_SIZE, 1 / max(int(survey.place.mask.sum()), 1))
        unary = each.evidence + np.float32(math.log(options.sensitivity) - P.reluctance)
        binned.append(Binned(survey, bins[index], unary, (normal + chance) / options.sensitivity))
    return binned


def _twin(shares: np.ndarray) -> np.ndarray:
    """The counts of the scan without lesions: its own at first, then falling as normal ones do."""
    fall = np.exp(-0.5 * (np.arange(_STEPS) * P.evidence_step / P.twin_width) ** 2)
    return (shares.reshape(-1, _STEPS)[:, :1] * fall).ravel()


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
