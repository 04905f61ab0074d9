"""Pairs that are not two visits: two people, two contrasts, one scan twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.change.matching import band_pass
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.align import MIN_AGREEMENT, Alignment, robust_correlation
from napari_coseg.image.kind import CONTRAST_NAMES, Recognition, could_match
from napari_coseg.image.shapes import Spacing

_ANYWAY = 'To compare them all the same, set Anatomy to "other".'


def check_not_twice(first: StandardSubject, second: StandardSubject) -> tuple[str, ...]:
    """One file given twice is refused. Equal values may be meant, and get a note."""
    if not np.array_equal(first.values, second.values):
        return ()
    if first.scan.path is not None and first.scan.path == second.scan.path:
        raise InputError(
            f"The same file, {first.name}, is given twice. Choose two visits, or two frames of a "
            "movie."
        )
    return ("The two images are identical: the same scan was given twice.",)


def tissue_agreement(images: np.ndarray, brain: np.ndarray, spacing: Spacing) -> float | None:
    """The correlation of two aligned brains' folds, or None if they have too few in common.

    Their outlines, which are alike in everyone, are left out.
    """
    bands = band_pass(images, brain, spacing, (1, 6), rim=2)
    return robust_correlation(*bands) if bands.shape[1] >= 1000 else None


def check_one_brain(
    subjects: Sequence[StandardSubject],
    recognised: Sequence[Recognition],
    alignment: Alignment,
    folds: float | None,
    may_refuse: bool,
) -> tuple[str, ...]:
    """Refuse two brains whose `folds` agree too little, naming the likely cause, or warn.

    Without `may_refuse`, misalignment could be the cause, so only the contrasts are judged.
    """
    first, second = (each.name for each in subjects)
    folds = alignment.agreement if folds is None else folds
    for one, two in zip(*(each.contrasts for each in recognised)):
        if folds < P.like_shape and one and two and not could_match(one, two):
            raise InputError(
                f"{first} looks like {CONTRAST_NAMES[one]} but {second} like "
                f"{CONTRAST_NAMES[two]}. Change needs the same contrast at both visits. If that "
                "is what they are, name it in the Contrast setting."
            )
    like_shape = alignment.agreement >= P.like_shape
    is_ct = recognised[0].contrasts[0] == "ct"  # in which noise hides the folds
    if may_refuse and not like_shape and folds < P.unlike_tissue:
        raise InputError(
            f"{first} and {second} look like two different people: aligned as well as they can "
            f"be, their folds agree by only {max(folds, 0):.0%}. Give two visits of one person, "
            f'in one contrast, or use the "differences" task. {_ANYWAY}'
        )
    if may_refuse and not is_ct and folds < P.opposite_tissue:
        raise InputError(
            f"{first} and {second} have one shape but look like two different contrasts. Change "
            f"needs the same contrast at both visits. {_ANYWAY}"
        )
    if like_shape and not is_ct and folds < P.doubtful_tissue:
        return (
            f"The visits' tissue agrees by only {max(folds, 0):.0%}, so the changes found may be "
            "false. Check that both show the same person in the same contrast.",
        )
    return ()


def alignment_notes(alignment: Alignment, mode: str, unit: str) -> tuple[str, ...]:
    if alignment.agreement < MIN_AGREEMENT:
        problem = "The visits are not aligned" if mode == "never" else "Alignment failed"
        return (
            f"{problem}: the visits' detail agrees by only {max(alignment.agreement, 0):.0%}, so "
            "the changes found may be false. Look at the aligned pair, and check that both show "
            "the same subject in the same contrast.",
        )
    if alignment.shift:
        return (f"The visits were aligned: the tissue had moved by {alignment.shift:.1f} {unit}.",)
    return ()
