"""DICOM files and folders, through pydicom: frames sorted into series, and series into volumes."""

from __future__ import annotations

import math
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import dicom_files
from napari_coseg.scan.formats.dicom_frames import (
    Frame,
    normal,
    plane_axes,
    read_frames,
    read_pixels,
    rescaled,
)
from napari_coseg.scan.formats.patient import LPS_TO_RAS
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.grid import Grid, Header, Uneven
from napari_coseg.scan.scan import Origin, Scan

_SAME_POSITION = 0.01  # mm
_EVEN = 0.1  # of the mean gap: positions are often rounded
_IDENTIFIERS = ("PatientName", "PatientID", "PatientBirthDate", "OtherPatientIDs")


def list_series(path: Path) -> list[Series]:
    return _describe(_find_series(path))


def count_values(path: Path) -> int:
    files = list(dicom_files(path))
    frames = next(filter(None, map(read_frames, files)))
    return len(files) * len(frames) * math.prod(frames[0].shape)


def read(path: Path, series: int | None) -> Scan:
    found = _find_series(path)
    frames = found[choose_series(_describe(found), series, path)]
    first, stack = frames[0], _by_position(frames, path)
    step, places = _slice_places([moments[0] for moments in stack], path)
    data = _values(stack, path)

    affine = np.eye(4)
    affine[:3, :3] = np.c_[step, plane_axes(first).T * (first.spacing or 1.0)]
    if first.position is not None:
        affine[:3, 3] = stack[0][0].position
    spacing: tuple[float, ...] = (float(np.linalg.norm(step)), *(first.spacing or (1.0, 1.0)))
    if len(data) == 1:
        data, affine, spacing = data[0], affine[:, [1, 2, 0, 3]], spacing[1:]
    header = Header(None, True, unplaced=first.position is None, oriented=first.axes is not None)
    uneven, notes = _unevenness(places, step)
    unit, single = "mm" if first.spacing else "px", data.shape[-1] == 1
    return Scan.on(
        Grid(data.shape[:-1], spacing, LPS_TO_RAS @ affine, unit, uneven, header=header),
        data[..., 0] if single else data,
        None if single else -1,
        metadata={"time_points": len(stack[0])},
        rgb=data.shape[-1] > len(stack[0]),
        notes=notes,
        origin=Origin(dicom=True, names_patient=_names_patient(path, first)),
    )


def _find_series(path: Path) -> list[list[Frame]]:
    """Frames that stack: a series' localisers, echoes and phase images each stand apart."""
    groups: dict[Any, list[list[Frame]]] = defaultdict(list)
    seen = set()
    with warnings.catch_warnings(action="ignore"):  # they quote header values, which may identify
        for frame in (frame for file in dicom_files(path) for frame in read_frames(file)):
            get = frame.header.get
            kind = tuple(get("ImageType") or ())[2:3]
            key = str(get("SeriesInstanceUID")), frame.shape, str(get("EchoNumbers")), kind
            identity = key, get("SOPInstanceUID") or frame.path, str(get("InstanceNumber"))
            if (copy := (*identity, frame.number, str(frame.position))) in seen:
                continue
            seen.add(copy)
            if group := next((each for each in groups[key] if _stacks(each[0], frame)), None):
                group.append(frame)
            else:
                groups[key].append([frame])
    if not groups:
        raise InputError(
            f"{path.name} holds no DICOM images. Choose a folder of DICOM files, or one image file."
        )
    ordered = sorted(groups, key=lambda key: (_number(groups[key][0][0], "SeriesNumber"), key))
    return [group for key in ordered for group in sorted(groups[key], key=_first_instance)]


def _first_instance(group: list[Frame]) -> float:
    return min(_number(frame, "InstanceNumber") for frame in group)


def _stacks(one: Frame, other: Frame) -> bool:
    if one.position is None or other.position is None:  # such as two radiographs of one study
        placeless = one.position is None and other.position is None
        return placeless and (one.path == other.path or "SliceThickness" in one.header)
    parallel = np.abs(plane_axes(one) - plane_axes(other)).max() < 1e-3
    return bool(parallel and np.allclose(one.spacing or 0, other.spacing or 0, rtol=1e-3))


def _number(frame: Frame, keyword: str) -> float:
    return float(frame.header.get(keyword) or 0)


