"""Files and DICOM folders as scans."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.scan import formats
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.scan import FileOrigin, Scan

_HEADERS = (".hdr", ".HDR", ".hdr.gz")
_MODULES = {
    "nifti": formats.NIFTI_SUFFIXES,
    "itk": formats.ITK_SUFFIXES,
    "tiff": formats.TIFF_SUFFIXES,
    "picture": formats.PICTURE_SUFFIXES,
}


def read_scan(
    path: str | os.PathLike[str], series: int | None = None, *, palette: bool = True
) -> Scan:
    """Read NIfTI, DICOM (a file or a folder), NRRD, MHA, TIFF, PNG or JPEG.

    Parameters
    ----------
    series
        Which image of a file or folder that holds several, from 1. See `list_series`.
    palette
        False gives a paletted picture's numbers rather than its colours, as labels need.

    Returns
    -------
    Scan
        Values keep their stored type unless rescaling needs another. Axes keep their library's
        order: (i, j, k) for NIfTI, else (slice, row, column). A time series has its time points on
        `channel_axis`, and their number in `metadata["time_points"]`.
    """
    path = _existing(path)
    kind = _kind(path)
    with _explaining(path):
        if kind in ("tiff", "dicom"):
            scan = _module(kind).read(path, series)
        else:
            choose_series([Series(1, path.name)], series, path)
            scan = _module(kind).read(path, *([palette] if kind == "picture" else []))
    origin = replace(scan.origin, file=FileOrigin(series, checksum(scan.data)))
    return replace(scan, name=formats.stem(path), path=path, origin=origin)


def list_series(path: str | os.PathLike[str]) -> list[Series]:
    """The images in a DICOM folder or a TIFF file. Other files hold one."""
    path = _existing(path)
    if (kind := _kind(path)) not in ("tiff", "dicom"):
        return [Series(1, path.name)]
    with _explaining(path):
        return _module(kind).list_series(path)


def scans_in(folder: str | os.PathLike[str]) -> list[Path]:
    """The scans in a folder, by name: its image files, and its subfolders of DICOM.

    A folder that has DICOM files of its own is itself one scan.
    """
    found = _existing(folder)
    entries = sorted(found.iterdir()) if found.is_dir() else []
    scans = list(filter(is_scan, entries))
    if not found.is_dir() or any(each.is_file() and formats.is_dicom(each) for each in scans):
        return [found]
    if not scans:
        raise InputError(f"{found.name} holds no scans. Choose a folder of images or DICOM series.")
    return scans


def is_scan(entry: Path) -> bool:
    """Whether a folder's entry is something to give to `read_scan`."""
    if entry.name.startswith("."):
        return False
    if entry.is_dir():
        return any(formats.dicom_files(entry))
    if formats.has_suffix(entry, (".img", ".img.gz")):  # its .hdr stands for both
        return not any(entry.with_name(formats.stem(entry) + end).exists() for end in _HEADERS)
    return formats.has_suffix(entry, formats.SUFFIXES) or any(formats.dicom_files(entry))


def count_values(path: str | os.PathLike[str]) -> int:
    """About how many values `read_scan` would load, from headers alone; 0 if it cannot tell."""
    try:
        found = _existing(path)
        kind = _kind(found)
        with _explaining(found):
            return _module(kind).count_values(found)
    except InputError:
        return 0


def checksum(data: np.ndarray) -> int:
    """Tells whether values have changed since they were read."""
    return zlib.crc32(data.ravel(order="K").view(np.uint8).data)


def _existing(path: str | os.PathLike[str]) -> Path:
    found = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 - links keep their name
    if not os.fspath(path) or not os.path.exists(found):  # noqa: PTH110 - never raises
        raise InputError(f"There is no file or folder {os.fspath(path)!r}. Check the path.")
    return found.parent if found.name.upper() in ("DICOMDIR", "DIRFILE") else found


def _kind(path: Path) -> str:
    with _explaining(path):
        if path.is_dir() or formats.is_dicom(path):
            return "dicom"
    for kind, suffixes in _MODULES.items():
        if formats.has_suffix(path, suffixes):
            return kind
    raise InputError(
        f"{path.name} is in no format that can be read. "
        "Give NIfTI, DICOM, NRRD, MHA, TIFF, PNG or JPEG."
    )


def _module(kind: str) -> ModuleType:
    return import_module(f"{formats.__name__}.{kind}")


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"{path.name} cannot be read: permission is denied.") from None
    except Exception as error:  # each library fails on damaged bytes in ways of its own
        cause = " ".join(str(error).replace(str(path), path.name).split()) or type(error).__name__
        raise InputError(
            f"{path.name} cannot be read; it may be truncated or damaged ({cause[:200]}). "
            "Copy or export it again."
        ) from error
