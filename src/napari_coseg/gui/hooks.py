"""The reader, writer and sample data that napari.yaml offers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtWidgets import QApplication, QInputDialog

from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg.samples.cells import cell_pair
from napari_coseg.samples.phantom import brain_phantom_pair
from napari_coseg.scan.formats import Request
from napari_coseg.scan.formats.series import SeveralSeriesError
from napari_coseg.scan.inputs import whole_numbers
from napari_coseg.scan.layers import display_layers
from napari_coseg.scan.read import read_levels, read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.write import write_layer

LayerData = tuple[Any, dict[str, Any], str]

_MOST_LABELS = 8


def get_reader(path: str | Sequence[str]) -> Callable[..., list[Any]] | None:
    """napari has matched the suffix already."""
    return read_layers


def read_layers(path: str | Sequence[str]) -> list[Any]:
    try:
        scans = [_read_asking(each) for each in _as_paths(path)]
    except Cancelled:
        return [(None,)]  # napari's sign for "nothing to add"
    return [layer for scan in scans for layer in layer_data(scan)]


def _as_paths(path: str | Sequence[str]) -> list[str]:
    return [path] if isinstance(path, str) else list(path)


def _read_asking(path: str) -> Scan:
    try:
        return read_scan(path)
    except SeveralSeriesError as error:
        if QApplication.instance() is None:
            raise
        return read_scan(path, ask_series(path, error))


def ask_series(path: str | Path, error: SeveralSeriesError) -> Any:
    """The series that the user picks. Raises `Cancelled` if they pick none."""
    choices = {str(series): series.number for series in error.series}
    question = f"{Path(path).name} holds {len(choices)} series. Which one?"
    chosen, accepted = QInputDialog.getItem(
        QApplication.activeWindow(), "Open a series", question, list(choices), 0, False
    )
    if not accepted:
        raise Cancelled
    return choices[chosen]


def layer_data(scan: Scan) -> list[LayerData]:
    """The scan's image layers or, if it is a mask, its labels layer. A pyramid stays one."""
    if scan.path and (file := scan.origin.file) and file.level is not None:
        levels = [display_layers(each) for each in read_levels(scan.path, Request(file.series))]
        layers = [
            ([data for data, _ in channel], {**channel[0][1], "multiscale": True})
            for channel in zip(*levels)
        ]
    else:
        layers = display_layers(scan)
    if scan.metadata.get("labels"):
        looks = {"rgb", "colormap", "contrast_limits", "blending"}
        return [(data, {k: own[k] for k in own.keys() - looks}, "labels") for data, own in layers]
    plain = scan.channel_axis is None and scan.ndim <= 3 and isinstance(layers[0][0], np.ndarray)
    if not plain or not _holds_labels(scan.data):
        return [(data, settings, "image") for data, settings in layers]
    ((data, settings),) = layers
    del settings["rgb"]
    return [(np.rint(np.asarray(data)).astype(np.uint8), settings, "labels")]


def _holds_labels(data: np.ndarray) -> bool:
    """Zero and a few small whole numbers. A sample rules most images out at once."""
    if len(np.unique(data[(slice(None, None, 7),) * data.ndim])) > _MOST_LABELS + 1:
        return False
    stored = np.unique(data[data != 0]).astype(float)
    if (values := whole_numbers(np.append(stored, 0))) is None:
        return False
    is_label = (values[:-1] > 0) & (values[:-1] < 256)
    return bool(len(stored) <= _MOST_LABELS and is_label.all() and not data.all())


def write(path: str, layers: list[LayerData]) -> list[str]:
    if len(layers) > 1:
        raise InputError("A file of this kind holds one layer. Select only that one.")
    data, settings, _ = layers[0]
    return [str(write_layer(path, data, settings))]


def phantom_sample() -> list[LayerData]:
    pair = brain_phantom_pair()
    return [*layer_data(pair.patient), *layer_data(pair.healthy)]


def cells_sample() -> list[LayerData]:
    pair = cell_pair()
    return [*layer_data(pair.treated), *layer_data(pair.control)]
