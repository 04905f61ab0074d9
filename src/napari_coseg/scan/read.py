"""Files and folders as scans."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg.scan import formats
from napari_coseg.scan.formats import Request
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.levels import choose_level, fits
from napari_coseg.scan.scan import FileOrigin, Scan

_HEADERS = (".hdr", ".HDR", ".hdr.gz")


def read_scan(
    path: str | os.PathLike[str],
    series: int | None = None,
    *,
    level: int | None = None,
    palette: bool = True,
) -> Scan:
    """Read a medical scan, a microscope's image or a picture.

    Parameters
    ----------
    path
        NIfTI, Analyze, MGH, DICOM (a file or a folder), NRRD, MHA, TIFF, OME-Zarr, PNG, JPEG or
        BMP; with the `microscopy` extra also CZI, ND2 or LIF.
    series
        Which image of a file or folder that holds several, from 1. See `list_series`.
    level
        The level of a pyramid; 0 is full resolution. By default the finest that fits in memory.
    palette
        False gives a paletted picture's numbers rather than its colours, as labels need.

    Returns
    -------
    Scan
        Values keep their stored type unless rescaling needs another. Axes keep their library's
        order: (i, j, k) for NIfTI, else (slice, row, column). A time series has its time points on
        `channel_axis`, and their number in `metadata["time_points"]`. Zarr and images too large
        to compare come as Dask arrays, of which `as_scan` loads what is wanted.

    Examples
    --------
    >>> import tifffile
    >>> _ = tifffile.imwrite("cells.tif", np.ones((5, 6), "uint8"))
    >>> read_scan("cells.tif").shape
    (5, 6)
    """
    return _read(_existing(path), Request(series, labels=not palette), level)


def read_again(path: str | os.PathLike[str], origin: FileOrigin) -> Scan | None:
    """The scan that once came from this file, or None if its values have changed since."""
    found = _existing(path)
    numbers: list[int | None] = [origin.series]
    if formats.kind_of(found) == "dicom":  # where files that were added shift the numbers
        numbers += [each.number for each in list_series(found) if each.number != origin.series]
    failure = None
    for series in numbers:
        try:
            request = Request(series, literal=origin.literal)
            scan = loaded(_read(found, request, origin.level or 0))
        except InputError as error:
            failure = failure or error
            continue
        if checksum(scan.data) == origin.checksum:
            return scan
    if failure and len(numbers) == 1:
        raise failure
    return None


def read_for_box(path: str | os.PathLike[str], level: int | None) -> Scan:
    """As `read_scan`, but whatever can be read in parts stays lazy."""
    return _read(_existing(path), Request(), level, lazily=True)


def _read(path: Path, request: Request, level: int | None, lazily: bool = False) -> Scan:
    levels = read_levels(path, request)
    number, scan = choose_level(levels, level)
    stays_lazy = not isinstance(scan.data, np.ndarray) and (
        lazily or path.is_dir() or not fits(scan.shape)
    )
    file = FileOrigin(request.series, 0, number if len(levels) > 1 else None, request.literal)
    if isinstance(scan.data, np.ndarray):
        file = replace(file, checksum=checksum(scan.data))
    scan = replace(scan, origin=replace(scan.origin, file=file))
    return scan if stays_lazy else loaded(scan)


def read_levels(path: Path, request: Request) -> list[Scan]:
    """Each level of a pyramid, lazily and from the finest. Other images have one."""
    with _explaining(path):
        module = _module(path)
        if not hasattr(module, "list_series"):
            choose_series([Series(1, path.name)], request.series, path)
        levels = module.read(path, request)
    return [replace(scan, name=formats.stem(path), path=path) for scan in levels]


def read_segments(path: Path, scan: Scan) -> np.ndarray | None:
    """A DICOM SEG file's labels on the scan's grid, or None for any other file."""
    if not (path.is_file() and scan.grid.is_placed):
        return None
    with _explaining(path):
        if not formats.is_dicom(path):
            return None
        from napari_coseg.scan.formats import dicom_frames, dicom_seg

        if not dicom_seg.is_segmentation(dicom_frames.read_header(path)):
            return None
        return scan.grid.take(dicom_seg.read_labels(path, scan.grid.source))


def loaded(scan: Scan) -> Scan:
    """With its data in memory. A lazy file gets its checksum now."""
    if isinstance(scan.data, np.ndarray):
        return scan
    size = math.prod(scan.data.shape) * scan.data.dtype.itemsize
    require_memory(2 * size, f"Loading {scan.name}")
    with _explaining(scan.path) if scan.path else nullcontext():
        data = np.ascontiguousarray(scan.data)
    file = scan.origin.file and replace(scan.origin.file, checksum=checksum(data))
    return replace(scan, data=data, origin=replace(scan.origin, file=file))


def list_series(path: str | os.PathLike[str]) -> list[Series]:
    """List the images in a file or a DICOM folder.

    Parameters
    ----------
    path
        As for `read_scan`.

    Returns
    -------
    list of Series
        Each has the `number` that `read_scan` takes, and a `description`. Most formats hold one.

    Examples
    --------
    >>> import tifffile
    >>> _ = tifffile.imwrite("cells.tif", np.ones((5, 6), "uint8"))
    >>> print(*list_series("cells.tif"))
    1: YX 5×6
    """
    path = _existing(path)
    with _explaining(path):
        module = _module(path)
        return (
            module.list_series(path) if hasattr(module, "list_series") else [Series(1, path.name)]
        )


def scans_in(folder: str | os.PathLike[str]) -> list[Path]:
    """The scans in a folder, by name: its image files, and its subfolders of DICOM or Zarr.

    A folder that is Zarr, or has DICOM files of its own, is itself one scan.
    """
    found = _existing(folder)
    if not found.is_dir() or formats.is_zarr(found):
        return [found]
    scans = list(filter(is_scan, sorted(found.iterdir())))
    if any(each.is_file() and formats.is_dicom(each) for each in scans):
        return [found]
    if not scans:
        raise InputError(f"{found.name} holds no scans. Choose a folder of images or DICOM series.")
    return scans


def is_scan(entry: Path) -> bool:
    """Whether a folder's entry is something to give to `read_scan`."""
    if entry.name.startswith("."):
        return False
    if entry.is_dir():
        return formats.is_zarr(entry) or any(formats.dicom_files(entry))
    if formats.has_suffix(entry, (".img", ".img.gz")):  # its .hdr stands for both
        return not any(entry.with_name(formats.stem(entry) + end).exists() for end in _HEADERS)
    return formats.has_suffix(entry, formats.SUFFIXES) or any(formats.dicom_files(entry))


