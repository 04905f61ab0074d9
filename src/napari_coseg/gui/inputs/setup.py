"""Everything that the user has chosen for a cosegmentation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.task import Task, Words
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.gui.controls.forms import OptionsForm
from napari_coseg.gui.inputs.pickers import LayerListPicker, LayerWatch
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, is_image


class Setup(QObject):
    """The controls that a run is built from, and that a saved run is put back into."""

    changed = Signal()  # any input or option
    restoring = Signal()  # a saved run is about to be put back

    def __init__(self, watch: LayerWatch, inputs: Sequence[ScanInputs]) -> None:
        super().__init__(watch)
        self.watch, self.inputs = watch, inputs
        self.options = OptionsForm(CosegOptions, self)
        self.references = LayerListPicker(watch, is_image)
        for control in (self.options, self.references, *inputs):
            control.changed.connect(self.changed)

    @property
    def task(self) -> Task[Any, Any]:
        return TASKS[self.options.controls["task"].value]

    @property
    def words(self) -> Words:
        """What to call the chosen scans, their findings and the brushes."""
        return self.task.words

    @property
    def chosen(self) -> Sequence[ScanInputs]:
        """The inputs that a run takes: only the first if there is no reference."""
        alone = self.task.takes_one_scan and self.inputs[1].image.value is None
        return self.inputs[:1] if alone else self.inputs

    def reset(self, options: CosegOptions) -> None:
        """Take a saved run's options, switch Live off and work on whole volumes."""
        self.restoring.emit()
        self.options.value = options

    def given_layers(self) -> dict[str, Any]:
        """The chosen mask and strokes layers, by their names in `python_call`."""
        return {
            f"{kind}{number}": getattr(each, kind).value
            for number, each in enumerate(self.chosen, 1)
            for kind in ("mask", "seeds")
        }
