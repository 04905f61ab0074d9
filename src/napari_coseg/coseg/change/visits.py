"""Two visits made ready to compare: aligned, and masked to the tissue that both cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.comparison import THREADS_FROM
from napari_coseg.coseg.recognition import automatic_mask
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.align import MIN_AGREEMENT, Alignment, Placed, align
from napari_coseg.image.masks.tissue import is_detail, without_padding
from napari_coseg.image.resampling import grid_matrix, resample
from napari_coseg.pair.solution import Pair


@dataclass(frozen=True, eq=False)
class Visit:
    """One visit and the other on its grid, each as `(channels and features, *shape)`.

    `context` holds `mask`, and if that is small the tissue around it, to learn what is normal.
    `matrix` takes its indices to a world that the two share.
    """

    own: np.ndarray
    other: np.ndarray
    mask: np.ndarray
    context: np.ndarray
    matrix: np.ndarray

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(map(float, np.linalg.norm(self.matrix[:-1, :-1], axis=0)))


def paired_visits(
    subjects: Sequence[StandardSubject], mode: str, progress: Progress
) -> tuple[Pair[Visit], tuple[str, ...]]:
    """Both visits, aligned as `mode` asks, and what the user should be told about that."""
    progress.report(0.0, "Finding the tissue")
    matrices = _placements(*subjects)
    large = min(subject.values[0].size for subject in subjects) >= THREADS_FROM
    regions = progress.in_threads(lambda each: _region(each, progress), subjects, large)
    progress.check()
    first, second = (
        Placed(subject.values.mean(axis=0), region, matrix)
        for subject, region, matrix in zip(subjects, regions, matrices)
    )
    alignment = align(first, second, mode, progress.span(0.3, 0.7))
    matrices = matrices[0], np.linalg.inv(alignment.motion) @ matrices[1]
    progress.report(0.7, "Resampling the visits")

    sides = [
        _Side(subject, region, _measured(subject), matrix)
        for subject, region, matrix in zip(subjects, regions, matrices)
    ]
    one, two = progress.in_threads(
        lambda i: _visit(sides[i], sides[1 - i], progress), (0, 1), large
    )
    return (one, two), _notes(alignment, mode, subjects[0].unit)


class _Side(NamedTuple):
    subject: StandardSubject
    tissue: np.ndarray
    measured: np.ndarray
    matrix: np.ndarray


def _visit(this: _Side, that: _Side, progress: Progress) -> Visit:
    own, other = this.subject, that.subject
    to_other = np.linalg.inv(that.matrix) @ this.matrix

    def here(array: np.ndarray, fill: float = 0.0) -> np.ndarray:
        return resample(array, to_other, own.shape, fill, progress)

    covered = _finite(own) & (here(_finite(other)) > 0.99)
    regions = this.tissue, here(that.tissue) > 0.5
    scattered = own.unit != "mm" and _are_scattered(*regions)
    mask = tissue = covered if scattered else _common_tissue(*regions) & covered
    if own.mask is not None or other.mask is not None:  # one mask can serve both visits
        mask = covered if own.mask is None else covered & own.mask
        mask = mask if other.mask is None else mask & (here(other.mask) > 0.5)
    if own.unit == "mm":
        mask = _less_padding(mask, this.measured & (here(that.measured) > 0.99))
    if not mask.any():
        raise InputError(
            f"{own.name} and {other.name} have no tissue in common where they lie. Give two "
            "visits of one subject, with masks that overlap, and leave their alignment on."
        )
    planes = np.stack([here(plane, plane.min()) for plane in _planes(other)])
    return Visit(_planes(own), planes, mask, _context(mask, tissue), this.matrix)


def _finite(subject: StandardSubject) -> np.ndarray:
    return np.ones(subject.shape, bool) if subject.finite is None else subject.finite


def _measured(subject: StandardSubject) -> np.ndarray:
    inside = without_padding(subject.values)
    return np.ones(subject.shape, bool) if inside is None else inside


def _less_padding(mask: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """A scan that was resampled before has padding where its field of view ended."""
    measured = mask & measured
    is_sliver = 0.75 * np.count_nonzero(mask) < np.count_nonzero(measured) < np.count_nonzero(mask)
    return _common_tissue(mask, measured) if is_sliver else mask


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


def _region(subject: StandardSubject, progress: Progress) -> np.ndarray:
    """The tissue to align by."""
    found = automatic_mask(subject, progress)
    if subject.mask is None:
        return found
    return found | subject.mask if is_detail(subject.mask, found) else subject.mask


def _context(mask: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    if not is_detail(mask, tissue):
        return mask
    around = shapes.bounding_box(mask, margin=64)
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


def _notes(alignment: Alignment, mode: str, unit: str) -> tuple[str, ...]:
    if alignment.agreement < MIN_AGREEMENT:
        problem = "The visits are not aligned" if mode == "never" else "Alignment failed"
        return (
            f"{problem}: the visits' detail agrees by only {max(alignment.agreement, 0):.0%}, so "
            "the changes found may be false. Look at the aligned pair, and check that both show "
            "the same subject in the same sequence.",
        )
    if alignment.shift:
        return (f"The visits were aligned: the tissue had moved by {alignment.shift:.1f} {unit}.",)
    return ()
