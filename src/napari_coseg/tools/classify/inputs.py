"""One scan as `classify` sees it: in the standard orientation, with its mask and strokes."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.masks.ct import is_ct
from napari_coseg.image.masks.tissue import without_padding
from napari_coseg.image.shapes import bounding_box
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan
from napari_coseg.tools import inputs as tool_inputs
from napari_coseg.tools.classify.learning import Region
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.classify.shading import match_scale

_SAMPLE = 30_000
_WIDE_REGION = 0.25  # of the image's length; shading cannot be told from anatomy over less


class ClassInput:
    """`tissue` marks what sets the scan's intensity scale, if that is not `mask`."""

    def __init__(
        self,
        scan: Scan,
        mask: Any,
        seeds: Any,
        options: ClassifyOptions,
        progress: Progress,
        tissue: np.ndarray | None = None,
    ) -> None:
        progress.report(0.0, f"Reading {scan.name}")
        tool_inputs.require_room(scan, "Classifying")
        self.scan = scan
        usable, self.notes = tool_inputs.usable_pixels(scan, mask)
        self.subject = StandardSubject.of(scan)
        self.values = self.subject.values
        self.is_ct = any(map(is_ct, self.values))
        self.seeds = self._read_seeds(seeds)
        self.mask = self.subject.take(usable)
        if self.subject.finite is not None:
            self.mask &= self.subject.finite
        if mask is None:
            self._leave_out_surround(options.classes, progress)
        self.tissue = self.mask if tissue is None or not tissue.any() else self.subject.take(tissue)
        self.box = bounding_box(self.mask) if self.mask.any() else ()

    def _read_seeds(self, seeds: Any) -> np.ndarray | None:
        if seeds is None:
            return None
        what = f"The strokes of {self.scan.name}"
        seeds = as_labels(seeds, self.scan, what)
        if seeds.min() < 0:
            raise InputError(
                f"{what} hold {seeds.min()}. Number the classes from 1; 0 is unpainted."
            )
        return self.subject.take(seeds) if seeds.any() else None

    def _leave_out_surround(self, classes: int, progress: Progress) -> None:
        """Unless it is painted, or is itself one of the classes."""
        subject = self.subject
        # Elsewhere, the dark ground of a picture and the air and bone of a CT are classes too.
        if self.scan.affine is not None and not self.is_ct:
            tissue = recognition_of(subject, progress).tissue & self.mask
        else:
            unpadded = without_padding(subject.values)
            tissue = self.mask.copy() if unpadded is None else unpadded & self.mask
        if self.seeds is not None:
            strokes = self.seeds[self.mask & (self.seeds > 0)]
            if np.setdiff1d(strokes, self.seeds[tissue]).size:
                return
            tissue |= self.mask & (self.seeds > 0)
        elif np.unique(self.sample(tissue), axis=1).shape[1] < classes:
            return
        if left_out := 1 - np.count_nonzero(tissue) / np.count_nonzero(self.mask):
            self.mask = tissue
            self.notes += (
                f"The surround of {self.scan.name} ({left_out:.0%} of it) was left out. "
                "Give a mask to choose otherwise.",
            )

    def sample(self, mask: np.ndarray) -> np.ndarray:
        pixels = np.flatnonzero(mask)
        return self.values.reshape(len(self.values), -1)[:, pixels[:: pixels.size // _SAMPLE | 1]]

    def region(self, stroke_numbers: np.ndarray) -> Region:
        mask = np.ascontiguousarray(self.mask[self.box])
        strokes = None
        if self.seeds is not None:
            seeds = self.seeds[self.box]
            strokes = np.where(mask & (seeds > 0), stroke_numbers.searchsorted(seeds), -1)
        # Shading multiplies, so it needs values that count from a true zero.
        shaded = not self.is_ct and np.mean(self.sample(self.mask) < 0) < 0.05
        shaded &= mask.sum() > _WIDE_REGION**mask.ndim * self.mask.size
        values = np.ascontiguousarray(self.values[:, *self.box])
        return Region(values, mask, self.subject.spacing, strokes, bool(shaded))


def align_channels(inputs: list[ClassInput]) -> None:
    """Grey images that were saved in colour become one channel; the rest must agree."""
    if all(np.array_equal(one.values[0], other) for one in inputs for other in one.values[1:]):
        for one in inputs:
            one.values = one.values[:1]
    if len({len(one.values) for one in inputs}) > 1:
        raise InputError(
            " but ".join(f"{one.scan.name} has {len(one.values)} channels" for one in inputs)
            + ". Give the same channels, in the same order, for both."
        )


def match_intensities(first: ClassInput, second: ClassInput) -> None:
    """Bring `second` to the scale of `first`. CT values have one scale already."""
    if first.is_ct and second.is_ct:
        return
    samples = (given.sample(given.tissue).astype(float) for given in (second, first))
    for index, (channel, values, wanted) in enumerate(zip(second.values, *samples)):
        gain, offset = match_scale(values, wanted)
        if (gain, offset) != (1, 0):
            channel *= gain
            channel += offset
            second.notes += (
                f"To match {first.scan.name}, channel {index + 1} of {second.scan.name} was taken "
                f"as {gain:.3g} × value {offset:+.3g}.",
            )
