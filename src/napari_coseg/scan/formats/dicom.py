"""DICOM files and folders, through pydicom: a series as a volume."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import Request, dicom_files, dicom_seg
from napari_coseg.scan.formats.dicom_frames import (
    Frame,
    read_frames,
    read_header,
    read_pixels,
    rescaled,
)
from napari_coseg.scan.formats.dicom_series import Found, by_position, find_series
from napari_coseg.scan.formats.patient import LPS_TO_RAS, squared
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.grid import Grid, Header, Uneven
from napari_coseg.scan.scan import Origin, Scan

_EVEN = 0.1  # of the mean gap: positions are often rounded


def list_series(path: Path) -> list[Series]:
    return _listed(find_series(path))


def count_values(path: Path) -> int:
    files = list(dicom_files(path))
    frames = next(filter(None, (read_frames(file, read_header(file)) for file in files)))
    return len(files) * len(frames) * math.prod(frames[0].shape)


def _listed(found: list[Found]) -> list[Series]:
    with warnings.catch_warnings(action="ignore"):
        return [Series(number, str(each)) for number, each in enumerate(found, 1)]


def read(path: Path, request: Request) -> list[Scan]:
    found = find_series(path)
    series = found[choose_series(_listed(found), request.series, path)]
    if series.fault:
        raise series.fault
    if dicom_seg.is_segmentation(series.header):
        grid = dicom_seg.own_grid(series.frames)
        labels = dicom_seg.read_labels(series.frames[0].path, grid)
        return [Scan.on(grid, labels, origin=Origin(dicom=True))]
    first, stack = series.frames[0], _in_order(series.frames, path)
    step, places = _slice_places([moments[0] for moments in stack], path)
    data = _values(stack, path)

    affine = np.eye(4)
    affine[:3, :3] = np.c_[step, first.plane.T * (first.spacing or 1.0)]
    if first.position is not None:
        affine[:3, 3] = stack[0][0].position
    spacing: tuple[float, ...] = (float(np.linalg.norm(step)), *(first.spacing or (1.0, 1.0)))
    if len(data) == 1:
        data, affine, spacing = data[0], affine[:, [1, 2, 0, 3]], spacing[1:]
    affine = LPS_TO_RAS @ affine
    header = Header(
        columns_first=True,
        unplaced=first.position is None or not first.placed,
        oriented=first.axes is not None,
        aliases=(squared(affine, 0 if len(spacing) == 3 else 2),),
    )
    uneven, notes = _unevenness(places, step)
    unit, single = "mm" if first.spacing else "px", data.shape[-1] == 1
    scan = Scan.on(
        Grid(data.shape[:-1], spacing, affine, unit, uneven, header=header),
        data[..., 0] if single else data,
        None if single else -1,
        metadata={"time_points": len(stack[0])},
        rgb=data.shape[-1] > len(stack[0]),
        notes=notes,
        origin=Origin(dicom=True),
    )
    return [scan]


def source_frames(path: Path, series: int | None) -> list[Frame]:
    """The frame of each slice of the scan that `read` gives, at its first time point."""
    found = find_series(path)
    frames = found[choose_series(_listed(found), series, path)].frames
    return [moments[0] for moments in _in_order(frames, path)]


def _in_order(frames: list[Frame], path: Path) -> list[list[Frame]]:
    """For each slice position along the normal, its frames in order of time."""
    groups = by_position(sorted(frames, key=lambda frame: frame.moment))
    if frames[0].position is None and not frames[0].is_cine:
        return [[frame] for frame in groups[0]]
    if len({len(group) for group in groups}) > 1:
        raise InputError(
            f"{path.name} has {max(map(len, groups))} images at some slice positions and "
            f"{min(map(len, groups))} at others. Files are missing, or two acquisitions are mixed; "
            "put one complete acquisition in a folder of its own."
        )
    stack = [sorted(group, key=lambda frame: frame.moment) for group in groups]
    if len(stack) > 1 and any(len({each.moment for each in group}) < len(group) for group in stack):
        raise InputError(
            f"{path.name} has several images at each slice position, and nothing says which belong "
            "together. Put one acquisition in a folder of its own."
        )
    # A multi-frame file keeps its direction, so that masks have its frames' numbers.
    return stack[::-1] if stack[0][0].number > stack[-1][0].number else stack


def _slice_places(slices: list[Frame], path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The mean step from slice to slice, and how many of those each slice lies from the first.

    The step follows the positions, not the normal, so gantry tilt becomes a shear of the affine.
    """
    first, count = slices[0], len(slices)
    if first.position is None or count == 1:
        return first.normal * first.thickness, np.arange(count)
    offsets = np.array([frame.position for frame in slices]) - first.position
    shares = offsets @ first.normal / (offsets[-1] @ first.normal)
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
    size = (
        len(stack)
        * len(stack[0])
        * math.prod(first.shape)
        * (first.header.get("SamplesPerPixel") or 1)
    )
    require_memory(8 * size, f"Reading {path.name}", "Put fewer slices in the folder.")
    by_file = defaultdict(list)
    for frame in (frame for moments in stack for frame in moments):
        by_file[frame.path].append(frame)
    planes: dict[Frame, np.ndarray] = {}
    for file, frames in by_file.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                stored = read_pixels(file)
        except (NotImplementedError, InputError):
            raise
        except (ValueError, RuntimeError, AttributeError) as error:
            raise ValueError(f"{file.name}: {error}") from error
        planes |= {frame: rescaled(frame, stored) for frame in frames}
    return np.stack([np.dstack([planes[frame] for frame in moments]) for moments in stack])
