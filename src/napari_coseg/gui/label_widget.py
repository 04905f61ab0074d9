"""The second dock widget: tissue classes, denoising and disparity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_coseg._base.errors import InputError
from napari_coseg._base.options import Options
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import Form, column, folded, page
from napari_coseg.gui.controls.options import OptionsForm
from napari_coseg.gui.controls.paths import saving_file
from napari_coseg.gui.controls.table import Column, Table, save_button
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.document import Document
from napari_coseg.gui.inputs.brushes import class_brushes
from napari_coseg.gui.inputs.frames import FRAME_HELP
from napari_coseg.gui.inputs.more_inputs import MoreInputs
from napari_coseg.gui.inputs.scan_inputs import DENOISED, ScanInputs, check_different, preselect
from napari_coseg.gui.inputs.sources import Source
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.running.solving import compute
from napari_coseg.gui.unsaved import SavedWork
from napari_coseg.results.tables import amount_text, classes_csv
from napari_coseg.tools.classify.classify import classify, classify_pair, classify_parts
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.classify.result import ClassifyResult
from napari_coseg.tools.denoising.denoise import DenoiseResult, denoise
from napari_coseg.tools.denoising.options import DenoiseOptions
from napari_coseg.tools.stereo.disparity import DisparityResult, disparity
from napari_coseg.tools.stereo.options import DisparityOptions

_Result = ClassifyResult | DenoiseResult | DisparityResult
_TOOLS = {"classify": ClassifyOptions, "denoise": DenoiseOptions, "disparity": DisparityOptions}
_TOOL_NAMES = "Sort into classes", "Remove noise", "Depth from a stereo pair"
_PARTS = ("The mask", ""), ("Last residual", "residual"), ("Last foreground", "foreground")
_MOST_BRUSHES = 5  # more do not fit; napari's own label control reaches the other classes


class LabelToolsWidget(Dock):
    """`results` holds the latest result for each scan."""

    other = "Cosegment two scans"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.inputs[1].image.setItemText(0, "None")
        self.extent = ComboBox(choices=[("Whole volume", False), ("Current slice", True)])
        self._more = MoreInputs(self)
        self._more.add(*self.inputs)
        self.results: Sequence[_Result] = ()
        self._tables: list[list[dict[str, Any]]] = []
        self.tool = ComboBox(choices=list(zip(_TOOL_NAMES, _TOOLS)))
        self.part = ComboBox(choices=_PARTS)
        self.options: dict[str, Any] = {tool: OptionsForm(_TOOLS[tool], self) for tool in _TOOLS}
        self.table = Table()
        export = save_button("classes.csv", "Write the volumes as CSV.", self.save_table)
        self._volumes = column(self.table, export)
        self._lay_out_page()
        for control in (self.tool, self.part, self.options["classify"], *self.inputs):
            control.changed.connect(self._show_relevant)
        for control in (self.tool, self.part):
            control.changed.connect(self._choose_scans)
        self.workspace.layers_changed.connect(self._choose_scans)
        self.workspace.result_shown.connect(self._choose_scans)
        self._choose_scans()
        self._show_relevant()

    def _lay_out_page(self) -> None:
        form = self._form = Form()
        form.add("Tool", self.tool, "What to do with the scan.")
        form.add("Scan 1", self.inputs[0].image, "The image; of a stereo pair, the left one.")
        form.add("   Frame", self.inputs[0].frame, FRAME_HELP)
        form.add(
            "Scan 2",
            self.inputs[1].image,
            "A second scan that shares the classes; of a stereo pair, the right image.",
        )
        form.add("   Frame", self.inputs[1].frame, FRAME_HELP)
        form.add("Limit to", self.part, "Classify only a part of the last cosegmentation.")
        form.add("Work on", self.extent, "The whole volume, or only the slice on the screen.")
        form.add("Brushes", self.brushes, "Paint examples of each class, or let them be learned.")
        forms = self.options.values()
        body = page(
            self.open_button(),
            form,
            *(each.basic for each in forms),
            self._more,
            folded("Advanced", *(each.advanced for each in forms)),
            folded("Solver", *(each.solver for each in forms)),
            self._volumes,
        )
        self.lay_out(body)

    @property
    def _part(self) -> Any:
        return self.part.value if self.tool.value == "classify" else ""

    @property
    def settings(self) -> tuple[str, dict[str, Any]]:
        return self.tool.value, self.options[self.tool.value].value.model_dump()

    def takes(self, task: str) -> bool:
        return task in _TOOLS

    def take_up(self, work: SavedWork) -> Sequence[ScanInputs]:
        self.tool.value, self.part.value, self.extent.value = work.task, "", False
        self.options[work.task].value = _TOOLS[work.task](**work.options)
        return self.inputs

    @property
    def chosen(self) -> Sequence[ScanInputs]:
        second = self.tool.value == "disparity" or self.inputs[1].image.value is not None
        return self.inputs if second and self.tool.value != "denoise" else self.inputs[:1]

    def _choose_scans(self) -> None:
        if self._part and (shown := self.workspace.shown):
            for each, image in zip(self.inputs, shown.images):
                each.image.value = image if image in each.image.candidates else None
        preselect(self.inputs if self.tool.value == "disparity" else self.inputs[:1])

    def _show_relevant(self) -> None:
        tool, form = self.tool.value, self._form
        classifying = tool == "classify"
        for name, options in self.options.items():
            for part in (options.basic, options.advanced, options.solver):
                part.setVisible(name == tool)
        form.show_row(self.inputs[1].image, tool != "denoise")
        form.show_row(self.part, classifying)
        form.show_row(self.brushes, classifying)
        form.show_row(self.extent, self.inputs[0].is_volume and not self._part)
        self._more.show_for(self.chosen)
        for each in self.inputs:
            is_movie = bool(each.frames and each.frames.is_time)
            form.show_row(each.frame, is_movie and each in self.chosen and not self._part)
            each.image.setEnabled(not self._part)
            each.form.show_row(each.features, False)
            each.form.show_row(each.seeds, classifying)
        count = min(self.options["classify"].controls["classes"].value, _MOST_BRUSHES)
        self.brushes.offer(class_brushes([str(number) for number in range(1, count + 1)]))
        self._volumes.setVisible(classifying and bool(self.table.rows))

    def prepare_view(self) -> None:
        if len(self.chosen) == 2 and self.tool.value == "classify":
            super().prepare_view()
        self._uncover()

    def _uncover(self) -> None:
        """The right image of a stereo pair, or any scan opened later, would hide the result."""
        if (image := self.inputs[0].image.value) and not self.workspace.compare.on:
            self.workspace.overlays.uncover(image)

    def begin_run(self) -> Job:
        tool, chosen = self.tool.value, self.chosen
        if len(chosen) == 2:
            check_different(chosen)
        options, one_slice = self.options[tool].value, self.extent.value and not self._part
        sources = [each.snapshot(one_slice) for each in chosen]
        self.in_use = [source.image for source in sources]
        if self._part:
            results, placements = yield from self._classify_parts(sources, options)
        else:
            results = yield partial(_solve, tool, sources, options)
            placements = [source.placement() for source in sources]
        layers: list[Layer | None] = []
        for result, placement in zip(results, placements):
            layers += self._put(result, placement)
        if one_slice:
            self._uncover()
        else:
            self.prepare_view()
        for layer in filter(None, layers):
            layer.visible = True
        self.results = results
        self.workspace.to_console(label_result=results[0] if len(results) == 1 else results)
        if isinstance(results[0], ClassifyResult):
            self.workspace.keep(Document.on(sources, tool, options.model_dump()), layers)
            self._tables = [result.table for result in results]
            self._fill_table()
        notes = dict.fromkeys(note for result in results for note in result.notes)
        lines = f"Energy {results[0].energy:,.6g}: {results[0].guarantee}.", *notes
        return "\n".join([*lines, self.workspace.overlays.take_notices()]).strip()

    def _classify_parts(self, sources: Sequence[Source], options: Options) -> Job:
        shown, part = self.workspace.shown, self._part
        if shown is None or shown.images != [source.image for source in sources]:
            raise InputError("There is no cosegmentation to limit to. Run that widget first.")

        def work(result: CosegResult, progress: Progress) -> Any:
            seeds: Any = [source.load_seeds(scan) for source, scan in zip(sources, result.scans)]
            return compute(partial(classify_parts, result, part, seeds=seeds), options, progress)

        shown.sync()
        return (yield partial(work, shown.document.revision.result)), shown.placements

    def _put(self, result: _Result, placement: Placement) -> list[Layer | None]:
        put, image = self.workspace.overlays.put, placement.image
        if isinstance(result, ClassifyResult):
            style = {"colormap": colours(*CLASS_COLOURS), "opacity": 0.6}
            data = placement.to_layer(result.labels)
            layer = put(placement, "classes", data, **style)
            if self._part and layer:  # the part's own colour would tint its classes
                for each in self.workspace.overlays.on(image):
                    each.layer.visible = each.layer.visible and each.kind != self._part
            return [layer]
        if isinstance(result, DisparityResult):
            data = placement.to_layer(result.labels)
            if layer := (put(placement, "disparity", data, colormap="viridis")):
                limits = result.options.min_disparity, result.options.max_disparity
                layer.contrast_limits = limits
            return [layer]
        layers = []
        for kind, data, style in _denoised_layers(result, image):
            layers.append(put(placement, kind, placement.to_layer(data), **style))
        return layers

    def _fill_table(self) -> None:
        rows = [{"scan": n, **row} for n, table in enumerate(self._tables, 1) for row in table]
        self.table.fill(_columns(rows), rows)
        self._show_relevant()

    def save_table(self, path: str | Path) -> None:
        self.runner.do(saving_file, path, classes_csv(self._tables))


def _solve(tool: str, sources: Sequence[Source], options: Options, progress: Progress) -> Any:
    """Runs in the worker. Gives one result for each scan that gets a layer."""
    progress.report(0.0, "Reading the images")
    scans = [source.load() for source in sources]
    masks: Any = [source.load_mask(scan) for source, scan in zip(sources, scans)]
    if tool == "denoise":
        return [compute(partial(denoise, scans[0], mask=masks[0]), options, progress)]
    if tool == "disparity":
        return [compute(partial(disparity, scans[0], scans[1], mask=masks[0]), options, progress)]
    seeds: Any = [source.load_seeds(scan) for source, scan in zip(sources, scans)]
    if len(scans) == 1:
        single = partial(classify, scans[0], mask=masks[0], seeds=seeds[0])
        return [compute(single, options, progress)]
    pair = partial(classify_pair, scans[0], scans[1], masks=masks, seeds=seeds)
    return compute(pair, options, progress)


def _denoised_layers(result: DenoiseResult, image: Image) -> list[tuple[str, Any, dict[str, Any]]]:
    scan = result.scan
    if scan.rgb:
        return [(DENOISED, result.image, {"rgb": True})]
    if scan.channel_axis is None:
        looks = {name: getattr(image, name) for name in ("colormap", "contrast_limits", "gamma")}
        return [(DENOISED, result.image, {"rgb": False, **looks})]
    channels = enumerate(replace(scan, data=result.image).channels)
    return [(f"{DENOISED} [{number}]", channel, {"rgb": False}) for number, channel in channels]


def _columns(rows: Sequence[dict[str, Any]]) -> list[Column]:
    units = " or ".join(sorted({row["unit"] for row in rows}))
    means = [key for key in (rows[0] if rows else ()) if key.startswith("mean")]
    return [
        Column("Scan", itemgetter("scan")),
        Column("Class", itemgetter("class")),
        Column(units, itemgetter("volume"), amount_text, "The class's volume or area."),
        Column("Share", itemgetter("share"), "{:.1%}".format, "Of the analysed pixels."),
        *(Column(key.replace("_", " ").title(), itemgetter(key), "{:.4g}".format) for key in means),
    ]
