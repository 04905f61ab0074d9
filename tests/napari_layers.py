"""napari's layer classes, or a skip of the importing module where napari cannot load."""

import pytest

try:
    from napari.layers import Image, Labels, Points
    from napari.layers._source import layer_source
except OSError as error:
    reason = f"needs napari's system libraries, which .ci/run installs ({error})"
    pytest.skip(reason, allow_module_level=True)

__all__ = ["Image", "Labels", "Points", "layer_source"]
