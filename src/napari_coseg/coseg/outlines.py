"""Starting from another tool's mask: it stands in for the findings, and strokes correct it."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.final_labels import Labels
from napari_coseg.coseg.task import Task
from napari_coseg.image.strokes import Spreader
from napari_coseg.scan.units import factor


def with_outline(
    task: Task[Any, Any], comparison: Comparison, index: int, own: Labels, outline: np.ndarray
) -> Labels:
    """The labels with `outline` as the findings. The score is positive just where ours were."""
    subject, seeds = comparison.subjects[index], comparison.seeds[index]
    ours = own.foreground if task.finds_foreground else own.mask & ~own.foreground
    score = np.where(ours, np.maximum(own.score, np.float32(1e-6)), np.minimum(own.score, 0))
    mask, found = own.mask | outline, outline
    if seeds is not None:
        spacing = tuple(step * factor(subject.unit, "mm") for step in subject.spacing)
        if subject.scan.affine is None:  # a stroke's reach is meant for a brain, or else in pixels
            spacing = tuple(step / min(spacing) for step in spacing)
        strokes = np.where(seeds == task.finding_seed, np.uint8(2), seeds != 0)
        spreader = Spreader(list(subject.values), mask, spacing)
        smoothness = comparison.options.smoothness
        found = spreader.corrected(outline, strokes, smoothness, comparison.progress)
    return Labels(mask, found if task.finds_foreground else mask & ~found, own.inconsistent, score)
