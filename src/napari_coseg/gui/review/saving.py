"""Saving the shown result, loading a saved run, and copying the Python call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import Subject
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.display.result_layers import corrected_view, measure, steps_to_show
from napari_coseg.gui.display.scan_layers import find_or_add
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case
from napari_coseg.gui.layers.companions import GREEN, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.shown import Shown, strokes_kind
from napari_coseg.gui.layers.snapshot import Draft
from napari_coseg.gui.review.brushes import Brushes
from napari_coseg.gui.review.keeping import (
    STROKES_FILE,
    keep_strokes,
    keep_unsaved,
    load_strokes,
    unsaved_results,
)
from napari_coseg.gui.running.runner import Runner, explain
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.calls import python_call
from napari_coseg.results.folder import load_result, save_result
from napari_coseg.results.runfile import SavedRun, load_options, load_run
from napari_coseg.scan.scan import Scan


class Saving(QObject):
    """`safe` is what was last saved or loaded. Other work is rescued as it leaves the screen."""

    def __init__(
        self, workspace: Workspace, runner: Runner, setup: Setup, brushes: Brushes
    ) -> None:
        super().__init__(runner)
        self._workspace, self._runner = workspace, runner
        self._setup, self._brushes = setup, brushes
        self.safe: Draft | None = None
        self._watched: Shown | None = None
        self._unrun: tuple[list[Source], CosegOptions] | None = None  # painted, with no result

    def ask_where(self, parent: QWidget) -> None:
        if folder := QFileDialog.getExistingDirectory(parent, "Save the result in"):
            self.save(folder)

    def ask_which(self, parent: QWidget) -> None:
        if path := QFileDialog.getOpenFileName(parent, "Open a result", "", "Runs (run.json)")[0]:
            self.load(path)

    def save(self, folder: str | Path) -> None:
        self._runner.do(self._save, folder)

    def load(self, path: str | Path) -> None:
        self._runner.do(self._load, Path(path))

    def copy_call(self) -> None:
        self._runner.do(self._copy_call)

    def show_result(self) -> None:
        shown, watched = self._workspace.shown, self._watched
        if watched and (shown is None or shown.images[0] is not watched.images[0]):
            self._attempt(self._rescue_result)
        self._watched = shown
        if self._unrun and self._has_result([each.image for each in self._unrun[0]]):
            self._unrun = None

    def note_strokes(self) -> None:
        """Hold on to strokes that are part of no result, since closing first removes the layers."""
        chosen = self._setup.chosen
        if self._has_result([each.image.value for each in chosen]):
            return
        if self._unrun and self._unrun[0][0].image is not chosen[0].image.value:
            self._attempt(self._rescue_strokes)
        with suppress(InputError):  # Run will say what is wrong with the layers
            self._unrun = [each.snapshot() for each in chosen], self._setup.options.value

    def _has_result(self, images: Sequence[Any]) -> bool:
        shown = self._workspace.shown
        return bool(
            shown and shown.images == images and strokes_kind(shown.task) == self._brushes.kind
        )

    def rescue(self) -> None:
        """Keep corrections and strokes that no folder holds. It waits, as napari may be closing."""
        self._attempt(self._rescue_result)
        self._attempt(self._rescue_strokes)

    def _attempt(self, rescue: Callable[[], None]) -> None:
        try:
            rescue()
        except Exception as error:
            self._runner.failed.emit(f"Your unsaved work could not be kept. {explain(error)}")

    def _rescue_strokes(self) -> None:
        if self._unrun:
            case = load_case(self._unrun[0])
            if any(each.seeds is not None and each.seeds.any() for each in case.subjects):
                keep_strokes(case, self._unrun[1])
            self._unrun = None

    def _rescue_result(self) -> None:
        if self._watched is None:
            return
        draft = self._watched.draft()
        painted = any(each is not None for each in draft.strokes)
        corrected = any(marks.any() for marks in draft.snapshot.marks)
        if (painted or corrected) and not (self.safe and draft.same_as(self.safe)):
            keep_unsaved(draft)
            self.safe = draft

    def _shown(self) -> Shown:
        if self._workspace.shown is None:
            raise InputError("There is no result yet. Press Run first.")
        return self._workspace.shown

    def _save(self, folder: str | Path) -> None:
        draft = self._shown().draft()

        def write(overwrite: bool, _: Any) -> list[Path]:
            regions = draft.snapshot.regions
            return save_result(draft.result, folder, overwrite=overwrite, regions=regions)

        def report(written: list[Path]) -> str:
            self.safe = draft
            return f"Saved {len(written)} files in {folder}."

        question = f"{Path(folder).name} already holds a result. Replace it?"
        self._runner.start_or_replace(write, report, question)

    def _copy_call(self) -> str:
        shown = self._shown()
        layers = self._workspace.layers
        names = {name: layer.name for name, layer in shown.given.items() if layer in layers}
        clipboard: Any = QApplication.clipboard()
        clipboard.setText(python_call(shown.result, names))
        return "The call is on the clipboard."

    def _load(self, path: Path) -> None:
        if (path / STROKES_FILE).exists():
            self._runner.start(lambda _: load_strokes(path), lambda run: self.restore(run, None))
            self._runner.do(lambda: "Recovered your strokes. Press Run.")
            return
        self._setup.reset(load_options(path))

        def read(_: Any) -> tuple[SavedRun, CosegResult | None]:
            run = load_run(path)
            try:
                return run, load_result(path)
            except InputError:  # run.json alone is enough to repeat the run
                return run, None

        def restore(loaded: tuple[SavedRun, CosegResult | None]) -> None:
            self.restore(*loaded)
            self._runner.do(report, loaded[0].notes)

        def report(notes: Sequence[str]) -> str:
            if path in unsaved_results():
                return "Recovered your unsaved work. Save it in a folder of your own."
            name = path.name if path.is_dir() else path.parent.name
            return " ".join([f"Loaded {name}. Run repeats it.", *notes])

        self._runner.start(read, restore)

    def present(
        self, result: CosegResult, placements: Sequence[Placement], split: bool, keep_view: Any
    ) -> None:
        """Measure a result in a worker, then show it. `keep_view()` is asked at that moment."""
        workspace, given = self._workspace, self._setup.given_layers()
        shown = corrected_view(workspace, result, placements, given=given, split=split)

        def put(measured: Any) -> None:
            for step in steps_to_show(workspace, shown, measured, keep_view()):
                # A moment in the worker, in which the window redraws.
                self._runner.start(lambda _: None, stoppable=False)
                self._runner.do(step)
            self._runner.do(workspace.companions.take_notices)

        self._runner.start(lambda _: measure(shown), put, stoppable=False)

    def restore(self, run: SavedRun, result: CosegResult | None) -> None:
        """Put a run's inputs into the viewer and the controls, and show its result if given."""
        setup, workspace = self._setup, self._workspace
        workspace.forget_result()
        self._attempt(self._rescue_strokes)
        setup.reset(run.options)
        workspace.compare.hide()
        placements: list[Placement] = []
        for inputs, subject in zip(setup.inputs, run.case.subjects):
            placements.append(self._restore_scan(inputs, subject, placements))
        scans = [each for each in run.case.references if isinstance(each, Scan)]
        setup.references.value = self._layers_of(scans, placements)
        setup.references.paths = [each for each in run.case.references if isinstance(each, Path)]
        for inputs in setup.inputs[len(placements) :]:
            inputs.image.value = None
        self._unrun = None  # the strokes just painted came from a folder
        if result is not None:
            self.present(result, placements, run.split, keep_view=lambda: False)
            self._runner.do(self._mark_safe)

    def _mark_safe(self) -> None:
        self.safe = self._shown().draft()

    def _restore_scan(
        self, inputs: ScanInputs, subject: Subject, taken: list[Placement]
    ) -> Placement:
        workspace, companions = self._workspace, self._workspace.companions
        first, *more = find_or_add(workspace, subject.scan, [each.image for each in taken], True)
        workspace.history.forget(first.image)
        inputs.image.value = None
        inputs.image.value, inputs.channels.value = first.image, [each.image for each in more]
        inputs.features.value = self._layers_of(subject.features, [first])
        inputs.box.value = inputs.mask.value = inputs.seeds.value = None
        if subject.mask is not None:
            mask = first.to_layer(subject.mask)
            style = {"colormap": colours(GREEN), "visible": False}
            inputs.mask.value = companions.put(first, "mask", mask, **style)
        strokes = companions.find(first.image, self._brushes.kind)
        if strokes and strokes.layer.data.any():
            companions.set_aside(strokes)
        if subject.seeds is not None:
            self._brushes.paint(inputs, subject.seeds, first)
        return first

    def _layers_of(self, scans: Sequence[Scan], taken: list[Placement]) -> list[Any]:
        layers: list[Any] = []
        for scan in scans:
            others = [*(each.image for each in taken), *layers]
            found = find_or_add(self._workspace, scan, others, whole_only=True)
            layers += [each.image for each in found]
        return layers
