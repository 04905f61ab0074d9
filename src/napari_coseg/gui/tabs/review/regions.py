"""The table of regions: stepping through them, and rejecting them."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal
from superqt.utils import signals_blocked

from napari_coseg.coseg.summary import counted_text
from napari_coseg.gui.controls.forms import Form, button, column, row, tip
from napari_coseg.gui.controls.table import Column, Table
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.document import Revision
from napari_coseg.gui.layers.overlays import CYAN, colours
from napari_coseg.gui.running.runner import Job, delay
from napari_coseg.gui.view.navigation import box_of, go_to
from napari_coseg.results.regions import Region
from napari_coseg.results.tables import amount_text

_AFTER_STROKE_MS = 20
_MOST_COLOURS = 1000  # then they repeat; the frame still tells which region is meant


class RegionList(QObject):
    """`current` is the region that stands out on the screen."""

    changed = Signal()  # the regions have new numbers
    stepped = Signal()

    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        self._workspace = dock.workspace
        self.current: Region | None = None
        self._gap = 0  # the row at which regions were last rejected
        self._marked: tuple[Layer, tuple[str, ...]] | None = None  # a layer, and its colours
        self.table = Table()
        self.scan = ComboBox(choices=self._scans)
        self.smallest, self.largest = _size_box(), _size_box()
        self.split = CheckBox(text="Split touching regions")
        self.split.tooltip = tip("Part regions where they are narrowest, as for touching cells.")
        form = Form()
        form.add("List", self.scan, "Whose regions the table lists.")
        sizes = row(self.smallest, self.largest)
        form.add("Size from, to", sizes, "List only regions of these sizes, in the table's unit.")
        reject = button("Reject all listed", "Take out every region listed.", self.reject_listed)
        self.filters = column(form, self.split, reject)
        self.stale = delay(self, _AFTER_STROKE_MS, lambda: dock.background.do(self._recount))
        for control in (self.scan, self.smallest, self.largest):
            control.changed.connect(self._list)
        self.split.changed.connect(self._on_split)
        self.table.clicked.connect(lambda cell: self._visit(self.table.rows[cell.row()]))
        self.table.moved.connect(self._visit)
        dock.workspace.clicked.connect(self.pick)
        dock.workspace.result_edited.connect(self._on_edit)

    def _scans(self, _: object) -> list[tuple[str, int]]:
        shown = self._workspace.shown
        roles = shown.automatic.words.scans[: len(shown.placements)] if shown else ()
        return [("All", 0), *((role, number) for number, role in enumerate(roles, 1))]

    def show_result(self) -> None:
        if shown := self._workspace.shown:
            with self.split.changed.blocked():
                self.split.value = shown.document.revision.split
        self._mark(None)
        self._gap = 0
        self.scan.reset_choices()
        self._list()
        if shown and not shown.document.revision.is_measured:
            self.stale.start()

    def _on_edit(self) -> None:
        self.stale.start()
        self._list()

    @property
    def summary(self) -> str:
        """A line for each scan, such as "Follow-up: 3 new lesions, 1.2 ml"."""
        if (shown := self._workspace.shown) is None:
            return ""
        words, lines = shown.automatic.words, []
        for side, scan in enumerate(shown.automatic.case.scans):
            sizes = [each.size for each in shown.remaining() if each.image == side + 1]
            found = counted_text(len(sizes), words.findings[side], sum(sizes), scan)
            lines.append(f"{words.scans[side]}: {found}")
        return "\n".join(lines)

    def step(self, by: int) -> None:
        if rows := self.table.rows:
            place = rows.index(self.current) + by if self.current in rows else None
            self.select(rows[(self._gap + min(by, 0) if place is None else place) % len(rows)])

    def select(self, region: Region | None, go: bool = True) -> None:
        with signals_blocked(self.table):
            if region in self.table.rows:
                self.table.selectRow(self.table.rows.index(region))
        self._visit(region) if region and go else self._mark(region)

    def pick(self, event: Event) -> None:
        """Select the region under a click on the canvas."""
        workspace, shown = self._workspace, self._workspace.shown
        for side, layer in enumerate(shown.findings_layers if shown else ()):
            if shown and workspace.is_under(shown.images[side], event):
                index = np.rint(layer.world_to_data(event.position)).astype(int)
                if ((index >= 0) & (index < layer.data.shape)).all():
                    self.select(self._numbered(side + 1, layer.data[*index]), go=False)

    def reject_selected(self) -> None:
        """The view stays, so that the user sees them go. The next step goes on from there."""
        if (shown := self._workspace.shown) and (chosen := self.table.selected):
            self._gap = self.table.rows.index(chosen[0])
            shown.document.reject(shown.regions, chosen)

    def reject_listed(self) -> None:
        if shown := self._workspace.shown:
            shown.document.reject(shown.regions, self.table.rows)

    def _numbered(self, image: int, number: int) -> Region | None:
        found = (each for each in self.table.rows if (each.image, each.number) == (image, number))
        return next(found, None)

    def _list(self) -> None:
        shown = self._workspace.shown
        scan, low, high = self.scan.value, self.smallest.value, self.largest.value or np.inf
        listed = [
            each
            for each in (shown.remaining() if shown else ())
            if scan in (0, each.image) and low <= each.size <= high
        ]
        if shown and not shown.task.takes_references:  # else the patient's come first
            listed.sort(key=attrgetter("size"), reverse=True)
        self.table.fill(_columns(shown.numbered) if shown else (), listed)
        self.select(self.current if self.current in listed else None, go=False)

    def _visit(self, region: Region) -> None:
        self._mark(region)
        if shown := self._workspace.shown:
            go_to(self._workspace, shown.placements[region.image - 1], region.index)
            self.stepped.emit()

    def _mark(self, region: Region | None) -> None:
        shown = self._workspace.shown
        if region is self.current:
            return
        self.current, self._workspace.framed = region, None
        if self._marked is not None:
            layer, usual = self._marked
            layer.colormap, self._marked = colours(*usual), None
        if shown and region:
            side = region.image - 1
            box = box_of(shown.regions.labels[side] == region.number)
            self._workspace.framed = shown.placements[side], box
            layer, usual = shown.findings_layers[side], shown.palette(side)
            # napari's colour map for chosen labels compiles for over a second at first use.
            count = min(max(each.number for each in shown.regions) + 1, _MOST_COLOURS)
            palette = list(usual) * (count // len(usual) + 1)
            palette[(region.number - 1) % len(palette)] = CYAN
            layer.colormap, self._marked = colours(*palette), (layer, usual)

    def _on_split(self, split: bool) -> None:
        if shown := self._workspace.shown:
            shown.document.set_split(split)

    def _recount(self) -> Job:
        if (shown := self._workspace.shown) is None:
            return
        revision = shown.document.revision
        yield lambda _: revision.features
        shown.sync()
        if shown is not self._workspace.shown or revision is not shown.document.revision:
            return  # the newer one is counted in its turn
        before = self.current
        shown.renumber(revision)
        self._workspace.to_console(coseg_result=revision.result)
        self._list()
        if before:
            number = revision.regions.labels[before.image - 1][before.index]
            self.select(self._numbered(before.image, number), go=False)
        self.changed.emit()


def _size_box() -> FloatSpinBox:
    box = FloatSpinBox(min=0, max=1e12)
    box.native.setSpecialValueText("any")
    box.native.setMinimumWidth(60)
    return box


def _columns(revision: Revision) -> list[Column]:
    """A few of the layers' features. The rest are in napari's features table and regions.csv."""

    measured = revision.regions.measured

    def feature(name: str, missing: object = math.nan) -> Callable[[Region], Any]:
        return lambda region: measured.get(region, {}).get(name, missing)

    roles, regions = revision.automatic.words.scans, revision.regions.rows
    units = " or ".join(sorted({region.unit for region in regions}))
    columns = [
        Column("Scan".center(14), attrgetter("image"), lambda image: roles[image - 1]),
        Column("No.", attrgetter("number")),
        Column(units or "Size", attrgetter("size"), amount_text, "The region's volume or area."),
        Column("Across", feature("longest_diameter"), "{:.3g}".format, "Its longest diameter."),
    ]
    if revision.automatic.score is not None:
        columns.append(Column("Score", feature("score"), "{:.2g}".format, "Higher is surer."))
    for name, meaning in ("side", "The patient's."), ("location", "By the McDonald criteria."):
        if any(row.get(name) for row in list(measured.values())):
            columns.append(Column(name.capitalize(), feature(name, ""), help=meaning))
    return columns[len(revision.placements) == 1 :]
