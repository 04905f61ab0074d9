"""Choosing the engine by what the images show. Their data type and file format have no say."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.recognition import is_human_size, recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.kind import Recognition
from napari_coseg.image.sampling import thumbnail

_POSSIBLE_HEAD = -2.5  # log odds
_MOST_OF_IMAGE = 0.85  # that an organ on a background covers
_IN_ONE_PIECE = 0.8  # of its mask


def recognised_slices(comparison: Comparison) -> Sequence[Recognition] | None:
    """What each subject is, if the first is a lone slice of a head and no option asks otherwise."""
    options, subjects = comparison.options, comparison.subjects
    has_features = options.gradient or options.texture or subjects[0].features is not None
    by_look = options.compare_by in ("texture", "learned") and not getattr(options, "group", False)
    if len(subjects[0].shape) != 2 or has_features or by_look:
        return None

    def seen_as(index: int, anatomy: str = options.anatomy) -> Recognition:
        return recognition_of(subjects[index], comparison.progress, anatomy, options.contrast)

    seen = list(comparison.on_each(seen_as))
    is_alone = len(seen) == 1 and not comparison.references
    if options.anatomy == "auto" and (is_alone or any(each.head_slice for each in seen)):
        # Only a head can be judged alone, and what is set against one is likely one too.
        for index, each in enumerate(seen):
            again = each if each.head_slice or each.atlas else seen_as(index, "brain")
            if again.head_slice and again.head_slice.odds("head") > _POSSIBLE_HEAD:
                seen[index] = again
    return seen if seen[0].head_slice else None


def recognised_scans(comparison: Comparison) -> Sequence[Recognition] | None:
    """What each subject is, or None if they are to be compared as pictures."""
    options, subjects = comparison.options, comparison.subjects
    if options.compare_by in ("texture", "learned"):
        return None
    seen = comparison.on_each(
        lambda i: recognition_of(
            subjects[i], comparison.progress, options.anatomy, options.contrast
        )
    )
    if len(seen) == 2 and seen[1].atlas and not seen[0].atlas and len(subjects[0].shape) == 3:
        seen = [_looked_at_again(subjects[0], seen[0], comparison), seen[1]]
    has_features = options.gradient or options.texture or subjects[0].features is not None
    is_scan = any(each.atlas or any(each.contrasts) for each in seen)
    is_scan |= len(subjects[0].shape) == 3 and subjects[0].unit == "mm"  # a body, by its size
    if options.compare_by == "intensity" or has_features or is_scan:
        return seen
    return seen if all(map(_is_organ, subjects, seen)) else None


def _looked_at_again(
    subject: StandardSubject, seen: Recognition, comparison: Comparison
) -> Recognition:
    """What is set against a brain is likely one too, so a weaker fit will do.

    Failing that it has to be an organ, or a head's scalp, neck and air would be the findings.
    """
    with contextlib.suppress(InputError):
        again = recognition_of(subject, comparison.progress, "brain", comparison.options.contrast)
        if again.atlas and is_human_size(subject, again):
            return replace(again, description=f"{again.description}, uncertain atlas fit")
    if subject.mask is None and not _is_organ(subject, seen):
        raise InputError(
            f"{comparison.subjects[1].name} is a human brain, but none was found in "
            f"{subject.name} ({seen.description}). Check its voxel size, or give a mask of its "
            "brain. If it shows something else, choose a reference of that kind."
        )
    return seen


def _is_organ(subject: StandardSubject, seen: Recognition) -> bool:
    """One thing on a plain background, and not a colour photograph of it."""
    if _is_photograph(subject):
        return False
    tissue = thumbnail(seen.tissue)
    whole = np.count_nonzero(shapes.main_parts(tissue)) >= _IN_ONE_PIECE * np.count_nonzero(tissue)
    return bool(whole and tissue.mean() < _MOST_OF_IMAGE)


def _is_photograph(subject: StandardSubject) -> bool:
    """Three colours share their finest detail, where three scans each have their own noise."""
    if len(subject.values) != 3 or len(subject.shape) != 2:
        return False
    red, green, _ = (np.sign(np.diff(thumbnail(each))) for each in subject.values)
    return bool(np.sum(red * green) > 0.3 * np.count_nonzero(red * green))
