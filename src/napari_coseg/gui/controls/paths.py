"""Choosing files and folders, and asking before what they hold is replaced."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QMenu,
    QMessageBox,
    QPushButton,
    QWidget,
)

from napari_coseg._base.atomic import OutputExistsError, write_file
from napari_coseg._base.errors import Cancelled
from napari_coseg._base.progress import Progress
from napari_coseg.gui.running.runner import Awaited, Job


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


def replacing(parent: QWidget, write: Callable[[bool, Progress], object], question: str) -> Job:
    """Gives `write(overwrite, progress)`, which overwrites only if the user agrees."""
    try:
        return (yield Awaited(partial(write, False)))
    except OutputExistsError:
        if QMessageBox.question(parent, "Replace?", question) != QMessageBox.StandardButton.Yes:
            raise Cancelled("Nothing was replaced.") from None
    return (yield Awaited(partial(write, True)))


def saving_file(path: str | Path, content: bytes) -> Job:
    """It replaces any file that is there: its dialog has asked about that."""
    yield Awaited(lambda _: write_file(Path(path), content, overwrite=True))
    return f"Saved {path}."
