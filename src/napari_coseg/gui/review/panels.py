"""All that the cosegmentation dock knows of showing, correcting and saving results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QCoreApplication, QEvent, QObject, Signal
from qtpy.QtWidgets import QCheckBox

from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.display.result_layers import end_preview, show_preview
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.review.batch import BatchReview
from napari_coseg.gui.review.brushes import Brushes, HandTools, brushes_for
from napari_coseg.gui.review.chosen import show_both
from napari_coseg.gui.review.regions import RegionList
from napari_coseg.gui.review.saving import Saving
from napari_coseg.gui.review.tab import ReviewTab
from napari_coseg.gui.review.truth import Truth
from napari_coseg.gui.review.views import ViewSwitches
from napari_coseg.gui.running.runner import Runner, delay
from napari_coseg.gui.workspace import Workspace


class Panels(QObject):
    """`brushes` and `side_by_side` go on the Find tab, and `tab` after it."""

    changed = Signal()  # the result on the screen, or the user's corrections to it

    def __init__(self, workspace: Workspace, runner: Runner, setup: Setup) -> None:
        super().__init__(runner)
        self._workspace, self._runner, self._setup = workspace, runner, setup
        self.brushes, self._review_brushes = (
            Brushes(workspace, runner, lambda: setup.chosen, self.show_both) for _ in range(2)
        )
        self.hand_tools = HandTools(workspace, runner)
        self.side_by_side = QCheckBox("Side by side")
        self.side_by_side.setToolTip(tip("Show the scans upright and centred, a panel for each."))
        self.review = RegionList(workspace, runner)
        self.views = ViewSwitches(workspace, runner, self.review)
        self.truth = Truth(workspace, runner, setup.watch)
        self.saving = Saving(workspace, runner, setup, self.brushes)
        self.batch = BatchReview(workspace, runner, self.saving, self.truth)
        tools = self.hand_tools, self._review_brushes
        self.tab = ReviewTab(
            workspace, self.review, tools, self.views, self.truth, self.saving, self.batch
        )
        self._after_stroke = delay(self, 0, self._on_stroke)
        self._connect()
        self._on_setup()
        self._on_compare()
        self._on_result()

    def _connect(self) -> None:
        setup, runner = self._setup, self._runner
        for each in setup.inputs:
            each.image.changed.connect(self.brushes.link)
        setup.changed.connect(self._on_setup)
        setup.watch.compare_toggled.connect(self._on_compare)
        setup.watch.result_shown.connect(self._on_result)
        self.side_by_side.clicked.connect(lambda wanted: runner.do(self._switch_view, wanted))
        self.review.changed.connect(self._on_renumbered)
        self._workspace.clicked.connect(self.review.pick)
        if window := self._workspace.captions and self._workspace.captions.window():
            window.installEventFilter(self)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.keep_work)

    def keep_work(self) -> None:
        """Save whatever would be lost if napari closed now."""
        self.batch.flush()
        self.saving.rescue()

    def eventFilter(self, window: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self.keep_work()
        return False

    def show(self, result: CosegResult, placements: Sequence[Placement], one_slice: bool) -> None:
        """Make this the result on the screen, with the user's corrections on its scans."""
        images = [each.image for each in placements]

        def keep_view() -> bool:
            watching = one_slice and self._workspace.compare.shows(images)
            return bool(watching or self.brushes.in_hand or self.hand_tools.in_hand)

        self.saving.present(result, placements, self.review.split.value, keep_view)

    def preview(self, result: CosegResult, placements: Sequence[Placement]) -> None:
        """Show Live's result for one slice, beside the result on the screen."""
        self._runner.do(show_preview, self._workspace, result, placements)

    def end_preview(self) -> None:
        """In its turn, since a last preview may still be on its way."""
        self._runner.do(end_preview, self._workspace)

    def show_both(self) -> None:
        show_both(self._workspace, self._setup.chosen)

    def _on_setup(self) -> None:
        for brushes in (self.brushes, self._review_brushes):
            brushes.offer(brushes_for(self._setup.task, self._setup.words))
        for each in self._setup.chosen:
            for name in {"paint", "data"}.intersection(getattr(each.seeds.value, "events", ())):
                each.seeds.value.events[name].connect(self._on_paint)

    def _on_paint(self, _: Any) -> None:
        """napari announces some strokes before it paints them, and others after."""
        if shown := self._workspace.shown:
            shown.now()
        self.saving.note_strokes()
        self._after_stroke.start()

    def _on_stroke(self) -> None:
        """It may overrule corrections, and is saved with the case."""
        if shown := self._workspace.shown:
            if shown.now() is not shown.numbered:
                self._on_edit()
            self.batch.autosave.start()

    def _on_result(self) -> None:
        if shown := self._workspace.shown:
            shown.edited.connect(self._on_edit, unique=True)
            self.tab.plots.show_result(shown.automatic)
        for part in (self.batch, self.saving, self.review, self.views, self.truth):
            part.show_result()
        self.tab.update_state()
        self.changed.emit()

    def _on_edit(self) -> None:
        self.review.on_edit()
        self.tab.update_state()
        self.batch.autosave.start()

    def _on_renumbered(self) -> None:
        if shown := self._workspace.shown:
            self._workspace.to_console(coseg_result=shown.numbered.result)
        self.tab.update_state()
        self.truth.measure()
        self.changed.emit()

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
