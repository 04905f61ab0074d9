"""NRRD and MetaImage, through SimpleITK."""

from __future__ import annotations

import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from napari_coseg._base.memory import require_memory
from napari_coseg.scan.formats import Request, has_suffix, start_of
from napari_coseg.scan.formats.patient import LPS_TO_RAS, itk_default, squared
from napari_coseg.scan.grid import Grid, Header
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import factor, unit_symbol

_LONGEST_HEADER = 2**20
_FIELD = re.compile(rb"^([\w ]+?) *(?::(?!=)|=) *(.*?) *\r?$", re.MULTILINE)
_END = re.compile(rb"\r?\n\r?\n|(?<=ElementDataFile = LOCAL)")
_DATA_FILE = re.compile(rb"^(data ?file: *|ElementDataFile *= *)[^\r\n]*", re.MULTILINE)
_ANATOMICAL = re.compile(r"(right|left)-|(RAS|LAS|LPS)T?$", re.IGNORECASE)
_DIRECTIONS = {"transformmatrix", "orientation", "rotation"}
_SIZES = {"spacings", "spacedirections", "axismaxs", "elementspacing", "elementsize"}


def _fields(path: Path) -> dict[str, str]:
    """The header's own words. ITK drops units, and fills in a left and right for every file."""
    text = _END.split(start_of(path, _LONGEST_HEADER), maxsplit=1)[0]
    return {
        key.decode().replace(" ", "").lower(): value.decode(errors="surrogateescape")
        for key, value in _FIELD.findall(text)
    }


def _ascii_folder() -> tempfile.TemporaryDirectory[str]:
    """On Windows ITK fails on other paths, and the usual folder has the user's name in it."""
    places = tempfile.gettempdir(), os.environ.get("PUBLIC", ""), "/tmp"
    usable = (each for each in places if each.isascii() and os.access(each, os.W_OK))
    return tempfile.TemporaryDirectory(dir=next(usable, None))


@contextmanager
def _under_ascii_name(path: Path, fields: dict[str, str]) -> Iterator[Path]:
    """The file, or a copy of it and of the data file that it names."""
    named = fields.get("datafile") or fields.get("elementdatafile") or "LOCAL"
    in_many = named.startswith("LIST") or re.search(r"%\d*d", named)
    data = None if named.upper() == "LOCAL" or in_many else path.parent / named
    if data:
        data.stat()  # a missing one is named, rather than called damaged
    if in_many or f"{path}{named}".isascii():
        yield path
        return
    with _ascii_folder() as folder:
        copy = Path(folder, f"image{path.suffix.lower()}")
        shutil.copyfile(data or path, copy.with_name("data.raw") if data else copy)
        if data:
            copy.write_bytes(_DATA_FILE.sub(rb"\1data.raw", path.read_bytes()))
        yield copy


def count_values(path: Path) -> int:
    fields = _fields(path)
    sizes = f"{fields.get('sizes') or fields['dimsize']} {fields.get('elementnumberofchannels', 1)}"
    return math.prod(map(int, sizes.split()))


def read(path: Path, request: Request) -> list[Scan]:
    fields = _fields(path)
    require_memory(8 * count_values(path), f"Reading {path.name}")
    kind = "NrrdImageIO" if has_suffix(path, (".nrrd", ".nhdr")) else "MetaImageIO"
    with _under_ascii_name(path, fields) as readable:
        try:
            image = sitk.ReadImage(str(readable), imageIO=kind)
        except RuntimeError as error:  # its text begins with a path on ITK's build machine
            raise ValueError(str(error).strip().splitlines()[-1]) from None
    grid, times = _grid(image, fields), math.prod(image.GetSize()[3:])
    data = sitk.GetArrayFromImage(image).reshape(times, *grid.shape, -1)
    data = np.moveaxis(data, 0, -2).reshape(*grid.shape, -1)
    data, channel_axis = (data[..., 0], None) if data.shape[-1] == 1 else (data, -1)
    return [Scan.on(grid, data, channel_axis, metadata={"time_points": times})]


def _grid(image: sitk.Image, fields: dict[str, str]) -> Grid:
    stored = image.GetDimension()
    ndim = min(stored, 3)
    steps = np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing()
    as_in_itk = np.eye(4)
    as_in_itk[:ndim, :ndim] = steps[:ndim, :ndim][:, ::-1]
    as_in_itk[:ndim, 3] = image.GetOrigin()[:ndim]
    as_in_itk = LPS_TO_RAS @ as_in_itk
    units = re.findall(r'"([^"]+)"', fields.get("spaceunits") or fields.get("units", ""))
    to_mm = np.ones(4)
    for axis, unit in enumerate(units[:ndim]):
        to_mm[axis] = factor(unit_symbol(unit), "mm")
    affine = to_mm[:, np.newaxis] * as_in_itk
    placed = _ANATOMICAL.match(fields.get("space", "")) or _DIRECTIONS & fields.keys()
    aliases = as_in_itk, squared(affine, 0 if ndim == 3 else 2)
    return Grid(
        image.GetSize()[:ndim][::-1],
        tuple(np.linalg.norm(affine[:3, :ndim], axis=0).tolist()),
        affine,
        "mm" if _SIZES & fields.keys() else "px",
        header=Header(columns_first=True, unplaced=not placed, aliases=aliases),
    )


def encode(values: np.ndarray, grid: Grid, suffix: str, fields: Mapping[str, str] = {}) -> bytes:
    """An NRRD or MHA file of `values`, which lie on `grid`, with any channels last."""
    assert grid.affine is not None
    formless = grid.header.unplaced and grid.header.nifti
    steps = (LPS_TO_RAS @ (itk_default(grid.spacing, False) if formless else grid.affine))[:3]
    order = list(range(grid.ndim))[::-1]
    if grid.header.columns_first:
        steps = steps[:, [*order, *range(grid.ndim, 4)]]
    else:
        values = values.transpose(*order, *range(grid.ndim, values.ndim))
    values = values if grid.ndim == 3 else values[np.newaxis]
    image = sitk.GetImageFromArray(values, isVector=values.ndim > 3)
    spacing = np.linalg.norm(steps[:, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((steps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(steps[:, 3].tolist())
    for key, value in fields.items():
        image.SetMetaData(key, value)
    with _ascii_folder() as folder:
        path = Path(folder, f"image{suffix}")
        sitk.WriteImage(image, str(path), useCompression=True)
        return path.read_bytes()
