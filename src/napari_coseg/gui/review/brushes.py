"""A row of named brushes, each one click from painting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QPushButton, QWidget

from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.layers.companions import colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.workspace import Workspace

ERASER = 0
_BRUSHES_ACROSS = 40  # a new layer's brush is this fraction of the image's width


@dataclass(frozen=True)
class BrushSet:
    """`kind` names the layers, `brushes` maps a name to its label, `palette` colours 1, 2, ..."""

    kind: str
    brushes: dict[str, int]
    palette: tuple[str, ...]


class Brushes(QWidget):
    """Makes a strokes layer on each chosen scan. A second click puts the brush down."""

    def __init__(
        self,
        workspace: Workspace,
        runner: Runner,
        inputs: Callable[[], Sequence[ScanInputs]],
        prepare_view: Callable[[], None],
    ) -> None:
        super().__init__()
        self._workspace, self._runner = workspace, runner
        self._inputs, self._prepare_view = inputs, prepare_view
        self._set = BrushSet("", {}, ())
        self.buttons: dict[str, QPushButton] = {}
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(3)
        workspace.layers.selection.events.active.connect(self._show_held)

    def offer(self, brushes: BrushSet) -> None:
        """Strokes mean something else in another set, so each set has layers of its own."""
        if brushes == self._set:
            return
        self._set = brushes
        for old in self.buttons.values():
            old.setParent(None)
            old.deleteLater()
        self.buttons = {name: self._button(name, label) for name, label in self._labels.items()}
        self.link()

    def link(self) -> None:
        """Choose each scan's own strokes of this set, unless the user has chosen other ones."""
        companions, brushes = self._workspace.companions, self._set
        for each in self._inputs():
            held = companions.of(each.seeds.value)
            if each.seeds.value is None or (held and held.kind != brushes.kind):
                own = companions.find(each.image.value, brushes.kind)
                each.seeds.value = own.layer if own else None
                if held:
                    held.layer.visible, held.layer.mode = False, "pan_zoom"
                if own:
                    own.layer.visible = True
        self._show_held()

    @property
    def kind(self) -> str:
        return self._set.kind

    @property
    def _labels(self) -> dict[str, int]:
        return {**self._set.brushes, "Erase": ERASER}

    def _button(self, name: str, label: int) -> QPushButton:
        made = QPushButton(name)
        made.setCheckable(True)
        made.setMinimumWidth(20)
        if label != ERASER:
            swatch = QPixmap(9, 9)
            swatch.fill(QColor(self._set.palette[label - 1]))
            made.setIcon(QIcon(swatch))
            made.setIconSize(swatch.size())
        action = "Erase strokes" if label == ERASER else f"Paint what must be “{name}”"
        made.setToolTip(tip(f"{action}, then press Run. Click again to go back to panning."))
        made.clicked.connect(partial(self._on_click, label))
        self._row.addWidget(made)
        return made

    @property
    def in_hand(self) -> Any:
        """The strokes layer that a drag would paint, if any."""
        layer = self._workspace.layers.selection.active
        ours = layer is not None and any(each.seeds.value is layer for each in self._inputs())
        return layer if ours and layer.mode in ("paint", "erase") else None

    def _held_label(self) -> int | None:
        if (layer := self.in_hand) is None:
            return None
        return ERASER if layer.mode == "erase" else layer.selected_label

    def _show_held(self, _: Any = None) -> None:
        for name, label in self._labels.items():
            if name in self.buttons:
                self.buttons[name].setChecked(label == self._held_label())

    def _on_click(self, label: int, *_: Any) -> None:
        if label == self._held_label():
            self.in_hand.mode = "pan_zoom"
        else:
            self._runner.do(self._pick_up, label)
        self._show_held()

    def layer_for(self, inputs: ScanInputs) -> Any:
        """This set's strokes layer on the scan, made if need be, and chosen as its strokes."""
        whole, companions = inputs.whole(), self._workspace.companions
        placement = Placement(inputs.image.value, whole, whole, all_times=True)
        is_new = companions.find(placement.image, self._set.kind) is None
        style = {"colormap": colours(*self._set.palette), "opacity": 0.9}
        layer = companions.blank(placement, self._set.kind, **style)
        if layer is not None and is_new:
            layer.brush_size = max(3, max(whole.shape) // _BRUSHES_ACROSS)
        inputs.seeds.value = layer
        return layer

    def _layer_with_given_strokes(self, inputs: ScanInputs) -> Any:
        """Strokes in a layer of the user's own carry over, since the brushes take its place."""
        companions, given = self._workspace.companions, inputs.seeds.value
        strokes = None
        if given is not None and not companions.of(given):
            source = inputs.snapshot(one_slice=False)
            strokes = source.load_seeds(source.whole)
        layer = self.layer_for(inputs)
        if strokes is not None and (own := companions.of(layer)):
            strokes = own.placement.to_layer(strokes).astype(np.uint8)
            layer.data = np.where(strokes, strokes, layer.data)
        return layer

    def _pick_up(self, label: int) -> str:
        workspace, layers = self._workspace, []
        with workspace.compare.held():
            for each in self._inputs():
                layers.append(self._layer_with_given_strokes(each))
            self._prepare_view()
            workspace.compare.arrange()
        layers = [layer for layer in layers if layer in workspace.layers]
        for layer in layers:
            layer.visible = True
            layer.selected_label = label or layer.selected_label
            layer.mode = "paint" if label else "erase"
            for event in (layer.events.mode, layer.events.selected_label):
                event.connect(self._show_held)
        if layers:
            workspace.layers.selection.active = layers[0]
        self._show_held()
        return ""
