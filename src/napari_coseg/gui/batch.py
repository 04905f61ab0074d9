"""Stepping through a batch's folder, to accept, edit or exclude each case."""

from __future__ import annotations

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog

from napari_coseg.cohort import Case, Cohort, open_cohort
from napari_coseg.gui.display import Shown
from napari_coseg.gui.forms import Form, button, column, paragraph, row
from napari_coseg.gui.runner import Job, Unstoppable
from napari_coseg.io.runfile import RUN_FILE, SavedRun, read_json
from napari_coseg.model.errors import InputError

if TYPE_CHECKING:
    from napari_coseg.gui.widget import CosegWidget


class BatchReview(QObject):
    """Edits are saved when the user leaves a case, so that none is lost."""

    def __init__(self, widget: CosegWidget) -> None:
        super().__init__(widget)
        self._widget, self._workspace = widget, widget.workspace
        self.cohort: Cohort | None = None
        self._at = 0
        self._shown: Shown | None = None
        self._added: list[Any] = []
        self.case = ComboBox(choices=self._titles)
        self.case.changed.connect(self.go)
        self.tally = paragraph()
        form = Form()
        form.add("Case", self.case, "The case on the screen, and its review.")
        self._stepper = column(
            form,
            row(
                button("Previous", "Go back one case. Edits are saved.", partial(self._step, -1)),
                button("Next", "Go on one case. Edits are saved.", partial(self._step, 1)),
            ),
            row(
                button("Accept", "Record the case as good, and go on.", self.accept),
                button("Save edits", "Replace the case's masks with those shown.", self.save_edits),
                button("Exclude", "Record the case as left out, and go on.", self.exclude),
            ),
            self.tally,
        )
        self._stepper.hide()
        opener = button("Open batch folder…", "Review the output of napari-coseg batch.", self._ask)
        self.controls = column(opener, self._stepper)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self._widget, "Open a batch's output"):
            self.open(folder)

    def open(self, folder: str | Path) -> None:
        self._widget.runner.start(self._open(folder))

    def go(self, position: int) -> None:
        self._widget.runner.start(self._go(position))

    def _step(self, by: int, *_: Any) -> None:
        self.go(self._at + by)

    def accept(self) -> None:
        self._widget.runner.start(self._judge(self._at, Cohort.accept))

    def exclude(self) -> None:
        self._widget.runner.start(self._judge(self._at, Cohort.exclude))

    def save_edits(self) -> None:
        self._widget.runner.start(self._save_edits())

    def _titles(self, _: Any) -> list[tuple[str, int]]:
        cases = self.cohort.cases if self.cohort else []
        return [(f"{case.id}: {_state(case)}", n) for n, case in enumerate(cases)]

    def _list(self) -> None:
        assert self.cohort is not None
        with self.case.changed.blocked():
            self.case.reset_choices()
            self.case.value = self._at
        counts = Counter(map(_state, self.cohort.cases))
        self.tally.setText(", ".join(f"{count} {state}" for state, count in counts.items()))
        self._stepper.show()

    def _open(self, folder: str | Path) -> Job[str]:
        cohort = yield lambda _: open_cohort(folder)
        if not cohort.cases:
            raise InputError(f"{folder} holds no cases.")
        yield from self._leave()
        self.cohort = cohort
        waiting = (n for n, case in enumerate(cohort.cases) if _state(case) == "unreviewed")
        return (yield from self._go(next(waiting, 0)))

    def _go(self, position: int) -> Job[str]:
        cohort = self.cohort
        if cohort is None or not 0 <= position < len(cohort):
            return "There are no more cases that way."
        try:
            saved = yield from self._leave()
            self._at = position
        finally:
            self._list()
        case = cohort.cases[position]
        result = yield lambda _: cohort.load(case)
        split = read_json(cohort.folder / case.name / RUN_FILE)["split"]
        before = list(self._workspace.layers)
        try:
            run = SavedRun(result.scans, result.given, result.options, split)
            yield from self._widget.saving.restore(run, result)
            self._shown = self._workspace.shown
        finally:
            self._added = [layer for layer in self._workspace.layers if layer not in before]
        return f"{saved}Case {position + 1} of {len(cohort)}: {case.id}"

    def _leave(self) -> Job[str]:
        """Save the case's edits, and take its layers away. Those the user has made stay."""
        workspace = self._workspace
        is_ours = self._shown is not None and workspace.shown is self._shown
        saved = (yield from self._store(only_edits=True)) if is_ours else ""
        yield from workspace.compare.hide()
        for layer in reversed(self._added):
            companion = workspace.companions.of(layer)
            unsaved = not is_ours and companion is not None and companion.edited
            if layer in workspace.layers and not unsaved:
                workspace.layers.remove(layer)
                yield None
        if self._shown is not None:
            workspace.forget_result()
        self._added, self._shown = [], None
        return saved

    def _store(self, only_edits: bool) -> Job[str]:
        cohort, shown = self.cohort, self._workspace.shown
        if cohort is None or shown is None or self._shown is None:
            return ""
        if shown.images != self._shown.images:
            raise InputError("The result on the screen is not this case's. Open the case again.")
        result = yield from shown.reviewed()
        if only_edits and result is shown.result and shown is self._shown:
            return ""
        case = cohort.cases[self._at]
        yield Unstoppable(lambda _: cohort.save_edit(case, result, shown.regions))
        shown.result, self._shown = result, shown
        self._list()
        return f"Saved the edits of {case.id}. "

    def _save_edits(self) -> Job[str]:
        return (yield from self._store(only_edits=True)) or "There are no edits to save."

    def _judge(self, position: int, verdict: Any) -> Job[str]:
        cohort = self.cohort
        if cohort is None or position != self._at:  # a second click on the case just left
            return ""
        yield from self._store(only_edits=True)
        yield Unstoppable(lambda _: verdict(cohort, cohort.cases[position]))
        self._list()
        if position + 1 == len(cohort):
            return "That was the last case."
        return (yield from self._go(position + 1))


def _state(case: Case) -> str:
    return case.review if case.status == "done" or case.review == "excluded" else case.status
