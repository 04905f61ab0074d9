"""Two visits made ready to subtract: registered, checked, and resampled onto one grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change import mixups
from napari_coseg.coseg.change.common_mask import VisitMasks, common_mask
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.align import Placed, align, precedence
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.filters import blur
from napari_coseg.image.kind import Recognition
from napari_coseg.image.resampling import as_4x4, box_matrix, grid_matrix, resample
from napari_coseg.image.shapes import Spacing
from napari_coseg.pair.solution import Pair

_BOX, _LINEAR = 1 / 12, 1 / 6  # the variance of a pixel, and that which interpolating adds


@dataclass(frozen=True, eq=False)
class AlignedPair:
    """Both visits in a box of the finer one's grid. That visit is "fixed", and the other "moving".

    Attributes
    ----------
    fixed
        The index of the fixed visit.
    images
        For each channel and feature, `(2, *shape)`: fixed and moving, at the same resolution.
    context
        The pixels to compare and, if they are few, the tissue around them too.
    atlas, contrasts
        Where the atlas lies in the box, if both are brains; each channel's contrast, if they agree.
    boxes, masks, spacings
        For each visit: the box on its own grid, the pixels to compare in it, and the pixel size
        in units of the finest detail that counts.
    to_fixed
        From an index of the moving visit's box to one of the fixed visit's.
    aligned
        For each visit, the other's channels on its whole grid.
    motion
        4x4, from an index of the first visit's whole grid to one of the second's.
    """

    fixed: int
    images: list[np.ndarray]
    context: np.ndarray
    atlas: AtlasFit | None
    contrasts: list[str | None]
    boxes: list[tuple[slice, ...]]
    masks: list[np.ndarray]
    spacings: list[Spacing]
    to_fixed: np.ndarray
    aligned: list[np.ndarray]
    motion: np.ndarray
    recognised: list[Recognition]
    notes: tuple[str, ...]

    @property
    def spacing(self) -> Spacing:
        return self.spacings[self.fixed]

    def on_visit(self, index: int, values: np.ndarray, progress: Progress) -> np.ndarray:
        """A map on the fixed box, in the box of visit `index`."""
        if index == self.fixed:
            return values
        return resample(values, self.to_fixed, self.masks[index].shape, 0.0, progress)


def aligned_pair(comparison: Comparison, progress: Progress) -> AlignedPair:
    """Both visits, aligned as the options ask. A pair that cannot be two visits is refused."""
    subjects, options = comparison.subjects, comparison.options
    notes = mixups.check_not_twice(*subjects)
    progress.report(0.0, "Finding the tissue")
    matrices = _placements(*subjects)
    sides = comparison.on_each(
        lambda i: VisitMasks.of(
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
    notes += mixups.alignment_notes(alignment, options.align, subjects[0].unit)

    progress.report(0.6, "Resampling the visits")
    fixed = int(precedence(second) < precedence(first))
    this, that = sides[fixed], sides[1 - fixed]
    mask, context = common_mask(this, that, to_other[fixed], progress)
    box = shapes.bounding_box(context, margin=3)
    mask, context = np.ascontiguousarray(mask[box]), np.ascontiguousarray(context[box])
    to_moving = to_other[fixed] @ box_matrix(box)
    moving_mask = resample(mask, np.linalg.inv(to_moving), that.subject.shape, 0, progress) > 0.5
    moving_mask &= True if that.subject.finite is None else that.subject.finite
    moving_box = shapes.bounding_box(moving_mask, margin=3)
    images = []
    for own, other in zip(_planes(this.subject), _planes(that.subject)):
        own = _as_in(own[box], to_other[1 - fixed], _BOX + _LINEAR)
        other = _as_in(other, to_other[fixed], _BOX)
        images.append(np.stack([own, resample(other, to_moving, own.shape, other.min(), progress)]))

    atlas = that.recognised.atlas and this.recognised.atlas
    if atlas:
        folds = mixups.tissue_agreement(images[0], context, _spacing(worlds[fixed]))
        may_refuse = options.align != "never" and mask.ndim == 3
        notes += mixups.check_one_brain(subjects, recognised, alignment, folds, may_refuse)
    pairs = zip(this.recognised.contrasts, that.recognised.contrasts)
    contrasts = [one or two if one == two or not (one and two) else None for one, two in pairs]
    order = -1 if fixed else 1
    return AlignedPair(
        fixed=fixed,
        images=images,
        context=context,
        atlas=atlas and atlas.on(as_4x4(box_matrix(box))),
        contrasts=contrasts + [None] * (len(images) - len(contrasts)),
        boxes=[box, moving_box][::order],
        masks=[mask, np.ascontiguousarray(moving_mask[moving_box])][::order],
        spacings=[_spacing(world) for world in worlds],
        to_fixed=np.linalg.solve(to_moving, box_matrix(moving_box)),
        aligned=[_moved(subjects[1 - i], to_other[i], subjects[i].shape, progress) for i in (0, 1)],
        motion=as_4x4(to_other[0]),
        recognised=recognised,
        notes=notes + sides[0].notes + sides[1].notes,
    )


def _moved(
    subject: StandardSubject, to_subject: np.ndarray, shape: tuple[int, ...], progress: Progress
) -> np.ndarray:
    channels = [resample(each, to_subject, shape, each.min(), progress) for each in subject.values]
    return np.stack(channels) if len(channels) > 1 else channels[0]


def _as_in(image: np.ndarray, from_other: np.ndarray, variance: float) -> np.ndarray:
    """`image` as the pixels of another grid, such as thicker slices, would show it."""
    excess = (from_other[:-1, :-1] ** 2).sum(axis=1) - 1
    widths = np.sqrt(np.where(excess > 1, excess, 0) * variance).tolist()
    if not any(widths):
        return image
    return blur(image, widths) / blur(np.ones_like(image), widths)


def _spacing(matrix: np.ndarray) -> Spacing:
    return tuple(map(float, np.linalg.norm(matrix[:-1, :-1], axis=0)))


def _in_details(sides: list[VisitMasks], matrices: list[np.ndarray]) -> list[np.ndarray]:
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
