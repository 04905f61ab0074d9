"""Controls that choose layers. They hold layers by identity and follow the layer list."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QMenu, QPushButton

from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.gui.workspace import Workspace

Accepts = Callable[[Any], bool]


class LayerWatch(QObject):
    """The viewer's news as Qt signals, which end when the widget that is its parent does."""

    changed = Signal()  # layers have come, gone or been renamed
    result_shown = Signal()
    compare_toggled = Signal()
    slider_moved = Signal()
    used_layer_deleted = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self.layers = layers = workspace.layers
        self.dims = workspace.dims
        self.in_use: list[Any] = []  # by the run that is on
        for event in (layers.events.inserted, layers.events.removed, layers.events.renamed):
            event.connect(self._on_layers)
        for event in (self.dims.events.point, self.dims.events.order):
            event.connect(self._on_slider)
        workspace.result_shown.connect(self._on_result)
        workspace.compare.toggled.connect(self._on_compare)

    @property
    def deleted_in_use(self) -> list[Any]:
        return [layer for layer in self.in_use if layer not in self.layers]

    def _on_layers(self, _: Any) -> None:
        if self.deleted_in_use:
            self._pass_on("used_layer_deleted")
        self._pass_on("changed")

    def _on_slider(self, _: Any) -> None:
        self._pass_on("slider_moved")

    def _on_result(self) -> None:
        self._pass_on("result_shown")

    def _on_compare(self) -> None:
        self._pass_on("compare_toggled")

    def _pass_on(self, signal: str) -> None:
        with contextlib.suppress(RuntimeError):  # Qt has deleted the widget; the viewer lives on
            getattr(self, signal).emit()


class LayerPicker(QObject):
    """One layer, or None, which shows as `nothing`. It is `left_empty` if None was chosen."""

    changed = Signal()

    def __init__(self, watch: LayerWatch, accepts: Accepts, nothing: str) -> None:
        super().__init__(watch)
        self._layers, self._accepts, self._nothing = watch.layers, accepts, nothing
        self.left_empty = False
        self._listed: list[tuple[str, Any]] = []
        self._box = ComboBox(choices=self._choices)
        self.native = self._box.native
        self._box.changed.connect(self._announce)
        watch.changed.connect(self.refresh)
        self.refresh()

    @property
    def candidates(self) -> list[Any]:
        return [layer for layer in self._layers if self._accepts(layer)]

    @property
    def value(self) -> Any:
        return next((layer for _, layer in self._listed if id(layer) == self._box.value), None)

    @value.setter
    def value(self, layer: Any) -> None:
        self.left_empty = layer is None
        self._box.value = 0 if layer is None else id(layer)

    @property
    def nothing(self) -> str:
        return self._nothing

    @nothing.setter
    def nothing(self, text: str) -> None:
        if text != self._nothing:
            self._nothing = text
            self._relist(self.value)

    def _choices(self, _: Any) -> list[tuple[str, int]]:
        choices = {self._nothing: 0}
        for title, layer in self._listed:
            while title in choices:  # magicgui would drop one of two equal titles
                title += " "
            choices[title] = id(layer)
        return list(choices.items())

    def refresh(self) -> None:
        chosen, listed = self.value, [(layer_title(layer), layer) for layer in self.candidates]
        if listed == self._listed:
            return
        self._listed = listed
        self._relist(chosen if chosen in self.candidates else None)
        if self.value is not chosen:
            self.changed.emit()

    def _relist(self, chosen: Any) -> None:
        with self._box.changed.blocked():
            self._box.reset_choices()
            self._box.value = 0 if chosen is None else id(chosen)

    def _announce(self) -> None:
        self.left_empty = self.value is None
        self.changed.emit()


class LayerListPicker(QPushButton):
    """Any number of layers, in the order in which they were ticked."""

    changed = Signal()

    def __init__(self, watch: LayerWatch, accepts: Accepts) -> None:
        super().__init__()
        self._layers, self._accepts = watch.layers, accepts
        self._chosen: list[Any] = []
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill_menu)
        self.setMenu(self._menu)
        self.setMinimumWidth(60)
        watch.changed.connect(self._refresh)
        self._refresh()

    @property
    def value(self) -> list[Any]:
        return list(self._chosen)

    @value.setter
    def value(self, layers: list[Any]) -> None:
        before, self._chosen = self._chosen, [each for each in layers if each in self._layers]
        self.setText(", ".join(self._names()).replace("&", "&&") or "None")
        if before != self._chosen:
            self.changed.emit()

    def _names(self) -> list[str]:
        return [layer.name for layer in self._chosen]

    def _refresh(self) -> None:
        self.value = self._chosen

    def _fill_menu(self) -> None:
        self._menu.clear()
        for layer in filter(self._accepts, self._layers):
            action: Any = self._menu.addAction(layer_title(layer).replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer in self._chosen)
            action.toggled.connect(partial(self._tick, layer))

    def _tick(self, layer: Any, ticked: bool) -> None:
        self.value = [each for each in self._chosen if each is not layer] + [layer] * ticked
