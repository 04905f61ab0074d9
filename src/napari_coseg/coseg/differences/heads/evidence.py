"""The log odds of a lesion at each cell: first by each kind's own features, then in context.

The second step is auto-context (Tu and Bai 2010): its features are local statistics of the first
step's probabilities. It completes a lesion's faint edge and its dead core, drops lone false cells,
and weighs the contrasts against each other.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.features import (
    Brain,
    EvidenceKind,
    EvidenceMaps,
    Features,
    cell_features,
)
from napari_coseg.coseg.differences.heads.levels import CONTRASTS
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.image.filters import maximum_filter, reconstruction
from napari_coseg.image.intensity import compressed
from napari_coseg.image.logistic import Model
from napari_coseg.image.sampling import Lattice

SURE = 7.0  # log odds, beyond which a model's answers are not told apart
CONTEXT_MODELS = ("context_1", "context_2")
_LEAST = 1e-4  # of a probability


def model_name(contrast: str, sign: int) -> str:
    return f"{contrast}_{'bright' if sign > 0 else 'dark'}"


def kinds_of(brain: Brain) -> list[EvidenceKind]:
    return [EvidenceKind(channel, sign) for channel in range(len(brain.levels)) for sign in (1, -1)]


def on_cells(shape: tuple[int, ...], cells: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The log `odds` of some cells on the whole lattice, where the rest are surely normal."""
    image = np.full(shape, -SURE, np.float32)
    image.put(cells, np.clip(odds, -SURE, SURE))
    return image


def evidence_maps(brain: Brain, progress: Progress) -> EvidenceMaps:
    """Each kind's log odds, kept with the brain. An uncertain contrast weighs its candidates."""
    for kind in kinds_of(brain):
        if kind not in brain.evidence:
            progress.check()
            cells, features = cell_features(brain, kind)
            odds = sum(
                share * Model.named(model_name(contrast, kind.sign)).log_odds(features)
                for contrast, share in brain.scales[kind.channel].contrasts.items()
            )
            brain.evidence[kind] = on_cells(brain.priors.mask.shape, cells, np.asarray(odds))
    return brain.evidence


