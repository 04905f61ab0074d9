"""Which pixels `differences` compares, which need not be the ones that the user's masks report on.

Histograms only compare like with like. A generous mask would add the padding around a scan, and a
small one on a single scan would set a detail against a whole organ.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from napari_coseg.coseg.case import BACKGROUND_SEED
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.recognition import automatic_mask
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.task import Outcome
from napari_coseg.image import shapes
from napari_coseg.image.masks.tissue import without_padding


def compared_pixels(comparison: Comparison) -> list[np.ndarray]:
    """A mask for each subject, then for each reference."""

    def own(subject: StandardSubject) -> np.ndarray:
        if subject.mask is None:
            return automatic_mask(subject, comparison.progress)
        return _less_padding(subject.mask, subject.values)

    masks = comparison.on_each(lambda index: own(comparison.subjects[index]))
    given = [index for index, subject in enumerate(comparison.subjects) if subject.mask is not None]
    if len(given) == 1:
        index = given[0]
        subject, other = comparison.subjects[index], comparison.subjects[1 - index]
        tissue, wanted = (
            automatic_mask(subject, comparison.progress),
            _log_volume(masks[1 - index], other),
        )
        if (tissue & masks[index]).any():
            masks[index] = min(
                masks[index], tissue, key=lambda mask: abs(_log_volume(mask, subject) - wanted)
            )
    return [*masks, *(own(each.load()) for each in comparison.references)]


def _log_volume(mask: np.ndarray, subject: StandardSubject) -> float:
    return math.log(int(np.count_nonzero(mask)) * math.prod(subject.spacing))


def _less_padding(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    content = without_padding(values)
    if content is None or not (mask & ~content).any() or not (mask & content).any():
        return mask
    return mask & shapes.filled(content)


def within_users_masks(comparison: Comparison, outcome: Outcome) -> Outcome:
    """The outcome on the masks that were given. What they add is foreground, unless painted."""
    masks, labels = list(outcome.masks), list(outcome.foreground)
    inconsistent = list(outcome.inconsistent)
    for index, (subject, seeds) in enumerate(zip(comparison.subjects, comparison.seeds)):
        if subject.mask is not None:
            added = ~masks[index] if seeds is None else ~masks[index] & (seeds != BACKGROUND_SEED)
            labels[index] = subject.mask & (labels[index] | added)
            inconsistent[index] = subject.mask & inconsistent[index]
            masks[index] = subject.mask
    return replace(outcome, masks=masks, foreground=labels, inconsistent=inconsistent)
