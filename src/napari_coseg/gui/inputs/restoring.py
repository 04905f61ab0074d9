"""Putting saved work back into the viewer and a dock's controls."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Image

from napari_coseg.coseg.case import Subject
from napari_coseg.gui.document import Document, ResultDocument, SaveState
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, GREEN, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.presenting import document_for, present
from napari_coseg.gui.layers.scans import find_or_add
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.unsaved import SavedWork, load_work, unsaved_work
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.scan import Scan

if TYPE_CHECKING:
    from napari_coseg.gui.dock import Dock


def open_work(dock: Dock, path: Path) -> Job:
    work = yield lambda _: load_work(path)
    recovered = path in unsaved_work()
    document = restore(dock, work, SaveState(unsaved=path if recovered else None))
    yield from show_restored(dock.workspace, document)
    if recovered:
        return f"Recovered your work. {'Save it in a folder' if work.result else 'Run uses it'}."
    name = path.name if path.is_dir() else path.parent.name
    return " ".join([f"Loaded {name}. Run repeats it.", *work.notes])


def restore(dock: Dock, work: SavedWork, saved: SaveState) -> Document:
    """Add the work's scans and annotations, and choose them in the dock. They count as `saved`."""
    workspace = dock.workspace
    workspace.close_documents([workspace.shown.document] if workspace.shown else [])
    workspace.compare.hide()
    inputs = dock.take_up(work)
    placements: list[Placement] = []
    for each, subject in zip(inputs, work.case.subjects):
        placements.append(_restore_subject(dock, each, subject, placements))
    for each in inputs[len(placements) :]:
        each.image.value = None
    if references := getattr(dock, "references", None):
        scans = [each for each in work.case.references if isinstance(each, Scan)]
        references.value = _layers_of(workspace, scans, placements)
        references.paths = [each for each in work.case.references if isinstance(each, Path)]
    for each, subject, placement in zip(inputs, work.case.subjects, placements):
        if subject.seeds is not None:
            dock.brushes.paint(each, subject.seeds, placement)
    layers = []
    for kind, side, scan, values in work.labels:
        placement = placements[side] if scan is None else find_or_add(workspace, scan)[0]
        if kind == dock.brushes.kind and placement.image is placements[side].image:
            dock.brushes.paint(inputs[side], values, placement)
        else:
            data, palette = placement.to_layer(values), colours(*CLASS_COLOURS)
            layers.append(workspace.overlays.put_outlines(placement, kind, data, palette))
    for overlay in filter(None, map(workspace.overlays.of, layers)):
        overlay.computed = None
    if work.result is None:
        document = workspace.keep(Document(work.task, work.options, placements), layers)
    else:
        document = document_for(workspace, work.result, placements, work.split, inputs)
        for overlay in filter(None, map(workspace.overlays.of, layers)):
            document.annotate(overlay)
    document.saved, saved.key = saved, document.draft().key
    return document


def show_restored(workspace: Workspace, document: Document) -> Job:
    if isinstance(document, ResultDocument):
        yield from present(workspace, document)


def _restore_subject(
    dock: Dock, inputs: ScanInputs, subject: Subject, taken: list[Placement]
) -> Placement:
    workspace, overlays = dock.workspace, dock.workspace.overlays
    first, *more = find_or_add(workspace, subject.scan, [each.image for each in taken], True)
    workspace.close_documents([each for each in workspace.documents if first.image in each.images])
    workspace.history.forget(first.image)
    if (strokes := overlays.find(first.image, dock.brushes.kind)) and strokes.holds_work:
        overlays.set_aside(strokes)
    inputs.image.value = None
    inputs.image.value, inputs.channels.value = first.image, [each.image for each in more]
    inputs.features.value = _layers_of(workspace, subject.features, [first])
    inputs.box.value = inputs.mask.value = inputs.seeds.value = None
    if subject.mask is not None:
        style = {"colormap": colours(GREEN), "visible": False}
        inputs.mask.value = overlays.put(first, "mask", first.to_layer(subject.mask), **style)
    return first


def _layers_of(workspace: Workspace, scans: Sequence[Scan], taken: list[Placement]) -> list[Image]:
    layers: list[Image] = []
    for scan in scans:
        others = [*(each.image for each in taken), *layers]
        layers += [each.image for each in find_or_add(workspace, scan, others, whole_only=True)]
    return layers
