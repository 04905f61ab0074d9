"""Putting saved work back into the viewer and a dock's controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from napari.layers import Image

from napari_coseg.coseg.case import Subject
from napari_coseg.gui.dock_base import DockBase
from napari_coseg.gui.document import Document, ResultDocument, SaveState
from napari_coseg.gui.inputs.brushes import Brushes
from napari_coseg.gui.inputs.frames import FrameAxis, MoviePlacement
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, GREEN, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.presenting import document_for, present
from napari_coseg.gui.layers.scans import find_or_add
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.unsaved import SavedWork
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.layers import display_layers, layer_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import at_time


def restore(dock: DockBase, brushes: Brushes, work: SavedWork, saved: SaveState) -> Document:
    """Add the work's scans and annotations, and choose them in the dock. They count as `saved`."""
    workspace = dock.workspace
    workspace.close_documents([workspace.shown.document] if workspace.shown else [])
    workspace.compare.hide()
    inputs = dock.take_up(work)
    placements: list[Placement] = []
    for each, subject in zip(inputs, work.case.subjects):
        placements.append(_restore_subject(dock, brushes.kind, each, subject, placements))
    for each in inputs[len(placements) :]:
        each.image.value = None
    dock.took_up(work)
    if references := getattr(dock, "references", None):
        scans = [each for each in work.case.references if isinstance(each, Scan)]
        references.value = _layers_of(workspace, scans, placements)
        references.paths = [each for each in work.case.references if isinstance(each, Path)]
    for each, subject, placement in zip(inputs, work.case.subjects, placements):
        if subject.seeds is not None:
            brushes.paint(each, subject.seeds, placement)
    layers = []
    for kind, side, scan, values in work.labels:
        if scan:
            placement, data = _place_labels(workspace, scan, values)
        else:
            placement, data = placements[side], placements[side].to_layer(values)
        if (old := workspace.overlays.find(placement.image, kind)) and old.holds_work:
            workspace.overlays.set_aside(old)
        if kind.endswith("strokes"):
            layers.append(workspace.overlays.put(placement, kind, data, **brushes.layer_style))
        else:
            layers.append(
                workspace.overlays.put_outlines(placement, kind, data, colours(*CLASS_COLOURS))
            )
        placements += [placement] * (not placements)
    for overlay in filter(None, map(workspace.overlays.of, layers)):
        overlay.computed = None
    brushes.link()
    if work.result is None:
        document = workspace.keep(Document(work.task, work.options, placements), layers)
    else:
        split = work.regions is not None and work.regions.split
        document = document_for(workspace, work.result, placements, split, inputs)
        document.revision = replace(document.revision, earlier=work.regions)
        for overlay in filter(None, map(workspace.overlays.of, layers)):
            document.annotate(overlay)
    document.saved, saved.key = saved, document.draft().key
    return document


def _place_labels(
    workspace: Workspace, scan: Scan, values: np.ndarray
) -> tuple[Placement, np.ndarray]:
    """The scan's place in the viewer, and its labels as layer data. A series has some a frame."""
    if scan.time_points == 1:
        placement = find_or_add(workspace, scan)[0]
        return placement, placement.to_layer(values)
    data, settings = display_layers(scan)[0]
    images = (each for each in workspace.layers if each.name == scan.name)
    image = next((each for each in images if np.array_equal(each.data, data)), None)
    image = image or workspace.viewer.add_image(data, **settings)
    frames = FrameAxis(0, scan.time_points, is_time=True)
    movie = MoviePlacement(image, layer_scan(image, time=0), at_time(scan, 0), frames=frames)
    data = np.zeros(movie.shape, values.dtype)
    for time, array in enumerate(values):
        movie.write(data, time, array)
    return movie, data


def show_restored(workspace: Workspace, document: Document) -> Job:
    if isinstance(document, ResultDocument):
        yield from present(workspace, document)


def _restore_subject(
    dock: DockBase, kind: str, inputs: ScanInputs, subject: Subject, taken: list[Placement]
) -> Placement:
    workspace, overlays = dock.workspace, dock.workspace.overlays
    first, *more = find_or_add(workspace, subject.scan, [each.image for each in taken], True)
    workspace.close_documents([each for each in workspace.documents if first.image in each.images])
    workspace.history.forget(first.image)
    if (strokes := overlays.find(first.image, kind)) and strokes.holds_work:
        overlays.set_aside(strokes)
        strokes.computed = strokes.data.copy()  # they were kept as their document closed
    inputs.image.value = None
    inputs.image.value, inputs.channels.value = first.image, [each.image for each in more]
    inputs.features.value = _layers_of(workspace, subject.features, [first])
    inputs.box.value = inputs.mask.value = inputs.seeds.value = inputs.outline.value = None
    given = ("mask", inputs.mask, subject.mask), ("given outline", inputs.outline, subject.outline)
    for name, picker, values in given:
        if values is not None:
            style = {"colormap": colours(GREEN), "visible": False}
            picker.value = overlays.put(first, name, first.to_layer(values), **style)
    return first


def _layers_of(workspace: Workspace, scans: Sequence[Scan], taken: list[Placement]) -> list[Image]:
    layers: list[Image] = []
    for scan in scans:
        others = [*(each.image for each in taken), *layers]
        layers += [each.image for each in find_or_add(workspace, scan, others, whole_only=True)]
    return layers
