"""The painted image whose object a batch finds in all the others. It is each case's image 2."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.object.model.examples import read_strokes, strokes_from_mask
from napari_coseg.results.privacy import input_paths
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage


@dataclass(frozen=True, eq=False)
class Example:
    """`digest` changes with its values or strokes. `label_files` are no images to segment."""

    subject: Subject
    digest: str
    image_files: list[Path]
    label_files: list[Path]


def read_example(
    image: Any, seeds: Any, mask: Any, channel_axis: int | None = None
) -> Example | None:
    """`image` is a painted `Subject`, or anything that `as_scan` takes."""
    if image is None and seeds is None and mask is None:
        return None
    painted = isinstance(image, Subject) and image.seeds is not None
    if image is None or painted + (seeds is not None) + (mask is not None) != 1:
        raise InputError(
            "An example needs its image (--example), and either strokes (--example-seeds) or its "
            "whole object mask (--example-mask)."
        )
    subject = image if isinstance(image, Subject) else Subject(_first_frame(image, channel_axis))
    labels = [Path(each).expanduser().absolute() for each in (seeds, mask) if _is_path(each)]
    if mask is not None:
        seeds = strokes_from_mask(as_labels(mask, subject.scan, "The example's mask"))
    elif seeds is not None:
        seeds = read_strokes(seeds, subject.scan, full_mask=False)
    if not painted:
        (subject,) = Case((subject,)).with_seeds([seeds]).subjects
    if subject.seeds is None or not (subject.seeds == 1).any():
        raise InputError("Nothing is marked as object in the example. Mark some of it with 1.")
    files = input_paths([subject.scan, *subject.features])
    subject = replace(subject, scan=_by_itself(subject.scan), corrections=None)
    return Example(subject, _digest(subject), files, labels)


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _first_frame(image: Any, channel_axis: int | None) -> Scan:
    scan = read_scan(image) if _is_path(image) else image
    return as_scan(scan, channel_axis=channel_axis, time=0, name="the example")


def _by_itself(scan: Scan) -> Scan:
    """A frame or box would take its whole movie or slide along to every worker."""
    if lineage(scan)[-1].data.size < 2 * scan.data.size:
        return scan
    alike = {"name": "the example", "rgb": scan.rgb, "channel_names": scan.channel_names}
    return Scan.on(scan.grid.detached(), scan.data.copy(), scan.channel_axis, **alike)


def _digest(subject: Subject) -> str:
    digest = hashlib.sha256(repr((subject.scan.data.shape, subject.scan.spacing)).encode())
    images = (scan.data for scan in (subject.scan, *subject.features))
    for values in (*images, subject.seeds, subject.mask):
        digest.update(b"-" if values is None else np.asarray(values).tobytes())
    return digest.hexdigest()
