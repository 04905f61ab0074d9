"""CSV that spreadsheets open as it was written."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"\s*(?!-\d*[.,]?\d+([eE][+-]?\d+)?\Z)[=+@-]")  # a negative number is none


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs only where there is more than ASCII."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([map(_cell, row) for row in (header, *rows)])
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def rows_csv(header: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> bytes:
    """The columns of `header`, then any others that the rows have."""
    columns = list(dict.fromkeys([*header, *(name for row in rows for name in row)]))
    return encode_csv(columns, ([row.get(name) for name in columns] for row in rows))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value


def plain_unit(unit: str) -> str:
    """A unit in ASCII, for tables that scripts read: "mm3", "um2"."""
    return unit.translate(str.maketrans("µ²³Å", "u23A"))


def amount_text(size: float) -> str:
    return f"{size:,.0f}" if abs(size) >= 100 else f"{size:.3g}"


def classes_csv(tables: Sequence[Sequence[dict[str, Any]]]) -> bytes:
    """The `ClassifyResult.table` of each image, as one table."""
    rows = [
        {"image": number, **row, "unit": plain_unit(row["unit"])}
        for number, table in enumerate(tables, 1)
        for row in table
    ]
    return encode_csv(list(rows[0]), (list(row.values()) for row in rows))
