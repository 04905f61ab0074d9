"""CZI, ND2 and LIF, lazily, through bioio, which is an extra."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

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


def _czi_colours(path: Path, scene: int, level: int) -> np.ndarray:
    """CZI stores blue first, and the lazy array of bioio-czi 3.0 repeats that for all three."""
    image = _open(path)
    image.set_scene(scene)
    image.set_resolution_level(level)
    return image.data[..., ::-1]


def read(path: Path, request: Request) -> list[Scan]:
    image = _open(path)
    image.set_scene(scene := choose_series(_series(image), request.series, path))
    sizes = {
        axis: (abs(size), "µm") for axis, size in zip("ZYX", image.physical_pixel_sizes) if size
    }
    levels = []
    for level in image.resolution_levels:
        image.set_resolution_level(level)
        data = image.dask_data
        if "S" in image.dims.order and path.suffix.lower() == ".czi":
            data = da.from_delayed(
                delayed(_czi_colours)(path, scene, level), data.shape, data.dtype
            )
        axes, data = without_flat_axes(image.dims.order, data)
        levels.append(data)
    layout = Layout.of(axes, levels[0].shape, sizes)
    rgb = "S" in axes and "C" not in axes
    return [layout.scan(data, rgb, image.channel_names) for data in levels]
