"""CSV that spreadsheets open as it was written."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs only where there is more than ASCII."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([map(_cell, row) for row in (header, *rows)])
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value


def size_unit(unit: str, ndim: int) -> str:
    """The unit of an area or volume: "mm³", "µm²", "px²"."""
    return unit + "²³"[ndim - 2]


def plain_unit(unit: str) -> str:
    """A unit in ASCII, for tables that scripts read: "mm3", "um2"."""
    return unit.translate(str.maketrans("µ²³Å", "u23A"))
