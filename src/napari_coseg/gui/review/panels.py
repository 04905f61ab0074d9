"""All that the cosegmentation dock knows of showing, correcting and saving results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import page, row, tip
from napari_coseg.gui.display.result_layers import show_result
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.layers.companions import GREEN, PURPLE
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.review.batch import BatchReview
from napari_coseg.gui.review.both_scans import show_both
from napari_coseg.gui.review.brushes import Brushes, BrushSet
from napari_coseg.gui.review.regions import Review
from napari_coseg.gui.review.saving import Saving
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.regions import Regions, find_regions

_LESION_BRUSHES = BrushSet(
    "strokes", {"Lesion": BACKGROUND_SEED, "Normal": FOREGROUND_SEED}, (GREEN, PURPLE)
)
_OBJECT_BRUSHES = BrushSet(
    "object strokes", {"Object": FOREGROUND_SEED, "Background": BACKGROUND_SEED}, (GREEN, PURPLE)
)


class Panels(QObject):
    """`brushes` and `view_controls` go on the Find tab, and `tabs` after it."""

    changed = Signal()  # the result on the screen, or the user's corrections to it
    tab_wanted = Signal(QWidget)  # one of `tabs`, to be brought to the front

    def __init__(self, workspace: Workspace, runner: Runner, setup: Setup) -> None:
        super().__init__(runner)
        self._workspace, self._runner, self._setup = workspace, runner, setup
        self.brushes = Brushes(workspace, runner, lambda: setup.chosen, self.show_both)
        self.side_by_side = QCheckBox("Side by side")
        self.side_by_side.setToolTip(tip("Show the scans upright and centred, a panel for each."))
        self.view_controls = row(self.side_by_side)
        self.review = Review(workspace, runner)
        self.saving = Saving(workspace, runner, setup, self.brushes)
        self.batch = BatchReview(workspace, runner, self.saving)
        self.tabs = {
            "Review": self.review.page,
            "Save": page(self.saving.controls, self.batch.controls),
        }
        for each in setup.inputs:
            each.image.changed.connect(self.brushes.link)
        setup.changed.connect(self._offer_brushes)
        setup.watch.compare_toggled.connect(self._on_compare)
        setup.watch.result_shown.connect(self.review.show_result)
        self.side_by_side.clicked.connect(lambda wanted: runner.do(self._switch_view, wanted))
        self.review.changed.connect(self.changed)
        self._offer_brushes()
        self._on_compare()
        self.review.show_result()

    def corrections(self, placements: Sequence[Placement]) -> list[Corrections | None]:
        """The user's changes, on the grid of each `placement.scan`, for a run that is starting."""
        return [None for _ in placements]

    def show(self, result: CosegResult, placements: Sequence[Placement], one_slice: bool) -> None:
        """Make this the result on the screen. Called from a callback of the runner."""
        workspace, split = self._workspace, self.review.split.value
        watching = one_slice and workspace.compare.shows([each.image for each in placements])

        def put(regions: Regions) -> str:
            keep_view = bool(watching or self.brushes.in_hand)
            shown = show_result(workspace, result, placements, regions, keep_view=keep_view)
            shown.given = self._setup.given_layers()
            return workspace.companions.take_notices()

        self._runner.start(lambda _: find_regions(result, split), put)

    def preview(self, result: CosegResult, placements: Sequence[Placement]) -> None:
        """Show Live's result for one slice."""
        self.show(result, placements, one_slice=True)

    def end_preview(self) -> None:
        """Live has been switched off."""

    def open_batch(self, folder: str | Path) -> None:
        """Review a batch that has just been run."""
        self.batch.open(folder)
        self.tab_wanted.emit(self.tabs["Save"])

    def show_both(self) -> None:
        show_both(self._workspace, self._setup.chosen)

    def _offer_brushes(self) -> None:
        self.brushes.offer(
            _OBJECT_BRUSHES if self._setup.task.finds_foreground else _LESION_BRUSHES
        )

    def _on_compare(self) -> None:
        self.side_by_side.setChecked(self._workspace.compare.on)

    def _switch_view(self, wanted: bool) -> str:
        self._workspace.compare.wanted = wanted
        try:
            if wanted:
                self.show_both()
            else:
                self._workspace.compare.hide()
                self._workspace.viewer.fit_to_view()
        finally:
            self._on_compare()
        return ""
