"""The switches for what is seen of a result. They hold from one run, or case, to the next."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_coseg.gui.controls.forms import column, row, tip
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.layers.overlays import outline_width
from napari_coseg.gui.layers.results import ALIGNED, SCORE, SUBTRACTION, ResultLayers
from napari_coseg.gui.running.runner import REDRAW, Job, delay
from napari_coseg.gui.tabs.review.regions import RegionList
from napari_coseg.gui.view.navigation import box_of, zoom_to
from napari_coseg.gui.view.shades import heat_map, matched_visit
from napari_coseg.gui.view.side_views import SideViews
from napari_coseg.gui.workspace import TITLE_KEY

_VISITS = "Each visit", "Flicker", "Subtraction"
_FLICKER_MS = 500
_CORNERS = (
    (Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea),
    (Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea),
)
_SUBTRACTION_RANGE = 2.5  # of the tissue's spread


class ViewSwitches(QObject):
    def __init__(self, dock: Dock, regions: RegionList) -> None:
        super().__init__(dock)
        self._workspace, self._runner, self._regions = dock.workspace, dock.background, regions
        self.fill = self._box("Fill", "Fill the regions, in place of outlining them.")
        self.mask = self._box("Mask", "Outline the rest of what was analysed, in blue.")
        self.inconsistent = self._box(
            "Inconsistent", "In yellow, what the optimisation could not settle: check there."
        )
        self.score = self._box("Heat map", "How sure each pixel is, so that near misses show.")
        self.reference = self._box("Reference", "Untick to give the first scan the whole canvas.")
        self.planes = self._box("3 planes", "Add the other two planes. Click to move the cross.")
        for box in (self.mask, self.inconsistent, self.reference):
            box.setChecked(True)
        self.visits = QComboBox()
        self.visits.addItems(_VISITS)
        self.visits.setToolTip(
            tip("Switch each panel between the visits, or show what became brighter in white.")
        )
        self.visits.currentIndexChanged.connect(self._on_switch)
        self.controls = column(
            row(self.fill, self.mask, self.inconsistent),
            row(self.score, self.planes, self.reference, self.visits),
        )
        self.side_views: SideViews | None = None
        self._dock: Any = None  # napari's, around the side views
        self._refit = delay(self, 100, self._fit)
        self._flicker = QTimer(self)
        self._flicker.setInterval(_FLICKER_MS)
        self._flicker.timeout.connect(self._swap_visits)
        regions.stepped.connect(self._on_step)
        dock.workspace.dims.events.ndisplay.connect(self._on_switch)

    def _box(self, text: str, tooltip: str) -> QCheckBox:
        box = QCheckBox(text)
        box.setToolTip(tip(tooltip))
        box.clicked.connect(self._on_switch)
        return box

    def show_result(self) -> None:
        shown = self._workspace.shown
        if shown is not None:
            result = shown.automatic
            for kind in (shown.kinds[1], "inconsistent"):
                shown.layers[kind][0].events.visible.connect(self._read_layers)
            shown.findings_layers[0].events.contour.connect(self._read_layers)
            self.score.setVisible(result.score is not None)
            self.visits.setVisible(result.aligned is not None)
            self.reference.setVisible(shown.task.takes_references and len(shown.images) == 2)
            self.reference.setText(result.words.scans[1])
            self.planes.setVisible(self._workspace.has_window and result.scans[0].ndim == 3)
        self._on_switch()

    def _read_layers(self, event: Event) -> None:
        """The user may use napari's own layer controls in place of the switches."""
        shown, layer = self._workspace.shown, event.source
        if shown is None or self._workspace.dims.ndisplay == 3:
            return
        if event.type == "contour" and layer is shown.findings_layers[0]:
            self.fill.setChecked(not layer.contour)
        for box, kind in (self.mask, shown.kinds[1]), (self.inconsistent, "inconsistent"):
            if event.type == "visible" and layer is shown.layers[kind][0]:
                box.setChecked(layer.visible)

    def _on_switch(self, _: object = None) -> None:
        self._flicker.stop()
        shown = self._workspace.shown
        if shown is None or any(each not in self._workspace.layers for each in shown.images):
            return
        self._show_reference(shown)
        self._show_masks(shown)
        self._show_planes(shown)
        result = shown.automatic
        visits = _VISITS[0] if result.aligned is None else self.visits.currentText()
        heat = self.score.isChecked() and result.score is not None
        if visits != _VISITS[0] and ALIGNED not in shown.layers:
            self._runner.do(self._put_visits, shown)
        elif heat and SCORE not in shown.layers:
            self._runner.do(self._put_heat, shown)
        self._reveal(shown, SCORE, heat)
        self._reveal(shown, ALIGNED, visits == "Flicker")
        beside = self._workspace.compare.on  # the later visit stays, to be seen beside it
        self._reveal(shown, SUBTRACTION, visits == "Subtraction", first_only=beside)
        if visits == "Flicker":
            self._flicker.start()

    def _reveal(
        self, shown: ResultLayers, kind: str, visible: bool, first_only: bool = False
    ) -> None:
        away = self._workspace.compare.on and self._workspace.compare.second_away
        for side, layer in enumerate(shown.layers.get(kind, [])[: 1 if away else None]):
            if layer.visible != (wanted := visible and not (side and first_only)):
                layer.visible = wanted

    def _show_masks(self, shown: ResultLayers) -> None:
        fill = self.fill.isChecked()
        for layer, placement in zip(shown.findings_layers, shown.placements):
            if bool(layer.contour) == fill:
                layer.contour, layer.opacity = (0, 0.5) if fill else (outline_width(placement), 1)
        # In 3D napari draws these as solids, which would bury the findings.
        flat = self._workspace.dims.ndisplay == 2
        self._reveal(shown, shown.kinds[1], self.mask.isChecked() and flat)
        self._reveal(shown, "inconsistent", self.inconsistent.isChecked() and flat)

    def _show_reference(self, shown: ResultLayers) -> None:
        compare = self._workspace.compare
        away = shown.task.takes_references and not self.reference.isChecked()
        if away != compare.second_away:
            compare.second_away = away
            compare.arrange()
            if compare.shows(shown.images):
                self._workspace.sliders.follow(shown.images[0])
                self._refit.start()

    def _fit(self) -> None:
        """After a panel or the other planes have come or gone."""
        workspace = self._workspace
        if (shown := workspace.shown) and workspace.compare.shows(shown.images):
            zoom_to(workspace, shown.placements[:1], [box_of(shown.automatic.masks[0])])

    def _on_step(self) -> None:
        region = self._regions.current
        if region and region.image == 2 and not self.reference.isChecked():
            self.reference.click()
        if self.side_views:
            self.side_views.follow_soon()

    def _put_heat(self, shown: ResultLayers) -> Job:
        maps = yield lambda _: [heat_map(shown.automatic, n) for n in range(len(shown.images))]
        for side, (score, limits) in enumerate(maps):
            style = {"colormap": "inferno", "blending": "additive", "opacity": 0.8}
            yield from self._put(shown, side, SCORE, score, "", contrast_limits=limits, **style)
        self._on_switch()

    def _put_visits(self, shown: ResultLayers) -> Job:
        visits = yield lambda _: [matched_visit(shown.automatic, side) for side in range(2)]
        limits, roles = (-_SUBTRACTION_RANGE, _SUBTRACTION_RANGE), shown.automatic.words.scans
        for side, (other, difference) in enumerate(visits):
            rgb, title = other.ndim > difference.ndim, f"{roles[1 - side]}, aligned"
            yield from self._put(shown, side, ALIGNED, other, title, rgb=rgb)
            title = f"{roles[1]} minus {roles[0].lower()}"
            yield from self._put(
                shown, side, SUBTRACTION, difference, title, contrast_limits=limits
            )
        self._on_switch()

    def _put(
        self, shown: ResultLayers, side: int, kind: str, array: np.ndarray, title: str, **style: Any
    ) -> Job:
        yield REDRAW
        workspace = self._workspace
        if shown is workspace.shown and len(shown.layers.get(kind, ())) == side:
            with workspace.adding_layers():
                style = {"rgb": False, "visible": False, **style}
                if layer := shown.put(side, kind, array, **style):
                    layer.metadata[TITLE_KEY] = title
                    shown.layers.setdefault(kind, []).append(layer)

    def _swap_visits(self) -> None:
        """By opacity, since napari builds its panels anew when a layer is hidden."""
        shown = self._workspace.shown
        for layer, image in zip(shown.layers.get(ALIGNED, ()), shown.images) if shown else ():
            if not layer.opacity:
                for name in ("colormap", "gamma", "contrast_limits"):
                    setattr(layer, name, getattr(image, name))
            layer.opacity = float(not layer.opacity)

    def _show_planes(self, shown: ResultLayers) -> None:
        workspace = self._workspace
        wanted = self.planes.isChecked() and not self.planes.isHidden()
        if wanted and self.side_views is None:
            self.side_views = SideViews(workspace.dims, self._followed, workspace.frame)
            self._dock = workspace.viewer.window.add_dock_widget(
                self.side_views, name="Other planes", area="bottom"
            )
            window = self._dock.parent()
            for corner, area in _CORNERS:  # or the new dock takes its height from ours too
                window.setCorner(corner, area)
            window.resizeDocks([self._dock], [window.height() // 3], Qt.Orientation.Vertical)
            self._dock.destroyed.connect(self._on_planes_closed)
        if self.side_views and workspace.captions:
            if wanted != workspace.captions.cross:
                self._refit.start()
            self._dock.setVisible(wanted)
            self.side_views.follow_soon()
            workspace.captions.cross = wanted
            workspace.captions.update()

    def _on_planes_closed(self) -> None:
        self.side_views = None
        with suppress(RuntimeError):  # the whole window may be closing
            self.planes.setChecked(False)
            if captions := self._workspace.captions:
                captions.cross = False
                captions.update()

    def _followed(self) -> list[Layer]:
        """The scan that the sliders follow, and its findings."""
        workspace, shown = self._workspace, self._workspace.shown
        if shown is None:
            return []
        region = self._regions.current
        side = region.image - 1 if region else int(workspace.sliders.image in shown.images[1:])
        layers = shown.images[side], shown.findings_layers[side]
        return [layer for layer in layers if layer in workspace.layers]
