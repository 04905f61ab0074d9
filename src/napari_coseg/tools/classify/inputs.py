"""The scans as `classify` sees them: in the standard orientation, with masks and strokes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.standardise import check_comparable, is_grey
from napari_coseg.image.intensity import LinearMap, match_intensity
from napari_coseg.image.masks.ct import is_ct
from napari_coseg.image.masks.tissue import without_padding
from napari_coseg.image.sampling import sample
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan
from napari_coseg.tools.common import usable_pixels


class ClassInput:
    """One scan. `seeds` hold class numbers, and 0 where unpainted."""

    def __init__(self, scan: Scan, mask: Any, seeds: Any, grey: bool, required: bool) -> None:
        usable, self.notes = usable_pixels(scan, mask, required)
        self.subject = StandardSubject.of(scan, grey=grey)
        self.is_ct = any(map(is_ct, self.subject.values))
        self.mask = self.subject.take(usable)
        if self.subject.finite is not None:
            self.mask &= self.subject.finite
        self.seeds = np.zeros(self.mask.shape, np.uint8)
        if seeds is not None:
            what = f"The strokes of {scan.name}"
            self.seeds = self.subject.take(as_labels(seeds, scan, what)) * self.mask
            if self.seeds.min() < 0:
                raise InputError(f"{what} are negative. Number the classes from 1; 0 is unpainted.")

    def leave_out_surround(self, classes: int, progress: Progress) -> None:
        """Unless it is painted, or is itself one of the classes."""
        subject, painted = self.subject, self.seeds > 0
        # Elsewhere, the dark ground of a picture and the air and bone of a CT are classes too.
        if subject.scan.affine is not None and not self.is_ct:
            tissue = recognition_of(subject, progress).tissue & self.mask
        else:
            unpadded = without_padding(subject.values)
            tissue = self.mask if unpadded is None else unpadded & self.mask
        if painted.any():
            if np.setdiff1d(self.seeds[painted], self.seeds[painted & tissue]).size:
                return
        elif np.unique(sample(subject.values, tissue), axis=1).shape[1] < classes:
            return
        if left_out := 1 - np.count_nonzero(tissue | painted) / np.count_nonzero(self.mask):
            self.mask = tissue | painted
            self.notes.append(
                f"The surround of {subject.name} ({left_out:.0%} of it) was left out. "
                "Give a mask to choose otherwise."
            )


def read_inputs(
    scans: Sequence[Scan], masks: Sequence[Any], seeds: Sequence[Any], classes: int, stage: Progress
) -> list[ClassInput]:
    """Only the last mask must have pixels, and only if no other has."""
    grey, inputs = all(map(is_grey, scans)), list[ClassInput]()
    for scan, mask, strokes in zip(scans, masks, seeds):
        stage.report(0.0, f"Reading {scan.name}")
        required = len(inputs) == len(scans) - 1 and not any(one.mask.any() for one in inputs)
        inputs.append(ClassInput(scan, mask, strokes, grey, required))
        if mask is None:
            inputs[-1].leave_out_surround(classes, stage)
    check_comparable(inputs[0].subject, inputs[-1].subject)
    return inputs


def match_intensities(inputs: Sequence[ClassInput], tissues: Sequence[np.ndarray]) -> None:
    """Bring the second scan to the first's scale, channel by channel, judged within `tissues`."""
    first, second = (one.subject for one in inputs)
    samples = sample(second.values, tissues[1]), sample(first.values, tissues[0])
    for number, (channel, moving, fixed) in enumerate(zip(second.values, *samples), 1):
        if (match := match_intensity(moving, fixed)) != LinearMap():
            channel[:] = match(channel)
            inputs[1].notes.append(
                f"To match {first.name}, channel {number} of {second.name} was taken "
                f"as {match.gain:.3g} × value {match.offset:+.3g}."
            )
