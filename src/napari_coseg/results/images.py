"""How to get a run's images back: from their files or, where no file holds them, from copies."""

from __future__ import annotations

import glob
import hashlib
import io
import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from napari_coseg._base.errors import InputError
from napari_coseg.results.privacy import Location
from napari_coseg.scan.formats import dicom_files, is_zarr
from napari_coseg.scan.grid import View
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.read import checksum, read_again
from napari_coseg.scan.records import GridRecord, ViewRecord
from napari_coseg.scan.scan import FileOrigin, Scan
from napari_coseg.scan.views import lineage, view_scan, volume_around, with_spacing

INPUTS, PRIVATE_FILE = "run_inputs", "private_inputs.json"
NO_PRIVATE_FILE = (
    f"The scans cannot be found without {PRIVATE_FILE}, so only the masks are here. Put that file "
    "back beside run.json to see, measure or compute them again."
)


class ImageRecord(BaseModel):
    """Stacked `parts`, a `view` `of` an image, the `number`th private path, or a `copied` array."""

    spacing: tuple[float, ...]
    unit: str
    rgb: bool = False
    time_points: int = 1
    parts: list[ImageRecord] = []
    view: ViewRecord | None = None
    of: ImageRecord | None = None
    number: int | None = None
    file: FileOrigin | None = None
    copied: str = ""
    channel_axis: int | None = None
    channel_names: tuple[str, ...] = ()
    grid: GridRecord | None = None

    @property
    def sources(self) -> list[ImageRecord]:
        """The files and copies that it is made of, in order."""
        within = self.parts or filter(None, [self.of])
        return [source for each in within for source in each.sources] or [self]

    @property
    def numbers(self) -> list[int | None]:
        return [source.number for source in self.sources]


class UnreadRecord(BaseModel):
    """A reference that was given by its path, the `number`th private one."""

    number: int
    digests: list[str]

    @property
    def numbers(self) -> list[int | None]:
        return [self.number]


@dataclass
class ImageWriter:
    """Describes images, collecting their `paths` and, by relative name, their `copies`."""

    paths: list[Path] = field(default_factory=list)
    copies: dict[str, bytes] = field(default_factory=dict)

    def describe(self, scan: Scan, name: str, on_file: bool = False) -> ImageRecord:
        if is_blank(scan):
            raise InputError(NO_PRIVATE_FILE)
        record = ImageRecord(
            spacing=scan.spacing, unit=scan.unit, rgb=scan.rgb, time_points=scan.time_points
        )
        on_file, origin = on_file or is_on_file(scan), scan.origin
        if origin.parts and on_file:
            record.parts = [self.describe(part, name, True) for part in origin.parts]
        elif origin.parent and len(lineage(scan)) > 1 and (on_file or _needs_its_volume(scan)):
            record.view = ViewRecord.describe(scan.grid, origin.channel)
            record.of = self.describe(origin.parent, name, on_file)
        elif scan.path and on_file:
            record.number, record.file = self._number(scan.path), origin.file
        else:
            buffer = io.BytesIO()
            np.savez_compressed(buffer, data=scan.data)
            record.copied, record.channel_axis = f"{INPUTS}/private_{name}.npz", scan.channel_axis
            record.grid, record.channel_names = GridRecord.describe(scan.grid), scan.channel_names
            self.copies[record.copied] = buffer.getvalue()
        return record

    def reference(self, image: Scan | Path, name: str) -> ImageRecord | UnreadRecord:
        if isinstance(image, Scan):
            return self.describe(image, name)
        return UnreadRecord(number=self._number(image), digests=file_digests(image))

    def _number(self, path: Path) -> int:
        if path not in self.paths:
            self.paths.append(path)
        return self.paths.index(path)


