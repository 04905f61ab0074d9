"""CSV that spreadsheets open as it was written."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA = re.compile(r"\s*(?!-\d*[.,]?\d+([eE][+-]?\d+)?\Z)[=+@-]")  # a negative number is none


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs only where there is more than ASCII."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([map(as_cell, row) for row in (header, *rows)])
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def as_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value


def plain_unit(unit: str) -> str:
    """A unit in ASCII, for tables that scripts read: "mm3", "um2"."""
    return unit.translate(str.maketrans("µ²³Å", "u23A"))
