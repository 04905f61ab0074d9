"""The Review tab: the region table, rejection, and the plots that explain a result."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox
from qtpy.QtCore import QObject, Signal

from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import Form, button, page, row, tip
from napari_coseg.gui.controls.table import Column, Table
from napari_coseg.gui.display.result_layers import go_to
from napari_coseg.gui.layers.companions import ORANGE, SKY
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.review.plots import Curve, Plot
from napari_coseg.gui.running.runner import Runner, delay
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.regions import Region, Regions
from napari_coseg.results.tables import amount_text

_AFTER_STROKE_MS = 300
_RAREST_SHARE = 1e-6


class Review(QObject):
    """Rejecting erases a region from its layer, so the layers alone say what is saved."""

    changed = Signal()

    def __init__(self, workspace: Workspace, runner: Runner) -> None:
        super().__init__(runner)
        self._workspace, self._runner = workspace, runner
        self._rejections: list[tuple[Regions, Sequence[Region]]] = []
        self.table = Table()
        self.scan = ComboBox(choices=[("Both scans", 0), ("Scan 1", 1), ("Scan 2", 2)])
        self.smallest, self.largest = _size_box("any"), _size_box("any")
        self.split = CheckBox(text="Split touching regions")
        self.split.tooltip = tip("Part regions where they are narrowest, as for touching cells.")
        self.before, self.after, self.lambda_curve = Plot(), Plot(), Plot()
        self.undo_button = button("Undo", "Bring back the last rejected regions.", self.undo)
        self.page = self._lay_out()
        self._stale = delay(self, _AFTER_STROKE_MS, self._recount)
        for control in (self.scan, self.smallest, self.largest):
            control.changed.connect(self._list)
        self.split.changed.connect(self._recount)
        self.table.clicked.connect(self._go_to)
        selection: Any = self.table.selectionModel()
        selection.currentRowChanged.connect(self._go_to)
        self.lambda_curve.hide()
        self._list()

    def _lay_out(self) -> Any:
        filters = Form()
        filters.add("List", self.scan, "Whose regions the table lists.")
        sizes = row(self.smallest, self.largest)
        filters.add(
            "Size from, to", sizes, "List only regions of these sizes, in the table's unit."
        )
        actions = row(
            button("Reject selected", "Take the selected regions out.", self.reject_selected),
            button("Reject all listed", "Take out every region in the table.", self.reject_listed),
            self.undo_button,
        )
        plots = self.before, self.after, self.lambda_curve
        for plot in plots[:2]:
            plot.setToolTip(
                tip(
                    "Share of pixels, on a log scale. Where one scan's curve stands above the "
                    "other's before, its extra pixels are left over, and the two agree after."
                )
            )
        return page(self.table, filters, self.split, actions, *plots, grow=self.table)

    def show_result(self) -> None:
        shown = self._workspace.shown
        self._rejections = []
        if shown is None:
            for plot in (self.before, self.after, self.lambda_curve):
                plot.show_curves("", [])
            self._list()
            return
        with self.split.changed.blocked():
            self.split.value = shown.regions.split
        for layer in (*shown.layers["foreground"], *shown.layers["residual"]):
            layer.events.paint.connect(self._on_edit)
            layer.events.data.connect(self._on_edit)
        self._stale.stop()
        self._plot(shown.result)
        self._list()

    def _plot(self, result: CosegResult) -> None:
        histograms, names = result.histograms, [scan.name for scan in result.scans]
        before, after = (
            np.log10(np.maximum(shares, _RAREST_SHARE))
            for shares in (histograms.before, histograms.after)
        )
        limits = np.log10(_RAREST_SHARE), max(float(before.max(initial=-5)), -5)
        for plot, title, heights in (
            (self.before, "Before: all analysed pixels", before),
            (self.after, "After: the foregrounds", after),
        ):
            curves = map(Curve, names, [histograms.centres] * 2, heights, (ORANGE, SKY))
            plot.show_curves(title, list(curves), histograms.quantity.split(",")[0], limits)
        self.lambda_curve.setVisible(bool(result.lambda_curve))
        if result.lambda_curve:
            weights, scores = np.array(result.lambda_curve).T
            curve, best = Curve("", np.log10(weights), scores, ORANGE), weights[scores.argmax()]
            title = f"Mutual information: best at lambda {best:.3g}"
            self.lambda_curve.show_curves(title, [curve], "log10 lambda", mark=np.log10(best))

    def _list(self) -> None:
        shown = self._workspace.shown
        regions = list(shown.regions) if shown else []
        low, high = self.smallest.value, self.largest.value or np.inf
        wanted = (self.scan.value,) if self.scan.value else (1, 2)
        listed = [each for each in regions if each.image in wanted and low <= each.size <= high]
        self.table.fill(_columns(regions), listed)
        self.undo_button.setEnabled(bool(self._rejections))
        self.changed.emit()

    def _go_to(self, index: Any, *_: Any) -> None:
        if index.isValid() and (shown := self._workspace.shown):
            region = self.table.rows[index.row()]
            go_to(self._workspace, shown.placements[region.image - 1], region.index)

    def _on_edit(self, _: Any) -> None:
        self._stale.start()

    def _recount(self) -> None:
        self._runner.do(self._begin_recount)

    def _begin_recount(self) -> None:
        if (shown := self._workspace.shown) is None:
            return
        before = shown.regions

        def relist(_: CosegResult) -> None:
            if shown.regions is not before:
                self._rejections = []
                self._list()

        shown.reviewed(self._runner, relist, self.split.value)

    def reject_selected(self) -> None:
        self._runner.do(self._reject, self._workspace.shown, self.table.selected)

    def reject_listed(self) -> None:
        self._runner.do(self._reject, self._workspace.shown, list(self.table.rows))

    def undo(self) -> None:
        self._runner.do(self._undo)

    def _reject(self, shown: Shown | None, rejected: Sequence[Region]) -> str:
        listed = set(shown.regions) if shown and shown is self._workspace.shown else set()
        if shown is None or not rejected or not listed.issuperset(rejected):
            return "Select the regions to reject in the table."
        regions = shown.regions
        _paint(shown, regions, rejected, 0)
        shown.regions = regions.without(rejected)
        self._rejections.append((regions, rejected))
        self._list()
        return f"Rejected {len(rejected):,} of {len(regions):,} regions."

    def _undo(self) -> str:
        if self._rejections and (shown := self._workspace.shown):
            shown.regions, rejected = self._rejections.pop()
            _paint(shown, shown.regions, rejected, 1)
            self._list()
        return ""


def _paint(shown: Shown, regions: Regions, chosen: Sequence[Region], value: int) -> None:
    for side, layer in enumerate(shown.findings_layers):
        if numbers := [region.number for region in chosen if region.image == side + 1]:
            pixels = shown.placements[side].to_layer(np.isin(regions.labels[side], numbers))
            layer.data[pixels] = value  # napari's data_setitem fails on a hidden layer
            layer.refresh()


def _size_box(zero: str) -> FloatSpinBox:
    box = FloatSpinBox(min=0, max=1e12)
    box.native.setSpecialValueText(zero)
    box.native.setMinimumWidth(60)
    return box


def _coordinate_text(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _columns(regions: Sequence[Region]) -> list[Column]:
    units = " or ".join(sorted({region.unit for region in regions}))
    return [
        Column("Scan", attrgetter("image")),
        Column("No.", attrgetter("number")),
        Column(units or "Size", attrgetter("size"), amount_text, "The region's volume or area."),
        Column("Mean", attrgetter("mean_intensity"), "{:.4g}".format, "Its mean intensity."),
        Column(
            "Centre",
            attrgetter("centre"),
            lambda centre: ", ".join(map(_coordinate_text, centre)),
            "x, y, z. For a medical scan, the scanner's RAS millimetres.",
        ),
    ]
