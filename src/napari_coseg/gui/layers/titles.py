"""What a layer is called in pickers and captions."""

from pathlib import Path

from napari.layers import Layer

from napari_coseg.scan.layers import SCAN_KEY


def layer_title(layer: Layer) -> str:
    """Its name and, since scans are often all called "flair", its file's folder."""
    path = getattr(layer.metadata.get(SCAN_KEY), "path", None) or layer.source.path
    own_name = path and Path(path).name.startswith(layer.name.split(" [")[0])
    return f"{layer.name} ({Path(path).absolute().parent.name})" if own_name else layer.name
