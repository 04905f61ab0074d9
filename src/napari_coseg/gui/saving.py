"""Saving the shown result, loading a saved run, and copying the Python call."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

from napari_coseg._base.atomic import OutputExistsError
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.companions import GREEN, colours
from napari_coseg.gui.display import Shown, show_result
from napari_coseg.gui.finding import find_or_add
from napari_coseg.gui.forms import button, column, row
from napari_coseg.gui.placement import Placement
from napari_coseg.gui.runner import Job, Unstoppable
from napari_coseg.results.folder import load_result, save_result
from napari_coseg.results.runfile import SavedRun, load_options, load_run, python_call
from napari_coseg.scan.scan import Scan

if TYPE_CHECKING:
    from napari_coseg.gui.widget import CosegWidget


class Saving(QObject):
    def __init__(self, widget: CosegWidget) -> None:
        super().__init__(widget)
        self._widget, self._workspace = widget, widget.workspace
        self.controls = column(
            button(
                "Save result…",
                "Write the masks, with your edits and rejections, the region table, an overlay "
                "and run.json to a folder.",
                self._ask_where,
            ),
            row(
                button("Load run.json…", "Open a saved run, ready to repeat.", self._ask_which),
                button("Copy Python call", "Copy the code that gives this result.", self.copy_call),
            ),
        )

    def _ask_where(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self._widget, "Save the result in"):
            self.save(folder)

    def _ask_which(self) -> None:
        if path := QFileDialog.getOpenFileName(self._widget, "Load a run", "", "Runs (*.json)")[0]:
            self.load(path)

    def save(self, folder: str | Path) -> None:
        self._widget.runner.start(self._save(folder))

    def load(self, path: str | Path) -> None:
        self._widget.runner.start(self._load(path))

    def copy_call(self) -> None:
        self._widget.runner.start(self._copy_call())

    def _shown(self) -> Shown:
        if self._workspace.shown is None:
            raise InputError("There is no result yet. Press Run first.")
        return self._workspace.shown

    def _save(self, folder: str | Path) -> Job[str]:
        shown = self._shown()
        result = yield from shown.reviewed()

        def save(overwrite: bool, _: Any) -> list[Path]:
            return save_result(result, folder, overwrite=overwrite, regions=shown.regions)

        try:
            written = yield Unstoppable(save, False)
        except OutputExistsError:
            question = f"{Path(folder).name} already holds a result. Replace it?"
            answer = QMessageBox.question(self._widget, "Save the result", question)
            if answer != QMessageBox.StandardButton.Yes:
                return "Nothing was saved."
            written = yield Unstoppable(save, True)
        return f"Saved {len(written)} files in {folder}."

    def _copy_call(self) -> Job[str]:
        shown = self._shown()
        names = {
            name: layer.name
            for name, layer in shown.given.items()
            if layer in self._workspace.layers
        }
        text = yield lambda _: python_call(shown.result, names)
        clipboard: Any = QApplication.clipboard()
        clipboard.setText(text)
        return "The call is on the clipboard."

    def _load(self, path: str | Path) -> Job[str]:
        self._widget.options.value = load_options(path)
        run = yield lambda _: load_run(path)
        try:
            result = yield lambda _: load_result(path)
        except InputError:  # run.json alone is enough to repeat the run
            result = None
        yield from self.restore(run, result)
        return f"Loaded {Path(path).parent.name}. Run repeats it."

    def restore(self, run: SavedRun, result: CosegResult | None) -> Job[None]:
        """Put a run's inputs into the viewer and the controls, and show its result if given."""
        widget, workspace = self._widget, self._workspace
        widget.live.setChecked(False)
        widget.options.value, widget.extent.value = run.options, False
        yield from workspace.compare.hide()
        placements: list[Placement] = []
        for side in range(2):
            placements.append((yield from self._restore_scan(run, side, placements)))
        widget.references.value = yield from self._layers_of(run.case.references, placements)
        if result is not None:
            shown = yield from show_result(workspace, result, placements, split=run.split)
            shown.given = widget.given_layers()

    def _restore_scan(self, run: SavedRun, side: int, taken: list[Placement]) -> Job[Placement]:
        inputs, companions = self._widget.inputs[side], self._workspace.companions
        images = [each.image for each in taken]
        first, *more = yield from find_or_add(self._workspace, run.case.scans[side], images, True)
        inputs.image.value = None
        inputs.image.value, inputs.channels.value = first.image, [each.image for each in more]
        inputs.features.value = yield from self._layers_of(
            run.case.subjects[side].features, [first]
        )
        inputs.box.value = inputs.mask.value = inputs.seeds.value = None
        if (mask := run.case.subjects[side].mask) is not None:
            style = {"colormap": colours(GREEN), "visible": False}
            inputs.mask.value = yield from companions.put(
                first, "mask", first.to_layer(mask), **style
            )
        strokes = companions.find(first.image, self._widget.brushes.kind)
        if strokes and strokes.layer.data.any():
            companions.set_aside(strokes)
        if (seeds := run.case.subjects[side].seeds) is not None:
            layer = yield from self._widget.brushes.layer_for(inputs)
            layer.data = first.to_layer(seeds).astype(np.uint8, order="C")
        return first

    def _layers_of(self, scans: tuple[Scan, ...], taken: list[Placement]) -> Job[list[Any]]:
        layers: list[Any] = []
        for scan in scans:
            others = [*(each.image for each in taken), *layers]
            found = yield from find_or_add(self._workspace, scan, others, whole_only=True)
            layers += [each.image for each in found]
        return layers
