"""A cosegmentation as layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg._base.errors import Cancelled
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.display.scan_layers import find_or_add
from napari_coseg.gui.layers.companions import GREEN, ORANGE, SKY, YELLOW, colours
from napari_coseg.gui.layers.geometry import shown_position
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.layers.shown import ALIGNED, ANALYSED, Shown
from napari_coseg.gui.workspace import Workspace
from napari_coseg.image.shapes import bounding_box
from napari_coseg.results.folder import MASKS
from napari_coseg.results.regions import Region, Regions, find_regions
from napari_coseg.results.tables import amount_text

_STYLED_FOR = "coseg_task"
_PIXELS_PER_OUTLINE = 600  # larger images are shown shrunk, so need a wider line
_MARGIN = 1.2  # around the analysed part, when zooming to it


def add_result(viewer: Any, result: CosegResult, *, compare: bool = True) -> list[Any]:
    """Show a result of `cosegment` in a napari viewer, as the widget does after Run.

    Parameters
    ----------
    viewer
        The scans are added to it unless it holds them already.
    compare
        Put the two scans side by side.

    Returns
    -------
    list
        The foreground, residual and inconsistent layers of image 1, then those of image 2.
    """
    workspace = Workspace.of(viewer)
    workspace.compare.wanted = compare
    shown = _find_scans_and_show(workspace, result)
    return [shown.layers[kind][side] for side in range(2) for kind in MASKS]


def _find_scans_and_show(workspace: Workspace, result: CosegResult) -> Shown:
    with workspace.compare.held():
        first, *_ = find_or_add(workspace, result.scans[0])
        second, *_ = find_or_add(workspace, result.scans[1], [first.image])
        return show_result(workspace, result, (first, second), find_regions(result))


def show_result(
    workspace: Workspace,
    result: CosegResult,
    placements: Sequence[Placement],
    regions: Regions,
    *,
    keep_view: bool = False,
) -> Shown:
    """Add or update the layers. Unless `keep_view`, open on the largest region, side by side."""
    boxes = analysed_boxes(result.masks)
    shown, compare = Shown(result, placements, regions), workspace.compare
    before, selected = list(workspace.layers), list(workspace.layers.selection)
    with compare.held():
        try:
            for side, placement in enumerate(placements):
                _put_layers(workspace, shown, side, placement)
            if not keep_view:
                _open_view(workspace, shown, boxes)
            elif list(workspace.layers) != before:  # napari selects what is added
                workspace.layers.selection = [each for each in selected if each in workspace.layers]
        except Exception:  # the layers no longer hold the earlier result
            workspace.forget_result()
            raise
        compare.arrange()
        _reveal(workspace, shown)
    workspace.shown = shown
    workspace.to_console(coseg_result=result)
    workspace.result_shown.emit()
    return shown


def _put_layers(workspace: Workspace, shown: Shown, side: int, placement: Placement) -> None:
    """New layers stay hidden, since the canvas compiles shaders for all that it draws anew."""
    result, companions = shown.result, workspace.companions
    arrays = {kind: getattr(result, kind)[side] for kind in MASKS}
    if result.aligned is None:
        companions.withdraw(placement.image, (ALIGNED, ANALYSED))
    else:
        arrays |= {ALIGNED: result.aligned[side], ANALYSED: result.masks[side]}
    for kind, array in arrays.items():
        colormap = _styles(result)[kind]["colormap"]
        data = placement.to_layer(array)
        layer = companions.put(placement, kind, data, colormap=colormap, visible=False)
        if layer is None:
            raise Cancelled
        shown.layers.setdefault(kind, []).append(layer)


def _styles(result: CosegResult) -> dict[str, dict[str, Any]]:
    """The foreground is outlined, and the residual filled: in orange or, around an object, which
    can have any colour, with a dark veil. The other visit lies over each scan in magenta, so that
    a failed alignment shows as fringes.
    """
    is_object, is_change = result.options.task == "object", result.aligned is not None
    fill = {"opacity": 0.6, "contour": 0, "visible": True}
    width = 1 + max(max(scan.shape) for scan in result.scans) // _PIXELS_PER_OUTLINE
    outline = {**fill, "opacity": 1.0 if is_object else 0.6, "contour": min(width, 4)}
    return {
        "foreground": {**outline, "colormap": colours(SKY), "visible": not is_change},
        "residual": {**fill, "colormap": colours("black" if is_object else ORANGE)},
        "inconsistent": {**fill, "colormap": colours(YELLOW), "visible": False},
        ALIGNED: {"colormap": "magenta", "blending": "additive", "opacity": 0.25, "visible": True},
        ANALYSED: {**outline, "colormap": colours(GREEN), "opacity": 1.0},
    }


def _reveal(workspace: Workspace, shown: Shown) -> None:
    """Style the layers, once for each task, so that the user's changes to them last."""
    task, styles = shown.result.options.task, _styles(shown.result)
    for kind, layers in shown.layers.items():
        for side, layer in enumerate(layers):
            if kind == ALIGNED:
                layer.contrast_limits = shown.images[1 - side].contrast_limits
            if layer.metadata.get(_STYLED_FOR) != task:
                layer.metadata[_STYLED_FOR] = task
                for name, value in styles[kind].items():
                    setattr(layer, name, value)
                workspace.companions.hide_outlines_in_3d()


