"""The last step of every task: honouring seeds outside the mask, and the smallest region size."""

from __future__ import annotations

import numpy as np

from napari_coseg.coseg.subject import BACKGROUND_SEED, FOREGROUND_SEED, Job, Outcome


def final_labels(
    job: Job, outcome: Outcome, index: int, voxel_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """One image's mask and foreground."""
    subject, seeds = job.subjects[index], job.seeds[index]
    # The mask is copied because the task may keep it for the next run.
    mask, foreground = outcome.masks[index].copy(), outcome.solution.labels[index]
    if seeds is not None and subject.mask is None:  # a stroke overrules an automatic mask
        beyond = (seeds != 0) & ~mask
        if subject.finite is not None:
            beyond &= subject.finite
        mask |= beyond
        foreground = foreground | (beyond & (seeds == FOREGROUND_SEED))
    if job.options.min_size > voxel_size:
        is_object = job.options.task == "object"
        found = foreground if is_object else mask & ~foreground
        marked = FOREGROUND_SEED if is_object else BACKGROUND_SEED
        keep = None if seeds is None else seeds == marked
        foreground = foreground ^ _small_regions(found, job.options.min_size / voxel_size, keep)
    return mask, foreground


def _small_regions(found: np.ndarray, pixels: float, keep: np.ndarray | None) -> np.ndarray:
    from scipy import ndimage  # slow to import, and most runs do not get here

    regions, count = ndimage.label(found, np.ones((3,) * found.ndim))
    members = regions[found]
    small = np.bincount(members, minlength=count + 1) < pixels * (1 - 1e-6)
    if keep is not None:
        small[regions[keep]] = False
    dropped = np.zeros_like(found)
    dropped[found] = small[members]
    return dropped
