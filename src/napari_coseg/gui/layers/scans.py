"""The image layers behind a scan that came from elsewhere: the console, a saved run or a batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.layers import Image

from napari_coseg._base.errors import InputError
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.layers import display_layers, layer_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage


def find_or_add(
    workspace: Workspace, scan: Scan, taken: Sequence[Image] = (), whole_only: bool = False
) -> list[Placement]:
    """The scan's place in each layer that holds a channel of it. Missing layers are added.

    With `whole_only`, a layer of which the scan is only a part does not count.
    """
    placements: list[Placement] = []
    for part in scan.origin.parts or (scan,):
        others = [*taken, *(each.image for each in placements)]
        found = _find(workspace, part, others)
        if found and (not whole_only or _covers(found, part)):
            placements.append(Placement(found.image, found.whole, scan))
            continue
        for data, settings in display_layers(part):
            layer = workspace.viewer.add_image(data, **settings)
            placements.append(Placement(layer, layer_scan(layer), scan))
    return placements


def _covers(placement: Placement, scan: Scan) -> bool:
    whole = placement.whole
    as_it_is = not placement.read_as.choices and len(whole.channels) == len(scan.channels)
    calibrated = whole.unit == scan.unit and np.isclose(whole.voxel_size / scan.voxel_size, 1)
    return bool(as_it_is and placement.grid.shape == whole.shape and calibrated)


def _find(workspace: Workspace, scan: Scan, taken: Sequence[Image]) -> Placement | None:
    origins = filter(None, (step.origin.layer for step in lineage(scan)))
    name, choices = next(((each.name, each.choices) for each in origins), (None, {}))
    if name is None and scan.channel_axis is not None and scan.path is None:
        choices = {"channel_axis": scan.channel_axis}
    images = [layer for layer in workspace.layers if isinstance(layer, Image)]
    for image in sorted(images, key=lambda image: image.name != name):
        if image in taken and "time" not in choices:  # one movie can give both frames
            continue
        try:
            whole = layer_scan(image, **choices)
        except InputError:
            continue
        placement = Placement(image, whole, scan)
        if whole.grid.source.shape != scan.grid.source.shape or not placement.fits:
            continue
        if _same_values(placement) if isinstance(whole.data, np.ndarray) else image.name == name:
            return placement
    return None


def _same_values(placement: Placement) -> bool:
    held = placement.grid.channels[0]
    wanted = placement.to_layer(placement.scan.channels[0]).reshape(held.shape)
    sample = (slice(None, None, 3 if held.size > 1e6 else 1),) * held.ndim
    return np.array_equal(held[sample], wanted[sample], equal_nan=held.dtype.kind == "f")
