"""The layers of a run over many images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg.gui.display.result_layers import outline_width
from napari_coseg.gui.layers.companions import Companions
from napari_coseg.gui.layers.placement import Placement


def put_outlines(
    companions: Companions, placement: Placement, kind: str, data: np.ndarray, colormap: Any
) -> Any:
    """The layer, or None if its image is gone."""
    layer = companions.put(placement, kind, data, colormap=colormap)
    if layer is not None:
        layer.colormap, layer.contour, layer.opacity = colormap, outline_width(placement), 1.0
    return layer


def show_only(companions: Companions, layers: Sequence[Any]) -> None:
    """Hide other results on these layers' images, whose outlines would be taken for theirs."""
    for image in {own.image for own in map(companions.of, layers) if own}:
        for other in companions.on(image):
            if other.written is not None:
                other.layer.visible = other.layer in layers
