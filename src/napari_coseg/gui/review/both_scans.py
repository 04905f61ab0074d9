"""Putting the chosen scans side by side before there is a result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_coseg.gui.display.result_layers import analysed_boxes, side_by_side
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.workspace import Workspace


def show_both(workspace: Workspace, inputs: Sequence[ScanInputs]) -> None:
    """Does nothing if the user has switched Side by side off, or has chosen one scan only."""
    shown, images = workspace.shown, [each.image.value for each in inputs]
    if len(images) < 2 or workspace.compare.shows(images) or not workspace.compare.wanted:
        return
    check_different(inputs)
    if shown is not None and shown.images == images:
        placements, boxes = shown.placements, analysed_boxes(shown.result.masks)
    else:
        wholes = [each.whole() for each in inputs]
        placements = list(map(Placement, images, wholes, wholes))
        boxes = [np.array([[0] * each.ndim, np.subtract(each.shape, 1)]) for each in wholes]
    side_by_side(workspace, placements, boxes)
