"""Everything that the user has chosen for a cosegmentation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QLineEdit

from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.task import Task, Words
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.gui.controls.options import OptionsForm
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.inputs.crops import current_slice, everything
from napari_coseg.gui.inputs.pickers import ImagesPicker
from napari_coseg.gui.inputs.scan_inputs import check_different, preselect
from napari_coseg.gui.inputs.sources import Source, scan_at
from napari_coseg.scan.levels import fitting_level

_NEEDS = {
    "model_folder": ("compare_by", "learned"),
    "paper_lambda": ("preset", "paper"),
    "paper_bins": ("preset", "paper"),
    "auto_lambda": ("preset", "paper"),
    "tolerance": ("method", "tolerance"),
    "rounding": ("method", "roof"),
    "exact_roof": ("method", "roof"),
}
_FOR_PICTURES = ("compare_by", "same_exposure")
_FOR_SCANS = ("anatomy", "contrast")


class Setup(QObject):
    """The controls that a run is built from."""

    changed = Signal()  # any input or option

    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        self.dock, self.workspace, self.inputs = dock, dock.workspace, dock.inputs
        self.classes = QLineEdit()
        self.options = OptionsForm(CosegOptions, self, self._matters)
        self.references = ImagesPicker(dock.workspace, "A folder of normal images")
        self.classes.setPlaceholderText("None, or: tumour, stroma, glass")
        self.classes.editingFinished.connect(self._on_change)
        self.workspace.layers_changed.connect(self._preselect)
        self.options.changed.connect(self._preselect)
        for each in self.inputs:
            each.image.changed.connect(self.part_frames)
            each.changed.connect(self._on_change)
        self.options.changed.connect(self._on_change)
        self.references.changed.connect(self._on_change)
        self._preselect()
        self._on_change()

    @property
    def task(self) -> Task[Any, Any]:
        return TASKS[self.options.controls["task"].value]

    @property
    def is_group(self) -> bool:
        """Whether the images are to be compared with each other."""
        return self.task.takes_references and self.options.controls["group"].value

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those that the brushes paint, in place of the object and its background."""
        names = self.classes.text().split(",") if self.task.finds_foreground else ()
        return tuple(filter(None, map(str.strip, names)))

    @class_names.setter
    def class_names(self, names: Sequence[str]) -> None:
        self.classes.setText(", ".join(name.replace(",", ";") for name in names))
        self._on_change()

    @property
    def words(self) -> Words:
        """What to call the chosen scans, their findings and the brushes."""
        first = self.inputs[0]
        is_picture = first.image.value is not None and not first.is_medical
        return self.task.words_for_pictures if is_picture else self.task.words

    def check(self) -> None:
        """Refuse to run without the images that the task needs."""
        for each in self.dock.chosen if self.task.takes_one_scan else self.inputs:
            each.require_image()
        check_different(self.dock.chosen)

    @property
    def one_movie(self) -> bool:
        """Whether both inputs are frames of the same layer."""
        first, second = self.inputs
        return first.frames is not None and first.image.value is second.image.value

    def _matters(self, name: str, values: dict[str, Any]) -> bool:
        if name in _NEEDS:
            other, wanted = _NEEDS[name]
            return values[other] == wanted
        if name == "threshold":  # among classes, the likeliest wins
            return not self.classes.text().strip()
        first = self.inputs[0]
        if first.image.value is None:  # a batch may be of anything
            return True
        if name in _FOR_PICTURES:
            return not first.is_medical or values["anatomy"] == "other"
        return name not in _FOR_SCANS or first.is_medical or first.is_volume

    def _preselect(self) -> None:
        declined = self.task.takes_one_scan and self.inputs[1].image.left_empty
        preselect(self.inputs[:1] if declined else self.inputs, self.references.value)

    def swap(self) -> None:
        """Exchange the two images, each with all that was chosen for it."""
        held = [[control.value for control in each.controls] for each in self.inputs]
        for each, values in zip(self.inputs, held[::-1]):
            each.image.value = values[0]
        for each, values in zip(self.inputs, held[::-1]):
            for control, value in zip(each.controls, values):
                control.value = value

    def part_frames(self) -> None:
        """Both get a fixed frame, since showing a result moves the slider."""
        first, second = self.inputs
        if first.frames and first.frames.is_time and self.one_movie:
            if first.frame.value is None:
                first.frame.value = first.frames.shown(first.image.value, self.workspace.dims)
            last = first.frames.count - 1
            if second.frame.value in (None, first.frame.value):
                second.frame.value = 0 if first.frame.value == last else last

    def _on_change(self) -> None:
        for each, role in zip(self.inputs, self.words.scans):
            each.role = role
        second = self.inputs[1]
        lone = self.task.takes_one_scan
        second.image.setItemText(0, f"No {second.role.lower()}" if lone else "Choose a layer")
        self.options.show_relevant()
        self.changed.emit()

    def reference_sources(self, one_slice: bool = False) -> list[Source | Path]:
        if not self.task.takes_references:
            return []
        layers = (self.source_of(layer, one_slice) for layer in self.references.value)
        return [*self.references.paths, *layers]

    def source_of(self, layer: Layer, one_slice: bool) -> Source:
        dims = self.workspace.dims
        levels = [scan_at(layer, dims, None, level=n) for n in range(len(layer.level_shapes))]
        whole = levels[fitting_level([each.shape for each in levels])]
        crop = everything(whole)
        return Source(layer, whole, current_slice(layer, whole, crop, dims) if one_slice else crop)
