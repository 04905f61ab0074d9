"""A control that holds the path of a file or folder."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QMenu, QPushButton, QWidget


class PathPicker(QWidget):
    """Typed or browsed for. It takes a folder and, if `file` says what kind, a file."""

    changed = Signal()

    def __init__(self, nothing: str, file: str = "", folder: str = "Folder") -> None:
        super().__init__()
        self._text, browse = QLineEdit(), QPushButton("…")
        self._text.setPlaceholderText(nothing)
        self._text.textChanged.connect(self.changed)
        if file:
            menu = QMenu(browse)
            menu.addAction(f"{folder}…", self.ask_for_folder)
            menu.addAction(f"{file}…", self._ask_for_file)
            browse.setMenu(menu)
        else:
            browse.clicked.connect(self.ask_for_folder)
        browse.setFixedWidth(34)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self._text)
        layout.addWidget(browse)

    @property
    def native(self) -> QWidget:
        """As magicgui's controls have."""
        return self

    @property
    def value(self) -> str:
        """Empty if there is none."""
        return self._text.text()

    @value.setter
    def value(self, path: str | Path) -> None:
        self._text.setText(str(path))

    def ask_for_folder(self) -> None:
        self.value = QFileDialog.getExistingDirectory(self, "Choose a folder") or self.value

    def _ask_for_file(self) -> None:
        self.value = QFileDialog.getOpenFileName(self, "Choose a file")[0] or self.value
