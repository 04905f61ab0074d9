"""A cosegmentation as layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_coseg._base.errors import Cancelled
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.display.navigation import box_of, go_to, side_by_side
from napari_coseg.gui.display.scan_layers import find_or_add
from napari_coseg.gui.display.shades import tissue_window
from napari_coseg.gui.layers.companions import LIME, ORANGE, SKY, YELLOW, colours
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.shown import Shown
from napari_coseg.gui.workspace import Workspace
from napari_coseg.results.folder import MASKS

ALIGNED, SUBTRACTION, SCORE, PREVIEW = "other visit", "subtraction", "score", "preview"
_STYLED_AS = "coseg_style"
_LARGEST_PREVIEW = 2**25  # pixels
_PIXELS_PER_OUTLINE = 600  # larger images are shown shrunk, so need a wider line


def add_result(viewer: Any, result: CosegResult, *, compare: bool = True) -> list[Any]:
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
    with workspace.compare.held():
        for scan in result.case.scans:
            placements.append(find_or_add(workspace, scan, [each.image for each in placements])[0])
        shown = corrected_view(workspace, result, placements)
        for step in steps_to_show(workspace, shown, measure(shown)):
            step()
    return [shown.layers[kind][side] for side in range(len(placements)) for kind in MASKS]


def corrected_view(
    workspace: Workspace, result: CosegResult, placements: Sequence[Placement], **settings: Any
) -> Shown:
    """The result with all corrections made on its scans so far. It has no layers yet."""
    if workspace.shown is not None:
        workspace.shown.now()
    return Shown(result, placements, workspace.companions, workspace.history, **settings)


class Measured(NamedTuple):
    """For each scan: its layers' data, the box around its analysed part, and contrast limits."""

    arrays: list[dict[str, np.ndarray]]
    boxes: list[np.ndarray]
    windows: list[tuple[float, float] | None]


def measure(shown: Shown) -> Measured:
    """The slow part of showing a result, which a worker may do."""
    snapshot, measured = shown.numbered, Measured([], [], [])
    result = snapshot.result
    for side, placement in enumerate(shown.placements[: len(snapshot.features)]):
        arrays = {kind: getattr(result, kind)[side] for kind in MASKS}
        arrays[shown.kinds[0]] = snapshot.regions.labels[side]
        measured.arrays.append(
            {kind: placement.to_layer(each).copy() for kind, each in arrays.items()}
        )
        measured.boxes.append(box_of(result.masks[side]))
        measured.windows.append(tissue_window(result, side))
    return measured


def steps_to_show(
    workspace: Workspace, shown: Shown, measured: Measured, keep_view: bool = False
) -> list[Callable[[], Any]]:
    """Add or update the layers. Unless `keep_view`, open on the largest region, side by side.

    Each step is short, so that a window can redraw between them. Only one changes the result.
    """

    def add(side: int, kind: str) -> None:
        """Hidden, since the canvas compiles shaders for all that it draws anew."""
        if not workspace.companions.find(shown.images[side], _kind_on(shown, side, kind)):
            with adding_layers(workspace, tidy=False):
                _put_mask(workspace, shown, measured, side, kind)

    def line_up() -> None:
        for placement, window in zip(shown.placements, measured.windows):
            _set_contrast(placement, window)
        _line_up(workspace, shown, measured.boxes)

    def replace() -> None:
        if workspace.shown is not None:
            workspace.shown.detach()
        with adding_layers(workspace):
            _put_layers(workspace, shown, measured)
        workspace.shown = shown
        _style(shown, reveal=not keep_view)
        if not keep_view:
            _open_on_findings(workspace, shown, measured.boxes)
        workspace.compare.arrange()
        workspace.to_console(coseg_result=shown.numbered.result)
        workspace.result_shown.emit()

    def checked(step: Callable[..., Any], *arguments: Any) -> None:
        if any(image not in workspace.layers for image in shown.images):
            raise Cancelled
        step(*arguments)

    places = ((side, kind) for kind in MASKS for side in range(len(shown.images)))
    steps = [partial(checked, add, *place) for place in places]
    return [*steps, *[partial(checked, line_up)] * (not keep_view), partial(checked, replace)]


@contextmanager
def adding_layers(workspace: Workspace, tidy: bool = True) -> Iterator[None]:
    """Keeps the selection, which napari gives to what is added, and tidies the panels once."""
    layers = workspace.layers
    selected = set(layers.selection)
    with workspace.compare.held():
        yield
        if tidy:
            workspace.compare.arrange()
    if set(layers.selection) != selected:
        layers.selection = [each for each in selected if each in layers]


def put_on(
    workspace: Workspace, shown: Shown, side: int, kind: str, array: Any, **style: Any
) -> Any:
    """Show an array on one of the result's scans."""
    placement, kind = shown.placements[side], _kind_on(shown, side, kind)
    return workspace.companions.put(placement, kind, placement.to_layer(array), **style)


def _kind_on(shown: Shown, side: int, kind: str) -> str:
    """Two frames of one movie get a layer each."""
    return kind + " 2" * (shown.images.index(shown.images[side]) < side)


