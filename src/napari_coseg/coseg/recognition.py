"""What a subject shows, with its automatic mask. All tasks and `classify` ask here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_coseg._base.cache import Cache, as_stored
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.kind import Recognition, recognise, size_by_header
from napari_coseg.image.sampling import thumbnail
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage, volume_around

_recent = Cache(8)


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
        if found.atlas is None and len(subject.shape) == 2:  # as in a stack of unrelated slices
            alone = _whole(subject, anatomy, contrast, progress)
            found = alone if alone.head_slice else found
    tissue = found.tissue.copy() if subject.finite is None else found.tissue & subject.finite
    if subject.mask is None and not tissue.any():
        raise InputError(
            f"The automatic mask of {subject.name} misses this slice or box. "
            "Choose another, or give a mask."
        )
    return replace(found, tissue=tissue, mask=tissue if subject.mask is None else subject.mask)


def is_human_size(subject: StandardSubject, seen: Recognition) -> bool:
    """Whether by its header a brain is between a newborn's and the largest adult's."""
    return 0.5 < size_by_header(subject.spacing, subject.unit, seen.spacing) < 1.5


def _whole(
    subject: StandardSubject, anatomy: str, contrast: str, progress: Progress
) -> Recognition:
    affine = subject.affine if subject.grid.is_oriented else None
    arrays = subject.values, subject.finite, subject.mask
    key = arrays, affine, subject.spacing, subject.unit, anatomy, contrast

    def compute() -> Recognition:
        own = subject.grid.detached()
        grid = own if affine is not None else _turned_by_content(own, subject.values[0])
        values, finite, mask = (
            None if each is None else np.ascontiguousarray(grid.take(each)) for each in arrays
        )
        assert values is not None
        given = values, grid.spacing, subject.unit, affine, finite, mask
        found = recognise(*given, anatomy, contrast, progress, subject.name)
        tissue = np.ascontiguousarray(grid.put_back(found.tissue))
        return _moved(found, tissue, np.linalg.inv(grid.to_source))

    return _recent.get("subject", key, compute)


def _turned_by_content(grid: Grid, image: np.ndarray) -> Grid:
    """One order of a bare volume's axes, whichever it came in, so that the fit is the very same."""
    if grid.ndim != 3:
        return grid
    small = thumbnail(image).astype(float)
    profiles = (np.moveaxis(small, axis, 0).mean(axis=(1, 2)) for axis in range(3))
    leans = [each @ np.linspace(-1, 1, len(each)) for each in profiles]
    axes = sorted(range(3), key=lambda axis: (grid.shape[axis], abs(leans[axis])))
    return grid.view(tuple(slice(None, None, -1 if leans[axis] < 0 else 1) for axis in axes), axes)


def _moved(found: Recognition, tissue: np.ndarray, to_fitted: np.ndarray) -> Recognition:
    """For the grid of `tissue`, from whose indices `to_fitted` leads to those of `found`."""
    spacing = np.abs(to_fitted[: len(found.spacing), : tissue.ndim]).T @ found.spacing
    atlas = found.atlas and found.atlas.on(to_fitted)
    return replace(found, mask=tissue, tissue=tissue, atlas=atlas, spacing=tuple(spacing.tolist()))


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

    given = as_stored(volume.channels), volume.affine, volume.spacing, volume.unit
    found = _recent.get("volume", (given, anatomy, contrast, subject.mask is None), of_volume)
    part = subject.scan.grid
    tissue = subject.take(part.take(standard.put_back(found.tissue), volume.grid))
    to_volume = np.linalg.solve(volume.grid.to_source, part.to_source)
    to_standard = np.linalg.solve(standard.to_source, to_volume) @ subject.grid.to_source
    contrasts, views = np.array(found.contrasts, object), lineage(subject.scan)
    for view in reversed(views[: views.index(volume)]):
        if view.origin.channel is not None:
            contrasts = np.atleast_1d(contrasts[view.origin.channel])
    found = replace(found, contrasts=tuple(contrasts[: len(subject.values)]))
    return _moved(found, tissue, to_standard)
