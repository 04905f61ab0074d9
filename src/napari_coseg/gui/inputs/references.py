"""Further normal images: layers, files or a whole folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_coseg.gui.inputs.pickers import LayerListPicker, LayerWatch
from napari_coseg.gui.inputs.scan_inputs import is_image


class ReferencePicker(LayerListPicker):
    """`value` holds the layers. `paths` are files or folders, which never open as layers."""

    _paths: tuple[Path, ...] = ()

    def __init__(self, watch: LayerWatch) -> None:
        super().__init__(watch, is_image)

    @property
    def paths(self) -> list[Path]:
        return list(self._paths)

    @paths.setter
    def paths(self, paths: Sequence[str | Path]) -> None:
        before, self._paths = self._paths, tuple(map(Path, paths))
        self._refresh()
        if before != self._paths:
            self.changed.emit()

    def _names(self) -> list[str]:
        names = [path.name for path in self._paths]
        return [*(names if len(names) < 3 else [f"{len(names)} files"]), *super()._names()]

    def _fill_menu(self) -> None:
        super()._fill_menu()
        self._menu.addSeparator()
        self._menu.addAction("A folder of controls…", self._ask)
        self._menu.addAction("None", self._clear)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of controls"):
            self.paths = [Path(folder)]

    def _clear(self) -> None:
        self.value, self.paths = [], []
