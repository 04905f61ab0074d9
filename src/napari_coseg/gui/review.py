"""The Review tab: the region table, rejection, and the plots that explain a result."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox
from qtpy.QtCore import QObject, Signal

from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.companions import ORANGE, SKY
from napari_coseg.gui.display import Shown, go_to
from napari_coseg.gui.forms import Form, button, page, row, tip
from napari_coseg.gui.plots import Curve, Plot
from napari_coseg.gui.runner import Job, Runner, delay
from napari_coseg.gui.table import Column, Table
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
        self._runner.start(self._recount_job())

    def _recount_job(self) -> Job[None]:
        if shown := self._workspace.shown:
            before = shown.regions
            yield from shown.reviewed(self.split.value)
            if shown.regions is not before:
                self._rejections = []
                self._list()

    def reject_selected(self) -> None:
        self._runner.start(self._reject(self._workspace.shown, self.table.selected))

    def reject_listed(self) -> None:
        self._runner.start(self._reject(self._workspace.shown, list(self.table.rows)))

    def undo(self) -> None:
        self._runner.start(self._undo())

    def _reject(self, shown: Shown | None, rejected: Sequence[Region]) -> Job[str]:
        listed = set(shown.regions) if shown and shown is self._workspace.shown else set()
        if shown is None or not rejected or not listed.issuperset(rejected):
            return "Select the regions to reject in the table."
        regions = shown.regions
        remaining = yield lambda _: regions.without(rejected)
        yield from _paint(shown, regions, rejected, 0)
        shown.regions = remaining
        self._rejections.append((regions, rejected))
        self._list()
        return f"Rejected {len(rejected):,} of {len(regions):,} regions."

    def _undo(self) -> Job[str]:
        if self._rejections and (shown := self._workspace.shown):
            regions, rejected = self._rejections[-1]
            yield from _paint(shown, regions, rejected, 1)
            shown.regions = self._rejections.pop()[0]
            self._list()
        return ""


def _paint(shown: Shown, regions: Regions, chosen: Sequence[Region], value: int) -> Job[None]:
    def pixels(side: int) -> tuple[np.ndarray, ...]:
        numbers = [region.number for region in chosen if region.image == side + 1]
        return np.nonzero(shown.placements[side].to_layer(np.isin(regions.labels[side], numbers)))

    both = yield lambda _: [pixels(0), pixels(1)]
    for layer, indices in zip(shown.findings_layers, both):
        if len(indices[0]):
            layer.data[indices] = value  # napari's data_setitem fails on a hidden layer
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
