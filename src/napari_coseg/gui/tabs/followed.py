"""A follow-up on the screen: stepping through its lesions, and correcting them."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from superqt.utils import signals_blocked

from napari_coseg.follow.result import FollowUp
from napari_coseg.follow.rows import LesionRow, Status
from napari_coseg.gui.controls.forms import column, paragraph, row
from napari_coseg.gui.controls.keys import KeyedButtons
from napari_coseg.gui.controls.table import Column, Table
from napari_coseg.gui.dock_base import DockBase
from napari_coseg.gui.inputs.brushes import ERASER, BrushRow
from napari_coseg.gui.layers import overlays
from napari_coseg.gui.layers.overlays import OverlayLayer
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Job, delay
from napari_coseg.gui.view.navigation import go_to
from napari_coseg.results.tables import amount_text

_COLOURS: dict[Status, str] = {
    **{"new": overlays.VERMILION, "enlarging": overlays.ORANGE},
    **{"stable": overlays.SKY, "shrinking": overlays.GREEN},
}
_LEGEND = "Red: new. Orange: enlarging. Blue: stable. Green: shrinking. Yellow: at baseline."
_AFTER_STROKE_MS, _MOST_UNDONE = 250, 10


class FollowedLesions(QObject):
    """`result` is the `FollowUp` with its corrections, and `outlines` has a layer for each visit.

    A correction changes the layers or `_statuses`, and `recount` brings the result up to them.
    """

    changed = Signal()

    def __init__(self, dock: DockBase) -> None:
        super().__init__(dock)
        self._dock, self._workspace = dock, dock.workspace
        self.automatic: FollowUp | None = None
        self.result: FollowUp | None = None
        self.outlines: list[OverlayLayer] = []
        self._statuses: dict[tuple[int, int], Status] = {}
        self._earlier: deque[FollowUp] = deque(maxlen=_MOST_UNDONE)
        self._gap = 0  # the row at which lesions were last rejected
        self._stale = delay(self, _AFTER_STROKE_MS, partial(dock.background.do, self.recount))
        self.summary, self.table, self.tools = paragraph(bold=True), Table(), _Tools(dock, self)
        self.table.setFixedHeight(170)
        self.table.moved.connect(self._go_to)
        self.keys = KeyedButtons(dock.workspace.layers)
        add, do = self.keys.add, dock.background.do
        relabel = "Give the selected row the next status: new, enlarging, stable, shrinking."
        buttons = row(
            add("▲", "Go to the previous row.", partial(self.step, -1), "Shift+N"),
            add("▼", "Go to the next row.", partial(self.step, 1), "N"),
            add("Reject", "Take the selected lesions out of every visit.", self.reject, "R"),
            add("Relabel", relabel, self.relabel, "L"),
            add("Undo", "Take back the last correction.", partial(do, self._go_back), "U"),
            add("Revert", "Drop every correction.", partial(do, self._go_back, True)),
        )
        self.native = column(self.summary, self.table, buttons, self.tools)

    @property
    def current(self) -> LesionRow | None:
        return next(iter(self.table.selected), None)

    def show(self, automatic: FollowUp, result: FollowUp, placements: Sequence[Placement]) -> None:
        self.automatic, self.outlines, self._gap = automatic, [], 0
        self._earlier.clear()
        put, colours = self._workspace.overlays, overlays.colours(overlays.YELLOW)
        for kind, placement, labels in zip(kinds(placements), placements, result.labels):
            layer = put.put_outlines(placement, kind, placement.to_layer(labels), colours)
            if layer is None or (outline := put.of(layer)) is None:
                return self.clear()
            self.outlines.append(outline)
            for event in (layer.events.paint, layer.events.data):
                event.connect(self._on_paint)
        put.show_only([each.layer for each in self.outlines])
        self._list(result)
        self.table.selectRow(0)

    def clear(self) -> None:
        self.automatic, self.result, self.outlines = None, None, []
        self.changed.emit()

    def step(self, by: int) -> None:
        if rows := self.table.rows:
            place = rows.index(self.current) + by if self.current else self._gap + min(by, 0)
            self.table.selectRow(place % len(rows))

    def reject(self) -> None:
        if chosen := self.table.selected:
            self._gap, numbers = self.table.rows.index(chosen[0]), [each.lesion for each in chosen]
            self._gap -= sum(each.lesion in numbers for each in self.table.rows[: self._gap])
            for each in self.outlines:
                each.data[np.isin(each.data, numbers)] = 0
                each.layer.refresh(extent=False)
            self._fill([each for each in self.table.rows if each.lesion not in numbers])
            self._dock.background.do(self.recount)

    def relabel(self) -> None:
        if (chosen := self.current) and chosen.status in _COLOURS:
            key, order = (chosen.lesion, chosen.visit), [*_COLOURS]
            now = order.index(self._statuses.get(key, chosen.status))
            self._statuses[key] = order[(now + 1) % len(order)]
            self._dock.background.do(self.recount)

    def recount(self) -> Job:
        while (before := self.result) is not None:
            labels = [each.placement.from_layer(each.data.copy()) for each in self.outlines]
            statuses = dict(self._statuses)
            if statuses == before.relabelled and all(map(np.array_equal, labels, before.labels)):
                return
            after = yield partial(before.edited, labels, statuses)
            if before is self.result and statuses == self._statuses:
                self._earlier.append(before)
                self._list(after)

    def _on_paint(self) -> None:
        self._stale.start()

    def _go_back(self, to_automatic: bool = False) -> Job:
        yield from self.recount()
        if self.result and self.automatic and (to_automatic or self._earlier):
            if to_automatic:
                self._earlier.extend([self.result, self.automatic])
            result = self._earlier.pop()
            for each, labels in zip(self.outlines, result.labels):
                each.data[...] = each.placement.to_layer(labels)
                each.layer.refresh(extent=False)
            self._list(result)

    def _list(self, result: FollowUp) -> None:
        self.result, self._statuses = result, result.relabelled
        for visit, each in enumerate(self.outlines, 1):
            # Once corrected, every visit's outlines are kept, as their numbers belong together.
            each.computed = each.data.copy() if result is self.automatic else np.empty(0)
            rows = {own.lesion: own for own in result.lesions if own.visit == visit}
            statuses = (
                rows[n].status if n in rows else "new" for n in range(1, 2 + max(rows, default=0))
            )
            each.layer.colormap = overlays.colours(
                *(_COLOURS.get(s, overlays.YELLOW) for s in statuses)
            )
            each.layer.features = {
                "index": list(rows),
                **{name: [r[name] for r in rows.values()] for name in ("status", "size", "change")},
            }
        # Corrected rows keep their places, so that stepping on skips none.
        listed = self.table.rows if result is not self.automatic else ()
        places = {(each.lesion, each.visit): place for place, each in enumerate(listed)}
        shown = sorted((r for r in result.lesions if r.status != "absent"), key=_most_telling_first)
        self._fill(sorted(shown, key=lambda r: places.get((r.lesion, r.visit), len(places))))
        self.summary.setText("\n".join(result.summary))
        self._workspace.to_console(follow_result=result)
        self.changed.emit()

    def _fill(self, rows: Sequence[LesionRow]) -> None:
        chosen = self.current
        self.table.fill(_columns(rows), rows)
        for place, each in enumerate(self.table.rows):
            if chosen and (each.lesion, each.visit) == (chosen.lesion, chosen.visit):
                with signals_blocked(self.table):
                    self.table.selectRow(place)

    def _go_to(self, chosen: LesionRow) -> None:
        """Show the lesion at its visit, beside the same place at the visit before."""
        if self.result is None:
            return
        workspace, pair = self._workspace, (max(chosen.visit - 1, 1), max(chosen.visit, 2))
        places = {r.visit: r.index for r in self.result.lesions if r.lesion == chosen.lesion}
        placements = [self.outlines[visit - 1].placement for visit in pair]
        images = [each.image for each in placements]
        if workspace.compare.wanted and images[0] is not images[1]:
            centres = [
                each.image_index(at) for each, n in zip(placements, pair) if (at := places[n])
            ]
            workspace.compare.show(images, centres if len(centres) == 2 else None)
        if chosen.index is not None:
            go_to(workspace, self.outlines[chosen.visit - 1].placement, chosen.index)
        for each in self.outlines:
            each.layer.selected_label = chosen.lesion


class _Tools(BrushRow):
    """The brush paints with the selected lesion's number, or with one that no visit has."""

    _SELECTED, _ANOTHER = 1, 2

    def __init__(self, dock: DockBase, lesions: FollowedLesions) -> None:
        super().__init__(dock)
        self._lesions = lesions
        self._add("Draw", self._SELECTED, None, "Add pixels to the selected lesion, in any visit.")
        self._add("Add lesion", self._ANOTHER, None, "Draw a lesion that was missed.")
        self._add("Rub out", ERASER, None, "Take pixels out of any lesion.")

    def _targets(self) -> list[Layer]:
        """Those of the visits on the screen, the selected row's first."""
        outlines, chosen = self._lesions.outlines, self._lesions.current
        first = outlines[chosen.visit - 1 : chosen.visit] if chosen else []
        return [each.layer for each in dict.fromkeys(first + outlines) if each.image.visible]

    def _held_label(self) -> int | None:
        label, chosen = super()._held_label(), self._lesions.current
        return label and (self._SELECTED if chosen and label == chosen.lesion else self._ANOTHER)

    def _pick_up(self, label: int) -> str:
        if label == self._SELECTED and (chosen := self._lesions.current):
            return super()._pick_up(chosen.lesion)
        return super()._pick_up(
            label and 1 + max(int(x.data.max()) for x in self._lesions.outlines)
        )


def kinds(placements: Sequence[Placement]) -> list[str]:
    """What each visit's layer is called. Frames of one movie get a number."""
    images = [each.image for each in placements]
    shared = (sum(other is each for other in images) > 1 for each in images)
    return ["followed lesions" + f" {number}" * each for number, each in enumerate(shared, 1)]


def _most_telling_first(row: LesionRow) -> tuple[bool, float]:
    return row.status not in ("new", "enlarging"), -abs(row.change or 0)


def _columns(rows: Sequence[LesionRow]) -> list[Column]:
    unit = rows[0].unit if rows else "Size"
    source = "Whether its size was found in this scan, given, edited or carried over from another."
    return [
        Column("No.", attrgetter("lesion")),
        Column("Visit", attrgetter("visit")),
        Column("Status", attrgetter("status"), help=_LEGEND),
        Column(unit, lambda row: row.size or 0.0, amount_text, "The lesion's volume or area."),
        Column("Change", lambda row: row.change or 0.0, _change_text, "Since the visit before."),
        Column("Outline", lambda row: (row.outline or "").removesuffix(" over"), help=source),
    ]


def _change_text(change: float) -> str:
    return f"{'+' * (change > 0)}{amount_text(change)}" if change else ""