def findings_colour(image: Any) -> str:
    """Orange is lost on skin, wood and many stains."""
    return LIME if image.rgb else ORANGE


def outline_width(placement: Placement) -> int:
    return min(1 + max(placement.scan.shape) // _PIXELS_PER_OUTLINE, 4)


def _put_mask(workspace: Workspace, shown: Shown, measured: Measured, side: int, kind: str) -> Any:
    placement, data = shown.placements[side], measured.arrays[side][kind]
    style = {"colormap": colours(ORANGE), "visible": False}
    return workspace.companions.put(placement, _kind_on(shown, side, kind), data, **style)


def _put_layers(workspace: Workspace, shown: Shown, measured: Measured) -> None:
    companions, sides = workspace.companions, range(len(shown.images))
    for kind in MASKS:
        shown.layers[kind] = [_put_mask(workspace, shown, measured, side, kind) for side in sides]
    for side, features in enumerate(shown.numbered.features):
        for kind, table in zip(shown.kinds, (features, {})):
            shown.layers[kind][side].features = table
    current = [layer for layers in shown.layers.values() for layer in layers]
    for image in shown.images:
        for each in companions.on(image):
            ours = each.kind.removesuffix(" 2") in (*MASKS, ALIGNED, SUBTRACTION, SCORE)
            if ours and each.layer not in current:
                companions.withdraw(image, [each.kind])
    pairs = zip(*(shown.layers[kind] for kind in shown.kinds))
    shown.attach([list(filter(None, map(companions.of, pair))) for pair in pairs])


def _style(shown: Shown, reveal: bool) -> None:
    """Once for each meaning of a layer, so that the user's changes to its looks last."""
    for side, placement in enumerate(shown.placements):
        width = outline_width(placement)
        for kind, meaning, colour, opacity, contour in (
            (shown.kinds[0], "findings", findings_colour(placement.image), 1.0, width),
            (shown.kinds[1], "rest", SKY, 0.35, width),
            ("inconsistent", "inconsistent", YELLOW, 0.2, 0),  # faint, so that edges show through
        ):
            layer = shown.layers[kind][side]
            if layer.metadata.get(_STYLED_AS) != meaning:
                layer.metadata[_STYLED_AS] = meaning
                layer.colormap, layer.opacity, layer.contour = colours(colour), opacity, contour
                layer.visible = True
        if reveal and not shown.findings_layers[side].visible:
            shown.findings_layers[side].visible = True


def _set_contrast(placement: Placement, window: tuple[float, float] | None) -> None:
    """Once, and only if the user has not set it."""
    image = placement.image
    if window and placement.whole.channel_axis is None and _STYLED_AS not in image.metadata:
        image.metadata[_STYLED_AS] = "scan"
        lazy = not isinstance(image.data, np.ndarray)  # napari guesses from the first slice
        if lazy or np.allclose(image.contrast_limits, image.contrast_limits_range):
            image.contrast_limits = window


def _line_up(workspace: Workspace, shown: Shown, boxes: list[np.ndarray]) -> None:
    # The middle of a box or of the user's mask is no landmark to line the scans up by.
    cropped = any(each.grid.shape != each.whole.shape for each in shown.placements)
    masked = any(each.mask is not None for each in shown.automatic.case.subjects)
    stay = (cropped or masked) and workspace.compare.shows(shown.images)
    side_by_side(workspace, shown.placements, boxes, stay)


def _open_on_findings(workspace: Workspace, shown: Shown, boxes: list[np.ndarray]) -> None:
    """What a normal reference has is of no interest, however large."""
    regions = [each for each in shown.regions if each.image == 1 or not shown.task.takes_references]
    largest = max(regions, key=lambda region: region.size, default=None)
    side = largest.image - 1 if largest else 0
    index = largest.index if largest else boxes[0].sum(axis=0) // 2
    go_to(workspace, shown.placements[side], index, centre=False)
    workspace.layers.selection.active = shown.findings_layers[side]


def show_preview(workspace: Workspace, result: CosegResult, placements: Sequence[Placement]) -> str:
    """Live's findings, with the user's corrections, in a layer of their own, and in words."""
    preview = corrected_view(workspace, result, placements)
    result = preview.numbered.result
    with adding_layers(workspace):
        for side, (part, found) in enumerate(zip(placements, result.findings)):
            # Moving a layer from slice to slice takes napari longer than filling a whole volume.
            is_small = math.prod(part.whole.shape) <= _LARGEST_PREVIEW
            place = Placement(part.image, part.whole, part.whole) if is_small else part
            data, kind = place.take(part.to_layer(found), part), _kind_on(preview, side, PREVIEW)
            layer = workspace.companions.put(place, kind, data, colormap=colours(YELLOW))
            if layer is not None and _STYLED_AS not in layer.metadata:
                layer.metadata[_STYLED_AS] = PREVIEW
                layer.contour, layer.opacity = outline_width(part), 1.0
    return "\n".join(["Preview of this slice, in yellow. Run keeps a result.", *result.summary])


def end_preview(workspace: Workspace) -> None:
    with adding_layers(workspace):
        for image in list(workspace.layers):
            workspace.companions.withdraw(image, [PREVIEW, f"{PREVIEW} 2"])
