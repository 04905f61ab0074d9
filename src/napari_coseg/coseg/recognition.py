"""What a subject shows, with its automatic mask. All tasks and `classify` ask here."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.kind import Recognition, recognise
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage, volume_around

_MOST_REMEMBERED = 8
_recent: dict[Hashable, Recognition] = {}
_lock = threading.Lock()


def recognition_of(
    subject: StandardSubject, progress: Progress, anatomy: str = "auto", contrast: str = "auto"
) -> Recognition:
    """`image.kind.recognise` on the subject's grid. Recent answers are remembered by content.

    A slice or a box takes the answer for its volume, since alone it often shows too little.
    """
    volume = volume_around(subject.scan)
    if volume is None:
        found = _whole(subject, anatomy, contrast, progress)
    else:
        found = _part(subject, volume, anatomy, contrast, progress)
    tissue = found.tissue.copy() if subject.finite is None else found.tissue & subject.finite
    if subject.mask is None and not tissue.any():
        raise InputError(
            f"The automatic mask of {subject.name} misses this slice or box. "
            "Choose another, or give a mask."
        )
    return replace(found, tissue=tissue, mask=tissue if subject.mask is None else subject.mask)


def automatic_mask(subject: StandardSubject, progress: Progress) -> np.ndarray:
    return recognition_of(subject, progress).tissue


def _whole(
    subject: StandardSubject, anatomy: str, contrast: str, progress: Progress
) -> Recognition:
    affine = subject.affine if subject.grid.is_oriented else None
    given = subject.values, subject.spacing, subject.unit, affine, subject.finite, subject.mask
    key = *map(_fingerprint, given), anatomy, contrast
    return _remembered(key, lambda: recognise(*given, anatomy, contrast, progress, subject.name))


def _part(
    subject: StandardSubject, volume: Scan, anatomy: str, contrast: str, progress: Progress
) -> Recognition:
    standard = volume.grid.standard()

    def of_volume() -> Recognition:
        try:
            return _whole(StandardSubject.of(volume), anatomy, contrast, progress)
        except InputError:
            if subject.mask is None:
                raise
            return _whole(StandardSubject.of(volume), "other", contrast, progress)

    # A sample stands for the values, since Live asks again for every slice.
    given = volume.channels[:, ::3, ::3, ::3], volume.shape, volume.affine, volume.unit
    found = _remembered(
        (*map(_fingerprint, given), anatomy, contrast, subject.mask is None), of_volume
    )
    part = subject.scan.grid
    tissue = subject.take(part.take(standard.put_back(found.tissue), volume.grid))
    to_volume = np.linalg.solve(volume.grid.to_source, part.to_source)
    to_standard = np.linalg.solve(standard.to_source, to_volume) @ subject.grid.to_source
    scale = found.spacing[0] / standard.spacing[0]
    contrasts = found.contrasts
    for view in reversed(lineage(subject.scan)[: lineage(subject.scan).index(volume)]):
        if view.origin.channel is not None:
            contrasts = tuple(np.atleast_1d(np.array(contrasts, object)[view.origin.channel]))
    return replace(
        found,
        tissue=tissue,
        atlas=found.atlas and found.atlas.on(to_standard),
        contrasts=contrasts[: len(subject.values)],
        spacing=tuple(scale * step for step in subject.spacing),
    )


def _fingerprint(given: Hashable | np.ndarray) -> Hashable:
    if isinstance(given, np.ndarray):
        return given.shape, zlib.crc32(np.ascontiguousarray(given).view(np.uint8))
    return given


def _remembered(key: Hashable, compute: Callable[[], Recognition]) -> Recognition:
    found = _recent.get(key) or compute()
    with _lock:
        _recent.pop(key, None)
        _recent[key] = found
        for old in list(_recent)[:-_MOST_REMEMBERED]:
            del _recent[old]
    return found
