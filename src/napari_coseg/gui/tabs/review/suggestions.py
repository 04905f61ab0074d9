"""The list of what we would change in another tool's mask."""

from __future__ import annotations

from functools import partial

import numpy as np
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_coseg.coseg.corrections import ADDED
from napari_coseg.gui.controls.forms import row
from napari_coseg.gui.controls.keys import KeyedButtons
from napari_coseg.gui.controls.table import Column, Table
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.view.navigation import box_of, go_to
from napari_coseg.results.suggestions import Suggestion, suggestions
from napari_coseg.results.tables import amount_text

_COLUMNS = (
    Column("Suggestion", lambda each: each.action.capitalize()),
    Column("Size", lambda each: each.region, lambda r: f"{amount_text(r.size)} {r.unit}"),
)


class SuggestionList(QWidget):
    """It shows only while there are suggestions. The one that is selected is framed."""

    def __init__(self, dock: Dock, keys: KeyedButtons) -> None:
        super().__init__()
        self._dock, self._workspace, self.table = dock, dock.workspace, Table()
        self.table.setSortingEnabled(False)
        self.table.setMaximumHeight(110)
        apply = partial(dock.runner.now, self._apply)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.table)
        layout.addWidget(
            row(
                keys.add("Next suggestion", "Go to the next suggestion.", self._step, "G"),
                keys.add("Take it", "Make the selected change, and go on.", apply, "Y"),
            )
        )
        self.table.moved.connect(self._visit)
        self.hide()

    def show_result(self) -> None:
        """The given mask is hidden, since it would cover what is taken out of it."""
        given = self._workspace.shown.document.given if self._workspace.shown else {}
        for layer in filter(None, map(given.get, ("outline1", "outline2"))):
            layer.visible = False
        self.refresh()

    def refresh(self) -> None:
        shown = self._workspace.shown
        if shown and any(each.outline is not None for each in shown.automatic.case.subjects):
            self._dock.background.do(self._list)
        else:
            self._fill([], 0)

    def _list(self) -> Job:
        if shown := self._workspace.shown:
            revision = shown.document.revision
            listed = yield lambda _: suggestions(revision.result)
            if shown is self._workspace.shown and revision is shown.document.revision:
                self._fill(listed, self.table.currentIndex().row())

    def _fill(self, listed: list[Suggestion], place: int) -> None:
        self.table.fill(_COLUMNS, listed)
        self.setVisible(bool(listed))
        if listed and place >= 0:
            self.table.selectRow(min(place, len(listed) - 1))

    def _step(self) -> None:
        self.table.selectRow((self.table.currentIndex().row() + 1) % max(len(self.table.rows), 1))

    def _mask(self, suggestion: Suggestion) -> np.ndarray:
        assert self._workspace.shown is not None
        scan = self._workspace.shown.automatic.scans[suggestion.region.image - 1]
        mask = np.zeros(scan.shape, bool)
        mask[suggestion.pixels] = True
        return mask

    def _visit(self, suggestion: Suggestion) -> None:
        if shown := self._workspace.shown:
            placement = shown.placements[suggestion.region.image - 1]
            self._workspace.framed = placement, box_of(self._mask(suggestion))
            go_to(self._workspace, placement, suggestion.region.index)

    def _apply(self) -> None:
        if (shown := self._workspace.shown) and self.table.selected:
            chosen, document = self.table.selected[0], shown.document
            side, place = chosen.region.image - 1, self.table.currentIndex().row()
            pixels = np.nonzero(document.placements[side].to_layer(self._mask(chosen)))
            marks = ADDED if chosen.action == "add" else document.erased(side, pixels)
            document.apply([document.edit(side, pixels, marks)])
            self._fill([each for each in self.table.rows if each is not chosen], place)
