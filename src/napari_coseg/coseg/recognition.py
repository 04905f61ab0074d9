"""What a subject shows, and its automatic mask. All tasks and `classify` ask here."""

from __future__ import annotations

import zlib
from collections.abc import Hashable

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.masks.tissue import tissue_mask
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import volume_around

_MOST_REMEMBERED = 8
_recent_tissues: dict[Hashable, np.ndarray] = {}


def automatic_mask(subject: StandardSubject, progress: Progress) -> np.ndarray:
    """A slice or a box takes its volume's mask, since alone it often shows too little."""
    volume = volume_around(subject.scan)
    if volume is None:
        return tissue_mask(subject.values, subject.spacing, subject.unit, subject.finite, progress)
    found = subject.take(subject.scan.grid.take(_volume_mask(volume, progress), volume.grid))
    found = found.copy() if subject.finite is None else found & subject.finite
    if not found.any() and subject.mask is None:
        raise InputError(
            f"The automatic mask of {subject.name} misses this slice or box. "
            "Choose another, or give a mask."
        )
    return found


def _volume_mask(volume: Scan, progress: Progress) -> np.ndarray:
    """Remembered by a sample of the values, since Live asks again for every slice."""
    sample = np.ascontiguousarray(volume.channels[:, ::3, ::3, ::3])
    key = volume.shape, volume.spacing, volume.unit, zlib.crc32(sample.data)
    if (tissue := _recent_tissues.get(key)) is None:
        subject = StandardSubject.of(volume)
        tissue = _recent_tissues[key] = subject.put_back(automatic_mask(subject, progress))
        for old in list(_recent_tissues)[:-_MOST_REMEMBERED]:
            _recent_tissues.pop(old, None)
    return tissue
