"""What tells a lesion from normal brain at each cell: level, shape, place and the other side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.differences.heads.levels import IntensityScale
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.priors import AtlasPriors
from napari_coseg.image.filters import maximum_filter, reconstruction
from napari_coseg.image.intensity import compressed

Features = dict[str, np.ndarray]
_MODERATE = 2.0  # levels; clipped to this, neither a lesion nor fluid moves a mean far
_BRIGHTEST = 16.0  # levels, beyond which all are alike


class EvidenceKind(NamedTuple):
    """One way to be abnormal: brighter (`sign` 1) or darker (-1) in a channel."""

    channel: int
    sign: int


EvidenceMaps = dict[EvidenceKind, np.ndarray]


@dataclass(frozen=True, eq=False)
class Brain:
    """A brain's `levels` on its lattice, and what both signs of a channel have in common.

    Attributes
    ----------
    background
        For each channel, a broad mean of the clipped level.
    asymmetry
        For each channel, a local mean of the clipped level, less its mirror image.
    fluid
        The local share of the scan's own fluid.
    ventricles
        The same of a geodesic dilation of the atlas's ventricles within that fluid.
    evidence
        The log odds of each kind of lesion, once `evidence.evidence_maps` has filled them in.
    """

    levels: np.ndarray
    scales: Sequence[IntensityScale]
    own: int
    priors: AtlasPriors
    background: np.ndarray
    asymmetry: np.ndarray
    fluid: np.ndarray
    ventricles: np.ndarray
    evidence: EvidenceMaps = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, levels: np.ndarray, scales: Sequence[IntensityScale], own: int, priors: AtlasPriors
    ) -> Brain:
        """The first `own` channels are the image's own, which show its fluid."""
        moderate = np.clip(levels, -_MODERATE, _MODERATE)
        local = [priors.mean(each, P.context_width) for each in moderate]
        # Where there are several contrasts, fluid is only what looks like it in all of them.
        shares = np.min([level / s.fluid for level, s in zip(levels[:own], scales)], axis=0)
        fluid = np.clip(2 * shares - 0.5, 0, 1)
        deep = (fluid > 0.5) & (priors.depth > P.reach)
        steps = round(P.ventricle_reach / np.median(priors.lattice.spacing))
        joined = ndimage.binary_dilation(priors.ventricles & deep, iterations=steps, mask=deep)
        return cls(
            levels,
            scales,
            own,
            priors,
            background=np.stack([priors.mean(each, P.reach) for each in moderate]),
            asymmetry=np.stack([each - priors.mirrored(each, each) for each in local]),
            fluid=priors.mean(fluid, P.cell),
            ventricles=priors.lattice.blur(joined, P.cell),
        )

    @property
    def flair_channel(self) -> int | None:
        """The first of the image's own channels that is FLAIR or DWI."""
        shares = (scale.contrasts.get("flair", 0) for scale in self.scales[: self.own])
        return next((channel for channel, share in enumerate(shares) if share > 0.5), None)

    def with_cysts_filled(self, found: np.ndarray) -> Brain | None:
        """As if the fluid in the `found` suspects were solid tumour, and so bright in FLAIR.

        A cyst lowers the local means around it, which would hide a faint wall. None if no cyst
        is large enough for that.
        """
        if (channel := self.flair_channel) is None:
            return None
        levels = self.levels.copy()
        level, fluid = levels[channel], self.scales[channel].fluid
        cyst = found & (level < fluid / 2) & (self.ventricles < 0.5)
        if np.count_nonzero(cyst) * self.priors.cell_size < P.least_cyst:
            return None
        cyst = maximum_filter(cyst, self.priors.reaches(P.cell)) & self.priors.mask
        level[cyst] = np.maximum(level[cyst], -fluid / 2)
        return Brain.of(levels, self.scales, self.own, self.priors)

    def place_features(self, cells: np.ndarray) -> Features:
        """At the flat indices `cells`, what is the same for every channel."""
        priors = self.priors
        return {
            "white_matter": priors.white.take(cells),
            "tissue": priors.tissue.take(cells),
            "atlas_fluid": priors.fluid.take(cells),
            "atlas_depth": priors.atlas_depth.take(cells),
            "midline": np.exp(-priors.lateral.take(cells) / P.context_width),
            "rim": np.exp(-priors.depth.take(cells) / P.rim),
            "height": priors.atlas_height(cells),
            "near_fluid": np.sqrt(self.fluid.take(cells)),
            "near_ventricles": np.sqrt(self.ventricles.take(cells)),
        }