@dataclass(frozen=True)
class ImageReader:
    """Rebuilds what `ImageWriter` described, for a result in `folder`."""

    folder: Path
    locations: list[Location]

    def rebuild(self, record: ImageRecord, name: str) -> Scan:
        if record.parts:
            scan = as_scan([self.rebuild(part, name) for part in record.parts])
        elif record.view and record.of:
            scan = record.view.of_scan(self.rebuild(record.of, name))
        elif record.grid:
            grid, data, names = record.grid.build(), self._copy(record), record.channel_names
            scan = Scan.on(grid, data, record.channel_axis, name=name, channel_names=names)
        else:
            scan = self._unchanged(record)
        scan = with_spacing(scan, record.spacing, record.unit)
        return replace(scan, rgb=record.rgb, metadata={"time_points": record.time_points})

    def reference(self, record: ImageRecord | UnreadRecord, name: str, check: bool) -> Scan | Path:
        """Without `check`, a reference that has gone does not keep a result from opening."""
        if isinstance(record, ImageRecord):
            return self.rebuild(record, name)
        location = self._location(record.number)
        found = [place for place in location.places(self.folder) if place.exists()]
        same = (place for place in found if not check or file_digests(place) == record.digests)
        if (path := next(same, None)) is None and check:
            raise _lost(location, found)
        return path or Path(location.path)

    def saved(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise InputError(
                f"The run needs {name} beside its run.json. Copy the whole result folder."
            )
        return self.folder / name

    def _location(self, number: int | None) -> Location:
        if number is None or number not in range(len(self.locations)):
            raise PathsWithheld(NO_PRIVATE_FILE)
        return self.locations[number]

    def _copy(self, record: ImageRecord) -> np.ndarray:
        if "private" in record.copied and not os.access(self.folder / record.copied, os.R_OK):
            raise PathsWithheld(f"The scan is in {record.copied}, which is missing. Put it back.")
        path = self.saved(record.copied)
        try:
            with np.load(path) as copy:
                return copy["data"]
        except (KeyError, ValueError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}). Copy it again.") from error

    def _unchanged(self, record: ImageRecord) -> Scan:
        location = self._location(record.number)
        found = [place for place in location.places(self.folder) if place.exists()]
        for place in found:
            if record.file and (scan := read_again(place, record.file)):
                return scan
        raise _lost(location, found)


class PathsWithheld(InputError):
    """A private file, with the inputs' paths or a copy of one, is not there."""


def _lost(location: Location, found: list[Path]) -> InputError:
    problem = "has changed since the run" if found else "is no longer there"
    return InputError(
        f"{location.path} {problem}. Put it back, or choose the images yourself and take only "
        "the options from run.json."
    )


def blank_scan(grid: GridRecord, name: str) -> Scan:
    """What stands in for a scan whose path is withheld: its grid, and no values."""
    built = grid.build()
    data = np.broadcast_to(np.uint8(0), built.shape)
    return Scan.on(built, data, name=name, notes=(NO_PRIVATE_FILE,))


def is_blank(scan: Scan) -> bool:
    return NO_PRIVATE_FILE in scan.notes


def is_on_file(scan: Scan) -> bool:
    """Whether files still give these very values."""
    origin = scan.origin
    if origin.parts:
        return all(map(is_on_file, origin.parts))
    if origin.parent and len(lineage(scan)) > 1:
        return is_on_file(origin.parent) and _has_parents_values(scan)
    if origin.file is None or scan.path is None:
        return False
    return isinstance(scan.data, np.ndarray) and origin.file.checksum == checksum(scan.data)


def _needs_its_volume(scan: Scan) -> bool:
    """A slice or box takes its automatic mask from the volume around it."""
    return bool(volume_around(scan)) and not scan.origin.parts and _has_parents_values(scan)


def _has_parents_values(scan: Scan) -> bool:
    way, parent = scan.grid.way, scan.origin.parent
    assert parent and isinstance(way, View)
    expected = view_scan(parent, way.index, way.axes, scan.origin.channel).channels
    return np.array_equal(expected, scan.channels, equal_nan=expected.dtype.kind == "f")


def _files_of(path: Path, strays: bool) -> list[Path]:
    """All the files that hold an image."""
    if path.is_dir() and not (strays or is_zarr(path)):
        return sorted(dicom_files(path))
    if path.is_dir():
        return [file for file in sorted(path.rglob("[!.]*")) if file.is_file()]
    if path.suffix.lower() in (".hdr", ".img", ".mhd", ".nhdr"):  # the values lie beside it
        return sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return [path]


def file_digests(path: Path, strays: bool = False) -> list[str]:
    """They change with an image's bytes, but not when it moves. None if it cannot be read.

    `strays` counts the other files in a DICOM folder too, as version 1 did.
    """
    try:
        stated = ((file, file.stat()) for file in _files_of(path, strays))
        return [_digest(file, status.st_size, status.st_mtime_ns) for file, status in stated]
    except (OSError, ValueError):  # reading the image will say what is wrong
        return []


@lru_cache(maxsize=2**16)
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
