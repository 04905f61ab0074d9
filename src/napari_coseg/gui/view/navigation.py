"""Bringing scans, and places in them, into view."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_coseg.gui.layers.geometry import shown_position
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.workspace import Workspace
from napari_coseg.image.shapes import bounding_box

_MARGIN = 1.2  # around the analysed part, when zooming to it
_IN_VIEW = 0.4  # of the panel's size, from its middle


def box_of(mask: np.ndarray) -> np.ndarray:
    """A row with the mask's first index along each axis, and one with its last."""
    return np.array([(side.start, side.stop - 1) for side in bounding_box(mask)]).T


def side_by_side(
    workspace: Workspace,
    placements: Sequence[Placement],
    boxes: Sequence[np.ndarray],
    stay: bool = False,
) -> None:
    """Centre each scan's box in its panel, unless they `stay`, and zoom to fit the boxes."""
    compare, images = workspace.compare, [placement.image for placement in placements]
    if not compare.wanted:  # the user has opted out
        return
    if len(set(images)) < len(images):  # two frames of one movie
        compare.hide()
        return
    centres = [each.image_index(box.sum(axis=0) // 2) for each, box in zip(placements, boxes)]
    compare.show(images, None if stay else centres)
    if compare.shows(images):
        zoom_to(workspace, placements, boxes)


def show_side_by_side(workspace: Workspace, wholes: Sequence[Placement]) -> None:
    """`side_by_side` for whole images, by what was analysed of them if they have a result."""
    shown = workspace.shown
    if shown is not None and shown.images == [each.image for each in wholes]:
        boxes = [box_of(mask) for mask in shown.automatic.masks[: len(wholes)]]
        side_by_side(workspace, shown.placements, boxes)
    else:
        shapes = (np.array(each.scan.shape) for each in wholes)
        side_by_side(workspace, wholes, [np.array([0 * shape, shape - 1]) for shape in shapes])


def zoom_to(
    workspace: Workspace, placements: Sequence[Placement], boxes: Sequence[np.ndarray]
) -> None:
    viewer, dims = workspace.viewer, workspace.dims
    if dims.ndisplay == 3:
        viewer.fit_to_view(layers=[placement.image for placement in placements])
        return
    corners = np.concatenate([each.world_box(box, dims) for each, box in zip(placements, boxes)])
    flat = corners[:, list(dims.displayed)]
    low, high = flat.min(axis=0), flat.max(axis=0)
    viewer.scene.camera.center = (0, *(low + high) / 2)
    viewer.scene.camera.zoom = float((_panel_size(workspace) / (high - low)).min() / _MARGIN)


def go_to(
    workspace: Workspace, placement: Placement, index: ArrayLike, centre: bool = True
) -> None:
    """Move the sliders to a pixel of the placed scan. With `centre`, pan if it is out of sight."""
    dims, image, camera = workspace.dims, placement.image, workspace.viewer.scene.camera
    if image not in workspace.layers:
        return
    if image in workspace.compare.images:
        workspace.sliders.follow(image)
    position = shown_position(image, placement.image_index(np.asarray(index)), dims)
    own = range(dims.ndim - len(placement.shape), dims.ndim)
    dims.set_point(own, position[list(own)])
    target = np.array((0, *position[list(dims.displayed)])[-3:])
    away = np.abs(target - camera.center)[1:] * camera.zoom
    if centre and (dims.ndisplay == 3 or (away > _IN_VIEW * _panel_size(workspace)).any()):
        camera.center = tuple(target)


def _panel_size(workspace: Workspace) -> np.ndarray:
    return np.array(workspace.viewer.canvas.viewbox_size(workspace.layers))
