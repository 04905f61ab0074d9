"""CZI and ND2 through bioio, lazily, and LIF through liffile. All are in an extra."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from napari_coseg._base.extras import import_extra
from napari_coseg.scan.formats import Request, has_suffix
from napari_coseg.scan.formats.layout import Layout, without_flat_axes
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.scan import Scan

_TILE = 1024  # pixels of a CZI that are read together


def _open(path: Path) -> Any:
    plugin = import_extra(f"bioio_{path.suffix[1:].lower()}", "microscopy", path.name)
    return import_module("bioio").BioImage(path, reader=plugin.Reader)


def _open_lif(path: Path) -> Any:
    return import_extra("liffile", "microscopy", path.name).LifFile(path)


def _series(names: Any) -> list[Series]:
    return [Series(number, str(name)) for number, name in enumerate(names, 1)]


def list_series(path: Path) -> list[Series]:
    if not has_suffix(path, (".lif",)):
        return _series(_open(path).scenes)
    with _open_lif(path) as file:
        return _series(image.path for image in file.images)


def read(path: Path, request: Request) -> list[Scan]:
    scene = choose_series(list_series(path), request.series, path)
    if has_suffix(path, (".lif",)):
        with _open_lif(path) as file:
            if "M" not in (stored := file.images[scene]).dims:  # only bioio stitches a mosaic
                return [_lif_scan(stored)]
    image = _open(path)
    image.set_scene(scene)
    sizes = {
        axis: (abs(size), "µm") for axis, size in zip("ZYX", image.physical_pixel_sizes) if size
    }
    data = _czi_tiles(path, scene, image) if has_suffix(path, (".czi",)) else image.dask_data
    axes, data = without_flat_axes(image.dims.order, data)
    rgb = "S" in axes and "C" not in axes
    return [Layout.of(axes, data.shape, sizes).scan(data, rgb, image.channel_names)]


def _czi_tiles(path: Path, scene: int, image: Any) -> Any:
    """bioio's own lazy array loads whole planes, and repeats blue for all three colours."""
    czi, axes = import_module("pylibCZIrw.czi"), image.dims.order
    with czi.open_czi(str(path)) as file:
        scenes, first = file.scenes_bounding_rectangle_no_pyramid, file.total_bounding_box
        whole = (
            scenes[sorted(scenes)[scene]] if scenes else file.total_bounding_rectangle_no_pyramid
        )

    def tile(block_info: Any) -> np.ndarray:
        span = dict(zip(axes, block_info[None]["array-location"]))
        (top, bottom), (left, right) = span["Y"], span["X"]
        with czi.open_czi(str(path)) as file:
            values = file.read(
                roi=(whole.x + left, whole.y + top, right - left, bottom - top),
                plane={axis: first[axis][0] + span[axis][0] for axis in "TCZ"},
                scene=sorted(scenes)[scene] if scenes else None,
            )
        return values[..., ::-1].reshape(block_info[None]["chunk-shape"])  # CZI stores blue first

    shape = tuple({"Y": whole.h, "X": whole.w}.get(axis, image.dims[axis][0]) for axis in axes)
    chunks = da.core.normalize_chunks(tuple(_TILE if a in "YXS" else 1 for a in axes), shape)
    return da.map_blocks(tile, chunks=chunks, meta=np.empty(0, image.dtype), dtype=image.dtype)


def _lif_scan(image: Any) -> Scan:
    """Any plane can have been scanned, such as XZ. Wavelengths and the like count as channels."""
    letters = [name if name in tuple("TZYXS") else "C" for name in image.dims]
    order = sorted(range(len(letters)), key=lambda axis: "TCZYXS".index(letters[axis]))
    axes = "".join(letters[axis] for axis in order)
    steps = {axis: np.diff(image.coords.get(axis, ())[:2]) for axis in "ZYX"}
    sizes = {axis: (abs(step[0]) * 1e6, "µm") for axis, step in steps.items() if step.any()}
    data = da.from_array(image.asarray(out="memmap").transpose(order), name=False)
    return Layout.of(axes, data.shape, sizes).scan(data, "S" in axes and "C" not in axes)
