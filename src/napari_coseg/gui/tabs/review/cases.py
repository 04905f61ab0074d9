"""Stepping through a batch's folder, the doubtful cases first, to accept or exclude each."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QInputDialog

from napari_coseg._base.atomic import earlier_name
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort import ChangedElsewhereError, Cohort, CohortCase, open_cohort
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.session import cosegment
from napari_coseg.gui.controls.forms import narrow, paragraph, tip
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.document import CLASS_STROKES, Document, Draft, SaveState
from napari_coseg.gui.inputs.restoring import restore, show_restored
from napari_coseg.gui.layers.presenting import document_for, present
from napari_coseg.gui.layers.results import ResultLayers
from napari_coseg.gui.running.runner import Awaited, Job, Work
from napari_coseg.gui.running.solving import compute
from napari_coseg.gui.tabs.review.truth import Truth
from napari_coseg.gui.unsaved import SavedWork
from napari_coseg.results.folder import load_regions

_HALF_DONE = "edited, not accepted"
_REASONS = "Motion or artefact", "Wrong or incomplete scan", "The outline cannot be mended"
_NOT_THE_CASE = "The result on the screen is of a slice, a box, other scans or another task"


class BatchReview(QObject):
    """The case's document is saved to its folder, so the autosaver keeps that as on the screen.

    Attributes
    ----------
    ids
        The cases in the order of the review.
    layers
        Those that were added for the case on the screen.
    """

    opened = Signal()
    ended = Signal()

    def __init__(self, dock: Dock, truth: Truth) -> None:
        super().__init__(dock)
        self._dock, self._workspace, self._runner = dock, dock.workspace, dock.runner
        self._truth = truth
        self.cohort: Cohort | None = None
        self.ids: list[str] = []
        self._at = 0
        self._saved: SaveState | None = None
        self._opened_with: CosegResult | None = None  # the case's run, until a copy is kept
        self._replaced: list[tuple[CohortCase, Path]] = []  # as it was, and its copy: to be told
        self.layers: list[Layer] = []
        self._reasons = list(_REASONS)
        self.chooser, self.tally = narrow(QComboBox()), paragraph()
        self.chooser.setToolTip(tip("The case shown. The most doubtful or unusual come first."))
        self.chooser.activated.connect(partial(self._runner.do, self._go))
        self._workspace.autosaver.saved.connect(self._on_saved)
        self._workspace.result_shown.connect(self._on_result)

    @property
    def case(self) -> CohortCase:
        assert self.cohort is not None
        return self.cohort[self.ids[self._at]]

    @property
    def _document(self) -> Document | None:
        return next((each for each in self._workspace.documents if each.saved is self._saved), None)

    @property
    def _on_screen(self) -> bool:
        return bool((shown := self._workspace.shown) and shown.document is self._document)

    def ask_which(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self._dock, "Open a batch's output"):
            self.open(folder)

    def ask_to_exclude(self) -> None:
        question = f"Why is {self.case.id} left out?"
        reason, agreed = QInputDialog.getItem(self._dock, "Exclude", question, self._reasons)
        if agreed:
            self._reasons = list(dict.fromkeys([reason, *self._reasons]))
            self.exclude(reason)

    def open(self, folder: str | Path) -> None:
        self._runner.do(self.review, folder)

    def step(self, by: int) -> None:
        self._runner.do(lambda: self._go(self._at + by))

    def accept(self) -> None:
        self._runner.do(self._judge, self._at, self._workspace.shown, Cohort.accept)

    def exclude(self, reason: str = "") -> None:
        verdict = partial(Cohort.exclude, reason=reason)
        self._runner.do(self._judge, self._at, self._workspace.shown, verdict)

    def save_edits(self) -> None:
        self._runner.do(self._save_edits)

    def review(self, folder: str | Path) -> Job:
        """Begin at the first case that awaits a verdict."""
        cohort = yield lambda _: open_cohort(folder)
        if not cohort.cases:
            raise InputError(f"{cohort.folder} holds no cases.")
        said = yield from self._leave()
        self.cohort, cases = cohort, [cohort[case.id] for case in cohort.by_doubt()]
        self.ids = [case.id for case in cases]
        waiting = (n for n, case in enumerate(cases) if _state(case) in ("unreviewed", _HALF_DONE))
        self.opened.emit()
        return (yield from self._enter(cohort, next(waiting, 0), said))

    def end(self) -> Job:
        """Save the case and take it off the screen."""
        if self.cohort is None:
            return None
        said = yield from self._leave()
        said = self._tell(said, "The review is closed. Open the batch to go on where you stopped.")
        self.cohort = None
        self.ended.emit()
        return said

    def _on_result(self) -> None:
        """Any result that comes after the case has closed ends the review."""
        if self._workspace.shown and self._document is None:
            self.cohort, self.layers = None, []

    def _on_saved(self) -> None:
        self._list()
        if self._replaced and not self._runner.busy:
            self._dock.say(self._tell())

    def _save(self) -> Job:
        """Gives whether there was anything to save."""
        if (document := self._document) is None:
            return False
        saving = self._workspace.autosaver.save(document)
        return (yield from self._change(lambda _: saving.result()))

    def _change(self, write: Work) -> Job:
        """If the case was changed elsewhere, it opens anew, and the edits become unsaved work."""
        try:
            return (yield Awaited(write))
        except ChangedElsewhereError as error:
            assert self.cohort is not None and self._saved is not None
            saved, self._saved.write = self._saved, None
            yield from self._leave()
            yield from self._enter(self.cohort, self._at, "")
            raise InputError(
                f"{self.case.id} was changed by another reviewer, batch or program, and is now "
                "shown as they left it."
                + " Open offers your edits as unsaved work."
                * bool(saved.unsaved)
            ) from error

    def _write(self, cohort: Cohort, case: str, draft: Draft) -> None:
        """Accepted masks are replaced only beside a copy, and so are any that a Run replaces."""
        assert draft.revision is not None
        before, copy = cohort[case], None
        if before.accepted or self._opened_with not in (None, draft.revision.automatic):
            folder = cohort.folder / before.name
            copy = shutil.copytree(folder, earlier_name(folder))
        changed = False
        try:
            changed = (
                cohort.save_edit(case, draft.result, draft.revision.regions).masks != before.masks
            )
        finally:
            if copy and changed:
                self._opened_with = None
                self._replaced.append((before, copy))
            elif copy:
                shutil.rmtree(copy, ignore_errors=True)

    def _list(self) -> None:
        if self.cohort is None:  # a save may end after the review
            return
        cases = {case.id: case for case in self.cohort.cases}
        self.chooser.clear()
        self.chooser.addItems([_entry(cases[each]) for each in self.ids])
        self.chooser.setCurrentIndex(self._at)
        counts = Counter(map(_state, cases.values()))
        tally = "; ".join(f"{count} {state}" for state, count in counts.items())
        self.tally.setText(f"Case {self._at + 1} of {len(cases)}. {tally}.")

    def _tell(self, *sentences: str) -> str:
        if self.cohort is None:
            return ""
        said, now = list(sentences), {case.id: case for case in self.cohort.cases}
        while self._replaced:
            case, copy = self._replaced.pop(0)
            said.append(f"The earlier masks of {case.id} are kept in {copy.name}.")
            if case.accepted and not now.get(case.id, case).accepted:
                said.append("The new ones are not accepted yet.")
        return " ".join(filter(None, [*said, *self.cohort.notes]))

    def _go(self, position: int) -> Job:
        if (cohort := self.cohort) is None:
            return None
        if not 0 <= position < len(self.ids):
            yield from self._save()
            return self._tell("There are no more cases that way.")
        self._list()  # the chooser stays on this case if it cannot be saved
        return (yield from self._enter(cohort, position, (yield from self._leave())))

    def _enter(self, cohort: Cohort, position: int, said: str) -> Job:
        self._at = position
        self._list()
        case = self.case
        try:
            result = yield lambda _: cohort.load(case)
        finally:
            self._list()  # loading finds what other programs have changed or damaged
        truth = yield lambda _: cohort.truth(case, result)
        regions = yield lambda _: load_regions(
            cohort.folder / case.name, result, cohort.is_split(case)
        )
        options, before = result.options, list(self._workspace.layers)
        work = SavedWork(options.task, options.model_dump(), result.case, result, regions)
        self._saved = SaveState(partial(self._write, cohort, case.id))
        self._opened_with = result.automatic
        try:
            document = restore(self._dock, self._dock.brushes, work, self._saved)
        finally:
            self.layers = [layer for layer in self._workspace.layers if layer not in before]
        yield from show_restored(self._workspace, document)
        self._truth.put(truth)
        return self._tell(said, case.reason and f"Excluded: {case.reason}")

    def _leave(self) -> Job:
        """Save the case and take its layers away. If it cannot be saved, it stays."""
        said = [f"Saved the edits of {self.case.id}."] if (yield from self._save()) else []
        workspace, document = self._workspace, self._document
        if document and not self._on_screen:
            said.append(f"{_NOT_THE_CASE}, so it did not replace {self.case.id}.")
        images = [*self.layers, *(document.images if document else ())]
        workspace.close_documents(
            [each for each in workspace.documents if each.images[0] in images]
        )
        workspace.compare.hide()
        ours = (each.layer for image in images for each in workspace.overlays.on(image))
        # Outside a batched update, napari collects all garbage after each layer.
        with workspace.layers.batched_update() if images else nullcontext():
            for layer in reversed(dict.fromkeys([*self.layers, *ours])):
                if layer in workspace.layers:
                    workspace.layers.remove(layer)
        self.layers = []
        return " ".join(said)

    def _require_case(self) -> None:
        if self._document is None:
            raise InputError(f"{self.case.id} has no result on the screen. Choose it in the list.")
        if not self._on_screen:
            raise InputError(
                f"{_NOT_THE_CASE}, so it cannot replace this case's. Run on the whole of the "
                "case's scans, or choose the case again."
            )

    def _save_edits(self) -> Job:
        if self.cohort is None:
            return None
        self._require_case()
        yield from self._save()
        return self._tell(f"{self.case.id} is saved as it is on the screen.")

    def _judge(
        self, position: int, seen: ResultLayers | None, verdict: Callable[[Cohort, str], object]
    ) -> Job:
        cohort, said = self.cohort, ""
        if cohort is None or position != self._at or seen is not self._workspace.shown:
            return None  # the click came before this case, or its new run, could be seen
        if verdict is Cohort.accept:
            self._require_case()
            said = yield from self._apply_strokes()
        yield from self._save()
        yield from self._change(lambda _: verdict(cohort, self.ids[position]))
        self._list()
        if position + 1 == len(self.ids):
            return self._tell(said, "That was the last case.")
        return f"{said} {(yield from self._go(position + 1))}".strip()

    def _apply_strokes(self) -> Job:
        """Run the case again, with its own settings, if it has strokes that were never run."""
        workspace = self._workspace
        workspace.sync()
        assert workspace.shown is not None
        document, draft = workspace.shown.document, workspace.shown.document.draft()
        case, options = document.automatic.case, document.automatic.options
        classes = [
            (subject, place.from_layer(place.take(each.data, each.placement)))
            for subject, place in zip(case.subjects, document.placements)
            if (each := workspace.overlays.find(place.image, CLASS_STROKES))
            and document.automatic.class_names
        ]
        examples = case.model.examples if case.model else ()
        new = [
            (subject, strokes)
            for subject, strokes in classes or zip(case.subjects, draft.strokes)
            if strokes is not None and strokes.any()
            if not any(np.array_equal(strokes, each.strokes) for each in examples)
        ]
        if not (draft.has_unrun_strokes or (classes and new and examples)):
            return ""

        def run(progress: Progress) -> CosegResult:
            inputs = case.with_seeds(list(draft.strokes)).arguments
            for subject, strokes in new if examples else ():  # a model learns from them, as in Run
                inputs["model"] = inputs["model"].with_example(
                    subject.scan, strokes, full_mask=False, mask=subject.mask
                )
            return compute(partial(cosegment, **inputs), options, progress)

        result = yield run
        split = document.revision.split
        yield from present(workspace, document_for(workspace, result, document.placements, split))
        return f"Your strokes were run before {self.case.id} was accepted."


def _entry(case: CohortCase) -> str:
    share = case.measures.get("unusualness")
    return f"{case.id}: {_state(case)}" + ("" if share is None else f", {share:.1%} unusual")


def _state(case: CohortCase) -> str:
    if case.review == "edited" and case.status == "done":
        return "accepted with edits" if case.accepted else _HALF_DONE
    return case.review if case.status == "done" or case.review == "excluded" else case.status
