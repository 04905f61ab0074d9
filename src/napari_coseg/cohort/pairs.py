"""The pairs of a cohort, from a table or from a folder and one reference."""

from __future__ import annotations

import csv
import difflib
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.scan import formats

PATH_COLUMNS = ("image1", "image2", "mask1", "mask2", "seeds1", "seeds2")
NUMBER_COLUMNS = ("series1", "series2", "time1", "time2")
COLUMNS = ("id", *PATH_COLUMNS, *NUMBER_COLUMNS)

_ALIASES = {"masks1": "mask1", "masks2": "mask2", "seed1": "seeds1", "seed2": "seeds2"}


@dataclass(frozen=True)
class PairSpec:
    """One row: its id, and the filled cells by column, with absolute paths."""

    id: str
    cells: dict[str, str]

    def paths(self, column: str) -> list[str]:
        """An image's cell lists its channels, one on a line."""
        return self.cells[column].split("\n") if column in self.cells else []


def read_pairs(
    source: Any, reference: Any = None, pattern: str | None = None, output: Path | None = None
) -> list[PairSpec]:
    """The pairs of a CSV file, of a folder of scans, or of rows given as mappings.

    `reference` is image 2 wherever none is named. `pattern` picks a folder's scans, among which
    earlier results in `output` do not count.
    """
    base = Path.cwd()
    if not isinstance(source, str | os.PathLike):
        records = source.fillna("").to_dict("records") if hasattr(source, "to_dict") else source
        rows = [_row(record.items(), f"Row {n}") for n, record in enumerate(records, 1)]
    elif (path := Path(source).expanduser()).is_dir():
        rows = _folder_rows(path, reference, pattern, output)
    else:
        rows, base = _table_rows(path, needs_image2=reference is None), path.absolute().parent
    if not (rows := [row for row in rows if row]):
        raise InputError("The cohort has no pairs. List one pair in each row below the header.")
    for row in rows:
        row |= {name: _resolved(row[name], base) for name in PATH_COLUMNS if name in row}
        if reference is not None:
            row.setdefault("image2", _resolved(os.fspath(reference), Path.cwd()))
    ids = [row.pop("id", "") or fallback for row, fallback in zip(rows, _default_ids(rows))]
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(f"The id {repeated[0]!r} is on several rows. Give each pair its own.")
    return [PairSpec(name, row) for name, row in zip(ids, rows)]


def _column(title: Any) -> str:
    name = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(title)).casefold())
    return _ALIASES.get(name, name)


def _row(cells: Iterable[tuple[Any, Any]], where: str) -> dict[str, str]:
    row: dict[str, str] = {}
    for title, value in cells:
        name, text = _column(title), "" if value is None else str(value).strip()
        if name in COLUMNS and text and row.setdefault(name, text) != text:
            raise InputError(f"{where} has two values for {name}. Remove one of the columns.")
    return row


def _table_rows(path: Path, needs_image2: bool) -> list[dict[str, str]]:
    text = _table_text(path)
    needed = {"image1", "image2"} if needs_image2 else {"image1"}
    for delimiter in ",;\t|":  # the right one is that which reveals the header
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((row for row in reader if needed <= set(map(_column, row))), None)
            if header is not None:
                _check_spelling(header, path)
                lines = ((row, f"Line {reader.line_num} of {path.name}") for row in reader)
                return [_table_row(header, row, where) for row, where in lines]
        except csv.Error as error:
            raise InputError(
                f"Line {reader.line_num} of {path.name} is not CSV: {error}."
            ) from None
    raise InputError(
        f"{path.name} has no header with the column{'s' * needs_image2} "
        f"{' and '.join(sorted(needed))}. Add one; it may also have id, "
        f"{', '.join(PATH_COLUMNS[2:])}."
    )


