"""Controls made from an options class."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from magicgui.widgets import CheckBox, ComboBox, FloatSlider, FloatSpinBox, SpinBox
from qtpy.QtCore import QObject, Signal

from napari_coseg._base.options import Options
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.gui.controls.forms import Form
from napari_coseg.gui.controls.paths import PathPicker

AnyOptions = TypeVar("AnyOptions", bound=Options)

_WORDS = {
    **{task: own.label for task, own in CosegOptions.by_task.items()},
    "any": "Any difference",
    "auto": "Automatic",
    "learned": "Learned (a download)",
    "numba": "Built in",
    "pymaxflow": "PyMaxflow",
    "roof": "Roof duality",
    **{name: name.upper() for name in ("l1", "t1", "t2", "flair", "dwi", "adc", "ct")},
}


class OptionsForm(QObject, Generic[AnyOptions]):
    """A control for each option: in the form `basic`, `advanced` or `solver`.

    Those of other tasks are hidden and keep their defaults. One that `matters(name, values)`
    denies is hidden only while it has its default, so that no unseen setting changes a run.
    """

    changed = Signal()

    def __init__(
        self,
        kind: type[AnyOptions],
        parent: QObject,
        matters: Callable[[str, dict[str, Any]], bool] = lambda *_: True,
    ) -> None:
        super().__init__(parent)
        self._kind, self._matters = kind, matters
        self._fields = kind.model_json_schema()["properties"]
        self.basic, self.advanced, self.solver = Form(), Form(), Form()
        self.controls = {name: _control(field) for name, field in self._fields.items()}
        for name in sorted(self._fields, key=lambda name: (name != "task", name == "engine")):
            field = self._fields[name]
            label = "" if field["type"] == "boolean" else field["title"]
            self._form_of(name).add(label, self.controls[name], field["description"])
            self.controls[name].changed.connect(self._on_change)
        self.show_relevant()

    @property
    def value(self) -> AnyOptions:
        return self.value_with()

    @value.setter
    def value(self, options: AnyOptions) -> None:
        for name, control in self.controls.items():
            control.value = getattr(options, name)

    def value_with(self, **changes: Any) -> AnyOptions:
        values = self._values() | changes
        return self._kind(**{name: values[name] for name in values if self._in_task(name, values)})

    def _values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def _form_of(self, name: str) -> Form:
        field = self._fields[name]
        return self.basic if field["basic"] else self.solver if field["solver"] else self.advanced

    def _in_task(self, name: str, values: dict[str, Any]) -> bool:
        tasks = self._kind.tasks_of(name)
        return not tasks or values["task"] in tasks

    def show_relevant(self) -> None:
        values = self._values()
        for name, control in self.controls.items():
            matters = values[name] != self._fields[name]["default"] or self._matters(name, values)
            self._form_of(name).show_row(control, self._in_task(name, values) and matters)

    def _on_change(self) -> None:
        self.show_relevant()
        self.changed.emit()


def _control(field: dict[str, Any]) -> Any:
    value = field["default"]
    if "enum" in field:
        words = [_WORDS.get(item, item.replace("_", " ").capitalize()) for item in field["enum"]]
        return ComboBox(value=value, choices=list(zip(words, field["enum"])))
    if field["type"] == "boolean":
        return CheckBox(value=value, text=field["title"])  # a long label would widen every row
    if field["type"] == "string":
        return PathPicker("None")
    limits = {"value": value, "min": field["minimum"], "max": field["maximum"]}
    if field["type"] == "integer":
        return SpinBox(**limits)
    if field["basic"]:
        return FloatSlider(**limits, step=0.01)
    box = FloatSpinBox(**limits)
    box.native.setDecimals(4)
    box.native.setMinimumWidth(60)  # or it reserves room for its largest value
    return box
