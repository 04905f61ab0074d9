"""Writing labels as an OME-Zarr 0.4 pyramid, a tile at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_coseg._base.atomic import refuse_existing, refuse_inputs, replacing
from napari_coseg._base.errors import InputError
from napari_coseg.scan.scan import Scan

_UNITS = {"m": "meter", "cm": "centimeter", "mm": "millimeter", "µm": "micrometer"}
_UNITS |= {"nm": "nanometer", "Å": "angstrom", "pm": "picometer"}
_SMALLEST_LEVEL, _SMALLEST_CHUNK = 1024, 64  # pixels along a side


@contextmanager
def label_store(
    path: Path, scan: Scan, tile: int, overwrite: bool
) -> Iterator[Callable[[Sequence[int], np.ndarray], None]]:
    """Gives `write(corner, labels)`, which threads may call for different tiles at once.

    Both arguments leave out the scan's axes of length one. `path` appears only on success.
    """
    refuse_inputs([path], [scan.path])
    if not overwrite:
        refuse_existing([path])
    elif path.exists() and not _holds_labels(path):
        raise InputError(f"{path} is not a folder of labels, so it stays. Choose another place.")
    with replacing(path) as draft:
        levels = _create(draft, scan, tile)

        def write(corner: Sequence[int], labels: np.ndarray) -> None:
            starts = iter(corner)
            corner = [next(starts) if n > 1 else 0 for n in scan.shape]
            labels = np.expand_dims(labels, [a for a, n in enumerate(scan.shape) if n == 1])
            for array, steps in levels:
                part = labels[*(slice(None, None, step) for step in steps)].astype(np.uint8)
                places = zip(np.floor_divide(corner, steps).tolist(), part.shape)
                array[*(slice(start, start + n) for start, n in places)] = part

        yield write


def _holds_labels(path: Path) -> bool:
    attributes = path / ".zattrs"
    return attributes.is_file() and b'"image-label"' in attributes.read_bytes()


def _create(path: Path, scan: Scan, tile: int) -> list[tuple[Any, list[int]]]:
    """Each level's array and steps. A tile fills whole chunks in all, so writers never collide."""
    group = zarr.open_group(path, mode="w", zarr_format=2)
    start = scan.grid.to_world[: scan.ndim, 3].tolist() if scan.affine is None else [0] * scan.ndim
    levels: list[tuple[Any, list[int]]] = []
    datasets, step = [], 1
    while True:
        steps = [*[1] * (scan.ndim - 2), step, step]
        array = group.create_array(
            str(len(levels)),
            shape=[math.ceil(n / each) for n, each in zip(scan.shape, steps)],
            chunks=tuple(tile // each if n > 1 else 1 for n, each in zip(scan.shape, steps)),
            dtype="uint8",
            fill_value=0,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        moves = [
            {"type": "scale", "scale": np.multiply(scan.spacing, steps).tolist()},
            {"type": "translation", "translation": start},
        ]
        datasets.append({"path": str(len(levels)), "coordinateTransformations": moves})
        levels.append((array, steps))
        step *= 2
        if max(array.shape[-2:]) <= _SMALLEST_LEVEL or tile % step or tile < step * _SMALLEST_CHUNK:
            break
    unit = {"unit": _UNITS[scan.unit]} if scan.unit in _UNITS else {}
    axes: Any = [{"name": name, "type": "space", **unit} for name in "zyx"[-scan.ndim :]]
    pyramid: Any = {"version": "0.4", "name": "object", "axes": axes, "datasets": datasets}
    group.attrs.update({"multiscales": [pyramid], "image-label": {"version": "0.4"}})
    return levels
