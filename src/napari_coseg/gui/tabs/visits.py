"""The controls that choose any number of visits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QLineEdit

from napari_coseg.gui.controls.forms import Form, column
from napari_coseg.gui.inputs.more_inputs import MoreInputs
from napari_coseg.gui.inputs.pickers import LayerPicker, has_pixels
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, preselect
from napari_coseg.gui.inputs.sources import Source
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.scan import Scan


class Visit:
    """One visit's scan and, if the user has them, its name and its lesions."""

    def __init__(self, workspace: Workspace, parent: QObject, number: int) -> None:
        self.inputs = ScanInputs(workspace, parent, f"Visit {number}")
        self.inputs.image.setItemText(0, "None")
        self.lesions = LayerPicker(workspace, has_pixels, "Automatic")
        self.label = QLineEdit()
        self.label.setPlaceholderText(self.inputs.role)
        self.inputs.image.changed.connect(self._forget)
        form = self.inputs.form
        form.add("Name", self.label, "Its name in the report, such as a date.", at=0)
        form.add("Lesions", self.lesions, "Your own mask of this visit's lesions.", at=1)
        for unused in (self.inputs.seeds, self.inputs.features):
            form.show_row(unused, False)

    def _forget(self) -> None:
        """What was given for another scan must not be applied to this one."""
        self.lesions.value = None
        self.label.clear()

    @property
    def name(self) -> str | None:
        return self.label.text().strip() or None

    def outline_reader(self, source: Source) -> Callable[[Scan], np.ndarray | None]:
        """What the worker calls for the user's lesions, on the loaded scan."""
        layer = self.lesions.value
        return replace(source, mask=layer and self.inputs.like(layer, source.whole)).load_mask


class Visits(QObject):
    """There is always one empty row after the last visit."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.all: list[Visit] = []
        self._scans, self._more = Form(), MoreInputs(self, "Names, lesions and masks")
        self.native = column(self._scans, self._more)
        self._show_rows()

    @property
    def chosen(self) -> list[Visit]:
        return [visit for visit in self.all if visit.inputs.image.value is not None]

    def at_least(self, count: int) -> list[ScanInputs]:
        """The inputs of every row, of which there are then this many."""
        while len(self.all) < count:
            self._add()
        return [visit.inputs for visit in self.all]

    def preselect(self, taken: Sequence[Layer]) -> None:
        """If none is chosen, take the open scans that are not `taken`, in their order."""
        if self.chosen:
            return
        for count, _ in enumerate(self.all, 1):  # the list grows as its last row is filled
            preselect([visit.inputs for visit in self.all[:count]], taken)

    def _show_rows(self) -> None:
        needed = 2 + max(map(self.all.index, self.chosen), default=0)
        self.at_least(needed)
        for place, visit in enumerate(self.all):
            inputs = visit.inputs
            self._scans.show_row(inputs.image, place < needed)
            self._scans.show_row(inputs.frame, bool(inputs.frames and inputs.frames.is_time))
        self._more.show_for([visit.inputs for visit in self.chosen or self.all[:1]])

    def _add(self) -> None:
        visit = Visit(self._workspace, self, len(self.all) + 1)
        self.all.append(visit)
        self._scans.add(visit.inputs.role, visit.inputs.image, "The scan of this visit.")
        self._scans.add("   Frame", visit.inputs.frame, "The time point of this visit.")
        self._more.add(visit.inputs)
        visit.inputs.changed.connect(self._show_rows)
