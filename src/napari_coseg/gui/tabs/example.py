"""The painted model in the Find tab: its classes, the pictures that it learns from, its file."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QListWidget, QMenu

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.object.model.examples import Example, strokes_from_mask
from napari_coseg.coseg.object.model.model import ObjectModel, load_model
from napari_coseg.gui.controls.forms import Form, button, column, menu_button, row
from napari_coseg.gui.controls.paths import saving_file
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, labels_on
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, colours
from napari_coseg.gui.painted import PaintedPictures, Picture, axes_of, shows
from napari_coseg.gui.running.runner import Job, delay

_CLASSES = "painted classes"
_FILES = "Models (*.coseg);;All files (*)"


class ModelPanel(QObject):
    """Every way of running the object task takes its model from `fit`.

    Attributes
    ----------
    listed
        What the model learns from. Pictures stay in it when their layers are closed.
    one_slice, stepping
        Whether runs take the slice on the screen, and whether they take each frame in turn.
    """

    def __init__(self, setup: Setup, apply_to_folder: Callable[[], None]) -> None:
        super().__init__(setup)
        self._setup, self._workspace, self._dock = setup, setup.workspace, setup.dock
        self._painted, self._digests = PaintedPictures(), set[str]()
        self.listed: list[Picture | Example] = []
        self.one_slice = self.stepping = False
        self.list, form = QListWidget(), Form()
        self.list.setFixedHeight(4 * self.list.fontMetrics().height())
        form.add("Classes", setup.classes, "Names with commas between. The first is counted.")
        form.add("Painted", self.list, "The model learns from the strokes on all of these.")
        remove = "Erase the selected picture's strokes, and take it out of the model."
        self.apply = button(
            "Apply to a folder…", "Find what you have painted in many images.", apply_to_folder
        )
        self.remove = button("Remove", remove, lambda: self.forget(self.list.currentRow()))
        menu = menu_button("Model", "Save the model, load one, or start anew.", self._fill_menu)
        self.native = column(form, row(self.remove, menu, self.apply))
        self._soon = delay(self, 30, self.update)
        for signal in (setup.changed, self._workspace.layers_changed):
            signal.connect(self._soon.start)
        setup.changed.connect(self._show_if_relevant)
        self._workspace.result_shown.connect(self.show_classes)
        for each in setup.inputs:
            each.seeds.changed.connect(self.update)
        self._show_if_relevant()

    @property
    def applies(self) -> bool:
        """The paper's energy and feature images need both images at once, and take no model."""
        setup = self._setup
        plain = not any(each.features.value for each in self._dock.chosen)
        return setup.task.finds_foreground and plain and setup.options.value.preset != "paper"

    @property
    def has_model(self) -> bool:
        return self.applies and bool(self.listed or self._painted.loaded)

    def _show_if_relevant(self) -> None:
        self.native.setHidden(not self._setup.task.finds_foreground)

    def show_classes(self) -> None:
        if (shown := self._workspace.shown) is None:
            return
        classes = shown.numbered.result.classes
        with self._workspace.adding_layers():
            for side, image in enumerate(shown.images):
                style = {"colormap": colours(*CLASS_COLOURS), "opacity": 0.35}
                if classes is None:
                    self._workspace.overlays.withdraw(image, [shown.kind_on(side, _CLASSES)])
                elif layer := shown.put(side, _CLASSES, classes[side], **style):
                    layer.editable = False  # strokes and the hand tools change it

    def _on_paint(self) -> None:
        self.update()  # now too, since the picture may have been left when the stroke has settled
        self._soon.start()

    def update(self) -> None:
        """Take in the chosen pictures' strokes, and list what the model learns from."""
        painted, kind = self._painted, self._dock.brushes.kind
        axes = None
        for each in self._dock.chosen if self._setup.task.finds_foreground else ():
            with suppress(InputError):  # Run will say what is wrong with the layers
                axes = axes_of(each.snapshot(self.one_slice, 0 if self._steps(each) else None))
                if (strokes := each.seeds.value) is None:
                    continue
                for name in {"paint", "data"}.intersection(strokes.events):
                    strokes.events[name].connect(self._on_paint)
                for frame in self._painted_frames(each):
                    painted.visit(each.snapshot(self.one_slice, frame), strokes, kind)
        own = (x for x in self._kept() if x.kind == kind and axes in (None, axes_of(x.source)))
        listed: list[Picture | Example] = [*painted.stored, *own]
        if [each.name for each in listed] != [each.name for each in self.listed]:
            self.list.clear()
            self.list.addItems([each.name for each in listed])
            self.list.setCurrentRow(len(listed) - 1)
        self.listed = listed
        self.remove.setEnabled(bool(listed))

    def _kept(self) -> list[Picture]:
        """Deleting its strokes takes a picture out, unless it is closed too before the next run."""
        layers, pictures = self._workspace.layers, self._painted.pictures
        return [x for x in pictures if x.strokes in layers or x.source.image not in layers]

    def _steps(self, inputs: ScanInputs) -> bool:
        return bool(inputs.frames and (self.stepping or inputs.current_frame is not None))

    def _painted_frames(self, inputs: ScanInputs) -> list[int | None]:
        """With the one that is chosen, whose strokes may just have been erased."""
        data, frames = inputs.seeds.value.data, inputs.frames
        if not frames or not self._steps(inputs):
            return [None]
        axis = frames.axis - inputs.image.value.ndim + inputs.seeds.value.ndim
        shown = inputs.current_frame
        shown = frames.shown(inputs.image.value, self._workspace.dims) if shown is None else shown
        if not isinstance(data, np.ndarray) or axis < 0 or data.shape[axis] != frames.count:
            return [shown]
        return [n for n, each in enumerate(np.moveaxis(data, axis, 0)) if n == shown or each.any()]

    def fit(self) -> Job:
        """Gives the model, or None if nothing is painted or the settings take none."""
        if not self.applies:
            return None
        if self._painted.stored:
            yield from self._show_stored_strokes()
        self.update()
        self._painted.pictures = self._kept()
        if not self.has_model:
            return None
        given = self.listed, self._setup.class_names, self._setup.options.value
        return (yield partial(self._painted.fit, *given))

    def fit_to_keep(self) -> Job:
        """The same with all the settings in it, for a file or a batch."""
        model, options = (yield from self.fit()), self._setup.options.value.model_dump()
        if model is not None:
            model = model.with_options(**options)
            self._digests.add((yield lambda _: model.digest))
        return model

    def _show_stored_strokes(self) -> Job:
        """A loaded model's strokes go back on their picture, where they can be changed."""
        stored = self._painted.stored
        for inputs in (each for each in self._dock.chosen if each.image.value is not None):
            source = inputs.snapshot(self.one_slice)
            scan = yield partial(lambda own, _: own.load(), source)
            for example in [each for each in stored if shows(each, scan)]:
                since = inputs.snapshot(self.one_slice).load_seeds(scan)
                strokes = example.strokes if since is None else example.strokes * (since == 0)
                self._dock.brushes.paint(inputs, strokes, source.placement())
                stored.remove(example)

    def take_up(self, model: ObjectModel | None) -> None:
        """Go on from a saved model. One that this window made or has already changes nothing."""
        if model is None or model.digest not in self._digests:
            self._painted.start_from(model)
            self._digests = {model.digest} if model else set()
        self._setup.class_names = model.names if model else self._setup.class_names
        self.update()

    def forget(self, place: int) -> None:
        """Undo on the strokes layer brings its strokes back."""
        gone, painted = self.listed[place], self._painted
        if isinstance(gone, Example):
            painted.stored.remove(gone)
        else:
            if own := self._workspace.overlays.of(gone.strokes):
                part = gone.source.placement()
                inside = own.placement.take(np.ones(part.shape, bool), part)
                visible, own.layer.visible = own.layer.visible, True  # or napari cannot paint it
                own.layer.data_setitem(np.nonzero(inside & (own.data != 0)), 0)
                own.layer.visible = visible
            for each in self._setup.inputs:
                if not own and each.seeds.value is gone.strokes:
                    each.seeds.value = None
            painted.pictures = [each for each in painted.pictures if not gone.covers(each)]
        self.update()

    def start_anew(self) -> None:
        for place in reversed(range(len(self.listed))):
            self.forget(place)
        self.take_up(None)

    def save(self, path: str | Path) -> Job:
        if (model := (yield from self.fit_to_keep())) is None:
            raise InputError("There is no model to save. Paint the object first.")
        return (yield from saving_file(path, (yield lambda _: model.to_bytes())))

    def load(self, path: str | Path) -> Job:
        folder = self._setup.options.value.model_folder
        model = yield lambda _: load_model(path, folder)
        yield lambda _: model.digest
        self._digests, self._setup.options.value = set(), model.options
        self.take_up(model)
        return f"Loaded {Path(path).name}. Run applies it, and further strokes add to it."

    def _fill_menu(self, menu: QMenu) -> None:
        menu.addAction("Save…", partial(self._ask, QFileDialog.getSaveFileName, self.save))
        menu.addAction("Load…", partial(self._ask, QFileDialog.getOpenFileName, self.load))
        menu.addAction("Start anew", self.start_anew)
        for layer in self._workspace.layers:
            if isinstance(layer, Labels) and not self._workspace.overlays.of(layer):
                text = f"Paint from the mask {layer.name}".replace("&", "&&")
                menu.addAction(text, partial(self.paint_from, layer))

    def _ask(self, dialog: Callable[..., tuple[str, str]], job: Callable[[str], Job]) -> None:
        if path := dialog(self.native, "The model's file", "model.coseg", _FILES)[0]:
            self._dock.runner.do(job, path)

    def paint_from(self, mask: Labels) -> None:
        """Everything in the mask layer is object, and the rest background."""
        self._dock.runner.now(self._paint_from, mask)

    def _paint_from(self, mask: Labels) -> str:
        inputs = self._setup.inputs[0]
        placement = inputs.snapshot().placement()
        labels = labels_on(self._workspace, mask, placement)
        strokes = labels if self._setup.class_names else strokes_from_mask(labels)
        self._dock.brushes.paint(inputs, strokes, placement)
        return f"{placement.image.name} is painted from {mask.name}."
