"""The pixels in which two aligned visits can be compared."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.kind import Recognition
from napari_coseg.image.masks.tissue import is_detail, without_padding
from napari_coseg.image.resampling import resample


class VisitMasks(NamedTuple):
    """One visit's own masks.

    Attributes
    ----------
    tissue
        What to align it by, and to learn normal values from.
    wanted
        The user's mask, if any, less what a loose one holds beyond the brain.
    measured
        False in padding; None if there is none.
    """

    subject: StandardSubject
    recognised: Recognition
    tissue: np.ndarray
    wanted: np.ndarray | None
    measured: np.ndarray | None

    @classmethod
    def of(cls, subject: StandardSubject, recognised: Recognition) -> VisitMasks:
        tissue, wanted = recognised.tissue, subject.mask
        if wanted is not None:
            beyond = int((wanted & ~tissue).sum()) / max(int(tissue.sum()), 1)
            if recognised.atlas and beyond > P.loose_mask - 1 and (wanted & tissue).any():
                wanted = wanted & tissue
            else:
                tissue = tissue | wanted if is_detail(wanted, tissue) else wanted
        return cls(subject, recognised, tissue, wanted, without_padding(subject.values))

    @property
    def notes(self) -> tuple[str, ...]:
        if self.wanted is self.subject.mask:
            return ()
        return (
            f"The mask of {self.subject.name} reaches well beyond the brain, and only the brain "
            'was compared. To compare all of it, set Anatomy to "other".',
        )


def common_mask(
    this: VisitMasks, that: VisitMasks, to_that: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """On the grid of `this`: the pixels to compare, and those with enough tissue around them."""
    own, other = this.subject, that.subject

    def here(mask: np.ndarray | None, share: float) -> np.ndarray:
        mask = np.ones(other.shape, bool) if mask is None else mask
        return resample(mask, to_that, own.shape, 0.0, progress) > share

    covered = here(other.finite, 0.99)
    covered = covered if own.finite is None else covered & own.finite
    regions = this.tissue, here(that.tissue, 0.5)
    scattered = own.unit != "mm" and _are_scattered(*regions)
    mask = tissue = covered if scattered else _common_tissue(*regions) & covered
    if this.wanted is not None or that.wanted is not None:  # one mask can serve both visits
        mask = covered if this.wanted is None else covered & this.wanted
        mask = mask if that.wanted is None else mask & here(that.wanted, 0.5)
    if own.unit == "mm":
        measured = mask if this.measured is None else mask & this.measured
        measured = measured if that.measured is None else measured & here(that.measured, 0.99)
        mask = _less_padding(mask, measured)
    if not mask.any():
        raise InputError(
            f"{own.name} and {other.name} have no tissue in common where they lie. Give two "
            "visits of one subject, with masks that overlap, and leave their alignment on."
        )
    return mask, _context(mask, tissue)


def _less_padding(mask: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """A scan that was resampled before has padding where its field of view ended."""
    is_sliver = 0.75 * np.count_nonzero(mask) < np.count_nonzero(measured) < np.count_nonzero(mask)
    return _common_tissue(mask, measured) if is_sliver else mask


def _context(mask: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    if not is_detail(mask, tissue):
        return mask
    around = shapes.bounding_box(mask, margin=P.context)
    context = mask.copy()
    context[around] |= tissue[around]
    return context


def _are_scattered(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether these are objects, such as cells, for which empty background is the norm."""
    parts, count = ndimage.label(own | other)
    sizes, shared = (np.bincount(parts[x], minlength=count + 1) for x in (own | other, own & other))
    many = count >= 5 and sizes.max() < 0.4 * sizes.sum()
    return bool(many or sizes[shared == 0].sum() > 0.05 * sizes.sum())


def _common_tissue(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """What both automatic masks hold, with its holes and the objects that only one visit has."""
    both, either = own & other, own | other
    if not both.any():
        return either
    box = shapes.bounding_box(either)
    parts, count = ndimage.label(either[box])
    shared = np.bincount(parts[both[box]], minlength=count + 1)
    alone = shared < 0.05 * np.bincount(parts.ravel())
    both[box] = (shapes.filled(both[box]) | alone[parts]) & either[box]
    return both
