"""DICOM Segmentation (SEG) objects: read through pydicom, and written through highdicom."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom

from napari_coseg._base.errors import InputError
from napari_coseg._base.extras import import_extra
from napari_coseg._base.version import __version__
from napari_coseg.scan.formats.dicom_frames import Frame, read_frames
from napari_coseg.scan.formats.patient import LPS_TO_RAS
from napari_coseg.scan.formats.segment import Segment
from napari_coseg.scan.grid import Grid, Header

_SAME_PLACE = 0.1  # pixels
_MAY_BE_EMPTY = (  # which the standard requires, and anonymisers remove
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def is_segmentation(header: pydicom.Dataset) -> bool:
    return "SegmentSequence" in header


def own_grid(frames: Sequence[Frame]) -> Grid:
    """The slices that a SEG spans. It leaves out empty ones, so its header gives their gap."""
    first = frames[0]
    if first.position is None or first.spacing is None:
        raise NotImplementedError("a segmentation without a position in the patient")
    corners = sorted((f.position for f in frames if f.position is not None), key=first.normal.dot)
    heights = np.unique((np.array(corners) @ first.normal).round(2))
    gap, gaps = first.thickness, np.diff(heights)
    if not np.allclose(gaps / gap, np.rint(gaps / gap), atol=_SAME_PLACE):
        gap = gaps.min()
    count = round(np.ptp(heights) / gap)
    step = (corners[-1] - corners[0]) / count if count else gap * first.normal
    affine = np.eye(4)
    affine[:3] = np.c_[step, first.plane.T * first.spacing, corners[0]]
    spacing = float(np.linalg.norm(step)), *first.spacing
    header = Header(columns_first=True)
    return Grid((count + 1, *first.shape), spacing, LPS_TO_RAS @ affine, "mm", header=header)


def read_labels(path: Path, grid: Grid) -> np.ndarray:
    """Segment numbers on `grid`, frame by frame. Where segments overlap, the higher one counts."""
    with warnings.catch_warnings(action="ignore"):  # they quote header values, which may identify
        file = pydicom.dcmread(path)
        frames = read_frames(path, file)
        planes = file.pixel_array.reshape(len(frames), *frames[0].shape)
    labels = np.zeros((*grid.shape, 1)[:3], np.uint16)
    shared = (file.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()])[0]
    for frame, plane, own in zip(frames, planes, file.PerFrameFunctionalGroupsSequence):
        inside = np.nonzero(plane > file.get("MaximumFractionalValue", 0) / 2)
        segment = own.get("SegmentIdentificationSequence") or shared.get(
            "SegmentIdentificationSequence"
        )
        number = segment[0].ReferencedSegmentNumber if segment else plane[inside]
        where = _indices(frame, np.array(inside), grid)
        labels[where] = np.maximum(labels[where], number)
    return labels.reshape(grid.shape)


def _indices(frame: Frame, pixels: np.ndarray, grid: Grid) -> tuple[np.ndarray, ...]:
    """Where on `grid` a frame's `pixels`, `(2, n)`, lie."""
    if grid.affine is not None and frame.position is not None and frame.spacing is not None:
        to_index = np.linalg.solve(grid.affine, LPS_TO_RAS)[:3]
        steps = to_index[:, :3] @ (frame.plane.T * frame.spacing)
        points = steps @ pixels + (to_index @ [*frame.position, 1])[:, np.newaxis]
        if grid.uneven is not None:  # whose slices are its first axis
            slices = np.arange(grid.shape[0]) + grid.uneven.shifts.ravel()
            nearest = np.abs(points[0, :1] - slices).argmin() if points.size else 0
            points[0] += nearest - slices[nearest]
        whole = np.rint(points).astype(int)
        within = (whole >= 0).all() and np.less(whole.T, (*grid.shape, 1)[:3]).all()
        same_size = np.allclose(np.abs(steps).sum(axis=0), 1, atol=0.01)
        if within and same_size and np.allclose(points, whole, rtol=0, atol=_SAME_PLACE):
            return tuple(whole)
    raise InputError(
        f"The segments of {frame.path.name} do not lie on the scan's pixels. Choose the series "
        "that they were drawn on."
    )


def encode(labels: np.ndarray, frames: Sequence[Frame], segments: Sequence[Segment]) -> bytes:
    """A SEG of `labels`, `(slices, rows, columns)`, which refers to each slice's source frame."""
    highdicom = import_extra("highdicom", "dicom", "Writing DICOM SEG")
    concept, identifier = highdicom.sr.CodedConcept, pydicom.uid.generate_uid
    if any(frame.tile != (slice(None), slice(None)) or not frame.placed for frame in frames):
        raise InputError("A SEG cannot refer to a mosaic or to unplaced slices. Export seg-nrrd.")
    sources = list({frame.path: frame.header for frame in frames}.values())
    for source in sources:
        for keyword in _MAY_BE_EMPTY:
            source.setdefault(keyword, None)
        if not source.get("SpecificCharacterSet"):
            source.pop("SpecificCharacterSet", None)
    if len(sources) < len(frames):  # all frames of a multi-frame file are referred to, in order
        by_frame = np.zeros((sources[0].NumberOfFrames, *labels.shape[1:]), labels.dtype)
        by_frame[[frame.number for frame in frames]] = labels
        labels = by_frame
    described = [
        highdicom.seg.SegmentDescription(
            number,
            each.name,
            concept("49755003", "SCT", "Morphologically Abnormal Structure"),
            concept(each.snomed[0], "SCT", each.snomed[1]),
            "SEMIAUTOMATIC",
            highdicom.AlgorithmIdentificationSequence(
                "napari-coseg", concept("123104", "DCM", "Morphological Operations"), __version__
            ),
            display_color=highdicom.color.CIELabColor.from_rgb(*each.colour),
        )
        for number, each in enumerate(segments, 1)
    ]
    software = "napari-coseg", "napari-coseg", __version__, "none"
    buffer = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            highdicom.seg.Segmentation(
                *(sources, labels, "BINARY", described, identifier(), 900, identifier(), 1),
                *software,
                series_description="napari-coseg, for research",
            ).save_as(buffer)
    except (AttributeError, ValueError) as error:
        raise InputError(f"No SEG can refer to this series ({error}). Export seg-nrrd.") from error
    return buffer.getvalue()
