"""`napari-coseg demo`: a window with the synthetic pair and its result."""

from __future__ import annotations

from typing import Any

import napari
from napari.components import ViewerModel

from napari_coseg.gui.hooks import phantom_sample


def open_demo(viewer: ViewerModel) -> Any:
    """Add the phantoms and the widget to a viewer, and press Run. Returns the widget."""
    for data, settings, _ in phantom_sample():
        viewer.add_image(data, **settings)
    _, widget = viewer.window.add_plugin_dock_widget("napari-coseg", "Cosegment two scans")
    widget.run()
    return widget


def show_demo() -> None:
    """Open napari on the demo, and return when its window is closed."""
    viewer = napari.Viewer(title="napari-coseg demo (synthetic data)")
    open_demo(viewer)
    napari.run()
