"""From a case to subjects that can be compared with each other."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial
from pathlib import Path

import numpy as np

from napari_coseg._base.cache import content_key
from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.comparison import THREADS_FROM
from napari_coseg.coseg.standard import Reference, StandardSubject
from napari_coseg.scan import formats
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.matching import on_grid_of
from napari_coseg.scan.scan import Scan

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 24, 8  # of a subject and its part of the result


def standardise(
    case: Case, progress: Progress
) -> tuple[tuple[StandardSubject, ...], tuple[Reference, ...]]:
    """The case's subjects and references. If all are grey, any saved in colour get one channel."""
    scans = case.scans
    pixels = [math.prod(scan.shape) for scan in scans]
    require_memory(
        sum(pixels) * (_BYTES_PER_PIXEL + _BYTES_PER_VALUE * len(scans[0].channels)),
        f"Comparing {' with '.join(shape_text(scan.shape) for scan in scans)} pixels",
    )
    grey, planes = all(map(is_grey, scans)), _feature_planes(case)

    def standard(index: int) -> StandardSubject:
        progress.check()
        return StandardSubject.of(scans[index], case.subjects[index].mask, planes[index], grey)

    subjects = progress.in_threads(standard, range(len(scans)), min(pixels) >= THREADS_FROM)
    check_comparable(subjects[0], subjects[-1])

    def load(reference: Scan | Path) -> StandardSubject:
        scan = as_scan(reference)
        subject = StandardSubject.of(scan, grey=grey and is_grey(scan))
        check_comparable(subjects[0], subject)
        return subject

    references = (
        Reference(_name(each), (_reference_key(each), grey), partial(load, each))
        for each in case.references
    )
    return tuple(subjects), tuple(references)


def is_grey(scan: Scan) -> bool:
    planes = scan.channels
    return len(planes) == 1 or bool(len(planes) == 3 and (planes[1:] == planes[0]).all())


def _feature_planes(case: Case) -> list[list[np.ndarray]]:
    planes = [
        [plane for image in each.features for plane in on_grid_of(image, each.scan, image.name)]
        for each in case.subjects
    ]
    if len(planes[0]) != len(planes[-1]):
        raise InputError(
            f"Image 1 has {len(planes[0])} feature images but image 2 has {len(planes[1])}. "
            "Give the same features, in the same order, for both."
        )
    if planes[0] and case.references:
        raise InputError(
            "References have no feature images. Give the features as channels of every scan."
        )
    return planes


def _name(reference: Scan | Path) -> str:
    return formats.stem(reference) if isinstance(reference, Path) else reference.name


def _reference_key(reference: Scan | Path) -> Hashable:
    if isinstance(reference, Scan):
        affine = None if reference.affine is None else reference.affine.tobytes()
        return content_key(reference.data), reference.spacing, reference.unit, affine
    if not reference.exists():
        raise InputError(f"The reference {reference} does not exist. Check the path.")
    files = sorted(reference.iterdir()) if reference.is_dir() else [reference]
    return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def check_comparable(first: StandardSubject, second: StandardSubject) -> None:
    one, other = first.scan, second.scan
    if len(first.shape) != len(second.shape):
        raise InputError(
            f"{one.name} is {len(first.shape)}D ({shape_text(one.shape)}) but {other.name} is "
            f"{len(second.shape)}D ({shape_text(other.shape)}). Compare two slices or two volumes; "
            "if one axis holds colours, name it with channel_axis."
        )
    if len(first.values) != len(second.values):
        raise InputError(
            f"{one.name} has {len(one.channels)} channels but {other.name} has "
            f"{len(other.channels)}. Give the same channels, in the same order, for both."
        )
