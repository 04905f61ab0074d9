"""Plain, ImageJ and OME TIFF, through tifffile."""

from __future__ import annotations

import io
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import METRES, factor, unit_symbol

_ROLES = {"C": "C", "S": "C", "T": "T"}


@dataclass(frozen=True)
class Layout:
    """For each axis of the stored array, its role ("C", "T", or "" for space) and pixel size."""

    shape: tuple[int, ...]
    roles: tuple[str, ...]
    spacing: tuple[float, ...]
    unit: str


def list_series(path: Path) -> list[Series]:
    with tifffile.TiffFile(path) as file:
        return _series(file)


def _series(file: tifffile.TiffFile) -> list[Series]:
    return [
        Series(number, f"{series.axes} {shape_text(series.shape)}")
        for number, series in enumerate(file.series, 1)
    ]


def read_layout(path: Path) -> Layout:
    with tifffile.TiffFile(path) as file:
        return _layout(file, 0)


def count_values(path: Path) -> int:
    with tifffile.TiffFile(path) as file:
        return max(series.size for series in file.series)


def read(path: Path, series: int | None) -> Scan:
    with tifffile.TiffFile(path) as file:
        position = choose_series(_series(file), series, path)
        stored, layout = file.series[position], _layout(file, position)
        _check_complete(file, stored)
        require_memory(stored.nbytes, f"Reading {path.name}")
        data = stored.asarray()
        rgb = stored.axes.count("S") and "C" not in stored.axes and stored.keyframe.photometric != 1
    spatial, times, channels = (
        [axis for axis, role in enumerate(layout.roles) if role == kind] for kind in ("", "T", "C")
    )
    while len(spatial) > 3 and (unit_axes := [a for a in spatial if data.shape[a] == 1]):
        spatial.remove(unit_axes[0])
        times.append(unit_axes[0])
    if len(spatial) > 3:
        raise InputError(
            f"{path.name} is {shape_text(data.shape)} and does not say which axes are channels or "
            "time. Save it as an ImageJ or OME TIFF, or pass the array with its channel axis."
        )
    count, width = (math.prod(data.shape[axis] for axis in axes) for axes in (times, channels))
    channel_axis = next(iter(times + channels), None)
    if count * width == 1:
        data, channel_axis = data.reshape([data.shape[axis] for axis in spatial]), None
    elif len(times + channels) > 1 or rgb:
        data = data.transpose(spatial + times + channels)
        data, channel_axis = data.reshape(*data.shape[: len(spatial)], -1), -1
    metadata, rgb = {"time_points": count}, bool(rgb) and width in (3, 4)
    spacing = tuple(layout.spacing[axis] for axis in spatial)
    return Scan(data, spacing, channel_axis, unit=layout.unit, metadata=metadata, rgb=rgb)


def _check_complete(file: tifffile.TiffFile, stored: Any) -> None:
    """tifffile reads what is left of a truncated stack, with only a line in its log."""
    promised = (file.imagej_metadata or {}).get("images", 1)
    held = sum(series.size for series in file.series) // math.prod(stored.keyframe.shape)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = file.filehandle.read(file.tiff.offsetsize)  # zeros end the chain of pages
    chain_ends = following == bytes(file.tiff.offsetsize) or file.is_scanimage
    if held < promised or not chain_ends or (file.is_ome and any(p is None for p in stored)):
        raise ValueError("some of its planes are missing")
    first = file.pages.first
    file.filehandle.seek(first.offset)
    (tags,) = struct.unpack(file.tiff.tagnoformat, file.filehandle.read(file.tiff.tagnosize))
    if len(first.tags) < tags and not first.description:  # OME keeps its axes and sizes last
        raise ValueError("its description is missing")


def _layout(file: tifffile.TiffFile, position: int) -> Layout:
    stored = file.series[position]
    sizes = _ome_sizes(file, position) if file.is_ome else _tag_sizes(file, stored.keyframe)
    size_x, unit = sizes.get("X", (1.0, "px"))
    roles = tuple(_ROLES.get(axis, "") for axis in stored.axes)
    spacing = []
    for axis, role in zip(stored.axes, roles):
        size, own_unit = sizes.get(axis if axis in "XY" else "Z", (size_x, unit))
        spacing.append(1.0 if role else size * factor(own_unit, unit))
    if unit not in METRES:
        unit = "px"
    return Layout(tuple(stored.shape), roles, tuple(spacing), unit)


def _ome_sizes(file: tifffile.TiffFile, position: int) -> dict[str, tuple[float, str]]:
    images = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")
    pixels = images[position].attrib if position < len(images) else {}
    return {
        axis: (size, unit_symbol(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
        for axis in "XYZ"
        if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0
    }


def _tag_sizes(file: tifffile.TiffFile, page: Any) -> dict[str, tuple[float, str]]:
    """Dots per inch describe a printout, so only ImageJ's units and centimetres count."""
    imagej = file.imagej_metadata or {}
    if min(page.resolution) <= 0:
        return {}
    x, y = (1 / pixels for pixels in page.resolution)
    if "unit" in imagej and imagej["unit"] != "inch":
        sizes = {"X": x, "Y": y, "Z": abs(float(imagej.get("spacing", 1.0))) or 1.0}
        return {
            axis: (size, unit_symbol(imagej.get(f"{axis.lower()}unit", imagej["unit"])))
            for axis, size in sizes.items()
        }
    if page.resolutionunit == tifffile.RESUNIT.CENTIMETER and x < 0.005:
        return {"X": (x * 1e4, "µm"), "Y": (y * 1e4, "µm")}
    return {}


def encode(values: np.ndarray, grid: Grid, rgb: bool) -> bytes:
    """A calibrated TIFF of `values`, which lie on `grid`, with any channels last."""
    axes = "ZYX"[-grid.ndim :]
    if values.ndim > grid.ndim and rgb:
        axes += "S"
    elif values.ndim > grid.ndim:
        values, axes = np.moveaxis(values, -1, -3), axes.replace("YX", "CYX")
    sizes = dict(zip("XYZ", grid.spacing[::-1]))
    metadata: dict[str, Any] = {"axes": axes}
    imagej = values.dtype.char in ("B" if rgb else "BHf")  # the only types that ImageJ has
    if imagej:
        metadata["unit"] = {"µm": "um", "px": "pixel", "Å": "\\u00C5"}.get(grid.unit, grid.unit)
        metadata |= {"spacing": sizes["Z"]} if grid.ndim == 3 else {}
    elif grid.unit in METRES:
        for axis, size in sizes.items():
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": grid.unit}
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        values,
        imagej=imagej,
        ome=not imagej,
        photometric="rgb" if "S" in axes else "minisblack",
        resolution=(1 / sizes["X"], 1 / sizes["Y"]),
        resolutionunit="NONE",
        compression="zlib",
        metadata=metadata,
    )
    return buffer.getvalue()
