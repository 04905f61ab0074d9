"""The layers that the user has chosen, before or beside a result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg.gui.display.navigation import box_of, side_by_side
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.inputs.sources import Source, patch_of, scan_like
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.workspace import Workspace


def show_both(workspace: Workspace, inputs: Sequence[ScanInputs]) -> None:
    """Put the chosen scans side by side, unless the user has switched that off."""
    shown, images = workspace.shown, [each.image.value for each in inputs]
    if workspace.compare.shows(images) or not workspace.compare.wanted:
        return
    check_different(inputs)
    if shown is not None and shown.images == images:
        placements = shown.placements
        boxes = [box_of(mask) for mask in shown.automatic.masks[: len(images)]]
    else:
        wholes = [each.whole() for each in inputs]
        placements = list(map(Placement, images, wholes, wholes))
        boxes = [np.array([[0] * each.ndim, np.subtract(each.shape, 1)]) for each in wholes]
    side_by_side(workspace, placements, boxes)


def labels_on(workspace: Workspace, layer: Any, placement: Placement) -> np.ndarray:
    """A copy of a labels layer's values, on the grid of the placed scan."""
    image, whole, ours = placement.image, placement.whole, workspace.companions.of(layer)
    labels = (
        patch_of(layer, ours.placement, whole)
        if ours and ours.image is image
        else scan_like(layer, image, whole, workspace.dims)
    )
    values: Any = Source(image, whole, placement.crop, mask=labels).load_mask(placement.grid)
    return placement.from_layer(values)
