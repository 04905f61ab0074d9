"""A sortable, read-only table of any rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QFileDialog, QHeaderView, QPushButton, QTableView

from napari_coseg.gui.controls.forms import button


@dataclass(frozen=True)
class Column:
    title: str
    value: Callable[[Any], Any]
    text: Callable[[Any], str] = str
    help: str = ""


class _Rows(QAbstractTableModel):
    """Makes text only for the cells on the screen, so that any number of rows is quick."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.rows: list[Any] = []
        self.columns: Sequence[Column] = ()
        self._sorting = -1, Qt.SortOrder.AscendingOrder

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        column = self.columns[index.column()]
        shown = role == Qt.ItemDataRole.DisplayRole
        value = column.value(self.rows[index.row()]) if shown else None
        return None if value is None or value != value else column.text(value)  # NaN stays blank

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        if role == Qt.ItemDataRole.ToolTipRole:
            return self.columns[section].help
        return self.columns[section].title if role == Qt.ItemDataRole.DisplayRole else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        self.fill(self.columns, self.rows)

    def fill(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        self.beginResetModel()
        self.columns, self.rows = columns, list(rows)
        column, order = self._sorting
        if 0 <= column < len(columns):
            self.rows.sort(key=columns[column].value, reverse=order == Qt.SortOrder.DescendingOrder)
        self.endResetModel()


class Table(QTableView):
    moved = Signal(object)  # to this row, by a click or a key

    def __init__(self) -> None:
        super().__init__()
        self._rows = _Rows(self)
        self.setModel(self._rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setWordWrap(False)
        side: Any = self.verticalHeader()
        side.hide()
        side.setDefaultSectionSize(self.fontMetrics().height() + 4)
        top: Any = self.horizontalHeader()
        top.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        top.setResizeContentsPrecision(10)
        top.setMinimumSectionSize(20)
        top.setStyleSheet("QHeaderView::section { padding: 2px 0px }")
        top.setStretchLastSection(True)
        top.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        top.setSortIndicatorShown(False)  # the arrows would take the last column's room
        self.setMinimumHeight(110)

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and current.row() != previous.row():
            self.moved.emit(self.rows[current.row()])

    @property
    def rows(self) -> list[Any]:
        """In the order shown."""
        return self._rows.rows

    @property
    def selected(self) -> list[Any]:
        selection: Any = self.selectionModel()
        return [self.rows[index.row()] for index in sorted(selection.selectedRows())]

    def fill(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        self._rows.fill(columns, rows)


def save_button(name: str, tooltip: str, save: Callable[[str], None]) -> QPushButton:
    """Asks where to put a CSV file, and whether to replace one that is there."""

    def ask() -> None:
        if path := QFileDialog.getSaveFileName(made, "Save the table", name, "*.csv")[0]:
            save(path)

    made = button("Save table…", tooltip, ask)
    return made
