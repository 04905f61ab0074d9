"""The cosegmentation dock widget."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qtpy.QtWidgets import QCheckBox, QTabWidget

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.session import cosegment
from napari_coseg.gui.batch import BatchReview
from napari_coseg.gui.brushes import Brushes, BrushSet
from napari_coseg.gui.companions import GREEN, PURPLE
from napari_coseg.gui.display import show_result, summary
from napari_coseg.gui.dock import Dock, compute
from napari_coseg.gui.forms import Form, OptionsForm, folded, page, paragraph, row, tip
from napari_coseg.gui.live import LiveSwitch, SessionCache
from napari_coseg.gui.pickers import LayerListPicker
from napari_coseg.gui.review import Review
from napari_coseg.gui.runner import Job
from napari_coseg.gui.saving import Saving
from napari_coseg.gui.scan_inputs import check_different, is_image, preselect
from napari_coseg.gui.sources import Source, current_slice, everything, scan_now
from napari_coseg.gui.warmup import needs_child

_LESION_BRUSHES = BrushSet(
    "strokes", {"Lesion": BACKGROUND_SEED, "Normal": FOREGROUND_SEED}, (GREEN, PURPLE)
)
_OBJECT_BRUSHES = BrushSet(
    "object strokes", {"Object": FOREGROUND_SEED, "Background": BACKGROUND_SEED}, (GREEN, PURPLE)
)


class CosegWidget(Dock):
    """Pick two scans and press Run. `result` is the latest `CosegResult`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        workspace = self.workspace
        self.options = OptionsForm(CosegOptions, self)
        self.references = LayerListPicker(self.watch, is_image)
        self.brushes = Brushes(workspace, self.runner, lambda: self.inputs, self.show_both)
        self.live = LiveSwitch(self.runner, self.run_job)
        self.side_by_side = QCheckBox("Side by side")
        self.side_by_side.setToolTip(tip("Show the scans upright and centred, a panel for each."))
        self.summary = paragraph()
        self.review = Review(workspace, self.runner)
        self.saving = Saving(self)
        self.batch = BatchReview(self)
        self._sessions = SessionCache()
        self._lay_out_tabs()
        self._connect()
        self._on_layers()
        self._on_options()
        self._on_result()
        self._on_compare()

    @property
    def result(self) -> CosegResult | None:
        return self.workspace.shown.result if self.workspace.shown else None

    def _lay_out_tabs(self) -> None:
        form = self._form = self.options.basic
        form.add("Scan 1", self.inputs[0].image, "The patient, or the first visit.", at=0)
        form.add("Scan 2", self.inputs[1].image, "The normal scan, or the second visit.", at=1)
        form.add("Work on", self.extent, "The whole volume, or only the slice on the screen.")
        form.add("Brushes", self.brushes, "Correct a result, or show what to look for.")
        self._pooled = Form()
        self._pooled.add("More references", self.references, "Normal scans to pool with scan 2.")
        self.tabs = QTabWidget()
        run_page = page(
            self.open_button(),
            form,
            row(self.side_by_side, self.live),
            self.summary,
            self.optional_inputs(self._pooled),
            folded("Advanced", self.options.advanced),
        )
        self.tabs.addTab(run_page, "Find")
        self.tabs.addTab(self.review.page, "Review")
        self.tabs.addTab(page(self.saving.controls, self.batch.controls), "Save and batch")
        self.lay_out(self.tabs)

    def _connect(self) -> None:
        self.watch.changed.connect(self._on_layers)
        self.options.changed.connect(self._on_options)
        for each in (*self.inputs, self.references):
            each.changed.connect(self._on_inputs)
        for each in self.inputs:
            each.image.changed.connect(self.brushes.link)
        self.runner.cancelled.connect(self._sessions.clear)
        self.closed.connect(partial(self.live.setChecked, False))
        self.side_by_side.clicked.connect(self._on_side_by_side)
        self.live.toggled.connect(self._on_live)
        self.review.changed.connect(self._summarise)
        self.watch.compare_toggled.connect(self._on_compare)
        self.watch.result_shown.connect(self._on_result)
        for event in (self.workspace.dims.events.point, self.workspace.dims.events.order):
            event.connect(self.live.poke)

    def _on_layers(self) -> None:
        preselect(self.inputs)

    def _on_inputs(self) -> None:
        images = [each.image.value for each in self.inputs if each.image.value]
        self._form.show_row(self.extent, any(image.ndim > 2 for image in images))
        self.live.follow([*images, *(layer for each in self.inputs for layer in each.layers)])
        self.live.poke()

    def _on_options(self) -> None:
        task = self.options.controls["task"].value
        self.brushes.offer(_OBJECT_BRUSHES if task == "object" else _LESION_BRUSHES)
        self._pooled.setVisible(task == "differences")
        for each in self.inputs:
            each.form.show_row(each.features, task == "differences")
        self._on_inputs()

    def _on_live(self, on: bool) -> None:
        self.extent.enabled = not on
        self.extent.value = on

    def _on_result(self) -> None:
        if shown := self.workspace.shown:
            for each, image in zip(self.inputs, shown.images):
                if not self.runner.busy and image in each.image.candidates:
                    each.image.value = image
                each.join_panel()
        self.review.show_result()

    def _summarise(self) -> None:
        shown = self.workspace.shown
        self.summary.setText(summary(shown.result, shown.regions) if shown else "")
        self.summary.setVisible(shown is not None)

    def _on_compare(self) -> None:
        self.side_by_side.setChecked(self.workspace.compare.on)

    def _on_side_by_side(self, wanted: bool) -> None:
        self.workspace.compare.wanted = wanted
        self.runner.start(self._switch_view(wanted))

    def _switch_view(self, wanted: bool) -> Job[str]:
        try:
            yield from self.show_both() if wanted else self.workspace.compare.hide()
        finally:
            self._on_compare()
        if not wanted:
            self.workspace.viewer.fit_to_view()
        return ""

    def given_layers(self) -> dict[str, Any]:
        """The chosen mask and strokes layers, by their names in `python_call`."""
        return {
            f"{kind}{number}": getattr(each, kind).value
            for number, each in enumerate(self.inputs, 1)
            for kind in ("mask", "seeds")
        }

    def run_job(self) -> Job[str]:
        check_different(self.inputs)
        live, one_slice = self.live.isChecked(), self.extent.value
        if live:
            yield from self.show_both()
        options = self.options.value
        pooled = options.task == "differences"
        sources = [each.snapshot(one_slice, features=pooled) for each in self.inputs]
        references = [self._reference(layer, one_slice) for layer in self.references.value * pooled]
        images, given = [source.image for source in sources], self.given_layers()
        self.using(images)
        if not live:
            self._sessions.clear()
        result = yield partial(self._solve, sources, references, options, live)
        placements = [source.placement(scan) for source, scan in zip(sources, result.scans)]
        watching = one_slice and self.workspace.compare.shows(images)
        shown = yield from show_result(
            self.workspace,
            result,
            placements,
            split=self.review.split.value,
            keep_view=bool(live or watching or self.brushes.in_hand),
        )
        shown.given = given
        return self.workspace.companions.take_notices()

    def _reference(self, layer: Any, one_slice: bool) -> Source:
        dims = self.workspace.dims
        whole = scan_now(layer, dims)
        crop = everything(whole)
        return Source(layer, whole, current_slice(layer, whole, crop, dims) if one_slice else crop)

    def _solve(
        self,
        sources: Sequence[Source],
        references: Sequence[Source],
        options: CosegOptions,
        live: bool,
        progress: Progress,
    ) -> CosegResult:
        """Runs in the worker."""
        progress.report(0.0, "Reading the images")
        scans = [source.load() for source in sources]
        arguments: dict[str, Any] = {
            "image1": scans[0],
            "image2": scans[1],
            "masks": [source.load_mask(scan) for source, scan in zip(sources, scans)],
            "features": [list(source.features) for source in sources],
            "references": [source.load() for source in references],
        }
        seeds = [source.load_seeds(scan) for source, scan in zip(sources, scans)]
        if live and not needs_child(options):
            return self._sessions.get(sources, arguments).run(options, seeds, progress)
        return compute(partial(cosegment, **arguments, seeds=seeds), options, progress)