def eroded(level: np.ndarray, priors: AtlasPriors) -> np.ndarray:
    """A minimum filter, smoothed: the level without thin things such as sulci and vessels."""
    minimum = -maximum_filter(-np.maximum(level, -_MODERATE), priors.reaches(P.cell))
    return priors.mean(minimum, P.context_width)


def ring_features(level: np.ndarray, cells: np.ndarray, spacing: Sequence[float]) -> Features:
    """Statistics of opposite pairs of points on a sphere around each of the flat `cells`.

    A blob is darker at both ends of every diameter. A sheet, such as cortex or the lining of a
    ventricle, or a vessel, stays bright along some.
    """
    ways = np.array([d for d in itertools.product((-1, 0, 1), repeat=level.ndim) if any(d)])
    steps = np.rint(P.peak_reach * ways / np.linalg.norm(ways, axis=1)[:, np.newaxis] / spacing)
    margins = abs(steps).max(axis=0).astype(int)
    padded = np.pad(np.maximum(level, -3), margins[:, np.newaxis])
    places = np.add(np.unravel_index(cells, level.shape), margins[:, np.newaxis])
    centres = np.ravel_multi_index(tuple(places), padded.shape)
    offsets = np.unique(steps @ padded.strides).astype(int) // padded.itemsize
    ahead, behind = (padded.take(centres + k * offsets[offsets > 0, np.newaxis]) for k in (1, -1))
    brighter, darker = np.maximum(ahead, behind), np.minimum(ahead, behind)
    return {
        "ring_across": brighter.min(axis=0),
        "ring_along": darker.max(axis=0),
        "ring_maximum": brighter.max(axis=0),
        "ring_minimum": darker.min(axis=0),
        "ring_brighter": brighter.mean(axis=0),
        "ring_darker": darker.mean(axis=0),
    }


def cell_features(brain: Brain, kind: EvidenceKind) -> tuple[np.ndarray, Features]:
    """The flat indices of the cells that lie on the `kind`'s side of normal, and their features.

    A small lesion stands above its surroundings and the cortex. A large one survives an erosion,
    and differs from the other hemisphere, even if fluid or cortex elsewhere look just like it.
    """
    priors, (channel, sign) = brain.priors, kind
    plain = np.clip(sign * brain.levels[channel], -_BRIGHTEST, _BRIGHTEST)
    level, cells = compressed(plain), np.flatnonzero(plain > 0.5)
    near = priors.reaches(P.cell)
    thick, peak = eroded(level, priors), maximum_filter(level, near)
    background = sign * brain.background[channel]
    # Cortex is one connected sheet, so a patch of it never stands far above the rest.
    sheet = np.clip(level, 0, 2 * _MODERATE)
    maps = {
        "level": level,
        "local_mean": priors.mean(np.maximum(level, -_MODERATE), P.cell),
        "local_maximum": peak,
        "surroundings": priors.mean(np.clip(level, 0, _MODERATE), P.context_width),
        "eroded": thick,
        "background": background,
        "asymmetry": sign * brain.asymmetry[channel],
        "joined_to_cortex": reconstruction(sheet, sheet * priors.cortex),
    }
    mirrored = {
        "mirror_maximum": peak,
        "mirror_wide_maximum": maximum_filter(peak, priors.reaches(P.context_width)),
        "mirror_eroded": maximum_filter(thick, near),
        "mirror_background": background,
    }
    other = priors.other_side.take(cells)
    unmatched = np.float32(other < 0)
    return cells, {
        **{name: each.take(cells) for name, each in maps.items()},
        **{name: each.take(other) * (1 - unmatched) for name, each in mirrored.items()},
        "no_mirror": unmatched,
        "against_fluid": np.minimum(plain.take(cells) / abs(brain.scales[channel].fluid), 2),
        **ring_features(level, cells, priors.lattice.spacing),
        **brain.place_features(cells),
    }
