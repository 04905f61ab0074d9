"""The cosegmentation dock widget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from napari.components import ViewerModel
from qtpy.QtWidgets import QCheckBox, QTabWidget, QWidget

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.gui.controls.forms import folded, page, row, tip
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.inputs.frames import frame_of
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import load_case, refuse_same_frame
from napari_coseg.gui.layers.presenting import document_for, end_preview, present, show_preview
from napari_coseg.gui.running.live import LiveSwitch
from napari_coseg.gui.running.runner import Job, delay
from napari_coseg.gui.running.solving import KeptSession
from napari_coseg.gui.tabs.all_frames import EVERY_FRAME, AllFrames
from napari_coseg.gui.tabs.batch import BatchTab
from napari_coseg.gui.tabs.example import ModelPanel
from napari_coseg.gui.tabs.find import ALL_FRAMES, ONE_SLICE, WHOLE, FindForm
from napari_coseg.gui.tabs.follow_up import FOLLOW_UP, FollowUpTab
from napari_coseg.gui.tabs.group import GroupRanking
from napari_coseg.gui.tabs.review.tab import ReviewTab
from napari_coseg.gui.tabs.summary import Summary
from napari_coseg.gui.unsaved import SavedWork

_CLASSES = "classes"  # their names, among the options of unsaved work


class CosegWidget(Dock):
    """Pick the scans and press Run.

    Attributes
    ----------
    result
        The `CosegResult` on the screen.
    preview
        Live's latest, which is of one slice and never replaces `result`.
    """

    other = "Classify, denoise, disparity"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        setup = self.setup = Setup(self)
        self.options, self.references = setup.options, setup.references
        self.tabs, self.summary, self.side_by_side = QTabWidget(), Summary(), QCheckBox()
        self.side_by_side.setText("Side by side")
        self.side_by_side.setToolTip(tip("Show the scans upright and centred, a panel for each."))
        self.tab = ReviewTab(setup)
        self.review, self.views, self.truth = self.tab.regions, self.tab.views, self.tab.truth
        self.batch, self.form = self.tab.batch, FindForm(setup)
        self.extent = self.form.extent
        self.live = LiveSwitch(self.runner, self._preview)
        self.preview: CosegResult | None = None
        self.all_frames, self.follow_up = AllFrames(setup), FollowUpTab(setup)
        self.example = ModelPanel(setup, self._ask_to_apply)
        self.group = GroupRanking(setup, self.begin_run, self._ask_to_apply)
        self.new_batch = BatchTab(setup, self.batch.review, self.example)
        self._threshold_moved = delay(self, 30, self._on_threshold)
        self._session, self._live_session = KeptSession(), KeptSession()
        self._pair_chosen = delay(self, 20, self._show_pair)
        self._actions: dict[QWidget | None, tuple[str, Callable[[], Job]]] = {}
        self._lay_out_tabs()
        self._connect()
        self._on_setup()
        self._on_compare()
        self._on_result()
        self._pair_chosen.start()

    @property
    def result(self) -> CosegResult | None:
        self.workspace.sync()
        return self.workspace.shown.document.revision.result if self.workspace.shown else None

    @property
    def settings(self) -> tuple[str, dict[str, Any]]:
        names = {_CLASSES: self.setup.class_names} if self.setup.class_names else {}
        return self.setup.task.name, self.options.value.model_dump() | names

    def takes(self, task: str) -> bool:
        return task in (*TASKS, FOLLOW_UP, EVERY_FRAME)

    def take_up(self, work: SavedWork) -> Sequence[ScanInputs]:
        self._work_on_whole()
        options = {name: value for name, value in work.options.items() if name != FOLLOW_UP}
        names = options.pop(_CLASSES, work.result.class_names if work.result else ())
        self.options.value, self.setup.class_names = CosegOptions(**options), names
        if work.case.model is not None:
            self.example.take_up(work.case.model)
        if work.task != FOLLOW_UP:
            return self.inputs
        self.tabs.setCurrentWidget(self.follow_up.native)
        return self.follow_up.take_up(work)

    def took_up(self, work: SavedWork) -> None:
        if work.task == FOLLOW_UP:
            self.follow_up.name_visits(work)

    def make_room(self) -> Job:
        return self.batch.end()

    def add_tab(self, title: str, tab: QWidget, action: str, begin: Callable[[], Job]) -> None:
        """While the tab is in front, the Run button says `action` and starts `begin`."""
        self.tabs.addTab(tab, title)
        self._actions[tab] = action, begin

    def _lay_out_tabs(self) -> None:
        find = page(
            self.open_button(),
            self.form.native,
            row(self.side_by_side, self.live),
            self.example,
            self.group.native,
            self.summary,
            self.all_frames,
            self.form.more,
            folded("Advanced", self.options.advanced),
            folded("Solver", self.options.solver),
        )
        self.add_tab("Find", find, "Run", self.begin_run)
        self.add_tab("Review", self.tab, "Run", self.begin_run)
        self.add_tab("Follow-up", self.follow_up.native, "Follow up", self.follow_up.begin)
        self.add_tab("Batch", self.new_batch.native, "Start batch", self.new_batch.begin)
        self.lay_out(self.tabs)

    def _connect(self) -> None:
        self.setup.changed.connect(self._on_setup)
        for signal in (self.closed, *(each.image.changed for each in self.inputs)):
            signal.connect(self._forget_sessions)
        for each in self.inputs:
            each.image.changed.connect(self._pair_chosen.start)
        self.closed.connect(self._work_on_whole)
        self.batch.opened.connect(lambda: self.tabs.setCurrentWidget(self.tab))
        for control in (self.review, self.extent, self.all_frames):
            control.changed.connect(self._summarise)
        self.extent.changed.connect(self._on_extent)
        self.review.changed.connect(self.example.show_classes)
        self.options.controls["threshold"].changed.connect(lambda: self._threshold_moved.start())
        self.tabs.currentChanged.connect(self._on_tab)
        self.live.toggled.connect(self._on_live)
        self.side_by_side.clicked.connect(lambda on: self.runner.now(self._switch_view, on))
        self.workspace.result_shown.connect(self._on_result)
        self.workspace.compare_toggled.connect(self._on_compare)
        self.workspace.slider_moved.connect(self._on_slider)

    def _on_tab(self) -> None:
        self.run_button.setText(self._actions[self.tabs.currentWidget()][0])
        if self.tabs.currentWidget() is self.follow_up.native:
            self.follow_up.visits.preselect(self.batch.layers)

    def _on_run_button(self) -> None:
        self.say("")
        self.runner.do(self._actions[self.tabs.currentWidget()][1])

    def _ask_to_apply(self) -> None:
        self.tabs.setCurrentWidget(self.new_batch.native)
        self.new_batch.scans.ask_for_folder()

    def _on_setup(self) -> None:
        chosen = (layer for each in self.inputs for layer in (each.image.value, *each.layers))
        self.live.follow([layer for layer in chosen if layer])
        self.live.poke()

    def _on_slider(self) -> None:
        whole = self.example.has_model and self.extent.value == WHOLE
        if not whole or any(each.frames and each.frames.is_time for each in self.chosen):
            self.live.poke()

    def _on_extent(self) -> None:
        extent = self.extent.value
        self.example.one_slice, self.example.stepping = extent == ONE_SLICE, extent == ALL_FRAMES
        self.example.update()

    def _on_threshold(self) -> None:
        """The objects on the screen follow the slider, with or without Live."""
        shown = self.workspace.shown
        if self.runner.busy:
            self._threshold_moved.start()
        elif (
            shown
            and shown.task is self.setup.task
            and shown.images == [each.image.value for each in self.chosen]
            and shown.automatic.options.threshold != self.options.value.threshold
            and not (self.live.isChecked() or self.example.stepping)
        ):
            self.runner.do(self._run, True)

    def _on_live(self, on: bool) -> None:
        if not on:
            self.preview = None
            self._live_session.clear()
            end_preview(self.workspace)
            self.say("")

    def _on_compare(self) -> None:
        self.side_by_side.setChecked(self.workspace.compare.on)

    def _show_pair(self) -> None:
        """Or the second image would hide the first until Run."""
        images = {each.image.value for each in self.chosen} - {None}
        on_find = self._actions[self.tabs.currentWidget()][1] == self.begin_run
        both_show = sum(image.visible for image in images) == 2
        if self.runner.busy:
            self._pair_chosen.start()
        elif on_find and (both_show or (images and self.workspace.compare.on)):
            with suppress(InputError):  # Run will say what is wrong with the layers
                self.prepare_view()

    def _switch_view(self, wanted: bool) -> None:
        self.workspace.compare.wanted = wanted
        self._on_compare()
        if wanted:
            self.prepare_view()
        else:
            self.workspace.compare.hide()
            self.workspace.viewer.fit_to_view()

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
        self._summarise()

    def _summarise(self) -> None:
        """The figures of one frame would pass for those of all, and the reverse."""
        stepping, shown = self.extent.value == ALL_FRAMES, self.workspace.shown
        result = shown.numbered.result if shown and not stepping else None
        self.summary.show_result(result, self.review.summary)
        self.all_frames.native.setHidden(not (stepping and self.all_frames.table.rows))

    def begin_run(self) -> Job:
        if self.setup.is_group:
            self.extent.value = WHOLE
            yield from self.group.begin()
        if self.extent.value == ALL_FRAMES:
            return (yield from self.all_frames.begin((yield from self.example.fit())))
        return (yield from self._run(False))

    def _run(self, keep_view: bool) -> Job:
        workspace, one_slice = self.workspace, self.extent.value == ONE_SLICE
        result, placements = yield from self._solve(self._session, one_slice)
        document = document_for(workspace, result, placements, self.review.split.value, self.chosen)
        watching = one_slice and workspace.compare.shows(document.images)
        painting = any(
            each.in_hand for each in (self.brushes, self.tab.hand_tools, self.tab.line_tools)
        )
        notices = yield from present(
            workspace, document, keep_view=keep_view or watching or painting
        )
        unpainted = result.case.model is None and all(
            each.seeds is None for each in result.case.subjects
        )
        if unpainted and any(each.has_strokes_on_frames for each in self.chosen):
            return "Your strokes lie on other frames, so they were not used."
        return notices

    def _preview(self) -> Job:
        """A painted model is quick, and needs all of its image, so it runs in full."""
        self.prepare_view()
        if self.example.has_model and not self.example.stepping:
            end_preview(self.workspace)
            return (yield from self._run(True))
        result, placements = yield from self._solve(self._live_session, one_slice=True)
        if not self.live.isChecked():
            return None
        said = yield from show_preview(self.workspace, result, placements)
        self.preview = result
        return said if self.live.isChecked() else self._on_live(False)

    def _solve(self, session: KeptSession, one_slice: bool) -> Job:
        """Gives the result, and its scans' placements."""
        self.setup.check()
        model = yield from self.example.fit()
        sources = [each.snapshot(one_slice) for each in self.chosen]
        references, options = self.setup.reference_sources(one_slice), self.options.value
        references = [*self.group.peers] if self.setup.is_group else references
        self.in_use = [source.image for source in sources]

        def work(progress: Progress) -> CosegResult:
            progress.report(0.0, "Reading the images")
            case = load_case(sources, references, model)
            refuse_same_frame(sources, case)
            return session.run(case, options, progress)

        result = yield work
        return result, [each.placement(scan) for each, scan in zip(sources, result.scans)]
