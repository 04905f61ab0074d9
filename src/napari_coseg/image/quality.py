"""How fit a brain scan is to be measured: its noise, ghosts and clipping, and the atlas's fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_coseg.image.filters import maximum_filter
from napari_coseg.image.kind import Recognition
from napari_coseg.image.noise import noise_level
from napari_coseg.image.sampling import sample
from napari_coseg.image.shapes import Spacing, filled_in_planes

_LIMITS = {"noise": 0.12, "motion": 0.04, "clipping": 0.005}
_LEAST_FIT = 0.3


@dataclass(frozen=True)
class Quality:
    """Of a brain scan's first contrast. `flag` is "good", or "poor: " and what is wrong.

    Attributes
    ----------
    noise
        Its standard deviation, as a share of the brain's median brightness.
    motion
        The ghost-to-signal ratio: how much brighter the air beside the head is along one axis
        than along another, as the same share. None if the air was blanked.
    clipping
        The share of the brain that has the scan's highest value.
    fit
        The correlation of the brain's detail with that of the atlas, from 0 to 1.
    """

    noise: float
    motion: float | None
    clipping: float
    fit: float

    @property
    def faults(self) -> list[str]:
        above = [name for name, limit in _LIMITS.items() if (getattr(self, name) or 0) > limit]
        return above + ["atlas fit"] * (self.fit < _LEAST_FIT)

    @property
    def flag(self) -> str:
        return f"poor: {', '.join(self.faults)}" if self.faults else "good"


def measure_quality(volume: np.ndarray, seen: Recognition) -> Quality:
    assert seen.atlas is not None
    brain, spacing, atlas = seen.tissue, seen.spacing, seen.atlas
    inside = sample(volume, brain)
    air = float(np.quantile(sample(volume[np.newaxis]), 0.01))
    signal = float(np.median(inside)) - air or 1.0
    ghosts = _ghosts(volume, air + signal / 2, spacing)
    return Quality(
        noise=noise_level(volume, spacing, brain) / signal,
        motion=None if ghosts is None else ghosts / signal,
        clipping=float(np.mean(inside == inside.max())),
        fit=atlas.correlation,
    )


def _ghosts(volume: np.ndarray, tissue_from: float, spacing: Spacing) -> float | None:
    """Motion smears the head along the phase-encoding axis, and not along the others."""
    small = volume[tuple(slice(None, None, max(round(3 / step), 1)) for step in spacing)]
    head = maximum_filter(filled_in_planes(small > tissue_from), [1] * 3)
    shadows = np.array([~head & head.any(axis, keepdims=True) for axis in range(3)])
    parts = [small[each & (shadows.sum(axis=0) == 1)] for each in shadows]
    # A scanner blanks the air that it cannot unwarp, and so does skull stripping.
    means = [
        each[each != 0].mean() for each in parts if np.count_nonzero(each) > each.size / 2 + 99
    ]
    return float(np.ptp(means)) if len(means) > 1 else None
