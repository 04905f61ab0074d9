"""Rows of named brushes, each one click from painting."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QGridLayout, QPushButton, QWidget

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.task import Task, Words
from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.dock_base import DockBase
from napari_coseg.gui.document import CLASS_STROKES, strokes_kind
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, labels_on
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, GREEN, PURPLE, YELLOW, colours
from napari_coseg.gui.layers.placement import Placement

ERASER = 0
_IN_A_ROW = 3
_ON_COLOURS = GREEN, YELLOW, "#0060FF", "#FF00FF"


@dataclass(frozen=True)
class BrushSet:
    """`kind` names the layers, `brushes` maps a name to its label, `palette` colours 1, 2, ..."""

    kind: str
    brushes: dict[str, int]
    palette: tuple[str, ...]


def class_brushes(names: Sequence[str]) -> BrushSet:
    return BrushSet(CLASS_STROKES, {x: n for n, x in enumerate(names, 1)}, CLASS_COLOURS)


def brushes_for(task: Task[Any, Any], words: Words, image: Image | None) -> BrushSet:
    other = FOREGROUND_SEED + BACKGROUND_SEED - task.finding_seed
    brushes = {words.finding_brush: task.finding_seed, words.other_brush: other}
    return BrushSet(strokes_kind(task), brushes, _stroke_colours(image))


def _stroke_colours(image: Image | None) -> tuple[str, ...]:
    """On a coloured image, the two whose hues are most opposed to its own: pink is lost on H&E."""
    if image is None or not (image.rgb or image.colormap.name != "gray"):
        return GREEN, PURPLE
    mean = image.thumbnail[..., :3].mean(axis=(0, 1))
    likeness = np.array([QColor(each).getRgb()[:3] for each in _ON_COLOURS]) @ (mean - mean.mean())
    return tuple(_ON_COLOURS[index] for index in sorted(np.argsort(likeness)[:2]))


class BrushRow(QWidget):
    """A button for each label, to paint `_targets` with. A second click puts the brush down."""

    def __init__(self, dock: DockBase) -> None:
        super().__init__()
        self._dock, self._workspace = dock, dock.workspace
        self.buttons: dict[str, QPushButton] = {}
        self._labels: dict[QPushButton, int] = {}
        self._row = QGridLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(3)
        dock.workspace.layers.selection.events.active.connect(self._show_held)

    def _targets(self) -> list[Layer]:
        raise NotImplementedError

    def _prepare(self) -> None:
        """Make the layers to paint on, where there are none yet."""

    def _add(self, name: str, label: int, colour: str | None, tooltip: str) -> None:
        made = self.buttons[name] = QPushButton(name.replace("&", "&&"))
        self._labels[made] = label
        made.setCheckable(True)
        made.setMinimumWidth(20)
        if colour:
            swatch = QPixmap(9, 9)
            swatch.fill(QColor(colour))
            made.setIcon(QIcon(swatch))
            made.setIconSize(swatch.size())
        made.setToolTip(tip(f"{tooltip} Click again to go back to panning."))
        made.clicked.connect(partial(self._on_click, label))
        self._row.addWidget(made, *divmod(len(self._labels) - 1, _IN_A_ROW))

    @property
    def in_hand(self) -> Layer | None:
        """The layer that a drag would paint, if it is one of this row's."""
        layer = self._workspace.layers.selection.active
        ours = layer is not None and layer in self._targets()
        return layer if ours and layer.mode in ("paint", "erase") else None

    def _held_label(self) -> int | None:
        if (layer := self.in_hand) is None:
            return None
        return ERASER if layer.mode == "erase" else layer.selected_label

    def _show_held(self, _: object = None) -> None:
        for layer in self._targets():
            for name in {"mode", "selected_label"}.intersection(layer.events):
                layer.events[name].connect(self._show_held)
        for button, label in self._labels.items():
            button.setChecked(label == self._held_label())

    def _on_click(self, label: int, *_: object) -> None:
        if label == self._held_label():
            for layer in self._targets():
                layer.mode = "pan_zoom"
        else:
            self._dock.runner.now(self._pick_up, label)
        self._show_held()

    def _pick_up(self, label: int) -> str:
        self._prepare()
        workspace = self._workspace
        layers = [layer for layer in self._targets() if layer in workspace.layers]
        for layer in layers:
            layer.visible = True
        workspace.compare.arrange()
        for layer in layers:
            layer.selected_label = label or layer.selected_label
            layer.mode = "paint" if label else "erase"
        if layers:
            workspace.layers.selection.active = layers[0]
        self._show_held()
        return workspace.overlays.take_notices()