@dataclass(frozen=True, eq=False)
class Blend:
    """All kinds as one image, in which lesions are bright: each counts where it finds most.

    `weights` are the channels' signed shares in `level`. `maps` are features on the lattice.
    """

    brain: Brain
    evidence: EvidenceMaps
    weights: np.ndarray
    level: np.ndarray
    chance: np.ndarray
    maps: Features

    @classmethod
    def of(cls, brain: Brain, evidence: EvidenceMaps) -> Blend:
        chances = np.stack([special.expit(each) for each in evidence.values()])
        broad, zeros = _broad_grid(brain), np.zeros_like(chances[0])
        masses = np.stack([broad.blur(broad.shrink(each**2), P.context_width) for each in chances])
        for mass, (channel, _) in zip(masses, evidence):
            mass += mass.mean()
            mass *= 1 + P.flair_first * brain.scales[channel].contrasts.get("flair", 0)
        shares = [broad.expand(each) for each in masses**2 / np.sum(masses**2, axis=0)]
        chance = np.einsum("k...,k...->...", shares, chances)
        weights, like_fluid, in_t1 = np.zeros_like(brain.levels), zeros.copy(), zeros.copy()
        for (channel, sign), share in zip(evidence, shares):
            weights[channel] += sign * share
            like_fluid += (sign * brain.scales[channel].fluid > 0) * share
            in_t1 += brain.scales[channel].contrasts.get("t1", 0) * share
        maps = {"odds": _logit(chance), "like_fluid": like_fluid, "in_t1": in_t1}
        maps["asymmetry"] = np.einsum("k...,k...->...", weights, brain.asymmetry)
        for name in CONTRASTS:
            # What each of several contrasts says by itself. With only one, all of these are zero.
            own = [c for c, scale in enumerate(brain.scales) if scale.contrasts.get(name, 0) > 0.5]
            found = [each for kind, each in zip(evidence, chances) if kind.channel in own]
            several = found and len(brain.levels) > 1
            maps[f"{name}_chance"] = (
                np.sqrt(np.max(found, axis=0)) - np.sqrt(chance) if several else zeros
            )
            maps[f"{name}_level"] = compressed(brain.levels[own[0]]) if several else zeros
            maps[f"{name}_asymmetry"] = brain.asymmetry[own[0]] if several else zeros
        level = np.einsum("k...,k...->...", weights, brain.levels)
        return cls(brain, evidence, weights, level, chance, maps)

    def lesion_level(self, chance: np.ndarray) -> np.ndarray:
        """The highest level of a likely lesion within a few millimetres, and at least 2."""
        likely = self.level * np.minimum(2 * chance, 1)
        return np.maximum(maximum_filter(likely, self.brain.priors.reaches(P.peak_reach)), 2)

    def context_features(self, chance: np.ndarray) -> tuple[np.ndarray, Features]:
        """The flat indices of the cells near any `chance` of a lesion, and their features."""
        brain, priors, broad = self.brain, self.brain.priors, _broad_grid(self.brain)
        local, sure = priors.mean(chance, P.cell), chance**2
        inside, lesion, total = map(broad.shrink, (priors.mask, sure, sure * self.level))

        def mean(image: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
            return broad.expand(broad.blur(image, width) / (broad.blur(weights, width) + _LEAST))

        density = mean(lesion, inside, P.reach)
        cells = np.flatnonzero(
            priors.mask & ((chance > P.least_chance) | (density > P.least_chance))
        )
        usual = np.maximum(mean(total, lesion, P.reach), 2)
        relative = np.clip(self.level / usual, -1, 2)
        # How bright a path leads here from a lesion: oedema has one, and far cortex does not.
        path = np.clip(relative, 0, 1)
        maps = self.maps | {
            "chance": chance,
            "level": compressed(self.level),
            "share_of_peak": np.clip(self.level / self.lesion_level(chance), -1, 2),
            "share_of_lesion": relative,
            "lesion_level": np.log(usual),
            "peak_chance": maximum_filter(chance, priors.reaches(P.cell)),
            "local_density": np.sqrt(local),
            "density": np.sqrt(density),
            "broad_density": np.sqrt(mean(lesion, inside, 2 * P.reach)),
            "mirror_density": np.sqrt(priors.mirrored(density, 0)),
            "joined_to_lesion": reconstruction(path, np.minimum(path, local**2), rounds=1),
            "enclosed": broad.expand(_enclosed(lesion, inside)),
        }
        features = {name: each.take(cells) for name, each in maps.items()}
        features["largest_mass"] = np.full(cells.size, density.max())
        return cells, features | brain.place_features(cells)

    def odds_in_context(self) -> np.ndarray:
        """Further contrasts may add to what FLAIR or DWI shows alone, but take little away.

        Few cases have several, so their joint model is the less trusted on a new kind of lesion.
        """
        brain, chance = self.brain, self.chance
        for name in CONTEXT_MODELS:
            cells, features = self.context_features(chance)
            odds = on_cells(chance.shape, cells, Model.named(name).log_odds(features))
            chance = special.expit(odds)
        if len(brain.levels) == 1 or (lead := brain.flair_channel) is None:
            return odds
        alone = Brain.of(brain.levels[[lead]], [brain.scales[lead]], 1, brain.priors)
        own = {EvidenceKind(0, s): each for (c, s), each in self.evidence.items() if c == lead}
        return np.maximum(odds, Blend.of(alone, own).odds_in_context() - 1)


def _broad_grid(brain: Brain) -> Lattice:
    return Lattice(brain.priors.mask.shape, brain.priors.lattice.spacing, 2 * P.cell)


def _logit(chance: np.ndarray) -> np.ndarray:
    return np.log((chance + _LEAST) / (1 + _LEAST - chance))


def _enclosed(lesion: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Of the highest density that each ray along an axis meets, the second lowest.

    So a cyst counts as enclosed though its wall has a gap, or is the brain's surface.
    """
    density = lesion / np.maximum(inside, 0.5)
    rays = []
    for axis in range(lesion.ndim):
        rays.append(np.maximum.accumulate(density, axis))
        rays.append(np.flip(np.maximum.accumulate(np.flip(density, axis), axis), axis))
    return np.sort(rays, axis=0)[1]
