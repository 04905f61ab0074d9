"""What the docks and `add_result` share in one viewer: its documents, and the views of them."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.events import Event
from qtpy.QtCore import QCoreApplication, QEvent, QObject, Signal

from napari_coseg.gui._napari_compat import (
    canvas_widget,
    drop_brush_box,
    remove_in_own_context,
    require_napari,
)
from napari_coseg.gui.autosave import Autosaver
from napari_coseg.gui.document import Document, ResultDocument
from napari_coseg.gui.history import History
from napari_coseg.gui.layers.geometry import grid_shape, shown_index
from napari_coseg.gui.layers.overlays import ORANGE, Labels, OverlayLayer, Overlays, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.results import ResultLayers
from napari_coseg.gui.layers.titles import layer_title
from napari_coseg.gui.running.runner import delay
from napari_coseg.gui.view.captions import Captions
from napari_coseg.gui.view.clicks import on_click
from napari_coseg.gui.view.compare import CompareView
from napari_coseg.gui.view.sliders import Sliders

TITLE_KEY = "coseg_title"
"""In `layer.metadata`: the title of its panel while it covers the scan."""

_WORKSPACES: weakref.WeakKeyDictionary[ViewerModel, Workspace] = weakref.WeakKeyDictionary()


class Workspace(QObject):
    """Its signals are Qt's, so they end for a widget that Qt has deleted while the viewer lives."""

    layers_changed = Signal()  # they have come, gone or been renamed
    slider_moved = Signal()
    compare_toggled = Signal()
    clicked = Signal(object)  # the mouse event, unless a tool is in hand
    brush_pressed = Signal(object)  # on this image, which may still need a layer to paint on
    result_shown = Signal()
    result_edited = Signal()

    @staticmethod
    def of(viewer: ViewerModel) -> Workspace:
        require_napari()
        viewer = getattr(viewer, "__wrapped__", viewer)  # plugins get proxies, with no identity
        if viewer not in _WORKSPACES:
            _WORKSPACES[viewer] = Workspace(viewer)
        return _WORKSPACES[viewer]

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = weakref.proxy(viewer)
        self.layers, self.dims = viewer.layers, viewer.dims
        self.overlays, self.history = Overlays(viewer), History()
        self.compare, self.sliders = CompareView(viewer, self.overlays), Sliders(viewer)
        self.shown: ResultLayers | None = None
        self.autosaver = Autosaver(self, self.sync)
        self.framed: tuple[Placement, np.ndarray] | None = None  # a box that stands out
        self.has_window = hasattr(viewer, "window")
        canvas = canvas_widget(viewer)
        self.captions = Captions(viewer, canvas, self._title, self.frame) if canvas else None
        self._after_stroke = delay(self, 0, self.sync)
        self._after_removal = delay(self, 0, self._drop_deleted)
        drop_brush_box(viewer)
        self.layers.events.removed.connect(self._on_removed)
        for name in ("inserted", "removed", "renamed"):
            self.layers.events[name].connect(self._on_layers)
        for event in (self.dims.events.point, self.dims.events.order):
            event.connect(self._on_slider)
        self.compare.toggled.connect(self._on_compare)
        viewer.mouse_drag_callbacks.insert(0, self._pass_brush)
        viewer.mouse_drag_callbacks.append(on_click(self._on_click))
        if canvas:
            canvas.window().installEventFilter(self)
            remove_in_own_context(viewer, canvas)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.autosaver.flush)
        # The first labels layer imports pandas, which would stall the first run by a second.
        Labels(np.zeros((2, 2), np.uint8), colormap=colours(ORANGE))

    @property
    def documents(self) -> list[Document]:
        return self.autosaver.documents

    def keep(self, document: Document, layers: Sequence[Layer | None] = ()) -> Document:
        """Autosave what is painted on these overlays, in the open document like this, if any."""
        subject = document.task, document.images[0]
        alike = [each for each in self.documents if (each.task, each.images[0]) == subject]
        if not alike:
            self.documents.append(document)
        for each in alike or [document]:
            if not isinstance(each, ResultDocument):
                each.placements, each.read_scans = document.placements, document.read_scans
                each.options = document.options
            found = (x if isinstance(x, OverlayLayer) else self.overlays.of(x) for x in layers)
            for overlay in filter(None, found):
                each.annotate(overlay)
                overlay.layer.events.paint.connect(self.on_paint)
                overlay.layer.events.data.connect(self.on_paint)
        return (alike or [document])[-1]

    def show(self, shown: ResultLayers | None) -> None:
        """Make this the result on the screen. Earlier ones stay open while they hold other work."""
        if self.shown is not None:
            self.shown.detach()
        self.shown = shown
        if shown is not None:
            new = shown.document
            for old in list(self.documents):
                old.update()
                if new.supersedes(old):
                    self.autosaver.hand_over(old, new)
                elif _is_spent(old):
                    self.autosaver.close([old])
            self.documents.append(new)
            taken = [each for document in self.documents for each in document.annotations]
            ours = (each for image in new.images for each in self.overlays.on(image))
            loose = (each for each in ours if isinstance(each.layer, Labels) and each not in taken)
            self.keep(new, [each for each in loose if not each.kind.endswith("strokes")])
            new.changed.connect(self._on_edit)
            self._save_soon()

    def close_documents(self, documents: Sequence[Document]) -> None:
        self.autosaver.close(documents)
        if self.shown and self.shown.document in documents:
            self.show(None)
            self.result_shown.emit()

    def sync(self) -> None:
        """Take in what was painted, since a script may change a layer's data without an event."""
        if self.shown is not None:
            self.shown.sync()

    def eventFilter(self, window: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Close:
            self.autosaver.flush()
        return False

    @contextmanager
    def adding_layers(self) -> Iterator[None]:
        """Keeps the selection, which napari gives to what is added."""
        selected = set(self.layers.selection)
        yield
        self.compare.arrange()
        if set(self.layers.selection) != selected:
            self.layers.selection = [each for each in selected if each in self.layers]

    def _save_soon(self) -> None:
        if QCoreApplication.instance():
            self.autosaver.timer.start()

    def on_paint(self) -> None:
        """napari announces some strokes before it paints them, and others after."""
        self.sync()
        self._after_stroke.start()
        self._save_soon()

    def _on_edit(self) -> None:
        self._save_soon()
        self.result_edited.emit()

    def _on_removed(self) -> None:
        """A document closes with the last layer that it can be seen or changed in."""

        def is_open(document: Document) -> bool:
            there = [image in self.layers for image in document.images]
            if self.shown and document is self.shown.document:
                return any(there) or any(x in self.layers for x in self.shown.findings_layers)
            return all(there) if isinstance(document, ResultDocument) else any(there)

        self.close_documents([each for each in self.documents if not is_open(each)])
        if self.documents:
            self._after_removal.start()

    def _drop_deleted(self) -> None:
        """A moment later, since closing napari removes an image's overlays just before it."""
        for each in self.documents:
            gone = [a for a in each.annotations if getattr(a, "layer", None) not in self.layers]
            each.annotations = [a for a in each.annotations if a not in gone]
            if gone:
                self.on_paint()

    def _on_layers(self) -> None:
        self.layers_changed.emit()

    def _on_slider(self) -> None:
        self.slider_moved.emit()

    def _on_compare(self, on: bool) -> None:
        self.sliders.follow(self.compare.images[0] if on else None)
        self.compare_toggled.emit()

    def _title(self, image: Image) -> str:
        for each in reversed(self.overlays.on(image)):
            if each.layer.visible and each.layer.opacity and each.layer.metadata.get(TITLE_KEY):
                return each.layer.metadata[TITLE_KEY]
        if not self.compare.on or self.overlays.of(image):
            return ""
        if self.shown and image in self.shown.images:
            role = self.shown.automatic.words.scans[self.shown.images.index(image)]
            return f"{role}: {layer_title(image)}"
        return layer_title(image)

    def frame(self) -> np.ndarray | None:
        if self.framed is None or self.framed[0].image not in self.layers:
            return None
        return self.framed[0].world_box(self.framed[1], self.dims)

    def to_console(self, **variables: object) -> None:
        if self.has_window:
            self.viewer.update_console(variables)

    def _on_click(self, event: Event) -> None:
        panning = getattr(self.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"
        if panning and self.dims.ndisplay == 2 and len(event.position) == self.dims.ndim:
            if self.captions and self.captions.cross:
                self.dims.point = event.position
            self.clicked.emit(event)

    def _pass_brush(self, viewer: ViewerModel, event: Event) -> None:
        """napari paints the selected layer, so on a press select its twin under the cursor."""
        held = self.overlays.of(self.layers.selection.active)
        if held is None or held.layer.mode not in ("paint", "erase", "fill"):
            return
        scans = (x for x in reversed(self.layers) if isinstance(x, Image))
        for image in [each for each in scans if self.is_under(each, event)]:
            self.brush_pressed.emit(image)
            if twin := self.overlays.find(image, held.kind):
                if twin is not held:
                    twin.layer.visible = True  # first, because this resets the mode
                    for name in ("selected_label", "brush_size", "n_edit_dimensions", "mode"):
                        setattr(twin.layer, name, getattr(held.layer, name))
                    self.layers.selection.active = twin.layer
                return

    def is_under(self, image: Image, event: Event) -> bool:
        """Whether a mouse event is on this image."""
        grid = self.viewer.canvas.grid
        if image not in self.layers:
            return False
        if grid.enabled:
            return grid.position(self.layers.index(image), self.layers) == tuple(event.viewbox)
        index = np.rint(shown_index(image, event.position, self.dims))
        return bool(image.visible and (index >= 0).all() and (index < grid_shape(image)).all())


def _save_open_work() -> None:
    """A script or a console can end without closing its viewer, and Qt then announces nothing."""
    for workspace in list(_WORKSPACES.values()):
        workspace.autosaver.flush()


# Saving needs thread pools (ours, dask's, zarr's), which Python ends before `atexit`'s turn.
getattr(threading, "_register_atexit", atexit.register)(_save_open_work)


def _is_spent(old: Document) -> bool:
    """Whether it is a result that has left the screen, with nothing to save."""
    return isinstance(old, ResultDocument) and not (old.saved.write or old.draft().holds_work)
