"""Two visits made ready to compare: aligned, checked, and cut to the tissue that both cover."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import mixups
from napari_coseg.coseg.change.bending import bending
from napari_coseg.coseg.change.common_mask import Side, common_mask
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.align import Placed, align
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.filters import blur
from napari_coseg.image.kind import Recognition
from napari_coseg.image.resampling import as_4x4, box_matrix, grid_matrix, resample
from napari_coseg.image.shapes import Spacing
from napari_coseg.pair.solution import Pair

_BOX, _LINEAR = 1 / 12, 1 / 6  # the variance of a pixel, and that which interpolating adds


@dataclass(frozen=True, eq=False)
class Visit:
    """One visit and the other, in a `box` of the first's grid.

    Attributes
    ----------
    own, other
        `(channels and features, *shape)`, equally sharp and, in a brain, bent to fit.
    mask, context
        The pixels to compare, and if they are few the tissue around them too.
    matrix
        From an index of the box to a world that the two share, in the finest detail that counts.
    coarsest
        Along each axis, the pixel size of whichever visit is coarser there.
    atlas
        Where it lies in the box, if both visits are brains.
    contrasts
        Of each plane, where the visits agree on it.
    aligned
        The other visit's channels, rigidly moved onto the whole grid.
    """

    box: tuple[slice, ...]
    own: np.ndarray
    other: np.ndarray
    mask: np.ndarray
    context: np.ndarray
    matrix: np.ndarray
    coarsest: Spacing
    atlas: AtlasFit | None
    contrasts: tuple[str | None, ...]
    aligned: np.ndarray

    @property
    def spacing(self) -> Spacing:
        return _spacing(self.matrix)


@dataclass(frozen=True, eq=False)
class Visits:
    """Both visits, the 4x4 `motion` from an index of the first to one of the second, and notes."""

    each: list[Visit]
    recognised: list[Recognition]
    motion: np.ndarray
    notes: tuple[str, ...]


def paired_visits(comparison: Comparison, progress: Progress) -> Visits:
    """Both visits, aligned as the options ask. A pair that cannot be two visits is refused."""
    subjects, options = comparison.subjects, comparison.options
    notes = mixups.check_not_twice(*subjects)
    progress.report(0.0, "Finding the tissue")
    matrices = _placements(*subjects)
    sides = comparison.on_each(
        lambda i: Side.of(
            subjects[i], recognition_of(subjects[i], progress, options.anatomy, options.contrast)
        )
    )
    recognised = [side.recognised for side in sides]
    first, second = (
        Placed(side.subject.values.mean(axis=0), side.tissue, matrix)
        for side, matrix in zip(sides, matrices)
    )
    guess = _by_atlas(recognised, matrices)
    alignment = align(first, second, options.align, progress.span(0.3, 0.6), guess)
    worlds = _in_details(sides, [matrices[0], np.linalg.solve(alignment.motion, matrices[1])])
    to_other = np.linalg.solve(worlds[1], worlds[0]), np.linalg.solve(worlds[0], worlds[1])
    if all(each.atlas for each in recognised):
        moved = resample(second.image, to_other[0], first.image.shape, 0.0, progress)
        both = first.region & (resample(second.region, to_other[0], moved.shape, 0, progress) > 0.5)
        folds = mixups.tissue_agreement(first.image, moved, both, _spacing(worlds[0]))
        may_refuse = options.align != "never" and moved.ndim == 3
        notes += mixups.check_one_brain(subjects, recognised, alignment, folds, may_refuse)
    progress.report(0.6, "Resampling the visits")
    bends = options.align != "never"
    visits = comparison.on_each(
        lambda i: _visit(sides[i], sides[1 - i], worlds[i], to_other[i], bends, progress)
    )
    notes += mixups.alignment_notes(alignment, options.align, subjects[0].unit)
    return Visits(visits, recognised, as_4x4(to_other[0]), notes + sides[0].notes + sides[1].notes)


def _visit(
    this: Side, that: Side, world: np.ndarray, to_that: np.ndarray, bends: bool, progress: Progress
) -> Visit:
    mask, context = common_mask(this, that, to_that, progress)
    box = shapes.bounding_box(context, margin=3)
    mask, context = np.ascontiguousarray(mask[box]), np.ascontiguousarray(context[box])
    from_box = box_matrix(box)
    from_that = np.linalg.inv(to_that)
    own = [_as_in(plane[box], from_that, _BOX + _LINEAR) for plane in _planes(this.subject)]
    theirs = [_as_in(plane, to_that, _BOX) for plane in _planes(that.subject)]

    to_theirs = to_that @ from_box
    other = np.stack([resample(p, to_theirs, mask.shape, p.min(), progress) for p in theirs])

    atlas = that.recognised.atlas and this.recognised.atlas
    atlas = atlas and atlas.on(as_4x4(from_box))
    pairs = zip(this.recognised.contrasts, that.recognised.contrasts)
    contrasts = [one or two if one == two or not (one and two) else None for one, two in pairs]
    contrasts += [None] * (len(own) - len(contrasts))
    if atlas and bends and min(mask.shape) > 1:
        spacing = _spacing(world)
        shifts = bending(own[0], other[0], context, atlas, spacing, contrasts[0], progress)
        for plane, unbent in zip(theirs, other):  # what bends out of the other scan stays unbent
            bent = resample(plane, to_theirs, mask.shape, np.nan, progress, shifts)
            np.copyto(unbent, bent, where=~np.isnan(bent))
    shape = this.subject.shape
    aligned = [resample(p, to_that, shape, p.min(), progress) for p in that.subject.values]
    return Visit(
        box=box,
        own=np.stack(own),
        other=other,
        mask=mask,
        context=context,
        matrix=world @ from_box,
        coarsest=tuple(_spacing(world) * np.maximum(np.abs(from_that[:-1, :-1]).max(axis=1), 1)),
        atlas=atlas,
        contrasts=tuple(contrasts),
        aligned=np.stack(aligned) if len(aligned) > 1 else aligned[0],
    )


def _as_in(image: np.ndarray, from_other: np.ndarray, variance: float) -> np.ndarray:
    """`image` as the pixels of another grid, such as thicker slices, would show it."""
    excess = (from_other[:-1, :-1] ** 2).sum(axis=1) - 1
    widths = np.sqrt(np.where(excess > 1, excess, 0) * variance).tolist()
    if not any(widths):
        return image
    return blur(image, widths) / blur(np.ones_like(image), widths)


def _spacing(matrix: np.ndarray) -> Spacing:
    return tuple(map(float, np.linalg.norm(matrix[:-1, :-1], axis=0)))


def _in_details(sides: list[Side], matrices: list[np.ndarray]) -> list[np.ndarray]:
    """Scaled to the finest detail that counts: a millimetre in a clinical scan, else a pixel."""
    detail = pixel = max(min(_spacing(matrix)) for matrix in matrices)
    if any(side.subject.unit == "mm" or side.recognised.atlas for side in sides):
        millimetre = np.mean(
            [each.subject.spacing[0] / each.recognised.spacing[0] for each in sides]
        )
        detail = float(np.clip(millimetre, 0.8 * pixel, 3 * pixel))
    ndim = len(matrices[0]) - 1
    return [grid_matrix([1 / detail] * ndim, [0.0] * ndim) @ matrix for matrix in matrices]


def _by_atlas(recognised: list[Recognition], matrices: Pair[np.ndarray]) -> np.ndarray | None:
    """The motion between the worlds of two brains, roughly, from where the atlas lies in each."""
    first, second = (each.atlas for each in recognised)
    if first is None or second is None or len(matrices[0]) != 4:
        return None
    to_second = np.linalg.solve(second.to_atlas, first.to_atlas)
    return matrices[1] @ to_second @ np.linalg.inv(matrices[0])


def _planes(subject: StandardSubject) -> np.ndarray:
    if subject.features is None:
        return subject.values
    return np.concatenate([subject.values, subject.features])


def _placements(first: StandardSubject, second: StandardSubject) -> Pair[np.ndarray]:
    """Each grid where its header puts it, or else both about one centre."""
    if first.affine is not None and second.affine is not None:
        return first.affine, second.affine
    spacings = [first.spacing, second.spacing]
    if first.unit != second.unit:
        if "px" not in (first.unit, second.unit):
            raise InputError(
                f"{first.name} is measured in {first.unit} but {second.name} in {second.unit}. "
                "Give both spacings in one unit."
            )
        spacings = [second.spacing if first.unit == "px" else first.spacing] * 2
    one, two = (
        grid_matrix(spacing, -(np.array(subject.shape) - 1) / 2 * spacing)
        for subject, spacing in zip((first, second), spacings)
    )
    return one, two
