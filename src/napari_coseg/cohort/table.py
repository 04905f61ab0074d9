"""A batch's table, as people type it and spreadsheets save it."""

from __future__ import annotations

import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.scan import formats


def _both(*kinds: str) -> tuple[str, ...]:
    return tuple(f"{kind}{n}" for kind in kinds for n in (1, 2))


SUBJECT, SESSION = "participant_id", "session_id"  # as in BIDS
CONTRASTS = "contrasts"
MAIN_COLUMNS, TRUTH_COLUMNS = _both("image", "mask", "seeds"), _both("truth")
PATH_COLUMNS = (*MAIN_COLUMNS, *_both("channels", "features"), *TRUTH_COLUMNS, *_both("outline"))
COLUMNS = ("id", *PATH_COLUMNS, *_both("series", "time", "spacing"))

Row = dict[str, str]

_KEYS = {"participantid": SUBJECT, "sessionid": SESSION}
EMPTY = ("", "n/a", "N/A", "NA")  # as BIDS, spreadsheets and R write an empty cell
_ALIASES = dict(
    zip(
        _both("masks", "seed", "feature", "outlines"), _both("mask", "seeds", "features", "outline")
    )
)


def named_cells(cells: Iterable[tuple[Any, Any]], where: str) -> Row:
    """From (title, value): our columns go by their names, and the user's own by their titles."""
    row: Row = {}
    for title, value in cells:
        name, text = column_name(title), "" if value is None else str(value).strip()
        if name in COLUMNS:
            text = "" if text in EMPTY and name != "id" else text
        else:
            name = free_title(_KEYS.get(name, str(title).strip()), row)
        if len({row.get(name, ""), text} - {""}) > 1:
            raise InputError(f"{where} has two values for {name}. Remove one of the columns.")
        row[name] = text or row.get(name, "")
    return row


def column_name(title: Any) -> str:
    """Whatever its case, spaces and underscores."""
    name = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(title)).casefold())
    return _ALIASES.get(name, name)


def free_title(title: str, taken: Iterable[str]) -> str:
    """For a column of the user's that has none, or the same as another."""
    taken, title = set(taken), title or "untitled"
    while title in taken:
        title += "_own"
    return title


def holds_path(cell: str) -> bool:
    """Dates and "n/a" have slashes too, so it takes an image's suffix or a root."""
    rooted = re.match(r'"?([A-Za-z]:[\\/]|\\\\|(~|\.{0,2})/\w)', cell)
    return bool(rooted) or formats.has_suffix(cell.strip('"'), formats.SUFFIXES)


def read_table(path: Path, needed: str = "image1") -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(
            f'{path.name} is not UTF-8 text. In Excel, save it as "CSV UTF-8".'
        ) from None
    header, lines = split_table(text, needed, path.name)
    rows = (_row(header, cells, f"Line {number} of {path.name}") for number, cells in lines)
    return [row for row in rows if row]


def split_table(text: str, needed: str, name: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header that has the column `needed`, and the numbered lines below it."""

    def lines(delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise InputError(f"Line {reader.line_num} of {name} is not CSV: {error}.") from None

    for below in map(lines, ",;\t|"):  # the right one is that which reveals the header
        for _, cells in below:
            # A lone title with empty cells beside it reads as one column, whichever is tried.
            unsplit = len(cells) == 1 and re.search(r"[;\t|]", cells[0])
            if column_name(needed) in map(column_name, cells) and not unsplit:
                return cells, list(below)
    others = f"; it may also have id, {', '.join(MAIN_COLUMNS[1:])}" * (needed == "image1")
    raise InputError(f"{name} has no header with the column {needed}. Add one{others}.")


def _row(header: list[str], cells: list[str], where: str) -> Row | None:
    row = named_cells(zip(header, [*cells, *[""] * len(header)]), where)
    if any("\n" in row.get(name, "") for name in PATH_COLUMNS):
        raise InputError(f"{where} ends a path of several lines. Close the quote that starts it.")
    filled = [cell for cell in cells if cell.strip(" \x1a")]
    is_comment = len(filled) == 1 and cells[0].startswith(("#", "```"))
    if not filled or is_comment or [*map(column_name, cells)] == [*map(column_name, header)]:
        return None
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(
            f"{where} has more cells than the header. Put quotes round a name that holds the "
            "separator."
        )
    return row


def check_titles(rows: list[Row], has_reference: bool) -> None:
    """Other columns are the user's own, but a misspelt input must not be dropped in silence."""
    absent = [name for name in COLUMNS if not any(name in row for row in rows)]
    for title in dict.fromkeys(title for row in rows for title in row if title not in COLUMNS):
        paths = any(holds_path(row.get(title, "")) for row in rows)
        inputs = PATH_COLUMNS if paths else (*MAIN_COLUMNS, *_both("spacing"))
        near = [name for name in inputs if name in absent]
        alike = difflib.get_close_matches(column_name(title), near, cutoff=0.8)
        if alike:
            raise InputError(
                f"The table has a column {title!r}. Call it {' or '.join(sorted(alike))} if that "
                "is meant, or else something less alike."
            )
        if paths and "image2" in absent and not has_reference and "private" not in title.lower():
            raise InputError(
                f"The table has no image2, but its column {title!r} holds paths. Call it image2 "
                f"to compare with those scans, or private_{title} if it is only for your records."
            )
