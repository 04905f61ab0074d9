"""Controls that choose layers. They hold layers by identity and follow the layer list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from napari.layers import Image, Labels, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QMenu, QPushButton

from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.gui.workspace import Workspace


def has_pixels(layer: Layer) -> bool:
    return isinstance(layer, Image | Labels)


class LayerPicker(QComboBox):
    """One layer, or None, which shows as `nothing`. It is `left_empty` if None was chosen."""

    changed = Signal()

    def __init__(self, workspace: Workspace, accepts: Callable[[Layer], bool], nothing: str):
        super().__init__()
        self._layers, self._accepts = workspace.layers, accepts
        self._listed: list[Layer | None] = [None]
        self.left_empty = False
        self.addItem(nothing)
        self.currentIndexChanged.connect(self._announce)
        workspace.layers_changed.connect(self.refresh)
        self.refresh()

    @property
    def candidates(self) -> list[Layer]:
        return list(filter(self._accepts, self._layers))

    @property
    def value(self) -> Layer:
        """None if no layer is chosen."""
        return self._listed[self.currentIndex()]

    @value.setter
    def value(self, layer: Layer | None) -> None:
        self.left_empty = layer is None
        self.setCurrentIndex(self._listed.index(layer))

    def refresh(self) -> None:
        chosen, nothing, layers = self.value, self.itemText(0), self.candidates
        self.blockSignals(True)
        self._listed = [None, *layers]
        self.clear()
        self.addItems([nothing, *map(layer_title, layers)])
        self.setCurrentIndex(self._listed.index(chosen) if chosen in layers else 0)
        self.blockSignals(False)
        if self.value is not chosen:
            self.changed.emit()

    def _announce(self) -> None:
        self.left_empty = self.value is None
        self.changed.emit()


class ImagesPicker(QPushButton):
    """Any number of image layers, in the order in which they were ticked.

    Given the name of a `folder`, it also takes `paths`, which never open as layers.
    """

    changed = Signal()

    def __init__(self, workspace: Workspace, folder: str = "") -> None:
        super().__init__("None")
        self._layers, self._folder = workspace.layers, folder
        self._chosen: tuple[list[Image], list[Path]] = [], []
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill_menu)
        self.setMenu(self._menu)
        self.setMinimumWidth(60)
        workspace.layers_changed.connect(self._refresh)

    @property
    def value(self) -> list[Image]:
        return list(self._chosen[0])

    @value.setter
    def value(self, layers: Sequence[Image]) -> None:
        self._choose(layers, self.paths)

    @property
    def paths(self) -> list[Path]:
        return list(self._chosen[1])

    @paths.setter
    def paths(self, paths: Sequence[str | Path]) -> None:
        self._choose(self.value, paths)

    def _choose(self, layers: Sequence[Image], paths: Sequence[str | Path]) -> None:
        before = self._chosen
        self._chosen = [each for each in layers if each in self._layers], list(map(Path, paths))
        names = [path.name for path in self.paths] if len(paths) < 3 else [f"{len(paths)} files"]
        names += [layer.name for layer in self.value]
        self.setText(", ".join(names).replace("&", "&&") or "None")
        if before != self._chosen:
            self.changed.emit()

    def _refresh(self) -> None:
        self._choose(*self._chosen)

    def _fill_menu(self) -> None:
        self._menu.clear()
        for layer in (each for each in self._layers if isinstance(each, Image)):
            if action := self._menu.addAction(layer_title(layer).replace("&", "&&")):
                action.setCheckable(True)
                action.setChecked(layer in self.value)
                action.toggled.connect(partial(self._tick, layer))
        if self._folder:
            self._menu.addSeparator()
            self._menu.addAction(f"{self._folder}…", self._ask)
            self._menu.addAction("None", partial(self._choose, [], []))

    def _tick(self, layer: Image, ticked: bool) -> None:
        self.value = [each for each in self.value if each is not layer] + [layer] * ticked

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, self._folder):
            self.paths = [folder]