class HandTools(BrushRow):
    """Change the findings themselves, at once."""

    def __init__(self, dock: DockBase) -> None:
        super().__init__(dock)
        self._add("Draw", 1, None, "Add exactly these pixels to the findings.")
        self._add("Rub out", ERASER, None, "Take exactly these pixels out of the findings.")

    def _targets(self) -> list[Layer]:
        return self._workspace.shown.findings_layers if self._workspace.shown else []


class Brushes(BrushRow):
    """Paints strokes for the next run, in a layer on each chosen scan."""

    def __init__(self, dock: DockBase) -> None:
        super().__init__(dock)
        self._set = BrushSet("", {}, ())
        for each in dock.inputs:
            each.image.changed.connect(self.link)
            each.seeds.changed.connect(self._show_held)
        dock.workspace.brush_pressed.connect(self._on_press)

    @property
    def kind(self) -> str:
        return self._set.kind

    @property
    def layer_style(self) -> dict[str, Any]:
        return {"colormap": colours(*self._set.palette), "opacity": 0.9}

    def offer(self, brushes: BrushSet) -> None:
        """Strokes mean something else in another set, so each set has layers of its own."""
        if brushes == self._set:
            return
        self._set = brushes
        for old in self.buttons.values():
            old.setParent(None)
            old.deleteLater()
        self.buttons, self._labels = {}, {}
        for name, label in brushes.brushes.items():
            tooltip = f"Paint a stroke on what must be “{name}”, then press Run."
            self._add(name, label, brushes.palette[(label - 1) % len(brushes.palette)], tooltip)
        self._add("Erase", ERASER, None, "Erase strokes, then press Run.")
        self.link()

    def link(self) -> None:
        """Choose each scan's own strokes of this set, unless the user has chosen other ones."""
        overlays, brushes = self._workspace.overlays, self._set
        for each in self._dock.chosen:
            held = overlays.of(each.seeds.value)
            if each.seeds.value is None or (held and held.kind != brushes.kind):
                own = overlays.find(each.image.value, brushes.kind)
                each.seeds.value = own.layer if own else None
                if held:
                    held.layer.visible, held.layer.mode = False, "pan_zoom"
                if own:
                    own.layer.visible, own.layer.colormap = True, self.layer_style["colormap"]
                    with suppress(InputError):  # the brush will say what is wrong with the layers
                        self._dock.keep([own.layer])
        self._show_held()

    def layer_for(self, inputs: ScanInputs) -> Layer:
        """This set's strokes layer on the scan, made if need be, and chosen as its strokes."""
        placement, overlays = inputs.canvas(), self._workspace.overlays
        layer = overlays.blank(placement, self._set.kind, **self.layer_style)
        assert layer is not None
        inputs.seeds.value = layer
        self._dock.keep([layer])
        return layer

    def paint(self, inputs: ScanInputs, strokes: np.ndarray, placement: Placement) -> None:
        """Add strokes that lie on the grid of the placed scan."""
        if own := self._workspace.overlays.of(self.layer_for(inputs)):
            strokes = own.placement.take(placement.to_layer(strokes), placement)
            own.layer.data = np.where(strokes, strokes, own.layer.data).astype(np.uint8)

    def _targets(self) -> list[Layer]:
        return [each.seeds.value for each in self._dock.chosen if each.seeds.value is not None]

    def _prepare(self) -> None:
        """Strokes in a layer of the user's own carry over, since the brushes take its place.

        The second scan gets a layer only once it is painted on.
        """
        workspace = self._workspace
        for each in self._dock.chosen:
            if (given := each.seeds.value) is None and each is not self._dock.chosen[0]:
                continue
            if given is None or workspace.overlays.of(given):
                self.layer_for(each)
            else:
                whole = each.whole()
                placement = Placement(each.image.value, whole, whole)
                self.paint(each, labels_on(workspace, given, placement), placement)
        self._dock.prepare_view()

    def _on_press(self, image: Image) -> None:
        for each in self._dock.chosen if self.in_hand else ():
            if each.image.value is image and each.seeds.value is None:
                self._dock.runner.now(self.layer_for, each)
