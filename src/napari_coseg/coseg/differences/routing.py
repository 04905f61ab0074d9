"""Choosing the engine by what the images show. Their data type and file format have no say."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.heads.preparation import is_brain
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.recognition import is_human_size, recognition_of
from napari_coseg.coseg.standard import Reference, StandardSubject
from napari_coseg.image.kind import Recognition

_groups = Cache()


def is_group_of_heads(comparison: Comparison) -> bool:
    """By its three most typical images, which spares a group of pictures all further atlas fits."""
    options, peers = comparison.options, comparison.references[:3]

    def look() -> bool:
        settings = comparison.progress, options.anatomy, options.contrast
        seen = (recognition_of(peer.load(), *settings) for peer in peers)
        return any(each.head_slice or each.atlas for each in seen)

    return _groups.get("", ([each.key for each in peers], options.anatomy, options.contrast), look)


def recognised_slices(comparison: Comparison) -> Sequence[Recognition] | None:
    """What each subject is, if the first is a lone slice of a head and no option asks otherwise."""
    options, subjects = comparison.options, comparison.subjects
    has_features = options.gradient or options.texture or subjects[0].features is not None
    if len(subjects[0].shape) != 2 or has_features or _by_look(options):
        return None

    def seen_as(index: int, anatomy: str = options.anatomy) -> Recognition:
        return recognition_of(subjects[index], comparison.progress, anatomy, options.contrast)

    seen = list(comparison.on_each(seen_as))
    is_alone = len(seen) == 1 and not comparison.references
    if options.anatomy == "auto" and (is_alone or any(each.head_slice for each in seen)):
        # Only a head can be judged alone, and what is set against one is likely one too.
        for index, each in enumerate(seen):
            again = each if each.head_slice or each.atlas else seen_as(index, "brain")
            if again.head_slice and again.head_slice.may_be_head:
                seen[index] = again
    return seen if seen[0].head_slice else None


def recognised_scans(comparison: Comparison) -> Sequence[Recognition] | None:
    """What each subject is, or None if they are to be compared as pictures."""
    options, subjects = comparison.options, comparison.subjects
    if _by_look(options):
        return None
    seen = comparison.on_each(
        lambda i: recognition_of(
            subjects[i], comparison.progress, options.anatomy, options.contrast
        )
    )
    if not seen[0].atlas and len(subjects[0].shape) == 3:
        normal = next(chain(subjects[1:], map(Reference.load, comparison.references)), None)
        if normal and recognition_of(normal, comparison.progress, options.anatomy).atlas:
            seen[0] = _looked_at_again(subjects[0], seen[0], normal.name, comparison)
    return seen if is_brain(subjects[0], seen[0]) else None


def _by_look(options: CosegOptions) -> bool:
    """Learned features serve a group's pictures; its heads have better evidence."""
    return options.compare_by == "texture" or (
        options.compare_by == "learned" and not options.group
    )


def _looked_at_again(
    subject: StandardSubject, seen: Recognition, brain: str, comparison: Comparison
) -> Recognition:
    """What is set against a brain is likely one too, so a weaker fit will do.

    Failing that it needs a mask, or a head's scalp, neck and air would be the findings.
    """
    with contextlib.suppress(InputError):
        again = recognition_of(subject, comparison.progress, "brain", comparison.options.contrast)
        if again.atlas and is_human_size(subject, again):
            return replace(again, description=f"{again.description}, uncertain atlas fit")
    if subject.mask is None:
        raise InputError(
            f"{brain} is a human brain, but none was found in "
            f"{subject.name} ({seen.description}). Check its voxel size, or give a mask of its "
            "brain. If it shows something else, choose a reference of that kind."
        )
    return seen