def _describe(found: list[list[Frame]]) -> list[Series]:
    listed = []
    for number, frames in enumerate(found, 1):
        words = (frames[0].header.get(key) for key in ("Modality", "SeriesDescription"))
        size = f"{len(frames)} image{'s' * (len(frames) > 1)} of {shape_text(frames[0].shape)}"
        scanner = f"scanner's series {_number(frames[0], 'SeriesNumber'):.0f}"
        title = " ".join(" ".join(str(word or "") for word in words).split())
        listed.append(Series(number, f"{title} ({size}, {scanner})"))
    return listed


def _by_position(frames: list[Frame], path: Path) -> list[list[Frame]]:
    """For each slice position along the normal, its frames in order of time."""

    def time(frame: Frame) -> tuple[float, ...]:
        keywords = ("TemporalPositionIdentifier", "AcquisitionNumber", "InstanceNumber")
        return *(_number(frame, keyword) for keyword in keywords), frame.number

    if frames[0].position is None:
        frames = sorted(frames, key=time)
        return [frames] if frames[0].is_cine else [[frame] for frame in frames]
    heights = np.array([frame.position for frame in frames]) @ normal(frames[0])
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_POSITION) + 1)
    if len({len(group) for group in groups}) > 1:
        raise InputError(
            f"{path.name} has {max(map(len, groups))} images at some slice positions and "
            f"{min(map(len, groups))} at others. Files are missing, or two acquisitions are mixed; "
            "put one complete acquisition in a folder of its own."
        )
    stack = [sorted((frames[i] for i in group), key=time) for group in groups]
    # A multi-frame file keeps its direction, so that masks have its frames' numbers.
    return stack[::-1] if stack[0][0].number > stack[-1][0].number else stack


def _slice_places(slices: list[Frame], path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The mean step from slice to slice, and how many of those each slice lies from the first.

    The step follows the positions, not the normal, so gantry tilt becomes a shear of the affine.
    """
    first, count = slices[0], len(slices)
    if first.position is None or count == 1:
        return normal(first) * first.thickness, np.arange(count)
    offsets = np.array([frame.position for frame in slices]) - first.position
    shares = offsets @ normal(first) / (offsets[-1] @ normal(first))
    if np.abs(offsets - np.outer(shares, offsets[-1])).max() > min(first.spacing or (1.0,)):
        raise InputError(
            f"The slices of {path.name} do not lie along one line, so they are not one volume. "
            "Put each stack in a folder of its own."
        )
    return offsets[-1] / (count - 1), shares * (count - 1)


def _unevenness(places: np.ndarray, step: np.ndarray) -> tuple[Uneven | None, tuple[str, ...]]:
    """For slices that no affine can describe, their places and a note."""
    shifts = places - np.arange(len(places))
    if np.abs(shifts).max() < _EVEN:
        return None, ()
    gaps = np.diff(places) * np.linalg.norm(step)
    note = (
        f"The {len(places)} DICOM slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart (is one "
        "missing?). Sizes and centres follow their true positions; the view and the saved masks' "
        f"headers space them evenly, {gaps.mean():.3g} mm apart."
    )
    shifts, widths = (each[:, None, None] for each in (shifts, np.gradient(places)))
    return Uneven(shifts, widths, LPS_TO_RAS[:3, :3] @ step), (note,)


def _values(stack: list[list[Frame]], path: Path) -> np.ndarray:
    """`(slices, rows, columns, time points × colours)`. Each file is decoded once."""
    first = stack[0][0]
    size = len(stack) * len(stack[0]) * math.prod(first.shape) * first.header.SamplesPerPixel
    require_memory(8 * size, f"Reading {path.name}", "Put fewer slices in the folder.")
    by_file = defaultdict(list)
    for frame in (frame for moments in stack for frame in moments):
        by_file[frame.path].append(frame)
    planes: dict[Frame, np.ndarray] = {}
    for file, frames in by_file.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                stored = read_pixels(file)
        except (ValueError, RuntimeError, AttributeError) as error:
            raise ValueError(f"{file.name}: {error}") from error
        planes |= {frame: rescaled(frame, stored) for frame in frames}
    return np.stack([np.dstack([planes[frame] for frame in moments]) for moments in stack])


def _names_patient(path: Path, frame: Frame) -> bool:
    """Exports often name folders after the patient; such a path must stay out of saved runs."""
    place = "".join(re.findall(r"[^\W_]", str(path).casefold()))
    words = set(re.findall(r"[^\W_]+", str(path).casefold()))
    with warnings.catch_warnings(action="ignore"):
        values = " ".join(str(frame.header.get(keyword) or "") for keyword in _IDENTIFIERS)
    parts = re.findall(r"[^\W_]+", values.casefold())
    return any(part in (place if len(part) > 3 else words) for part in parts if len(part) > 1)
