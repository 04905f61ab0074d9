"""Saving the shown result, loading a saved run, and copying the Python call."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

from napari_coseg._base.atomic import OutputExistsError
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.controls.forms import button, column, row
from napari_coseg.gui.display.result_layers import show_result
from napari_coseg.gui.display.scan_layers import find_or_add
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.layers.companions import GREEN, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.review.brushes import Brushes
from napari_coseg.gui.running.runner import Runner
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.folder import load_result, save_result
from napari_coseg.results.regions import Regions, find_regions
from napari_coseg.results.runfile import SavedRun, load_options, load_run, python_call
from napari_coseg.scan.scan import Scan


class Saving(QObject):
    def __init__(
        self, workspace: Workspace, runner: Runner, setup: Setup, brushes: Brushes
    ) -> None:
        super().__init__(runner)
        self._workspace, self._runner = workspace, runner
        self._setup, self._brushes = setup, brushes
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
        if folder := QFileDialog.getExistingDirectory(self.controls, "Save the result in"):
            self.save(folder)

    def _ask_which(self) -> None:
        if path := QFileDialog.getOpenFileName(self.controls, "Load a run", "", "Runs (*.json)")[0]:
            self.load(path)

    def save(self, folder: str | Path) -> None:
        save = partial(self._save, folder, False)
        self._runner.do(lambda: self._shown().reviewed(self._runner, save))

    def load(self, path: str | Path) -> None:
        self._runner.do(self._load, path)

    def copy_call(self) -> None:
        self._runner.do(self._copy_call)

    def _shown(self) -> Shown:
        if self._workspace.shown is None:
            raise InputError("There is no result yet. Press Run first.")
        return self._workspace.shown

    def _save(self, folder: str | Path, overwrite: bool, result: CosegResult) -> None:
        regions = self._shown().regions

        def ask(error: Exception) -> str:
            if overwrite or not isinstance(error, OutputExistsError):
                raise error
            question = f"{Path(folder).name} already holds a result. Replace it?"
            answer = QMessageBox.question(self.controls, "Save the result", question)
            if answer == QMessageBox.StandardButton.Yes:
                self._save(folder, True, result)
            return "Nothing was saved."

        self._runner.start(
            lambda _: save_result(result, folder, overwrite=overwrite, regions=regions),
            lambda written: f"Saved {len(written)} files in {folder}.",
            recover=ask,
            stoppable=False,
        )

    def _copy_call(self) -> str:
        shown = self._shown()
        names = {
            name: layer.name
            for name, layer in shown.given.items()
            if layer in self._workspace.layers
        }
        text = python_call(shown.result, names)
        clipboard: Any = QApplication.clipboard()
        clipboard.setText(text)
        return "The call is on the clipboard."

    def _load(self, path: str | Path) -> None:
        self._setup.reset(load_options(path))

        def read(_: Any) -> tuple[SavedRun, CosegResult | None, Regions | None]:
            run = load_run(path)
            try:
                result = load_result(path)
            except InputError:  # run.json alone is enough to repeat the run
                return run, None, None
            return run, result, find_regions(result, run.split)

        self._runner.start(read, lambda loaded: self.restore(*loaded))
        self._runner.do(lambda: f"Loaded {Path(path).parent.name}. Run repeats it.")

    def restore(self, run: SavedRun, result: CosegResult | None, regions: Regions | None) -> None:
        """Put a run's inputs into the viewer and the controls, and show its result if given."""
        setup, workspace = self._setup, self._workspace
        setup.reset(run.options)
        workspace.compare.hide()
        placements: list[Placement] = []
        for side in range(2):
            placements.append(self._restore_scan(run, side, placements))
        setup.references.value = self._layers_of(run.case.references, placements)
        if result is not None and regions is not None:
            shown = show_result(workspace, result, placements, regions)
            shown.given = setup.given_layers()

    def _restore_scan(self, run: SavedRun, side: int, taken: list[Placement]) -> Placement:
        inputs, companions = self._setup.inputs[side], self._workspace.companions
        images = [each.image for each in taken]
        first, *more = find_or_add(self._workspace, run.case.scans[side], images, True)
        inputs.image.value = None
        inputs.image.value, inputs.channels.value = first.image, [each.image for each in more]
        inputs.features.value = self._layers_of(run.case.subjects[side].features, [first])
        inputs.box.value = inputs.mask.value = inputs.seeds.value = None
        if (mask := run.case.subjects[side].mask) is not None:
            style = {"colormap": colours(GREEN), "visible": False}
            inputs.mask.value = companions.put(first, "mask", first.to_layer(mask), **style)
        strokes = companions.find(first.image, self._brushes.kind)
        if strokes and strokes.layer.data.any():
            companions.set_aside(strokes)
        if (seeds := run.case.subjects[side].seeds) is not None:
            layer = self._brushes.layer_for(inputs)
            layer.data = first.to_layer(seeds).astype(np.uint8, order="C")
        return first

    def _layers_of(self, scans: tuple[Scan, ...], taken: list[Placement]) -> list[Any]:
        layers: list[Any] = []
        for scan in scans:
            others = [*(each.image for each in taken), *layers]
            found = find_or_add(self._workspace, scan, others, whole_only=True)
            layers += [each.image for each in found]
        return layers
