"""The cosegmentation dock widget."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qtpy.QtWidgets import QTabWidget

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.session import cosegment
from napari_coseg.gui.controls.forms import Form, folded, page, paragraph, row
from napari_coseg.gui.display.result_layers import summary
from napari_coseg.gui.dock import Dock, compute
from napari_coseg.gui.inputs.live import LiveSwitch, SessionCache
from napari_coseg.gui.inputs.scan_inputs import check_different, preselect
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, current_slice, everything, scan_now
from napari_coseg.gui.review.panels import Panels
from napari_coseg.gui.running.warmup import needs_child


class CosegWidget(Dock):
    """Pick two scans and press Run. `result` is the latest `CosegResult`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.setup = Setup(self.watch, self.inputs)
        self.options, self.references = self.setup.options, self.setup.references
        self.panels = Panels(self.workspace, self.runner, self.setup)
        self.live = LiveSwitch(self.runner, self.begin_run)
        self.summary = paragraph()
        self._sessions = SessionCache()
        self._lay_out_tabs()
        self._connect()
        self._on_layers()
        self._on_options()
        self._on_result()
        self._summarise()

    def __getattr__(self, name: str) -> Any:
        """The panels' parts, such as `brushes`, `review`, `saving` and `batch`."""
        if "panels" not in vars(self):
            raise AttributeError(name)
        return getattr(self.panels, name)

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
            row(self.panels.view_controls, self.live),
            self.summary,
            self.optional_inputs(self._pooled),
            folded("Advanced", self.options.advanced),
        )
        self.tabs.addTab(run_page, "Find")
        for title, tab in self.panels.tabs.items():
            self.tabs.addTab(tab, title)
        self.lay_out(self.tabs)

    def _connect(self) -> None:
        self.watch.changed.connect(self._on_layers)
        self.options.changed.connect(self._on_options)
        for each in (*self.inputs, self.references):
            each.changed.connect(self._on_inputs)
        self.runner.cancelled.connect(self._sessions.clear)
        self.closed.connect(partial(self.live.setChecked, False))
        self.setup.restoring.connect(self._work_on_whole)
        self.panels.tab_wanted.connect(self.tabs.setCurrentWidget)
        self.live.toggled.connect(self._on_live)
        self.panels.changed.connect(self._summarise)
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
        self._pooled.setVisible(task == "differences")
        for each in self.inputs:
            each.form.show_row(each.features, task == "differences")
        self._on_inputs()

    def _on_live(self, on: bool) -> None:
        self.extent.enabled = not on
        self.extent.value = on
        if not on:
            self.panels.end_preview()

    def _work_on_whole(self) -> None:
        self.live.setChecked(False)
        self.extent.value = False

    def _on_result(self) -> None:
        if shown := self.workspace.shown:
            for each, image in zip(self.inputs, shown.images):
                if not self.runner.busy and image in each.image.candidates:
                    each.image.value = image
                each.join_panel()

    def _summarise(self) -> None:
        shown = self.workspace.shown
        self.summary.setText(summary(shown.result, shown.regions) if shown else "")
        self.summary.setVisible(shown is not None)

    def begin_run(self) -> None:
        check_different(self.inputs)
        live, one_slice = self.live.isChecked(), self.extent.value
        if live:
            self.panels.show_both()
        options = self.options.value
        pooled = options.task == "differences"
        sources = [each.snapshot(one_slice, features=pooled) for each in self.inputs]
        references = [self._reference(layer, one_slice) for layer in self.references.value * pooled]
        self.using([source.image for source in sources])
        if not live:
            self._sessions.clear()

        def show(result: CosegResult) -> None:
            placements = [source.placement(scan) for source, scan in zip(sources, result.scans)]
            if live:
                self.panels.preview(result, placements)
            else:
                self.panels.show(result, placements, one_slice)

        given = self.panels.corrections([source.placement(source.cropped) for source in sources])
        self.runner.start(partial(self._solve, sources, references, given, options, live), show)

    def _reference(self, layer: Any, one_slice: bool) -> Source:
        dims = self.workspace.dims
        whole = scan_now(layer, dims)
        crop = everything(whole)
        return Source(layer, whole, current_slice(layer, whole, crop, dims) if one_slice else crop)

    def _solve(
        self,
        sources: Sequence[Source],
        references: Sequence[Source],
        corrections: Any,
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
            return self._sessions.get(sources, arguments).run(options, seeds, progress, corrections)
        return compute(
            partial(cosegment, **arguments, seeds=seeds, corrections=corrections), options, progress
        )
