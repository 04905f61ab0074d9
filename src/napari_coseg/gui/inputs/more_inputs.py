"""The folded section that holds each scan's optional inputs."""

from __future__ import annotations

from collections.abc import Sequence

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QTabWidget

from napari_coseg.gui.controls.forms import folded
from napari_coseg.gui.inputs.scan_inputs import ScanInputs


class MoreInputs(QObject):
    """Its title tells when something in it is chosen."""

    def __init__(self, parent: QObject, title: str = "Masks and more inputs") -> None:
        super().__init__(parent)
        self._title, self._tabs = title, QTabWidget()
        self._inputs: list[ScanInputs] = []
        self.native = folded(title, self._tabs)

    def add(self, *inputs: ScanInputs) -> None:
        for each in inputs:
            each.form.setContentsMargins(4, 4, 4, 4)
            self._tabs.addTab(each.form, each.role)
            self._inputs.append(each)

    def show_for(self, chosen: Sequence[ScanInputs]) -> None:
        for index, each in enumerate(self._inputs):
            self._tabs.setTabText(index, each.role)
            self._tabs.setTabVisible(index, each in chosen)
        count = sum(len(each.layers) for each in chosen)
        self.native.setText(self._title + f" ({count} chosen)" * bool(count))
