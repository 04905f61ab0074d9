"""The Follow-up tab: each lesion of one subject over two or more visits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

from magicgui.widgets import SpinBox
from napari.layers import Image, Layer
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.follow.result import REPORT_FILE, FollowUp
from napari_coseg.follow.rows import LesionRow
from napari_coseg.follow.study import GROWTH, follow_up
from napari_coseg.gui.controls.forms import Form, button, column, page, paragraph
from napari_coseg.gui.controls.paths import replacing
from napari_coseg.gui.controls.table import Column, Table
from napari_coseg.gui.document import Document
from napari_coseg.gui.inputs.frames import frame_of
from napari_coseg.gui.inputs.scan_inputs import check_different
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case
from napari_coseg.gui.layers.overlays import (
    GREEN,
    ORANGE,
    SKY,
    VERMILION,
    YELLOW,
    OverlayLayer,
    colours,
)
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.running.solving import compute
from napari_coseg.gui.tabs.visits import Visits
from napari_coseg.gui.view.navigation import go_to
from napari_coseg.results.tables import amount_text

FOLLOW_UP, _KIND = "follow-up", "followed lesions"
_COLOURS = {"new": VERMILION, "enlarging": ORANGE, "shrinking": GREEN, "stable": SKY}
_LEGEND = "Red: new. Orange: enlarging. Blue: stable. Green: shrinking. Yellow: at baseline."


class FollowUpTab(QObject):
    """`result` is the latest `FollowUp`."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._setup, self._workspace, self._runner = setup, setup.workspace, setup.dock.runner
        self.result: FollowUp | None = None
        self._placements: Sequence[Placement] = ()
        self.visits = Visits(setup.workspace, self)
        self.growth = SpinBox(value=round(100 * GROWTH), min=0, max=99)
        self.summary, self.notes, self.table = paragraph(bold=True), paragraph(), Table()
        self.table.setFixedHeight(170)
        self.table.moved.connect(self._go_to)
        save = button("Save report…", "Write the tables, lesions and report.html.", self._ask)
        self._outcome = column(self.summary, self.table, save, self.notes)
        self._outcome.hide()
        form = Form()
        form.add("Size change, %", self.growth, "The least that counts as enlarging or shrinking.")
        intro = paragraph("One subject's visits, oldest first. The settings are the Find tab's.")
        self.native = page(intro, self.visits.native, form, self._outcome)
        setup.workspace.layers_changed.connect(self._on_layers)

    def _on_layers(self) -> None:
        """Once its scans are gone, a result would pass for that of the next subject."""
        if not any(each.image in self._workspace.layers for each in self._placements):
            self.result, self._placements = None, ()
            self._outcome.hide()

    def _document(self, first_visit: Image) -> Document | None:
        documents = (each for each in self._workspace.documents if each.task == FOLLOW_UP)
        return next((each for each in documents if each.images[0] is first_visit), None)

    def _edited(self, first_visit: Image) -> list[OverlayLayer]:
        """The outlines that the user has changed since they were counted."""
        document, layers = self._document(first_visit), self._workspace.layers
        outlines = (
            [each for each in document.annotations if "edited" not in each.kind] if document else []
        )
        return [
            o for o in outlines if isinstance(o, OverlayLayer) and o.edited and o.layer in layers
        ]

    def begin(self) -> Job:
        chosen = self.visits.chosen
        if len(chosen) < 2:
            raise InputError("A follow-up needs two or more visits. Choose them, oldest first.")
        check_different([visit.inputs for visit in chosen])
        sources = [visit.inputs.snapshot() for visit in chosen]
        for edited in self._edited(sources[0].image):
            for visit, source in zip(chosen, sources):
                same_frame = frame_of(source.whole) == frame_of(edited.placement.whole)
                if source.image is edited.image and same_frame:
                    visit.lesions.value = edited.layer
        outlines = [visit.outline_reader(source) for visit, source in zip(chosen, sources)]
        self._setup.dock.in_use = [source.image for source in sources]
        options = self._setup.options.value_with(task="change")
        names, growth = [visit.name for visit in chosen], self.growth.value / 100

        def work(progress: Progress) -> FollowUp:
            subjects = [load_case([source]).subjects[0] for source in sources]
            follow = partial(
                follow_up,
                [each.scan for each in subjects],
                lesions=[read(each.scan) for read, each in zip(outlines, subjects)],
                masks=[each.mask for each in subjects],
                names=names,
                growth=growth,
            )
            return compute(follow, options, progress)

        result = yield work
        return self._show(Document.on(sources, FOLLOW_UP, options.model_dump()), sources, result)

    def _show(self, document: Document, sources: Sequence[Source], result: FollowUp) -> str:
        workspace = self._workspace
        self.result = result
        self._placements = [source.placement(scan) for source, scan in zip(sources, result.scans)]
        workspace.compare.hide()
        layers = [self._put_lesions(result, *each) for each in enumerate(self._placements)]
        workspace.overlays.show_only(layers)
        workspace.keep(document, layers)
        rows = [row for row in result.lesions if row.status != "absent"]
        self.table.fill(_columns(rows), sorted(rows, key=_most_telling_first))
        self.summary.setText("\n".join(result.summary))
        self.notes.setText("\n".join(result.notes))
        self._outcome.show()
        self.table.selectRow(0)
        workspace.to_console(follow_result=result)
        return workspace.overlays.take_notices()

    def _put_lesions(self, result: FollowUp, visit: int, placement: Placement) -> Layer | None:
        rows = sorted((r for r in result.lesions if r.visit == visit + 1), key=attrgetter("lesion"))
        colormap = colours(*(_COLOURS.get(row.status, YELLOW) for row in rows), YELLOW)
        shared = sum(each.image is placement.image for each in self._placements) > 1
        kind, data = _KIND + f" {visit + 1}" * shared, placement.to_layer(result.labels[visit])
        layer = self._workspace.overlays.put_outlines(placement, kind, data, colormap)
        if layer is not None:
            layer.features = {
                "index": [row.lesion for row in rows],
                **{name: [row[name] for row in rows] for name in ("status", "size", "change")},
            }
        return layer

    def _go_to(self, row: LesionRow) -> None:
        """Show the lesion at its visit, beside the same place at the visit before."""
        if self.result is None:
            return
        workspace = self._workspace
        pair = max(row.visit - 1, 1), max(row.visit, 2)
        places = {
            each.visit: each.index for each in self.result.lesions if each.lesion == row.lesion
        }
        placements = [self._placements[visit - 1] for visit in pair]
        images = [each.image for each in placements]
        if workspace.compare.wanted and images[0] is not images[1]:
            known = zip(placements, (places[visit] for visit in pair))
            centres = [each.image_index(at) for each, at in known if at]
            workspace.compare.show(images, centres if len(centres) == 2 else None)
        if row.index is not None:
            go_to(workspace, self._placements[row.visit - 1], row.index)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Save the report in"):
            self.save(folder)

    def save(self, folder: str | Path) -> None:
        self._runner.do(self._save, folder)

    def _save(self, folder: str | Path) -> Job:
        if (result := self.result) is None:
            raise InputError("There is no follow-up yet. Press Follow up first.")
        first_visit = self._placements[0].image
        if edited := self._edited(first_visit):
            raise InputError(
                f"You have edited {edited[0].layer.name}. Press Follow up to count that, then save."
            )
        document = self._document(first_visit)
        draft = document and document.draft()
        yield from replacing(
            self.native,
            lambda overwrite, progress: result.save(folder, overwrite=overwrite, progress=progress),
            f"{Path(folder).name} already holds a follow-up. Replace it?",
        )
        if draft:
            self._workspace.autosaver.mark_saved(draft)
        return f"Saved. Open {Path(folder) / REPORT_FILE} in a browser."


def _most_telling_first(row: LesionRow) -> tuple[bool, float]:
    return row.status not in ("new", "enlarging"), -abs(row.change or 0)


def _columns(rows: Sequence[LesionRow]) -> list[Column]:
    unit = rows[0].unit if rows else "Size"
    return [
        Column("Lesion", attrgetter("lesion")),
        Column("Visit", attrgetter("visit")),
        Column("Status", attrgetter("status"), help=_LEGEND),
        Column(unit, lambda row: row.size or 0.0, amount_text, "The lesion's volume or area."),
        Column("Change", lambda row: row.change or 0.0, _change_text, "Since the visit before."),
    ]


def _change_text(change: float) -> str:
    return f"{'+' * (change > 0)}{amount_text(change)}" if change else ""
