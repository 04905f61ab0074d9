"""The small pieces that the widgets are laid out with."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible


class _Wrapper(Protocol):
    """Such as magicgui's controls."""

    @property
    def native(self) -> QWidget: ...


Control = QWidget | _Wrapper


def tip(text: str) -> str:
    """`text` as a tooltip: Qt wraps only rich text."""
    return f"<p>{html.escape(text)}</p>"


def narrow(box: QComboBox) -> QComboBox:
    """Or a long entry widens the whole dock."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return box


class Form(QWidget):
    """Labelled rows of magicgui or Qt controls."""

    def __init__(self) -> None:
        super().__init__()
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(4)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, label: str, control: Control, tooltip: str, at: int = -1) -> None:
        native = _native(control)
        if isinstance(native, QComboBox):
            narrow(native)
        caption = QLabel(label)
        for widget in (caption, native):
            widget.setToolTip(tip(tooltip))
        self._rows.insertRow(at, caption, native)

    def rename(self, control: Control, label: str) -> None:
        caption: Any = self._rows.labelForField(_native(control))
        caption.setText(label)

    def show_row(self, control: Control, visible: bool) -> None:
        self._rows.setRowVisible(_native(control), visible)


def button(text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.clicked.connect(action)
    return made


def menu_button(text: str, tooltip: str, fill: Callable[[QMenu], None]) -> QPushButton:
    """Its menu is filled anew whenever it opens."""
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.setMenu(menu := QMenu(made))
    menu.aboutToShow.connect(menu.clear)
    menu.aboutToShow.connect(partial(fill, menu))
    return made


def paragraph(text: str = "", bold: bool = False) -> QLabel:
    """A label that wraps, can be copied from, and shows users' text as it is."""
    label = QLabel(text)
    label.setWordWrap(True)
    label.setStyleSheet("font-weight: bold" * bold)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(100)  # or a long path widens the dock
    return label


def row(*controls: Control, grow: QWidget | None = None) -> QWidget:
    """Spare room goes to `grow`, if given."""
    return _boxed(QHBoxLayout(), controls, grow)


def column(*controls: Control, grow: QWidget | None = None) -> QWidget:
    return _boxed(QVBoxLayout(), controls, grow)


def _boxed(layout: QBoxLayout, controls: Sequence[Control], grow: QWidget | None) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for control in controls:
        layout.addWidget(_native(control), stretch=control is grow)
    return box


def _native(control: Control) -> QWidget:
    return control if isinstance(control, QWidget) else control.native


def folded(title: str, *controls: Control) -> QCollapsible:
    """A section that starts closed."""
    section: Any = QCollapsible(title)
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.content().layout().setContentsMargins(0, 0, 0, 0)
    section.addWidget(column(*controls))
    section.collapse(animate=False)
    return section


def page(*controls: Control, grow: QWidget | None = None) -> QScrollArea:
    """A column that scrolls where the screen is short. Spare height goes to `grow`, if given."""
    filler = [] if grow else [QWidget()]
    content = column(*controls, *filler, grow=grow or filler[0])
    content.setContentsMargins(4, 4, 4, 4)
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area
