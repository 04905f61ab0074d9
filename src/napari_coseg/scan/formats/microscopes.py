"""CZI, ND2 and LIF, lazily, through bioio, which is an extra."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.scan.formats import Request
from napari_coseg.scan.formats.layout import Layout, without_flat_axes
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.scan import Scan


def _open(path: Path) -> Any:
    kind = path.suffix[1:].lower()
    try:
        bioio, plugin = import_module("bioio"), import_module(f"bioio_{kind}")
    except ImportError:
        raise InputError(
            f"{path.name} needs the {kind.upper()} reader of bioio. Install it with "
            'pip install "napari-coseg[microscopy]", or save the image as OME-TIFF.'
        ) from None
    return bioio.BioImage(path, reader=plugin.Reader)


def list_series(path: Path) -> list[Series]:
    return _series(_open(path))


def _series(image: Any) -> list[Series]:
    return [Series(number, str(name)) for number, name in enumerate(image.scenes, 1)]


def read(path: Path, request: Request) -> list[Scan]:
    image = _open(path)
    image.set_scene(choose_series(_series(image), request.series, path))
    sizes = {
        axis: (abs(size), "µm") for axis, size in zip("ZYX", image.physical_pixel_sizes) if size
    }
    levels = []
    for level in image.resolution_levels:
        image.set_resolution_level(level)
        axes, data = without_flat_axes(image.dims.order, image.dask_data)
        if "S" in axes and path.suffix.lower() == ".czi":  # which stores blue first
            data = np.flip(data, axes.index("S"))
        levels.append(data)
    layout = Layout.of(axes, levels[0].shape, sizes)
    rgb = "S" in axes and "C" not in axes
    return [layout.scan(data, rgb, image.channel_names) for data in levels]
