"""What each case of a cohort is made of, from a table, a folder of scans or a movie."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.cohort import bids, table
from napari_coseg.cohort.cases import CASE_FILE
from napari_coseg.cohort.table import COLUMNS, PATH_COLUMNS, Row
from napari_coseg.scan import formats
from napari_coseg.scan.read import is_scan, list_series, read_scan

_SAME_IN_EVERY_FRAME = ("image", "channels", "mask", "series", "spacing")


@dataclass(frozen=True)
class PairSpec:
    """One row.

    Attributes
    ----------
    id
        Empty until `with_ids`, unless the table gives it.
    cells
        The filled cells of our columns, with absolute paths.
    own, private
        The user's other columns: those for the summary, and those that must stay out of it.
    """

    id: str
    cells: dict[str, str]
    own: dict[str, str] = field(default_factory=dict)
    private: dict[str, str] = field(default_factory=dict)

    def paths(self, *columns: str) -> list[Path]:
        """A cell lists its files, one on a line."""
        cells = (self.cells[column] for column in columns if column in self.cells)
        return [Path(line) for cell in cells for line in cell.split("\n")]

    def whole_number(self, column: str) -> int | None:
        if column not in self.cells:
            return None
        if not (digits := re.fullmatch(r"(\d+)([.,]0*)?", self.cells[column])):
            raise InputError(f"{column} is {self.cells[column]!r}, but a whole number is needed.")
        return int(digits[1])

    def spacing(self, column: str) -> list[float] | None:
        """From "2 0.5 0.5", "2x0,5x0,5" or "(2, 0.5, 0.5)"."""
        if column not in self.cells:
            return None
        text = self.cells[column].strip("()[] ")
        commas_part = "." in text or ", " in text or not re.search(r"[\sx×*;|]|^0,\d+$", text)
        words = re.split(r"[\sx×*;|,]+" if commas_part else r"[\sx×*;|]+", text)
        try:
            if not re.fullmatch(r"[1-9]\d*,\d+", text):  # 1,5 may be one size or two
                return [float(word.replace(",", ".")) for word in words]
        except ValueError:
            pass
        raise InputError(
            f"{column} is {self.cells[column]!r}. Give the pixel size along each axis with "
            "spaces between and no unit, such as 2 0.5 0.5."
        )


def read_pairs(
    source: Any, reference: Any = None, pattern: str | None = None, output: Path | None = None
) -> list[PairSpec]:
    """The rows of a table or of mappings, the scans of a folder or BIDS dataset, or one image.

    `reference` is image 2 wherever none is named. `pattern` picks a folder's scans, among which
    earlier results in `output` do not count.
    """
    base, titled = Path.cwd(), True
    if not isinstance(source, str | os.PathLike):
        if hasattr(source, "to_dict"):
            source = source.astype(object).where(source.notna(), "").to_dict("records")
        rows = [table.named_cells(each.items(), f"Row {n}") for n, each in enumerate(source, 1)]
    elif bids.is_dataset(path := Path(source).expanduser()) and not pattern:
        rows, titled = bids.dataset_rows(path.absolute()), False
    elif path.is_dir() and formats.is_zarr(path):
        rows = _image_rows(path, lone=True)
    elif path.is_dir():
        scans = _scans(path, reference, pattern, output)
        rows = [row for scan in scans for row in _image_rows(scan, lone=len(scans) == 1)]
    elif formats.has_suffix(path, formats.SUFFIXES):
        rows = [{"image1": str(path)}]
    else:
        rows, base = table.read_table(path), path.absolute().parent
    if not (rows := [row for row in rows if any(map(row.get, COLUMNS))]):
        raise InputError("The cohort has no pairs. List one pair in each row below the header.")
    if titled:  # by whoever runs the batch
        table.check_titles(rows, reference is not None)
    filled = {title for row in rows for title in row if row[title] or "untitled" not in title}
    withheld = {title for row in rows for title in row if _is_private(title, row, base)}
    pairs = []
    for row in rows:
        cells = {k: v for k, v in row.items() if v and k in COLUMNS}
        cells |= {k: _resolved(v, base) for k, v in cells.items() if k in PATH_COLUMNS}
        if reference is not None:
            cells.setdefault("image2", _resolved(os.fspath(reference), Path.cwd()))
        own = {k: v for k, v in row.items() if k in filled and k not in COLUMNS}
        private = {title: own.pop(title) for title in list(own) if title in withheld}
        pairs.append(PairSpec(cells.pop("id", ""), cells, own, private))
    return pairs


def _image_rows(path: Path, lone: bool) -> list[Row]:
    """An image's row or, for an OME-Zarr plate, one for each field, named by its well: B03_0."""
    with suppress(InputError):  # its case will fail, and say why
        series = list_series(path) if path.is_dir() and formats.is_zarr(path) else []
        fields = [each.description.split("/") for each in series]
        if fields and all(len(each) == 3 for each in fields):
            plate = "" if lone else f"{formats.stem(path)}_"
            return [
                {"id": f"{plate}{row}{column}_{field}", "well": row + column, "field": field}
                | {"image1": str(path / row / column / field)}
                for row, column, field in fields
            ]
    return [{"image1": str(path)}]


