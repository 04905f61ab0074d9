"""The cosegmentation dock widget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtWidgets import QTabWidget

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import folded, page, row
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.find.example import ExampleButtons
from napari_coseg.gui.find.form import ALL_FRAMES, ONE_SLICE, WHOLE, FindForm
from napari_coseg.gui.find.summary import Summary
from napari_coseg.gui.inputs.frames import frame_of
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import load_case, refuse_same_frame
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.review.panels import Panels
from napari_coseg.gui.running.live import LiveSwitch
from napari_coseg.gui.running.solving import KeptSession
from napari_coseg.gui.studies.all_frames import AllFrames
from napari_coseg.gui.studies.batch_start import BatchTab
from napari_coseg.gui.studies.follow_up import FollowUpTab


class CosegWidget(Dock):
    """Pick the scans and press Run.

    Attributes
    ----------
    result
        The `CosegResult` on the screen.
    preview
        Live's latest, which is of one slice and never replaces `result`.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        workspace, runner = self.workspace, self.runner
        setup = self.setup = Setup(self.watch, self.inputs)
        self.options, self.references = setup.options, setup.references
        self.panels = Panels(workspace, runner, setup)
        self.brushes, self.side_by_side = self.panels.brushes, self.panels.side_by_side
        self.review, self.views = self.panels.review, self.panels.views
        self.saving, self.batch = self.panels.saving, self.panels.batch
        self.tab, self.truth = self.panels.tab, self.panels.truth
        self._form = FindForm(setup, self.brushes)
        self.extent = self._form.extent
        self.live = LiveSwitch(runner, self._begin_preview)
        self.preview: CosegResult | None = None
        self.summary = Summary()
        self.all_frames = AllFrames(workspace, runner, setup)
        self.follow_up = FollowUpTab(workspace, runner, setup)
        self.new_batch = BatchTab(runner, setup, self.batch.open)
        self.example = ExampleButtons(workspace, runner, setup, self.brushes, self._ask_to_apply)
        self._session, self._live_session = KeptSession(), KeptSession()
        self._lay_out_tabs()
        self._connect()
        self._on_setup()
        self._on_result()
        self._summarise()

    @property
    def result(self) -> CosegResult | None:
        return self.workspace.shown.result if self.workspace.shown else None

    def _lay_out_tabs(self) -> None:
        self._find_page = page(
            self.open_button(),
            self._form.native,
            row(self.side_by_side, self.live),
            self.example,
            self.summary,
            self.all_frames,
            self._form.more,
            folded("Advanced", self.options.advanced),
        )
        self.tabs = QTabWidget()
        own = {"Follow-up": self.follow_up.native, "Batch": self.new_batch.native}
        for title, tab in {"Find": self._find_page, "Review": self.tab, **own}.items():
            self.tabs.addTab(tab, title)
        self.lay_out(self.tabs)

    def _connect(self) -> None:
        self.setup.changed.connect(self._on_setup)
        self.setup.restoring.connect(self._work_on_whole)
        for each in self.inputs:
            each.image.changed.connect(self._forget_sessions)
        self.closed.connect(self._work_on_whole)
        self.closed.connect(self._forget_sessions)
        self.closed.connect(self.panels.keep_work)
        self.batch.opened.connect(lambda: self.tabs.setCurrentWidget(self.tab))
        for control in (self.panels, self.extent, self.all_frames):
            control.changed.connect(self._summarise)
        self.tabs.currentChanged.connect(self._on_tab)
        self.live.toggled.connect(self._on_live)
        self.watch.result_shown.connect(self._on_result)
        self.watch.slider_moved.connect(self.live.poke)

    @property
    def _study(self) -> FollowUpTab | BatchTab | None:
        """The tab in front, if the Run button starts something else there."""
        studies = self.follow_up, self.new_batch
        return next((each for each in studies if each.native is self.tabs.currentWidget()), None)

    def _on_tab(self) -> None:
        self.run_button.setText(self._study.action if self._study else "Run")
        if self._study is self.follow_up:
            self.follow_up.visits.preselect()

    def _on_run_button(self) -> None:
        self.say("")
        self.runner.do(self._study.begin if self._study else self.begin_run)

    def _ask_to_apply(self) -> None:
        self.tabs.setCurrentWidget(self.new_batch.native)
        self.new_batch.scans.ask_for_folder()

    def _on_setup(self) -> None:
        chosen = (layer for each in self.inputs for layer in (each.image.value, *each.layers))
        self.live.follow([layer for layer in chosen if layer])
        self.live.poke()

    def _on_live(self, on: bool) -> None:
        if not on:
            self.preview = None
            self._live_session.clear()
            self.panels.end_preview()
            self.say("")

    def _work_on_whole(self) -> None:
        self.live.setChecked(False)
        self.extent.value = WHOLE

    def _forget_sessions(self) -> None:
        self._session.clear()
        self._live_session.clear()

    def _on_result(self) -> None:
        """A result from the console or the other dock brings its scans into the pickers."""
        if (shown := self.workspace.shown) and not self.runner.busy:
            for each, placement in zip(self.inputs, [*shown.placements, None]):
                if placement is None:
                    each.image.value = None
                elif placement.image in each.image.candidates:
                    each.image.value = placement.image
                    if each.frames and each.frames.is_time:
                        each.frame.value = frame_of(placement.whole)

    def _summarise(self) -> None:
        """The figures of one frame would pass for those of all, and the reverse."""
        stepping = self.extent.value == ALL_FRAMES
        self.summary.show_result(None if stepping else self.result)
        self.all_frames.native.setHidden(not (stepping and self.all_frames.table.rows))

    def begin_run(self) -> None:
        if self.extent.value == ALL_FRAMES:
            self.all_frames.begin()
            return
        one_slice = self.extent.value == ONE_SLICE

        def show(result: CosegResult, placements: Sequence[Placement]) -> None:
            self.panels.show(result, placements, one_slice)
            unpainted = all(each.seeds is None for each in result.case.subjects)
            if unpainted and any(each.has_strokes_on_frames for each in self.setup.chosen):
                self.runner.do(lambda: "Your strokes lie on other frames, so they were not used.")

        self._solve(self._session, one_slice, show)

    def _begin_preview(self) -> None:
        def show(result: CosegResult, placements: Sequence[Placement]) -> None:
            if self.live.isChecked():
                self.panels.preview(result, placements)
                self.preview = result

        self.panels.show_both()
        self._solve(self._live_session, True, show)

    def _solve(self, session: KeptSession, one_slice: bool, show: Callable[..., Any]) -> None:
        setup = self.setup
        setup.check()
        sources = [each.snapshot(one_slice) for each in setup.chosen]
        references, options = setup.reference_sources(one_slice), setup.options.value
        self.watch.in_use = [source.image for source in sources]

        def work(progress: Progress) -> CosegResult:
            progress.report(0.0, "Reading the images")
            case = load_case(sources, references)
            refuse_same_frame(sources, case)
            return session.run(case, options, progress)

        def place(result: CosegResult) -> Any:
            return show(result, [each.placement(scan) for each, scan in zip(sources, result.scans)])

        self.runner.start(work, place)
