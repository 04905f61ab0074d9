"""Controls made from an options class, and the small pieces that the widgets are laid out with."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from magicgui.widgets import CheckBox, ComboBox, FloatSlider, FloatSpinBox, LineEdit, SpinBox
from qtpy.QtCore import QObject, Qt, Signal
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

from napari_coseg._base.options import Options

AnyOptions = TypeVar("AnyOptions", bound=Options)

_WORDS = {
    "differences": "What only one scan has",
    "change": "Change between visits",
    "object": "The object in both",
    "any": "Any difference",
    "numba": "Built in",
    "pymaxflow": "PyMaxflow",
    "roof": "Roof duality",
    "l1": "L1",
}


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

    def show_row(self, control: Any, visible: bool) -> None:
        self._rows.setRowVisible(getattr(control, "native", control), visible)


class OptionsForm(QObject, Generic[AnyOptions]):
    """A control for each option: the `basic` ones in one form, the rest in `advanced`."""

    changed = Signal()

    def __init__(self, kind: type[AnyOptions], parent: QObject) -> None:
        super().__init__(parent)
        self._kind = kind
        self._fields = kind.model_json_schema()["properties"]
        self.basic, self.advanced = Form(), Form()
        self.controls = {name: _control(field) for name, field in self._fields.items()}
        for name in sorted(self._fields, key=lambda name: name == "engine"):
            field = self._fields[name]
            self._form_of(name).add(field["title"], self.controls[name], field["description"])
            self.controls[name].changed.connect(self._on_change)
        self._show_relevant()

    @property
    def value(self) -> AnyOptions:
        """The settings. Those of other tasks are hidden, so they keep their defaults."""
        relevant = filter(self._applies, self.controls)
        return self._kind(**{name: self.controls[name].value for name in relevant})

    @value.setter
    def value(self, options: AnyOptions) -> None:
        for name, control in self.controls.items():
            control.value = getattr(options, name)

    def _form_of(self, name: str) -> Form:
        return self.basic if self._fields[name]["basic"] else self.advanced

    def _applies(self, name: str) -> bool:
        tasks = self._fields[name]["tasks"]
        return not tasks or self.controls["task"].value in tasks

    def _show_relevant(self) -> None:
        for name, control in self.controls.items():
            self._form_of(name).show_row(control, self._applies(name))

    def _on_change(self) -> None:
        self._show_relevant()
        self.changed.emit()


def _control(field: dict[str, Any]) -> Any:
    value = field["default"]
    if "enum" in field:
        words = [_WORDS.get(item, item.replace("_", " ").capitalize()) for item in field["enum"]]
        return ComboBox(value=value, choices=list(zip(words, field["enum"])))
    if field["type"] == "boolean":
        return CheckBox(value=value)
    if field["type"] == "string":
        return LineEdit(value=value)
    limits = {"value": value, "min": field["minimum"], "max": field["maximum"]}
    if field["type"] == "integer":
        return SpinBox(**limits)
    if field["basic"]:
        return FloatSlider(**limits, step=0.01)
    box = FloatSpinBox(**limits)
    box.native.setDecimals(4)
    box.native.setMinimumWidth(60)  # or it reserves room for its largest value
    return box


def button(text: str, tooltip: str, action: Callable[[], Any]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.clicked.connect(action)
    return made


def paragraph() -> QLabel:
    """A label that wraps, can be copied from, and shows users' text as it is."""
    label = QLabel()
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(100)  # or a long path widens the dock
    return label


def row(*controls: Any) -> QWidget:
    return _boxed(QHBoxLayout(), controls)


def column(*controls: Any) -> QWidget:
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
