"""Buttons with keys, which work while the button is on the screen."""

from __future__ import annotations

from collections.abc import Callable

from napari.components import LayerList
from napari.layers import Points, Shapes
from napari.utils.events import Event
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QPushButton

from napari_coseg.gui.controls.forms import button


class KeyedButtons:
    """`by_text` holds the buttons that `add` has made."""

    def __init__(self, layers: LayerList) -> None:
        self.by_text: dict[str, QPushButton] = {}
        self._keys: list[QShortcut] = []
        layers.selection.events.active.connect(self._on_active)

    def add(self, text: str, help: str, action: Callable[[], object], key: str = "") -> QPushButton:
        made = button(text, help + f" Key: {key}." * bool(key), lambda: action())
        self.by_text[text] = made
        made.setMinimumWidth(24)
        if key:
            self._keys.append(shortcut := QShortcut(QKeySequence(key), made))
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(made.click)
        return made

    def _on_active(self, event: Event) -> None:
        """napari's own tools for shapes and points are on the same letters."""
        for key in self._keys:
            key.setEnabled(not isinstance(event.value, Points | Shapes))
