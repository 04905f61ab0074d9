"""Tables of results, and their numbers as text."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from napari_coseg._base.csv_text import as_cell, encode_csv, plain_unit

__all__ = ["amount_text", "classes_csv", "encode_csv", "filled_columns", "plain_unit", "rows_csv"]


def rows_csv(
    header: Sequence[str], rows: Sequence[Mapping[str, Any]], keep: Container[str] = ()
) -> bytes:
    """The `filled_columns` of the rows, and any in `keep`."""
    columns = filled_columns(header, rows, keep)
    return encode_csv(columns, ([row.get(name) for name in columns] for row in rows))


def filled_columns(
    header: Sequence[str], rows: Sequence[Mapping[str, Any]], keep: Container[str] = ()
) -> list[str]:
    """Those of `header`, then any others, less those that are empty in every row."""
    names = dict.fromkeys([*header, *(name for row in rows for name in row)])
    empty = {x for x in names if rows and all(as_cell(row.get(x)) in ("", None) for row in rows)}
    return [name for name in names if name in keep or name not in empty]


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