def _is_private(title: str, row: Row, base: Path) -> bool:
    """A lone word may be a group that has a folder too, so it is a path only as the row's input."""
    cell, text = row[title], row[title].replace("\\", "/")
    is_input = bool(cell) and cell in map(row.get, PATH_COLUMNS)
    is_folder = "/" in text.strip("/") and os.path.lexists(base / text)
    return "private" in title.casefold() or table.holds_path(cell) or is_input or is_folder


def _resolved(text: str, base: Path) -> str:
    """Relative to the table. Paths copied on Windows have quotes and backslashes."""
    if not os.path.lexists(base / text):
        if "|" in text:
            return "\n".join(_resolved(part.strip(), base) for part in text.split("|"))
        text = text.strip('"').replace("\\", "/")
    return os.path.normpath(base / os.path.expanduser(text))  # noqa: PTH111 - never raises


def _scans(folder: Path, reference: Any, pattern: str | None, output: Path | None) -> list[Path]:
    try:
        entries = sorted(folder.glob(pattern or "*"))
    except (ValueError, NotImplementedError):
        raise InputError(f"The pattern {pattern!r} must be relative to {folder}.") from None
    skipped = reference and Path(reference).expanduser().resolve()
    scans = [
        entry
        for entry in entries
        if entry.resolve() != skipped and not _is_result(entry, folder, output) and is_scan(entry)
    ]
    if not scans and not pattern and any(folder.glob("sub-*/")):
        raise InputError(
            f"{folder} looks like a BIDS dataset, but has no {bids.DESCRIPTION}. Add that file, "
            "or pick its scans with --pattern."
        )
    if not scans:
        raise InputError(
            f"{folder} holds no scans{f' that match {pattern}' if pattern else ''}. For scans in "
            "subfolders give a pattern, such as --pattern '*/flair.nii.gz'."
        )
    return scans


def _is_result(entry: Path, folder: Path, output: Path | None) -> bool:
    """Where the scans lie in the output itself, only its cases' folders are results."""
    if output is None or not entry.resolve().is_relative_to(output.resolve()):
        return False
    if not folder.resolve().is_relative_to(output.resolve()):
        return True
    return any((parent / CASE_FILE).exists() for parent in entry.parents[:2])


def each_frame(pair: PairSpec, lone: bool, consecutive: bool) -> Iterator[PairSpec]:
    """A case for each frame of a row's movie.

    Without an image 2 a frame stands `lone`, or else meets the first frame or, if `consecutive`,
    the one before it. An image 2 that is a movie too runs alongside, unless `time2` is given.
    """
    if "image1" not in pair.cells:
        raise InputError("A row names no image1. Name a movie in each.")
    counts = [_frame_count(pair, number) for number in (1, 2)]
    if counts[0] < 2:
        raise InputError(
            f"{pair.paths('image1')[0]} has no time axis, so it has no frames. Save the movie as "
            "an ImageJ or OME TIFF with its frames as time."
        )
    itself = "image2" not in pair.cells and not lone
    shared = {f"{k[:-1]}2": v for k, v in pair.cells.items() if k[:-1] in _SAME_IN_EVERY_FRAME}
    for frame in range(itself, counts[0]):
        cells = pair.cells | {"time1": str(frame)}
        if itself and consecutive:
            cells = shared | cells | {"time1": str(frame - 1), "time2": str(frame)}
        elif itself or counts[1] > 1:
            cells = (shared if itself else {}) | {"time2": str(0 if itself else frame)} | cells
        name, own = f"{pair.id}_t{frame:04}", {"frame": str(frame), **pair.own}
        yield replace(pair, id=name, cells=cells, own=own)


def _frame_count(pair: PairSpec, number: int) -> int:
    paths = pair.paths(f"image{number}")
    return read_scan(paths[0], pair.whole_number(f"series{number}")).time_points if paths else 0
