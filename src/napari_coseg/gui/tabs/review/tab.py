"""The Review tab: its parts, its keys, and saving the result on the screen."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QApplication, QFileDialog, QMenu, QVBoxLayout, QWidget

from napari_coseg._base.errors import InputError
from napari_coseg.gui.controls import forms
from napari_coseg.gui.controls.forms import Form, column, folded, page, paragraph, row
from napari_coseg.gui.controls.keys import KeyedButtons
from napari_coseg.gui.controls.paths import replacing
from napari_coseg.gui.document import ResultDocument
from napari_coseg.gui.inputs.brushes import Brushes, HandTools, brushes_for, class_brushes
from napari_coseg.gui.inputs.lines import LineTools
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.tabs.review.cases import BatchReview
from napari_coseg.gui.tabs.review.plots import HistogramPlots
from napari_coseg.gui.tabs.review.regions import RegionList
from napari_coseg.gui.tabs.review.suggestions import SuggestionList
from napari_coseg.gui.tabs.review.truth import Truth
from napari_coseg.gui.tabs.review.views import ViewSwitches
from napari_coseg.results.calls import python_call
from napari_coseg.results.exports import EXPORTS, export
from napari_coseg.results.folder import save_result


class ReviewTab(QWidget):
    """The keys work while their buttons are on the screen. `buttons` holds those by their text."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        dock = self._dock = setup.dock
        self._setup, self._workspace = setup, dock.workspace
        self._keys = KeyedButtons(dock.workspace.layers)
        self.buttons, self._button = self._keys.by_text, self._keys.add
        self.regions, self.truth = RegionList(dock), Truth(dock)
        self.suggestions = SuggestionList(dock, self._keys)
        self.views, self.batch = ViewSwitches(dock, self.regions), BatchReview(dock, self.truth)
        self.hand_tools, self.brushes = HandTools(dock), Brushes(dock)
        self.line_tools = LineTools(dock)
        self.summary, self.notes, self.plots = (
            paragraph(bold=True),
            paragraph(),
            HistogramPlots(dock),
        )
        self._stepper, self._verdicts = self._case_controls()
        tools = Form()
        tools.add("By hand", self.hand_tools, "Changes the findings at once, and outlasts Run.")
        tools.add("", self.line_tools, "Changes which pixels count as one region.")
        tools.add("Strokes", self.brushes, "Tell the next Run what is there; it finds the outline.")
        self._body = page(
            *(self.summary, self.truth.figures, self.regions.table, self._region_buttons()),
            *(self.suggestions, tools, self.views.controls, self.notes),
            folded("Filter the regions", self.regions.filters),
            folded("Compare with the truth", self.truth.controls),
            folded("Histograms", self.plots),
            grow=self.regions.table,
        )
        hint = "There is no result on the screen. Press Run, or open a batch or a result."
        self._empty, self.files = page(paragraph(hint)), self._file_buttons()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(4)
        for part in (self._stepper, self._body, self._empty, self._verdicts, self.files):
            layout.addWidget(part)
        batch_news = self.batch.opened, self.batch.ended
        for signal in (*batch_news, self.regions.changed, self._workspace.result_edited):
            signal.connect(self._show_state)
        self._workspace.result_shown.connect(self._on_result)
        self.regions.changed.connect(self.truth.measure)
        self.regions.changed.connect(self.suggestions.refresh)
        setup.changed.connect(self._offer_brushes)
        self._offer_brushes()
        self._on_result()

    def document(self) -> ResultDocument:
        """That of the result on the screen, with all that is painted. Raises if there is none."""
        if self._workspace.shown is None:
            raise InputError("There is no result yet. Press Run first.")
        self._workspace.sync()
        return self._workspace.shown.document

    def save(self, folder: str | Path) -> None:
        self._dock.runner.do(self._save, folder)

    def _save(self, folder: str | Path) -> Job:
        draft = self.document().draft()

        def write(overwrite: bool, _: object) -> list[Path]:
            regions = draft.revision.regions if draft.revision else None
            return save_result(draft.result, folder, overwrite=overwrite, regions=regions)

        question = f"{Path(folder).name} already holds a result. Replace it?"
        written = yield from replacing(self, write, question)
        if not draft.annotations:
            self._workspace.autosaver.mark_saved(draft)
        return f"Saved {len(written)} files in {folder}."

    def export(self, folder: str | Path, *formats: str) -> None:
        self._dock.runner.do(self._export, folder, formats)

    def _export(self, folder: str | Path, formats: tuple[str, ...]) -> Job:
        revision = self.document().revision

        def write(overwrite: bool, _: object) -> list[Path]:
            result, regions = revision.result, revision.regions
            return export(result, folder, *formats, regions=regions, overwrite=overwrite)

        written = yield from replacing(self, write, "Those files exist. Replace them?")
        return f"Wrote {', '.join(path.name for path in written)} in {folder}."

    def _fill_export_menu(self, menu: QMenu) -> None:
        def ask(kind: str) -> None:
            if folder := QFileDialog.getExistingDirectory(self, "Export to"):
                self.export(folder, kind, *["seg-nrrd"] * (kind == "tumour-parts"))

        for kind, (title, _) in EXPORTS.items():
            menu.addAction(f"{title}…", partial(ask, kind))

    def _copy_call(self) -> str:
        document, layers = self.document(), self._workspace.layers
        names = {name: x.name for name, x in document.given.items() if x and x in layers}
        if clipboard := QApplication.clipboard():
            clipboard.setText(python_call(document.revision.result, names))
        return "The call is on the clipboard."

    def _offer_brushes(self) -> None:
        setup = self._setup
        offered = brushes_for(setup.task, setup.words, setup.inputs[0].image.value)
        for brushes in (self._dock.brushes, self.brushes):
            brushes.offer(class_brushes(setup.class_names) if setup.class_names else offered)

    def _on_result(self) -> None:
        for part in (self.regions, self.views, self.truth, self.plots):
            part.show_result()
        self.suggestions.show_result()
        self._show_state()

    def _show_state(self) -> None:
        shown, in_batch = self._workspace.shown, self.batch.cohort is not None
        self._body.setVisible(shown is not None)
        self._empty.setVisible(shown is None)
        self._stepper.setVisible(in_batch)
        self._verdicts.setVisible(in_batch)
        self.summary.setText(self.regions.summary)
        self.notes.setText("\n".join(shown.automatic.notes) if shown else "")
        self.notes.setVisible(bool(self.notes.text()))
        self.buttons["Undo"].setEnabled(bool(shown and shown.document.can_undo))
        for name in ("Save…", "Export", "Copy call"):
            self.buttons[name].setEnabled(shown is not None)

    def _region_buttons(self) -> QWidget:
        regions, add, now = self.regions, self._button, self._dock.runner.now
        revert = "Drop every correction made by hand. Undo brings them back."
        reject, undo = "Take the selected regions out.", "Take back the last correction."
        return row(
            add("▲", "Go to the previous region.", partial(regions.step, -1), "Shift+N"),
            add("▼", "Go to the next region.", partial(regions.step, 1), "N"),
            add("Reject", reject, regions.reject_selected, "R"),
            add("Undo", undo, partial(now, lambda: self.document().rewind()), "U"),
            add("Revert to automatic", revert, partial(now, lambda: self.document().revert())),
        )

    def _case_controls(self) -> tuple[QWidget, QWidget]:
        batch, add = self.batch, self._button
        steps = row(
            add("Previous", "Save, and go back one case.", partial(batch.step, -1), "PgUp"),
            batch.chooser,
            add("Next", "Save, and go on one case.", partial(batch.step, 1), "PgDown"),
            grow=batch.chooser,
        )
        exclude = "Leave the case out of the study, with a reason."
        return column(steps, batch.tally), row(
            add("Accept", "Save the case as it is on the screen, and go on.", batch.accept, "A"),
            add("Exclude…", exclude, batch.ask_to_exclude, "Shift+X"),
            add("Save edits", "Save the case now, and stay on it.", batch.save_edits),
        )

    def _file_buttons(self) -> QWidget:
        opens = "A batch to review, a saved result, or work that was not saved."
        save = "Write the masks as on the screen, the table, an overlay and run.json to a folder."
        copy = partial(self._dock.runner.now, self._copy_call)
        self.buttons["Open"] = forms.menu_button("Open", opens, self._fill_open_menu)
        for_others = "Write the findings in another program's format."
        self.buttons["Export"] = forms.menu_button("Export", for_others, self._fill_export_menu)
        return row(
            self.buttons["Open"],
            self._button("Save…", save, self._ask_where),
            self.buttons["Export"],
            self._button("Copy call", "Copy the Python code for this run.", copy),
        )

    def _fill_open_menu(self, menu: QMenu) -> None:
        menu.addAction("Batch folder…", self.batch.ask_which)
        menu.addAction("Saved result…", self._ask_which)
        self._dock.offer_unsaved(menu)

    def _ask_where(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save the result in"):
            self.save(folder)

    def _ask_which(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a result", "", "Runs (run.json)")[0]:
            self._dock.open_work(path)
