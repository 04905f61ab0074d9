"""Stepping through a batch's folder, the doubtful cases first, to accept or exclude each."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QInputDialog, QWidget

from napari_coseg._base.atomic import earlier_name
from napari_coseg._base.errors import InputError
from napari_coseg.cohort import Cohort, CohortCase, open_cohort
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import paragraph, tip
from napari_coseg.gui.layers.shown import Shown, strokes_kind
from napari_coseg.gui.layers.snapshot import Draft
from napari_coseg.gui.review.keeping import SavedCopy
from napari_coseg.gui.review.saving import Saving
from napari_coseg.gui.review.truth import Truth
from napari_coseg.gui.running.runner import Runner, delay, explain
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.runfile import SavedRun

_AUTOSAVE_MS = 3000
_HALF_DONE = "edited, not accepted"
_REASONS = "Motion or artefact", "Wrong or incomplete scan", "The outline cannot be mended"
_NOT_THE_CASE = "The result on the screen is of a slice, a box, other scans or another task"


class BatchReview(QObject):
    """What is on the screen is saved as the user pauses, leaves the case or closes napari.

    Attributes
    ----------
    ids
        The cases in the order of the review.
    """

    opened = Signal()

    def __init__(self, workspace: Workspace, runner: Runner, saving: Saving, truth: Truth) -> None:
        super().__init__(runner)
        self._workspace, self._runner = workspace, runner
        self._saving, self._truth = saving, truth
        self.cohort: Cohort | None = None
        self.ids: list[str] = []
        self._at = 0
        self._copy: SavedCopy | None = None
        self._entering = False  # so the next result is the case's
        self._opened_with: CosegResult | None = None  # the case's run, until a copy is kept
        self._replaced: list[tuple[CohortCase, Path]] = []  # as it was, and its copy: to be told
        self._added: list[Any] = []
        self._reasons = list(_REASONS)
        self.chooser, self.tally = QComboBox(), paragraph()
        self.chooser.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.chooser.setToolTip(tip("The case on the screen. The most doubtful come first."))
        self.chooser.activated.connect(self.go)
        self._background = Runner(self)  # so that saving never greys out Run
        self._background.failed.connect(runner.failed)
        self.autosave = delay(self, _AUTOSAVE_MS, self._autosave)

    @property
    def case(self) -> CohortCase:
        assert self.cohort is not None
        return self.cohort[self.ids[self._at]]

    def ask_which(self, parent: QWidget) -> None:
        if folder := QFileDialog.getExistingDirectory(parent, "Open a batch's output"):
            self.open(folder)

    def ask_to_exclude(self, parent: QWidget) -> None:
        question = f"Why is {self.case.id} left out?"
        reason, agreed = QInputDialog.getItem(parent, "Exclude", question, self._reasons)
        if agreed:
            self._reasons = list(dict.fromkeys([reason, *self._reasons]))
            self.exclude(reason)

    def open(self, folder: str | Path) -> None:
        self._runner.start(lambda _: open_cohort(folder), self._begin)

    def go(self, position: int) -> None:
        self._runner.do(self._go, position)

    def step(self, by: int) -> None:
        self._runner.do(lambda: self._go(self._at + by))

    def accept(self) -> None:
        self._runner.do(self._judge, self._at, self._workspace.shown, Cohort.accept)

    def exclude(self, reason: str = "") -> None:
        verdict = partial(Cohort.exclude, reason=reason)
        self._runner.do(self._judge, self._at, self._workspace.shown, verdict)

    def save_edits(self) -> None:
        self._runner.do(self._save_edits)

    def show_result(self) -> None:
        """A new run on the whole of the case's scans takes the place of its result.

        Any result that comes after the case has left the screen ends the review.
        """
        shown, copy = self._workspace.shown, self._copy
        if copy and shown is None:
            self.flush()
            self._copy = None
        elif copy and shown and _same_question(shown, copy.shown):
            copy.shown = shown
            self.autosave.start()
        elif shown and not copy and not self._entering:
            self.cohort, self._added = None, []

    def flush(self) -> None:
        """Save now, and wait. What cannot be saved here is left for `Saving.rescue`."""
        try:
            if self._copy and self._copy.note():
                self._copy.write()
        except Exception as error:
            self._runner.failed.emit(explain(error))

    def _store(self, runner: Runner) -> bool:
        if due := bool(self._copy and self._copy.note()):
            assert self._copy is not None
            runner.start(self._copy.write, lambda _: self._list(), stoppable=False)
        return due

    def _autosave(self) -> None:
        def tell() -> None:
            if self._replaced:
                self._runner.do(self._say)

        if self._store(self._background):
            self._background.do(tell)

    def _write(self, cohort: Cohort, case: str, draft: Draft) -> None:
        """Accepted masks are replaced only beside a copy, and so are any that a Run replaces."""
        before, copy = cohort[case], None
        is_new_run = self._opened_with not in (None, draft.snapshot.automatic)
        if before.accepted or is_new_run:
            folder = cohort.folder / before.name
            copy = shutil.copytree(folder, earlier_name(folder))
        try:
            cohort.save_edit(case, draft.result, draft.snapshot.regions)
        finally:
            if copy and cohort[case].masks == before.masks:
                shutil.rmtree(copy, ignore_errors=True)
            elif copy:
                self._opened_with = None
                self._replaced.append((before, copy))
        self._saving.safe = draft

    def _list(self) -> None:
        if self.cohort is None:  # a save may end after the review
            return
        cases = {case.id: case for case in self.cohort.cases}
        self.chooser.clear()
        self.chooser.addItems([f"{each}: {_state(cases[each])}" for each in self.ids])
        self.chooser.setCurrentIndex(self._at)
        counts = Counter(map(_state, cases.values()))
        tally = "; ".join(f"{count} {state}" for state, count in counts.items())
        self.tally.setText(f"Case {self._at + 1} of {len(cases)}. {tally}.")

    def _say(self, *sentences: str) -> str:
        if self.cohort is None:
            return ""
        said, now = list(sentences), {case.id: case for case in self.cohort.cases}
        while self._replaced:
            case, copy = self._replaced.pop(0)
            said.append(f"The earlier masks of {case.id} are kept in {copy.name}.")
            if case.accepted and not now.get(case.id, case).accepted:
                said.append("The new ones are not accepted yet.")
        return " ".join(filter(None, [*said, *self.cohort.notes]))

    def _begin(self, cohort: Cohort) -> None:
        if not cohort.cases:
            raise InputError(f"{cohort.folder} holds no cases.")
        self._leave(partial(self._take_up, cohort))

    def _take_up(self, cohort: Cohort, said: str) -> None:
        """At the first case that awaits a verdict."""
        self.cohort = cohort
        cases = [cohort[case.id] for case in cohort.by_doubt()]
        self.ids = [case.id for case in cases]
        waiting = (n for n, case in enumerate(cases) if _state(case) in ("unreviewed", _HALF_DONE))
        self.opened.emit()
        self._enter(next(waiting, 0), said)

    def _go(self, position: int) -> None:
        if self.cohort is None:
            return
        if not 0 <= position < len(self.ids):
            self._store(self._runner)
            self._runner.do(self._say, "There are no more cases that way.")
            return
        self._list()  # the chooser stays on this case if it cannot be saved
        self._leave(partial(self._enter, position))

    def _enter(self, position: int, said: str) -> None:
        cohort, self._at = self.cohort, position
        assert cohort is not None
        case = self.case
        self._list()

        def show(loaded: tuple[Any, Any]) -> None:
            (result, truth), before = loaded, list(self._workspace.layers)
            self._entering = True
            try:
                self._saving.restore(SavedRun(result.case, result.options, cohort.split), result)
            finally:
                self._added = [layer for layer in self._workspace.layers if layer not in before]
            self._runner.do(keep, truth)

        def keep(truth: Any) -> str:
            assert self._workspace.shown is not None
            self._copy = SavedCopy(self._workspace.shown, partial(self._write, cohort, case.id))
            self._opened_with, self._entering = self._workspace.shown.automatic, False
            self._truth.put(truth)
            return self._say(said, case.reason and f"Excluded: {case.reason}")

        def read(_: Any) -> tuple[Any, Any]:
            result = cohort.load(case)
            return result, cohort.truth(case, result)

        self._runner.start(read, show)

    def _leave(self, then: Callable[[str], Any]) -> None:
        """Save the case and take its layers away. If it cannot be saved, it stays."""
        said = f"Saved the edits of {self.case.id}. " if self._store(self._runner) else ""
        if self._copy and self._workspace.shown is not self._copy.shown:
            said += f"{_NOT_THE_CASE}, so it did not replace {self.case.id}. "
        self._runner.do(lambda: then((said + self._clear()).strip()))

    def _clear(self) -> str:
        """Layers that the user has made stay, and so do ours with work that was not saved."""
        workspace, kept = self._workspace, ""
        shown = self._copy.shown if self._copy else None
        if shown:
            workspace.forget_result()
        workspace.compare.hide()
        images = [*self._added, *(shown.images if shown else ())]
        ours = (each.layer for image in images for each in workspace.companions.on(image))
        for layer in reversed(dict.fromkeys([*self._added, *ours])):
            own = workspace.companions.of(layer)
            saved = own and shown and own.kind == strokes_kind(shown.task)
            if own and not saved and own.edited and layer.data.any():
                layer.name, layer.visible = f"{self.case.id}: {layer.name}", False
                kept += f"Unsaved work is kept in the hidden layer {layer.name}. "
            elif layer in workspace.layers:
                workspace.layers.remove(layer)
        self._added = []
        return kept

    def _require_case(self) -> None:
        if self._copy is None:
            raise InputError(f"{self.case.id} has no result on the screen. Choose it in the list.")
        if self._workspace.shown is not self._copy.shown:
            raise InputError(
                f"{_NOT_THE_CASE}, so it cannot replace this case's. Run on the whole of the "
                "case's scans, or choose the case again."
            )

    def _save_edits(self) -> None:
        if self.cohort is None:
            return
        self._require_case()
        self._store(self._runner)
        self._runner.do(lambda: self._say(f"{self.case.id} is saved as it is on the screen."))

    def _judge(
        self, position: int, seen: Shown | None, verdict: Callable[[Cohort, str], Any]
    ) -> None:
        cohort = self.cohort
        if cohort is None or position != self._at or seen is not self._workspace.shown:
            return  # the click came before this case, or its new run, could be seen
        if verdict is Cohort.accept:
            self._require_case()
        self._store(self._runner)

        def go_on(_: Any) -> None:
            self._list()
            if position + 1 == len(self.ids):
                self._runner.do(self._say, "That was the last case.")
            else:
                self._go(position + 1)

        self._runner.start(lambda _: verdict(cohort, self.ids[position]), go_on, stoppable=False)


def _same_question(new: Shown, old: Shown) -> bool:
    crops = ([each.crop for each in shown.placements] for shown in (new, old))
    return new.task is old.task and new.images == old.images and next(crops) == next(crops)


def _state(case: CohortCase) -> str:
    if case.review == "edited" and case.status == "done":
        return "accepted with edits" if case.accepted else _HALF_DONE
    return case.review if case.status == "done" or case.review == "excluded" else case.status
