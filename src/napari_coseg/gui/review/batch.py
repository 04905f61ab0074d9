"""Stepping through a batch's folder, to accept, edit or exclude each case."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog

from napari_coseg._base.errors import InputError
from napari_coseg.cohort import Case, Cohort, open_cohort
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import Form, button, column, paragraph, row
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.review.saving import Saving
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.regions import find_regions
from napari_coseg.results.runfile import RUN_FILE, SavedRun, read_json


class BatchReview(QObject):
    """Edits are saved when the user leaves a case, so that none is lost."""

    def __init__(self, workspace: Workspace, runner: Runner, saving: Saving) -> None:
        super().__init__(runner)
        self._workspace, self._runner, self._saving = workspace, runner, saving
        self._news = ""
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
        if folder := QFileDialog.getExistingDirectory(self.controls, "Open a batch's output"):
            self.open(folder)

    def open(self, folder: str | Path) -> None:
        self._runner.start(lambda _: open_cohort(folder), self._open)

    def go(self, position: int) -> None:
        self._runner.do(self._go, position)

    def _step(self, by: int, *_: Any) -> None:
        self.go(self._at + by)

    def accept(self) -> None:
        self._runner.do(self._judge, self._at, Cohort.accept)

    def exclude(self) -> None:
        self._runner.do(self._judge, self._at, Cohort.exclude)

    def save_edits(self) -> None:
        self._runner.do(self._save_edits)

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

    def _take_news(self) -> str:
        news, self._news = self._news, ""
        return news

    def _open(self, cohort: Cohort) -> None:
        if not cohort.cases:
            raise InputError(f"{cohort.folder} holds no cases.")
        self._leave()
        waiting = (n for n, case in enumerate(cohort.cases) if _state(case) == "unreviewed")
        self._runner.do(self._enter, cohort, next(waiting, 0))

    def _go(self, position: int) -> str:
        if self.cohort is None or not 0 <= position < len(self.cohort):
            return "There are no more cases that way."
        self._list()  # the picker stays on this case if leaving it fails
        self._leave()
        self._runner.do(self._enter, self.cohort, position)
        return ""

    def _enter(self, cohort: Cohort, position: int) -> None:
        self.cohort, self._at = cohort, position
        self._list()
        case = cohort.cases[position]

        def read(_: Any) -> tuple[Any, ...]:
            result = cohort.load(case)
            split = read_json(cohort.folder / case.name / RUN_FILE)["split"]
            return SavedRun(result.case, result.options, split), result, find_regions(result, split)

        def show(loaded: tuple[Any, ...]) -> str:
            before = list(self._workspace.layers)
            try:
                self._saving.restore(*loaded)
                self._shown = self._workspace.shown
            finally:
                self._added = [layer for layer in self._workspace.layers if layer not in before]
            return f"{self._take_news()}Case {position + 1} of {len(cohort)}: {case.id}"

        self._runner.start(read, show)

    def _leave(self) -> None:
        """Save the case's edits, and take its layers away. Those the user has made stay."""
        stored = []
        if (shown := self._workspace.shown) and self._is_case(shown):
            self._store(leaving=True)
            stored = [*chain(*shown.layers.values()), *shown.given.values()]
        self._runner.do(self._remove_layers, stored)

    def _remove_layers(self, stored: list[Any]) -> None:
        workspace = self._workspace
        workspace.compare.hide()
        later = (each.layer for image in self._added for each in workspace.companions.on(image))
        for layer in reversed(dict.fromkeys([*self._added, *later])):
            companion = workspace.companions.of(layer)
            if companion and layer not in stored and companion.edited and layer.data.any():
                layer.name, layer.visible = f"{self._case.id}: {layer.name}", False
                self._news += f"Unsaved work is kept in the hidden layer {layer.name}. "
            elif layer in workspace.layers:
                workspace.layers.remove(layer)
        if self._shown is not None:
            workspace.forget_result()
        self._added, self._shown = [], None

    @property
    def _case(self) -> Case:
        assert self.cohort is not None
        return self.cohort.cases[self._at]

    def _is_case(self, shown: Shown) -> bool:
        """Whether the result is of the case's scans, and of no less of them than the saved one."""
        return self._shown is not None and all(
            now.image is before.image and now.crop == before.crop
            for now, before in zip(shown.placements, self._shown.placements)
        )

    def _store(self, leaving: bool = False) -> None:
        """On `leaving`, a new run counts as an edit only if the user has painted for or on it."""
        cohort, shown = self.cohort, self._workspace.shown
        if cohort is None or shown is None or self._shown is None:
            return
        if not self._is_case(shown):
            raise InputError(
                "The result on the screen is of a slice, a box or other scans, so it cannot "
                "replace this case's. Run on the whole of the case's scans, or open it again."
            )
        stored, case = self._shown, self._case

        def save(result: CosegResult) -> None:
            seeds: Any = result.case.arguments["seeds"], stored.result.case.arguments["seeds"]
            is_trial = leaving and all(map(np.array_equal, *seeds))
            if result is shown.result and (shown is stored or is_trial):
                return
            self._runner.start(
                lambda _: cohort.save_edit(case, result, shown.regions),
                lambda _: record(result),
                stoppable=False,
            )

        def record(result: CosegResult) -> None:
            shown.result, self._shown = result, shown
            self._list()
            self._news += f"Saved the edits of {case.id}. "

        shown.reviewed(self._runner, save)

    def _save_edits(self) -> None:
        self._store()
        self._runner.do(lambda: self._take_news() or "There are no edits to save.")

    def _judge(self, position: int, verdict: Any) -> None:
        cohort = self.cohort
        if cohort is None or position != self._at:  # a second click on the case just left
            return
        if verdict is Cohort.accept:
            self._store()
        elif (shown := self._workspace.shown) and self._is_case(shown):
            self._store(leaving=True)  # now, or leaving would overrule the verdict

        def go_on(_: Any) -> str:
            self._list()
            return (
                "That was the last case." if position + 1 == len(cohort) else self._go(position + 1)
            )

        self._runner.start(
            lambda _: verdict(cohort, cohort.cases[position]), go_on, stoppable=False
        )


def _state(case: Case) -> str:
    return case.review if case.status == "done" or case.review == "excluded" else case.status
