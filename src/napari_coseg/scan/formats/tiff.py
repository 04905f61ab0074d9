"""Plain, ImageJ and OME TIFF, through tifffile."""

from __future__ import annotations

import io
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import Request
from napari_coseg.scan.formats.layout import Layout, Sizes
from napari_coseg.scan.formats.picture import as_shown
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.formats.tiff_colours import array_axes, interpreted
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.levels import fitting_level
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import METRES, unit_symbol

_LAZY_FROM = 2**29  # values
_MANY_CHANNELS = 8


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
        stored = file.series[0]
        return Layout.of(array_axes(stored), stored.shape, _sizes(file, 0))


def count_values(path: Path) -> int:
    with tifffile.TiffFile(path) as file:
        pyramids = ([level.shape for level in series.levels] for series in file.series)
        sizes = [math.prod(shapes[fitting_level(shapes)]) for shapes in pyramids]
        return sum(sizes) if _is_one_stack(file) else max(sizes)


def read(path: Path, request: Request) -> list[Scan]:
    with tifffile.TiffFile(path) as file:
        by_plane = request.series is None and _is_one_stack(file)
        wanted = request.series or 1 if by_plane or file.is_svs else request.series
        position = choose_series(_series(file), wanted, path)
        stored = file.series[position]
        _check_complete(file, stored)
        if stored.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise NotImplementedError(f"compression {int(stored.keyframe.compression)}")
        axes = stored.axes if request.literal else array_axes(stored, request.labels)
        if by_plane:
            require_memory(2 * stored.nbytes * len(file.series), f"Reading {path.name}")
            arrays, axes = [np.stack([each.asarray() for each in file.series])], "I" + axes
        else:
            arrays = _arrays(path, stored, position)
        levels = [interpreted(stored, data, axes, request) for data in arrays]
        full, axes, rgb, notes = levels[0]
        layout = Layout.of(axes, full.shape, _sizes(file, position))
        notes += _doubts(stored)
        names = [each.get("Name", "") for each in _ome(file, position).findall("{*}Channel")]
        scans = [replace(layout.scan(data, rgb, names), notes=notes) for data, *_ in levels]
        if axes in ("YX", "YXS") and len(scans) == 1 and not (request.literal or file.is_imagej):
            return [as_shown(scans[0], stored.keyframe.tags.valueof("Orientation"))]
    return [_centred(scan, scans[0]) for scan in scans]


def _is_one_stack(file: tifffile.TiffFile) -> bool:
    """A stack that was written plane by plane has a series for each."""
    kinds = {(each.kind, each.axes, each.shape, each.dtype) for each in file.series}
    alike = len(file.series) > 1 and len(kinds) == 1
    return alike and file.series[0].kind == "shaped" and file.series[0].axes in ("YX", "YXS")


def _arrays(path: Path, stored: Any, position: int) -> list[Any]:
    if len(stored.levels) == 1 and stored.size < _LAZY_FROM:
        require_memory(stored.nbytes, f"Reading {path.name}")
        return [stored.asarray()]
    import dask.array as da

    return [
        da.from_zarr(tifffile.imread(path, aszarr=True, series=position, level=level))
        for level in range(len(stored.levels))
    ]


def _centred(level: Scan, full: Scan) -> Scan:
    """A coarse pixel lies at the middle of those that it stands for."""
    if level is full:
        return full
    world = level.grid.to_world
    world[: level.ndim, 3] = np.subtract(level.spacing, full.spacing) / 2
    return replace(level, grid=replace(level.grid, world=world))


def _doubts(stored: Any) -> tuple[str, ...]:
    """Unless told otherwise, tifffile calls the planes of an ImageJ or OME stack channels."""
    guessed = stored.axes == "CYX" and stored.keyframe.software == "tifffile.py"
    if not guessed or stored.shape[0] < _MANY_CHANNELS:
        return ()
    return (
        f"Its {stored.shape[0]} planes are read as channels, as the file says. If they are slices, "
        "save it with metadata={'axes': 'ZYX'}.",
    )


def _check_complete(file: tifffile.TiffFile, stored: Any) -> None:
    """tifffile reads what is left of a truncated stack, with only a line in its log."""
    promised = (file.imagej_metadata or {}).get("images", 1)
    held = sum(series.size for series in file.series) // math.prod(stored.keyframe.shape)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = file.filehandle.read(file.tiff.offsetsize)  # zeros end the chain of pages
    chain_ends = following == bytes(file.tiff.offsetsize) or file.is_scanimage
    if held < promised or not chain_ends:
        raise ValueError("some of its planes are missing")
    if file.is_ome and any(page is None for page in stored):
        raise InputError(
            f"{file.filename} lists planes that it does not hold. Keep it with the other files of "
            "its set, under their first names, or export it as one file."
        )
    first = file.pages.first
    file.filehandle.seek(first.offset)
    (tags,) = struct.unpack(file.tiff.tagnoformat, file.filehandle.read(file.tiff.tagnosize))
    if len(first.tags) < tags and not first.description:  # OME keeps its axes and sizes last
        raise ValueError("its description is missing")


def _sizes(file: tifffile.TiffFile, position: int) -> Sizes:
    page = file.series[position].keyframe
    if file.is_svs and (
        size := tifffile.tifffile.svs_description_metadata(page.description).get("MPP")
    ):
        return dict.fromkeys("XY", (float(size), "µm"))
    return _ome_sizes(_ome(file, position)) if file.is_ome else _tag_sizes(file, page)


def _ome(file: tifffile.TiffFile, position: int) -> ElementTree.Element:
    images = ElementTree.fromstring(file.ome_metadata or "<none/>").findall(".//{*}Pixels")
    return images[position] if position < len(images) else ElementTree.Element("Pixels")


def _ome_sizes(pixels: ElementTree.Element) -> Sizes:
    return {
        axis: (size, unit_symbol(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
        for axis in "XYZ"
        if (size := float(pixels.get(f"PhysicalSize{axis}", 0))) > 0
    }


def _tag_sizes(file: tifffile.TiffFile, page: Any) -> Sizes:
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
