"""Reoriented, cropped or sliced views of a scan, and the way back to the grid of its file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.scan.grid import Grid, Header, Index, View
from napari_coseg.scan.scan import Origin, Scan
from napari_coseg.scan.units import factor

RAS_TO_DISPLAY = np.array([[0.0, 0, -1], [0, -1, 0], [-1, 0, 0]])  # inferior, posterior, left

_LARGEST_VOLUME = 2**27  # values; a slice of anything larger stands by itself


def view_scan(
    scan: Scan,
    index: Index = (),
    axes: Sequence[int] | None = None,
    channel: int | slice | None = None,
) -> Scan:
    """Part of a scan that remembers where it came from, so that its masks save on the file's grid.

    Parameters
    ----------
    scan
        What to take a part of. See `as_scan`.
    index
        A slice for each spatial axis, or an integer to drop that axis.
    axes
        The order to put the spatial axes in, before `index` applies.
    channel
        The channel or channels to keep.

    Returns
    -------
    Scan
        It shares the memory of `scan`.

    Examples
    --------
    >>> view_scan(Scan(np.zeros((4, 5, 6))), (2, slice(1, 4))).shape
    (3, 6)
    """
    grid = scan.grid.view(index, axes)
    assert isinstance(grid.way, View)
    origin = Origin(parent=scan, channel=channel, dicom=scan.origin.dicom)
    data, channel_axis = _view_data(scan, grid.way, channel)
    names = (
        scan.channel_names
        and np.ravel(scan.channel_names[slice(None) if channel is None else channel]).tolist()
    )
    return _moved(
        scan, grid, data=data, channel_axis=channel_axis, channel_names=tuple(names), origin=origin
    )


def _moved(scan: Scan, grid: Grid, **changes: Any) -> Scan:
    return replace(
        scan, spacing=grid.spacing, affine=grid.affine, unit=grid.unit, grid=grid, **changes
    )


def _view_data(scan: Scan, view: View, channel: int | slice | None) -> tuple[Any, int | None]:
    """Indexes before it transposes, so that a lazy array loads only what is wanted."""
    spatial = [axis for axis in range(scan.data.ndim) if axis != scan.channel_axis]
    picks = {spatial[axis]: item for axis, item in zip(view.axes, view.index)}
    if scan.channel_axis is not None:
        picks[scan.channel_axis] = slice(None) if channel is None else channel
    kept = [axis for axis, item in picks.items() if isinstance(item, slice)]
    data = scan.data[tuple(picks[axis] for axis in range(scan.data.ndim))]
    data = np.transpose(data, [sorted(kept).index(axis) for axis in kept])
    return data, -1 if scan.channel_axis in kept else None


def lineage(scan: Scan) -> list[Scan]:
    """The scan, what it is a view of, and so on back to its source."""
    parent = scan.origin.parent
    return [scan] if parent is None or scan.grid.way is None else [scan, *lineage(parent)]


def volume_around(scan: Scan) -> Scan | None:
    """The medical volume that the scan is a slice or box of, if its values are at hand."""
    pixels = np.prod(scan.shape)
    volume = next((each for each in lineage(scan) if np.prod(each.shape) > pixels), None)
    if volume is None or volume.affine is None or volume.ndim != 3:
        return None
    held = isinstance(volume.data, np.ndarray) and any(volume.data.strides)  # not a bare grid
    return volume if held and volume.data.size <= _LARGEST_VOLUME else None


def upright(scan: Scan) -> Scan:
    """With axes that run towards inferior, posterior and left, if the scan has an affine."""
    if scan.affine is None:
        return scan
    from nibabel.orientations import io_orientation

    display = np.eye(4)
    display[:3] = RAS_TO_DISPLAY @ scan.affine[:3]
    towards = io_orientation(display)[: scan.ndim]
    axes = np.argsort(towards[:, 0])
    return view_scan(
        scan, tuple(slice(None, None, int(towards[a, 1])) for a in axes), axes.tolist()
    )


def directions(scan: Scan) -> tuple[str, ...]:
    """Where each axis of a medical scan runs, such as ("S→I", "A→P", "R→L"); else ()."""
    if not scan.grid.is_oriented:
        return ()
    from nibabel.orientations import aff2axcodes

    names = (("R→L", "L→R"), ("A→P", "P→A"), ("S→I", "I→S"))
    return tuple(aff2axcodes(scan.affine, names)[: scan.ndim])


def with_affine(grid: Grid) -> Grid:
    """A grid that has no affine gets the one with which it would reopen as it is shown."""
    if grid.affine is not None:
        return grid
    world = grid.to_world if grid.ndim == 3 else grid.to_world[[2, 0, 1, 3]]
    affine = np.eye(4)
    affine[:3] = RAS_TO_DISPLAY.T @ world[:3] * factor(grid.unit, "mm")
    return replace(grid, affine=affine, header=Header(columns_first=True))


def with_spacing(scan: Scan, spacing: Sequence[float] | float, unit: str | None = None) -> Scan:
    """The scan with another pixel size. Its masks still save with the geometry of its file."""
    try:
        sizes = np.broadcast_to(np.asarray(spacing, float), scan.ndim)
    except (TypeError, ValueError):
        sizes = np.array([np.nan])
    if not (np.isfinite(sizes).all() and (sizes > 0).all()):
        raise InputError(
            f"The spacing of {scan.name} is {spacing}, but it needs {scan.ndim} positive numbers, "
            "one for each spatial axis."
        )
    unit = unit or scan.unit
    if np.allclose(sizes, scan.spacing, rtol=1e-6, atol=0) and unit == scan.unit:
        return scan
    scan = scan if scan.affine is None else view_scan(scan)  # the file's own affine is kept
    grid = scan.grid.respaced(sizes.tolist(), unit)
    return _moved(scan, grid, origin=replace(scan.origin, respaced=True))


def at_time(scan: Scan, time: int | None) -> Scan:
    """One time point of a series, counted from 0."""
    count = scan.time_points
    if count == 1 and not time:
        return scan
    check_time(scan.name, time, count)
    assert time is not None
    width = len(scan.channels) // count
    point = view_scan(scan, channel=time if width == 1 else slice(time * width, (time + 1) * width))
    return replace(point, metadata={}, origin=replace(point.origin, time=time))


def check_time(name: str, time: int | None, count: int) -> None:
    if time is None:
        raise InputError(
            f"{name} is a series of {count} time points. Choose one with --time1 or --time2, a "
            "table column of that name, or as_scan(image, time=N). If they are channels, give "
            "that axis as the channel axis."
        )
    if not 0 <= time < count:
        raise InputError(f"{name} has no time point {time}; choose from 0 to {count - 1}.")
