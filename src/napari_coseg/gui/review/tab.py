"""The Review tab's layout, and its keys."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Points, Shapes
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QMenu, QPushButton, QVBoxLayout, QWidget

from napari_coseg.gui.controls.forms import Form, button, column, folded, page, paragraph, row, tip
from napari_coseg.gui.review.batch import BatchReview
from napari_coseg.gui.review.brushes import Brushes, HandTools
from napari_coseg.gui.review.keeping import unsaved_results
from napari_coseg.gui.review.plots import HistogramPlots
from napari_coseg.gui.review.regions import RegionList
from napari_coseg.gui.review.saving import Saving
from napari_coseg.gui.review.truth import Truth
from napari_coseg.gui.review.views import ViewSwitches
from napari_coseg.gui.workspace import Workspace


class ReviewTab(QWidget):
    """The keys work while their buttons are on the screen. `buttons` holds those by their text."""

    def __init__(
        self,
        workspace: Workspace,
        regions: RegionList,
        tools: tuple[HandTools, Brushes],
        views: ViewSwitches,
        truth: Truth,
        saving: Saving,
        batch: BatchReview,
    ) -> None:
        super().__init__()
        self._workspace, self._regions, self._saving, self._batch = (
            workspace,
            regions,
            saving,
            batch,
        )
        self.buttons: dict[str, QPushButton] = {}
        self._keys: list[QShortcut] = []
        self.summary, self.notes, self.plots = paragraph(), paragraph(), HistogramPlots()
        self.summary.setStyleSheet("font-weight: bold")
        self._stepper, self._verdicts = self._case_controls()
        brushes = Form()
        brushes.add("By hand", tools[0], "Changes the findings at once, and outlasts Run.")
        brushes.add("Strokes", tools[1], "Tell the next Run what is there; it finds the outline.")
        self._body = page(
            *(self.summary, truth.figures, regions.table, self._region_buttons()),
            *(brushes, views.controls, self.notes),
            folded("Filter the regions", regions.filters),
            folded("Compare with the truth", truth.controls),
            folded("Histograms", self.plots),
            grow=regions.table,
        )
        hint = paragraph()
        hint.setText("There is no result on the screen. Press Run, or open a batch or a result.")
        self._empty = page(hint)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(4)
        for part in (self._stepper, self._body, self._empty, self._verdicts, self._file_buttons()):
            layout.addWidget(part)
        batch.opened.connect(self.update_state)
        workspace.layers.selection.events.active.connect(self._on_active)

    def update_state(self) -> None:
        shown, in_batch = self._workspace.shown, self._batch.cohort is not None
        self._body.setVisible(shown is not None)
        self._empty.setVisible(shown is None)
        self._stepper.setVisible(in_batch)
        self._verdicts.setVisible(in_batch)
        self.summary.setText(self._regions.summary)
        self.notes.setText("\n".join(shown.automatic.notes) if shown else "")
        self.notes.setVisible(bool(self.notes.text()))
        self.buttons["Undo"].setEnabled(bool(shown and shown.can_undo))
        for name in ("Save…", "Copy call"):
            self.buttons[name].setEnabled(shown is not None)

    def _button(self, text: str, help: str, action: Callable[[], Any], key: str = "") -> Any:
        made = button(text, help + f" Key: {key}." * bool(key), lambda: action())
        self.buttons[text] = made
        made.setMinimumWidth(24)
        if key:
            self._keys.append(shortcut := QShortcut(QKeySequence(key), made))
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(made.click)
        return made

    def _on_active(self, event: Any) -> None:
        """napari's own tools for shapes and points are on the same letters."""
        for key in self._keys:
            key.setEnabled(not isinstance(event.value, Points | Shapes))

    def _on_shown(self, method: str) -> None:
        if shown := self._workspace.shown:
            getattr(shown, method)()

    def _region_buttons(self) -> QWidget:
        regions, add = self._regions, self._button
        revert = "Drop every correction made by hand. Undo brings them back."
        return row(
            add("▲", "Go to the previous region.", partial(regions.step, -1), "Shift+N"),
            add("▼", "Go to the next region.", partial(regions.step, 1), "N"),
            add(
                "Reject", "Take the selected regions out, and go on.", regions.reject_selected, "R"
            ),
            add("Undo", "Take back the last correction.", partial(self._on_shown, "rewind"), "U"),
            add("Revert to automatic", revert, partial(self._on_shown, "revert")),
        )

    def _case_controls(self) -> tuple[QWidget, QWidget]:
        batch, add = self._batch, self._button
        steps: Any = row(
            add("Previous", "Save, and go back one case.", partial(batch.step, -1), "PgUp"),
            batch.chooser,
            add("Next", "Save, and go on one case.", partial(batch.step, 1), "PgDown"),
        )
        steps.layout().setStretchFactor(batch.chooser, 1)
        exclude = partial(batch.ask_to_exclude, self)
        return column(steps, batch.tally), row(
            add("Accept", "Save the case as it is on the screen, and go on.", batch.accept, "A"),
            add("Exclude…", "Leave the case out of the study, with a reason.", exclude, "Shift+X"),
            add("Save edits", "Save the case now, and stay on it.", batch.save_edits),
        )

    def _file_buttons(self) -> QWidget:
        opener, saving = QPushButton("Open"), self._saving
        opener.setToolTip(tip("A batch to review, a saved result, or work that was not saved."))
        self.open_menu = QMenu(opener)
        self.open_menu.aboutToShow.connect(self._fill_menu)
        opener.setMenu(self.open_menu)
        save = "Write the masks as on the screen, the table, an overlay and run.json to a folder."
        return row(
            opener,
            self._button("Save…", save, partial(saving.ask_where, self)),
            self._button("Copy call", "Copy the Python code for this run.", saving.copy_call),
        )

    def _fill_menu(self) -> None:
        menu = self.open_menu
        menu.clear()
        menu.addAction("Batch folder…", lambda: self._batch.ask_which(self))
        menu.addAction("Saved result…", lambda: self._saving.ask_which(self))
        for folder in unsaved_results():
            when = folder.name[:16].replace(".", ":")
            menu.addAction(f"Unsaved work of {when}", lambda path=folder: self._saving.load(path))
