"""How likely each pixel of two aligned visits is to have changed, by two logistic regressions.

One detects a change by its clearest pixels, and the other draws its outline, so that a faint
change is outlined as well as a strong one. `python -m benchmarks.fit_change` fits both.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.features import Candidates, candidates, local_maximum
from napari_coseg.coseg.change.pairing import AlignedPair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.subtraction import Subtraction
from napari_coseg.image.logistic import Model


class Changes(NamedTuple):
    """One channel's changes, on the grid of an `AlignedPair`.

    Attributes
    ----------
    detected, outlined
        At each candidate, the probability of a change nearby, and of lying inside its outline.
    departures
        The fixed and the moving visit less the tissue around, in its standard deviations.
    """

    candidates: Candidates
    detected: np.ndarray
    outlined: np.ndarray
    departures: tuple[np.ndarray, np.ndarray]


def compare(visits: AlignedPair, channel: int, progress: Progress) -> Changes:
    pair = Subtraction(visits, channel, progress)
    found = candidates(visits, pair, visits.contrasts[channel], progress)
    detected, outlined = (
        expit(Model.named(name).log_odds(found.features)) for name in ("change", "change_outline")
    )
    in_fixed, in_moving = (  # a change speaks only for others in its own visit
        local_maximum(own * detected, found.points, visits, P.detection_reach)
        for own in (found.in_fixed, ~found.in_fixed)
    )
    detected = np.where(found.in_fixed, in_fixed, in_moving)
    return Changes(found, detected, outlined, (pair.fixed / pair.spread, pair.moving / pair.spread))
