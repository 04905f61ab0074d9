"""Bringing a result, or Live's preview, onto the screen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_coseg._base.errors import Cancelled
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.document import CLASS_STROKES, ResultDocument, strokes_kind
from napari_coseg.gui.inputs.scan_inputs import ScanInputs
from napari_coseg.gui.layers.overlays import YELLOW, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.results import STYLED_AS, ResultLayers
from napari_coseg.gui.layers.scans import find_or_add
from napari_coseg.gui.running.runner import REDRAW, Awaited, Job, finish
from napari_coseg.gui.view.navigation import box_of, go_to, side_by_side
from napari_coseg.gui.view.shades import tissue_window
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.folder import MASKS

_PREVIEW = "preview"
_LARGEST_PREVIEW = 2**25  # pixels


def add_result(viewer: ViewerModel, result: CosegResult, *, compare: bool = True) -> list[Layer]:
    """Show a result of `cosegment` in a napari viewer, as the widget does after Run.

    The findings are numbered regions, with their table in the layer's `features`. Corrections that
    were made on the same scans in this viewer are kept.

    Parameters
    ----------
    viewer
        A napari viewer. The scans are added to it unless it holds them already.
    result
        From `cosegment`, `load_result` or `with_edits`.
    compare
        Put the scans side by side, centred and with any other layers hidden.

    Returns
    -------
    list
        The foreground, residual and inconsistent layers of image 1, then those of any image 2.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> result = cosegment(*brain_phantom_pair((96, 112))[:2])
    >>> [layer.name.split()[-1] for layer in add_result(ViewerModel(), result)[:3]]
    ['foreground', 'residual', 'inconsistent']
    """
    workspace = Workspace.of(viewer)
    workspace.compare.wanted = compare
    placements: list[Placement] = []
    for scan in result.case.scans:
        placements.append(find_or_add(workspace, scan, [each.image for each in placements])[0])
    finish(present(workspace, document_for(workspace, result, placements)))
    assert workspace.shown is not None
    return [workspace.shown.layers[kind][side] for side in range(len(placements)) for kind in MASKS]


def document_for(
    workspace: Workspace,
    result: CosegResult,
    placements: Sequence[Placement],
    split: bool = False,
    inputs: Sequence[ScanInputs] = (),
) -> ResultDocument:
    """The result with its scans' strokes, and all corrections made on them so far."""
    workspace.sync()
    given = {
        f"{kind}{number}": getattr(each, kind).value
        for number, each in enumerate(inputs, 1)
        for kind in ("mask", "seeds", "outline")
    }
    strokes = []
    for number, placement in enumerate(placements, 1):
        kind = CLASS_STROKES if result.class_names else strokes_kind(result.task)
        own = workspace.overlays.find(placement.image, kind)
        if own and given.get(f"seeds{number}") in (None, own.layer):
            strokes.append(own)
    return ResultDocument(result, placements, workspace.history, strokes, split, given)


def present(workspace: Workspace, document: ResultDocument, keep_view: bool = False) -> Job:
    """Add or update the layers. Unless `keep_view`, open on the largest region, side by side."""
    yield from _drop_rims(workspace, document)
    shown = ResultLayers(document, workspace.overlays, workspace.on_paint)
    result, sides = document.automatic, range(len(document.placements))

    def measure(_: object) -> tuple[list[np.ndarray], list[tuple[float, float] | None]]:
        sides = range(len(shown.numbered.features))  # else the table fills in a moment later
        boxes = [box_of(shown.numbered.result.masks[side]) for side in sides]
        return boxes, [tissue_window(result, side) for side in sides]

    def pause() -> Job:
        yield REDRAW
        if any(image not in workspace.layers for image in shown.images):
            raise Cancelled

    arrays = yield Awaited(lambda _: shown.layer_data())
    if not keep_view:  # first, since each layer that is on a scan makes moving it slower
        boxes, windows = yield Awaited(measure)
        yield from pause()
        for placement, window in zip(shown.placements, windows):
            _set_contrast(placement, window)
        _line_up(workspace, shown, boxes)
        yield from pause()
        _open_on_findings(workspace, shown, boxes)
    for kind, side in product(MASKS, sides):
        if not workspace.overlays.find(shown.images[side], shown.kind_on(side, kind)):
            yield from pause()
            with workspace.adding_layers():
                layer = shown.put_mask(side, kind, arrays[side][kind])
            yield from pause()
            with workspace.adding_layers():
                shown.style(side, kind, layer)
    yield from pause()
    if workspace.shown is not None:
        workspace.shown.detach()
    with workspace.adding_layers():
        shown.attach(arrays)
    workspace.show(shown)
    if not keep_view:
        for layer in (each for each in shown.findings_layers if not each.visible):
            layer.visible = True
        workspace.layers.selection.active = shown.findings_layers[0]
    workspace.compare.arrange()
    workspace.to_console(coseg_result=shown.numbered.result)
    workspace.result_shown.emit()
    return workspace.overlays.take_notices()


