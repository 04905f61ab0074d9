"""What `cosegment` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from napari_coseg._base.version import __version__
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.histograms import Histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.summary import findings_text
from napari_coseg.coseg.task import Task, Words
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.image.quality import Quality
from napari_coseg.pair.solution import Certificate, Pair
from napari_coseg.scan.scan import Scan

T = TypeVar("T")


def as_pair(values: Sequence[T], absent: T) -> Pair[T]:
    """An entry for each of two images, with `absent` where there is only one."""
    return values[0], values[1] if len(values) > 1 else absent


def array_pair(arrays: Sequence[np.ndarray]) -> Pair[np.ndarray]:
    """The same for arrays: an absent image's is all zeros, and takes no memory."""
    return as_pair(arrays, np.broadcast_to(arrays[0].dtype.type(0), arrays[0].shape))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CosegResult(Certificate):
    """The outcome of `cosegment`: pairs of arrays, each on its own input's grid.

    After a run on one scan, the second of each pair is empty.

    Attributes
    ----------
    foreground, residual
        What the images share, and the rest of `masks`, with the user's corrections applied.
    inconsistent
        Pixels that the optimisation could not settle either way: where to check the outline.
    masks
        The pixels that were analysed.
    score
        Higher where a finding is surer, so that near misses show. None in a saved result that
        holds none.
    energy, lower_bound
        Of the energy that detected the findings. They and `gap` say how well it was minimised,
        not whether the findings are right.
    case, options, version
        What the run was given, and the version of napari-coseg that computed it.
    taken_for
        What each image was recognised as, in plain words.
    to_atlas
        4x4, from an index of each scan to MNI millimetres; None where the atlas does not fit.
    quality
        For `differences` in a brain volume: noise, motion, clipping, atlas fit, and a `flag`.
    non_finite
        How many NaN or infinite pixels were left out of each image.
    aligned
        For `change`: the other visit, resampled onto each scan's grid.
    motion
        For `change`: 4x4, the rigid motion from an index of scan 1 to one of scan 2.
    classes, class_names
        With a model of several: each pixel's, from 1. The foreground is the first class.
    object_size
        For `object`: the diameter, in each scan's units, at which touching objects are parted.
    doubt
        For `object`: from 0 for an image like some painted one, to 1 for one unlike all.
    lambda_curve
        With `auto_lambda`: each lambda tried, and its mutual information.
    notes
        Things that the user should be told about this run.
    edited
        Whether the user has changed the masks; the energies are still the run's.
    """

    foreground: Pair[np.ndarray]
    residual: Pair[np.ndarray]
    inconsistent: Pair[np.ndarray]
    masks: Pair[np.ndarray]
    case: Case
    options: CosegOptions
    histograms: Histograms
    score: Pair[np.ndarray] | None = None
    version: str = __version__
    taken_for: Pair[str] = ("", "")
    to_atlas: Pair[np.ndarray | None] = (None, None)
    quality: Pair[Quality | None] = (None, None)
    non_finite: Pair[int] = (0, 0)
    aligned: Pair[np.ndarray] | None = None
    motion: np.ndarray | None = None
    classes: Pair[np.ndarray] | None = None
    class_names: tuple[str, ...] = ()
    object_size: Pair[float | None] = (None, None)
    doubt: Pair[float] = (0.0, 0.0)
    lambda_curve: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()
    edited: bool = False
    _uncorrected: CosegResult | None = None

    @property
    def scans(self) -> Pair[Scan]:
        """The scans whose grids the pairs lie on. `case.scans` has only those that were given."""
        return as_pair(self.case.scans, self.case.scans[0])

    @property
    def task(self) -> Task[Any, Any]:
        return TASKS[self.options.task]

    @property
    def words(self) -> Words:
        """What to call these scans and their findings."""
        is_scan = self.scans[0].affine is not None or self.taken_for[0].startswith("brain")
        return self.task.words if is_scan else self.task.words_for_pictures

    @property
    def findings(self) -> Pair[np.ndarray]:
        """What the task looks for: the foreground for `object`, else the residual."""
        return self.foreground if self.task.finds_foreground else self.residual

    @property
    def corrections(self) -> Pair[Corrections | None]:
        """The user's changes. Pass them to `cosegment` to keep them in another run."""
        return as_pair([subject.corrections for subject in self.case.subjects], None)

    @property
    def automatic(self) -> CosegResult:
        """The result without the user's corrections."""
        return self._uncorrected or self

    def corrected(self, corrections: Sequence[Corrections | None] | None) -> CosegResult:
        """The automatic result with these corrections, in place of any that it has."""
        automatic = self.automatic
        case = automatic.case.with_corrections(corrections)
        if all(subject.corrections is None for subject in case.subjects):
            return automatic
        found, masks, subjects = list(automatic.findings), list(automatic.masks), [*case.subjects]
        for index, subject in enumerate(case.subjects):
            if (changes := subject.corrections) is not None:
                found[index] = changes.apply(found[index])
                masks[index] = masks[index] | changes.added | changes.removed
                subjects[index] = replace(subject, corrections=replace(changes, kept=found[index]))
        findings = found[0], found[1]
        rest = masks[0] & ~found[0], masks[1] & ~found[1]
        foreground, residual = (findings, rest) if self.task.finds_foreground else (rest, findings)
        classes = automatic.classes and array_pair(
            [np.where(x, np.uint8(1), own * (own > 1)) for x, own in zip(found, automatic.classes)]
        )
        return replace(
            automatic,
            classes=classes,
            foreground=foreground,
            residual=residual,
            masks=(masks[0], masks[1]),
            case=replace(case, subjects=tuple(subjects)),
            edited=True,
            _uncorrected=automatic,
        )

    def with_earlier(self, corrections: Sequence[Corrections | None] | None) -> CosegResult:
        """`corrected` by another run's corrections: regions removed there go, however grown."""
        subjects, seed = self.case.with_corrections(corrections).subjects, self.task.finding_seed
        return self.corrected(
            [
                each.corrections.with_rims(found, each.seeds == seed) if each.corrections else None
                for each, found in zip(subjects, self.automatic.findings)
            ]
        )

    @property
    def residual_volume(self) -> Pair[float]:
        """Each residual's volume (or area) in its scan's units."""
        first, second = (
            scan.pixel_sizes(residual).sum() for residual, scan in zip(self.residual, self.scans)
        )
        return float(first), float(second)

    def class_sizes(self, image: int = 1) -> dict[str, float]:
        """With named classes, each one's area (or volume) in the units of image 1 or 2."""
        scan, classes = self.scans[image - 1], self.classes or ()
        named = enumerate(self.class_names, 1)
        return {x: float(scan.pixel_sizes(classes[image - 1] == n).sum()) for n, x in named}

    @property
    def inconsistent_share(self) -> float:
        """The share of analysed pixels that are inconsistent."""
        analysed = sum(map(np.count_nonzero, self.masks))
        return float(sum(map(np.count_nonzero, self.inconsistent)) / max(analysed, 1))

    @property
    def unusualness(self) -> float:
        """The share of the first image's analysed pixels that are residual. It ranks a group."""
        return int(np.count_nonzero(self.residual[0])) / max(int(self.masks[0].sum()), 1)

    @property
    def summary(self) -> tuple[str, ...]:
        """The findings in words, a line for each scan: "Follow-up: 3 new lesions, 1.2 ml"."""
        words = self.words
        return tuple(
            f"{role}: {findings_text(found, scan, noun, size)}"
            for scan, found, role, noun, size in zip(
                self.case.scans, self.findings, words.scans, words.findings, self.object_size
            )
        )

    def __repr__(self) -> str:
        return f"<CosegResult. {'. '.join(self.summary)}{'. Edited' * self.edited}>"