def count_values(path: str | os.PathLike[str]) -> int:
    """About how many values `as_scan` would load, from headers alone; 0 if it cannot tell."""
    try:
        found = _existing(path)
        with _explaining(found):
            if hasattr(module := _module(found), "count_values"):
                return module.count_values(found)
        return choose_level(read_levels(found, Request(1)), None)[1].data.size
    except InputError:
        return 0


def checksum(data: Any) -> int:
    """Tells whether values have changed since they were read."""
    return zlib.crc32(data.ravel(order="K").view(np.uint8).data)


def _existing(path: str | os.PathLike[str]) -> Path:
    found = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 - links keep their name
    if not os.fspath(path) or not os.path.exists(found):  # noqa: PTH110 - never raises
        raise InputError(f"There is no file or folder {os.fspath(path)!r}. Check the path.")
    return found.parent if found.name.upper() in formats.FOLDER_INDEXES else found


def _module(path: Path) -> ModuleType:
    if (kind := formats.kind_of(path)) is None:
        raise InputError(
            f"{path.name} is in no format that can be read. "
            "Give NIfTI, DICOM, NRRD, MHA, TIFF, OME-Zarr, CZI, ND2, LIF, PNG or JPEG."
        )
    return import_module(f"{formats.__name__}.{kind}")


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"{path.name} cannot be read: permission is denied.") from None
    except FileNotFoundError as error:
        other = Path(error.filename).name if error.filename else "another file"
        raise InputError(f"{path.name} needs {other} beside it. Copy them together.") from None
    except Exception as error:  # each library fails on damaged bytes in ways of its own
        cause = " ".join(str(error).replace(str(path), path.name).split()) or type(error).__name__
        if isinstance(error, NotImplementedError):
            raise InputError(
                f"{path.name} uses a part of its format that is not supported ({cause[:200]}). "
                "Convert it to NIfTI or plain TIFF."
            ) from error
        raise InputError(
            f"{path.name} cannot be read; it may be truncated or damaged ({cause[:200]}). "
            "Copy or export it again."
        ) from error