def _drop_rims(workspace: Workspace, document: ResultDocument) -> Job:
    if any(marks.any() for marks in document.revision.marks):
        earlier = [each for each in workspace.documents if isinstance(each, ResultDocument)]
        document.drop_rims((yield Awaited(document.rims_since(earlier))))


def _set_contrast(placement: Placement, window: tuple[float, float] | None) -> None:
    """Once, and only if the user has not set it."""
    image = placement.image
    if window and placement.whole.channel_axis is None and STYLED_AS not in image.metadata:
        image.metadata[STYLED_AS] = "scan"
        lazy = not isinstance(image.data, np.ndarray)  # napari guesses from the first slice
        if lazy or np.allclose(image.contrast_limits, image.contrast_limits_range):
            image.contrast_limits = window


def _line_up(workspace: Workspace, shown: ResultLayers, boxes: list[np.ndarray]) -> None:
    # The middle of a box or of the user's mask is no landmark to line the scans up by.
    cropped = any(each.grid.shape != each.whole.shape for each in shown.placements)
    masked = any(each.mask is not None for each in shown.automatic.case.subjects)
    stay = (cropped or masked) and workspace.compare.shows(shown.images)
    side_by_side(workspace, shown.placements, boxes, stay)


def _open_on_findings(workspace: Workspace, shown: ResultLayers, boxes: list[np.ndarray]) -> None:
    """What a normal reference has is of no interest, however large."""
    regions = [each for each in shown.regions if each.image == 1 or not shown.task.takes_references]
    largest = max(regions, key=lambda region: region.size, default=None)
    side = largest.image - 1 if largest else 0
    index = largest.index if largest else boxes[0].sum(axis=0) // 2
    go_to(workspace, shown.placements[side], index, centre=False)


def show_preview(workspace: Workspace, result: CosegResult, placements: Sequence[Placement]) -> Job:
    """Live's findings, with the user's corrections, in a layer of their own, and in words."""
    document = document_for(workspace, result, placements)
    yield from _drop_rims(workspace, document)
    preview = ResultLayers(document, workspace.overlays, workspace.on_paint)
    result = preview.numbered.result
    for side, (part, found) in enumerate(zip(placements, result.findings)):
        # Moving a layer from slice to slice takes napari longer than filling a whole volume.
        is_small = math.prod(part.whole.shape) <= _LARGEST_PREVIEW
        place = Placement(part.image, part.whole, part.whole) if is_small else part
        data, kind = place.take(part.to_layer(found), part), preview.kind_on(side, _PREVIEW)
        if workspace.overlays.find(part.image, kind):
            workspace.overlays.put(place, kind, data, colormap=colours(YELLOW))
        else:
            with workspace.adding_layers():
                workspace.overlays.put_outlines(place, kind, data, colours(YELLOW))
            yield REDRAW
    return "\n".join(["Preview of this slice, in yellow. Run keeps a result.", *result.summary])


def end_preview(workspace: Workspace) -> None:
    previews = (each.kind for each in map(workspace.overlays.of, workspace.layers) if each)
    if _PREVIEW not in previews:
        return
    with workspace.adding_layers(), workspace.layers.batched_update():
        for image in list(workspace.layers):
            workspace.overlays.withdraw(image, [_PREVIEW, f"{_PREVIEW} 2"])