def analysed_boxes(masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each mask, its first and last index along each axis."""
    boxes = map(bounding_box, masks)
    return [np.array([(side.start, side.stop - 1) for side in box]).T for box in boxes]


def _open_view(workspace: Workspace, shown: Shown, boxes: list[np.ndarray]) -> None:
    # The middle of a box or of the user's mask is no landmark to line the scans up by.
    cropped = any(each.grid.shape != each.whole.shape for each in shown.placements)
    masked = any(each.mask is not None for each in shown.result.case.subjects)
    stay = (cropped or masked) and workspace.compare.shows(shown.images)
    side_by_side(workspace, shown.placements, boxes, stay)
    largest = max(shown.regions, key=lambda region: region.size, default=None)
    side = largest.image - 1 if largest else 0
    if any(image not in workspace.layers for image in shown.images):
        raise Cancelled
    index = largest.index if largest else boxes[0].sum(axis=0) // 2
    go_to(workspace, shown.placements[side], index, centre=False)
    for layer in shown.layers["residual"]:  # it may have been hidden since the last run
        if _STYLED_FOR in layer.metadata and not layer.visible:
            layer.visible = True
    if shown.findings_layers[side] in workspace.layers:
        workspace.layers.selection.active = shown.findings_layers[side]


def side_by_side(
    workspace: Workspace,
    placements: Sequence[Placement],
    boxes: list[np.ndarray],
    stay: bool = False,
) -> None:
    """Centre each scan's box in its panel, unless they `stay`, and zoom to fit the boxes."""
    compare, images = workspace.compare, [placement.image for placement in placements]
    if not compare.wanted:  # the user has opted out
        return
    centres = [each.image_index(box.sum(axis=0) // 2) for each, box in zip(placements, boxes)]
    compare.show(images, None if stay else centres)
    if compare.shows(images):
        _zoom_to(workspace, placements, boxes)


def _zoom_to(workspace: Workspace, placements: Sequence[Placement], boxes: list[Any]) -> None:
    viewer, dims = workspace.viewer, workspace.dims
    if dims.ndisplay == 3:
        viewer.fit_to_view(layers=[placement.image for placement in placements])
        return
    corners = []
    for placement, box in zip(placements, boxes):
        ends = [placement.image_index(end) for end in (box[0] - 0.5, box[1] + 0.5)]
        corners += [
            shown_position(placement.image, np.where(pick, *ends), dims)
            for pick in np.ndindex((2,) * placement.image.ndim)
        ]
    flat = np.array(corners)[:, list(dims.displayed)]
    low, high = flat.min(axis=0), flat.max(axis=0)
    panel = np.array(viewer.canvas.viewbox_size(workspace.layers))
    viewer.scene.camera.center = (0, *(low + high) / 2)
    viewer.scene.camera.zoom = float((panel / (high - low)).min() / _MARGIN)


def go_to(workspace: Workspace, placement: Placement, index: Any, centre: bool = True) -> None:
    """Move the sliders to a pixel of the placed scan and, if `centre`, the camera too."""
    dims, image = workspace.dims, placement.image
    if image not in workspace.layers:
        return
    position = shown_position(image, placement.image_index(index), dims)
    own = range(dims.ndim - len(placement.shape), dims.ndim)
    dims.set_point(own, position[list(own)])
    if centre:
        workspace.viewer.scene.camera.center = (0, *position[list(dims.displayed)])[-3:]


def summary(result: CosegResult, regions: Regions) -> str:
    """The figures of a run, and its notes, in a few lines."""
    found = "object" if result.options.task == "object" else "residual"
    lines = [
        f"{scan.name}: {_amount([row for row in regions if row.image == number], found)}"
        for number, scan in enumerate(result.scans, 1)
    ]
    lines.append(f"Inconsistent pixels: {result.inconsistent_share:.2%}")
    lines.append(f"Gap to the bound: {result.gap:.2%} of energy {amount_text(result.energy)}")
    return "\n".join([*lines, *result.notes])


def _amount(rows: list[Region], found: str) -> str:
    if not rows:
        return f"no {found}"
    count = f"{len(rows):,}\N{NO-BREAK SPACE}region{'s' * (len(rows) > 1)}"
    return f"{found} {amount_text(sum(row.size for row in rows))} {rows[0].unit} in {count}"
