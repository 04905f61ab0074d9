"""`cosegment`: two images in, what they share and what is left over out."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.final_labels import final_labels
from napari_coseg.coseg.options import CosegOptions, TaskName
from napari_coseg.coseg.result import CosegResult, GivenInputs
from napari_coseg.coseg.standard_view import StandardView, standard_views
from napari_coseg.coseg.subject import BACKGROUND_SEED, THREADS_FROM, Job, Memo, Outcome, Subject
from napari_coseg.pair.solution import Pair
from napari_coseg.scan.inputs import as_labels, as_scan, on_grid_of
from napari_coseg.scan.scan import Scan


def cosegment(
    image1: Any,
    image2: Any,
    task: TaskName | None = None,
    masks: Sequence[Any] = (None, None),
    seeds: Sequence[Any] = (None, None),
    spacing: Sequence[Any] = (None, None),
    channel_axis: int | None = None,
    *,
    features: Sequence[Any] = (None, None),
    references: Sequence[Any] = (),
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> CosegResult:
    """Split two images into what they share (foreground) and the rest (residual).

    Parameters
    ----------
    image1, image2
        Both 2D or both 3D, of any shapes. Each is an array, a Scan, a path or a napari layer, or a
        list of those on one grid, as its channels.
    task
        "differences" (the default): what does one scan have that the other lacks?
        "change": what appeared or vanished between two visits?
        "object": where is the thing that both images show?
    masks
        For each image, the pixels to analyse (non-zero), or None for an automatic mask.
    seeds
        For each image, labels that are hard constraints: 1 foreground (normal tissue, or the
        object), 2 background (a lesion, or not the object), 0 free.
    spacing
        For each image, the pixel size along each axis, if the image does not carry its own.
    channel_axis
        The axis that holds channels, in arrays that have one.
    features
        For each image, a further image or list of images on its grid, compared like channels.
    references
        For "differences": more normal scans, pooled with `image2`.
    options, **option_changes
        See `CosegOptions`. For example `look_for="brighter"`.
    progress
        Reports progress, and cancels the run.

    Raises
    ------
    InputError
        For bad input; `TooLargeError` if the run would not fit in memory.
    """
    if task is not None:
        option_changes["task"] = task
    options = (options or CosegOptions()).updated(**option_changes)
    session = Session(
        image1, image2, masks, spacing, channel_axis, features=features, references=references
    )
    return session.run(options, seeds, progress)


class Session:
    """Two images, kept prepared so that runs with other seeds or options are quick.

    The arguments are those of `cosegment`. The images are read on the first run.
    """

    def __init__(
        self,
        image1: Any,
        image2: Any,
        masks: Sequence[Any] = (None, None),
        spacing: Sequence[Any] = (None, None),
        channel_axis: int | None = None,
        *,
        features: Sequence[Any] = (None, None),
        references: Sequence[Any] = (),
    ) -> None:
        if image1 is image2 and hasattr(image1, "data_to_world"):
            raise InputError(f"The layer {image1.name} is picked twice. Pick two different images.")
        self._images = image1, image2
        self._masks = _pair(masks, "masks")
        self._spacing = _pair(spacing, "spacing")
        self._features = _pair(features, "features")
        self._references = _as_list(references)
        self._channel_axis = channel_axis
        self._memo = Memo()
        self._subjects: list[Subject] = []

    def run(
        self,
        options: CosegOptions | None = None,
        seeds: Sequence[Any] = (None, None),
        progress: Progress | None = None,
    ) -> CosegResult:
        options, progress = options or CosegOptions(), progress or Progress()
        if self._references and options.task != "differences":
            raise InputError(
                f"The {options.task} task compares two images only. Leave the references out."
            )
        if not self._subjects:
            progress.report(0.0, "Reading the images")
            self._load(progress)
        first, second = (self._seeds(given, i) for i, given in enumerate(_pair(seeds, "seeds")))
        standard = [
            None if given is None else np.ascontiguousarray(view.forward(given))
            for view, given in zip(self._views, (first, second))
        ]
        job = Job(
            subjects=(self._subjects[0], self._subjects[1]),
            seeds=(standard[0], standard[1]),
            references=tuple(self._subjects[2:]),
            options=options,
            memo=self._memo.get("task", options.task, Memo),
            progress=progress.span(0.05, 0.98),
        )
        outcome = import_module(f"napari_coseg.coseg.{options.task}.task").run(job)
        result = self._result(job, outcome, (first, second))
        progress.report(1.0, "Done")
        return result

    def _load(self, progress: Progress) -> None:
        images = [*self._images, *self._references]
        spacings = [*self._spacing, *[self._spacing[1]] * len(self._references)]

        def read(index: int) -> Scan:
            name = f"image {index + 1}" if index < 2 else f"reference {index - 1}"
            return as_scan(
                images[index], spacing=spacings[index], channel_axis=self._channel_axis, name=name
            )

        files = all(isinstance(image, str | os.PathLike) for image in self._images)
        scans = [*progress.in_threads(read, range(2), files), *map(read, range(2, len(images)))]
        pixels = [math.prod(scan.shape) for scan in scans]
        require_memory(
            sum(pixels) * (24 + 8 * len(scans[0].channels)),
            f"Comparing {' with '.join(shape_text(scan.shape) for scan in scans)} pixels",
        )
        self._views = views = standard_views(scans)
        for view in views[1:]:
            _check_comparable(views[0], view)
        first, second = (
            None if mask is None else as_labels(mask, scan, f"The mask of image {index + 1}") != 0
            for index, (mask, scan) in enumerate(zip(self._masks, scans))
        )
        self._given_masks = first, second
        self._given_features, planes = self._read_features(scans)

        def prepare(index: int) -> Subject:
            progress.check()
            return views[index].subject(self._given_masks[index], planes[index])

        subjects = progress.in_threads(prepare, range(2), min(pixels) >= THREADS_FROM)
        self._subjects = [*subjects, *(view.subject() for view in views[2:])]

    def _read_features(
        self, scans: list[Scan]
    ) -> tuple[Pair[tuple[Scan, ...]], list[list[np.ndarray]]]:
        first, second = (
            tuple(as_scan(image, name=f"feature of image {index + 1}") for image in _as_list(given))
            for index, given in enumerate(self._features)
        )
        planes = [
            [plane for image in images for plane in on_grid_of(image, scan, image.name)]
            for images, scan in zip((first, second), scans)
        ]
        if len(planes[0]) != len(planes[1]):
            raise InputError(
                f"Image 1 has {len(planes[0])} feature images but image 2 has {len(planes[1])}. "
                "Give the same features, in the same order, for both."
            )
        if planes[0] and self._references:
            raise InputError(
                "References have no feature images. Give the features as channels of every scan."
            )
        return (first, second), planes

    def _seeds(self, given: Any, index: int) -> np.ndarray | None:
        if given is None:
            return None
        what = f"The seeds of image {index + 1}"
        seeds = as_labels(given, self._views[index].scan, what)
        low, high = seeds.min(), seeds.max()
        if low < 0 or high > BACKGROUND_SEED:
            raise InputError(
                f"{what} hold the value {low if low < 0 else high}. "
                "Use 1 for foreground, 2 for background and 0 elsewhere."
            )
        return seeds.astype(np.uint8) if high else None

    def _result(self, job: Job, outcome: Outcome, seeds: Pair[np.ndarray | None]) -> CosegResult:
        views, solution = self._views, outcome.solution

        def back(arrays: Sequence[np.ndarray]) -> Pair[np.ndarray]:
            return views[0].back(arrays[0]), views[1].back(arrays[1])

        masks, foreground = zip(
            *(final_labels(job, outcome, i, views[i].voxel_size) for i in range(2))
        )
        non_finite = [
            0 if subject.finite is None else int(np.count_nonzero(~subject.finite))
            for subject in job.subjects
        ]
        notes = [
            f"{count:,} NaN or infinite pixels of {subject.name} were left out."
            for count, subject in zip(non_finite, job.subjects)
            if count
        ]
        references = tuple(view.scan for view in views[2:])
        return CosegResult(
            foreground=back(foreground),
            residual=back([mask ^ labels for mask, labels in zip(masks, foreground)]),
            inconsistent=back(solution.inconsistent),
            masks=back(masks),
            scans=(views[0].scan, views[1].scan),
            options=job.options,
            histograms=outcome.histograms,
            given=GivenInputs(self._given_masks, seeds, self._given_features, references),
            non_finite=(non_finite[0], non_finite[1]),
            aligned=None if outcome.aligned is None else back(outcome.aligned),
            lambda_curve=outcome.lambda_curve,
            notes=(*_reader_notes(views), *notes, *outcome.notes),
            energy=solution.energy,
            lower_bound=solution.lower_bound,
            roof_bound=solution.roof_bound,
            roof_exact=solution.roof_exact,
        )


def _reader_notes(views: Sequence[StandardView]) -> list[str]:
    scans = [view.scan for view in views]
    return [f"{scan.name}: {note}" for scan in scans for note in scan.metadata.get("notes", ())]


def _pair(values: Sequence[Any] | None, name: str) -> Pair[Any]:
    if values is None:
        return None, None
    if not isinstance(values, list | tuple) or len(values) != 2:
        raise InputError(f"`{name}` must be a pair: one entry, or None, for each image.")
    return values[0], values[1]


def _as_list(images: Any) -> list[Any]:
    if images is None:
        return []
    return list(images) if isinstance(images, list | tuple) else [images]


def _check_comparable(first: StandardView, second: StandardView) -> None:
    one, other = first.scan, second.scan
    if len(first.shape) != len(second.shape):
        raise InputError(
            f"{one.name} is {len(first.shape)}D ({shape_text(one.shape)}) but {other.name} is "
            f"{len(second.shape)}D ({shape_text(other.shape)}). Compare two slices or two volumes; "
            "if one axis holds colours, name it with channel_axis."
        )
    if len(first.channels) != len(second.channels):
        raise InputError(
            f"{one.name} has {len(one.channels)} channels but {other.name} has "
            f"{len(other.channels)}. Give the same channels, in the same order, for both."
        )