def _check_spelling(header: list[str], path: Path) -> None:
    """Other columns are the user's own, but a misspelt mask must not be dropped in silence."""
    absent = [name for name in PATH_COLUMNS if name not in map(_column, header)]
    for title in header:
        alike = difflib.get_close_matches(_column(title), absent, cutoff=0.8)
        if alike and _column(title) not in COLUMNS:
            raise InputError(
                f"{path.name} has a column {title!r}. Call it {' or '.join(sorted(alike))} if that "
                "is meant, or else something less alike."
            )


def _table_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(
            f'{path.name} is not UTF-8 text. In Excel, save it as "CSV UTF-8".'
        ) from None


def _table_row(header: list[str], cells: list[str], where: str) -> dict[str, str]:
    row = _row(zip(header, cells), where)
    if any("\n" in row.get(name, "") for name in PATH_COLUMNS):
        raise InputError(f"{where} ends a path of several lines. Close the quote that starts it.")
    filled = [cell for cell in cells if cell.strip(" \x1a")]
    is_comment = len(filled) == 1 and cells[0].startswith("#")
    if not filled or is_comment or [*map(_column, cells)] == [*map(_column, header)]:
        return {}
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(
            f"{where} has more cells than the header. Put quotes round a name that holds the "
            "separator."
        )
    return row


def _resolved(text: str, base: Path) -> str:
    """Relative to the table. Paths copied on Windows have quotes and backslashes."""
    if not os.path.lexists(base / text):
        if "|" in text:
            return "\n".join(_resolved(part.strip(), base) for part in text.split("|"))
        text = text.strip('"').replace("\\", "/")
    return os.path.normpath(base / os.path.expanduser(text))  # noqa: PTH111 - never raises


def _folder_rows(
    folder: Path, reference: Any, pattern: str | None, output: Path | None
) -> list[dict[str, str]]:
    if reference is None:
        raise InputError(f"{folder} is a folder, so name the scan to compare with (--reference).")
    try:
        entries = sorted(folder.glob(pattern or "*"))
    except (ValueError, NotImplementedError):
        raise InputError(f"The pattern {pattern!r} must be relative to {folder}.") from None
    results = output.resolve() if output and output.resolve() != folder.resolve() else None
    skipped = {Path(reference).expanduser().resolve(), results}
    entries = [
        e for e in entries if e.resolve() not in skipped and results not in e.resolve().parents
    ]
    scans = list(filter(_is_scan, entries))
    if not scans:
        raise InputError(
            f"{folder} holds no scans{f' that match {pattern}' if pattern else ''}. For scans in "
            "subfolders give a pattern, such as --pattern '*/flair.nii.gz'."
        )
    return [{"image1": str(scan)} for scan in scans]


def _is_scan(entry: Path) -> bool:
    if entry.name.startswith("."):
        return False
    if entry.is_dir():
        return any(formats.dicom_files(entry))
    if formats.has_suffix(entry, (".img", ".img.gz")):  # its .hdr stands for both
        return not any(entry.parent.glob(f"{formats.stem(entry)}.hdr*"))
    return formats.has_suffix(entry, formats.SUFFIXES) or any(formats.dicom_files(entry))


def _default_ids(rows: list[dict[str, str]]) -> list[str]:
    """As much of the file names as tells the rows apart; failing that, the row's number too."""

    def names(column: str) -> list[str]:
        paths = [Path(row.get(column, "pair").partition("\n")[0]) for row in rows]
        parts = [(*path.parent.parts[1:], formats.stem(path)) for path in paths]
        for depth in range(1, max(map(len, parts)) + 1):
            short = ["_".join(each[-depth:]) for each in parts]
            if len(set(short)) == len(set(parts)):
                break
        return short

    ids = names("image1")
    if len(set(ids)) < len(ids):
        ids = [f"{first}_vs_{second}" for first, second in zip(ids, names("image2"))]
    if len(set(ids)) < len(ids):
        ids = [f"{name}_{number}" for number, name in enumerate(ids, 1)]
    return ids
