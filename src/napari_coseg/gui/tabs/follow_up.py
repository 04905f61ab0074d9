"""The Follow-up tab: each lesion of one subject over two or more visits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from magicgui.widgets import SpinBox
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.follow.result import REPORT_FILE, FollowUp
from napari_coseg.follow.study import GROWTH, follow_up
from napari_coseg.gui.controls.forms import Form, button, column, page, paragraph
from napari_coseg.gui.controls.paths import replacing
from napari_coseg.gui.document import Document
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case
from napari_coseg.gui.layers.overlays import OverlayLayer
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.running.solving import compute
from napari_coseg.gui.tabs.followed import FollowedLesions, kinds
from napari_coseg.gui.tabs.visits import Visits
from napari_coseg.gui.unsaved import SavedWork

#: The task of a follow-up's document, and the entry in its options for the tab's own settings.
FOLLOW_UP = "follow-up"


class FollowUpTab(QObject):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._setup, self._workspace, self._runner = setup, setup.workspace, setup.dock.runner
        self._document: Document | None = None
        self.visits, self.lesions = Visits(setup.workspace, self), FollowedLesions(setup.dock)
        self.growth = SpinBox(value=round(100 * GROWTH), min=0, max=99)
        self.subject, self.notes = QLineEdit(), paragraph()
        save = button("Save report…", "Write the tables, lesions and report.html.", self._ask)
        self._outcome = column(self.lesions.native, save, self.notes)
        self._outcome.hide()
        form = Form()
        form.add("Subject", self.subject, "The id that heads the report.")
        form.add("Size change, %", self.growth, "The least that counts as enlarging or shrinking.")
        intro = paragraph("One subject's visits, oldest first. The settings are the Find tab's.")
        self.native = page(intro, self.visits.native, form, self._outcome)
        setup.workspace.layers_changed.connect(self._on_layers)
        self.visits.all[0].inputs.image.changed.connect(self.subject.clear)
        self.lesions.changed.connect(self._on_result)
        self.subject.textEdited.connect(self._on_result)

    @property
    def result(self) -> FollowUp | None:
        """The latest `FollowUp`, with its corrections."""
        return self.lesions.result

    def take_up(self, work: SavedWork) -> Sequence[ScanInputs]:
        self.lesions.clear()
        self.growth.value = round(100 * work.options[FOLLOW_UP]["growth"])
        return self.visits.at_least(len(work.case.subjects))

    def name_visits(self, work: SavedWork) -> None:
        """After its scans were chosen, which clears the names."""
        own = work.options[FOLLOW_UP]
        self.subject.setText(own["subject"])
        for visit, name in zip(self.visits.all, own["names"]):
            visit.label.setText("" if name == visit.inputs.role else name)

    def begin(self) -> Job:
        chosen = self.visits.chosen
        if len(chosen) < 2:
            raise InputError("A follow-up needs two or more visits. Choose them, oldest first.")
        check_different([visit.inputs for visit in chosen])
        yield from self.lesions.recount()
        sources = [visit.inputs.snapshot() for visit in chosen]
        self._setup.dock.in_use = images = [source.image for source in sources]
        edited = self._edited(sources)
        same = (d for d in self._workspace.documents if (d.task, d.images) == (FOLLOW_UP, images))
        earlier = next((each.options[FOLLOW_UP] for each in same if all(edited)), None)
        for visit, outline in zip(chosen, () if earlier else edited):  # other visits than before
            visit.lesions.value = outline.layer if outline else visit.lesions.value
        outlines = [visit.outline_reader(source) for visit, source in zip(chosen, sources)]
        options = self._setup.options.value_with(task="change")
        names, subject = [visit.name for visit in chosen], self.subject.text().strip()
        growth = self.growth.value / 100

        def work(progress: Progress) -> FollowUp:
            subjects = [load_case([source]).subjects[0] for source in sources]
            follow = partial(
                follow_up,
                [each.scan for each in subjects],
                outlines=[read(each.scan) for read, each in zip(outlines, subjects)],
                masks=[each.mask for each in subjects],
                names=names,
                subject=subject,
                growth=growth,
            )
            return compute(follow, options, progress)

        result = automatic = yield work
        placements = [source.placement(scan) for source, scan in zip(sources, result.scans)]
        if earlier:
            kept = list(zip(placements, filter(None, edited)))
            labels = [own.from_layer(each.data.copy()) for own, each in kept]
            statuses = {(lesion, visit): own for lesion, visit, own in earlier["statuses"]}
            result = yield partial(automatic.edited, labels, statuses)
            for _, each in kept:
                each.computed = each.data  # the new result has these edits, so the layer may stay
        self._workspace.compare.hide()
        self._document = None
        self.lesions.show(automatic, result, placements)
        document = Document.on(sources, FOLLOW_UP, options.model_dump())
        self._document = self._workspace.keep(document, [o.layer for o in self.lesions.outlines])
        self._on_result()
        told = "Your corrections were kept. Revert drops them."
        return told if earlier else self._workspace.overlays.take_notices()

    def _edited(self, sources: Sequence[Source]) -> list[OverlayLayer | None]:
        """For each visit, the outlines that the user has corrected."""
        placements, find = [each.placement() for each in sources], self._workspace.overlays.find
        found = (find(each.image, kind) for each, kind in zip(placements, kinds(placements)))
        return [o if o and o.edited and o.covers(p) else None for o, p in zip(found, placements)]

    def _on_result(self) -> None:
        self._outcome.setVisible(self.result is not None)
        if self.result is not None and self._document is not None:
            self.notes.setText("\n".join(self.result.notes))
            statuses = [[*key, status] for key, status in self.result.relabelled.items()]
            own = {"growth": self.result.growth, "statuses": statuses}
            own |= {"subject": self.subject.text(), "names": [s.name for s in self.result.scans]}
            self._document.options = {**self._document.options, FOLLOW_UP: own}
            self._document.saved.key = None  # which tells only the layers' changes
            self._workspace.on_paint()

    def _on_layers(self) -> None:
        """Once a scan or its outlines are gone, a result could no longer be shown or corrected."""
        if not all(each.layer in self._workspace.layers for each in self.lesions.outlines):
            self.lesions.clear()

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Save the report in"):
            self.save(folder)

    def save(self, folder: str | Path) -> None:
        self._runner.do(self._save, folder)

    def _save(self, folder: str | Path) -> Job:
        yield from self.lesions.recount()
        if self.result is None or self._document is None:
            raise InputError("There is no follow-up yet. Press Follow up first.")
        result, draft = (
            replace(self.result, subject=self.subject.text().strip()),
            self._document.draft(),
        )
        yield from replacing(
            self.native,
            lambda overwrite, progress: result.save(folder, overwrite=overwrite, progress=progress),
            f"{Path(folder).name} already holds a follow-up. Replace it?",
        )
        self._workspace.autosaver.mark_saved(draft)
        return f"Saved. Open {Path(folder) / REPORT_FILE} in a browser."
