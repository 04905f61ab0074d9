"""Sorting DICOM frames into series: the frames that make one volume, or one in time."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.scan.formats import dicom_files
from napari_coseg.scan.formats.dicom_frames import Frame, number_in, read_frames, read_header, words
from napari_coseg.scan.formats.dicom_tiles import untiled

_SAME_POSITION = 0.01  # mm; less for microscopic pixels


@dataclass
class Found:
    """A series. It cannot be read if one of its files had a `fault`, but the others can."""

    header: pydicom.Dataset
    frames: list[Frame]
    fault: Exception | None = None
    label: str = ""

    def __str__(self) -> str:
        named = (self.header.get(key) for key in ("Modality", "SeriesDescription"))
        title = " ".join(" ".join(str(word or "") for word in (*named, self.label)).split())
        count, size = len(self.frames), "unreadable"
        if self.fault is None:
            size = f"{count} image{'s' * (count > 1)} of {shape_text(self.frames[0].shape)}"
        return f"{title} ({size}, scanner's series {number_in(self.header, 'SeriesNumber'):.0f})"


def find_series(path: Path) -> list[Found]:
    """A series' localisers, echoes, and phase, water or fat images each stand apart."""
    stacks: dict[Any, list[list[Frame]]] = defaultdict(list)
    faults: dict[Hashable, Found] = {}
    seen = set()
    with warnings.catch_warnings(action="ignore"):  # they quote header values, which may identify
        for frame in (frame for file in dicom_files(path) for frame in _frames(file, faults)):
            get = frame.header.get
            kind = words(frame.header, "ImageType")[2:3]
            key = _series_id(frame.header), frame.shape, str(get("EchoNumbers")), kind
            identity = key, get("SOPInstanceUID") or frame.path, str(get("InstanceNumber"))
            if (copy := (*identity, frame.number, str(frame.position))) in seen:
                continue
            seen.add(copy)
            if stack := next((each for each in stacks[key] if _stacks(each[0], frame)), None):
                stack.append(frame)
            else:
                stacks[key].append([frame])
        found = [
            part
            for key in sorted(stacks)
            for stack in sorted(stacks[key], key=_first_instance)
            for part in _by_contrast(Found(stack[0].header, _located(stack)))
        ]
        found = _with_faults(found, faults)
        found.sort(key=lambda each: (not each.frames, number_in(each.header, "SeriesNumber")))
    if not found:
        raise InputError(
            f"{path.name} holds no DICOM images. Choose a folder of DICOM files, or one image file."
        )
    return found


def _series_id(header: pydicom.Dataset) -> str:
    return str(
        header.get("SeriesInstanceUID") or (header.get("StudyID"), header.get("SeriesNumber"))
    )


def _frames(file: Path, faults: dict[Hashable, Found]) -> list[Frame]:
    """A file's fault is kept by its series or, if even that is lost, by its folder."""
    header = pydicom.Dataset()
    try:
        header = read_header(file)
        return [tile for frame in read_frames(file, header) for tile in untiled(frame)]
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            error = ValueError(f"{file.name}: {error}")
        owner = _series_id(header) if "SeriesNumber" in header else file.parent
        faults.setdefault(owner, Found(header, [], error))
        return []


def _with_faults(found: list[Found], faults: dict[Hashable, Found]) -> list[Found]:
    alone = dict(faults)
    for each in found:
        owners = {_series_id(each.header), *(frame.path.parent for frame in each.frames)}
        for owner in owners & faults.keys():
            each.fault = faults[owner].fault
            alone.pop(owner, None)
    return [*found, *alone.values()]


def _first_instance(stack: list[Frame]) -> float:
    return min(number_in(frame.header, "InstanceNumber") for frame in stack)


def _stacks(one: Frame, other: Frame) -> bool:
    if one.position is None or other.position is None:  # such as two radiographs of one study
        sliced = "SliceThickness" in one.header or "SliceLocation" in one.header
        return one.position is other.position and (one.path == other.path or sliced)
    parallel = np.abs(one.plane - other.plane).max() < 1e-3
    return bool(parallel and np.allclose(one.spacing or 0, other.spacing or 0, rtol=1e-3))


def _located(stack: list[Frame]) -> list[Frame]:
    """Older scanners give no position, but only how far along the table a slice lies."""
    heights = [number_in(frame.header, "SliceLocation", np.nan) for frame in stack]
    if stack[0].position is not None or np.isnan(heights).any() or len(set(heights)) == 1:
        return stack
    return [
        replace(frame, position=height * frame.normal, placed=False)
        for frame, height in zip(stack, heights)
    ]


def by_position(frames: list[Frame]) -> list[list[Frame]]:
    """The frames at each position along the normal. Those without one are all at the same."""
    if frames[0].position is None:
        return [frames]
    heights = np.array([frame.position for frame in frames]) @ frames[0].normal
    order = np.argsort(heights, kind="stable")
    same = min(_SAME_POSITION, min(frames[0].thickness, *frames[0].spacing or (1.0,)) / 4)
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > same) + 1)
    return [[frames[index] for index in group] for group in groups]


def _by_contrast(found: Found) -> list[Found]:
    """Parted by whatever tells apart its images of one place, such as their echo time.

    What merely drifts from slice to slice parts nothing, since no part would cover the volume.
    """
    places = len(by_position(found.frames))
    for trait in range(len(found.frames[0].contrast)):
        parts = defaultdict(list)
        for frame in found.frames:
            parts[frame.contrast[trait]].append(frame)
        if len(parts) == 1 or len(found.frames) == places:
            continue
        if all(len(by_position(part)) > places / 2 for part in parts.values()):
            labelled = (
                Found(part[0].header, part, label=f"{found.label} {label}")
                for label, part in sorted(parts.items(), key=lambda item: (len(item[0]), item[0]))
            )
            return [each for part in labelled for each in _by_contrast(part)]
    return [found]
