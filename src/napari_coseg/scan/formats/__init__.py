"""One module for each file format. Each imports its library, so load only the one needed.

Each has `read(path, request)`, which gives the image's levels, and may have `list_series(path)`
and `count_values(path)`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img", ".img.gz", ".mgz", ".mgh")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
TIFF_SUFFIXES = (".ome.tiff", ".ome.tif", ".tiff", ".tif", ".svs")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
FOLDER_INDEXES = ("DICOMDIR", "DIRFILE", "ZARR.JSON", ".ZATTRS")

_KINDS = {
    "nifti": NIFTI_SUFFIXES,
    "itk": ITK_SUFFIXES,
    "tiff": TIFF_SUFFIXES,
    "picture": PICTURE_SUFFIXES,
    "microscopes": (".czi", ".nd2", ".lif"),
}
SUFFIXES = (*sum(_KINDS.values(), ()), *DICOM_SUFFIXES, ".ome.zarr", ".zarr")

_TIFF_START = re.compile(rb"II[*+]\0|MM\0[*+]")
_PICTURE_START = re.compile(rb"\x89PNG|\xff\xd8\xff")
# Older scanners write no preamble: an early tag of group 0, 2 or 8, then a type or a short length.
_BARE_DICOM_START = re.compile(
    rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|[^\0]\0{3})"
    rb"|\0\x08\0[\0-\x18][A-Z]{2}"
    rb"|\0{4}\x04\0{3}.{4}\0\0[\x01\x10]",
    re.DOTALL,
)


class Request(NamedTuple):
    """How to read a file.

    Attributes
    ----------
    labels
        It holds label numbers, so a palette is ignored.
    literal
        Leave the numbers as stored, whatever the tags say of colours and rotation. Runs saved in
        format version 1 saw them so.
    """

    series: int | None = None
    labels: bool = False
    literal: bool = False


def has_suffix(path: str | os.PathLike[str], suffixes: tuple[str, ...]) -> bool:
    return os.fspath(path).lower().endswith(suffixes)


def stem(path: Path) -> str:
    """The name without its image suffix."""
    suffix = next((suffix for suffix in SUFFIXES if has_suffix(path, (suffix,))), "")
    return path.name[: len(path.name) - len(suffix)] or path.name


def kind_of(path: Path) -> str | None:
    """The name of the module that reads a file or folder."""
    if path.is_dir():
        return "ome_zarr" if is_zarr(path) else "dicom"
    if is_dicom(path):
        return "dicom"
    kind = next((kind for kind, suffixes in _KINDS.items() if has_suffix(path, suffixes)), None)
    if kind in ("tiff", "picture"):  # which people convert by renaming them
        start = start_of(path)
        if _TIFF_START.match(start):
            return "tiff"
        if _PICTURE_START.match(start):
            return "picture"
    return kind


def start_of(path: str | os.PathLike[str], count: int = 132) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(count)


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, which often has no suffix."""
    if has_suffix(path, DICOM_SUFFIXES) or (start := start_of(path))[128:] == b"DICM":
        return True
    return bool(_BARE_DICOM_START.match(start)) and not has_suffix(path, (*SUFFIXES, ".raw"))


def dicom_files(path: Path) -> Iterator[Path]:
    """The file itself, or the DICOM files anywhere in the folder."""
    if not path.is_dir():
        yield from [path] if path.is_file() and is_dicom(path) else []
    elif not is_zarr(path):
        for entry in sorted(path.glob("[!.]*")):
            yield from [] if entry.is_symlink() and entry.is_dir() else dicom_files(entry)
