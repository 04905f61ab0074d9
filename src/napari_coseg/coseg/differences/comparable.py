"""Putting the scans of a `differences` run on one scale."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.appearance import Appearance, appearance
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.fields import FEWEST_BLOBS, as_field
from napari_coseg.image.intensity import Match, Peak, rematch

_BYTES_PER_PIXEL = 110  # of a whole run, in the masks' bounding boxes
_WHOLE_IMAGE = 0.9  # a mask that covers less has found tissue, which is no field
_POOR_MATCH = 0.12


def comparable_scans(comparison: Comparison, masks: list[np.ndarray]) -> list[Appearance]:
    """The two subjects, then the references."""
    subjects = [*comparison.subjects, *(each.load() for each in comparison.references)]
    boxed = sum(mask[shapes.bounding_box(mask)].size for mask in masks[:2])
    channels = len(subjects[0].values)
    require_memory(boxed * (_BYTES_PER_PIXEL + 12 * channels), f"Comparing {boxed:,} pixels")

    fields = _field_scales(subjects, masks)

    def prepare(shaded: bool, index: int) -> Appearance:
        subject = subjects[index]
        unit = _unit_length(subject, comparison.subjects)
        return appearance(
            subject.values,
            subject.features,
            masks[index],
            tuple(step / unit for step in subject.spacing),
            gradient=comparison.options.gradient,
            texture=comparison.options.texture,
            shaded=shaded,
            fields=fields[index],
            progress=comparison.progress,
        )

    def attempt(shaded: bool) -> tuple[float, bool, list[Appearance], list[Match]]:
        pair = comparison.on_each(partial(prepare, shaded))
        matches = _matches(*pair)
        return max(match.mismatch for match in matches), shaded, pair, matches

    best = attempt(shaded=True)
    if best[0] > _POOR_MATCH:  # the fit may have taken one scan's anatomy for shading
        best = min(
            best, attempt(shaded=False), key=lambda tried: tried[0] * (1 if tried[1] else 1.5)
        )
    _, shaded, (first, second), matches = best
    peaks = [match.peak for match in matches]
    # Of two scales the finer is kept, so that bins still resolve the sharper scan's lesions.
    first = first.renormalised([Peak(-c / w, 1 / w) if w > 1 else Peak(0, 1) for c, w in peaks])
    second = second.renormalised([Peak(c, w) if w <= 1 else Peak(0, 1) for c, w in peaks])
    scans = [first, second]
    for index in range(2, len(subjects)):
        reference = prepare(shaded, index)
        scans.append(reference.renormalised([match.peak for match in _matches(second, reference)]))
    return scans


def _field_scales(
    subjects: list[StandardSubject], masks: list[np.ndarray]
) -> list[list[Peak | None]]:
    """For each subject and channel: its scale if all the subjects show fields of objects in it."""
    scales: list[list[Peak | None]] = [[None] * len(each.values) for each in subjects]
    if min(mask.mean() for mask in masks) < _WHOLE_IMAGE:
        return scales
    for channel in range(len(subjects[0].values)):
        fields = [as_field(subject.values[channel]) for subject in subjects]
        counts = [field.objects for field in fields]
        alike = len({field.contrast > 0 for field in fields}) == 1
        if alike and min(counts) > 0 and sum(counts[:2]) >= FEWEST_BLOBS:
            for row, field in zip(scales, fields):
                row[channel] = field.peak
    return scales


def _matches(fixed: Appearance, moving: Appearance) -> list[Match]:
    if fixed.is_field:
        return [Match(Peak(0.0, 1.0), 0.0)] * len(fixed.values)
    return [rematch(fixed.samples(c), moving.samples(c)) for c in range(len(fixed.values))]


def _unit_length(subject: StandardSubject, pair: Sequence[StandardSubject]) -> float:
    """What the terms take for one millimetre: just that in a human scan, else about a pixel."""
    alike = [each for each in pair if each.unit == subject.unit] or [subject]
    pixel = float(np.exp(np.mean(np.log([each.spacing for each in alike]))))
    return float(np.clip(1.0, pixel / 3, 2.5 * pixel)) if subject.unit in ("mm", "px") else pixel
