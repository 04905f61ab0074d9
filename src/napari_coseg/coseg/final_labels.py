"""The last step of every task: the whole grid, seeds outside the mask, and the smallest region."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.task import Outcome, Task
from napari_coseg.image.shapes import numbered_regions


class Labels(NamedTuple):
    """One subject's part of a result."""

    mask: np.ndarray
    foreground: np.ndarray
    inconsistent: np.ndarray
    score: np.ndarray


def final_labels(
    task: Task[Any, Any], comparison: Comparison, outcome: Outcome, index: int
) -> Labels:
    """In new arrays, because the task may keep its own for the next run."""
    subject, seeds = comparison.subjects[index], comparison.seeds[index]
    box = outcome.boxes[index] if outcome.boxes else ()
    mask, foreground, inconsistent = (np.zeros(subject.shape, bool) for _ in range(3))
    mask[box], foreground[box] = outcome.masks[index], outcome.foreground[index]
    inconsistent[box] = outcome.inconsistent[index]
    lowest = outcome.score[index].min(initial=0, where=mask[box])
    score = np.full(subject.shape, lowest, np.float32)
    np.copyto(score[box], outcome.score[index], where=mask[box])
    if seeds is not None and subject.mask is None:  # a stroke overrules an automatic mask
        beyond = (seeds != 0) & ~mask
        if subject.finite is not None:
            beyond &= subject.finite
        mask |= beyond
        foreground |= beyond & (seeds == FOREGROUND_SEED)
    if (pixels := comparison.options.min_size / subject.voxel_size) > 1:
        found = foreground if task.finds_foreground else mask & ~foreground
        keep = None if seeds is None else seeds == task.finding_seed
        foreground ^= small_regions(found, pixels, keep)
    return Labels(mask, foreground, inconsistent, score)


def small_regions(found: np.ndarray, pixels: float, keep: np.ndarray | None) -> np.ndarray:
    """The regions of `found` that have fewer `pixels`, and no pixel in `keep`."""
    regions, count = numbered_regions(found)
    members = regions[found]
    small = np.bincount(members, minlength=count + 1) < pixels * (1 - 1e-6)
    if keep is not None:
        small[regions[keep]] = False
    dropped = np.zeros_like(found)
    dropped[found] = small[members]
    return dropped
