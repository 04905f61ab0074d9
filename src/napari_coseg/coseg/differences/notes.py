"""What to tell the user about a result that could mislead."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan
from napari_coseg.coseg.recognition import is_human_size
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.summary import size_text
from napari_coseg.image.kind import CONTRAST_NAMES, Recognition, size_by_header
from napari_coseg.image.sampling import Box, thumbnail

SAME_IMAGE = "The second is the same image as the first, so all is shared. Choose a normal one."
_DOUBTFUL, _IMPOSSIBLE = {2: 0.35, 3: 0.18}, 0.6  # shares of a mask; a slice may be much tumour
_MORE_ANATOMY = 2.0  # times the tissue, which is beyond the variation of one organ
_LARGE = 0.004  # of a mask: 5 ml of a brain
_NEAR_MISS = 30  # pixels around the best score within which its region is measured


def names_of(subjects: Sequence[StandardSubject]) -> list[str]:
    """Names that tell the subjects apart, even if both files are called the same."""
    names = [subject.name for subject in subjects]
    if len(set(names)) == len(names):
        return names
    return [f"{name} (image {number})" for number, name in enumerate(names, 1)]


def plausible(
    found: np.ndarray, mask: np.ndarray, surplus: float, name: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """`found`, or nothing if it is most of the tissue, which only a mismatch can cause.

    Where a scan has `surplus` times the tissue of its references, their size is the measure.
    """
    share = np.count_nonzero(found) / np.count_nonzero(mask)
    if surplus > _MORE_ANATOMY and (found.ndim == 3 or share * surplus > _DOUBTFUL[2]):
        return np.zeros_like(found), (
            f"{name} has {surplus:.3g} times as much tissue as what it is compared with, so "
            "nothing is reported. One may show a whole head or body and the other an organ: give "
            "each a mask of the same part.",
        )
    if share <= _DOUBTFUL[found.ndim]:
        return found, ()
    verdict = "is residual" if share < _IMPOSSIBLE else "differs, which is too much to report"
    return found & (share < _IMPOSSIBLE), (
        f"{share:.0%} of {name} {verdict}. The scans may not be comparable: check that "
        "they show the same anatomy with the same contrast, and look at the masks.",
    )


def shared_lesion(
    shared: np.ndarray, scan: NormalisedScan, subject: StandardSubject, name: str
) -> tuple[str, ...]:
    """About cells that look abnormal, and were left in because a reference has the same."""
    share = np.count_nonzero(shared) / np.count_nonzero(scan.priors.mask)
    if share < _LARGE:
        return ()
    lattice = scan.priors.lattice
    cell = np.unravel_index(lattice.blur(shared, 6.0).argmax(), shared.shape)
    index = np.multiply(cell, lattice.factors) + lattice.origin
    size = size_text(share * np.count_nonzero(scan.mask) * subject.voxel_size, subject.scan)
    return (
        f"At least {size} of {name}, around {_position(index, scan.box, subject)}, looks "
        "like a lesion but counts as shared, because a reference has the same there. "
        "Use a healthy reference, or none.",
    )


def both_diseased(
    found: Sequence[np.ndarray], normalised: Sequence[NormalisedScan], comparison: Comparison
) -> tuple[str, ...]:
    counts = [np.count_nonzero(each) for each in found]
    large = [n > _LARGE * np.count_nonzero(scan.mask) for n, scan in zip(counts, normalised)]
    if large != [True, True]:
        return ()
    sizes = [
        f"{size_text(n * subject.voxel_size, subject.scan)} in {name}"
        for n, subject, name in zip(counts, comparison.subjects, names_of(comparison.subjects))
    ]
    return (
        f"Both scans have large lesions ({' and '.join(sizes)}), and one may hide part of the "
        "other. Use a healthy reference, or none.",
    )


def about_scan(subject: StandardSubject, seen: Recognition) -> tuple[str, ...]:
    """What limits any result on this scan."""
    return *_wrong_size(subject, seen), *_weak_contrast(subject, seen)


def _wrong_size(subject: StandardSubject, seen: Recognition) -> tuple[str, ...]:
    """About a header by which a brain is larger than any adult's or smaller than a newborn's."""
    if seen.atlas is None or is_human_size(subject, seen):
        return ()
    size = size_by_header(subject.spacing, subject.unit, seen.spacing)
    return (
        f"By its header {subject.name} is {size:.2g} times as wide as an adult's brain, and the "
        "volumes follow the header. If it is a human's, correct its voxel size.",
    )


def _weak_contrast(subject: StandardSubject, seen: Recognition) -> tuple[str, ...]:
    """About a brain in whose contrasts many lesions look like normal tissue."""
    if seen.atlas is None or not set(seen.contrasts) <= {"t1", "adc", "ct", None}:
        return ()
    if not any(seen.contrasts):
        return (
            f"The contrast of {subject.name} could not be told, so lesions may be missed or "
            "normal tissue marked. Set the contrast.",
        )
    names = " and ".join(dict.fromkeys(CONTRAST_NAMES[each] for each in seen.contrasts if each))
    return (
        f"In {names} alone even large lesions can be missed, so look "
        f"through {subject.name} yourself. FLAIR, T2 or DWI gives a surer result.",
    )


def nearest_miss(score: np.ndarray, mask: np.ndarray, box: Box, subject: StandardSubject) -> str:
    """For an empty result: where `score`, which covers `box`, is highest."""
    inside = np.where(mask, score, -np.inf)
    best = tuple(map(int, np.unravel_index(inside.argmax(), inside.shape)))
    if inside[best] <= np.median(thumbnail(score)[thumbnail(mask)].tolist() or [0]):
        return f"Nothing was found in {subject.name}, and nothing came near."
    around = tuple(slice(max(at - _NEAR_MISS, 0), at + _NEAR_MISS + 1) for at in best)
    usual = np.median(inside[around][mask[around]])
    parts, _ = ndimage.label(inside[around] >= (3 * inside[best] + usual) / 4)
    own = parts[tuple(at - span.start for at, span in zip(best, around))]
    size = size_text(np.count_nonzero(parts == own) * subject.voxel_size, subject.scan)
    return (
        f"Nothing was found in {subject.name}. The nearest was {size} around "
        f"{_position(np.array(best), box, subject)}: look at the score there, or raise the "
        "sensitivity."
    )


def _position(index: np.ndarray, box: Box, subject: StandardSubject) -> str:
    """An index of `box`, as one of the scan as it was given."""
    point = np.array([0.0, 0, 0, 1])
    point[: len(index)] = index + [span.start for span in box]
    in_scan = (subject.grid.to_source @ point)[: subject.scan.ndim]
    return f"pixel ({', '.join(str(round(each)) for each in in_scan)})"
