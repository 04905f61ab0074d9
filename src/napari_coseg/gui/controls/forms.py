"""The small pieces that the widgets are laid out with."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible


def tip(text: str) -> str:
    """`text` as a tooltip: Qt wraps only rich text."""
    return f"<p>{html.escape(text)}</p>"


class Form(QWidget):
    """Labelled rows of magicgui or Qt controls."""

    def __init__(self) -> None:
        super().__init__()
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(4)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, label: str, control: Any, tooltip: str, at: int = -1) -> None:
        native = getattr(control, "native", control)
        if isinstance(native, QComboBox):  # or a long layer name widens the whole dock
            native.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        caption = QLabel(label)
        for widget in (caption, native):
            widget.setToolTip(tip(tooltip))
        self._rows.insertRow(at, caption, native)

    def rename(self, control: Any, label: str) -> None:
        caption: Any = self._rows.labelForField(getattr(control, "native", control))
        caption.setText(label)

    def show_row(self, control: Any, visible: bool) -> None:
        self._rows.setRowVisible(getattr(control, "native", control), visible)


def button(text: str, tooltip: str, action: Callable[[], Any]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.clicked.connect(action)
    return made


def paragraph(text: str = "") -> QLabel:
    """A label that wraps, can be copied from, and shows users' text as it is."""
    label = QLabel(text)
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(100)  # or a long path widens the dock
    return label


def row(*controls: Any) -> QWidget:
    return _boxed(QHBoxLayout(), controls)


def column(*controls: Any) -> Any:
    return _boxed(QVBoxLayout(), controls)


def _boxed(layout: Any, controls: tuple[Any, ...]) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for control in controls:
        layout.addWidget(getattr(control, "native", control))
    return box


def folded(title: str, *controls: Any) -> QCollapsible:
    """A section that starts closed."""
    section: Any = QCollapsible(title)
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.content().layout().setContentsMargins(0, 0, 0, 0)
    section.addWidget(column(*controls))
    section.collapse(animate=False)
    return section


def page(*controls: Any, grow: QWidget | None = None) -> QScrollArea:
    """A column that scrolls where the screen is short. Spare height goes to `grow`, if given."""
    content: Any = column(*controls)
    content.layout().setContentsMargins(4, 4, 4, 4)
    if grow is None:
        content.layout().addStretch()
    else:
        content.layout().setStretchFactor(grow, 1)
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area
